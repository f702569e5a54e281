"""A frame's timestamps: which column holds them, and where they put each row on an even grid."""

import logging
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from ringfence.data.names import role
from ringfence.data.times import parse_times
from ringfence.errors import InputError

log = logging.getLogger(__name__)

NEARLY_ALL = 0.95  # of a clock's steps are in order, or even; real logs have some gaps and late rows
MOSTLY_DISTINCT = 0.9  # of a shuffled clock's ticks; a measurement in even steps repeats its values far more
JITTER = 0.4  # of the usual step; below a half, an uneven step still rounds to one point
LEAST_PROGRESS = 0.5  # of its steps' worth that a clock must get ahead, which a counter that wraps round does not
MOST_CLASHES = 0.25  # of the rows may repeat a time with another value; with more, the times are too coarse to use


@dataclass(frozen=True)
class Clock:
    name: str
    ticks: np.ndarray  # a number for each row, in any unit


class Placed(NamedTuple):
    """Rows on an even grid."""

    values: np.ndarray  # points by channels
    points: np.ndarray  # the point of each row
    order: np.ndarray  # the rows in time order


def find_clock(frame: pl.DataFrame) -> Clock | None:
    """The first column of dates, or else of numbers that is named as a time or counts steadily from the left."""
    # A date that never changes, such as the start of a query's range, is tried last.
    for column in sorted(frame, key=lambda column: column.head(1000).n_unique() == 1):
        dates = parse_times(column)
        if dates is not None:
            return _clock(dates.dt.epoch("us"))
    for place, column in enumerate(frame):
        if column.dtype.is_numeric() and _tells_time(column, is_first=place == 0):
            return _clock(column)
    return None


def _tells_time(column: pl.Series, is_first: bool) -> bool:
    if role(column.name) == "time":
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
    usual = np.median(steps)
    if usual == 0:
        return False
    is_even = abs(steps - usual) <= JITTER * abs(usual)
    progress = steps.sum() / usual
    return bool(is_even.mean() > NEARLY_ALL and progress > LEAST_PROGRESS * len(steps))


def _clock(ticks: pl.Series) -> Clock:
    is_unknown = ~ticks.cast(pl.Float64).is_finite().fill_null(False)
    if is_unknown.any():
        row = is_unknown.arg_true()[0] + 1
        raise InputError(f"Row {row} has no time in {ticks.name!r}. Fill it in or remove the row.")
    since_first = ticks - ticks.min()  # in whole numbers still, as a float cannot hold all of an epoch's digits
    return Clock(ticks.name, since_first.cast(pl.Float64).to_numpy())


def place_rows(clock: Clock, values: np.ndarray, unused: pl.DataFrame, are_symbols: bool) -> Placed:
    """Put the rows of `values` on a grid. The `unused` columns may show that the rows are of several series."""
    if (np.diff(clock.ticks) < 0).any():
        log.warning(f"The rows are not in order of {clock.name!r}. They are sorted, and positions count in time order.")
    order = np.argsort(clock.ticks, kind="stable")
    values = values[order]
    steps = np.diff(clock.ticks[order])
    value_changes = (np.nan_to_num(np.diff(values, axis=0)) != 0).any(axis=1)
    clashes = (steps == 0) & value_changes

    if are_symbols:  # symbols are events: only their order matters
        moves = np.ones(len(steps), int)
    elif clashes.sum() > MOST_CLASHES * len(values) or not steps.any():
        _refuse_several_series(clock.name, unused, order, clashes)
        log.warning(f"Many rows share a time in {clock.name!r}, so the rows are taken as evenly spaced.")
        moves = np.ones(len(steps), int)
    else:
        moves = _moves(steps, clock.name)

    points = np.append(0, np.cumsum(moves))
    on_grid = np.column_stack([_mean_by_point(channel, points) for channel in values.T])
    return Placed(on_grid, points[np.argsort(order)], order)


def _refuse_several_series(clock_name: str, unused: pl.DataFrame, order: np.ndarray, clashes: np.ndarray) -> None:
    """A column that differs in most of the rows that share a time, such as a host's name, tells series apart."""
    for column in unused:
        differs = column.gather(order[1:]) != column.gather(order[:-1])
        if differs.filter(clashes).sum() > clashes.sum() / 2:
            raise InputError(
                f"Rows share times in {clock_name!r} and differ in {column.name!r}, so this is several series. "
                "Give each its own column or file."
            )


def _moves(steps: np.ndarray, clock_name: str) -> np.ndarray:
    """How many points each step in time moves on: none for a repeated time, several across a gap."""
    usual = np.median(steps[steps > 0])
    whole_steps = np.maximum(np.rint(steps / usual), 1)
    moves = np.where(steps > 0, whole_steps, 0)

    if repeats := int((moves == 0).sum()):
        log.warning(f"{repeats:,} rows repeat a time in {clock_name!r}. Values at one time are averaged.")
    gaps = moves[moves > 1]
    if len(gaps):
        missing = int(gaps.sum()) - len(gaps)
        log.warning(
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
