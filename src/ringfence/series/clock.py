"""A frame's timestamps: which column holds them, and where they put each row on an even grid."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from ringfence._support.arguments import argument
from ringfence.data.names import role
from ringfence.data.times import DAY, holds_dates, holds_epochs, parse_day_numbers, parse_times, to_seconds
from ringfence.errors import InputError
from ringfence.series.notes import tell

NEARLY_ALL = 0.95  # of a clock's steps are in order, or even; real logs have some gaps and late rows
MOSTLY_DISTINCT = 0.9  # of a shuffled clock's ticks; a measurement in even steps repeats its values far more
JITTER = 0.4  # of the usual step; below a half, an uneven step still rounds to one point
LEAST_PROGRESS = 0.5  # of its steps' worth that a clock must get ahead, which a counter that wraps round does not
MOST_CLASHES = 0.25  # of the rows may repeat a time with another value; with more, the times are too coarse to use
MOSTLY_EVEN = 0.8  # of a host's own steps are, even if it misses some readings
INTERLEAVED = 0.05  # of the rows must have another host's row before their own next one
ROUND_STEPS = np.array([1, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1200, 1800, 3600])  # seconds, as loggers use them
STEP_ROUNDING = 0.01  # the share by which a step may differ from those, as a spreadsheet writes only so many digits
OFFSET = r"(?i)(:\d\d(?:[.,]\d+)?) ?(?:z|[+-]\d\d(?::?\d\d)?)\s*$"  # of a time zone, after the time of day
PART_OF_TIME = re.compile(r"(?i)day|dow|hour|minute|week|month")  # such a column comes round as regularly as a host


@dataclass(frozen=True)
class Clock:
    name: str
    ticks: np.ndarray  # a number for each row, in any unit
    seconds: np.ndarray | None  # if it tells the date: since 1970, as the local clock shows it
    origin: float = 0.0  # what the ticks are counted from

    def at(self, rows: np.ndarray) -> Clock:
        return replace(self, ticks=self.ticks[rows], seconds=None if self.seconds is None else self.seconds[rows])

    def followed_by(self, later: Clock) -> Clock:
        """The rows of both clocks, which have one origin."""
        seconds = None if self.seconds is None or later.seconds is None else np.append(self.seconds, later.seconds)
        return replace(self, ticks=np.append(self.ticks, later.ticks), seconds=seconds)


class Placed(NamedTuple):
    """Rows on an even grid."""

    values: np.ndarray  # points by channels
    points: np.ndarray  # the point of each row
    order: np.ndarray  # the rows in time order
    seconds: np.ndarray | None = None  # of each point
    step: float | None = None  # the usual seconds between two


def find_clock(frame: pl.DataFrame) -> Clock | None:
    """The first column of dates, or else of numbers that is named as a time or counts steadily from the left."""
    # A date that never changes, such as the start of a query's range, is tried last.
    for column in sorted(frame, key=lambda column: column.head(1000).n_unique() == 1):
        if holds_dates(column):
            return read_clock(column)
    for place, column in enumerate(frame):
        if column.dtype.is_numeric() and _tells_time(column, is_first=place == 0):
            return read_clock(column)
    return None


def read_clock(column: pl.Series, counts_days: bool | None = None) -> Clock:
    """The times in a column of dates or of numbers.

    Whether numbers count days, as a spreadsheet's do, is told from their steps, unless `counts_days` says.
    """
    dates = parse_times(column)
    if dates is None and (days := parse_day_numbers(column)) is not None:
        if counts_days is None and _steps_like_days(column):
            tell(f"{column.name!r} is read as a spreadsheet's dates, as its steps are a round part of a day.")
            counts_days = True
        if counts_days:
            dates = days.dt.round("1s")
    if dates is None and not column.dtype.is_numeric():
        raise InputError(f"{column.name!r} holds no times. Name a column of dates or of numbers.")
    ticks = column if dates is None else dates.dt.epoch("us")
    is_unknown = ~ticks.cast(pl.Float64).is_finite().fill_null(False)
    if is_unknown.any():
        row = is_unknown.arg_true()[0] + 1
        raise InputError(f"Row {row} has no time in {ticks.name!r}. Fill it in or remove the row.")
    since_first = ticks - ticks.min()  # in whole numbers still, as a float cannot hold all of an epoch's digits
    seconds = None
    if dates is not None:
        seconds = to_seconds(_local(column, dates)).to_numpy()
    elif holds_epochs(column):
        seconds = to_seconds(column).to_numpy()
    return Clock(column.name, since_first.cast(pl.Float64).to_numpy(), seconds, float(ticks.to_numpy().min()))


def _steps_like_days(numbers: pl.Series) -> bool:
    """A number such as 45,292.5 could count seconds too. Only a count of days goes in steps such as 1/288."""
    steps = np.diff(np.unique(numbers.drop_nulls().to_numpy()))
    return bool(len(steps) and np.isclose(np.median(steps) * DAY, ROUND_STEPS, rtol=STEP_ROUNDING).any())


def _local(column: pl.Series, in_utc: pl.Series) -> pl.Series:
    """The times without their zone. People and jobs keep to the local clock when summer time begins."""
    if column.dtype == pl.Datetime:
        return column.dt.replace_time_zone(None)
    if column.dtype == pl.String and column.head(1).str.contains(OFFSET).any():
        local = parse_times(column.str.replace(OFFSET, "${1}"))
        return in_utc if local is None else local
    return in_utc


def _tells_time(column: pl.Series, is_first: bool) -> bool:
    if role(column.name) == "time":
        return True
    if role(column.name) == "clock" and holds_epochs(column):
        return True
    steps = np.diff(column.cast(pl.Float64).drop_nulls().to_numpy())
    if len(steps) < 2:  # one step is always even
        return False
    if role(column.name) != "clock":
        return is_first and _is_steady(steps)

    # `t` may be a temperature, and `time` a duration. A clock runs one way, or would run steadily if it were sorted.
    share_one_way = max((steps >= 0).mean(), (steps <= 0).mean())
    if share_one_way > NEARLY_ALL:
        return True
    sorted_steps = np.diff(np.unique(column.drop_nulls().to_numpy()).astype(float))
    return len(sorted_steps) >= MOSTLY_DISTINCT * len(steps) and _is_steady(sorted_steps)


def _is_steady(steps: np.ndarray) -> bool:
    """Whether nearly all steps are about the same, and lead somewhere."""
    usual = np.median(steps)
    if usual == 0:
        return False
    is_even = abs(steps - usual) <= JITTER * abs(usual)
    progress = steps.sum() / usual
    return bool(is_even.mean() > NEARLY_ALL and progress > LEAST_PROGRESS * len(steps))


def place_rows(clock: Clock, values: np.ndarray, others: Sequence[pl.Series], are_symbols: bool) -> Placed:
    """Put the rows of `values` on a grid. The `others` are columns that may show the rows to be of several series."""
    order = np.argsort(clock.ticks, kind="stable")
    ticks = clock.ticks[order]
    values = values[order]
    steps = np.diff(ticks)
    value_changes = (np.nan_to_num(np.diff(values, axis=0)) != 0).any(axis=1)
    clashes = (steps == 0) & value_changes
    if not are_symbols:
        for column in others:
            _require_one_series(clock.name, ticks, clashes, column.gather(order))
    if (np.diff(clock.ticks) < 0).any():
        tell(f"The rows are not in order of {clock.name!r}. They are sorted, and positions count in time order.")

    is_timed = not are_symbols  # symbols are events: only their order matters
    if is_timed and len(steps) and (clashes.sum() > MOST_CLASHES * len(values) or not steps.any()):
        tell(f"Many rows share a time in {clock.name!r}, so the rows are taken as evenly spaced.")
        is_timed = False
    moves = _moves(steps, clock.name) if is_timed and len(steps) else np.ones(len(steps), int)

    points = np.append(0, np.cumsum(moves))
    on_grid = np.column_stack([_mean_by_point(channel, points) for channel in values.T])
    placed = Placed(on_grid, points[np.argsort(order)], order)
    if not is_timed or clock.seconds is None:
        return placed
    seconds = clock.seconds[order]
    step = float(np.median(np.diff(seconds)[steps > 0])) if len(steps) else 0.0
    return placed._replace(seconds=np.interp(np.arange(len(on_grid)), points, seconds), step=step if step > 0 else None)


def _require_one_series(clock_name: str, ticks: np.ndarray, clashes: np.ndarray, column: pl.Series) -> None:
    """Refuse rows, which are in time order, if `column` tells several series apart, as a host's name does."""
    if column.dtype.is_nested() or not 1 < column.n_unique() <= len(column) / 2:
        return
    groups = column.cast(pl.String).rank("dense").fill_null(0).to_numpy()
    differs = groups[1:] != groups[:-1]
    share_times = clashes.sum() > MOST_CLASHES * len(ticks) and differs[clashes].mean() > 0.5
    if share_times or (not PART_OF_TIME.search(column.name) and _take_turns(ticks, groups)):
        raise InputError(
            f"Rows take turns in {clock_name!r} and differ in {column.name!r}, so this is several series. "
            f"Give that column as {argument('by')} to scan them as a fleet."
        )


