"""The past of each card, vendor or item, from all the training rows.

Each guard is first learned from the earlier rows and tried on the last fifth, which sets how far it reaches.
"""

import logging
import re
from collections import deque
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ringfence.data.names import find_column
from ringfence.data.schema import Schema
from ringfence.errors import InputError
from ringfence.fitting.baseline import Baseline
from ringfence.fitting.own_limits import Amounts, own_limits
from ringfence.fitting.selection import Selection
from ringfence.io.read import Batch
from ringfence.jobs.batches import Job, Place
from ringfence.jobs.sample import compact
from ringfence.network.windows import ADDED_COLUMNS
from ringfence.rules.guards import FirstUse, Guard, OwnLimit, Repeats
from ringfence.rules.guards.calendar import Clock
from ringfence.rules.guards.counts import EntityCounts
from ringfence.rules.guards.entities import REPEATS, daily_count
from ringfence.rules.guards.view import Lookup, entity_keys

log = logging.getLogger(__name__)

# The entities' pasts come from the last training rows that fit in this many cells.
MOST_CELLS = 150_000_000
# Shares of the false-alarm rate.
FOR_BOXES = 0.5
_FOR_LIMITS = 0.3
_FOR_BURSTS = 0.05
_FOR_FIRST_USES = 0.1
_FOR_REPEATS = 0.05
# Each guard is tried on this last share of the rows.
_LATE = 0.2
# An entity has limits on at most this many columns.
_MOST_AMOUNTS = 3
# An amount gets limits only if this share of its variance lies between the entities.
_TELLING = 0.05
_MOST_REPEATS = 3
# An entity's habits are settled if at most this share of its rows bring a new value.
_SETTLED = 0.005
# An entity has one habit if this share of its rows have its commonest value.
_ONE_HABIT = 0.8
# Where an entity has one habit, another value in no more than this share of its rows is taken for a mistake.
_STRAY = 0.02
_COUNTERPARTY = re.compile(r"(?i)merch|vendor|supplier|payee|benefici|creditor|shop|store")
_ENTITY = re.compile(
    r"(?i)card|account|acct|custom|client|user|employee|member|merch|vendor|supplier|payee|stock|sku|item|product"
)


class Learned(NamedTuple):
    """The guards, their lookups, and the share of the last rows that they flagged."""

    guards: list[Guard]
    lookups: dict[str, Lookup]
    flagged: float


def only_judges(entities: list[str]) -> list[str]:
    """The entities that are no features, so that a new one is no alarm. Among several, a merchant stays a feature."""
    return [name for name in entities if len(entities) == 1 or not _COUNTERPARTY.search(name)]


def require_entities(entities: list[str], rows: pl.DataFrame, ignored: list[str]) -> list[str]:
    """The columns as the table spells them."""
    names = list(dict.fromkeys(find_column(name, rows.columns) for name in entities))
    for name in names:
        if name in ignored:
            raise InputError(f"Column {name!r} cannot be both an entity and ignored. Name it once.")
        if rows[name].dtype.is_nested() or not rows[name].drop_nulls().is_duplicated().any():
            raise InputError(f"No value of {name!r} comes twice, so it has no past. Name a card, vendor or the like.")
    return names


def likely_entities(rows: pl.DataFrame, baseline: Baseline) -> tuple[str, ...]:
    """Columns that name who or what, and whose many values each recur."""
    ids = [name for name, reason in baseline.left_out.items() if reason == "an id"]
    names = filter(
        _ENTITY.search, [*ids, *(feature.name for feature in baseline.schema.features if feature.is_nominal)]
    )
    return tuple(name for name in names if 10 <= rows[name].n_unique() <= rows[name].count() / 5)[:2]


