"""What one channel usually does: its level or its calendar, its noise, and how it goes on from point to point.

Positive values with skewed noise, such as latencies, are judged in logarithms if that makes the noise more even.
"""

from dataclasses import dataclass, replace
from math import inf, log
from typing import NamedTuple

import numpy as np

from ringfence.series.calendar import Calendar, Outlook, learn_calendar
from ringfence.series.forecast import Forecaster, learn_forecaster, least_squares
from ringfence.series.quantiles import quantile, quantiles
from ringfence.series.reference import SPREAD_QUANTILES
from ringfence.series.shape import has_shape

USUAL_QUANTILES = (0.025, 0.975)  # what reasons call usual
RESOLUTION = 0.01  # of the spread: a smaller difference is no alarm, however regular the history is
ROUNDING = 1e-12  # of a channel's size: the resolution of one that never varies
LEAST_CHANGES = 6  # a channel must have changed so often for its least step to be its grain, and not a fault
GRAINS = 2.5  # counts that are mostly 0 or 1 reach 2 by chance, so an alarm is so many steps past the ordinary
MOST_STIRRING = 0.2  # of the points are away from the median in a channel that mostly rests
LEAST_BURSTS = 8  # so many times it must have stirred for that to be its way, and not a fault
BURST_RATE = 0.001  # the chance that one passes the limit; it is low, as so few bursts give their size only roughly

SKEW_QUANTILES = (0.05, 0.5, 0.95)
SKEWED = 1.8  # times as far above the median as below it: such noise multiplies, as a latency's does
LOWEST_SHARE = 0.01  # of a positive channel's lowest usual value: what 0 counts as in logarithms

# To tell whether it wanders, a channel is compared with itself 1/48 and 1/3 of its length later.
NEAR = 48
FAR = 3
WANDERING = 1.8  # times as different when far: a random walk has 4, and a channel that keeps to a level has 1
MOST_SWINGS = 6  # a channel that comes back more often is a slow wave

PLAIN_MARGIN = 2.0  # a forecast without the calendar excuses a point only if it is so many times nearer
LEAST_NOISE = 0.3  # of the mean noise; the quietest hours are not taken to be quieter than this


class Reading(NamedTuple):
    """A channel beside what was expected of it. All are on the habit's own scale, which may be logarithmic."""

    departure: np.ndarray  # the value less the expected one
    expected: np.ndarray
    noise: np.ndarray  # how noisy the channel is at that level, against its mean noise
    unrest: np.ndarray  # at least 1: how much worse than usual the calendar has done in the last days
    step: np.ndarray  # the change in the departure since the point before
    error: np.ndarray  # how far the value is from what would have come, had nothing surprised the forecast
    surprise: np.ndarray  # the size of that, but only where something begins


