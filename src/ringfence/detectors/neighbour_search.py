"""Exact nearest neighbours: the search through the tiles that `neighbours` lays out.

A query skips each tile whose bounding box is too far, and measures the others in float32, a whole tile at a time.
Float32 only rules points out, with room for its rounding. The candidates that are left are measured in float64, so the
result is that of a float64 search, whatever the batch. All distances here are squared.
"""

import numpy as np

from ringfence._support.parallel import fast_kernel

TILE = 64
STRIDE = 4  # So many columns are added to a tile's sums at once. One at a time, storing the sums costs a quarter more.
LARGEST = 1e15  # Coarse values are clipped to this, as its squares still add up within float32.
BOXED = 3 * STRIDE  # Boxes span the first columns alone, as later ones seldom rule a tile out.
_FAMILY = 4  # So many successive tiles lie close together. It is a power of two.
_ROUNDING = 2.0**-22
_MOST_CANDIDATES = 3 * TILE


@fast_kernel
def search(
    queries: np.ndarray,
    coarse: np.ndarray,
    points: np.ndarray,
    order: np.ndarray,
    tiles: np.ndarray,
    lows: np.ndarray,
    highs: np.ndarray,
    enough: float,
    nearest: np.ndarray,
    found: np.ndarray,
) -> None:
    """Fill in, for each query, the squared distances to its `nearest` points, and which points were `found`."""
    count, width = coarse.shape
    last = nearest.shape[1] - 1
    tile_count = len(tiles) // (width * TILE)
    boxed = min(width, BOXED)
    to_boxes = np.empty((count, len(lows) // boxed), np.float32)
    home = np.empty(count, np.int64)
    size = np.zeros(count)
    least = np.empty((count, last + 1), np.float32)  # each query's least squares so far, in float32 and in order
    reach = np.empty(count, np.float32)  # A point whose square in float32 is above this is not among the nearest.
    for query in range(count):
        home[query] = _measure_boxes(coarse[query, :boxed], lows, highs, tile_count, to_boxes[query])
        for column in range(width):
            size[query] += abs(coarse[query, column])
        for rank in range(last + 1):
            least[query, rank] = np.inf
        reach[query] = np.inf

    squares = np.empty(TILE, np.float32)
    lanes = np.empty(TILE + 1, np.uint64)
    candidates = np.empty((count, _MOST_CANDIDATES), np.int32)
    candidate_squares = np.empty((count, _MOST_CANDIDATES), np.float32)
    waiting = np.zeros(count, np.int64)

    def settle(query: int) -> None:
        """Measure in float64 the candidates that are still within reach."""
        for place in range(waiting[query]):
            if candidate_squares[query, place] <= reach[query]:
                _consider(queries, query, points, order, candidates[query, place], nearest, found)
        waiting[query] = 0

    # Each query starts at its closest tile and the rest of that tile's family, which rules out most of the others.
    for step in range(-_FAMILY, tile_count):
        for query in range(count):
            tile = home[query] ^ (step + _FAMILY) if step < 0 else step
            limit = reach[query]
            if to_boxes[query, tile] > limit or tile >= tile_count or step // _FAMILY == home[query] // _FAMILY:
                continue
            if not _measure_tile(coarse, query, tiles, tile, limit, squares):
                continue

            # These loops write first and count afterwards, as a branch would be guessed wrong half of the time.
            within = np.uint64(0)
            for lane in range(np.uint64(min(TILE, len(points) - tile * TILE))):
                lanes[within] = lane
                within += np.uint64(squares[lane] <= limit)
            for place in range(within):
                _keep_least(least, query, squares[lanes[place]])
            furthest = _widened(np.sqrt(least[query, last]), size[query], width)
            reach[query] = _widened(furthest, size[query], width) ** 2
            for place in range(within):
                candidates[query, waiting[query]] = tile * TILE + lanes[place]
                candidate_squares[query, waiting[query]] = squares[lanes[place]]
                waiting[query] += squares[lanes[place]] <= reach[query]

            if furthest <= enough or waiting[query] >= _MOST_CANDIDATES - TILE:
                settle(query)
                if nearest[query, last] <= enough * enough:
                    reach[query] = -1
    for query in range(count):
        settle(query)


@fast_kernel
def _widened(distance: float, size: float, width: int) -> float:
    """The most that a distance may be in the other precision, for a query whose coarse values add up to `size`."""
    if distance + size > LARGEST / 2:  # Values may have been clipped.
        return np.inf
    return distance * (1 + _ROUNDING * (width + 4)) + _ROUNDING * size + 1e-18


@fast_kernel
def _keep_least(least: np.ndarray, query: int, square: float) -> None:
    """Sort `square` into a query's row of `least`, without a branch. The largest drops out."""
    for rank in range(np.uint64(least.shape[1])):
        held = least[np.uint64(query), rank]
        least[np.uint64(query), rank] = held if held < square else square
        square = square if square > held else held


@fast_kernel
def _consider(
    queries: np.ndarray,
    query: int,
    points: np.ndarray,
    order: np.ndarray,
    place: int,
    nearest: np.ndarray,
    found: np.ndarray,
) -> None:
    """Sort the point at this `place` into a query's nearest, if it belongs there."""
    square = 0.0
    for column in range(points.shape[1]):
        gap = queries[query, column] - points[place, column]
        square += gap * gap
    point = order[place]
    count = nearest.shape[1]
    rank = count
    while rank and (square, point) < (nearest[query, rank - 1], found[query, rank - 1]):
        if rank < count:
            nearest[query, rank] = nearest[query, rank - 1]
            found[query, rank] = found[query, rank - 1]
        rank -= 1
    if rank < count:
        nearest[query, rank] = square
        found[query, rank] = point


@fast_kernel
def _measure_tile(
    queries: np.ndarray, query: int, tiles: np.ndarray, tile: int, limit: float, squares: np.ndarray
) -> bool:
    """Whether any point of a tile is within `limit` of a query. If so, `squares` has the distances to all of them."""
    width = queries.shape[1]
    for lane in range(TILE):
        squares[lane] = 0
    next_look = 4 * STRIDE
    for column in range(0, width, STRIDE):
        first = queries[query, column]
        second = queries[query, column + 1]
        third = queries[query, column + 2]
        fourth = queries[query, column + 3]
        start = (tile * width + column) * TILE
        for lane in range(TILE):
            squares[lane] += (
                _square_to_point(first, tiles, start + lane)
                + _square_to_point(second, tiles, start + TILE + lane)
                + _square_to_point(third, tiles, start + 2 * TILE + lane)
                + _square_to_point(fourth, tiles, start + 3 * TILE + lane)
            )
        # The first columns often settle it. Each look takes time too, so they come ever further apart.
        if column + STRIDE == min(next_look, width):
            within = np.int32(0)
            for lane in range(TILE):
                within = np.int32(within + np.int32(squares[lane] <= limit))
            if not within:
                return False
            next_look *= 2
    return True


@fast_kernel
def _measure_boxes(query: np.ndarray, lows: np.ndarray, highs: np.ndarray, tile_count: int, squares: np.ndarray) -> int:
    """Write to `squares` the distances from a query to the tiles' bounding boxes. Gives the closest tile."""
    width = len(query)
    for group in range(len(squares) // TILE):
        sums = squares[group * TILE :]
        for lane in range(TILE):
            sums[lane] = 0
        for column in range(0, width, STRIDE):
            first = query[column]
            second = query[column + 1]
            third = query[column + 2]
            fourth = query[column + 3]
            start = (group * width + column) * TILE
            for lane in range(TILE):
                sums[lane] += (
                    _square_to_range(first, lows, highs, start + lane)
                    + _square_to_range(second, lows, highs, start + TILE + lane)
                    + _square_to_range(third, lows, highs, start + 2 * TILE + lane)
                    + _square_to_range(fourth, lows, highs, start + 3 * TILE + lane)
                )
    closest = 0
    least = squares[0]
    for tile in range(tile_count):
        if squares[tile] < least:
            closest = tile
            least = squares[tile]
    return closest


@fast_kernel
def _square_to_point(value: float, tiles: np.ndarray, place: int) -> float:
    gap = tiles[np.uint64(place)] - value  # A signed index might count from the end, which prevents vectorising.
    return gap * gap


@fast_kernel
def _square_to_range(value: float, lows: np.ndarray, highs: np.ndarray, place: int) -> float:
    below = lows[np.uint64(place)] - value
    above = value - highs[np.uint64(place)]
    outside = below if below > above else above
    gap = outside if outside > 0 else np.float32(0)
    return gap * gap  # type: ignore[return-value]