def learn_entities(
    job: Job, selection: Selection, entities: list[str], schema: Schema, clock: Clock | None, rate: float
) -> Learned:
    """Guards that together flag about half of `rate`, as a share of later rows."""
    schema = Schema(tuple(feature for feature in schema.features if feature.name not in ADDED_COLUMNS))
    rows = _all_rows(job, selection, schema, [*entities, *([clock.column] if clock else [])])
    time = np.nan_to_num(clock.seconds(rows[clock.column])) if clock else np.arange(rows.height)
    is_late = np.zeros(rows.height, bool)
    is_late[np.argsort(time, kind="stable")[round((1 - _LATE) * rows.height) :]] = True
    known = [_Entity.of(rows[name]) for name in entities]
    guards: list[Guard] = []
    flagged = np.zeros(is_late.sum(), bool)

    tables: dict[Any, pl.DataFrame] = {}
    families = [([each for entity in known for each in _amounts(entity, rows, schema)], _FOR_LIMITS)]
    if clock:
        repeats = Repeats(tuple(dict.fromkeys([*entities, *schema.names])), clock, 1)
        bursts = [OwnLimit(name, daily_count(name), 1, clock) for name in entities]
        rows = EntityCounts(schema, [repeats, *bursts], (), {}).add(rows)
        families.append(
            ([entity.amounts(burst, rows) for entity, burst in zip(known, bursts, strict=True)], _FOR_BURSTS)
        )
        guards += _repeats(repeats, rows[REPEATS].fill_null(0).to_numpy(), is_late, _FOR_REPEATS * rate, flagged)
    for candidates, share in families:
        limits, over_limit = own_limits(candidates, is_late, share * rate)
        tables |= limits
        flagged |= over_limit

    nominal = dict.fromkeys([*(feature.name for feature in schema.features if feature.is_nominal), *entities])
    uses = [(entity, rows[name]) for entity in known for name in nominal if name != entity.name]
    for entity, column in uses:
        tables |= _first_use(entity, column, is_late, _FOR_FIRST_USES * rate, len(uses), flagged)
    lookups = {guard.key: Lookup(table) for guard, table in tables.items()}
    return Learned([*guards, *tables], lookups, float(flagged.mean()) if len(flagged) else 0.0)


@dataclass(frozen=True)
class _Entity:
    """For each row, the number of its entity among the sorted `keys`; -1 if it has none."""

    name: str
    keys: pl.Series
    numbers: np.ndarray

    @classmethod
    def of(cls, column: pl.Series) -> _Entity:
        keys = entity_keys(column)
        distinct = keys.drop_nulls().unique().sort()
        numbers = keys.replace_strict(distinct, np.arange(len(distinct)), default=-1, return_dtype=pl.Int64)
        return cls(column.name, distinct, numbers.fill_null(-1).to_numpy())

    def amounts(self, guard: OwnLimit, rows: pl.DataFrame) -> Amounts:
        return Amounts(guard, self.keys, self.numbers, rows[guard.column].cast(pl.Float64).to_numpy())


def _all_rows(job: Job, selection: Selection, schema: Schema, others: list[str]) -> pl.DataFrame:
    names = list(dict.fromkeys([*others, *schema.names]))

    def projected(batch: Batch, _: Place) -> pl.DataFrame:
        rows = schema.conform(selection.normal(batch.rows))
        return compact(rows.select(name for name in names if name in rows.columns))

    most = MOST_CELLS // len(names)
    parts = deque[pl.DataFrame]()
    held = 0
    total = 0
    for part in job.map(projected):
        parts.append(part)
        held, total = held + part.height, total + part.height
        while held - parts[0].height >= most:
            held -= parts.popleft().height
    if held < total:
        log.warning(f"The entities' pasts are those of the last {held:,} of {total:,} rows.")
    return pl.concat(parts, how="diagonal_relaxed", rechunk=True)


def _amounts(entity: _Entity, rows: pl.DataFrame, schema: Schema) -> list[Amounts]:
    """The few numbers that differ most from entity to entity."""
    every = (OwnLimit(entity.name, feature.name, 1) for feature in schema.features if not feature.is_nominal)
    rated = [(each.share_between_entities(), each) for each in (entity.amounts(guard, rows) for guard in every)]
    best = sorted((pair for pair in rated if np.isfinite(pair[0])), key=lambda pair: -pair[0])[:_MOST_AMOUNTS]
    return [amounts for place, (share, amounts) in enumerate(best) if share >= _TELLING or place == 0]


