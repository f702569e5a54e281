"""The one evaluator: conditions laid out as flat arrays, and the kernel that tests rows against them."""

from collections.abc import Sequence
from math import inf
from typing import NamedTuple

import numpy as np

from ringfence._support.parallel import LazyKernel, is_quicker_plain, map_blocks
from ringfence.data.schema import UNLISTED, Schema
from ringfence.rules.condition import Condition

BLOCK = 8192
LANES = 16  # hulls are padded to a multiple of this, so that their vectorised loop has no scalar remainder
LOW, HIGH, FEATURE, MISSING, FIRST, STOP = range(6)  # a condition's columns; its set is members[FIRST:STOP]
_VERDICTS = (np.array([True]), np.array([False]))
_UNREAD = np.empty(1, np.int32)


class Tables(NamedTuple):
    """Conditions in groups: group 0 is the envelope, and group r is rule r."""

    conditions: np.ndarray
    members: np.ndarray
    starts: np.ndarray  # group g is conditions[starts[g]:starts[g + 1]]
    hulls: np.ndarray  # (group, LOW or HIGH, feature): what lies outside fails, which a vectorised test sees at once

    @property
    def features(self) -> np.ndarray:
        return self.conditions[:, FEATURE].astype(np.intp)

    @property
    def groups(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.hulls), dtype=np.int32), np.diff(self.starts))

    @property
    def spans(self) -> np.ndarray:
        return self.conditions[:, [LOW, HIGH]].T

    def with_spans(self, spans: np.ndarray) -> Tables:
        """These conditions with other ranges, and the hulls that go with them."""
        conditions = self.conditions.copy()
        hulls = np.full_like(self.hulls, inf) * [[-1], [1]]
        conditions[:, LOW], conditions[:, HIGH] = low, high = spans.copy()
        first, stop = conditions[:, [FIRST, STOP]].T.astype(np.intp)
        sets = first < stop
        low[sets] = np.minimum(low[sets], self.members[first[sets]])
        high[sets] = np.maximum(high[sets], self.members[stop[sets] - 1])
        np.maximum.at(hulls[:, LOW], (self.groups, self.features), low)
        np.minimum.at(hulls[:, HIGH], (self.groups, self.features), high)
        return self._replace(conditions=conditions, hulls=hulls)


def tabulate(schema: Schema, groups: Sequence[Sequence[Condition]]) -> Tables:
    position = {name: index for index, name in enumerate(schema.names)}
    conditions: list[tuple] = []
    members: list = []
    for condition in (condition for group in groups for condition in group):
        index = position[condition.feature]
        values = condition.values
        if (feature := schema.features[index]).kind == "category":
            named = set(values)
            values = tuple(i for i, text in enumerate(feature.categories) if (text in named) != condition.negated)
            if condition.negated:
                values += (UNLISTED,)
        first = len(members)
        members += sorted(values)
        conditions.append((*(condition.span or (inf, -inf)), index, condition.missing, first, len(members)))
    tables = Tables(
        np.array(conditions, dtype=float).reshape(-1, STOP + 1),
        np.array(members, dtype=float),
        np.cumsum([0, *map(len, groups)]),
        np.empty((len(groups), 2, -(-len(position) // LANES) * LANES)),
    )
    return tables.with_spans(tables.spans)


def first_rule(matrix: np.ndarray, tables: Tables) -> np.ndarray:
    """For each row, the number of the first rule that allows it, or 0."""
    found = np.empty(len(matrix), np.int32)
    if is_quicker_plain(3 * len(matrix) * (matrix.shape[1] + len(tables.hulls))):
        _FIRST_RULE.plain(matrix, *tables._replace(hulls=tables.hulls[..., :0]), found)  # hulls pay only as vectors
    elif len(matrix) <= BLOCK:
        _FIRST_RULE.compiled(matrix, *tables, found)
    else:
        map_blocks(lambda rows: _FIRST_RULE.compiled(matrix[rows], *tables, found[rows]), len(matrix), BLOCK)
    return found


def flags_one(matrix: np.ndarray, tables: Tables) -> np.ndarray:
    """`first_rule(matrix, tables) == 0` for a matrix of one row, where each NumPy call costs as much as the rules."""
    conditions, members, starts, hulls = tables
    return _VERDICTS[_FIRST_RULE.compiled(matrix, conditions, members, starts, hulls, _UNREAD)].copy()


def passes_otherwise(value: float, conditions: np.ndarray, index: int, members: np.ndarray) -> bool:
    """Whether a value outside a condition's range passes as missing, or as a member of its set.

    After a change here, touch distance.py: its kernels hold a copy, and Numba's cache watches only their own file.
    """
    if value != value:
        return conditions[index, MISSING] > 0
    first = int(conditions[index, FIRST])
    stop = int(conditions[index, STOP])
    while stop - first > 1:
        middle = (first + stop) // 2
        if members[middle] <= value:
            first = middle
        else:
            stop = middle
    return first < stop and members[first] == value


def _first_rule(
    matrix: np.ndarray,
    conditions: np.ndarray,
    members: np.ndarray,
    starts: np.ndarray,
    hulls: np.ndarray,
    found: np.ndarray,
) -> int:
    """Fills `found`, and gives the number of rows that are allowed. The `hulls` may have no features."""
    lanes = hulls.shape[2]
    allowed = 0
    values = np.zeros(max(lanes, matrix.shape[1]))
    for row in range(len(matrix)):
        gaps = int(lanes == 0)
        found[row] = 0
        for feature in range(matrix.shape[1]):
            values[feature] = matrix[row, feature]
        for feature in range(lanes):
            gaps += values[feature] != values[feature]
        for group in range(len(hulls)):
            outside = 0
            for feature in range(lanes):
                value = values[feature]
                outside += (value < hulls[group, LOW, feature]) | (value > hulls[group, HIGH, feature])
            holds = outside == 0
            first = starts[group]
            stop = starts[group + 1]
            # A hull says all, unless the row has gaps or the group has sets.
            if holds and first < stop and (gaps or conditions[first, FIRST] < conditions[stop - 1, STOP]):
                for index in range(first, stop):
                    value = values[int(conditions[index, FEATURE])]
                    in_range = conditions[index, LOW] <= value <= conditions[index, HIGH]
                    if not (in_range or passes_otherwise(value, conditions, index, members)):
                        holds = False
                        break
            if holds == (group > 0):  # a broken envelope or a rule that holds settles it
                found[row] = group
                allowed += holds
                break
    return allowed


_FIRST_RULE = LazyKernel(_first_rule, passes_otherwise)
