"""All the guards of a rule set together: their verdicts, their accounts, and their JSON."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
import polars as pl

from ringfence.data.schema import Schema
from ringfence.errors import InputError
from ringfence.rules.guards import Guard, precedence
from ringfence.rules.guards.view import Lookup, View
from ringfence.rules.text import spell_name

GUARDED = -1  # in the place of a rule's number


def any_broken(guards: Sequence[Guard], view: View) -> np.ndarray:
    return np.logical_or.reduce([np.zeros(len(view.matrix), bool), *(guard.broken(view) for guard in guards)])


def guard_accounts(guards: Sequence[Guard], view: View) -> pl.DataFrame | None:
    """For each `row` that breaks any guard, as `Explainer.accounts` gives them, and with its `own_reason`."""
    parts = []
    for guard in guards:
        if (rows := np.flatnonzero(guard.broken(view))).size:
            parts.append(guard.accounts(view.take(rows)).with_columns(row=rows, precedence=precedence(guard)))
    if not parts:
        return None
    found = pl.concat(parts).sort("row", "precedence", -pl.col("severity"), maintain_order=True)
    found = _first_of_each_row(found)
    name = pl.col("feature").replace({feature: spell_name(feature) for feature in found["feature"].unique()})
    found = found.with_columns(name=name, rule=pl.lit(GUARDED, pl.Int32), has_more=False)
    reason = pl.concat_str("name", pl.lit(" is "), "value", "rest")
    return found.with_columns(own_reason=reason).drop("rest", "precedence")


def together(by_boxes: pl.DataFrame, by_guards: pl.DataFrame | None) -> pl.DataFrame:
    """The accounts of all flagged rows, in order. A guard's reason says more than a box's, so it stands."""
    by_boxes = by_boxes.with_columns(own_reason=pl.lit(None, pl.String), entity=pl.lit(None, pl.String))
    if by_guards is None:
        return by_boxes
    both = pl.concat([by_guards, by_boxes], how="diagonal_relaxed").select(by_boxes.columns)
    return _first_of_each_row(both).sort("row")


def _first_of_each_row(accounts: pl.DataFrame) -> pl.DataFrame:
    """Each row's first account, with the highest severity of all its accounts."""
    worst = pl.col("severity").max().over("row")
    return accounts.with_columns(worst).unique("row", keep="first", maintain_order=True)


def allowing(guards: Sequence[Guard], view: View) -> tuple[list[Guard], dict[str, Lookup]]:
    """Guards and lookups that these rows pass."""
    wider = list(guards)
    lookups = dict(view.lookups)
    for at, guard in enumerate(guards):
        if (rows := np.flatnonzero(guard.broken(view))).size:
            wider[at], lookup = guard.allowing(view.take(rows))
            if lookup:
                lookups[guard.key] = lookup  # type: ignore[union-attr]
    return wider, lookups


def read_guards(entries: list[Any], schema: Schema) -> list[Guard]:
    """From the entries of "always" in the rules' JSON."""
    amounts = {feature.name for feature in schema.features if not feature.is_nominal}
    guards = []
    for number, entry in enumerate(entries, 1):
        try:
            guard = msgspec.convert(entry, Guard)
        except msgspec.ValidationError as error:
            raise InputError(f'"always", entry {number}: {error}.') from None
        if unknown := [name for name in guard.numbers if name not in amounts]:
            raise InputError(f'"always", entry {number}: {unknown[0]!r} is not a number among the "features".')
        guards.append(guard)
    return guards
