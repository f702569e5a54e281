"""The interior clustering tree of Li et al. (NeurIPS 2023), which cuts normal rows into their components."""

import numpy as np

from ringfence.trees.criterion import AMOUNT, Numbers
from ringfence.trees.grower import grow
from ringfence.trees.tree import Tree

_NEARLY_EQUAL = 1e-6  # a node's standard deviation, as a share of the scores' median distance from their median


class _Scores(Numbers):
    """Impurity 2p(1-p), with p the mean sigmoid of the scores standardised within the node.

    Its gain is twice the squared-error gain on those sigmoids, so the regression tree's search serves.
    """

    def __init__(self, scores: np.ndarray) -> None:
        super().__init__(scores, np.ones(len(scores)))
        self.least_spread = _NEARLY_EQUAL * np.median(abs(scores - np.median(scores)))

    def enter(self, rows: np.ndarray, node: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        means, _ = super().enter(rows, node)
        deviations = self.ledger[rows, AMOUNT]
        sizes = np.bincount(node)
        spread = np.sqrt(np.bincount(node, deviations**2) / sizes)
        sigmoids = np.tanh(deviations / np.where(spread > 0, 2 * spread, 1)[node]) / 2  # less 1/2, and cannot overflow
        self.ledger[rows, AMOUNT] = sigmoids - (np.bincount(node, sigmoids) / sizes)[node]
        return means, spread > self.least_spread


def grow_ictree(
    matrix: np.ndarray, scores: np.ndarray, *, max_depth: int | None, max_leaves: int | None = None
) -> Tree:
    """Cut the rows into regions of like (finite) scores. With `max_leaves`, the splits that gain most come first.

    >>> tree = grow_ictree(np.array([[1.0], [2.0], [8.0], [9.0]]), np.array([0.1, 0.1, 0.4, 0.4]), max_depth=5)
    >>> tree.leaf_of(np.array([[0.0], [7.0]])).tolist(), tree.boxes(1).high.ravel().tolist()
    ([0, 1], [5.0, inf])
    """
    criterion = _Scores(np.asarray(scores, dtype=np.float64))
    return grow(matrix, criterion, max_depth=max_depth, max_leaves=max_leaves)
