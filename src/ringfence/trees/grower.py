"""The builder: decides which nodes to split, and in what order."""

import numpy as np

from ringfence.trees.criterion import Criterion
from ringfence.trees.splitter import Splitter, Stretches
from ringfence.trees.tree import Tree


def grow(
    matrix: np.ndarray,
    criterion: Criterion,
    *,
    nominal: np.ndarray | None = None,
    max_depth: int | None = None,
    min_leaf: int = 1,
    max_leaves: int | None = None,
) -> Tree:
    """Split until the leaves are pure or a limit is met: a level at a time, or with `max_leaves` best first.

    `matrix` may hold NaN. The features marked in `nominal` are split by subsets of their values.
    """
    count = len(matrix)
    nominal = np.zeros(matrix.shape[1], dtype=bool) if nominal is None else nominal
    splitter = Splitter(np.asarray(matrix, dtype=np.float64), criterion, nominal, int(min_leaf))
    room = 2 * min(count, max_leaves or count) - 1
    start, stop, depth, feature, cut, left = np.zeros((6, room), dtype=np.int64)
    gain = np.full(room, -np.inf)
    threshold = np.zeros(room)
    missing_left = np.zeros(room, dtype=bool)
    values = []
    members: dict[int, np.ndarray] = {}
    stop[0] = count
    new = np.arange(1)

    while True:
        positions, node = Stretches(start[new], stop[new]).spread()
        value, mixed = criterion.enter(splitter.rows[0, positions], node)
        values.append(value)
        grown = new[-1] + 1
        if grown == room:
            break
        trial = new[mixed & (depth[new] != max_depth) & (stop[new] - start[new] >= 2 * min_leaf)]
        if len(trial):
            found = splitter.search(Stretches(start[trial], stop[trial]))
            gain[trial], feature[trial], cut[trial], missing_left[trial] = found
        chosen = gain[:grown].argmax(axis=0, keepdims=True) if max_leaves else new
        chosen = chosen[gain[chosen] > -np.inf]
        if not len(chosen):
            break
        middle, threshold[chosen], missing_left[chosen], listed = splitter.split(
            Stretches(start[chosen], stop[chosen]), feature[chosen], cut[chosen], missing_left[chosen]
        )
        members |= {chosen[index]: categories for index, categories in listed.items()}
        new = grown + np.arange(2 * len(chosen))
        gain[chosen] = -np.inf
        lefts = new[::2]
        rights = new[1::2]
        left[chosen] = lefts
        start[lefts] = start[chosen]
        stop[lefts] = start[rights] = middle
        stop[rights] = stop[chosen]
        depth[new] = depth[chosen].repeat(2) + 1

    member_counts = np.zeros(grown + 1, dtype=np.int64)
    member_counts[1:][list(members)] = [len(categories) for categories in members.values()]
    columns = np.where(left > 0, feature, -1), threshold, missing_left, left, stop - start, depth
    return Tree._make(
        [column[:grown].copy() for column in columns]
        + [np.concatenate(values), member_counts.cumsum()]
        + [np.concatenate([np.empty(0), *(members[node] for node in sorted(members))])]
    )
