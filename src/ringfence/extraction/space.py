"""The shape of the normal rows along each feature: a scale that tames heavy tails, and how far the tails reach."""

from collections.abc import Collection
from math import inf, isqrt
from sys import float_info
from typing import Any

import numpy as np

from ringfence._support.parallel import parallel_map
from ringfence.data.schema import Schema
from ringfence.extraction.settings import Settings

# Values are clipped to this size, so that their differences and squares stay finite.
LARGEST = 1e150
# Compressed values are clipped for the same reason.
LARGEST_COMPRESSED = 400

Features = int | slice | np.ndarray
ALL_FEATURES = slice(None)


def witnesses(column: np.ndarray, stretches: np.ndarray | None) -> np.ndarray:
    """The finite values that each say something of their own about a column's tails, in ascending order.

    The rows of one burst are alike, so a hundred of them tell no more of the next burst than one does. Where rows have
    `stretches` of time, only the lowest and the highest value of each stretch count.
    """
    finite = np.isfinite(column)
    if stretches is None or not finite.any():
        return np.sort(column[finite])
    lowest = np.full(stretches.max() + 1, np.inf)
    highest = np.full(stretches.max() + 1, -np.inf)
    np.minimum.at(lowest, stretches[finite], column[finite])
    np.maximum.at(highest, stretches[finite], column[finite])
    extremes = np.concatenate([lowest, highest])
    return np.sort(extremes[np.isfinite(extremes)])


def find_repeats(numbers: np.ndarray, least_correlation: float) -> np.ndarray:
    """Which columns repeat another that is kept, as their ranks have more than this correlation, of either sign."""
    ranks = np.array(parallel_map(_centred_ranks, numbers.T), float).reshape(numbers.shape[::-1])
    products = ranks @ ranks.T
    lengths = np.sqrt(products.diagonal())
    alike = abs(products) > least_correlation * np.outer(lengths, lengths)
    np.fill_diagonal(alike, False)

    # The column that can stand for the most others is kept first.
    repeats = np.zeros(len(ranks), bool)
    for index in np.argsort(-alike.sum(axis=1), kind="stable"):
        if not repeats[index]:
            repeats |= alike[index]
    return repeats


def _centred_ranks(column: np.ndarray) -> np.ndarray:
    """Ties share their middle rank. Doubled and centred, it is a whole number, so sums of products are exact."""
    _, level, counts = np.unique(column, return_inverse=True, return_counts=True)
    return (2 * counts.cumsum() - counts - len(column))[level]


