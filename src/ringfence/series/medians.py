"""Medians and clipped sums of small tables, which pass over NaN.

A calendar takes dozens of them for each series. NumPy sorts, and a kernel reads off the answer, as the many small
array operations that would do so cost far more than the arithmetic.
"""

import numpy as np

from ringfence._support.parallel import kernel


def row_medians(table: np.ndarray) -> np.ndarray:
    """The median of each row; NaN for a row that has no values."""
    found = np.empty(len(table))
    _middles(_ranked(table), found)
    return found


def medians(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The median of each column, and for each cell the median of the others in its column."""
    ranked = _ranked(table.T)
    whole = np.empty(table.shape[1])
    others = np.empty(table.shape)
    _middles(ranked, whole)
    _middles_of_others(np.ascontiguousarray(table), ranked, others)
    return whole, others


def clipped_sums(table: np.ndarray, share: float) -> np.ndarray:
    """The sum of each row, once a `share` of its values at either end is pulled in to the nearest of the rest."""
    sums = np.zeros(len(table))
    _add_clipped(_ranked(table), share, sums)
    return sums


def _ranked(table: np.ndarray) -> np.ndarray:
    """Each row in ascending order, with NaN last."""
    ranked = np.array(table, float, order="C")
    ranked.sort(axis=1)
    return ranked


@kernel
def _count_known(ranked: np.ndarray, row: int) -> int:
    count = ranked.shape[1]
    while count and np.isnan(ranked[row, count - 1]):
        count -= 1
    return count


@kernel
def _middles(ranked: np.ndarray, found: np.ndarray) -> None:
    for row in range(len(ranked)):
        count = _count_known(ranked, row)
        found[row] = (ranked[row, (count - 1) // 2] + ranked[row, count // 2]) / 2 if count else np.nan


@kernel
def _middles_of_others(table: np.ndarray, ranked: np.ndarray, others: np.ndarray) -> None:
    """`ranked` has a row for each column of `table`."""
    for column in range(table.shape[1]):
        count = _count_known(ranked, column)
        for row in range(len(table)):
            cell = table[row, column]
            left = count if np.isnan(cell) else count - 1
            if not left:
                others[row, column] = np.nan
                continue
            low = (left - 1) // 2
            high = left // 2
            # With the cell taken out, each value from it upward stands one place earlier.
            if cell <= ranked[column, low]:
                low += 1
            if cell <= ranked[column, high]:
                high += 1
            others[row, column] = (ranked[column, low] + ranked[column, high]) / 2


@kernel
def _add_clipped(ranked: np.ndarray, share: float, sums: np.ndarray) -> None:
    for row in range(len(ranked)):
        count = _count_known(ranked, row)
        cut = int(count * share)
        for place in range(count):
            sums[row] += ranked[row, min(max(place, cut), count - 1 - cut)]
