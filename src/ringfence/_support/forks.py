"""Polars' threads do not survive a fork, and it then waits for them for ever. This turns that hang into an error."""

import os
import threading
from functools import cache

import polars as pl

_PARENT = os.getpid()
# Polars is taken to hang if a tiny query takes more seconds than this.
_PATIENCE = 3.0


def require_polars() -> None:
    """Raise, in a process that was forked after Polars had started its threads."""
    if os.getpid() != _PARENT and not _polars_answers(os.getpid()):
        raise RuntimeError(
            "Polars cannot run in a process that was forked after it was first used. Load the model before anything "
            "else and then fork, or use multiprocessing.get_context('spawn'). `model.rules.is_anomaly` and "
            "`model.detector.is_anomaly` work on arrays after any fork."
        )


@cache
def _polars_answers(process: int) -> bool:
    probe = threading.Thread(target=lambda: pl.DataFrame({"a": [1], "b": [2]}).select(pl.all() + 1), daemon=True)
    probe.start()
    probe.join(_PATIENCE)
    return not probe.is_alive()
