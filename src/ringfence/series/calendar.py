"""What a channel usually is at each time of day and week, and how its level moves from day to day.

A history of three days or more gets a calendar if that predicts its days better than none does. Each day is predicted
from the others, so that it cannot vouch for itself.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ringfence.data.times import DAY
from ringfence.series.medians import clipped_sums, medians, row_medians
from ringfence.series.quantiles import quantile, quantiles
from ringfence.series.sliding import padded, sliding_sum

WEEK = 7  # days
THURSDAY = 3  # the weekday of 1 January 1970, counted from Monday
LONGEST_STEP = 1.5 * DAY  # readings that are further apart have no weekday
MOST_SLOTS = 1440  # in a day; a schedule is seldom kept to less than a minute
MOST_DAYS = 20_000  # a history of more is a clock gone wrong, or has no use for the time of day

# The ways to sort the weekdays into kinds of day, plainest first, and the days that each kind needs in the history.
GROUPINGS = (
    (np.array([0, 0, 0, 0, 0, 0, 0]), 3),
    (np.array([0, 0, 0, 0, 0, 1, 1]), 2),
    (np.array([0, 1, 2, 3, 4, 5, 6]), 3),
)
WORTHWHILE = 0.95  # a finer calendar must cut the error to this share, which chance alone does not
LEVEL_DAYS = 5  # the level is the median of so many earlier days, so that an incident of two days does not move it
UNREST_DAYS = 3  # a change that has lasted for most of so many days is no news
USUAL_DAY = 0.75  # the quantile of the days' errors that is still usual
LEAST_FILLED = 0.25  # of the usual day's readings; a day with fewer says nothing of the level
ODD_HOURS = 0.15  # so much of a day, at either extreme, is pulled in, so that a daily outage leaves the level alone
EXTREME = 0.001  # this share of the values at either end is pulled in, so that no glitch decides a mean


class Slots(NamedTuple):
    """Where points lie in the calendar."""

    day: np.ndarray  # counted from 1970
    slot: np.ndarray  # within the day

    @classmethod
    def of(cls, seconds: np.ndarray, per_day: int) -> Slots:
        # A quarter of a slot is added, so that a reading that comes a little early stays in its own.
        since_1970 = np.floor(seconds * (per_day / DAY) + 0.25).astype(np.int64)
        return cls(*np.divmod(since_1970, per_day))


def weekday(day: np.ndarray) -> np.ndarray:
    return (day + THURSDAY) % WEEK


def slots_per_day(step: float) -> int:
    return int(np.clip(round(DAY / step), 1, MOST_SLOTS))


class Outlook(NamedTuple):
    """What to expect of each point."""

    expected: np.ndarray
    unrest: np.ndarray  # at least 1: how much further off than usual the days before were

    @classmethod
    def flat(cls, value: float, size: int) -> Outlook:
        return cls(np.full(size, value), np.ones(size))


class Days(NamedTuple):
    """What is kept of the days that have passed."""

    numbers: np.ndarray  # counted from 1970
    levels: np.ndarray  # how far each lay above the profile
    errors: np.ndarray  # and how far off what was expected of it

    def where(self, chosen: np.ndarray | slice) -> Days:
        return Days(*(part[chosen] for part in self))


@dataclass(frozen=True)
class Calendar:
    """A `profile` of weekdays by slots, which is raised or lowered by the level of the days before."""

    profile: np.ndarray
    is_proportional: bool  # whether a level is a share of the profile, and not an amount
    past: Days
    usual_error: float  # of a day

    def outlook(self, values: np.ndarray, seconds: np.ndarray) -> Outlook:
        """For a new series. Only the days before a point's own bear on it."""
        slots = Slots.of(seconds, self.profile.shape[1])
        _, by_day = self._go_through(values, slots)
        return _at_points(by_day, slots)

    def after(self, values: np.ndarray, seconds: np.ndarray) -> Calendar:
        """This calendar, once further whole days have passed."""
        days, _ = self._go_through(values, Slots.of(seconds, self.profile.shape[1]))
        new = days.where(~np.isnan(days.levels) & ~np.isin(days.numbers, self.past.numbers))
        return replace(self, past=Days(*map(np.append, self.past, new, strict=True)))

    def _go_through(self, values: np.ndarray, slots: Slots) -> tuple[Days, Outlook]:
        """The days of a series, and the outlook as a table of those days by slots."""
        numbers, table = _by_day(values, slots, self.profile.shape[1])
        usual = self.profile[weekday(numbers)]
        earlier = self.past.where(self.past.numbers < numbers[0])
        if len(earlier.numbers) < LEVEL_DAYS:
            earlier = self.past.where(slice(LEVEL_DAYS))
        # A series may begin late in a day that is known in full.
        same_day = self.past.where(self.past.numbers == numbers[0])

        levels = _levels(table, usual, self.is_proportional)
        levels[: len(same_day.levels)] = same_day.levels
        expected = _at_level(usual, _recent(levels, earlier.levels, LEVEL_DAYS), self.is_proportional)
        errors = np.where(np.isnan(levels), np.nan, _errors(table, expected))
        errors[: len(same_day.errors)] = same_day.errors
        return Days(numbers, levels, errors), Outlook(expected, self.unrest(errors, earlier.errors))

    def unrest(self, errors: np.ndarray, earlier: np.ndarray) -> np.ndarray:
        """After a lasting change, the profile fits badly. That is told at first, and then borne with."""
        if not self.usual_error:
            return np.ones(len(errors))
        return np.maximum(_recent(errors, earlier, UNREST_DAYS) / self.usual_error, 1)


