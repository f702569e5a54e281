"""Rules that divide real rows as a detector does, where it has seen both sides.

One-class rules must close in on their rows from all sides, since anything may lie beyond. These need only name what
tells the rows that match from the others, so they are short and have no envelope. Each rule is the way to a node of a
small tree, less the conditions that do not pay. The tree is grown again for each rule, on the rows that are left.
"""

from collections.abc import Iterator
from math import floor, inf

import numpy as np

from ringfence.data.schema import Feature, Schema
from ringfence.extraction.draft import meet
from ringfence.extraction.finish import finish
from ringfence.extraction.settings import Settings
from ringfence.extraction.space import LARGEST, Space
from ringfence.rules import Condition, RuleSet
from ringfence.rules.text import shortest_decimal
from ringfence.trees.criterion import Numbers
from ringfence.trees.grower import grow
from ringfence.trees.tree import Tree

Box = tuple[Condition, ...]

# The rows that match weigh 1 together, and so do the others. A condition must set this much right, and so must a rule.
PRICE = 0.004
# The trees that propose rules have at most so many leaves, each of at least so many rows.
LEAVES = 16
LEAF_ROWS = 3
# To hold a rate, the weight of the rows that match is doubled up to this many times.
MOST_DOUBLINGS = 10


def dividing_rules(
    schema: Schema, matrix: np.ndarray, matches: np.ndarray, in_class: np.ndarray, settings: Settings
) -> RuleSet:
    """Rules for the rows of the `matrix` that the detector finds to be `matches`.

    The rules' shares are those of the rows `in_class`. A false-alarm rate is the share of these that may fail.
    """
    search = _Search(schema, matrix, matches, settings)
    rate = settings.false_alarm_rate
    for doublings in range(MOST_DOUBLINGS + 1):
        stakes = np.where(matches, 2**doublings / max(matches.sum(), 1), -1 / max((~matches).sum(), 1))
        boxes = search.cover(stakes)
        is_let_in = np.any([search.inside(box) for box in boxes], axis=0)
        if rate is None or (~is_let_in[in_class]).mean() <= rate:
            break

    groups = [[], *map(list, boxes)]
    no_tails = [np.zeros((2, len(group))) for group in groups]
    return finish(Space(schema, matrix, settings), groups, no_tails, matrix[in_class])


