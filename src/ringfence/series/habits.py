"""The habits of all channels, and the limit of each of their views, learned from a history that may hold faults.

What passes a limit in the history is set aside, and all is learned again. A fault that recurs is still a fault, unless
it is a *routine*, which comes many times at even intervals. One that comes at the same time on most days is simply
part of the calendar.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from math import log
from typing import NamedTuple

import numpy as np

from ringfence.series.events import merged, signal_spans, sizes
from ringfence.series.forecast import LAGS
from ringfence.series.habit import Habit, Reading, learn_habit
from ringfence.series.relations import Relation, learn_relations
from ringfence.series.runs import LEAST_SILENCE, LEAST_STUCK, Schedule, silent_lengths, stuck_lengths, too_long
from ringfence.series.signals import (
    CALENDAR,
    FORECAST,
    RELATION,
    SILENCE,
    STUCK,
    USUAL,
    Sight,
    Signal,
    averaged,
    level_signals,
)
from ringfence.series.spans import SPAN
from ringfence.series.tails import BLOCKS, Tail, tail_of_averages, tail_of_points, tempered

LEAST_SCORES = BLOCKS  # that a view must have in the history, to be given a limit
LONGEST_FAULT = 0.3  # of the history; what lasts longer is how things now are
MOST_FAULTY = 0.5  # of the history may be set aside; past that, nothing is
ROUTINE_COUNT = 12  # so many surprises at even intervals are a job that runs, and no faults
ROUTINE_JITTER = 0.1  # of the usual interval, by which an even one may differ
ROUTINE_SHARE = 0.7  # of the intervals are even; a real fault among them breaks some
ROUTINE_MARGIN = 1.5  # a leap that is so many times as high as the routine's is still an alarm
QUIET_POWER = 3  # under its limit, a slow view says less than a forecast or a window does, so its score falls faster
EDGE_SCORE = 0.5  # the least that a forecast scores at the edge of its ordinary errors
CLEAR_DEPARTURE = 1.25  # times the usual departure: an event lasts at least while it stays this far out

# Alarms with no more than a lull between them are one event.
LULL_SECONDS = 1800
LONGEST_LULL = 60  # points, however short a step is
UNTIMED_LULL = LAGS  # points, where there are no dates: as far as a forecast looks back


class Course(NamedTuple):
    """One series, or several joined, as the habits take it. The arrays are points by channels."""

    values: np.ndarray  # with each counter as its rises
    reported: np.ndarray  # as given, which shows where nothing was
    seconds: np.ndarray | None


class Findings(NamedTuple):
    """What the habits say of a series, in units of each view's limit."""

    scores: np.ndarray  # the highest at each point; NaN where no view has one
    spans: np.ndarray  # of every view, which they number by its place in `sights`
    sights: list[Sight]
    readings: dict[int, Reading]  # by channel
    is_restless: list[np.ndarray]  # for each forecast, the points at which it is further off than at most others


