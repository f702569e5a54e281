"""Which columns of a table are features."""

import re
from collections.abc import Collection
from typing import NamedTuple

import polars as pl

from ringfence.data.names import find_column, role
from ringfence.data.roles import is_named_as_label, present, role_of
from ringfence.errors import InputError

IGNORED = "ignored as asked"

_NORMAL = r"(?i)^(normal|benign|legit(imate)?|genuine|clean|no.?attack)\W*$"
# A column with more values than this is no second label.
_MOST_KINDS = 100
_NO_FEATURES = {
    "time": "a timestamp",
    "elapsed": "elapsed time",
    "counter": "a running counter",
    "address": "an address",
    "source port": "a source port",
    "label": "a label",
    "id": "an id",
}


class Choice(NamedTuple):
    features: list[str]
    left_out: dict[str, str]  # each column's reason, such as "an address"


def choose_columns(
    table: pl.DataFrame, *, ignore: Collection[str] = (), keep: Collection[str] = (), label: str | None = None
) -> Choice:
    """The columns that describe behaviour, and not who, when, or what the verdict was.

    `table` should be in its file's order and have the rows of every label. Columns in `keep` are always features.

    >>> choose_columns(pl.DataFrame({"src": ["10.0.0.1"], "Idle Time": [3.5], "Label": ["ok"]}))
    Choice(features=['Idle Time'], left_out={'src': 'an address', 'Label': 'a label'})
    """
    kept = {find_column(name, table.columns) for name in keep}
    named = {find_column(name, table.columns): IGNORED for name in ignore}
    if label is not None:
        named[find_column(label, table.columns)] = "the label"
    if both := kept & named.keys():
        raise InputError(f"Column {min(both)!r} cannot be both a feature and {named[min(both)]}. Name it once.")
    labels = [column for column in table if named.get(column.name) == "the label" or is_named_as_label(column)]
    left_out = {}
    for column in table:
        if column.name not in kept and (reason := named.get(column.name) or _reason(column, table, labels)):
            left_out[column.name] = reason
    return Choice([name for name in table.columns if name not in left_out], left_out)


def _reason(column: pl.Series, table: pl.DataFrame, labels: list[pl.Series]) -> str | None:
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
        return "neither numbers nor text"
    if column.dtype in (pl.Categorical, pl.Enum):
        column = column.cast(pl.String)
    if column.dtype.is_numeric() and table.width == 1:
        return None  # It is all that there is.
    if present(column).is_empty():
        return "empty"
    if reason := _NO_FEATURES.get(role_of(column) or ""):
        return reason
    for label in labels:
        if _restates(column, label):
            return f"a second label: it gives away {label.name!r}"
    # Ringfence, pandas and Polars each number a repeated name in their own way.
    first = re.sub(r"(_\d+|\.\d+|_duplicated_\d+)$", "", column.name)
    if first != column.name and first in table and column.equals(table.get_column(first)):
        return f"a copy of {first!r}"
    return None


def _restates(column: pl.Series, label: pl.Series) -> bool:
    """Whether `column` splits or merges the label's classes, as a kind of attack does beside attack-or-not.

    A good feature may do so too, so its name or its word for normal rows must also be that of a label.
    """
    is_named = role(column.name) == "kind of label"
    if not (is_named or column.dtype == pl.String) or column.n_unique() > _MOST_KINDS:
        return False
    counts = column.n_unique(), label.n_unique()
    if min(counts) == 1:
        return is_named and max(counts) == 1
    # One column follows from the other if they make no more pairs than the finer one has values.
    pairs = pl.DataFrame({"column": column, "label": label})
    if pairs.n_unique() != max(counts):
        return False
    on_commonest = column.filter(label.eq_missing(label.mode().sort().head(1)))
    return (is_named and on_commonest.n_unique() == 1) or column.cast(pl.String).str.contains(_NORMAL).any()
