"""The kernel that compares windows: along each diagonal, a pair's sum follows from that of the pair before it.

The recurrence for correlation is SCAMP's (Zimmerman et al., 2019). Every metric is a *likeness*, higher when nearer:
`sum * scale[i] * scale[j] + bias[i] + bias[j]`. Flat and unusable windows differ only in scale and bias, so the inner
loops have no branch. All sums are float64. Indices in those loops are unsigned, as a signed one might count from the
end, and the test for that prevents vectorising.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import float64, uint64
from numba.extending import intrinsic

from ringfence._support.parallel import fast_kernel, kernel
from ringfence.series.sliding import moments
from ringfence.series.turns import out_of_turn

PRODUCTS, SQUARES, ABSOLUTES, MISMATCHES = range(4)  # what is summed over a pair of windows
NEVER = -1e300  # the bias of a window that must match nothing
LARGEST = 1e100  # values are clipped here, so that their squares stay finite
FLAT_BIAS = 0.5  # as in STUMPY, two flat windows correlate at 1, and a flat one with any other at 1/2
BAND = 384  # diagonals swept together: their terms fit the first-level cache
STEEPEST_FALL = 30.0  # a sum is recomputed once a window's norm falls this far, or rounding errors would outweigh it


class Windows(NamedTuple):
    """A series, and the terms that the kernel needs for each of its windows."""

    values: np.ndarray
    lead: np.ndarray  # the window's mean less its first point
    change: np.ndarray  # SCAMP's df, for the step to the next window
    balance: np.ndarray  # SCAMP's dg
    scale: np.ndarray
    bias: np.ndarray
    biased: np.ndarray  # how many earlier windows have a bias
    restart: np.ndarray  # the first window, from this one on, whose sums must be recomputed

    @property
    def size(self) -> int:
        """The number of windows."""
        return len(self.bias)


class Tile(NamedTuple):
    """The pairs (row, column) of windows to compare. Each range leaves its end out, and a diagonal is column - row."""

    top: int
    bottom: int
    left: int
    right: int
    first_diagonal: int
    end_diagonal: int
    row_place: int = 0  # where the results of its first row go
    column_place: int = 0  # and those of its first column


def prepare(values: np.ndarray, usable: np.ndarray, window: int, terms: int) -> Windows:
    """`usable` says which windows may be matched."""
    values = _without_gaps(np.array(values, float))
    lead, norm = moments(values, window)
    change, balance = _steps(values, lead)
    scale, bias, biased = _weights(norm, usable, terms)
    return Windows(values, lead, change, balance, scale, bias, biased, _restarts(norm))


@kernel
def _without_gaps(values: np.ndarray) -> np.ndarray:
    """A gap repeats the value before it, so that the running sums pass through it unharmed.

    There is one more point, and so one more window, for the step after the last one.
    """
    last_known = 0.0
    for value in values:  # a gap at the start takes the first value after it
        if np.isfinite(value):
            last_known = value
            break
    filled = np.empty(len(values) + 1)
    for point in range(len(filled)):
        if point < len(values) and np.isfinite(values[point]):
            last_known = values[point]
        filled[point] = min(max(last_known, -LARGEST), LARGEST)
    return filled


@kernel
def _steps(values: np.ndarray, lead: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The `change` and the `balance` of `Windows`."""
    count = len(lead) - 1
    window = len(values) - count
    change = np.empty(count)
    balance = np.empty(count)
    for start in range(count):
        entering = values[start + window]
        change[start] = (entering - values[start]) / 2
        balance[start] = entering - values[start + 1] - lead[start + 1] - lead[start]
    return change, balance


