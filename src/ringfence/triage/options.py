"""The best ways to narrow a box by one column, from the histograms of its rows."""

from typing import NamedTuple

import numpy as np

from ringfence._support.parallel import kernel
from ringfence.triage.bins import BINS, UNLISTED

_LIST_LENGTHS = (1, 2, 4)
# A category joins a list only if it brings this share of the best one's gain. Otherwise lists gather stray values.
_FAIR_PART = 0.25
_BIN = np.arange(BINS)


class Test(NamedTuple):
    """The bins of one column that a box allows, and how many choices were made for that: bounds, or listed values."""

    column: int
    allowed: np.ndarray
    choices: int


class Options:
    """For each column, some tests that gain the most: runs of bins for a number, and short lists for categories.

    Args:
        new, past: rows by column and bin.
        gains: what each bin is worth, by price, column and bin.
        most_values: for each column, the longest list; 0 for a number.

    Attributes:
        new, past, choices: by option and column, the rows that pass the test, and its choices.
        totals: the new and the past rows of the box as it is.
    """

    def __init__(self, new: np.ndarray, past: np.ndarray, gains: np.ndarray, most_values: np.ndarray) -> None:
        self.totals = int(new[0].sum()), int(past[0].sum())
        self._starts, self._ends = best_runs(gains)
        self.new = _sums(new, self._starts, self._ends)
        self.past = _sums(past, self._starts, self._ends)
        self.choices = (self._starts > 0).astype(int) + (self._ends < BINS - 1)

        self._is_nominal = is_nominal = most_values > 0
        if is_nominal.any():
            self._lists = best_lists(gains[:, is_nominal], most_values[is_nominal])
            self.new[:, is_nominal] = (self._lists * new[is_nominal]).sum(axis=-1)
            self.past[:, is_nominal] = (self._lists * past[is_nominal]).sum(axis=-1)
            self.choices[:, is_nominal] = self._lists.sum(axis=-1)

    def test(self, option: int, column: int) -> Test:
        if self._is_nominal[column]:
            allowed = self._lists[option, self._is_nominal[:column].sum()]
        else:
            allowed = (self._starts[option, column] <= _BIN) & (self._ends[option, column] >= _BIN)
        return Test(int(column), allowed, int(self.choices[option, column]))


@kernel
def best_runs(gains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first and the last bin of the runs that gain most, by option and column.

    For each price there is the best run from the first bin, then the best to the last bin, and then the best of all.
    """
    prices, columns, bins = gains.shape
    starts = np.zeros((3 * prices, columns), np.int64)
    ends = np.full((3 * prices, columns), bins - 1, np.int64)
    for price in range(prices):
        from_first = price
        to_last = prices + price
        anywhere = 2 * prices + price
        for column in range(columns):
            total = lowest = 0.0
            highest = best = -np.inf
            for at in range(bins):
                # A run is best begun where the running total has been lowest.
                if total < lowest:
                    lowest = total
                    starts[to_last, column] = at
                total += gains[price, column, at]
                if total > highest:
                    highest = total
                    ends[from_first, column] = at
                if total - lowest > best:
                    best = total - lowest
                    starts[anywhere, column] = starts[to_last, column]
                    ends[anywhere, column] = at
    return starts, ends


def best_lists(gains: np.ndarray, most_values: np.ndarray) -> np.ndarray:
    """By option, column and bin, whether it is listed. There are as many options as `best_runs` gives."""
    gains = np.where(_BIN == UNLISTED, -np.inf, gains)
    worthy = (gains > 0) & (gains >= _FAIR_PART * gains.max(axis=-1, keepdims=True))
    gains = gains - _BIN * 1e-9  # Of equals, the first is taken.
    descending = -np.sort(-gains, axis=-1)
    columns = np.arange(len(most_values))
    runners_up = (descending[:, columns, np.minimum(most, most_values), None] for most in _LIST_LENGTHS)
    return np.concatenate([worthy & (gains > runner_up) for runner_up in runners_up])


@kernel
def _sums(counts: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    sums = np.empty_like(starts)
    for option, column in np.ndindex(starts.shape):
        sums[option, column] = counts[column, starts[option, column] : ends[option, column] + 1].sum()
    return sums