def _repeats(guard: Repeats, counts: np.ndarray, is_late: np.ndarray, share: float, flagged: np.ndarray) -> list[Guard]:
    """Marks in `flagged` the late rows that it flags. Where repeats are the custom, there is no guard."""
    most = max(1, int(np.quantile(counts, 1 - share, method="higher")))
    if most > _MOST_REPEATS:
        return []
    flagged |= counts[is_late] > most
    return [Repeats(guard.columns, guard.clock, most, float(f"{((counts > most).sum() + 0.5) / len(counts):.2g}"))]


def _first_use(
    entity: _Entity, column: pl.Series, is_late: np.ndarray, share: float, rivals: int, flagged: np.ndarray
) -> dict[FirstUse, pl.DataFrame]:
    """An entity is the more settled, the fewer different values it has had for each of its rows.

    A column that nearly follows from the entity may flag the whole `share`. Others divide it among the `rivals`.
    """
    values = _Entity.of(column)
    width = len(values.keys)
    is_usable = (entity.numbers >= 0) & (values.numbers >= 0)
    pairs = entity.numbers * width + values.numbers
    if width < 2 or not (is_usable & is_late).any():
        return {}

    earlier = _Habits.of(pairs[is_usable & ~is_late], width, len(entity.keys))
    is_judged = (is_usable & (earlier.rows[entity.numbers] > 0))[is_late]
    variety = earlier.variety[entity.numbers[is_late]]
    is_new = is_judged & ~np.isin(pairs[is_late], earlier.pairs)
    is_fixed = (
        is_judged.any() and is_new.sum() <= share * len(is_new) and np.median(earlier.kinds[earlier.rows > 1]) <= 1
    )
    affordable = int(share / rivals * len(is_new))
    bar = np.inf if is_fixed else np.append(np.sort(variety[is_new]), 1)[min(affordable, is_new.sum())]
    alarms = is_new & (variety < bar)
    settled = is_judged & (variety < bar)
    if not settled.any() or (alarms.sum() + 1) / settled.sum() > _SETTLED:
        return {}

    flagged |= alarms
    habits = _Habits.of(pairs[is_usable], width, len(entity.keys))
    owner, value = np.divmod(habits.pairs, width)
    commonest = np.zeros(len(entity.keys), int)
    np.maximum.at(commonest, owner, habits.uses)
    has_one_habit = (commonest >= _ONE_HABIT * habits.rows)[owner]
    is_stray = habits.uses <= np.maximum(_STRAY * habits.rows[owner], habits.rows[owner] >= 5)
    is_kept = has_one_habit & ~is_stray if is_fixed else np.maximum(habits.variety, earlier.variety)[owner] < bar
    example = np.zeros(width, np.int64)  # a row that shows how each value is spelled
    example[values.numbers[is_usable]] = np.flatnonzero(is_usable)
    table = pl.DataFrame(
        {
            "key": entity.keys.gather(owner),
            "value": values.keys.gather(value),
            "shown": column.gather(example[value]).cast(pl.String),
            "uses": habits.uses,
            "rows": habits.rows[owner],
        }
    ).filter(is_kept)
    guard = FirstUse(entity.name, column.name, float(f"{(alarms.sum() + 0.5) / settled.sum():.2g}"))
    return {guard: table.sort("uses", descending=True, maintain_order=True)}


class _Habits(NamedTuple):
    """The `pairs` of entity and value with their `uses`; and each entity's `rows` and `kinds` of value."""

    pairs: np.ndarray
    uses: np.ndarray
    rows: np.ndarray
    kinds: np.ndarray

    @classmethod
    def of(cls, pairs: np.ndarray, width: int, entities: int) -> _Habits:
        distinct, uses = np.unique(pairs, return_counts=True)
        owners = distinct // width
        return cls(
            distinct, uses, np.bincount(owners, uses, entities).astype(int), np.bincount(owners, minlength=entities)
        )

    @property
    def variety(self) -> np.ndarray:
        return self.kinds / np.maximum(self.rows, 1)
