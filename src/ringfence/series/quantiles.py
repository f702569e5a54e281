"""Quantiles of one array. A series needs hundreds, and `np.quantile` spends most of its time on its arguments."""

from collections.abc import Sequence

import numpy as np


def quantiles(values: np.ndarray, shares: Sequence[float]) -> list[float]:
    """As `np.quantile`, for values that are all finite."""
    ranked = np.sort(values, axis=None)
    found = []
    for share in shares:
        place = share * (len(ranked) - 1)
        below = float(ranked[int(place)])
        above = float(ranked[min(int(place) + 1, len(ranked) - 1)])
        found.append(below + (above - below) * (place % 1))
    return found


def quantile(values: np.ndarray, share: float) -> float:
    return quantiles(values, [share])[0]
