"""The features of a table, and the one way from a user's rows to a matrix of floats."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf
from typing import Any, Literal, get_args

import numpy as np
import polars as pl

from ringfence._support.arguments import argument
from ringfence._support.parallel import map_blocks
from ringfence.data.frames import Rows as Rows
from ringfence.data.frames import as_frame as as_frame
from ringfence.data.frames import has_names
from ringfence.data.limits import MAX_CATEGORIES, MAX_COLUMNS, require_width
from ringfence.data.names import find_column, listing, match_names, numbered_names, role
from ringfence.data.numbers import as_numbers, numbers_or_none
from ringfence.data.spelling import respelled
from ringfence.errors import InputError

log = logging.getLogger(__name__)

Kind = Literal["numeric", "whole", "category", "code"]

UNLISTED = -1.0  # how a matrix holds text that is not among a feature's categories
EPHEMERAL_PORTS = (1024, 65535)
_FEWEST_NEW_PORTS = 12
_CACHED_ROWS = 4096  # So many rows of an array stay in the processor's cache.
EXACT = 2**53  # floats hold every whole number up to here


class AbsentColumnsError(InputError):
    """A table lacks some of a schema's features."""


@dataclass(frozen=True)
class Feature:
    """One column. A *category* holds text; a *code* holds whole numbers that name things, such as ports.

    Values of either kind that are not in `categories` are new, unless they lie in `pool`: the ephemeral ports, or
    `(-inf, inf)` for a column in which normal rows keep bringing new values.

    Normal rows keep bringing new values if at least 5 values, and 1 row in 200, occur only once. New values and those
    in under 1 row in 200 are then pooled as one. For ports it takes 12 values, and only those from 1024 up are pooled.
    """

    name: str
    kind: Kind
    categories: tuple[Any, ...] = ()
    pool: tuple[float, float] | None = None

    @property
    def is_nominal(self) -> bool:
        return self.kind in ("category", "code")

    @property
    def listed(self) -> np.ndarray:
        """The categories as a matrix holds them."""
        return np.array(self.categories if self.kind == "code" else range(len(self.categories)), dtype=float)

    def levels(self, column: np.ndarray) -> np.ndarray:
        """With k categories: 0 to k-1 for those, k for a pooled value, k+1 for a new one, k+2 for a missing one."""
        count = len(self.categories)
        low, high = self.pool or (inf, -inf)
        is_pooled = (low <= column) & (column <= high)
        levels = np.where(is_pooled, count, count + 1)
        levels[np.isnan(column)] = count + 2
        if count:
            listed = self.listed
            order = np.argsort(listed)
            nearest = order[np.searchsorted(listed, column, sorter=order).clip(max=count - 1)]
            levels = np.where(listed[nearest] == column, nearest, levels)
        return levels


