"""The order of the training rows in time, cut into stretches and periods."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from ringfence._support.arguments import argument
from ringfence.data.names import find_column
from ringfence.data.roles import role_of
from ringfence.data.times import are_plausible, holds_epochs, to_seconds
from ringfence.errors import InputError
from ringfence.network.meters import Meter

STRETCHES = 20  # Each is taken to be longer than a burst, and there are enough to judge a tail from.
PERIODS = 5

# A date under any other name may be a birthday or a due date, and says nothing of when the row was written.
_NAMED_AS_EVENT = re.compile(
    r"(?i)^\W*(ts|t|time|date|day|epoch|date.?time)\W*$|stamp|start|first.?seen|event|creat|log|post|book|trans|invoice"
    r"|order|pay|purchase|sale"
)
_DATED_NAME = re.compile(
    r"(?i)(19|20)\d\d[-_.]?[01]\d|\d\d[-_.]\d\d[-_.](19|20)?\d\d|(hour|day|week|month)[-_ =]?\d+"
    r"|(mon|tues|wednes|thurs|fri|satur|sun)day"
)


@dataclass(frozen=True)
class Timeline:
    """When each row happened, by the clock in `column`. Rows from dated files have no column, and only their order."""

    column: str | None
    times: np.ndarray

    def filter(self, kept: np.ndarray) -> Timeline:
        return replace(self, times=self.times[kept])

    @property
    def has_dates(self) -> bool:
        """Whether the times are seconds since 1970, and not ticks of an unknown length."""
        return self.column is not None and are_plausible(pl.Series([np.median(self.times)])).all()

    @property
    def can_be_cut(self) -> bool:
        """Whether there are enough different times for a later period to be held out."""
        sizes = np.bincount(self.periods(), minlength=PERIODS)
        return len(np.unique(self.times)) >= 2 * PERIODS and bool(sizes.min() >= max(2, 0.05 * len(self.times)))

    def periods(self) -> np.ndarray:
        """For each row, in which of `PERIODS` parts with about as many rows it lies. Rows of one time stay together."""
        rank = _ranks(self.times)
        return (rank * PERIODS / len(rank)).astype(np.intp)

    def stretches(self) -> np.ndarray:
        """For each row, in which of `STRETCHES` equally long parts it lies."""
        elapsed = self._time_at_work()
        return (elapsed * STRETCHES / max(elapsed.max(), 1e-9)).astype(np.intp).clip(max=STRETCHES - 1)

    def stretch_length(self) -> float:
        return float(self._time_at_work().max()) / STRETCHES

    def _time_at_work(self) -> np.ndarray:
        """Each row's time since the first, with the silences shortened that would leave whole stretches empty."""
        moments, moment_of_row = np.unique(self.times, return_inverse=True)
        gaps = np.diff(moments)
        while len(gaps) > STRETCHES and gaps.max() > 2 * gaps.sum() / STRETCHES:
            gaps = gaps.clip(max=gaps.sum() / STRETCHES)
        return np.concatenate([[0.0], gaps.cumsum()])[moment_of_row]


def find_timeline(rows: pl.DataFrame, time: str | None, meter: Meter | None, files: Sequence[Path]) -> Timeline | None:
    """By the column `time` that the user chose, the flows' own clock, another column of times, or the files' names."""
    if time is not None:
        column = rows[find_column(time, rows.columns)]
        if (timeline := _read(column)) is None:
            raise InputError(
                f"Column {column.name!r} holds no dates or numbers that say when. Name another with {argument('time')}."
            )
        return timeline
    if meter and "time" in meter.columns and (timeline := _read(rows[meter.columns["time"]])):
        return timeline
    found = (_read(column) for column in rows if role_of(column) in ("time", "elapsed"))
    clocks = [timeline for timeline in found if timeline and _tells_when(timeline)]
    if clocks:
        return max(clocks, key=lambda timeline: (_is_spelled_out(timeline, rows), _order(timeline) > 0.8))
    return Timeline(None, np.arange(rows.height, dtype=float)) if _are_dated(files) else None


def _read(column: pl.Series) -> Timeline | None:
    """A row with no time, or a damaged one, is taken to have happened with the row before it."""
    if column.dtype.is_nested() or column.dtype in (pl.Boolean, pl.Binary, pl.Object):
        return None
    seconds = to_seconds(column).to_numpy(writable=True)
    is_known = np.isfinite(seconds)
    if is_known.sum() * 2 <= len(seconds):
        return None
    is_plausible = are_plausible(pl.Series(seconds)).to_numpy()
    if column.dtype.is_numeric() and is_plausible.mean() > 0.75:
        is_known = is_plausible
    seconds[~is_known] = np.nan
    filled = pl.Series(seconds, nan_to_null=True).fill_null(strategy="forward").fill_null(strategy="backward")
    return Timeline(column.name, filled.to_numpy())


def _tells_when(timeline: Timeline) -> bool:
    return bool(_NAMED_AS_EVENT.search(timeline.column or "")) or _order(timeline) > 0.8


def _is_spelled_out(timeline: Timeline, rows: pl.DataFrame) -> bool:
    """A document's number can pass for seconds since 1970, so written dates come first."""
    column = rows[timeline.column or ""]
    return not (column.dtype.is_numeric() and holds_epochs(column.drop_nulls()))


def _order(timeline: Timeline) -> float:
    """1 if the rows come in order of time, either way round, and near 0 if they are shuffled."""
    rank = _ranks(timeline.times)
    return abs(float(np.corrcoef(rank, np.arange(len(rank)))[0, 1])) if rank.std() else 0.0


def _ranks(times: np.ndarray) -> np.ndarray:
    """From 0. Equal times share the mean of their ranks."""
    return pl.Series(times).rank("average").to_numpy() - 1


def _are_dated(files: Sequence[Path]) -> bool:
    """Whether the files' names, or those of their folders, hold dates that differ."""
    dates = [tuple(found[0] for found in _DATED_NAME.finditer("/".join(file.parts[-2:]))) for file in files]
    names = {(file.parent, file.name) for file in files}
    return all(dates) and len(names) > 1 and (len(set(dates)) > 1 or all(_DATED_NAME.search(f.name) for f in files))
