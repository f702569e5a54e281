"""Kernel values between many points and many vectors.

The exact path sums float64 differences, which keeps the distance between two close points however far they lie from
the origin. Gaussian sums take float32 matrix products instead, for points near enough to the origin to lose under 1e-5.
"""

from math import factorial, log
from typing import NamedTuple

import numpy as np

from ringfence._support.parallel import fast_kernel, map_blocks

_LANES = 128  # vectors in a tile
_STEP = 4  # features summed in one sweep over a tile
_PAIRS_A_BLOCK = 2**21
_VALUES_A_BLOCK = 2**15  # Fewer exact values are not worth a thread.
_GROUP = 12  # rows
_SERIAL_PRODUCT = 2**18  # multiplications up to which OpenBLAS stays on the calling thread
# A float32 exponent's error grows with its terms; and beside 1, the effect of a small one is rounded away.
_LEAST_EXPONENT, _MOST_EXPONENT = 0.05, 32.0
_LN2 = log(2)
# Taylor's series for 2**x within ±1/2, to the precision of each type: the library's exp does not vectorise.
_SERIES = tuple(_LN2**k / factorial(k) for k in range(12, -1, -1))
_SERIES32 = tuple(np.float32(_SERIES[-7:]))  # type: ignore[arg-type, var-annotated]


