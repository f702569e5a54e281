"""From what users pass (arrays, frames, strings, lists of them) to evenly spaced channels."""

from collections.abc import Sequence
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl

from ringfence._support.arguments import argument
from ringfence.data.names import find_column, listing, role
from ringfence.data.schema import as_frame
from ringfence.data.times import holds_dates
from ringfence.errors import InputError
from ringfence.series.clock import Clock, find_clock, place_rows, read_clock
from ringfence.series.grid import Series
from ringfence.series.notes import tell
from ringfence.series.sweep import LARGEST

UNNAMED = "column_1"  # what an array's first column is called


def is_many(data: Any) -> bool:
    """A list is many series, unless its items are single numbers or characters."""
    if not isinstance(data, list | tuple) or not data:
        return False
    if not all(isinstance(item, str) for item in data):
        return all(hasattr(item, "__len__") for item in data)
    longest = max(map(len, data))
    # Texts that are short and repeat are as likely to be the symbols of one series.
    mostly_repeats = len(set(data)) <= len(data) / 2
    if 1 < longest < len(data) and mostly_repeats:
        raise InputError(
            "This list could be one series of words or many series of characters. "
            "Pass np.array(words) for one, or [list(text) for text in texts] for many."
        )
    return longest > 1


def as_many(data: Any) -> list[Series]:
    items = data if is_many(data) else [data]
    return [as_series(item) for item in items]


def as_series(data: Any, columns: Sequence[str] | None = None, time: str | None = None) -> Series:
    """One series. Of a frame, `columns` are the channels: by default, its numbers less times, ids and labels.

    `columns` is None where the user has no such argument, so that no message advises it. `time` names the clock.
    """
    if isinstance(data, Series):
        return data
    frame, clock = _frame_and_clock(data, columns or (), time)
    if frame.is_empty():
        raise InputError("The series is empty.")

    untimed = frame if clock is None else frame.drop(clock.name)
    advice = "Pass only the channels." if columns is None else choosing_advice()
    return from_rows(frame, clock, tuple(columns or channel_names(untimed, advice)), advice)


def choosing_advice() -> str:
    return f"Choose channels with {argument('columns')}."


def from_rows(frame: pl.DataFrame, clock: Clock | None, channels: tuple[str, ...], advice: str = "") -> Series:
    """The series in the `channels` of some rows, whose times are read already."""
    chosen = pl.DataFrame([frame[name] for name in channels])
    values, symbols = _encode(chosen, advice)
    if missing := int(np.isnan(values).sum()):
        tell(f"{missing:,} values are missing or infinite. Short gaps are bridged, and long ones are skipped.")

    blanks = tuple(column.name for column in frame if _is_blank(column) and column.name not in channels)
    if clock is None:
        return Series(values, channels, symbols, np.arange(len(values)), blanks=blanks)
    # Hosts may be numbered, and then pass for a channel. That shows only if their rows share times.
    others = [column for column in frame if column.name not in (clock.name, *channels)]
    if len(channels) > 1 and len(np.unique(clock.ticks)) <= len(frame) / 2:
        others += [column for column in chosen if _tells_rows_apart(column, clock)]
    placed = place_rows(clock, values, others, are_symbols=symbols is not None)
    times = frame[clock.name][placed.order]
    return Series(placed.values, channels, symbols, placed.points, times, placed.seconds, placed.step, blanks)


def _tells_rows_apart(column: pl.Series, clock: Clock) -> bool:
    """Whether a column of whole numbers has a few values, each of which comes once at a time."""
    pairs = pl.DataFrame({"value": column, "time": clock.ticks})
    rows_at_once = pairs["time"].unique_counts().to_numpy().max()
    return column.dtype.is_integer() and column.n_unique() <= rows_at_once and pairs.is_unique().all()


def _frame_and_clock(data: Any, channels: Sequence[str], time: str | None) -> tuple[pl.DataFrame, Clock | None]:
    """Only a frame can have a clock, and not in a column that is named as one of the `channels`."""
    data = with_time_index_as_column(data)
    if isinstance(data, pl.Series):
        data = data.to_frame(data.name or UNNAMED)
    if not nw.dependencies.is_into_dataframe(data):
        return _array_frame(data), None
    frame = as_frame(data)
    if frame.width > 1:
        return frame, clock_of(frame.drop(channels), time)
    if frame.width == 1 and holds_dates(frame.to_series()):
        raise InputError(f"The series has only times, in {frame.columns[0]!r}. Add a column of values.")
    return frame, None


