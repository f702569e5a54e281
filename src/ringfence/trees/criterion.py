"""What a split is to make uniform.

Every criterion reduces to the same bookkeeping: a row adds an *amount* to one *slot* of its side's totals. A class
is a slot and adds its weight; a number adds its weighted deviation to the only slot. Gini impurity is then the
squared error of the class indicators.
"""

from abc import ABC, abstractmethod

import numpy as np

SQUARED_ERROR, ENTROPY, MISCLASSIFICATION = range(3)
SLOT, AMOUNT, WEIGHT = range(3)


class Criterion(ABC):
    """`ledger` holds each row's slot, amount and weight side by side, so that one memory access fetches them."""

    def __init__(self, weights: np.ndarray, slots: int, measure: int) -> None:
        self.slots = slots
        self.measure = measure
        self.ledger = np.zeros((len(weights), 3))
        self.ledger[:, WEIGHT] = weights

    @abstractmethod
    def enter(self, rows: np.ndarray, node: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Bring the ledger up to date for new nodes. Gives their values, and whether each is still mixed.

        `rows[i]` lies in `node[i]`; the nodes count up from 0.
        """

    def totals(self, rows: np.ndarray, group: np.ndarray) -> np.ndarray:
        """Groups by slots: the sums of the amounts, and in one last column the sum of the weights."""
        slot, amount, weight = self.ledger.take(rows, axis=0).T
        shape = group[-1] + 1, self.slots + 1
        totals = np.bincount(group * shape[1] + slot.astype(np.int64), amount, shape[0] * shape[1]).reshape(shape)
        totals[:, -1] = np.bincount(group, weight)
        return totals


class Classes(Criterion):
    """Labels from 0 to `count - 1`. A node's value is its class shares."""

    def __init__(self, labels: np.ndarray, count: int, weights: np.ndarray, measure: int) -> None:
        super().__init__(weights, count, measure)
        self.ledger[:, SLOT] = labels
        self.ledger[:, AMOUNT] = weights

    def enter(self, rows: np.ndarray, node: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        totals = self.totals(rows, node)
        shares = totals[:, :-1] / totals[:, -1:]
        return shares, np.count_nonzero(shares, axis=1) > 1


class Numbers(Criterion):
    """Squared error. A node's value is its mean, and deviations are taken from it, so an offset costs no precision."""

    def __init__(self, targets: np.ndarray, weights: np.ndarray) -> None:
        super().__init__(weights, 1, SQUARED_ERROR)
        self.targets = targets

    def enter(self, rows: np.ndarray, node: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        targets = self.targets[rows]
        weights = self.ledger[rows, WEIGHT]
        first = targets[np.flatnonzero(np.diff(node, prepend=-1))]  # as an origin, makes a pure node's mean exact
        offsets = targets - first[node]
        shift = np.bincount(node, weights * offsets) / np.bincount(node, weights)
        self.ledger[rows, AMOUNT] = weights * (offsets - shift[node])
        return (first + shift)[:, None], np.bincount(node, offsets != 0) > 0