@dataclass(frozen=True)
class Habits:
    channels: dict[int, Habit]  # less those that have no values
    relations: dict[int, Relation]
    schedule: Schedule | None
    history: int  # how many points they were learned from
    tails: dict[Sight, Tail] = field(default_factory=dict)

    @property
    def same_event(self) -> int:
        """How many points may lie between two alarms of one event."""
        if self.schedule is None:
            return UNTIMED_LULL
        return int(min(LONGEST_LULL, LULL_SECONDS / self.schedule.step))

    def threshold(self, false_alarm_rate: float) -> float:
        """The score at which every view keeps to the rate. It is 1 at the usual rate."""
        # A view whose limit is only its floor does not follow the rate.
        fitted = {sight: tail for sight, tail in self.tails.items() if tail.limit(0) > tail.least}
        scores = [self._scored(sight, np.array(tail.limit(false_alarm_rate))) for sight, tail in fitted.items()]
        return float(max(scores, default=1.0))

    def read(self, course: Course) -> dict[int, Reading]:
        """Each channel of a new series, beside what was expected of it."""
        return {number: habit.read(course.values[:, number], course.seconds) for number, habit in self.channels.items()}

    def without_spikes(self, values: np.ndarray, readings: dict[int, Reading]) -> np.ndarray:
        """The `values` as windows should see them. Where spikes are ordinary noise, they are cut down to its edge.

        A window would take the tallest for a fault. The forecast knows how tall they get, and still judges them.
        """
        values = values.copy()
        for number, noise in _spiky_noise(self.channels, self.tails).items():
            reading = readings[number]
            spikes = np.flatnonzero(reading.surprise > noise.edge)
            excess = np.copysign(reading.surprise[spikes] - noise.edge, reading.error[spikes])
            cut_down = reading.expected[spikes] + reading.departure[spikes] - excess
            values[spikes, number] = self.channels[number].in_own_units(cut_down)
        return values

    def findings(self, signals: Iterable[Signal], readings: dict[int, Reading], size: int, skip: int = 0) -> Findings:
        """For a series of `size` points. The first `skip` only lead up to the others, and are left out."""
        highest = np.full(size - skip, np.nan)
        spans = [np.zeros(0, SPAN)]
        sights: list[Sight] = []
        is_restless = []
        is_told = {number: np.full(size, False) for number in self.channels}  # by a narrower view's alarm
        for whole in signals:
            if whole.sight not in self.tails:
                continue
            told = is_told[whole.sight.channel]
            if whole.sight.length > 1 and told.any():  # an average would only blur the edges of such an event
                whole = averaged(whole.sight, np.where(told, 0, whole.departure), whole.resolution)
            signal = whole._replace(scores=whole.scores[skip:], departure=whole.departure[skip:])
            scores = self._scored(signal.sight, sizes(signal))
            np.fmax(highest, scores, out=highest)
            spans.append(signal_spans(signal, scores, self._highest_edge(signal.sight)))
            spans[-1]["view"] = len(sights)
            sights.append(signal.sight)
            if signal.sight.name == FORECAST:
                is_restless.append(signal.scores > max(self.tails[signal.sight].body, signal.resolution))
            for start, end in spans[-1][spans[-1]["score"] > 1][["start", "end"]].tolist():
                told[skip + start : skip + end] = True
        kept = {number: Reading(*(part[skip:] for part in reading)) for number, reading in readings.items()}
        return Findings(highest, np.concatenate(spans), sights, kept, is_restless)

    def signals(self, course: Course, readings: dict[int, Reading]) -> Iterator[Signal]:
        due = np.ones(len(course.values))
        if self.schedule is not None and course.seconds is not None:
            due = self.schedule.due(course.seconds)
        for number, habit in self.channels.items():
            yield from level_signals(habit, readings[number], number, self.history)
            stuck = stuck_lengths(course.values[:, number])
            yield Signal(Sight(STUCK, 1, number), np.where(stuck > 1, stuck, np.nan), stuck, LEAST_STUCK)
            silent = silent_lengths(course.reported[:, number], due)
            yield Signal(Sight(SILENCE, 1, number), np.where(silent * due > 0, silent, np.nan), silent, LEAST_SILENCE)
        if self.relations:
            departures = steady_departures(self.channels, readings)
            for number, relation in self.relations.items():
                apart = departures[:, number] - relation.implied(departures)
                apart /= readings[number].noise
                yield Signal(Sight(RELATION, 1, number), apart, abs(apart), self.channels[number].least_alarm)

    def _scored(self, sight: Sight, sizes: np.ndarray) -> np.ndarray:
        """A view's scores in the unit that all share, in which its limit is 1."""
        tail = self.tails[sight]
        scores = sizes / tail.limit()
        if sight.name != FORECAST:
            return tempered(np.minimum(scores, 1) ** (QUIET_POWER - 1) * scores)
        if not tail.edge or self.channels[sight.channel].has_shape:
            return scores
        # Under a heavy tail the limit is far out, and a rare error would score next to nothing.
        power = min(log(EDGE_SCORE) / log(tail.edge / tail.limit()), 1)
        return np.where(scores < 1, scores**power, scores)

    def _highest_edge(self, sight: Sight) -> float:
        """The departure at which a view's span goes on, however much higher its peak is."""
        habit = self.channels[sight.channel]
        if sight.name in (CALENDAR, USUAL):
            return max(CLEAR_DEPARTURE * max(-habit.usual[0], habit.usual[1]), habit.least_alarm)
        return self.tails[sight].limit() / 2 if sight.name == RELATION else np.inf


class History(NamedTuple):
    """What learning gives."""

    habits: Habits
    findings: Findings  # in the history itself
    is_fault: np.ndarray  # points by channels: what was set aside


def learn_habits(course: Course, step: float | None) -> History:
    """Learn, find the history's own faults, and learn again without them."""
    is_fault = np.full(course.values.shape, False)
    habits, findings = _learn(course, step, is_fault, routines={})
    alarms = findings.spans[findings.spans["score"] > 1]
    sights = [findings.sights[view] for view in alarms["view"]]
    routines = {}
    for number in habits.channels:
        is_own = [sight.channel == number and sight.name not in (SILENCE, RELATION) for sight in sights]
        events = merged(alarms[np.array(is_own, bool)], habits.same_event)
        if _is_routine(events["start"]):
            routines[number] = events["peak"]
            continue
        for start, end in events[["start", "end"]].tolist():
            is_fault[start:end, number] = end - start <= LONGEST_FAULT * len(is_fault)
    is_fault &= is_fault.sum(axis=0) <= MOST_FAULTY * np.isfinite(course.values).sum(axis=0)
    if routines or is_fault.any():
        habits, findings = _learn(course, step, is_fault, routines)
    return History(habits, findings, is_fault)


