"""The exact split search.

Each feature is sorted once. A node is the same stretch of every feature's order, and splitting it partitions that
stretch stably, so no node is ever sorted again. One call searches many nodes and features.
"""

from collections.abc import Callable
from math import log
from typing import NamedTuple

import numpy as np

from ringfence._support.parallel import kernel, parallel_map
from ringfence.trees.criterion import AMOUNT, ENTROPY, MISCLASSIFICATION, SLOT, WEIGHT, Criterion

_TIE = 1e-12  # purities this close, relatively, differ by rounding alone: the first feature and the lowest cut win
_MISSING = np.inf  # a nominal feature's missing values are one more category
_TINY = 1e-300
_WORTH_A_THREAD = 50_000  # cells


class Stretches(NamedTuple):
    """Nodes, as where they lie in each feature's order."""

    start: np.ndarray
    stop: np.ndarray

    def spread(self) -> tuple[np.ndarray, np.ndarray]:
        """Every position that the stretches cover, and which of them it is in."""
        sizes = self.stop - self.start
        node = np.repeat(np.arange(len(sizes)), sizes)
        return np.arange(len(node)) + (self.stop - sizes.cumsum())[node], node


class Splitter:
    """Finds and carries out the best split of any number of nodes."""

    def __init__(self, matrix: np.ndarray, criterion: Criterion, nominal: np.ndarray, min_leaf: int) -> None:
        self.criterion = criterion
        self.nominal = nominal
        self.min_leaf = min_leaf
        self.rows = np.empty(matrix.shape[::-1], dtype=np.int32)
        self.values = np.empty(matrix.shape[::-1])
        self.goes_left = np.zeros(len(matrix), dtype=np.uint8)

        def sort(features: np.ndarray) -> None:
            for feature in features:
                column = matrix[:, feature].copy()
                if nominal[feature]:
                    column[np.isnan(column)] = _MISSING
                self.rows[feature] = order = np.argsort(column)  # NaN comes last
                self.values[feature] = column[order]

        self._in_groups(sort, len(matrix))

    def search(self, nodes: Stretches) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Each node's best split: its gain (-inf if there is none), feature, cut, and whether missing values go left.

        The cut is the first position on the right.
        """
        positions, node = nodes.spread()
        totals = self.criterion.totals(self.rows[0, positions], node)
        shape = len(self.rows), len(totals)
        purity = np.empty(shape)
        cut = np.zeros(shape, dtype=np.int64)
        missing_left = np.zeros(shape, dtype=bool)
        unsplit = np.zeros(shape)
        longest = (nodes.stop - nodes.start).max()
        settings = self.criterion.ledger, self.criterion.measure, self.min_leaf

        def scan(features: np.ndarray) -> None:
            scratch = np.zeros(totals.shape[1]), np.empty((longest, 3))
            found = purity, cut, missing_left, unsplit
            _scan(features, self.rows, self.values, *nodes, totals, *scratch, *settings, *found)

        def order_categories(feature: int) -> None:
            # For numbers or two classes the best subset is a cut in the order of the categories' means
            # (Breiman et al., 1984). With more classes, each class's order is tried.
            best = np.zeros(len(totals), dtype=np.int64)
            if self.criterion.slots > 2:
                trials = []
                for slot in range(self.criterion.slots):
                    self._order_categories(feature, positions, node, np.full_like(best, slot))
                    scan(np.array([feature]))
                    trials.append(purity[feature].copy())
                best = _first_best(np.array(trials))
            self._order_categories(feature, positions, node, best)

        def search_features(features: np.ndarray) -> None:
            for feature in features[self.nominal[features]]:
                order_categories(feature)
            scan(features)

        self._in_groups(search_features, len(positions))
        chosen = _first_best(purity), np.arange(len(totals))
        return purity[chosen] - unsplit[chosen], chosen[0], cut[chosen], missing_left[chosen]

    def split(
        self, nodes: Stretches, feature: np.ndarray, cut: np.ndarray, missing_left: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, dict[int, np.ndarray]]:
        """Partition the nodes. Gives where each right child starts, then thresholds, `missing_left` and members.

        What a node has never seen, be it a category or a missing value, goes to its larger child.
        """
        positions, node = nodes.spread()
        cells = feature[node], positions
        values, nominal = self.values[cells], self.nominal[feature]
        missing = np.where(nominal[node], values == _MISSING, np.isnan(values))
        flipped = nominal & (cut - nodes.start > nodes.stop - cut)
        left = ((positions < cut[node]) ^ flipped[node]) | (missing & missing_left[node])
        middle = nodes.start + np.bincount(node[left], minlength=len(cut))
        missing_left = np.where(
            np.bincount(node, missing), np.bincount(node, missing & left), middle - nodes.start > nodes.stop - middle
        ).astype(bool)
        threshold = np.where(nominal, np.nan, _between(self.values[feature, cut - 1], self.values[feature, cut]))

        listed = np.flatnonzero(left & nominal[node] & ~missing)
        members = _categories_by_node(node[listed], values[listed]) if len(listed) else {}

        self.goes_left[self.rows[cells]] = left
        longest = (nodes.stop - nodes.start).max()

        def partition(features: np.ndarray) -> None:
            spare = np.empty(longest, dtype=np.int32), np.empty(longest)
            _partition(features, self.rows, self.values, *nodes, self.goes_left, *spare)

        self._in_groups(partition, len(positions))
        return middle, threshold, missing_left, members

    def _order_categories(self, feature: int, positions: np.ndarray, node: np.ndarray, slot: np.ndarray) -> None:
        """Within each node, put the runs of equal categories in the order of their mean in that node's `slot`."""
        rows = self.rows[feature, positions]
        values = self.values[feature, positions]
        opens_run = np.r_[True, (values[1:] != values[:-1]) | (node[1:] != node[:-1])]
        starts = np.flatnonzero(opens_run)
        totals = self.criterion.totals(rows, opens_run.cumsum() - 1)
        means = totals[np.arange(len(starts)), slot[node[starts]]] / totals[:, -1]
        order = np.lexsort((values[starts], means, node[starts]))
        moved, _ = Stretches(starts[order], np.r_[starts[1:], len(rows)][order]).spread()
        self.rows[feature, positions] = rows[moved]
        self.values[feature, positions] = values[moved]

    def _in_groups(self, work: Callable[[np.ndarray], None], rows: int) -> None:
        """`work` on all the features, in groups that are each worth a thread."""
        features = np.arange(len(self.rows))
        groups = min(len(features), rows * len(features) // _WORTH_A_THREAD)
        parallel_map(work, np.array_split(features, groups) if groups > 1 else [features])


def _categories_by_node(node: np.ndarray, values: np.ndarray) -> dict[int, np.ndarray]:
    pairs = np.unique(node + 1j * values)  # Complex numbers sort by node, then by value.
    owners, starts = np.unique(pairs.real.astype(np.int64), return_index=True)
    return dict(zip(owners, np.split(pairs.imag, starts)[1:], strict=True))


def _first_best(purity: np.ndarray) -> np.ndarray:
    best = purity.max(axis=0)
    return (purity >= best - _TIE * abs(best)).argmax(axis=0)


def _between(below: np.ndarray, above: np.ndarray) -> np.ndarray:
    """A threshold that `below` meets and `above` does not: the midpoint, less digits nobody would read."""
    with np.errstate(all="ignore"):
        middle = below / 2 + above / 2
        decimals = 4 - np.log10(above - below)
    decimals = np.where(np.isfinite(decimals), decimals, 0).astype(int)
    middle = np.array(list(map(round, middle.tolist(), decimals.tolist(), strict=True)))
    middle = np.where((below <= middle) & (middle < above), middle, below)
    return np.where(np.isnan(above), np.inf, middle)


@kernel
def _scan(
    features: np.ndarray,
    all_rows: np.ndarray,
    all_values: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    totals: np.ndarray,
    left: np.ndarray,
    entries: np.ndarray,
    ledger: np.ndarray,
    measure: int,
    min_leaf: int,
    purity: np.ndarray,
    cut: np.ndarray,
    missing_left: np.ndarray,
    unsplit: np.ndarray,
) -> None:
    """Try every cut of these features in each node. Purity is the negated impurity of both sides, up to a constant."""
    slots = len(left) - 1

    def purity_now(node: int) -> float:
        """With the totals `left` on one side and the rest of the node on the other. An empty side adds nothing."""
        weight = max(left[slots], _TINY)
        rest = totals[node, slots] - left[slots]
        rest = rest if rest > 0 else np.inf  # also if it was lost to rounding beside far heavier rows
        found = 0.0
        if measure == ENTROPY:
            for slot in range(slots):
                here = left[slot]
                there = totals[node, slot] - left[slot]
                found += here * log(here / weight) if here > 0 else 0.0
                found += there * log(there / rest) if there > 0 and rest < np.inf else 0.0
            return found
        squares_here = squares_there = most_here = most_there = 0.0
        for slot in range(slots):
            here = left[slot]
            there = totals[node, slot] - left[slot]
            squares_here = squares_here + here * here
            squares_there = squares_there + there * there
            most_here = max(most_here, here)
            most_there = max(most_there, there)
        found = squares_here / weight + squares_there / rest
        if measure == MISCLASSIFICATION:  # most cuts tie on it, and taking the first would peel off one row a level
            return most_here + most_there + found / (1e6 + len(ledger))  # so Gini adds less than a row's worth
        return found

    for feature in features:
        rows, values = all_rows[feature], all_values[feature]
        for node in range(len(starts)):
            start, stop = starts[node], stops[node]
            present = stop
            while present > start and values[present - 1] != values[present - 1]:
                present -= 1
            purity[feature, node] = to_beat = -np.inf
            if present == start or values[start] == values[stop - 1]:
                continue
            for position in range(start, stop):  # in a loop of their own, the cache misses overlap
                for column in range(3):
                    entries[position - start, column] = ledger[np.uint32(rows[position]), column]
            for with_missing in range(1 + (present < stop)):
                for slot in range(slots + 1):
                    left[slot] = 0.0
                unsplit[feature, node] = purity_now(node)
                ahead = with_missing * (stop - present)  # the missing rows, which then enter the left side first
                for count in range(1, min(stop - start - min_leaf, present - start + ahead) + 1):
                    entry = count - 1 - ahead
                    index = np.uint64(entry if entry >= 0 else entry + stop - start)  # unsigned indices need no check
                    left[np.uint32(entries[index, SLOT])] += entries[index, AMOUNT]
                    left[slots] += entries[index, WEIGHT]
                    if (
                        entry >= 0
                        and count >= min_leaf
                        and values[np.uint64(start + entry)] != values[np.uint64(start + entry + 1)]
                    ):
                        found = purity_now(node)
                        if found > to_beat:
                            purity[feature, node] = found
                            cut[feature, node] = start + entry + 1
                            missing_left[feature, node] = with_missing
                            to_beat = found + _TIE * abs(found)


@kernel
def _partition(
    features: np.ndarray,
    all_rows: np.ndarray,
    all_values: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    goes_left: np.ndarray,
    spare_rows: np.ndarray,
    spare_values: np.ndarray,
) -> None:
    for feature in features:
        rows, values = all_rows[feature], all_values[feature]
        for node in range(len(starts)):
            kept = starts[node]
            spared = 0
            for position in range(starts[node], stops[node]):
                row, value = rows[position], values[position]
                rows[kept] = spare_rows[spared] = row  # written to both sides, since a branch would be a coin toss
                values[kept] = spare_values[spared] = value
                kept += goes_left[row]
                spared += 1 - goes_left[row]
            for position in range(spared):
                rows[kept + position] = spare_rows[position]
                values[kept + position] = spare_values[position]
