"""A series as the detector holds it: channels on an even grid, and the way back to the user's rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from ringfence.data.names import listing, match_names, numbered_names
from ringfence.errors import InputError
from ringfence.series.wording import duration

LATEST = 2.6e11  # seconds since 1970: no date has a year of five digits
MOST_PADDING = 1000  # points that stand for the silence after a series' last row, however long it is
OTHER_PACE = 1.4  # a series whose step is so many times longer or shorter is sampled at another interval
LEAST_ROWS_FOR_PACE = 5  # with fewer, a longer step may be only a gap
TIME_SEPARATOR = "\0"  # between the timestamps in a model file; no timestamp holds it


@dataclass(frozen=True)
class Series:
    """One series on an even grid of *points*. A *position* counts the user's rows in time order."""

    values: np.ndarray  # points by channels: NaN where missing, and a symbol as its index in `symbols`
    channels: tuple[str, ...]
    symbols: tuple[str, ...] | None
    points: np.ndarray  # the point of each of the user's rows
    times: pl.Series | None = None  # the user's own timestamps, by position
    seconds: np.ndarray | None = None  # since 1970 at each point, if the timestamps tell the date
    step: float | None = None  # the usual seconds between two points, if there are two
    blanks: tuple[str, ...] = ()  # the columns that are no channels because they are empty

    def __len__(self) -> int:
        return len(self.values)

    def positions(self, points: Any) -> np.ndarray:
        """The first position at or after each point."""
        return np.searchsorted(self.sorted_points, points)

    @cached_property
    def sorted_points(self) -> np.ndarray:
        """The point of each position."""
        return np.sort(self.points)

    def time_text(self, positions: slice) -> pl.Series:
        """The timestamps at some positions as text; none if the series has none."""
        if self.times is None:
            return pl.Series(dtype=pl.String)
        times = self.times[positions]
        if isinstance(times.dtype, pl.Datetime):
            return times.dt.to_string("%Y-%m-%d %H:%M:%S%.f" + ("%:z" if times.dtype.time_zone else ""))
        return times.cast(pl.String)

    def until(self, now: float, step: float | None) -> Series:
        """This series, with a missing point for each `step` between its end and `now`."""
        if self.seconds is None or step is None or now < self.seconds[-1] + step:
            return self
        missed = int((now - self.seconds[-1]) / step)
        later = np.linspace(1, missed, min(missed, MOST_PADDING)).round() * step + self.seconds[-1]
        blank = np.full((len(later), len(self.channels)), np.nan)
        return replace(self, values=np.vstack([self.values, blank]), seconds=np.append(self.seconds, later))

    def require_pace(self, step: float | None) -> None:
        """Refuse a series that is not sampled every `step` seconds, as its noise and windows mean other things."""
        if step is None or self.step is None:
            return
        is_slower = self.step > OTHER_PACE * step and len(self.points) >= LEAST_ROWS_FOR_PACE
        if is_slower or self.step < step / OTHER_PACE:
            raise InputError(
                f"This series has a reading every {duration(self.step)}, and the training series every "
                f"{duration(step)}. Export both at one interval."
            )

    def like(self, channels: tuple[str, ...], symbols: tuple[str, ...] | None) -> Series:
        """This series with another's channels and codes for symbols. New symbols get further codes."""
        if _kind(symbols) != _kind(self.symbols):
            raise InputError(f"The training series hold {_kind(symbols)}, but this series holds {_kind(self.symbols)}.")
        series = self._with_channels(channels)
        return series if symbols is None else series._with_symbols(symbols)

    def _with_channels(self, channels: tuple[str, ...]) -> Series:
        # An empty column may be a channel that has stopped reporting.
        columns = self.channels + self.blanks
        found = match_names(channels, columns)
        if len(found) == len(channels):
            values = np.hstack([self.values, np.full((len(self), len(self.blanks)), np.nan)])
            order = [columns.index(found[name]) for name in channels]
            return replace(self, values=values[:, order], channels=channels, blanks=())

        # Channels are matched by their place where that cannot mix them up, or where one side has no names.
        is_unnamed = tuple(numbered_names(len(channels))) in (channels, self.channels)
        if len(channels) == len(self.channels) and (is_unnamed or len(channels) == 1):
            return self
        raise InputError(f"The training channels are {listing(channels)}, but these are {listing(self.channels)}.")

    def _with_symbols(self, first_symbols: tuple[str, ...]) -> Series:
        own_symbols = self.symbols or ()
        symbols = tuple(dict.fromkeys(first_symbols + own_symbols))
        code_of = {symbol: code for code, symbol in enumerate(symbols)}
        # A missing value takes the last of the new codes, which keeps it missing.
        new_codes = np.array([*(code_of[symbol] for symbol in own_symbols), np.nan])
        old_codes = np.nan_to_num(self.values, nan=-1).astype(int)
        return replace(self, values=new_codes[old_codes], symbols=symbols)

    def to_state(self) -> dict[str, Any]:
        times = self.time_text(slice(None)).str.join(TIME_SEPARATOR).item()
        return {
            "values": self.values,
            "channels": self.channels,
            "symbols": self.symbols,
            "points": self.points,
            "times": np.frombuffer(times.encode(), np.uint8),
            "clock": None if self.times is None else self.times.name,
            "seconds": self.seconds,
            "step": self.step,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Series:
        values = np.asarray(state["values"], float)
        channels = tuple(map(str, state["channels"]))
        points = np.asarray(state["points"], int)
        if values.shape[1:] != (len(channels),) or points.ndim != 1 or points.max() >= len(values):
            raise InputError("The stored training series is damaged. Fit the detector again.")
        symbols = None if state["symbols"] is None else tuple(map(str, state["symbols"]))
        text = state["times"].tobytes().decode()
        times = pl.Series(state.get("clock") or "", text.split(TIME_SEPARATOR)) if text else None
        if state.get("seconds") is None:
            return cls(values, channels, symbols, points, times)
        seconds = np.asarray(state["seconds"], float)
        step = None if state["step"] is None else float(state["step"])
        is_sound = seconds.shape == (len(values),) and (abs(seconds) < LATEST).all()
        if not is_sound or not (step is None or 0 < step < LATEST):
            raise InputError("The stored times are damaged. Fit the detector again.")
        return cls(values, channels, symbols, points, times, seconds, step)


def aligned(many: Sequence[Series]) -> list[Series]:
    """The series with the first one's channels, and the same codes for symbols."""
    first = many[0]
    symbols = first.symbols
    if symbols:
        every_symbol = [symbol for series in many for symbol in series.symbols or ()]
        symbols = tuple(dict.fromkeys(every_symbol))
    return [series.like(first.channels, symbols) for series in many]


def joined_seconds(sources: Sequence[Series]) -> np.ndarray | None:
    """The time of each point of the joined series, if they all have times. A break takes that of the point before."""
    parts = [np.append(series.seconds, series.seconds[-1]) for series in sources if series.seconds is not None]
    return np.concatenate(parts)[:-1] if len(parts) == len(sources) else None


def _kind(symbols: tuple[str, ...] | None) -> str:
    return "numbers" if symbols is None else "symbols"
