"""Exact nearest neighbours: the index. `neighbour_search` has the search.

Points lie in tiles of 64 that are close together. The index holds a coarse copy of them in float32, turned so that
they spread most along its first columns. Turning changes no distance, but it makes the tiles' bounding boxes tight,
and lets a few columns show that a tile is too far.
"""

import numpy as np

from ringfence._support.parallel import fast_kernel, kernel, map_blocks
from ringfence.detectors.neighbour_search import BOXED, LARGEST, STRIDE, TILE, search
from ringfence.detectors.scaling import finite_medians

QUERIES = 256  # This many queries visit a tile while it is in the cache.
_CACHE_LINE = 64  # bytes
_SAMPLE = 256  # This many points show the centre and the directions of spread well enough.
_MOST_TURNED = 128  # Turning takes time in the square of the columns, so only the widest ones take part.


class Neighbours:
    """An index of `points`, for Euclidean distance. Of points that are equally near, the earlier comes first."""

    def __init__(self, points: np.ndarray) -> None:
        sample = points[:: len(points) // _SAMPLE + 1].clip(-LARGEST, LARGEST)
        self.centre = finite_medians(sample.T)
        self.by_spread, self.axes = _principal_axes(sample)

        coarse = np.concatenate(map_blocks(lambda block: self._coarse(points[block]), len(points), 4096))
        self.order = np.arange(len(points))
        _sort_into_tiles(coarse, self.order)
        self.points = points[self.order]
        tiles = _tiled(coarse, self.order)
        every_tile = np.arange(len(tiles))
        # The kernels take these flat: the compiler then knows that a column is TILE places from the next.
        self.tiles = tiles.ravel()
        self.lows = _tiled(tiles[:, :BOXED].min(axis=2), every_tile).ravel()
        self.highs = _tiled(tiles[:, :BOXED].max(axis=2), every_tile).ravel()

    def nearest(self, queries: np.ndarray, count: int, enough: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """The distances to each query's `count` nearest points, nearest first, and which points they are.

        A query that has so many points within the distance `enough` may get any of those, which saves time.
        """
        squares = np.full((len(queries), min(count, len(self.points))), np.inf)
        found = np.full(squares.shape, len(self.points))
        index = self.points, self.order, self.tiles, self.lows, self.highs

        def search_block(block: slice) -> None:
            search(queries[block], self._coarse(queries[block]), *index, enough, squares[block], found[block])

        map_blocks(search_block, len(queries), QUERIES)
        return np.sqrt(squares, out=squares), found

    def _coarse(self, points: np.ndarray) -> np.ndarray:
        """The points in float32, turned around the centre, with columns of zeros up to a multiple of STRIDE."""
        count, width = points.shape
        coarse = np.zeros((count, width + -width % STRIDE), np.float32)
        _turn(points, self.centre, self.by_spread, self.axes, coarse)
        return coarse


def _principal_axes(sample: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The columns, the widest first; and a rotation of the first of them, whose columns are directions of spread."""
    centred = sample - sample.mean(axis=0)
    by_spread = np.argsort(-np.einsum("ij,ij->j", centred, centred))
    turned = centred[:, by_spread[:_MOST_TURNED]]
    ascending = np.linalg.eigh(turned.T @ turned).eigenvectors
    return by_spread, ascending[:, ::-1].copy()


def _tiled(points: np.ndarray, order: np.ndarray) -> np.ndarray:
    """The points in this `order`, as tiles x columns x TILE, filled up with the last one."""
    places = np.arange(len(order) + -len(order) % TILE).clip(max=len(order) - 1)
    tiles = _aligned(len(places) * points.shape[1]).reshape(-1, points.shape[1], TILE)
    tiles[:] = points[order[places]].reshape(-1, TILE, points.shape[1]).transpose(0, 2, 1)
    return tiles


def _aligned(size: int) -> np.ndarray:
    """Room for float32 values that starts on a cache line, so that no vector of them lies across two."""
    room = np.empty(size + _CACHE_LINE, np.float32)
    start = -room.ctypes.data % _CACHE_LINE // room.itemsize
    return room[start : start + size]


@fast_kernel
def _turn(points: np.ndarray, centre: np.ndarray, by_spread: np.ndarray, axes: np.ndarray, coarse: np.ndarray) -> None:
    turned = np.empty(len(axes))
    for row in range(len(points)):
        for axis in range(len(axes)):
            turned[axis] = 0.0
        for place, column in enumerate(by_spread):
            value = min(max(points[row, column] - centre[column], -LARGEST), LARGEST)
            if place >= len(axes):
                coarse[row, place] = value
            elif value:
                for axis in range(len(axes)):
                    turned[axis] += value * axes[place, axis]
        for axis in range(len(axes)):
            coarse[row, axis] = turned[axis]


@kernel
def _sort_into_tiles(points: np.ndarray, order: np.ndarray) -> None:
    """Rearrange `order` as the leaves of a k-d tree, each a tile."""
    keys = np.empty(len(points), np.float32)
    pending = [(0, len(points))]
    while pending:
        start, stop = pending.pop()
        if stop - start <= TILE:
            continue
        column = _widest_column(points, order[start:stop])
        for place in range(start, stop):
            keys[place] = points[order[place], column]
        tile_count = (stop - start + TILE - 1) // TILE
        middle = start + (tile_count + 1) // 2 * TILE
        _partition(keys, order, start, stop - 1, middle)
        pending.append((start, middle))
        pending.append((middle, stop))


@fast_kernel
def _widest_column(points: np.ndarray, rows: np.ndarray) -> int:
    """The column in which a sample of `rows` varies most."""
    width = points.shape[1]
    sums = np.zeros(width)
    squares = np.zeros(width)
    count = 0
    for place in range(0, len(rows), len(rows) // 128 + 1):
        count += 1
        for column in range(width):
            offset = points[rows[place], column] - points[rows[0], column]
            sums[column] += offset
            squares[column] += offset * offset
    widest = 0
    for column in range(width):
        squares[column] -= sums[column] * sums[column] / count
        if squares[column] > squares[widest]:
            widest = column
    return widest


@kernel
def _partition(keys: np.ndarray, order: np.ndarray, first: int, last: int, middle: int) -> None:
    """Hoare's selection: afterwards no key before `middle` is above a key from there on. `order` moves with them."""
    while first < last:
        pivot = keys[middle]
        left, right = first, last
        while left <= right:
            while keys[left] < pivot:
                left += 1
            while keys[right] > pivot:
                right -= 1
            if left <= right:
                keys[left], keys[right] = keys[right], keys[left]
                order[left], order[right] = order[right], order[left]
                left += 1
                right -= 1
        if right < middle:
            first = left
        if middle < left:
            last = right
