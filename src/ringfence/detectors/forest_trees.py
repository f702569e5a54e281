"""Growing isolation trees, and passing points through them.

A forest is its trees' nodes in pre-order: a node, its left subtree, its right subtree. A node has a column and a
value; a point goes right if it exceeds the value in that column. A leaf's column is LEAF, and its value a path length.
"""

from typing import NamedTuple

import numpy as np

from ringfence._support.parallel import kernel, map_blocks
from ringfence.detectors.stored import require

LEAF = -1
ROWS = 256  # So many rows pass through the trees together. Their columns then stay in the nearest cache.
FEW_ROWS = 45  # Fewer are quicker one by one.
_BLOCK = 4096  # rows for one thread
# A node that waits to be grown: where its members start and stop, its depth, and how many columns may still vary.
_START, _STOP, _DEPTH, _VARYING = range(4)


class Growth(NamedTuple):
    columns: np.ndarray
    values: np.ndarray
    members: np.ndarray  # for each tree, the points that it grew on
    lengths: np.ndarray  # their path lengths in it


def typical_lengths(most: int) -> np.ndarray:
    """c(n) for n from 0 to `most`: the mean path length in a full-grown tree of n points."""
    return np.concatenate(([0.0], 2 * np.cumsum(1 / np.arange(1, most + 1)) - 2))  # 2 H(n - 1) - 2 (n - 1) / n


def grow(points: np.ndarray, axes: np.ndarray, count: int, size: int, depth: int, rng: np.random.Generator) -> Growth:
    """`count` trees of at most `depth`, on `size` points each. `axes` are the encoding's."""
    members = np.empty((count, size), np.int64)
    lengths = np.empty((count, size))
    seeds = rng.integers(2**63, size=count, dtype=np.uint64)
    typical = typical_lengths(size)

    def grow_some(block: slice) -> tuple[np.ndarray, np.ndarray]:
        room = 2 * members[block].size
        columns = np.empty(room, np.int32)
        values = np.empty(room)
        used = _grow(points, axes, seeds[block], depth, typical, columns, values, members[block], lengths[block])
        return columns[:used], values[:used]

    columns, values = zip(*map_blocks(grow_some, count, 50), strict=True)
    return Growth(np.concatenate(columns), np.concatenate(values), members, lengths)


class Steps(NamedTuple):
    """The nodes that are no leaves, each after its children. A child that is a leaf has the slot LEAF, and a length."""

    columns: np.ndarray
    cuts: np.ndarray
    slots: np.ndarray
    left_slots: np.ndarray
    right_slots: np.ndarray
    left_lengths: np.ndarray
    right_lengths: np.ndarray


class Trees:
    """A forest, ready to score. It compares in float32, but from each axis's origin and in units of its span."""

    def __init__(self, columns: np.ndarray, values: np.ndarray, axes: np.ndarray) -> None:
        origin = axes[:, 0].copy()
        gain = 1 / axes[:, 2]
        require(len(columns) and columns.min() >= LEAF and columns.max() < len(origin))
        rights, slots, roots = np.zeros((3, len(columns)), np.int64)
        self.count = _link(columns, rights, slots, roots)
        require(self.count)
        roots = roots[: self.count]
        is_leaf = columns == LEAF
        with np.errstate(over="ignore"):
            narrow = np.where(is_leaf, values, (values - origin[columns]) * gain[columns]).astype(np.float32)
        self._scale = origin, gain
        self._nodes = roots, columns, narrow, rights

        self._height = int(slots.max()) + 1
        self._stump_lengths = float(narrow[roots[is_leaf[roots]]].sum(dtype=float))
        slots[is_leaf] = LEAF
        inner = np.flatnonzero(~is_leaf)[::-1]
        left = inner + 1
        right = rights[inner]
        self._steps = Steps(
            columns[inner], narrow[inner], slots[inner], slots[left], slots[right], narrow[left], narrow[right]
        )

    def total_lengths(self, points: np.ndarray) -> np.ndarray:
        """Each point's path lengths, added up over the trees."""
        totals = np.zeros(len(points))
        if len(points) < FEW_ROWS:
            _walk(points, *self._scale, *self._nodes, totals)
            return totals
        forest = *self._scale, *self._steps, self._height
        map_blocks(lambda block: _sweep(points[block], *forest, totals[block]), len(points), _BLOCK)
        return totals + self._stump_lengths