@dataclass(frozen=True)
class Habit:
    floor: float | None  # if given, the channel is judged in logarithms, and is taken to be at least this
    centre: float
    calendar: Calendar | None
    resolution: float  # the least departure that means anything
    grain: float  # the step between its values, if it has one
    burst: float  # how far one that mostly rests goes by chance, when it stirs
    lowest: float  # 0 for a channel that is never below it
    wanders: bool = False  # whether it has no level that it comes back to
    has_shape: bool = False  # whether it has one that no calendar accounts for, which windows can compare
    forecaster: Forecaster | None = None
    plain_forecaster: Forecaster | None = None  # beside a calendar, one that goes by the values alone
    noise_line: tuple[float, float] = (0.0, 1.0)  # the slope and the constant of the noise against the expected value
    usual: tuple[float, float] = (0.0, 0.0)  # the range of most departures, at the mean noise
    highest: float = inf  # of its history, faults aside
    highest_expected: float = inf

    @property
    def least_alarm(self) -> float:
        """How far past the ordinary a single point must be."""
        return max(self.resolution, GRAINS * self.grain, self.burst)

    def after(self, values: np.ndarray, seconds: np.ndarray) -> Habit:
        """This habit, once the whole days in `values` have passed."""
        if self.calendar is None:
            return self
        return replace(self, calendar=self.calendar.after(_scaled(values, self.floor), seconds))

    def read(self, values: np.ndarray, seconds: np.ndarray | None) -> Reading:
        """A new series. It must have `seconds` if there is a calendar."""
        scaled = _scaled(values, self.floor)
        if self.calendar is None or seconds is None:
            return self.beside(scaled, Outlook.flat(self.centre, len(values)))
        return self.beside(scaled, self.calendar.outlook(scaled, seconds))

    def beside(self, scaled: np.ndarray, outlook: Outlook) -> Reading:
        expected, unrest = outlook
        departure = np.where(np.isfinite(scaled), scaled - expected, np.nan)
        if self.forecaster is None:
            surprise = error = np.full(len(scaled), np.nan)
        else:
            surprise, error = self.forecaster.errors(scaled - expected)
        if self.plain_forecaster is not None:
            # A profile has rough edges of its own. A point that follows smoothly from the last ones is no surprise.
            surprise = np.minimum(surprise, PLAIN_MARGIN * self.plain_forecaster.errors(scaled).surprise)
        step = np.diff(departure, prepend=np.nan)
        return Reading(departure, expected, self.noise(expected), unrest, step, error, surprise)

    def noise(self, expected: np.ndarray) -> np.ndarray:
        slope, constant = self.noise_line
        return np.maximum(slope * expected + constant, LEAST_NOISE)

    def usual_range(self, reading: Reading) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and the highest usual value at each point, in the channel's own units."""
        low, high = (reading.expected + side * reading.noise for side in self.usual)
        # The noise is only a model, and may reach past all that was ever seen. A level that has risen since may too.
        high = np.minimum(high, self.highest + (reading.expected - self.highest_expected).clip(0))
        return self.in_own_units(low.clip(self.lowest)), self.in_own_units(high.clip(self.lowest))

    def in_own_units(self, scaled: np.ndarray) -> np.ndarray:
        return scaled if self.floor is None else np.exp(scaled)


class Learned(NamedTuple):
    habit: Habit
    history: Reading  # of all the points, faults included, each without the help of its own day


def learn_habit(
    values: np.ndarray, is_fault: np.ndarray, seconds: np.ndarray | None, step: float | None
) -> Learned | None:
    """The habit of the points that are no faults; None if there are none."""
    sound = np.where(is_fault & np.isfinite(values), np.nan, values)
    known = sound[np.isfinite(sound)]
    if not len(known):
        return None
    habit, outlook = _learn_level(sound, None, seconds, step)
    lowest = quantile(known, SPREAD_QUANTILES[0])
    if lowest > 0 and (skew := _skew(sound - outlook.expected)) > SKEWED:
        in_logarithms, its_outlook = _learn_level(sound, LOWEST_SHARE * lowest, seconds, step)
        if _skew(_scaled(sound, in_logarithms.floor) - its_outlook.expected) < np.sqrt(skew):
            habit, outlook = in_logarithms, its_outlook

    expected = outlook.expected
    scaled = _scaled(sound, habit.floor)
    habit = _with_forecast(habit, scaled, expected)
    sizes = (scaled - expected) / habit.noise(expected)
    low, high = quantiles(sizes[np.isfinite(sizes)], USUAL_QUANTILES)
    habit = replace(habit, usual=(low, high), highest=float(np.nanmax(scaled)), highest_expected=float(expected.max()))
    return Learned(habit, habit.beside(_scaled(values, habit.floor), outlook))


def _scaled(values: np.ndarray, floor: float | None) -> np.ndarray:
    return values if floor is None else np.log(np.maximum(values, floor))


