"""The counts that guards read: an entity's rows so far that day, and repeats. They run on from batch to batch."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import polars as pl

from ringfence._support.arguments import argument
from ringfence.data.schema import Schema
from ringfence.errors import InputError
from ringfence.network.meters import Quantity
from ringfence.network.sliding_counts import EVERY_STEP, REACH, SlidingCounts
from ringfence.network.windows import SourceWindows
from ringfence.rules.guards import Guard
from ringfence.rules.guards.calendar import DAY, Clock
from ringfence.rules.guards.entities import REPEATS, OwnLimit, Repeats
from ringfence.rules.guards.view import View, entity_keys

_REMEMBERED_DAYS = 4000  # A ledger may be sorted by vendor, and not by date.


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
        self._schema, self._counts = schema, counted_by(guards)
        self._days: dict[str, SlidingCounts] = defaultdict(lambda: SlidingCounts(_REMEMBERED_DAYS))

    def add(self, rows: pl.DataFrame) -> pl.DataFrame:
        rows = super().add(rows)
        wanted = {name: how for name, how in self._counts.items() if name not in rows.columns}
        if not wanted:
            return rows
        view = View(self._schema, np.zeros((0, 0)), self._schema.conform(rows), {})
        days = {clock: clock.seconds(view.column(clock.column)) // DAY for clock in {how[0] for how in wanted.values()}}
        return rows.hstack([self._count_of(name, view, days[clock], same) for name, (clock, same) in wanted.items()])

    def essentials(self, rows: pl.DataFrame) -> pl.DataFrame:
        raise InputError(
            f"An entity's counts run on from file to file, which a cluster cannot do. Leave out {argument('client')}."
        )

    def _count_of(self, name: str, view: View, days: np.ndarray, same: tuple[str, ...]) -> pl.Series:
        amounts = {feature.name for feature in self._schema.features if not feature.is_nominal}
        parts = [
            view.column(each).cast(pl.Float64) if each in amounts else entity_keys(view.column(each)) for each in same
        ]
        is_known = (abs(days) < 1e6) & parts[0].is_not_null().to_numpy()
        keys = pl.DataFrame(parts).hash_rows().to_numpy()[is_known]
        reach = np.full(len(keys), EVERY_STEP if name == REPEATS else 1 << REACH, np.uint16)
        counts = np.full(len(days), np.nan)
        counts[is_known] = self._days[name].add(keys, days[is_known].astype(np.int32), reach)[0]
        return pl.Series(name, counts, nan_to_null=True).cast(pl.Int64)
