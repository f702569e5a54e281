"""Runs that last too long: of one value, when a sensor is stuck, and of none, when a metric stops reporting."""

from dataclasses import dataclass

import numpy as np

from ringfence.data.times import DAY
from ringfence.series.calendar import LONGEST_STEP, WEEK, Slots, slots_per_day, weekday
from ringfence.series.quantiles import quantile

LEAST_STUCK = 24  # points; rounded readings that move slowly give fewer equal ones by chance
LEAST_SILENCE = 4.5  # points; a few readings are often dropped or late
TOO_LONG = 4  # times a run that the history shows to be ordinary
ORDINARY_QUANTILE = 0.98  # this share of the points lie in ordinary runs
ORDINARY_COUNT = 3  # a length is ordinary only if the history has so many runs of it

SCHEDULE_SLOT = 300  # seconds; opening hours are no finer
LEAST_DAYS = 2  # fewer show no schedule
LATEST_DAYS = 8 * WEEK  # a schedule is taken from so many days at the end of the history


def stuck_lengths(values: np.ndarray) -> np.ndarray:
    """For each point, how many in a row have its value; 0 if it is missing."""
    starts = np.flatnonzero(np.append(True, values[1:] != values[:-1]))
    lengths = np.diff(starts, append=len(values))
    return np.where(np.isfinite(values), np.repeat(lengths, lengths), 0.0)


def silent_lengths(values: np.ndarray, due: np.ndarray) -> np.ndarray:
    """For each missing point, how many readings were `due` in its gap; 0 for the others."""
    is_missing = np.isnan(values)
    gap = np.cumsum(~is_missing)
    return np.where(is_missing, np.bincount(gap, due * is_missing)[gap], 0.0)


def too_long(lengths: np.ndarray, least: float) -> float:
    """The length past which a run is a fault, from the `lengths` of the history's points."""
    is_first = np.append(True, lengths[1:] != lengths[:-1])
    longest = np.sort(np.append(lengths[is_first], np.zeros(ORDINARY_COUNT)))[-ORDINARY_COUNT]
    return max(TOO_LONG * float(min(quantile(lengths, ORDINARY_QUANTILE), longest)), least)


@dataclass(frozen=True)
class Schedule:
    """When a series reports, as weekdays by slots. Nights and weekends without readings are no silence."""

    is_open: np.ndarray
    step: float

    @classmethod
    def of(cls, seconds: np.ndarray, step: float) -> Schedule:
        """From the `seconds` at which there were readings."""
        per_day = slots_per_day(max(step, SCHEDULE_SLOT))
        if step > LONGEST_STEP or np.ptp(seconds) < LEAST_DAYS * DAY:
            return cls(np.full((WEEK, per_day), True), step)
        slots = Slots.of(seconds[seconds > seconds.max() - LATEST_DAYS * DAY], per_day)
        cells = slots.day * per_day + slots.slot
        seen = cells.min() + np.flatnonzero(np.bincount(cells - cells.min()))  # each once, in order

        def by_weekday(cells: np.ndarray) -> np.ndarray:
            day, slot = np.divmod(cells, per_day)
            return np.bincount(weekday(day) * per_day + slot, minlength=WEEK * per_day).reshape(WEEK, -1)

        reported = by_weekday(seen)
        passed = by_weekday(np.arange(seen[0], seen[-1] + 1))
        on_most_days = 2 * reported.sum(axis=0) > passed.sum(axis=0)
        # A slot is closed if it mostly was. A tie, or a weekday that was never seen, goes by the other days.
        return cls(np.where(2 * reported == passed, on_most_days, 2 * reported > passed), step)

    def due(self, seconds: np.ndarray) -> np.ndarray:
        """How many readings each point stands for. It is more than one in a long gap, which the grid shortens."""
        slots = Slots.of(seconds, self.is_open.shape[1])
        steps = np.rint(np.diff(seconds, prepend=seconds[0]) / self.step).clip(1)
        return steps * self.is_open[weekday(slots.day), slots.slot]
