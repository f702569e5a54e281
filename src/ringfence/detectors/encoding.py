"""From a matrix in raw units to *points*: finite numbers, on comparable scales, that a detector can measure.

Each value has a *level*: its category, or for a number whether it is finite, missing, +inf or -inf. A point has one
column for each numeric feature, then a 0/1 column for each level that tells training rows apart. The columns go by
the features' names, so that no detector can tell in what order a table had them.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ringfence._support.parallel import kernel, map_blocks
from ringfence.data.schema import Feature, Schema
from ringfence.detectors.scaling import Scaling, finite_medians, scale
from ringfence.detectors.stored import require, stored_array

NO_COLUMN, UNSEEN = -1, -2  # slots for levels without a column: those that training rows had, and the others
NUMBER_LEVELS = 4
MOST_LEVELS = 32  # columns for one feature; its rarer levels look alike
SAMPLE = 8192
_BLOCK = 4096  # rows for one thread


@dataclass(frozen=True)
class Encoding:
    """Per feature: a `Scaling`, its range, and the median that stands in for a missing number. Per level: its slot."""

    schema: Schema
    scaled: bool
    scalings: np.ndarray
    ranges: np.ndarray
    medians: np.ndarray
    slots: np.ndarray
    numeric: np.ndarray  # the features whose values are a point's first columns
    least_width: int = 1

    @classmethod
    def fit(cls, matrix: np.ndarray, schema: Schema, scaled: bool) -> tuple[Encoding, Encoding]:
        """The encoding; and a twin that judges each row of `matrix` by the ranges and levels of the other rows."""
        ends = np.tile([np.inf, -np.inf], (matrix.shape[1], 2))
        level_counts = np.zeros((matrix.shape[1], NUMBER_LEVELS), np.int64)
        _survey(matrix, ends, level_counts)
        ends[level_counts[:, 0] == 0] = 0.0
        sample = matrix[np.random.default_rng(0).integers(len(matrix), size=SAMPLE)] if len(matrix) > SAMPLE else matrix
        numeric = np.array([index for index in schema.name_order() if not schema.features[index].is_nominal], np.int64)
        scalings = np.tile(Scaling(), (len(ends), 1))
        medians = np.zeros(len(ends))
        # The ends join the sample, in case it is all one value.
        columns = np.hstack([sample.T[numeric], ends[numeric, :2]])
        medians[numeric] = finite_medians(columns)
        if scaled:
            for index, values in zip(numeric, columns, strict=True):
                scalings[index] = Scaling.fit(values[np.isfinite(values)])
        slots, slots_among_others = _slots(matrix, schema, level_counts, len(numeric))
        encoding = cls(schema, scaled, scalings, ends[:, :2].copy(), medians, slots, numeric)
        # Only the lowest and the highest row lie outside the second lowest and the second highest.
        others = np.where(level_counts[:, :1] > 2, ends[:, 2:], ends[:, :2])
        return encoding, replace(encoding, ranges=others, slots=slots_among_others)

    def knowing_only(self, matrix: np.ndarray) -> Encoding:
        """A twin that judges novelty by the ranges and levels of these rows alone."""
        own = Encoding.fit(matrix, self.schema, scaled=False)[0]
        return replace(
            self, ranges=own.ranges, slots=np.where(own.slots == UNSEEN, UNSEEN, self.slots), least_width=self.width
        )

    @cached_property
    def width(self) -> int:
        return max(self.least_width, len(self.numeric), int(self.slots.max()) + 1)

    @cached_property
    def _nominal(self) -> list[tuple[int, Feature]]:
        return [(index, feature) for index, feature in enumerate(self.schema.features) if feature.is_nominal]

    @cached_property
    def _layout(self) -> np.ndarray:
        """Per feature: its column in a point (-1 if nominal), and where its slots start."""
        sizes = [_level_count(feature) for feature in self.schema.features]
        columns = np.full(len(sizes), -1)
        columns[self.numeric] = np.arange(len(self.numeric))
        return np.column_stack([columns, np.cumsum([0, *sizes[:-1]])])

    def encode(self, matrix: np.ndarray, raw: bool = False) -> tuple[np.ndarray, np.ndarray | None]:
        """The points, not scaled if `raw`; and for each row two measures of novelty, or None if all are zero.

        The first is the *excess*: log(1 + how many spans the row lies beyond a training range). The second is 1 if the
        row has something that no training row had: a level, or another value in a constant column.
        """
        if self._nominal:
            matrix = matrix.copy()
            for index, feature in self._nominal:
                matrix[:, index] = feature.levels(matrix[:, index])
        points = np.zeros((len(matrix), self.width))
        novelty = np.zeros((len(matrix), 2))
        if len(matrix) <= _BLOCK:  # For one row, sharing out the work would take longer than doing it.
            is_novel = self._fill(matrix, points, novelty, raw)
        else:
            is_novel = any(
                map_blocks(lambda rows: self._fill(matrix[rows], points[rows], novelty[rows], raw), len(matrix), _BLOCK)
            )
        return points, novelty if is_novel else None

    def _fill(self, matrix: np.ndarray, points: np.ndarray, novelty: np.ndarray, raw: bool) -> bool:
        """Write the points and their novelty. Gives whether any row has some."""
        is_novel = _encode(matrix, self._layout, self.ranges, self.medians, self.slots, self.scaled, points, novelty)
        if self.scaled and not raw:
            scale(points, self._numeric_scalings)
        return is_novel

    def points(self, matrix: np.ndarray, raw: bool = False) -> np.ndarray:
        return self.encode(matrix, raw)[0]

    @cached_property
    def axes(self) -> np.ndarray:
        """For each column of a raw point: the value in its range that is nearest to zero, its knee, and its span."""
        low, high = self.ranges[self.numeric].T
        axes = np.tile([0.0, 0.0, 1.0], (self.width, 1))
        spans = np.where(high > low, high.clip(max=1e300) - low.clip(-1e300), 1.0).clip(1e-300)
        axes[: len(low)] = np.column_stack([np.clip(0, low, high), self._numeric_scalings[:, 1], spans])
        return axes

    @cached_property
    def _numeric_scalings(self) -> np.ndarray:
        return self.scalings[self.numeric]

    def to_state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("scaled", "scalings", "ranges", "medians", "slots", "numeric")}

    @classmethod
    def from_state(cls, state: dict[str, Any], schema: Schema) -> Encoding:
        scalings = stored_array(state["scalings"], np.float64, len(schema.features), len(Scaling._fields))
        ranges = stored_array(state["ranges"], np.float64, len(schema.features), 2)
        medians = stored_array(state["medians"], np.float64, len(schema.features))
        slots = stored_array(state["slots"], np.int64, sum(map(_level_count, schema.features)))
        require(np.isfinite(np.column_stack([scalings, ranges, medians])).all() and (scalings[:, -1] > 0).all())
        require(slots.max() < len(schema.features) * (MOST_LEVELS + 1))
        in_table = np.flatnonzero([not feature.is_nominal for feature in schema.features])
        numeric = stored_array(state["numeric"], np.int64, len(in_table))
        require(np.array_equal(np.sort(numeric), in_table))
        return cls(schema, bool(state["scaled"]), scalings, ranges, medians, slots, numeric)


def _slots(matrix: np.ndarray, schema: Schema, number_counts: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Each level's slot, from column `width` on; and the same, but with the levels that one row has as unseen."""
    slots = list(np.where(number_counts > 0, NO_COLUMN, UNSEEN))
    is_lonely = list(number_counts == 1)
    has_gaps = np.count_nonzero(number_counts, axis=1) > 1
    for index in schema.name_order():
        feature = schema.features[index]
        counts = number_counts[index]
        if feature.is_nominal:
            pooled = _pooled(feature)
            counts = np.bincount(feature.levels(matrix[:, index]), minlength=len(pooled))
            slots[index] = np.where((counts > 0) | pooled, NO_COLUMN, UNSEEN)
            is_lonely[index] = (counts == 1) & ~pooled
        elif not has_gaps[index]:
            continue
        if (seen := np.count_nonzero(counts)) > 1:
            shown = np.argsort(-counts, kind="stable")[: min(seen, MOST_LEVELS)]
            shown = shown if feature.is_nominal else shown[1:]  # A number's usual level goes without saying.
            slots[index][shown] = width + np.arange(len(shown))
            width += len(shown)
    joined = np.concatenate(slots)
    return joined, np.where(np.concatenate(is_lonely), UNSEEN, joined)