class Space:
    """Measures of each feature among the `normal` rows, which are those that the detector accepts.

    Attributes, each with one entry a feature:
        ordered: whether it is a number, and not a category or a code.
        bounded: whether it is a number of which a finite value was seen.
        upper_only: whether no value is too low for it.
        repeats: whether it says the same as another number, which stands for it in the rules.
        usual, spread: its median, and the distance from that within which its scale is nearly linear.
        steps: its values, only if they are as few as those of a flag or a grade.
        low, high: the widest envelope, which is the rows' range with the widest margin on both sides.
    """

    def __init__(
        self,
        schema: Schema,
        normal: np.ndarray,
        settings: Settings,
        upper_only: Collection[str] = (),
        stretches: np.ndarray | None = None,
    ) -> None:
        self.schema = schema
        self.settings = settings
        self.upper_only = np.array([name in upper_only for name in schema.names])
        self.ordered = np.array([not feature.is_nominal for feature in schema.features])
        self.whole = np.array([feature.kind == "whole" for feature in schema.features])
        self.bounded = self.ordered & np.isfinite(normal).any(axis=0)

        width = len(schema.features)
        self.usual = np.zeros(width)
        self.spread = np.ones(width)
        self.low = np.full(width, inf)
        self.high = np.full(width, -inf)
        self.steps: dict[int, np.ndarray] = {}
        for index in np.flatnonzero(self.bounded).tolist():
            column = normal[:, index].copy()
            ascending = np.sort(column[np.isfinite(column)])
            self._set_scale(index, ascending)
            distinct = ascending[np.r_[True, ascending[1:] > ascending[:-1]]]
            if len(distinct) <= isqrt(len(ascending)):
                self.steps[index] = distinct
            self._set_limits(index, ascending if stretches is None else witnesses(column, stretches))

        self.repeats = np.zeros(width, bool)
        numbers = normal[: settings.sample_size, self.bounded]
        self.repeats[self.bounded] = find_repeats(numbers, settings.repeat_correlation)

    def _set_scale(self, index: int, ascending: np.ndarray) -> None:
        usual = ascending[len(ascending) // 2]
        gaps = abs(ascending.clip(-LARGEST, LARGEST) - usual.clip(-LARGEST, LARGEST))
        self.usual[index] = usual
        self.spread[index] = self.settings.linear_reach * np.median(gaps[gaps > 0]) if gaps.any() else abs(usual) or 1

    def _set_limits(self, index: int, ascending: np.ndarray) -> None:
        least = float(ascending[0])
        most = float(ascending[-1])
        below, above = self.settings.widest_margin * self.tail_lengths(index, ascending)

        # However long a tail is, its margin is no wider than the rows' whole range.
        extent = most - least
        low = max(self.moved(index, least, -below), least - extent)
        high = min(self.moved(index, most, above), most + extent)
        if self.upper_only[index]:
            low = min(least, 0)
        elif least >= 0:
            low = max(low, 0)
        self.low[index] = np.ceil(low) if self.whole[index] else low
        self.high[index] = np.ceil(high) if self.whole[index] else high

    def tail_lengths(self, index: int, ascending: np.ndarray) -> np.ndarray:
        """The lower and the upper tail's length, in compressed units. It is 0 where values pile up at the end.

        A tail's length is the mean distance by which its values lie beyond the next value in.
        """
        count = min(isqrt(len(ascending)), len(ascending) - 1)
        if not count:
            return np.zeros(2)
        lowest = self.compress(ascending[: count + 1], index)
        highest = self.compress(ascending[-count - 1 :], index)
        below = (lowest[-1] - lowest).sum() / count
        above = (highest - highest[0]).sum() / count
        # A largest value of exactly 1 is that of a flag or a share, which has nowhere further to go.
        return np.array([below, 0.0 if ascending[-1] == 1 else above])

    def compress(self, values: np.ndarray | float, index: Features = ALL_FEATURES) -> np.ndarray:
        """`values` on a scale that is linear near the usual value, and logarithmic far from it."""
        with np.errstate(over="ignore"):
            compressed = np.arcsinh((values - self.usual[index]) / self.spread[index])
        return compressed.clip(-LARGEST_COMPRESSED, LARGEST_COMPRESSED)

    def expand(self, compressed: np.ndarray, index: Features = ALL_FEATURES) -> np.ndarray:
        """The inverse of `compress`."""
        with np.errstate(over="ignore"):
            values = self.usual[index] + self.spread[index] * np.sinh(compressed)
        return values.clip(-float_info.max, float_info.max)

    def moved(self, index: Features, values: Any, steps: Any) -> Any:
        """`values`, moved by compressed `steps`. They never move the other way, as rounding might make them."""
        moved = self.expand(self.compress(values, index) + steps, index)
        moved = np.where(steps >= 0, np.maximum(moved, values), moved)
        return np.where(steps <= 0, np.minimum(moved, values), moved)

    def tidy(self, matrix: np.ndarray) -> np.ndarray:
        """Made-up rows, changed in place to be on steps, whole and not negative, where the normal rows are."""
        for index, steps in self.steps.items():
            column = matrix[..., index]
            between = (steps[0] < column) & (column < steps[-1])
            midpoints = steps[:-1] / 2 + steps[1:] / 2
            column[between] = steps[np.searchsorted(midpoints, column[between])]
        np.maximum(matrix, 0, out=matrix, where=self.bounded & (self.low >= 0))
        return np.rint(matrix, out=matrix, where=self.whole)
