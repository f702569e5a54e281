"""Counters, which only rise until they are reset, and are judged by how fast they rise."""

import numpy as np

LEAST_RISES = 20  # fewer in a row could be the start of any curve
RISES_PER_FALL = 50  # a counter is reset far more seldom than it rises
RESET_SHARE = 0.5  # after a reset, a counter has under this share of what it had


def is_counter(values: np.ndarray) -> bool:
    """Whether a channel is never below 0 and falls only by resets."""
    known = values[np.isfinite(values)]
    steps = _steps(values)
    falls = np.flatnonzero(steps < 0)
    if (steps > 0).sum() < max(LEAST_RISES, RISES_PER_FALL * len(falls)) or known.min() < 0:
        return False
    return bool((values[falls] < RESET_SHARE * values[falls - 1]).all())


def rises(values: np.ndarray) -> np.ndarray:
    """How much a counter rose since the point before; NaN at a reset, and after a point that is missing."""
    steps = _steps(values)
    return np.where(steps >= 0, steps, np.nan)


def _steps(values: np.ndarray) -> np.ndarray:
    return np.diff(np.where(np.isfinite(values), values, np.nan), prepend=np.nan)
