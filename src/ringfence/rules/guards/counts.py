"""The counts that guards read: an entity's rows so far that day, and repeats. They run on from batch to batch."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import polars as pl

from ringfence._support.arguments import argument
from ringfence.data.schema import Schema
from ringfence.data.times import DAY
from ringfence.errors import InputError
from ringfence.network.meters import Quantity
from ringfence.network.windows import SourceWindows
from ringfence.rules.guards import Guard
from ringfence.rules.guards.calendar import Clock
from ringfence.rules.guards.day_counts import FURTHEST_DAY, DayCounts
from ringfence.rules.guards.entities import REPEAT_DAYS, REPEATS, OwnLimit, Repeats
from ringfence.rules.guards.view import View


def counted_by(guards: Sequence[Guard]) -> dict[str, tuple[Clock, tuple[str, ...]]]:
    """For each count that the guards read: its clock, and the columns in which counted rows are the same."""
    counts = {}
    for guard in guards:
        if isinstance(guard, Repeats):
            counts[REPEATS] = guard.clock, guard.columns
        elif isinstance(guard, OwnLimit) and guard.clock:
            counts[guard.column] = guard.clock, (guard.entity,)
    return counts


class EntityCounts(SourceWindows):
    """Adds the guards' counts after the per-source ones. As there, a row counts itself and the rows before it."""

    def __init__(
        self, schema: Schema, guards: Sequence[Guard], features: Collection[str], columns: Mapping[Quantity, str]
    ) -> None:
        super().__init__(features, columns)
        self._schema = schema
        self._counts = counted_by(guards)
        self._days = {name: DayCounts(REPEAT_DAYS if name == REPEATS else 0) for name in self._counts}

    def add(self, rows: pl.DataFrame) -> pl.DataFrame:
        rows = super().add(rows)
        wanted = {name: how for name, how in self._counts.items() if name not in rows.columns}
        if not wanted:
            return rows
        view = View(self._schema, np.zeros((0, 0)), self._schema.conform(rows), {})
        clocks = {clock for clock, _ in wanted.values()}
        days = {clock: clock.seconds(view.column(clock.column)) // DAY for clock in clocks}
        return rows.hstack([self._count_of(name, view, days[clock], same) for name, (clock, same) in wanted.items()])

    def essentials(self, rows: pl.DataFrame) -> pl.DataFrame:
        raise InputError(
            f"An entity's counts run on from file to file, which a cluster cannot do. Leave out {argument('client')}."
        )

    def _count_of(self, name: str, view: View, days: np.ndarray, same: tuple[str, ...]) -> pl.Series:
        parts = {each: self._comparable(view, each) for each in same}
        no_entity = pl.Series([None], dtype=pl.String).hash().item()
        is_known = (abs(days) <= FURTHEST_DAY) & (view.hashes(same[0]) != no_entity)
        keys = pl.DataFrame(parts).hash_rows().to_numpy()
        counts = np.full(len(days), np.nan)
        counts[is_known] = self._days[name].add(keys[is_known], days[is_known].astype(np.int64))
        return pl.Series(name, counts, nan_to_null=True).cast(pl.Int64)

    def _comparable(self, view: View, name: str) -> pl.Series | np.ndarray:
        """A column in a form that hashes alike in every batch, even if a later one has wider numbers."""
        if name not in self._schema.names:
            return view.hashes(name)
        column = view.column(name)
        return column.cast(pl.Float64) if column.dtype.is_numeric() else column