@kernel
def _weights(norm: np.ndarray, usable: np.ndarray, terms: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The `scale`, the `bias` and the `biased` of `Windows`."""
    count = len(usable)
    scale = np.empty(count)
    bias = np.empty(count)
    biased = np.empty(count + 1, np.int64)
    biased[0] = 0
    for start in range(count):
        scale[start] = 1.0
        bias[start] = 0.0
        if terms == PRODUCTS and norm[start] > 0:
            scale[start] = 1 / norm[start]
        elif terms == PRODUCTS:
            scale[start] = 0.0
            bias[start] = FLAT_BIAS
        if not usable[start]:
            bias[start] = NEVER
        biased[start + 1] = biased[start] + (bias[start] != 0)
    return scale, bias, biased


@kernel
def _restarts(norm: np.ndarray) -> np.ndarray:
    """For each window, the next at which the norm has fallen too far below its peak since the last such window."""
    count = len(norm)
    restart = np.empty(count + 1, np.int64)
    peak = 0.0
    settled = 0
    for window in range(count + 1):
        if window == count or norm[window] * STEEPEST_FALL < peak:
            for earlier in range(settled, window + 1):
                restart[earlier] = window
            peak = 0.0
            settled = window + 1
        if window < count and norm[window] > peak:
            peak = norm[window]
    return restart


def _float_maximum(context: Any, first: Any, second: Any) -> Any:
    """`max` for floats that are never NaN, through Numba's extension interface.

    LLVM vectorises a running maximum only when it is told so. With `max`, a matrix profile takes over twice as long.
    """

    def generate(context: Any, builder: Any, signature: Any, pair: Any) -> Any:
        first_is_higher = builder.fcmp_ordered(">", *pair, flags=["fast"])
        return builder.select(first_is_higher, *pair, flags=["fast"])

    return float64(float64, float64), generate


_higher: Any = intrinsic(_float_maximum)


@fast_kernel
def _most_per_point(terms: int) -> float:
    """What one pair of points can add to a sum of absolute differences. Capped at 1, that sum counts mismatches."""
    return 1.0 if terms == MISMATCHES else 4 * LARGEST


@fast_kernel
def _sum_of_products(row_values: np.ndarray, row: int, column_values: np.ndarray, column: int, window: int) -> float:
    """Each window is measured from its first point, so that a large offset costs no precision."""
    row_origin = row_values[row]
    column_origin = column_values[column]
    total = 0.0
    for point in range(uint64(window)):
        from_row = row_values[uint64(row) + point] - row_origin
        from_column = column_values[uint64(column) + point] - column_origin
        total += from_row * from_column
    return total


@fast_kernel
def _sum_of_gaps(
    row_values: np.ndarray, row: int, column_values: np.ndarray, column: int, window: int, terms: int
) -> float:
    """The sum is negative, so that it is higher for windows that are nearer."""
    most = _most_per_point(terms)
    total = 0.0
    for point in range(uint64(window)):
        gap = abs(row_values[uint64(row) + point] - column_values[uint64(column) + point])
        total -= gap * gap if terms == SQUARES else min(gap, most)
    return total


@fast_kernel
def _keep_if_among_best(best: np.ndarray, row: int, likeness: float) -> None:
    """Put `likeness` in its place in a descending row of `best`, whose last one drops out."""
    for place in range(best.shape[1]):
        held = best[row, place]
        best[row, place] = max(held, likeness)
        likeness = min(held, likeness)


def sweep(
    rows: Windows,
    columns: Windows,
    window: int,
    terms: int,
    tiles: Sequence[Tile],
    row_best: np.ndarray,
    column_best: np.ndarray,
) -> None:
    """Compare the windows of `rows` with those of `columns`, within some tiles.

    Raises `row_best` (each row's k highest likenesses, descending) and `column_best` (each column's highest).
    All the tiles go to one call of the kernel, as other threads gain nothing from a call that is over at once.
    """
    corners = np.array(tiles, np.int64).reshape(-1, len(Tile._fields))
    with out_of_turn():
        _sweep_tiles(rows, columns, window, terms, corners, row_best, column_best)


@fast_kernel
def _sweep_tiles(
    rows: Windows,
    columns: Windows,
    window: int,
    terms: int,
    tiles: np.ndarray,
    row_best: np.ndarray,
    column_best: np.ndarray,
) -> None:
    for number in range(len(tiles)):
        top, bottom, left, right, first_diagonal, end_diagonal, row_place, column_place = tiles[number]
        tile = Tile(top, bottom, left, right, first_diagonal, end_diagonal, row_place, column_place)
        _sweep_tile(rows, columns, window, terms, tile, row_best, column_best)


@fast_kernel
def _sweep_tile(
    rows: Windows, columns: Windows, window: int, terms: int, tile: Tile, row_best: np.ndarray, column_best: np.ndarray
) -> None:
    values, lead, change, balance, scale, bias, biased, restart = columns
    k = row_best.shape[1]
    most = _most_per_point(terms)
    sums = np.empty(BAND)  # one for each diagonal of the band, at the current row
    first_diagonal = max(tile.first_diagonal, tile.left - tile.bottom + 1)
    end_diagonal = min(tile.end_diagonal, tile.right - tile.top)
    for band in range(first_diagonal, end_diagonal, BAND):
        band_end = min(band + BAND, tile.end_diagonal)
        first_row = max(tile.top, tile.left - band_end + 1)
        for row in range(first_row, min(tile.bottom, tile.right - band)):
            low = max(tile.left, row + band)
            high = min(tile.right, row + band_end)

            # A sum is made afresh where its diagonal enters the tile, and where either series restarts.
            whole_row = row == first_row or rows.restart[row] == row
            column = low if whole_row or low == tile.left else restart[low]
            while column < high:
                if terms == PRODUCTS:
                    total = _sum_of_products(rows.values, row, values, column, window)
                    total -= window * rows.lead[row] * lead[column]  # as if measured from the windows' means
                else:
                    total = _sum_of_gaps(rows.values, row, values, column, window, terms)
                sums[column - row - band] = total
                column = column + 1 if whole_row else restart[column + 1]

            row_scale = rows.scale[row]
            row_bias = rows.bias[row]
            row_change = rows.change[row]
            row_balance = rows.balance[row]
            width = uint64(high - low)
            slot = uint64(low - row - band)  # where column `low` is in `sums`
            start = uint64(low)  # in the arrays of `columns`
            out = uint64(tile.column_place + low - tile.left)  # and in `column_best`
            place = tile.row_place + row - tile.top
            best = NEVER

            # Usually no window is flat or unusable. One pass then reads the sums and moves them to the next row.
            if terms == PRODUCTS and k == 1 and row_bias == 0 and biased[high] == biased[low]:
                for at in range(width):
                    total = sums[slot + at]
                    likeness = total * scale[start + at] * row_scale
                    sums[slot + at] = total + row_change * balance[start + at] + row_balance * change[start + at]
                    best = _higher(best, likeness)
                    column_best[out + at] = _higher(column_best[out + at], likeness)
                row_best[place, 0] = _higher(row_best[place, 0], best)
                continue

            # Read the sums.
            for at in range(width):
                likeness = sums[slot + at] * scale[start + at] * row_scale + bias[start + at] + row_bias
                best = _higher(best, likeness)
                column_best[out + at] = _higher(column_best[out + at], likeness)
            if k == 1:
                row_best[place, 0] = _higher(row_best[place, 0], best)
            elif best > row_best[place, k - 1]:
                for at in range(width):
                    likeness = sums[slot + at] * scale[start + at] * row_scale + bias[start + at] + row_bias
                    if likeness > row_best[place, k - 1]:
                        _keep_if_among_best(row_best, place, likeness)

            # Move them to the next row: one pair of points leaves each, and one enters.
            leaving = rows.values[row]
            entering = rows.values[row + window]
            ahead = start + uint64(window)
            if terms == PRODUCTS:
                for at in range(width):
                    sums[slot + at] += row_change * balance[start + at] + row_balance * change[start + at]
            elif terms == SQUARES:
                for at in range(width):
                    sums[slot + at] += (leaving - values[start + at]) ** 2 - (entering - values[ahead + at]) ** 2
            else:
                for at in range(width):
                    old_gap = min(abs(leaving - values[start + at]), most)
                    new_gap = min(abs(entering - values[ahead + at]), most)
                    sums[slot + at] += old_gap - new_gap
