"""Rows as guards read them, and the form in which guards give their accounts."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from ringfence.data.names import listing, match_names
from ringfence.data.schema import Schema
from ringfence.errors import InputError
from ringfence.rules.explain import spelled
from ringfence.rules.text import spell


def entity_keys(column: pl.Series) -> pl.Series:
    """An id as text, the same whether it was read as a number or typed with zeros, blanks or capitals.

    >>> entity_keys(pl.Series([" 0042", "Ab", ""])).to_list(), entity_keys(pl.Series([42.0])).to_list()
    (['42', 'ab', None], ['42'])
    """
    if column.dtype.is_float():
        column = column.cast(pl.Int64, strict=False)
    if column.dtype.is_integer():
        return column.cast(pl.String).str.strip_chars_start("0")
    text = column.cast(pl.String).str.strip_chars()
    return text.set(text == "", None).str.to_lowercase().str.strip_chars_start("0")


@dataclass(frozen=True, eq=False)
class Lookup:
    """A `table` of what each entity has done, by its `key`. It is data, and is stored in the baseline file."""

    # A stored table is read on first use, as that starts Polars' threads, after which a process cannot fork.
    _table: pl.DataFrame | Callable[[], pl.DataFrame]

    @cached_property
    def table(self) -> pl.DataFrame:
        return self._table if isinstance(self._table, pl.DataFrame) else self._table()

    @cached_property
    def _index(self) -> tuple[np.ndarray, np.ndarray]:
        return np.unique(self.table["key"].hash().to_numpy(), return_index=True)

    @cached_property
    def pairs(self) -> np.ndarray:
        """Sorted hashes of each key with its `value`."""
        return np.sort(pair_hashes(self.table["key"].hash().to_numpy(), self.table["value"]))

    def places(self, hashes: np.ndarray) -> np.ndarray:
        """For each hash of a key, its first row in the table; -1 if it has none."""
        known, rows = self._index
        return np.append(rows, -1)[find(known, hashes)]


def find(known: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    """The place of each of the `hashes` among the sorted `known` ones, or -1."""
    if not len(known):
        return np.full(len(hashes), -1)
    places = np.searchsorted(known, hashes).clip(max=len(known) - 1)
    return np.where(known[places] == hashes, places, -1)


def pair_hashes(hashes: np.ndarray, values: pl.Series) -> np.ndarray:
    return hashes ^ values.hash(1).to_numpy()


def lookup_in(lookups: Mapping[str, Lookup], key: str) -> Lookup:
    if key not in lookups:
        raise InputError(
            "The rules judge rows against their entities' pasts, which are in the model's baseline file. "
            "Use the model with that file beside it, or fit again."
        )
    return lookups[key]


@dataclass(frozen=True, eq=False)
class View:
    """The features as a `matrix`, and all the columns in a `frame`, unless the rows came as an array."""

    schema: Schema
    matrix: np.ndarray
    frame: pl.DataFrame | None
    lookups: Mapping[str, Lookup]
    _hashes: dict[str, np.ndarray] = field(default_factory=dict)

    def number(self, name: str) -> np.ndarray:
        if name in self.schema.names:
            return self.matrix[:, self.schema.names.index(name)]
        return self.column(name).cast(pl.Float64).to_numpy()

    def has(self, name: str) -> bool:
        return self.frame is not None and bool(match_names([name], self.frame.columns))

    def column(self, name: str) -> pl.Series:
        if self.frame is None or not self.has(name):
            given = "an array has no names" if self.frame is None else f"the table has {listing(self.frame.columns, 8)}"
            raise InputError(f"The model judges each row by its {name!r}, and {given}. Add or rename that column.")
        return self.frame[match_names([name], self.frame.columns)[name]]

    def hashes(self, entity: str) -> np.ndarray:
        if entity not in self._hashes:
            self._hashes[entity] = entity_keys(self.column(entity)).hash().to_numpy()
        return self._hashes[entity]

    def take(self, rows: np.ndarray) -> View:
        return View(self.schema, self.matrix[rows], None if self.frame is None else self.frame[rows], self.lookups)


def numbers(values: np.ndarray | pl.Series) -> pl.Series:
    """As a reason gives them: to the cent, or to six digits if that is finer."""
    exact = pl.Series(values).cast(pl.Float64)
    short = exact.round(2).zip_with(exact.abs() >= 10**4, exact.round_sig_figs(6))
    return pl.select(spelled(pl.lit(short))).to_series()


def texts(column: pl.Series) -> pl.Series:
    """A user's values, each on one line."""
    text = (column.cast(pl.Int64, strict=False) if column.dtype.is_float() else column).cast(pl.String)
    return text.replace({value: spell(value) for value in text.drop_nulls().unique()}).fill_null("missing")


def accounts(
    feature: str,
    value: pl.Series | np.ndarray,
    limit: tuple[str, str],
    rest: pl.Series | str,
    severity: np.ndarray | float,
    entity: str | None = None,
) -> pl.DataFrame:
    """For rows whose reason is "`feature` is `value`" and the `rest`. An array of values holds numbers.

    A finding sums such rows up by the two parts of `limit`, between which it puts the word "allows".
    """
    is_number = isinstance(value, np.ndarray)
    worded = pl.DataFrame({"value": numbers(value) if is_number else value})
    rounded_up = np.ceil(np.nan_to_num(severity, posinf=99) * 1000) / 1000
    return worded.with_columns(
        feature=pl.lit(feature),
        group=pl.lit(limit[0]),
        allowed=pl.lit(limit[1]),
        number=pl.col("value").cast(pl.Float64, strict=False) if is_number else pl.lit(None, pl.Float64),
        rest=pl.lit(rest),
        severity=pl.Series(np.broadcast_to(rounded_up, worded.height)),
        entity=pl.lit(entity, pl.String),
    )