def _at_points(by_day: Outlook, slots: Slots) -> Outlook:
    _, row = np.unique(slots.day, return_inverse=True)
    return Outlook(by_day.expected[row, slots.slot], by_day.unrest[row])


def learn_calendar(values: np.ndarray, seconds: np.ndarray, step: float) -> tuple[Calendar, Outlook] | None:
    """The plainest calendar that helps, and what it expects of each point when that point's day is left out."""
    is_known = np.isfinite(values)
    if step > LONGEST_STEP or not is_known.any():
        return None
    per_day = slots_per_day(step)
    slots = Slots.of(seconds, per_day)
    low, high = quantiles(values[is_known], [EXTREME, 1 - EXTREME])
    days, table = _by_day(np.where(is_known, values.clip(low, high), np.nan), slots, per_day)
    if not GROUPINGS[0][1] <= len(days) <= MOST_DAYS:
        return None

    is_proportional = bool(low >= 0 and high > 0)
    least_error = np.inf
    best = None
    for kinds, least_days in GROUPINGS:
        day_counts = np.bincount(kinds[weekday(days[np.isfinite(table).any(axis=1)])])
        if day_counts[day_counts > 0].min() < least_days:
            continue
        calendar, held_out = _fit(table, days, kinds, is_proportional)
        error = _mean_size(table - held_out.expected)
        if error < WORTHWHILE * least_error:
            least_error = error
            best = calendar, held_out
    if best is None:
        return None
    # A trend or a random walk also differs from hour to hour. Only what comes round again counts for a calendar.
    calendar, held_out = best
    if _roughness(table - held_out.expected) >= WORTHWHILE * _roughness(table):
        return None
    return calendar, _at_points(held_out, slots)


def _roughness(table: np.ndarray) -> float:
    """The mean distance of the cells from a smooth line through them."""
    return _mean_size(table - _smoothed(table))


def _mean_size(differences: np.ndarray) -> float:
    return float(abs(differences[~np.isnan(differences)]).mean())


