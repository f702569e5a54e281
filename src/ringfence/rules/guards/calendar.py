"""The weekdays and hours at which rows happen."""

import logging
from math import log10
from typing import Annotated

import msgspec
import numpy as np
import polars as pl

from ringfence._support.runs import runs
from ringfence.data.times import DAY, HOUR, to_seconds
from ringfence.rules.guards.relations import Share
from ringfence.rules.guards.view import Lookup, View, accounts
from ringfence.rules.text import spell_name

log = logging.getLogger(__name__)

WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


class Clock(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A `column` of times. One row cannot show whether 03/04 has the month first, so the baseline has settled it.

    For a database, `ticks` is how much the column rises in a second, with dates counting seconds; None if its
    spelling is one that databases do not share.
    """

    column: str
    month_first: bool = False
    ticks: Annotated[int, msgspec.Meta(ge=1)] | None = None

    def seconds(self, times: pl.Series) -> np.ndarray:
        if self.month_first and times.dtype == pl.String:
            times = times.str.replace(r"^\s*(\d{1,2})([-/.])(\d{1,2})([-/.])", "${3}${2}${1}${4}")
        return to_seconds(times, cell_by_cell=True).to_numpy()


def weekdays_and_hours(seconds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Weekdays count from 1 for Monday. The stroke of midnight is how a mere date looks, so it has no hour."""
    with np.errstate(invalid="ignore"):
        days, since_midnight = np.divmod(seconds, DAY)
        weekdays = (days + 3) % 7 + 1  # Day 0 was a Thursday.
        hours = np.where(since_midnight == 0, np.nan, since_midnight // HOUR)
    return weekdays, hours


class Calendar(msgspec.Struct, frozen=True, tag="calendar", tag_field="kind", forbid_unknown_fields=True):
    """Rows happen on these `weekdays`, in these `hours` of the day. A row without a time passes.

    >>> print(Calendar(Clock("posted"), (1, 2, 3, 4, 5), tuple(range(7, 19))))
    posted is on Monday to Friday, from 07:00 to 18:59
    """

    clock: Clock
    weekdays: tuple[Annotated[int, msgspec.Meta(ge=1, le=7)], ...]
    hours: tuple[Annotated[int, msgspec.Meta(ge=0, le=23)], ...]
    breached: Share = 1e-3

    @property
    def numbers(self) -> tuple[str, ...]:
        return ()

    @property
    def in_short(self) -> tuple[str, str]:
        """Who allows what, as a finding says it."""
        return "the calendar", f"only times {self._when()}"

    def broken(self, view: View) -> np.ndarray:
        if not view.has(self.clock.column):
            if view.frame is not None:
                log.warning(f"The rows have no column {self.clock.column!r}, so their weekdays and hours go unchecked.")
            return np.zeros(len(view.matrix), bool)
        weekday, hour = weekdays_and_hours(self._seconds(view))
        is_closed_day = ~np.isin(weekday, self.weekdays) & ~np.isnan(weekday)
        is_closed_hour = ~np.isin(hour, self.hours) & ~np.isnan(hour)
        return is_closed_day | is_closed_hour

    def accounts(self, view: View) -> pl.DataFrame:
        times = pl.from_epoch(pl.Series(self._seconds(view)).cast(pl.Int64, strict=False), "s")
        value = times.dt.to_string("%A %H:%M").str.strip_suffix(" 00:00").fill_null("out of range")
        rest = f"; nearly all the baseline's rows are {self._when()}"
        return accounts(self.clock.column, value, self.in_short, rest, -log10(self.breached))

    def allowing(self, view: View) -> tuple[Calendar, Lookup | None]:
        weekday, hour = weekdays_and_hours(self._seconds(view))
        weekdays = np.union1d(self.weekdays, weekday[~np.isnan(weekday)]).astype(int)
        hours = np.union1d(self.hours, hour[~np.isnan(hour)]).astype(int)
        return msgspec.structs.replace(self, weekdays=tuple(weekdays.tolist()), hours=tuple(hours.tolist())), None

    def _seconds(self, view: View) -> np.ndarray:
        return self.clock.seconds(view.column(self.clock.column))

    def _when(self) -> str:
        parts = []
        if len(set(self.weekdays)) < len(WEEKDAYS):
            days = (" to ".join(WEEKDAYS[day - 1] for day in dict.fromkeys(run)) for run in _runs(self.weekdays))
            parts.append(f"on {' or '.join(days)}")
        if len(set(self.hours)) < 24:
            parts.append(" or ".join(f"from {first:02}:00 to {last:02}:59" for first, last in _runs(self.hours)))
        return ", ".join(parts) or "at any time"

    def __str__(self) -> str:
        return f"{spell_name(self.clock.column)} is {self._when()}"


def _runs(members: tuple[int, ...]) -> list[tuple[int, int]]:
    """The first and the last of each run of consecutive weekdays or hours."""
    return runs(np.isin(np.arange(24), members))
