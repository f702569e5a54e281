"""How far the baseline's rows are from independent. One page that loads makes fifty flows, and is one event."""

import numpy as np

from ringfence.triage.bins import BINS, Column

_STRETCHES = 40
# A stretch of time has at least this many rows.
_FEWEST_ROWS = 50
# Each column is cut into this many levels.
_LEVELS = 8


def clumping(columns: list[Column], seconds: np.ndarray) -> float:
    """How many rows tell as much as one independent row would; at least 1. `seconds` has the past rows' times.

    It is the chi-squared of each stretch of time against the next, for each degree of freedom. Neighbours share the
    time of day, and a median over them is deaf to a few faults.
    """
    stretches = min(_STRETCHES, len(seconds) // _FEWEST_ROWS)
    if stretches < 2:
        return 1.0
    in_order = np.argsort(seconds, kind="stable")[: len(seconds) // stretches * stretches].reshape(stretches, -1)
    by_column = []
    for column in columns:
        bins = column.bins[in_order]
        sizes = np.bincount(bins.ravel(), minlength=BINS)
        levels = ((sizes.cumsum() - sizes / 2) * _LEVELS // (bins.size + 1)).astype(int)
        counts = np.array([np.bincount(levels[stretch], minlength=_LEVELS) for stretch in bins])
        both = counts[1:] + counts[:-1]
        freedom = (both > 0).sum(axis=1) - 1
        chi_squared = (np.diff(counts, axis=0) ** 2 / np.maximum(both, 1)).sum(axis=1)
        if freedom.any():
            by_column.append(np.median(chi_squared[freedom > 0] / freedom[freedom > 0]))
    return max(1.0, float(np.mean(by_column))) if by_column else 1.0
