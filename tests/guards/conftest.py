import pytest

import ringfence as rf
from tests.cli.conftest import run  # noqa: F401
from tests.guards.ledgers import ledger


@pytest.fixture(scope="session")
def model():
    return rf.fit(ledger(12), entity=["customer_id", "merchant"])


@pytest.fixture(scope="session")
def later():
    return ledger(4, first_week=12)