@dataclass(frozen=True)
class Schema:
    """The features that a detector or a rule set reads, in order."""

    features: tuple[Feature, ...]

    @classmethod
    def infer(cls, rows: Rows, categories: Collection[str] = (), ports: Collection[str] = ()) -> Schema:
        """Every column of `rows` as a feature. Those in `categories` are nominal even if they hold numbers.

        A port is known by its name, or by being among `ports`.

        >>> [f.kind for f in Schema.infer({"dst_port": [53], "proto": ["udp"], "size": [61], "rate": [0.5]}).features]
        ['code', 'category', 'whole', 'numeric']
        """
        if _is_plain_array(rows) and rows.ndim == 2 and not categories and not ports:
            return cls(_infer_numbered(rows))
        frame = as_frame(rows)
        require_width(frame.width)
        nominal = {find_column(name, frame.columns) for name in categories}
        return cls(tuple(_infer(column, column.name in nominal, column.name in ports) for column in frame))

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(feature.name for feature in self.features)

    def encode(self, rows: Rows) -> np.ndarray:
        """A C-ordered float64 matrix in raw units: NaN where missing, and text as its index in `categories`.

        A frame's columns are matched by name, and an array's by position. A 1-D array is one row.
        """
        if _is_plain_array(rows):
            matrix = np.ascontiguousarray(rows, dtype=np.float64)
            matrix = matrix.reshape(1, -1) if matrix.ndim == 1 else matrix
            if matrix.shape[1:] != (len(self.features),):
                raise InputError(f"Expected rows of {len(self.features)} features, but got shape {rows.shape}.")
            return matrix if matrix.flags.writeable else matrix.copy()  # or each kernel is compiled a second time
        columns = map(_encoded, self.select(rows), self.features, strict=True)
        return pl.DataFrame(dict(zip(self.names, columns, strict=True))).to_numpy(order="c", writable=True)

    def select(self, rows: Rows) -> pl.DataFrame:
        """Just the features' columns, in order and under the schema's names, with their values untouched."""
        frame = self._named(rows)
        return pl.DataFrame({name: frame.get_column(name) for name in self.names})

    def conform(self, rows: Rows) -> pl.DataFrame:
        """`rows` with the features named, typed and spelled as the schema has them. Other columns are left alone.

        >>> Schema.infer({"proto": ["tcp"], "size": [1]}).conform({"PROTO": ["TCP "], "Size": ["60"]}).to_dicts()
        [{'proto': 'tcp', 'size': 60}]
        """
        columns = {column.name: column for column in self._named(rows)}
        for feature in self.features:
            column = columns[feature.name]
            is_text = feature.kind == "category"
            columns[feature.name] = respelled(_text(column), feature.categories) if is_text else _numbers(column)
        return pl.DataFrame(columns)

    def name_order(self) -> list[int]:
        """The features' indices by name, the shortest first, so that an array's numbered columns stay as they are."""
        return sorted(range(len(self.names)), key=lambda index: (len(self.names[index]), self.names[index]))

    def by_column(self, columns: Sequence[str]) -> dict[str, Feature]:
        """The feature that each of `columns` holds, for those that hold one."""
        found = match_names(self.names, columns)
        if not found and list(self.names) == numbered_names(len(columns)):  # fitted on an array
            return dict(zip(columns, self.features, strict=True))
        return {found[feature.name]: feature for feature in self.features if feature.name in found}

    def texts(self, rows: pl.DataFrame, feature: Feature) -> pl.Series:
        """A category's values, as `encode` compares them."""
        return _category_text(rows[feature.name], feature)

    def to_state(self) -> list[dict[str, Any]]:
        return [dict(vars(feature)) for feature in self.features]

    @classmethod
    def from_state(cls, state: Sequence[dict[str, Any]]) -> Schema:
        try:
            schema = cls(tuple(map(_restored, state)))
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            raise InputError(f"The list of features is damaged ({error}).") from None
        if not 0 < len(set(schema.names)) == len(schema.names) <= MAX_COLUMNS:
            raise InputError("The list of features is damaged: it is empty, too long, or repeats a name.")
        return schema

    def _named(self, rows: Rows) -> pl.DataFrame:
        """`rows` as a frame in which each feature has its own name."""
        if not has_names(rows):
            frame = as_frame(np.atleast_2d(rows if isinstance(rows, np.ndarray) else np.array(rows, dtype=object)))
            if frame.width != len(self.features):
                raise InputError(f"Expected rows of {len(self.features)} features, but got shape {frame.shape}.")
            return pl.DataFrame(dict(zip(self.names, frame, strict=True)))
        frame = as_frame(rows)
        names = {column: feature.name for column, feature in self.by_column(frame.columns).items()}
        if absent := set(self.names).difference(names.values()):
            raise AbsentColumnsError(
                f"These columns are absent: {listing([name for name in self.names if name in absent])}. "
                f"The table has {listing(frame.columns, 8) or 'none'}. Add or rename them, or fit on such a table."
            )
        if all(old == new for old, new in names.items()):
            return frame
        return pl.DataFrame({names.get(column.name, column.name): column for column in frame})


def _restored(state: dict[str, Any]) -> Feature:
    name = state["name"]
    kind = state["kind"]
    categories = tuple(state["categories"])
    pool = state["pool"]
    if not isinstance(name, str) or kind not in get_args(Kind):
        raise ValueError("a name or a kind is wrong")
    wanted = {"category": str, "code": int}.get(kind)
    if any(type(value) is not wanted or (isinstance(value, int) and abs(value) > EXACT) for value in categories):
        raise ValueError(f"a category of {name!r} is of the wrong type")
    if not len(set(categories)) == len(categories) <= MAX_CATEGORIES:
        raise ValueError(f"{name!r} has repeated or too many categories")
    if pool is not None:
        pool = tuple(pool)
        low, high = pool
        are_numbers = isinstance(low, int | float) and isinstance(high, int | float)
        if not (wanted and are_numbers and float(low) <= float(high)):
            raise ValueError(f"the pool of {name!r} is no range")
    return Feature(name, kind, categories, pool)


def _is_plain_array(rows: Rows) -> bool:
    return type(rows) is np.ndarray and rows.dtype.kind in "fiub"


def _has_fractions(values: np.ndarray) -> np.ndarray:
    """For each column, whether a finite value in it is not whole."""
    return (np.floor(values) < values).any(axis=0)


