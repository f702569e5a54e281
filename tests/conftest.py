import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=40, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

# The path is made absolute now, as many tests change the working folder.
PUBLIC_DATA = Path(named).resolve() if (named := os.environ.get("RINGFENCE_DATA")) else None


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets (docs/data.md). Once it is named, whatever is missing fails a test."""
    if PUBLIC_DATA is None:
        pytest.skip("needs the public data sets; set RINGFENCE_DATA to their folder")
    if not PUBLIC_DATA.is_dir():
        pytest.fail(f"RINGFENCE_DATA names {PUBLIC_DATA}, which is no folder", pytrace=False)
    return PUBLIC_DATA


@pytest.fixture(autouse=True)
def own_state_folder(tmp_path_factory, monkeypatch):
    """Where `watch` keeps its place, so that no test touches the user's own."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.getbasetemp() / "state"))
