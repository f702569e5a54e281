"""Distances from windows to their nearest neighbours: exact, in linear memory."""

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from numbers import Integral
from typing import Any

import numpy as np

from ringfence._support.parallel import kernel, map_blocks, parallel_map
from ringfence.errors import InputError
from ringfence.series.sliding import sliding_all
from ringfence.series.sweep import ABSOLUTES, BAND, MISMATCHES, NEVER, PRODUCTS, SQUARES, Tile, Windows, prepare, sweep

DISTANCES = {
    "znorm": PRODUCTS,
    "correlation": PRODUCTS,
    "euclidean": SQUARES,
    "manhattan": ABSOLUTES,
    "hamming": MISMATCHES,
}
ROUNDING = 1e-12  # a correlation this close to 1 is 1
EXCLUSION = 1 / 4  # of a window: STUMPY does not compare windows that start closer together than this
DIAGONALS_PER_TASK = 4 * BAND  # enough work to outweigh merging a task's results, which are as long as the series
# A tile's first row costs as much as `window` others, so a tile has many times that many rows.
LEAST_TILE_ROWS = 2048
TILE_ROWS_PER_POINT = 16
PAIRS_PER_TASK = 4_000_000  # a few milliseconds of work


def matrix_profile(series: Any, window: int) -> np.ndarray:
    """Each window's z-normalised distance to its nearest other window, as STUMPY defines it.

    Windows that start within `ceil(window / 4)` of each other are not compared. Two flat windows are at distance 0,
    and a flat one is `sqrt(window)` from any other. A window that holds NaN, or has no neighbour, gets infinity.

    >>> matrix_profile([0, 1, 0, 1, 0, 1, 1, 1], 3).round(2).tolist()
    [0.0, 0.0, 0.0, 0.0, 1.73, 1.73]
    """
    try:
        values = np.asarray(series, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"matrix_profile takes numbers: {error}") from error
    if values.ndim != 1:
        raise InputError(f"matrix_profile takes one channel, but the series has shape {values.shape}.")
    if not isinstance(window, Integral) or not 2 <= window <= len(values):
        raise InputError(f"window must be a whole number from 2 to the series' {len(values)} points, not {window!r}.")

    metric = Metric("znorm", int(window))
    windows = metric.windows(values)
    count = windows.size
    first = math.ceil(window * EXCLUSION) + 1
    best = np.full(count, NEVER)
    lock = threading.Lock()

    def compare(diagonals: slice) -> None:
        # Each pair is met once, and serves both its windows.
        row_best = np.full((count, 1), NEVER)
        column_best = np.full(count, NEVER)
        tile = Tile(0, count, 0, count, first + diagonals.start, first + diagonals.stop)
        sweep(windows, windows, metric.window, PRODUCTS, [tile], row_best, column_best)
        with lock:
            np.maximum(best, np.maximum(row_best[:, 0], column_best), out=best)

    map_blocks(compare, count - first, DIAGONALS_PER_TASK)
    return metric.distances(best)