def _learn_level(
    values: np.ndarray, floor: float | None, seconds: np.ndarray | None, step: float | None
) -> tuple[Habit, Outlook]:
    """A habit that knows only what to expect, and what it expects of each point."""
    scaled = _scaled(values, floor)
    known = scaled[np.isfinite(scaled)]
    low, centre, high = quantiles(known, [SPREAD_QUANTILES[0], 0.5, SPREAD_QUANTILES[1]])
    resolution = max(RESOLUTION * (high - low), ROUNDING * abs(centre)) or ROUNDING
    learned = None if seconds is None or step is None else learn_calendar(scaled, seconds, step)
    calendar, outlook = learned or (None, Outlook.flat(centre, len(values)))
    grain = _grain(known)
    lowest = 0.0 if floor is None and known.min() >= 0 else -np.inf
    return Habit(floor, centre, calendar, resolution, grain, _burst(known - centre, grain), lowest), outlook


def _grain(known: np.ndarray) -> float:
    """The least step between one value and the next, which is 1 for a count."""
    steps = abs(np.diff(known))
    steps = steps[steps > 0]
    return float(steps.min()) if len(steps) >= LEAST_CHANGES else 0.0


def _burst(departure: np.ndarray, grain: float) -> float:
    """The sizes of a resting channel's bursts are taken to be exponential, as its quantiles hardly see them."""
    stirs = departure != 0
    bursts = int((stirs[1:] & ~stirs[:-1]).sum())
    if bursts < LEAST_BURSTS or stirs.mean() > MOST_STIRRING:
        return 0.0
    mean_size = (quantile(abs(departure[stirs]), 0.5) - grain) / log(2)
    return mean_size * log(bursts / BURST_RATE)


def _skew(departure: np.ndarray) -> float:
    """How many times further the departures reach on one side of their median than on the other."""
    low, middle, high = quantiles(departure[np.isfinite(departure)], SKEW_QUANTILES)
    shorter, longer = sorted([middle - low, high - middle])
    return float(longer / shorter) if shorter else 1.0


def _with_forecast(habit: Habit, scaled: np.ndarray, expected: np.ndarray) -> Habit:
    departure = scaled - expected
    wanders = habit.calendar is None and _wanders(departure[np.isfinite(departure)])
    forecaster = learn_forecaster(departure, wanders)
    is_shaped = habit.calendar is None and has_shape(departure)
    habit = replace(habit, wanders=wanders, has_shape=is_shaped, forecaster=forecaster)
    if forecaster is None or habit.calendar is None:
        return habit
    habit = replace(habit, plain_forecaster=learn_forecaster(scaled, wanders=False))

    # Most metrics are noisier when they are busy.
    errors = np.minimum(forecaster.errors(departure).surprise, forecaster.believable)
    is_known = np.isfinite(errors)
    if not errors[is_known].any():
        return habit
    relative_errors = errors / errors[is_known].mean()
    (slope,), constant = least_squares(np.column_stack([expected, relative_errors]), is_known)
    return replace(habit, noise_line=(float(slope), constant))


def _wanders(known: np.ndarray) -> bool:
    """Whether points that are far apart differ much more than near ones do."""
    if len(known) < NEAR:
        return False

    def difference(parts: int) -> float:
        # Several distances are tried, as one alone could fall in with a period.
        lags = np.unique(np.linspace(len(known) / parts / 2, len(known) / parts, 5).astype(int).clip(1))
        stride = len(known) // 2000 + 1
        return max(quantile(abs(known[lag::stride] - known[:-lag:stride]), 0.5) for lag in lags)

    return difference(FAR) > WANDERING * difference(NEAR) and _swings(known) <= MOST_SWINGS


def _swings(known: np.ndarray) -> int:
    """How often a channel goes from its lower quartile to its upper one, or back, with its noise averaged out."""
    means = known[: len(known) // NEAR * NEAR].reshape(NEAR, -1).mean(axis=1)
    low, high = quantiles(means, [0.25, 0.75])
    is_high = means[(means <= low) | (means >= high)] >= high
    return int((is_high[1:] != is_high[:-1]).sum())
