"""The weekdays and hours that a baseline is long enough to rule out.

The rarest ones are closed, as long as they hold only a small share of the rows. An hour on each side stays open.
"""

import numpy as np
import polars as pl

from ringfence.data.times import DAY
from ringfence.fitting.timeline import Timeline
from ringfence.network.traffic import ticks_of
from ringfence.rules.guards import Calendar
from ringfence.rules.guards.calendar import Clock, weekdays_and_hours

# In this many days, each weekday has had about three chances to bring a row.
_FEWEST_DAYS = 20
_FEWEST_ROWS = 500
_FEWEST_HOURS = 4  # Rows that all bear one time of day are stamped by a batch job, which may move.
# This share of the open days must have rows. Twelve ends of months would leave a weekday out by chance.
_BUSY_SHARE = 0.6


def clock_of(rows: pl.DataFrame, timeline: Timeline | None) -> Clock | None:
    """The timeline's clock, if it tells dates. `rows` are the timeline's own."""
    if not (timeline and timeline.column and timeline.has_dates):
        return None
    times = rows[timeline.column]
    clocks = (Clock(times.name, month_first, _ticks(times)) for month_first in (False, True))
    return max(clocks, key=lambda clock: (clock.seconds(times) == timeline.times).sum())


def _ticks(times: pl.Series) -> int | None:
    if times.dtype.is_numeric():
        return ticks_of(times)
    return 1 if times.dtype.is_temporal() or times.cast(pl.String).str.contains(r"^\d{4}-\d\d-\d\d").all() else None


def find_calendar(clock: Clock, seconds: np.ndarray, share: float) -> list[Calendar]:
    """It flags at most this `share` of the rows. None where rows come at all times."""
    days = np.unique(seconds // DAY)
    span = np.ptp(np.quantile(seconds, [0.001, 0.999])) / DAY
    if len(seconds) < _FEWEST_ROWS or span < _FEWEST_DAYS:
        return []
    weekday, hour = weekdays_and_hours(seconds)
    weekdays = _in_use(weekday, range(1, 8), share * len(seconds))
    if len(days) < _BUSY_SHARE * span * len(weekdays) / 7:
        weekdays = set(range(1, 8))
    is_shut = ~np.isin(weekday, [*weekdays])

    hours = _in_use(hour[~is_shut], range(24), share * len(seconds) - is_shut.sum())
    # An hour on each side is left open, for summer time and for a late evening.
    hours = (
        {(each + shift) % 24 for each in hours for shift in (-1, 0, 1)}
        if len(hours) >= _FEWEST_HOURS
        else set(range(24))
    )
    is_shut |= ~np.isin(hour, [*hours]) & ~np.isnan(hour)
    if len(weekdays) == 7 and len(hours) == 24:
        return []
    breached = float(f"{(is_shut.sum() + 0.5) / len(seconds):.2g}")
    return [Calendar(clock, tuple(sorted(weekdays)), tuple(sorted(hours)), breached)]


def _in_use(values: np.ndarray, possible: range, most_rows: float) -> set[int]:
    """All but the rarest, which together have at most so many rows."""
    counts = np.array([(values == each).sum() for each in possible])
    rarest_first = np.argsort(counts, kind="stable")
    return {possible[at] for at in rarest_first[counts[rarest_first].cumsum() > most_rows]}