class _Search:
    """A row's *stake* is what letting it in is worth: above zero if it matches, and below if it does not."""

    def __init__(self, schema: Schema, matrix: np.ndarray, matches: np.ndarray, settings: Settings) -> None:
        self.schema = schema
        self.matrix = matrix
        self.matches = matches
        self.settings = settings
        self.nominal = np.array([feature.is_nominal for feature in schema.features])
        self.for_trees = np.column_stack(list(map(_for_trees, schema.features, matrix.T, strict=True)))
        self._passing: dict[Condition, np.ndarray] = {}

    def inside(self, box: Box) -> np.ndarray:
        inside = np.ones(len(self.matrix), bool)
        for condition in box:
            if condition not in self._passing:
                self._passing[condition] = meet(self.schema, [condition], self.matrix)
            inside &= self._passing[condition]
        return inside

    def cover(self, stakes: np.ndarray) -> list[Box]:
        """The box that is worth the most, again and again, while another pays. There is always one."""
        boxes: list[Box] = []
        room = self.settings.max_conditions or inf
        while len(boxes) < self.settings.max_rules and (stakes > 0).any():
            proposed = (self._pruned(box, stakes) for box in self._proposals(stakes) if _size(box) <= room)
            best = max(proposed, key=lambda box: self._worth(box, stakes))
            if boxes and self._worth(best, stakes) <= PRICE:
                break
            boxes.append(best)
            room -= _size(best)
            stakes = np.where(self.inside(best), 0, stakes)
        return boxes or [()]

    def _worth(self, box: Box, stakes: np.ndarray) -> float:
        return float(stakes @ self.inside(box)) - PRICE * _size(box)

    def _pruned(self, box: Box, stakes: np.ndarray) -> Box:
        while box:
            shorter = (box[:place] + box[place + 1 :] for place in range(len(box)))
            best = max(shorter, key=lambda box: self._worth(box, stakes))
            if self._worth(best, stakes) < self._worth(box, stakes):
                break
            box = best
        return box

    def _proposals(self, stakes: np.ndarray) -> Iterator[Box]:
        """No condition at all, and the way to each node of a tree in which the matching rows prevail."""
        left = stakes != 0
        criterion = Numbers(np.sign(stakes[left]), abs(stakes[left]))
        tree = grow(self.for_trees[left], criterion, nominal=self.nominal, min_leaf=LEAF_ROWS, max_leaves=LEAVES)
        yield ()
        ways: dict[int, Box] = {0: ()}
        for node in np.flatnonzero(tree.feature >= 0).tolist():
            for child, condition in enumerate(self._sides(tree, node), tree.left[node]):
                ways[child] = _with_condition(ways[node], condition)
                if tree.value[child, 0] > 0:
                    yield ways[child]

    def _sides(self, tree: Tree, node: int) -> tuple[Condition, Condition]:
        """The conditions that lead from a node to its left child and to its right one."""
        feature = self.schema.features[tree.feature[node]]
        column = self.for_trees[:, tree.feature[node]]
        # Where no row lacks a value, nothing says that a row without one matches.
        has_gaps = bool(np.isnan(column).any())
        missing_left = has_gaps and bool(tree.missing_left[node])
        missing_right = has_gaps and not missing_left

        if feature.is_nominal:
            members = tree.members[tree.member_starts[node] : tree.member_starts[node + 1]]
            # A value that no matching row has is allowed on neither side.
            known = np.unique(column[self.matches])
            goes_left = np.isin(known, members)
            return _among(feature, known[goes_left], missing_left), _among(feature, known[~goes_left], missing_right)
        threshold = float(tree.threshold[node])
        left = Condition(feature.name, (-inf, threshold), missing=missing_left)
        if threshold == inf:  # The split parts the missing values from all the others.
            return left, Condition(feature.name, missing=True)
        return left, Condition(feature.name, (_just_above(feature, column, threshold), inf), missing=missing_right)


def _for_trees(feature: Feature, column: np.ndarray) -> np.ndarray:
    """Finite numbers, and for categories their levels, so that all the pooled values count as one."""
    if feature.is_nominal:
        return np.where(np.isnan(column), np.nan, feature.levels(column))
    return column.clip(-LARGEST, LARGEST)


def _among(feature: Feature, levels: np.ndarray, missing: bool) -> Condition:
    listed = tuple(value for level, value in enumerate(feature.categories) if level in levels)
    if len(feature.categories) not in levels:  # That is the level of the pooled values.
        return Condition(feature.name, None, listed, missing=missing)
    if feature.kind == "code":
        return Condition(feature.name, feature.pool, listed, missing=missing)
    barred = tuple(value for level, value in enumerate(feature.categories) if level not in levels)
    return Condition(feature.name, None, barred, negated=True, missing=missing)


def _just_above(feature: Feature, column: np.ndarray, threshold: float) -> float:
    """A lower bound, which is inclusive, for the values above the `threshold`."""
    if feature.kind == "whole":
        return float(floor(threshold) + 1)
    if threshold not in column:
        return threshold
    next_value = float(column[column > threshold].min())
    return shortest_decimal(float(np.nextafter(threshold, inf)), next_value, threshold / 2 + next_value / 2)


def _with_condition(box: Box, new: Condition) -> Box:
    """A box has one condition for each feature."""
    if all(condition.feature != new.feature for condition in box):
        return (*box, new)
    return tuple(condition.and_also(new) if condition.feature == new.feature else condition for condition in box)


def _size(box: Box) -> int:
    return sum(condition.size for condition in box)