def _take_turns(ticks: np.ndarray, groups: np.ndarray) -> bool:
    """Whether each group of rows keeps an even pace of its own, with the rows of others in between."""
    rows = np.argsort(groups, kind="stable")
    is_within = np.diff(groups[rows]) == 0
    steps = np.diff(ticks[rows])[is_within]
    own = pl.DataFrame({"group": groups[rows][1:][is_within], "step": steps})
    usual = own.select(pl.col("step").median().over("group")).to_series().to_numpy()
    is_even = (usual > 0) & (abs(steps - usual) <= JITTER * usual)
    passes_another = np.diff(rows)[is_within] > 1
    return bool(is_even.mean() > MOSTLY_EVEN and (is_even & passes_another).mean() > INTERLEAVED)


def _moves(steps: np.ndarray, clock_name: str) -> np.ndarray:
    """How many points each step in time moves on: none for a repeated time, several across a gap."""
    usual = np.median(steps[steps > 0])
    whole_steps = np.maximum(np.rint(steps / usual), 1)
    moves = np.where(steps > 0, whole_steps, 0)

    if repeats := int((moves == 0).sum()):
        tell(f"{repeats:,} rows repeat a time in {clock_name!r}. Values at one time are averaged.")
    gaps = moves[moves > 1]
    if len(gaps):
        missing = int(gaps.sum()) - len(gaps)
        tell(
            f"{clock_name!r} has {len(gaps):,} gaps, of {missing:,} steps in all. "
            "Short gaps are bridged, and long ones are skipped."
        )
    # One stray date must not fill the memory. So the gaps together get about as many points as there are rows.
    longest_gap = len(steps) // max(len(gaps), 1) + 1
    return np.minimum(moves, longest_gap + 1).astype(int)


def _mean_by_point(channel: np.ndarray, points: np.ndarray) -> np.ndarray:
    """NaN at a point that has no value."""
    is_known = ~np.isnan(channel)
    totals = np.bincount(points, np.where(is_known, channel, 0))
    counts = np.bincount(points, is_known)
    with np.errstate(invalid="ignore"):
        return totals / counts