def clock_of(frame: pl.DataFrame, time: str | None) -> Clock | None:
    """That in the column called `time`, or else the one that is found."""
    if frame.is_empty():
        return None
    return find_clock(frame) if time is None else read_clock(frame[find_column(time, frame.columns)])


def with_time_index_as_column(data: Any) -> Any:
    """A pandas frame or series as a pandas frame, and anything else as it is. An index of no times is dropped."""
    if not (nw.dependencies.is_pandas_dataframe(data) or nw.dependencies.is_pandas_series(data)):
        return data
    if data.ndim == 1:
        data = data.to_frame(data.name or UNNAMED)
    if data.index.dtype.kind != "M":
        return data.reset_index(drop=True)
    return data.rename_axis(data.index.name or "timestamp").reset_index()


def _array_frame(data: Any) -> pl.DataFrame:
    try:
        array = _as_array(data)
    except (TypeError, ValueError) as error:
        raise InputError(f"A series must hold numbers or symbols: {error}") from error
    if array.ndim not in (1, 2) or array.dtype.kind not in "biufU":
        raise InputError(f"A series is points, or points by channels, not {array.dtype} of shape {array.shape}.")
    if array.ndim == 1:
        return as_frame(array[:, None])
    if array.shape[1] > len(array):
        raise InputError(
            f"A 2-D series is points by channels, but this has shape {array.shape}. "
            "Transpose it, or pass list(array) if each row is a series."
        )
    return as_frame(array)


def _as_array(data: Any) -> np.ndarray:
    if np.ma.isMaskedArray(data):
        return np.ma.filled(data.astype(float), np.nan)
    array = np.asarray(list(data) if isinstance(data, str) else data)
    if array.dtype != object:
        return array
    has_text = any(isinstance(item, str) for item in array.flat)
    return array.astype(str if has_text else float)


def channel_names(frame: pl.DataFrame, advice: str) -> list[str]:
    """The columns of numbers that measure something. A test that would leave no column is not applied."""
    measures = [name for name in frame.columns if role(name) not in ("label", "id", "time")] or frame.columns
    names = [name for name in measures if _is_number(frame[name])] or measures
    if left_out := [name for name in frame.columns if name not in names and not _is_blank(frame[name])]:
        tell(f"Left out as labels, ids or text: {listing(left_out)}. {advice}")
    return names


def _is_blank(column: pl.Series) -> bool:
    return column.null_count() == len(column)


def _is_number(column: pl.Series) -> bool:
    return column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null)


def as_numbers(columns: Sequence[pl.Series]) -> np.ndarray:
    """Points by channels, with NaN for all that is missing or infinite."""
    values = np.column_stack([column.cast(pl.Float64).to_numpy() for column in columns])
    return np.where(np.isfinite(values), values.clip(-LARGEST, LARGEST), np.nan)


def _encode(frame: pl.DataFrame, advice: str) -> tuple[np.ndarray, tuple[str, ...] | None]:
    """The `values` and `symbols` of a `Series`."""
    if all(_is_number(column) or _is_blank(column) for column in frame):
        return as_numbers(list(frame)), None
    if frame.width > 1:
        raise InputError(
            f"A series is columns of numbers or one column of symbols, not {listing(frame.columns)}. {advice}"
        )
    text = frame.to_series().cast(pl.String)
    symbols = text.drop_nulls().unique().sort()
    _refuse_numbers_as_text(text, len(symbols))
    codes = text.cast(pl.Enum(symbols)).to_physical().cast(pl.Float64)
    return codes.to_numpy()[:, None], tuple(symbols)


def _refuse_numbers_as_text(text: pl.Series, different: int) -> None:
    """Symbols repeat. Text that is mostly numbers, and many `different` ones, is a measurement with a bad cell."""
    is_number = text.str.strip_chars().cast(pl.Float64, strict=False).is_not_null()
    if is_number.sum() > len(text) / 2 and different > len(text) ** 0.5:
        row = (text.is_not_null() & ~is_number).arg_max() or 0
        raise InputError(f"{text.name!r} holds numbers as text, such as {text[row]!r} in row {row + 1}. Convert it.")