@kernel
def _random(state: np.ndarray) -> float:
    """SplitMix64, from 0 to 1."""
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = (state[0] ^ (state[0] >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@kernel
def _between(low: float, high: float, share: float, origin: float, knee: float) -> float:
    """The value that lies `share` of the way from `low` to `high`, once the column's tail is compressed."""
    if not knee:
        return low * (1 - share) + high * share
    start = np.copysign(np.log(1 + abs(low - origin) / knee), low - origin)
    stop = np.copysign(np.log(1 + abs(high - origin) / knee), high - origin)
    bent = start + share * (stop - start)
    return origin + np.copysign(knee * (np.exp(abs(bent)) - 1), bent)


@kernel
def _grow(
    points: np.ndarray,
    axes: np.ndarray,
    seeds: np.ndarray,
    limit: int,
    typical: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    members: np.ndarray,
    lengths: np.ndarray,
) -> int:
    count, width = points.shape
    size = members.shape[1]
    node = 0
    state = np.empty(1, np.uint64)
    held = np.empty(size)
    pending = np.empty((size + 1, 4), np.int64)
    taken = np.zeros(count, np.uint8)
    varying = np.empty(width, np.int64)
    for tree in range(len(seeds)):
        state[0] = seeds[tree]
        rows = members[tree]
        for place in range(size):  # Floyd's sampling without replacement
            top = count - size + place
            row = int(_random(state) * (top + 1))
            rows[place] = top if taken[row] else row
            taken[rows[place]] = 1
        for place in range(size):
            taken[rows[place]] = 0
        for column in range(width):
            varying[column] = column
        pending[0, _START] = 0
        pending[0, _STOP] = size
        pending[0, _DEPTH] = 0
        pending[0, _VARYING] = width
        top = 0
        while top >= 0:
            start = pending[top, _START]
            stop = pending[top, _STOP]
            depth = pending[top, _DEPTH]
            left = pending[top, _VARYING]
            low = high = 0.0
            while low == high and left and stop - start > 1 and depth < limit:
                pick = int(_random(state) * left)
                column = columns[node] = varying[pick]
                low, high = np.inf, -np.inf
                for place in range(np.uint64(start), np.uint64(stop)):  # unsigned, so no test for negative indices
                    value = held[place] = points[np.uint64(rows[place]), np.uint64(column)]
                    low = value if value < low else low
                    high = value if value > high else high
                if low == high:
                    left -= 1
                    varying[pick] = varying[left]
                    varying[left] = column
            if low == high:
                columns[node] = LEAF
                values[node] = depth + typical[stop - start]
                for place in range(np.uint64(start), np.uint64(stop)):
                    lengths[tree, place] = values[node]
                top -= 1
            else:
                cut = _between(low, high, _random(state), axes[columns[node], 0], axes[columns[node], 1])
                cut = values[node] = cut if low <= cut < high else low
                middle = np.uint64(start)
                for place in range(np.uint64(start), np.uint64(stop)):
                    rows[place], rows[middle] = rows[middle], rows[place]
                    middle += np.uint64(held[place] <= cut)
                pending[top, _START] = middle
                pending[top, _DEPTH] = depth + 1
                pending[top, _VARYING] = left
                top += 1
                pending[top, _START] = start
                pending[top, _STOP] = middle
                pending[top, _DEPTH] = depth + 1
                pending[top, _VARYING] = left
            node += 1
    return node


@kernel
def _link(columns: np.ndarray, rights: np.ndarray, slots: np.ndarray, roots: np.ndarray) -> int:
    """Fill in each node's right child and slot, and the roots, last first. Gives their count: 0 if these are no trees.

    A slot is twice the depth, plus 1 for a right child: no two results that are needed at once share one.
    """
    waiting = 0
    for node in range(len(columns) - 1, -1, -1):
        if columns[node] != LEAF:
            if waiting < 2:
                return 0
            waiting -= 2
            rights[node] = roots[waiting]
        roots[waiting] = node
        waiting += 1
    for node in range(len(columns)):
        if columns[node] != LEAF:
            slots[node + 1], slots[rights[node]] = (slots[node] | 1) + 1, (slots[node] | 1) + 2
    return waiting


@kernel
def _walk(
    points: np.ndarray,
    origin: np.ndarray,
    gain: np.ndarray,
    roots: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    rights: np.ndarray,
    totals: np.ndarray,
) -> None:
    narrow = np.empty(len(origin), np.float32)
    for row in range(len(points)):
        for column in range(len(origin)):
            narrow[column] = (points[row, column] - origin[column]) * gain[column]
        for node in roots:
            while columns[node] != LEAF:
                node = rights[node] if narrow[columns[node]] > values[node] else node + 1
            totals[row] += values[node]


@kernel
def _sweep(
    points: np.ndarray,
    origin: np.ndarray,
    gain: np.ndarray,
    columns: np.ndarray,
    cuts: np.ndarray,
    slots: np.ndarray,
    left_slots: np.ndarray,
    right_slots: np.ndarray,
    left_lengths: np.ndarray,
    right_lengths: np.ndarray,
    height: int,
    totals: np.ndarray,
) -> None:
    """`_walk`, turned inside out: from the leaves up, each node picks between its subtrees' results for all rows.

    That visits every node, but in vector instructions and without a branch or a look-up, which is several times faster.
    """

    def pick(condition: bool, chosen: float, otherwise: float) -> float:  # reads both, so that no load needs a mask
        return chosen if condition else otherwise

    # These are flat and their indices unsigned, so that the compiler knows the length and the stride of each loop.
    narrow = np.zeros(len(origin) * ROWS, np.float32)
    results = np.empty(height * ROWS, np.float32)
    sums = np.empty(ROWS)
    lanes = np.uint64(ROWS)
    for first in range(0, len(points), ROWS):
        count = np.uint64(min(ROWS, len(points) - first))
        for column in range(len(origin)):
            zero, factor = origin[column], gain[column]
            for row in range(count):
                narrow[np.uint64(column * ROWS) + row] = (points[np.uint64(first) + row, column] - zero) * factor
        for row in range(lanes):
            sums[row] = 0.0

        for step in range(len(slots)):
            cut = cuts[step]
            low, high = left_lengths[step], right_lengths[step]
            tested = np.uint64(columns[step] * ROWS)
            own = np.uint64(slots[step] * ROWS)
            left = np.uint64(left_slots[step] * ROWS)
            right = np.uint64(right_slots[step] * ROWS)
            if left_slots[step] == LEAF and right_slots[step] == LEAF:
                for row in range(lanes):
                    results[own + row] = pick(narrow[tested + row] > cut, high, low)
            elif left_slots[step] == LEAF:
                for row in range(lanes):
                    results[own + row] = pick(narrow[tested + row] > cut, results[right + row], low)
            elif right_slots[step] == LEAF:
                for row in range(lanes):
                    results[own + row] = pick(narrow[tested + row] > cut, high, results[left + row])
            else:
                for row in range(lanes):
                    results[own + row] = pick(narrow[tested + row] > cut, results[right + row], results[left + row])
            if not own:  # This was a root.
                for row in range(lanes):
                    sums[row] += results[row]

        for row in range(count):
            totals[np.uint64(first) + row] = sums[row]