class Kernel(NamedTuple):
    """`exp(-gamma |x - y|²)` if `degree` is 0, and otherwise `(gamma x·y + constant) ** degree`."""

    gamma: float
    degree: int = 0
    constant: float = 0.0

    def diagonal(self, points: np.ndarray) -> np.ndarray:
        """Each point's value with itself."""
        if not self.degree:
            return np.ones(len(points))
        return (self.gamma * _squares(points) + self.constant) ** self.degree

    def matrix(self, points: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """Points by vectors, and then some columns of padding."""
        tiles = _tiled(vectors, _STEP)
        no_weights = np.empty((0, _LANES))
        out = np.empty((len(points), len(tiles) * _LANES))
        rows = max(_LANES, _VALUES_A_BLOCK // out.shape[1])
        map_blocks(lambda block: _exactly(self, points[block], tiles, no_weights, out[block]), len(points), rows)
        return out


class Expansion:
    """The function `Σ weights[j] K(x, vectors[j])`. It takes little memory beyond its result."""

    def __init__(self, kernel: Kernel, vectors: np.ndarray, weights: np.ndarray) -> None:
        if kernel.degree == 1 and not kernel.constant:
            vectors = (weights @ vectors)[None]
            weights = np.ones(1)
        self.kernel = kernel
        self.tiles = _tiled(vectors, _STEP)
        self.weights = _tiled(weights[:, None], 1)[:, 0]
        self.coarse_weights = self.weights.astype(np.float32)
        self.rate = kernel.gamma / _LN2
        scaled = (vectors * np.sqrt(self.rate)).clip(-1e6, 1e6)
        squares = _squares(scaled)
        # With two more columns, one product gives the exponent: rate (2 x·v - |x|² - |v|²).
        columns = np.column_stack([2 * scaled, np.full(len(scaled), -1.0), -squares])
        self.coarse_tiles = _tiled(columns.astype(np.float32), 1)
        self.takes_products = not kernel.degree and 2 * np.count_nonzero(squares >= _LEAST_EXPONENT) >= len(squares)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        sums = np.zeros(len(points))
        map_blocks(lambda block: self._sum(points[block], sums[block]), len(points), _block(self.tiles))
        return sums

    def _sum(self, points: np.ndarray, sums: np.ndarray) -> None:
        rest = np.ones(len(points), dtype=bool)
        if self.takes_products:
            # Whole groups of rows take one route through BLAS, so that a row is rounded alike alone and in a batch.
            rows = np.zeros((-(-len(points) // _GROUP) * _GROUP, self.coarse_tiles.shape[1]), dtype=np.float32)
            _coarsen(np.ascontiguousarray(points), self.rate, rows, rest)
            batch = min(max(_SERIAL_PRODUCT // self.coarse_tiles[0].size // _GROUP, 1) * _GROUP, len(rows))
            exponents = np.empty((len(self.tiles), batch, _LANES), dtype=np.float32)
            for first in range(0, len(rows), batch):
                part = rows[first : first + batch]
                np.matmul(part, self.coarse_tiles, out=exponents[:, : len(part)])
                _add_powers(exponents, self.coarse_weights, sums[first : first + batch])
        if rest.any():
            sums[rest] = _exactly(self.kernel, points[rest], self.tiles, self.weights, np.zeros((rest.sum(), 1)))[:, 0]


def _squares(points: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", points, points)


def _tiled(vectors: np.ndarray, step: int) -> np.ndarray:
    """Tiles by features by lanes, padded with zeros to whole tiles and a multiple of `step` features."""
    count, width = vectors.shape
    padded = np.zeros((count + -count % _LANES, width + -width % step), vectors.dtype)
    padded[:count, :width] = vectors
    return padded.reshape(-1, _LANES, padded.shape[1]).transpose(0, 2, 1).copy()


def _block(tiles: np.ndarray) -> int:
    return min(max(_PAIRS_A_BLOCK // (_LANES * len(tiles)), 256), 4096)


def _exactly(kernel: Kernel, points: np.ndarray, tiles: np.ndarray, weights: np.ndarray, out: np.ndarray) -> np.ndarray:
    padded = np.zeros((len(points), tiles.shape[1]))
    padded[:, : points.shape[1]] = points
    _evaluate(padded, tiles, weights, *kernel, np.empty(_LANES), out)
    return out


@fast_kernel
def _coarsen(points: np.ndarray, rate: float, rows: np.ndarray, too_far: np.ndarray) -> None:
    """Write the points near the origin to `rows`: scaled, then their square, then 1."""
    width = points.shape[1]
    scale = rate**0.5
    for row in range(len(points)):
        square = 0.0
        for f in range(width):
            square += (points[row, f] * scale) ** 2
        too_far[row] = square > _MOST_EXPONENT
        if not too_far[row]:
            for f in range(width):
                rows[row, f] = points[row, f] * scale
            rows[row, width] = square
            rows[row, width + 1] = 1


@fast_kernel
def _evaluate(
    points: np.ndarray,
    tiles: np.ndarray,
    weights: np.ndarray,
    gamma: float,
    degree: int,
    constant: float,
    values: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the kernel values to `out`, or, given weights, add their weighted sums to its one column."""
    lanes = len(values)
    for number in range(len(tiles)):
        tile = tiles[number]
        for row in range(len(points)):
            for lane in range(lanes):
                values[lane] = 0.0
            if degree:
                for f in range(points.shape[1]):
                    a = points[row, f]
                    for lane in range(lanes):
                        values[lane] += a * tile[f, lane]
                for lane in range(lanes):
                    values[lane] = (gamma * values[lane] + constant) ** degree
            else:
                for f in range(0, points.shape[1], _STEP):
                    a = points[row, f]
                    b = points[row, f + 1]
                    c = points[row, f + 2]
                    d = points[row, f + 3]
                    for lane in range(lanes):
                        pair = (a - tile[f, lane]) ** 2 + (b - tile[f + 1, lane]) ** 2
                        values[lane] += pair + (c - tile[f + 2, lane]) ** 2 + (d - tile[f + 3, lane]) ** 2
                for lane in range(lanes):
                    exponent = max(values[lane] * (-gamma / _LN2), -900.0)
                    whole = np.floor(exponent + 0.5)
                    power = 0.0
                    for coefficient in _SERIES:
                        power = power * (exponent - whole) + coefficient
                    values[lane] = power * np.int64((np.int32(whole) + 1023) << 52).view(np.float64)
            if len(weights):
                total = 0.0
                for lane in range(lanes):
                    total += values[lane] * weights[number, lane]
                out[row, 0] += total
            else:
                for lane in range(lanes):
                    out[row, number * lanes + lane] = values[lane]


@fast_kernel
def _add_powers(exponents: np.ndarray, weights: np.ndarray, sums: np.ndarray) -> None:
    """`sums[row] += Σ weights[tile, lane] * 2 ** exponents[tile, row, lane]`."""
    for tile in range(len(exponents)):
        for row in range(len(sums)):
            total = np.float32(0)
            for lane in range(exponents.shape[2]):
                exponent = max(exponents[tile, row, lane], np.float32(-80))
                whole = np.floor(exponent + np.float32(0.5))
                power = np.float32(0)
                for coefficient in _SERIES32:
                    power = power * (exponent - whole) + coefficient
                total += weights[tile, lane] * power * np.int32((np.int32(whole) + 127) << 23).view(np.float32)
            sums[row] += total
