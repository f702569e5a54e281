"""From what users pass (arrays, frames, strings, lists of them) to evenly spaced channels."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl

from ringfence.data.names import listing, match_names, numbered_names, role
from ringfence.data.schema import as_frame
from ringfence.data.times import holds_dates
from ringfence.errors import InputError
from ringfence.series.clock import find_clock, place_rows
from ringfence.series.sweep import LARGEST

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Series:
    """One series on an even grid of *points*. A *position* counts the user's rows in time order."""

    values: np.ndarray  # points by channels: NaN where missing, and a symbol as its index in `symbols`
    channels: tuple[str, ...]
    symbols: tuple[str, ...] | None
    points: np.ndarray  # the point of each of the user's rows
    times: pl.Series | None = None  # the user's own timestamps, by position

    def __len__(self) -> int:
        return len(self.values)

    def positions(self, points: Any) -> np.ndarray:
        """The first position at or after each point."""
        return np.searchsorted(self.sorted_points, points)

    @cached_property
    def sorted_points(self) -> np.ndarray:
        """The point of each position."""
        return np.sort(self.points)

    def like(self, channels: tuple[str, ...], symbols: tuple[str, ...] | None) -> "Series":
        """This series with another's channels and codes for symbols. New symbols get further codes."""
        if (symbols is None) != (self.symbols is None):
            kinds = ("numbers", "symbols") if symbols is None else ("symbols", "numbers")
            raise InputError("The training series hold {}, but this series holds {}.".format(*kinds))
        found = match_names(channels, self.channels)
        unnamed = tuple(numbered_names(len(channels))) in (channels, self.channels)
        if len(found) == len(channels):
            values = self.values[:, [self.channels.index(found[name]) for name in channels]]
        elif len(channels) == len(self.channels) and (unnamed or len(channels) == 1):
            values, channels = self.values, self.channels
        else:
            raise InputError(f"The training channels are {listing(channels)}, but these are {listing(self.channels)}.")
        if symbols is not None and self.symbols is not None:
            codes = {symbol: code for code, symbol in enumerate(dict.fromkeys(symbols + self.symbols))}
            recoded = np.array([*(codes[symbol] for symbol in self.symbols), np.nan])
            values, symbols = recoded[np.nan_to_num(values, nan=-1).astype(int)], tuple(codes)
        return replace(self, values=values, channels=channels, symbols=symbols)

    def to_state(self) -> dict[str, Any]:
        text = "" if self.times is None else "\0".join(map(str, self.times))
        state = {name: getattr(self, name) for name in ("values", "channels", "symbols", "points")}
        return state | {"times": np.frombuffer(text.encode(), np.uint8)}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Series":
        values, points = np.asarray(state["values"], float), np.asarray(state["points"], int)
        channels, text = tuple(map(str, state["channels"])), state["times"].tobytes().decode()
        if values.shape[1:] != (len(channels),) or points.ndim != 1 or points.max() >= len(values):
            raise InputError("The stored training series is damaged. Fit the detector again.")
        symbols = None if state["symbols"] is None else tuple(map(str, state["symbols"]))
        return cls(values, channels, symbols, points, pl.Series(text.split("\0")) if text else None)


def aligned(many: Sequence[Series]) -> list[Series]:
    """The series with the first one's channels, and the same codes for symbols."""
    symbols = many[0].symbols and tuple(dict.fromkeys(symbol for series in many for symbol in series.symbols or ()))
    return [series.like(many[0].channels, symbols) for series in many]


def is_many(data: Any) -> bool:
    """A list is many series, unless its items are single numbers or characters."""
    if not isinstance(data, list | tuple) or not data:
        return False
    if not all(isinstance(item, str) for item in data):
        return all(hasattr(item, "__len__") for item in data)
    longest = max(map(len, data))
    if 1 < longest < len(data) and len(set(data)) <= len(data) / 2:
        raise InputError(
            "This list could be one series of words or many series of characters. "
            "Pass np.array(words) for one, or [list(text) for text in texts] for many."
        )
    return longest > 1


def as_many(data: Any) -> list[Series]:
    return [as_series(item) for item in data] if is_many(data) else [as_series(data)]


