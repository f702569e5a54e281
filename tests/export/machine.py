import os

import pytest


def require(available, what, script=".ci/services"):
    """Skip where the machine lacks `what`. In CI nothing may be lacking."""
    if not available:
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop(f"needs {what}; {script} sets it up")
