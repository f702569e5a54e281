"""Each row against the past of its own card, vendor or item. An entity that has no past passes."""

from math import log10
from typing import Annotated

import msgspec
import numpy as np
import polars as pl

from ringfence.rules.guards.calendar import Clock
from ringfence.rules.guards.relations import Share
from ringfence.rules.guards.view import (
    Lookup,
    View,
    accounts,
    entity_keys,
    find,
    lookup_in,
    numbers,
    pair_hashes,
    texts,
)
from ringfence.rules.text import spell_name

REPEAT_DAYS = 5
REPEATS = f"repeats_in_{REPEAT_DAYS}_days"


def daily_count(entity: str) -> str:
    """The name of the column that counts an entity's rows so far that day."""
    return f"{entity}_rows_that_day"


def steepness(rows: np.ndarray) -> np.ndarray:
    """The more rows an entity has had, the less a new high overshoots the last. This is so for log-normal amounts."""
    return np.sqrt(np.log(rows + 2))


class OwnLimit(msgspec.Struct, frozen=True, tag="own limit", tag_field="kind", forbid_unknown_fields=True):
    """`column` is at most the `limit` in its entity's row of a lookup. With a `clock`, it is the entity's daily count.

    The lookup also has the entity's `rows`, its `usual` value, and the `most` of all but `aside` rows. A value r times
    the most comes once in `(rows + 1) * r ** (tail * steepness(rows))` rows.
    """

    entity: str
    column: str
    tail: Annotated[float, msgspec.Meta(gt=0, le=100)]
    clock: Clock | None = None

    @property
    def key(self) -> str:
        return repr(("limit", self.entity, self.column))

    @property
    def numbers(self) -> tuple[str, ...]:
        return () if self.clock else (self.column,)

    @property
    def in_short(self) -> tuple[str, str]:
        return f"its {spell_name(self.entity)}'s past", "far less"

    def broken(self, view: View) -> np.ndarray:
        lookup = lookup_in(view.lookups, self.key)
        limits = np.append(lookup.table["limit"].to_numpy(), np.inf)
        return view.number(self.column) > limits[lookup.places(view.hashes(self.entity))]

    def accounts(self, view: View) -> pl.DataFrame:
        lookup = view.lookups[self.key]
        values = view.number(self.column)
        own = lookup.table[lookup.places(view.hashes(self.entity))]
        who = f"; {spell_name(self.entity)} " + texts(view.column(self.entity))
        if self.clock:
            rest = who + " had at most " + numbers(own["most"]) + " in a day"
        else:
            usual = numbers(own["usual"].round_sig_figs(2))
            most = numbers(own["most"])
            all_but = ("all but " + own["aside"].cast(pl.String) + " of ").set(own["aside"] == 0, "")
            rows = (own["rows"].cast(pl.String) + " rows").set(own["rows"] == 1, "1 row")
            rest = who + " usually has about " + usual + ", and at most " + most + " in " + all_but + rows
        seen = own["rows"].to_numpy()
        severity = np.log10(seen + 1) + self.tail * steepness(seen) * np.log10(values / own["most"].to_numpy())
        return accounts(self.column, values, self.in_short, rest, severity, self.entity)

    def allowing(self, view: View) -> tuple[OwnLimit, Lookup | None]:
        """Just these rows' entities get higher limits, with the margin that they had."""
        lookup = view.lookups[self.key]
        most, limit = (lookup.table[name].to_numpy(writable=True).copy() for name in ("most", "limit"))
        margin = limit / most
        np.maximum.at(most, lookup.places(view.hashes(self.entity)), view.number(self.column))
        return self, Lookup(lookup.table.with_columns(most=most, limit=np.maximum(limit, most * margin.clip(max=2))))

    def __str__(self) -> str:
        return f"{spell_name(self.column)} is within the limit of its {spell_name(self.entity)}"


class FirstUse(msgspec.Struct, frozen=True, tag="first use", tag_field="kind", forbid_unknown_fields=True):
    """`column` has a `value` that a lookup lists for the row's entity. Only entities of settled habits are listed."""

    entity: str
    column: str
    breached: Share = 1e-3

    @property
    def key(self) -> str:
        return repr(("first use", self.entity, self.column))

    @property
    def numbers(self) -> tuple[str, ...]:
        return ()

    @property
    def in_short(self) -> tuple[str, str]:
        return f"its {spell_name(self.entity)}'s past", "only what it had before"

    def broken(self, view: View) -> np.ndarray:
        lookup = lookup_in(view.lookups, self.key)
        hashes = view.hashes(self.entity)
        values = entity_keys(view.column(self.column))
        is_new = find(lookup.pairs, pair_hashes(hashes, values)) < 0
        return is_new & (lookup.places(hashes) >= 0) & values.is_not_null().to_numpy()

    def accounts(self, view: View) -> pl.DataFrame:
        lookup = view.lookups[self.key]
        own = lookup.table[lookup.places(view.hashes(self.entity))]  # An entity's commonest value comes first.
        who = f", which is new for {spell_name(self.entity)} " + texts(view.column(self.entity))
        rest = who + "; it had " + texts(own["shown"]) + " in " + numbers(own["uses"]) + " of " + numbers(own["rows"])
        value = texts(view.column(self.column))
        return accounts(self.column, value, self.in_short, rest + " rows", -log10(self.breached), self.entity)

    def allowing(self, view: View) -> tuple[FirstUse, Lookup | None]:
        new = pl.DataFrame(
            {"key": entity_keys(view.column(self.entity)), "value": entity_keys(view.column(self.column))}
        )
        return self, Lookup(pl.concat([view.lookups[self.key].table, new.unique(maintain_order=True)], how="diagonal"))

    def __str__(self) -> str:
        return f"{spell_name(self.column)} is not new for a {spell_name(self.entity)} of settled habits"


class Repeats(msgspec.Struct, frozen=True, tag="repeats", tag_field="kind", forbid_unknown_fields=True):
    """At `most` so many rows, up to this one and within five days of it, are the same in all `columns`."""

    columns: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]
    clock: Clock
    most: Annotated[int, msgspec.Meta(ge=1)]
    breached: Share = 1e-3

    @property
    def numbers(self) -> tuple[str, ...]:
        return ()

    @property
    def in_short(self) -> tuple[str, str]:
        return "the baseline", f"at most {self.most}"

    def broken(self, view: View) -> np.ndarray:
        return view.number(REPEATS) > self.most

    def accounts(self, view: View) -> pl.DataFrame:
        counts = view.number(REPEATS)
        entity = self.columns[0]
        who = f"{spell_name(entity)} " + texts(view.column(entity))
        rest = ": this row repeats an earlier one of " + who + f"; the baseline allows at most {self.most} alike"
        severity = -log10(self.breached) + np.log10(counts - self.most)
        return accounts(REPEATS, counts, self.in_short, rest, severity, entity)

    def allowing(self, view: View) -> tuple[Repeats, Lookup | None]:
        return msgspec.structs.replace(self, most=int(view.number(REPEATS).max())), None

    def __str__(self) -> str:
        times = "once" if self.most == 1 else f"{self.most} times"
        return f"a row comes at most {times} in five days, by {', '.join(map(spell_name, self.columns))}"