def _infer_numbered(array: np.ndarray) -> tuple[Feature, ...]:
    """Columns without names have no roles, so they can all be judged at once."""
    require_width(array.shape[1])
    in_blocks = map_blocks(lambda block: _has_fractions(array[block]), len(array), _CACHED_ROWS)
    has_fractions = np.any([np.zeros(array.shape[1], bool), *in_blocks], axis=0)
    kinds: list[Kind] = ["numeric" if found else "whole" for found in has_fractions]
    return tuple(map(Feature, numbered_names(len(kinds)), kinds, strict=True))


def _infer(column: pl.Series, nominal: bool, is_port: bool) -> Feature:
    name = column.name
    if column.dtype == pl.String:
        numbers = None if nominal else numbers_or_none(column)
        if numbers is None:
            if not nominal and column.cast(pl.Float64, strict=False).count() * 2 > column.count():
                log.warning("Column %r mixes numbers and words, so each of its values is a category.", name)
            return _nominal(name, "category", column)
        column = numbers
    elif column.dtype in (pl.Categorical, pl.Enum):
        return _nominal(name, "category", _text(column))
    values = _numbers(column).cast(pl.Float64).to_numpy()
    if _has_fractions(values):
        return _nominal(name, "category", _text(column)) if nominal else Feature(name, "numeric")
    values = values[np.isfinite(values)]
    low, high = values.min(initial=0), values.max(initial=0)
    if (is_port or role(name) in ("port", "source port")) and low >= -1 and high <= EPHEMERAL_PORTS[1]:
        return _nominal(name, "code", pl.Series(values.astype(int)), EPHEMERAL_PORTS)
    if not nominal and role(name) not in ("protocol", "code"):
        return Feature(name, "whole")
    if max(-low, high) >= EXACT:
        return _nominal(name, "category", _text(column))
    return _nominal(name, "code", pl.Series(values.astype(int)))


def _nominal(name: str, kind: Kind, values: pl.Series, ports: tuple[int, int] | None = None) -> Feature:
    """Lists every value, unless new ones are normal: then the rare ones, or the rare `ports`, share a pool."""
    counts = values.drop_nulls().alias("value").value_counts().sort("value")
    poolable = counts["value"] >= ports[0] if ports else counts["count"] > 0
    rare = poolable & (counts["count"] < max(5, values.count() / 200))
    # The share of values seen once estimates the chance that the next is new (Good and Turing).
    singles = (poolable & (counts["count"] == 1)).sum()
    # A few stray ports must not open all the high ones.
    is_open = singles >= max(_FEWEST_NEW_PORTS if ports else 5, values.count() / 200)
    if is_open or (ports and rare.sum() > 200):
        return Feature(name, kind, tuple(counts["value"].filter(~rare)), ports or (-inf, inf))
    if len(counts) > MAX_CATEGORIES:
        raise InputError(
            f"Column {name!r} has {len(counts):,} categories, and the limit is {MAX_CATEGORIES:,}. "
            f"Leave it out with {argument('ignore')}, or group its values."
        )
    return Feature(name, kind, tuple(counts["value"]))


def _text(column: pl.Series) -> pl.Series:
    _refuse_nested(column)
    return (column.fill_nan(None) if column.dtype.is_float() else column).cast(pl.String)


def _numbers(column: pl.Series) -> pl.Series:
    """Text is parsed. Times and durations count seconds."""
    dtype = column.dtype
    if dtype.is_numeric():
        return column
    if dtype in (pl.Date, pl.Datetime):
        return column.dt.epoch("us") / 1e6
    if dtype in (pl.Duration, pl.Time):
        return column.cast(pl.Duration("us")).dt.total_microseconds() / 1e6
    return column.cast(pl.Int64) if dtype in (pl.Boolean, pl.Null) else as_numbers(_text(column))


def _refuse_nested(column: pl.Series) -> None:
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary):
        raise InputError(f"Column {column.name!r} holds {column.dtype} values, not numbers or text. Leave it out.")


def _category_text(column: pl.Series, feature: Feature) -> pl.Series:
    """A code that was read as a number has lost its leading zeros, or gained a `.0`."""
    return respelled(_text(column), feature.categories) if column.dtype.is_numeric() else _text(column)


def _encoded(column: pl.Series, feature: Feature) -> pl.Series:
    if feature.kind != "category":
        return _numbers(column).cast(pl.Float64)
    text = _category_text(column, feature)
    index = text.cast(pl.Enum(feature.categories), strict=False).to_physical().cast(pl.Float64)
    if index.null_count() == text.null_count():
        return index
    return pl.select(pl.when(text.is_not_null()).then(index.fill_null(UNLISTED))).to_series()
