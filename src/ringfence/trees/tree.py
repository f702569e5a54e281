"""A grown tree, and the way from a row to its leaf."""

from typing import NamedTuple

import numpy as np

from ringfence._support.parallel import kernel, map_blocks


class Boxes(NamedTuple):
    """Leaves by features: the inclusive range that leads to each leaf, and whether a missing value does.

    `low > high` where only missing values do.
    """

    low: np.ndarray
    high: np.ndarray
    missing: np.ndarray


class Tree(NamedTuple):
    """Flat arrays with one entry a node. The root is node 0, and children come after their parent.

    A row goes left if its value is at most `threshold`, or, where that is NaN, if its value is one of the node's
    `members[member_starts[node] : member_starts[node + 1]]`. A missing value goes left if `missing_left`.
    """

    feature: np.ndarray  # -1 at a leaf
    threshold: np.ndarray
    missing_left: np.ndarray
    left: np.ndarray  # the right child is `left + 1`
    size: np.ndarray  # training rows
    depth: np.ndarray
    value: np.ndarray  # nodes by classes: the class shares, or in one column the mean
    member_starts: np.ndarray
    members: np.ndarray  # ascending within a node

    @property
    def leaves(self) -> np.ndarray:
        """The node that each leaf is. Leaves are numbered from 0 in this order."""
        return np.flatnonzero(self.feature < 0)

    def node_of(self, matrix: np.ndarray) -> np.ndarray:
        """The node at which each row ends."""
        matrix = np.ascontiguousarray(matrix, dtype=np.float64)
        nodes = np.empty(len(matrix), dtype=np.int64)
        splits = self.feature, self.threshold, self.missing_left, self.left, self.member_starts, self.members
        map_blocks(lambda block: _descend(matrix[block], *splits, nodes[block]), len(matrix), 8192)
        return nodes

    def leaf_of(self, matrix: np.ndarray) -> np.ndarray:
        """The number of each row's leaf."""
        return np.searchsorted(self.leaves, self.node_of(matrix))

    def boxes(self, n_features: int) -> Boxes:
        """Each leaf's region, for a tree with no nominal features. The regions tile the whole space."""
        shape = len(self.feature), n_features
        low = np.full(shape, -np.inf)
        high = np.full(shape, np.inf)
        missing = np.ones(shape, dtype=bool)
        for node in np.flatnonzero(self.feature >= 0):
            feature = self.feature[node]
            threshold = self.threshold[node]
            left = self.left[node]
            for side in (low, high, missing):
                side[left : left + 2] = side[node]
            high[left, feature] = min(threshold, high[node, feature])
            low[left + 1, feature] = np.nextafter(threshold, np.inf)
            if threshold == np.inf:
                high[left + 1, feature] = -np.inf
            missing[left + int(self.missing_left[node]), feature] = False
        return Boxes(low[self.leaves], high[self.leaves], missing[self.leaves])


@kernel
def _descend(
    matrix: np.ndarray,
    feature: np.ndarray,
    threshold: np.ndarray,
    missing_left: np.ndarray,
    left: np.ndarray,
    member_starts: np.ndarray,
    members: np.ndarray,
    nodes: np.ndarray,
) -> None:
    for row in range(len(matrix)):
        node = 0
        while feature[node] >= 0:
            value = matrix[row, feature[node]]
            goes_left = value <= threshold[node]
            if value != value:
                goes_left = missing_left[node]
            elif threshold[node] != threshold[node]:
                low = member_starts[node]
                high = member_starts[node + 1]
                while low < high and not goes_left:
                    middle = (low + high) // 2
                    goes_left = members[middle] == value
                    low, high = (middle + 1, high) if members[middle] < value else (low, middle)
            node = left[node] + 1 - goes_left
        nodes[row] = node