def _is_routine(starts: np.ndarray) -> bool:
    if len(starts) < ROUTINE_COUNT:
        return False
    intervals = np.diff(starts)
    usual = np.median(intervals)
    return bool((abs(intervals - usual) <= ROUTINE_JITTER * usual).mean() >= ROUTINE_SHARE)


def steady_departures(channels: dict[int, Habit], readings: dict[int, Reading]) -> np.ndarray:
    """Points by channels. Any two channels that wander seem related for a while, so those are NaN."""
    departures = np.full((len(next(iter(readings.values())).departure), max(channels) + 1), np.nan)
    for number, habit in channels.items():
        if not habit.wanders:
            departures[:, number] = readings[number].departure
    return departures


def _learn(
    course: Course, step: float | None, is_fault: np.ndarray, routines: dict[int, np.ndarray]
) -> tuple[Habits, Findings]:
    """`routines` has, for a channel, the points at which it is known to leap."""
    channels = {}
    readings = {}
    for number, values in enumerate(course.values.T):
        if learned := learn_habit(values, is_fault[:, number], course.seconds, step):
            channels[number], readings[number] = learned

    relations = {}
    if len(channels) > 1:
        relations = learn_relations(steady_departures(channels, readings)[~is_fault.any(axis=1)])
    schedule = None
    if channels and course.seconds is not None and step is not None:
        schedule = Schedule.of(course.seconds[np.isfinite(course.reported).any(axis=1)], step)

    habits = Habits(channels, relations, schedule, len(course.values))
    tails = {}
    signals = list(habits.signals(course, readings))
    for signal in signals:
        sight = signal.sight
        is_sound = ~(is_fault.any(axis=1) if sight.name == RELATION else is_fault[:, sight.channel])
        if tail := _tail(signal, is_sound, channels[sight.channel]):
            if sight.channel in routines:
                height = np.median(np.nan_to_num(abs(signal.scores[routines[sight.channel]])))
                tail = replace(tail, least=max(tail.least, ROUTINE_MARGIN * float(height)))
            tails[sight] = tail
    for number, noise in _spiky_noise(channels, tails).items():
        # The quantiles of a wave's values say nothing of the noise on top of it.
        usual = Sight(USUAL, 1, number)
        if usual in tails:
            tails[usual] = replace(tails[usual], least=max(tails[usual].least, tails[usual].edge + noise.limit()))
    habits = replace(habits, tails=tails)
    return habits, habits.findings(map(_without_past_silence, signals), readings, len(course.values))


def _spiky_noise(channels: dict[int, Habit], tails: dict[Sight, Tail]) -> dict[int, Tail]:
    """The forecast's tail for each channel that has a shape, and lone spikes as its ordinary noise."""
    return {
        sight.channel: tail
        for sight, tail in tails.items()
        if sight.name == FORECAST and tail.is_spiky and channels[sight.channel].has_shape
    }


def _without_past_silence(signal: Signal) -> Signal:
    """With no history to say when readings were due, a gap counts only if the series does not come back."""
    if signal.sight.name != SILENCE:
        return signal
    has_reading_after = np.logical_or.accumulate(signal.departure[::-1] == 0)[::-1]
    return signal._replace(scores=np.where(has_reading_after, np.nan, signal.scores))


def _tail(signal: Signal, is_sound: np.ndarray, habit: Habit) -> Tail | None:
    """None if the history says too little of this view."""
    if signal.sight.name in (STUCK, SILENCE):
        lengths = signal.departure[is_sound]
        mostly_rests = signal.sight.name == STUCK and lengths.max() > LONGEST_FAULT * len(lengths)
        return None if mostly_rests else Tail(too_long(lengths, signal.resolution))
    is_used = is_sound & ~np.isnan(signal.scores) & ~np.isnan(signal.departure)
    if is_used.sum() < LEAST_SCORES:
        return None
    if signal.sight.length == 1:
        # In a shape such as a heartbeat, large errors come with each beat, and are no noise.
        is_noise = signal.sight.name == FORECAST and not habit.has_shape
        return tail_of_points(signal.scores[is_used], signal.resolution, is_noise)
    return tail_of_averages(signal.scores[is_used], signal.departure[is_used], signal.sight.length, signal.resolution)