def as_series(data: Any, columns: Sequence[str] = ()) -> Series:
    """One series. Of a frame, `columns` are the channels: by default, its numbers less times, ids and labels."""
    if isinstance(data, Series):
        return data
    if nw.dependencies.is_pandas_dataframe(data) or nw.dependencies.is_pandas_series(data):
        timed = data.index.dtype.kind == "M"
        data = data.rename_axis(data.index.name or "timestamp") if timed else data
        data = data.rename(data.name or "column_1") if data.ndim == 1 else data
        data = data.reset_index(drop=not timed)
        data = data.to_frame() if data.ndim == 1 else data
    if isinstance(data, pl.Series):
        data = data.to_frame(data.name or "column_1")
    if nw.dependencies.is_into_dataframe(data):
        frame = as_frame(data)
        clock = find_clock(frame.drop(columns)) if frame.width > 1 else None
        if frame.width == 1 and holds_dates(frame.to_series()):
            raise InputError(f"The series has only times, in {frame.columns[0]!r}. Add a column of values.")
    else:
        frame, clock = _array_frame(data), None
    if frame.is_empty():
        raise InputError("The series is empty.")
    others = frame.drop(clock.name) if clock is not None else frame
    chosen = frame.select(pl.selectors.by_name(columns or _channels(others)))
    values, symbols = _encode(chosen)
    if missing := int(np.isnan(values).sum()):
        log.warning(f"{missing:,} values are missing or infinite. Short gaps are bridged, and long ones are skipped.")
    if clock is None:
        return Series(values, tuple(chosen.columns), symbols, np.arange(len(values)))
    values, points, order = place_rows(clock, values, others.drop(chosen.columns), symbols is None)
    return Series(values, tuple(chosen.columns), symbols, points, frame[clock.name].gather(order))


def _array_frame(data: Any) -> pl.DataFrame:
    try:
        array = np.ma.filled(data.astype(float), np.nan) if np.ma.isMaskedArray(data) else data
        array = np.asarray(list(array) if isinstance(array, str) else array)
        if array.dtype == object:
            array = array.astype(str if any(isinstance(item, str) for item in array.flat) else float)
    except (TypeError, ValueError) as error:
        raise InputError(f"A series must hold numbers or symbols: {error}") from error
    if array.ndim not in (1, 2) or array.dtype.kind not in "biufU":
        raise InputError(f"A series is points, or points by channels, not {array.dtype} of shape {array.shape}.")
    if array.ndim == 2 and array.shape[1] > len(array):
        raise InputError(
            f"A 2-D series is points by channels, but this has shape {array.shape}. "
            "Transpose it, or pass list(array) if each row is a series."
        )
    return as_frame(array[:, None] if array.ndim == 1 else array)


def _channels(frame: pl.DataFrame) -> list[str]:
    measures = [name for name in frame.columns if role(name) not in ("label", "id", "time")] or frame.columns
    names = [name for name in measures if _is_number(frame[name])] or measures
    if left_out := [name for name in frame.columns if name not in names]:
        log.warning(f"Left out as labels, ids or text: {listing(left_out)}. Choose channels with --column.")
    return names


def _is_number(column: pl.Series) -> bool:
    return column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null)


def _encode(frame: pl.DataFrame) -> tuple[np.ndarray, tuple[str, ...] | None]:
    if all(map(_is_number, frame)):
        values = frame.cast(pl.Float64).to_numpy()
        return np.where(np.isfinite(values), values.clip(-LARGEST, LARGEST), np.nan), None
    if frame.width > 1:
        raise InputError(
            f"A series is columns of numbers or one column of symbols, not {listing(frame.columns)}. "
            "Choose with --column."
        )
    text = frame.to_series().cast(pl.String)
    symbols = text.drop_nulls().unique().sort()
    is_number = text.str.strip_chars().cast(pl.Float64, strict=False).is_not_null()
    if is_number.sum() > len(text) / 2 and len(symbols) > len(text) ** 0.5:
        row = (text.is_not_null() & ~is_number).arg_max() or 0
        raise InputError(f"{text.name!r} holds numbers as text, such as {text[row]!r} in row {row + 1}. Convert it.")
    return text.cast(pl.Enum(symbols)).to_physical().cast(pl.Float64).to_numpy()[:, None], tuple(symbols)
