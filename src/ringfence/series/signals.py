"""The views that set a channel beside what was expected of it: its forecast, its calendar or its usual level."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ringfence.series.habit import Habit, Reading
from ringfence.series.sliding import sliding_sum

WIDTHS = (12, 48, 192)  # points over which a departure is averaged, as a mild one shows only when it lasts
LEAST_WINDOWS = 30  # a width is used if the history holds so many windows end to end
MOST_WEIGHT = 2.0  # times the usual departure: no point counts for more in an average, so that a spike cannot lift it
MOST_UNREST = 3.0  # that a forecast allows for: after days of trouble, a sharp surprise is still one
LEAST_KNOWN = 0.75  # of an average's points must be there

FORECAST, STEP = "forecast", "step"
CALENDAR, USUAL = "calendar", "usual"
STUCK = "stuck"
SILENCE = "silence"
RELATION = "relation"


class Sight(NamedTuple):
    """What tells one of these views from another."""

    name: str
    length: int
    channel: int


class Signal(NamedTuple):
    """What a view says of each point, in its own unit. Both arrays have signs, and NaN where it says nothing."""

    sight: Sight
    scores: np.ndarray
    departure: np.ndarray  # an event lasts as long as this stays far to the same side
    resolution: float  # the least score that means anything


def level_signals(habit: Habit, reading: Reading, channel: int, history: int) -> Iterator[Signal]:
    """The views of one channel, for a `history` of so many points."""
    if habit.forecaster is not None:
        # Allowing in full for noise and unrest would bury incidents in the busy hours, where they matter most.
        surprise = reading.surprise / np.sqrt(reading.noise * np.minimum(reading.unrest, MOST_UNREST))
        yield Signal(Sight(FORECAST, 1, channel), surprise, reading.error, habit.least_alarm)
    if habit.wanders:  # it has no usual level, and this view needs no run of points before it
        yield Signal(Sight(STEP, 1, channel), reading.step, reading.step, habit.least_alarm)
        return

    departure = reading.departure / (reading.noise * reading.unrest)
    name = USUAL if habit.calendar is None else CALENDAR
    yield Signal(Sight(name, 1, channel), departure, departure, habit.least_alarm)
    if habit.has_shape:  # its windows see the level
        return
    low, high = habit.usual
    most = max(MOST_WEIGHT * max(-low, high), habit.resolution, habit.grain)
    bounded = departure.clip(-most, most)
    for width in WIDTHS:
        if width * LEAST_WINDOWS <= history:
            yield averaged(Sight(name, width, channel), bounded, habit.resolution)


def averaged(sight: Sight, departure: np.ndarray, resolution: float) -> Signal:
    return Signal(sight, centred_mean(departure, sight.length), departure, resolution)


def centred_mean(values: np.ndarray, width: int) -> np.ndarray:
    """The mean of the `width` points around each, or of the nearest such run; NaN where too few of them are known."""
    if len(values) < width:
        return np.full(len(values), np.nan)
    is_known = ~np.isnan(values)
    # Missing points count as usual ones, so that a mean of fewer points is no noisier.
    means = sliding_sum(np.where(is_known, values, 0), width) / width
    if not is_known.all():
        means[sliding_sum(is_known, width) < LEAST_KNOWN * width] = np.nan
    return np.concatenate([np.full(width // 2, means[0]), means, np.full((width - 1) // 2, means[-1])])
