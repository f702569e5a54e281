"""Any table in memory as a Polars frame."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from ringfence.data.limits import require_width
from ringfence.data.names import distinct_names, is_pattern, numbered_names
from ringfence.errors import InputError

Rows = Any  # a NumPy array, or a Polars, pandas or other frame


def as_frame(rows: Rows) -> pl.DataFrame:
    """Any table as a Polars frame. An array's columns are `column_1`, `column_2`, and so on.

    >>> as_frame([[1, "tcp"], [2, "udp"]]).to_dict(as_series=False)
    {'column_1': [1, 2], 'column_2': ['tcp', 'udp']}
    """
    frame = _converted(rows)
    if any(map(is_pattern, frame.columns)):
        return pl.DataFrame(dict(zip(distinct_names(frame.columns), frame, strict=True)))
    return frame


def has_names(rows: Rows) -> bool:
    """Whether the columns of `rows` are known by name. Those of a plain array or list are known by position."""
    if isinstance(rows, np.ndarray):
        return bool(rows.dtype.names)
    if isinstance(rows, list | tuple):
        return bool(rows) and isinstance(rows[0], dict)
    return True


def _converted(rows: Rows) -> pl.DataFrame:
    if isinstance(rows, pl.DataFrame):
        return rows
    if isinstance(rows, pl.LazyFrame):
        return rows.collect()
    if (pandas := sys.modules.get("pandas")) and isinstance(rows, pandas.DataFrame):
        return _from_pandas(rows)
    if isinstance(rows, Mapping):
        columns = {str(name): _series(np.atleast_1d(_array(values))) for name, values in rows.items()}
        if len({len(column) for column in columns.values()}) > 1:
            raise InputError("The columns differ in length.")
        return pl.DataFrame(columns)
    if isinstance(rows, list | tuple) and rows and all(isinstance(row, Mapping) for row in rows):
        names = dict.fromkeys(name for row in rows for name in row)
        return as_frame({name: [row.get(name) for row in rows] for name in names})
    if not isinstance(rows, np.ndarray | list | tuple):
        import narwhals as nw

        if nw.dependencies.is_into_dataframe(rows):
            return nw.from_native(rows).to_polars()
    return _from_array(_array(rows), type(rows).__name__)


def _array(values: Any) -> np.ndarray:
    if isinstance(values, np.ma.MaskedArray):
        return np.where(values.mask, np.array(None), values.data.astype(object))
    return np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)


def _from_array(array: np.ndarray, given: str) -> pl.DataFrame:
    if array.dtype.names and array.ndim == 1:
        return as_frame({name: array[name] for name in array.dtype.names})
    if array.ndim != 2:
        shape = f" of shape {array.shape}" if array.ndim else ""
        raise InputError(f"Expected a table or a 2-D array of rows by columns, but got a {given}{shape}.")
    require_width(array.shape[1])
    return pl.DataFrame(dict(zip(numbered_names(array.shape[1]), map(_series, array.T), strict=True)))


def _from_pandas(frame: Any) -> pl.DataFrame:
    """Column by column, since pandas allows names that repeat or are not text, and columns of mixed values."""
    names = [str(name) for name in frame.columns]
    if list(frame.columns) == list(range(len(names))):
        names = numbered_names(len(names))
    elif len(set(names)) < len(names):
        names = distinct_names(names)
    columns = {}
    for name, (_, column) in zip(names, frame.items(), strict=True):
        is_plain = isinstance(column.dtype, np.dtype) and column.dtype != object
        cells = column if is_plain else column.astype(object).where(column.notna(), None)
        values = _series(cells.to_numpy())
        is_category = column.dtype == "category" and values.dtype == pl.String
        columns[name] = values.cast(pl.Categorical) if is_category else values
    return pl.DataFrame(columns)


def _series(values: np.ndarray) -> pl.Series:
    kind = values.dtype.kind
    if kind in "cV" or values.ndim != 1:
        raise InputError(f"A column holds {values.dtype} values of shape {values.shape}, not real numbers or text.")
    if kind in "mM":
        try:
            return pl.Series(values.astype(f"{kind}8[us]"))
        except OverflowError:
            raise InputError("A column holds times that lie beyond any calendar. Correct or drop it.") from None
    if kind == "U" and not _is_unicode(values):
        raise InputError("A column of text holds codes that stand for no character. Correct or drop it.")
    if kind in "fiub":
        return pl.Series(values.astype(np.float64 if kind == "f" else values.dtype.newbyteorder("="), copy=False))
    cells = [cell.item() if isinstance(cell, np.generic) else cell for cell in values.tolist()]
    cells = [None if cell != cell else cell for cell in cells]  # Only NaN differs from itself.
    cells = [cell.decode(errors="replace") if isinstance(cell, bytes) else cell for cell in cells]
    series = pl.Series(cells, strict=False)
    if series.dtype == pl.Object or series.null_count() > cells.count(None):  # no one type holds them all
        return pl.Series([None if cell is None else str(cell) for cell in cells])
    return series


def _is_unicode(text: np.ndarray) -> bool:
    codes = np.ascontiguousarray(text, dtype=text.dtype.newbyteorder("=")).view(np.uint32)
    is_surrogate = (codes >= 0xD800) & (codes <= 0xDFFF)
    return not (is_surrogate | (codes > sys.maxunicode)).any()


def nested_as_text(column: pl.Series) -> pl.Series:
    """A column of lists or structures as JSON text, and one of bytes as hexadecimal. Others are left alone."""
    if column.dtype == pl.Binary:
        return column.bin.encode("hex")
    if not column.dtype.is_nested():
        return column
    text = pl.struct("v").struct.json_encode().str.strip_prefix('{"v":').str.strip_suffix("}")
    return column.to_frame("v").select(pl.when(pl.col("v").is_not_null()).then(text)).to_series().alias(column.name)
