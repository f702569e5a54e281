"""How a numeric column is put on a common scale: a logarithm if its tail is heavy, then unit variance."""

from bisect import bisect_left
from math import ceil, log2
from typing import NamedTuple

import numpy as np

from ringfence._support.parallel import fast_kernel, kernel

MILD_SKEW = 0.5
FURTHEST = 1e6  # standard deviations, so that float32 can take squares


class Scaling(NamedTuple):
    """`(sign(d) log(1 + |d| / knee) - centre) / spread`, with `d = value - origin`. A knee of 0 means no logarithm."""

    origin: float = 0.0
    knee: float = 0.0
    centre: float = 0.0
    spread: float = 1.0

    @classmethod
    def fit(cls, values: np.ndarray) -> Scaling:
        """From finite values. The result does not depend on their unit."""
        low, high = float(values.min()), float(values.max())
        origin = min(max(0.0, low), high)
        largest = max(origin - low, high - origin)
        if not largest:
            return cls(origin)
        shares = (values - origin) / largest  # so that no square overflows or vanishes
        knee = _knee(np.abs(shares))
        mean, deviation, _ = _moments(shares, knee, np.empty_like(shares))
        if knee:
            return cls(origin, knee * largest, mean, deviation)
        return cls(origin, 0.0, mean * largest, deviation * largest)


def finite_medians(groups: np.ndarray) -> np.ndarray:
    """The median of the finite values in each row. NumPy sorts several times as fast as it takes medians.

    >>> finite_medians(np.array([[1.0, 2.0, 9.0], [4.0, -np.inf, 5.0]])).tolist()
    [2.0, 4.5]
    """
    is_finite = np.isfinite(groups)
    ordered = groups.copy()
    ordered[~is_finite] = np.inf
    ordered.sort()
    counts = is_finite.sum(axis=1)
    rows = np.arange(len(groups))
    return ordered[rows, (counts - 1) // 2] / 2 + ordered[rows, counts // 2] / 2


def _knee(sizes: np.ndarray) -> float:
    """The mildest bend that leaves little skew. It never falls below the median size: only the tail is compressed."""
    scratch = np.empty_like(sizes)

    def is_mild(knee: float) -> bool:
        return _moments(sizes, knee, scratch)[2] <= MILD_SKEW

    if is_mild(0.0):
        return 0.0
    lowest = max(float(finite_medians(sizes[sizes > 0][None])[0]), 1e-300)
    knees = [*(0.5**halvings for halvings in range(ceil(-log2(lowest)))), lowest]
    return knees[bisect_left(knees, True, hi=len(knees) - 1, key=is_mild)]


@kernel
def _bent(value: float, knee: float) -> float:
    return np.copysign(np.log(1 + abs(value) / knee), value) if knee and value else value


@fast_kernel
def _moments(values: np.ndarray, knee: float, bent: np.ndarray) -> tuple[float, float, float]:
    """The mean, standard deviation and skew of the values, once they are `bent`."""
    count = len(values)
    total = 0.0
    for place in range(count):
        bent[place] = _bent(values[place], knee)
        total += bent[place]
    mean = total / count
    squares = cubes = 0.0
    for place in range(count):
        offset = bent[place] - mean
        squares += offset * offset
        cubes += offset * offset * offset
    deviation = np.sqrt(squares / count)
    return mean, deviation, cubes / count / (deviation**3 or 1.0)


@kernel
def scale(points: np.ndarray, scalings: np.ndarray) -> None:
    """Apply a `Scaling` to each of the first columns of `points`."""
    for row in range(len(points)):
        for column in range(len(scalings)):
            value = _bent(points[row, column] - scalings[column, 0], scalings[column, 1])
            points[row, column] = min(max((value - scalings[column, 2]) / scalings[column, 3], -FURTHEST), FURTHEST)
