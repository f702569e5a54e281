import pytest

import ringfence as rf
from tests.cli.conftest import run  # noqa: F401
from tests.fitting.days import day


@pytest.fixture(scope="session")
def server():
    """A model of one simulated day of a server."""
    return rf.fit(day(0))
