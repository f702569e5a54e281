"""The way back from a matrix to rows as an outside detector expects them."""

from collections.abc import Callable

import narwhals as nw
import numpy as np
import polars as pl

from ringfence.data.schema import EXACT, Rows, Schema, as_frame

# The most seconds that every library's times and durations hold: 64 bits of nanoseconds, or about 285 years.
MOST_SECONDS = 9e9


def decoder(schema: Schema, X: Rows, matrix: np.ndarray) -> Callable[[np.ndarray], Rows]:
    """A function from a matrix to rows of the same type, columns and column types as `X`, which `matrix` encodes.

    Columns of `X` that are not in the `schema` get the values of its first row.
    """
    if isinstance(X, np.ndarray) and X.dtype.kind == "f" and X.shape == matrix.shape:
        return lambda rows: rows.astype(X.dtype, copy=False)
    frame = as_frame(X)
    places = [frame.get_column_index(name) for name in schema.names]
    # For each feature of text, its levels and a row that has each of them.
    examples = {
        index: np.unique(matrix[:, index], return_index=True)
        for index, feature in enumerate(schema.features)
        if feature.kind == "category"
    }

    def column(index: int, values: np.ndarray) -> pl.Series:
        original = frame.to_series(places[index])
        if index not in examples:
            return _numbers_like(original, values)
        levels, rows = examples[index]
        return original.gather(rows[np.searchsorted(levels, values)])

    def decode(rows: np.ndarray) -> Rows:
        columns = {places[index]: column(index, values) for index, values in enumerate(rows.T)}
        return with_columns(take(X, np.zeros(len(rows), int)), columns)

    return decode


def take(X: Rows, rows: np.ndarray) -> Rows:
    """The rows of `X` with these numbers, as a table of the same type."""
    return X[rows] if isinstance(X, np.ndarray) else nw.from_native(X)[rows.tolist()].to_native()


def with_columns(X: Rows, columns: dict[int, pl.Series]) -> Rows:
    """A table of the same type and column types as `X`, with other `columns` at these places."""
    if isinstance(X, np.ndarray):
        array = X.copy()
        for place, column in columns.items():
            array[:, place] = column.to_list() if X.dtype == object else column.to_numpy()
        return array
    if nw.dependencies.is_pandas_dataframe(X):
        table = X.reset_index(drop=True)
        for place, column in columns.items():
            table.isetitem(place, column.to_pandas().astype(X.dtypes.iloc[place]))
        return table
    frame = as_frame(X).with_columns(columns.values())
    if isinstance(X, pl.DataFrame):
        return frame
    return nw.from_arrow(frame, backend=nw.get_native_namespace(X)).to_native()


def _numbers_like(original: pl.Series, values: np.ndarray) -> pl.Series:
    """The `values` in the type of the `original` column, and within what that type can hold."""
    if original.dtype.is_temporal():
        return _times_like(original, values)
    if original.dtype == pl.Boolean:
        values = values.clip(0, 1)
    elif original.dtype.is_integer():
        low = float(original.lower_bound().item())
        high = float(original.upper_bound().item())
        # The largest 64-bit number rounds up as a float, and would then overflow.
        values = values.clip(low, high if high < EXACT else np.nextafter(high, 0))
    return pl.Series(original.name, values, nan_to_null=original.has_nulls()).cast(original.dtype)


def _times_like(original: pl.Series, seconds: np.ndarray) -> pl.Series:
    """A matrix holds times and durations as seconds."""
    microseconds = np.rint(seconds.clip(-MOST_SECONDS, MOST_SECONDS) * 1e6)
    counts = pl.Series(original.name, microseconds, nan_to_null=True).cast(pl.Int64)
    unit = pl.Duration("us") if original.dtype == pl.Duration else pl.Datetime("us")
    return counts.cast(unit).cast(original.dtype)
