"""The columns that an outside detector never reads. Rules leave them alone, or a date would flag every later row.

They are found by trial: a column is changed, and counts as unread if the pipeline's last step sees no difference. For a
function, only columns of dates, times and durations are tried, against its scores.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from ringfence.data.schema import Feature, Kind, Rows, Schema, as_frame
from ringfence.extraction.decoding import take, with_columns
from ringfence.rules import RuleSet

# Each column is changed in this many rows, so that as many of its values are tried.
TRIAL_ROWS = 1000


def unread_columns(read: Callable[[Rows], Any], X: Rows, suspects: Collection[str]) -> list[str]:
    """Those of the `suspects` among the columns of `X` that change nothing in what `read` gives."""
    if not suspects or not len(X):
        return []
    frame = as_frame(X)
    rows = take(X, _spread_over(frame.height))
    usual = read(rows)

    def is_read(place: int) -> bool:
        try:
            changed = (with_columns(rows, {place: column}) for column in _variants(frame.to_series(place)))
            return any(_differ(read(other), usual) for other in changed)
        except Exception:  # Code that refuses a value has read it, whatever error it raises.
            return True

    return [name for place, name in enumerate(frame.columns) if name in suspects and not is_read(place)]


def at_full_width(rules: RuleSet, X: Rows) -> RuleSet:
    """The same rules, for rows as wide as the array `X`, whose columns are known only by their places."""
    names = as_frame(X).columns
    if len(names) == len(rules.schema.names):
        return rules
    known = dict(zip(rules.schema.names, rules.schema.features, strict=True))
    kind_of_unread: Kind = "numeric" if np.asarray(X).dtype.kind in "fiub" else "category"
    schema = Schema(tuple(known.get(name) or Feature(name, kind_of_unread) for name in names))
    widened = []
    for rule in rules.rules:
        typical = dict(zip(known, rule.typical, strict=False))
        widened.append(replace(rule, typical=tuple(map(typical.get, names)) if typical else ()))
    return rules.changed(schema=schema, rules=widened)


def _spread_over(count: int) -> np.ndarray:
    return np.linspace(0, count - 1, TRIAL_ROWS).astype(int)


def _variants(column: pl.Series) -> Iterator[pl.Series]:
    """Other values for the trial rows: the column's own, in two orders, and then some that it lacks."""
    own = column.unique(maintain_order=True)
    own = own.gather(_spread_over(len(own)))
    yield own.reverse()
    yield own
    if column.dtype == pl.String:
        yield own.fill_null("") + "?"
    elif column.dtype == pl.Boolean:
        yield ~own
    elif column.dtype.is_numeric() or column.dtype.is_temporal():
        numbers = own.to_physical().cast(pl.Float64).fill_nan(0).fill_null(0)
        for far in numbers.abs() * 2 + 1, -numbers.abs() - 1:
            # A value that the column's type cannot hold stays as it was.
            far = far.cast(own.to_physical().dtype, strict=False).cast(column.dtype, strict=False)
            yield far.fill_null(own)


def _differ(one: Any, other: Any) -> bool:
    """For two tables, arrays or sparse matrices, in which missing values are equal."""
    if hasattr(one, "tocsr"):
        one, other = one.tocsr(), other.tocsr()
        return any(_differ(getattr(one, part), getattr(other, part)) for part in ("data", "indices", "indptr"))
    if hasattr(one, "columns") or np.asarray(one).dtype == object:
        return not as_frame(one).equals(as_frame(other))
    return not np.array_equal(one, other, equal_nan=np.asarray(one).dtype.kind == "f")
