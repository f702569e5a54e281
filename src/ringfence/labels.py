"""Which rows a label column marks as normal."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import polars as pl

from ringfence._support.arguments import argument
from ringfence.data.names import find_column, folded, listing
from ringfence.errors import InputError

_TRUTH = {"true": 1.0, "false": 0.0}


@dataclass(frozen=True)
class Label:
    """A label column, and the `values` in it that mean normal, whatever their letter case, padding or type.

    >>> Label.of("class", 0).is_normal(pl.DataFrame({"Class": ["0.0", " 1", None]})).to_list()
    [True, False, None]
    """

    column: str
    values: tuple[str, ...]

    @classmethod
    def of(cls, column: str, values: Any) -> Label:
        """`values` is one value or several."""
        several = isinstance(values, Iterable) and not isinstance(values, str)
        return cls(column, tuple(map(str, values if several else [values])))

    @classmethod
    def asked(cls, column: str | None, values: Any, fitted: Label | None) -> Label:
        """The label to measure against. What is not given is as when the model was `fitted`."""
        fitted = fitted or cls("", ())
        if not (column := column or fitted.column):
            raise InputError(f"Give {argument('label')} and {argument('normal')}, to say which rows are truly normal.")
        return cls.of(column, fitted.values if values is None else values)

    def read(self, rows: pl.DataFrame) -> pl.Series:
        """The labels as text; null where blank."""
        return as_text(rows[find_column(self.column, rows.columns)])

    def is_normal(self, rows: pl.DataFrame) -> pl.Series:
        """True for a normal row, false for a row with another label, and null for a row with none."""
        labels = self.read(rows)
        wanted = set(map(_meaning, self.values))
        return labels.is_in([label for label in labels.drop_nulls().unique() if _meaning(label) in wanted])

    def require(self, found: Iterable[str]) -> None:
        """Refuse a value that is not among the labels `found`: it is likely mistyped."""
        found = list(found)
        meanings = set(map(_meaning, found))
        known = f"Its values are {listing(found)}." if found else "It is blank throughout."
        if not self.values:
            raise InputError(
                f"Say with {argument('normal')} which value of the column {self.column!r} marks normal rows. {known}"
            )
        for value in self.values:
            if _meaning(value) not in meanings:
                raise InputError(f"No row has {value!r} in the column {self.column!r}. {known}")


def as_text(labels: pl.Series) -> pl.Series:
    """Labels without padding, null where blank, and whole numbers without a decimal point."""
    if labels.dtype.is_float():
        return labels.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return labels.cast(pl.String).str.strip_chars().replace("", None)


def _meaning(label: str) -> str | float:
    text = folded(label)
    try:
        return float(text)
    except ValueError:
        return _TRUTH.get(text, text)