def _level_count(feature: Feature) -> int:
    return len(feature.categories) + 3 if feature.is_nominal else NUMBER_LEVELS


def _pooled(feature: Feature) -> np.ndarray:
    """The levels that are no surprise even if no training row has them."""
    low, high = feature.pool or (np.inf, -np.inf)
    return np.r_[(low <= feature.listed) & (feature.listed <= high), feature.pool is not None, False, False]


@kernel
def _level(value: float) -> int:
    return 1 if value != value else 2 if value > 0 else 3


@kernel
def _survey(matrix: np.ndarray, ends: np.ndarray, level_counts: np.ndarray) -> None:
    """Per column: the lowest, highest, second lowest and second highest finite value, and the count of each level."""
    for row in range(len(matrix)):
        for column in range(matrix.shape[1]):
            value = matrix[row, column]
            if not abs(value) < np.inf:
                level_counts[column, _level(value)] += 1
                continue
            level_counts[column, 0] += 1
            if value < ends[column, 2]:
                ends[column, 0], ends[column, 2] = min(value, ends[column, 0]), max(value, ends[column, 0])
            if value > ends[column, 3]:
                ends[column, 1], ends[column, 3] = max(value, ends[column, 1]), min(value, ends[column, 1])


@kernel
def _encode(
    matrix: np.ndarray,
    layout: np.ndarray,
    ranges: np.ndarray,
    medians: np.ndarray,
    slots: np.ndarray,
    watch_ranges: bool,
    points: np.ndarray,
    novelty: np.ndarray,
) -> bool:
    # A usual value of a plain feature lies between these bounds, and is only copied. For other features none does.
    lows, highs = np.empty(len(layout)), np.empty(len(layout))
    columns = np.empty(len(layout), np.uint64)
    for feature in range(len(layout)):
        is_plain = layout[feature, 0] >= 0 and slots[layout[feature, 1]] == NO_COLUMN
        lows[feature] = ranges[feature, 0] if is_plain else np.inf
        highs[feature] = ranges[feature, 1]
        columns[feature] = layout[feature, 0]

    novel = False
    for row in range(len(matrix)):
        for feature in range(matrix.shape[1]):
            value = matrix[row, feature]
            if lows[feature] <= value <= highs[feature]:
                points[row, columns[feature]] = value
                continue
            column, first_slot = layout[feature, 0], layout[feature, 1]
            low, high = ranges[feature, 0], ranges[feature, 1]
            level = 0
            if column < 0:
                level = int(value)
            elif not abs(value) < np.inf:
                level = _level(value)
                value = medians[feature] if level == 1 else high if value > 0 else low
            elif watch_ranges and not low <= value <= high:
                spans = max(low - value, value - high) / (high - low if high > low else 1.0)
                novelty[row, 0] = max(novelty[row, 0], np.log1p(spans if spans < 1e300 else 1e300))
                novel = True
                if low == high:
                    novelty[row, 1] = 1.0
            if column >= 0:
                points[row, column] = value
            slot = slots[first_slot + level]
            if slot == UNSEEN:
                novelty[row, 1] = 1.0
                novel = True
            elif slot >= 0:
                points[row, slot] = 1.0
    return novel