def _smoothed(table: np.ndarray) -> np.ndarray:
    """The mean of the day around each cell, or of the week if a day has few slots."""
    width = table.shape[1] * (1 if table.shape[1] >= WEEK else WEEK)
    is_known = np.isfinite(table)

    def around(cells: np.ndarray) -> np.ndarray:
        return sliding_sum(padded(cells.ravel(), width // 2, (width - 1) // 2), width).reshape(table.shape)

    return around(np.where(is_known, table, 0)) / np.maximum(around(is_known), 1)


def _fit(table: np.ndarray, days: np.ndarray, kinds: np.ndarray, is_proportional: bool) -> tuple[Calendar, Outlook]:
    """The calendar of a table of days by slots, and what it expects of each day without that day's help."""
    # A trend would blur the profile, so a first profile serves only to take it out.
    rough, _ = _profiles(table, days, kinds)
    trend = _centred_levels(_levels(table, rough[weekday(days)], is_proportional))[:, None]
    steady = table / np.where(trend > -1, 1 + trend, np.nan) if is_proportional else table - trend
    profile, held_out = _profiles(steady, days, kinds)
    levels = _levels(table, profile[weekday(days)], is_proportional)
    is_known = ~np.isnan(levels)

    # The first days of all stand in for those before them.
    expected = _at_level(held_out, _recent(levels, levels[is_known][:LEVEL_DAYS], LEVEL_DAYS), is_proportional)
    errors = np.where(is_known, _errors(table, expected), np.nan)
    past = Days(days, levels, errors).where(is_known)
    usual_error = quantile(past.errors, USUAL_DAY) if is_known.any() else 0.0
    calendar = Calendar(profile, is_proportional, past, usual_error)
    return calendar, Outlook(expected, calendar.unrest(errors, np.zeros(0)))


def _by_day(values: np.ndarray, slots: Slots, per_day: int) -> tuple[np.ndarray, np.ndarray]:
    """The days that have points, and a table of their mean value in each slot."""
    days, row = np.unique(slots.day, return_inverse=True)
    is_known = np.isfinite(values)
    cells = (row * per_day + slots.slot)[is_known]
    size = len(days) * per_day
    with np.errstate(invalid="ignore"):
        means = np.bincount(cells, values[is_known], size) / np.bincount(cells, minlength=size)
    return days, means.reshape(-1, per_day)


def _profiles(table: np.ndarray, days: np.ndarray, kinds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The median day for each weekday, and for each day the median of the others of its kind."""
    every_day, held_out = medians(table)
    profile = np.tile(every_day, (WEEK, 1))
    if np.isnan(held_out).any():  # a slot that no other day has readings in takes the median of all cells
        overall = np.nanmedian(table) if np.isfinite(table).any() else 0.0
        profile[np.isnan(profile)] = overall
        held_out[np.isnan(held_out)] = overall
    if not kinds.any():  # all days are of one kind
        return profile, held_out

    kind_of_day = kinds[weekday(days)]
    for kind in set(kind_of_day.tolist()):
        rows = kind_of_day == kind
        median, others = medians(table[rows])
        # Where a kind of day has no readings, all days stand in for it.
        profile[kinds == kind] = np.where(np.isnan(median), profile[kinds == kind], median)
        held_out[rows] = np.where(np.isnan(others), held_out[rows], others)
    return profile, held_out


def _levels(table: np.ndarray, usual: np.ndarray, is_proportional: bool) -> np.ndarray:
    """How far each day lies above its `usual` values; NaN for a day that has too few readings to tell."""
    is_known = np.isfinite(table)
    filled = is_known.sum(axis=1)
    surplus = clipped_sums(table - usual, ODD_HOURS)
    base = np.where(is_known, usual, 0).sum(axis=1) if is_proportional else filled
    can_tell = (base > 0) & (filled >= LEAST_FILLED * quantile(filled, 0.5))
    return np.divide(surplus, base, out=np.full(len(table), np.nan), where=can_tell)


def _errors(table: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """The median distance of each day from what was `expected`, which a short incident does not move."""
    return row_medians(abs(table - expected))


def _recent(by_day: np.ndarray, earlier: np.ndarray, count: int) -> np.ndarray:
    """For each day, the median of the last `count` known values before it. `earlier` ones come before them all."""
    is_known = ~np.isnan(by_day)
    known = np.concatenate([np.resize(earlier[-count:], count), by_day[is_known]])
    known_before = np.cumsum(is_known) - is_known
    return row_medians(known[known_before[:, None] + np.arange(count)])


def _centred_levels(levels: np.ndarray) -> np.ndarray:
    """For each day, the median level of the days around it."""
    ahead = LEVEL_DAYS // 2 + 1
    known = levels[~np.isnan(levels)]
    if not len(known):
        return np.zeros(len(levels))
    extended = np.append(levels, np.resize(known[-LEVEL_DAYS:], ahead))
    return _recent(extended, known[:LEVEL_DAYS], LEVEL_DAYS)[ahead:]


def _at_level(usual: np.ndarray, level: np.ndarray, is_proportional: bool) -> np.ndarray:
    """A table of days by slots at the `level` of each day."""
    return usual * (1 + level[:, None]) if is_proportional else usual + level[:, None]