@dataclass(frozen=True)
class Metric:
    """One of `DISTANCES`, between windows of one length."""

    name: str
    window: int

    @property
    def terms(self) -> int:
        """What `sweep` sums for this distance."""
        return DISTANCES[self.name]

    def windows(self, values: np.ndarray) -> Windows:
        """The windows of one channel. Those that hold NaN or infinity match nothing."""
        return prepare(values, sliding_all(np.isfinite(values), self.window), self.window, self.terms)

    def nearest(
        self,
        query: Windows,
        reference: Windows,
        rows: range,
        stretches: Sequence[range],
        k: int = 1,
        zone: int | None = None,
    ) -> np.ndarray:
        """From each of the `rows` of `query`, the k least distances to the `stretches` of `reference`, ascending.

        With `zone`, the two are of one series, and windows that start at most that far apart are not compared.
        """

        def compare(block: range) -> np.ndarray:
            best = np.full((len(block), k), NEVER)
            self._raise_best(query, reference, block, [stretches], zone, best)
            return best

        return self.distances(self._by_block(compare, rows))

    def second_nearest_part(
        self,
        query: Windows,
        references: Sequence[Windows],
        rows: range,
        parts: Sequence[Sequence[range]],
        zone: int | None,
    ) -> np.ndarray:
        """As `nearest`, to the second nearest of some `parts`. Each is some stretches, in any of the `references`."""

        def compare(block: range) -> np.ndarray:
            best = np.full((len(parts) * len(block), 1), NEVER)
            for reference in references:
                self._raise_best(query, reference, block, parts, zone, best)
            return _second_highest(best.reshape(len(parts), len(block)))

        return self.distances(self._by_block(compare, rows))

    def second_nearest_own_part(self, windows: Windows, parts: Sequence[range], zone: int) -> np.ndarray:
        """As `second_nearest_part`, for all of a series against itself. Each pair is met once, in half the time."""
        size = windows.size
        best = np.full(len(parts) * size, NEVER)  # parts by windows; no two tiles write to the same place
        tiles = []
        for (earlier, rows), (later, columns) in combinations_with_replacement(enumerate(parts), 2):
            places = (later * size + rows.start, earlier * size + columns.start)
            tiles.append(Tile(rows.start, rows.stop, columns.start, columns.stop, zone + 1, size, *places))

        def compare(some: slice) -> None:
            sweep(windows, windows, self.window, self.terms, tiles[some], best.reshape(-1, 1), best)

        map_blocks(compare, len(tiles), PAIRS_PER_TASK // max(map(len, parts)) ** 2 + 1)
        return self.distances(_second_highest(best.reshape(len(parts), size)))

    def _by_block(self, compare: Callable[[range], np.ndarray], rows: range) -> np.ndarray:
        height = max(LEAST_TILE_ROWS, TILE_ROWS_PER_POINT * self.window)
        blocks = [rows[top : top + height] for top in range(0, len(rows), height)]
        return np.concatenate(parallel_map(compare, blocks or [rows]))

    def _raise_best(
        self,
        query: Windows,
        reference: Windows,
        rows: range,
        parts: Sequence[Sequence[range]],
        zone: int | None,
        best: np.ndarray,
    ) -> None:
        """`best` has the likenesses of all the `rows` to the first part, then those to the second, and so on."""
        far = query.size + reference.size
        sides = [(-far, far)] if zone is None else [(-far, -zone), (zone + 1, far)]
        tiles = [
            Tile(rows.start, rows.stop, stretch.start, min(stretch.stop, reference.size), *side, number * len(rows))
            for number, stretches in enumerate(parts)
            for stretch in stretches
            for side in sides
        ]
        unused_column_best = np.full(max([0, *(tile.right - tile.left for tile in tiles)]), NEVER)
        sweep(query, reference, self.window, self.terms, tiles, best, unused_column_best)

    def profile(self, one: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The distance from `one` window to each window of `values`."""
        windows = self.windows(values)
        row_best = np.full((1, 1), NEVER)
        column_best = np.full(windows.size, NEVER)
        tile = Tile(0, 1, 0, windows.size, 0, windows.size)
        sweep(self.windows(one), windows, self.window, self.terms, [tile], row_best, column_best)
        return self.distances(column_best)

    def distances(self, likeness: np.ndarray) -> np.ndarray:
        """The distance that each of `sweep`'s likenesses stands for; infinity where nothing matched."""
        if self.terms == PRODUCTS:  # the likeness is a correlation, from -1 to 1
            gap = np.where(likeness > 1 - ROUNDING, 0, np.minimum(1 - likeness, 2))
        else:  # it is a sum with its sign turned
            gap = np.abs(np.minimum(likeness, 0))
        if self.name == "znorm":
            gap = np.sqrt(gap * (2 * self.window))
        elif self.name == "euclidean":
            gap = np.sqrt(gap)
        return np.where(likeness > NEVER / 2, gap, np.inf)


@kernel
def _second_highest(table: np.ndarray) -> np.ndarray:
    """Of each column."""
    found = np.empty(table.shape[1])
    for column in range(len(found)):
        first = second = NEVER
        for row in range(len(table)):
            second = max(second, min(first, table[row, column]))
            first = max(first, table[row, column])
        found[column] = second
    return found
