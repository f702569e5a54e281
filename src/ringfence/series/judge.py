"""All the views of one history together: the windows and, by default, the habits beside them.

Start here. A *view* is one way of looking at a channel, and gives each point a score.

- The *habits* (`habits.py`) set each point beside what a forecast, a calendar or the usual level expects of it.
- The *windows* (`views.py`, `scoring.py`) set each stretch beside the other stretches of the history. By default, only
  channels with a shape that no calendar explains get them.

Scores are brought to one unit, in which 1 is the limit at the usual false-alarm rate, and a point's score is its
highest. Each view also offers *spans*. Those above the threshold are *alarms*, and alarms that belong together make one
*event*, which `explain.py` puts in words.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ringfence.series.counters import is_counter, rises
from ringfence.series.events import merged
from ringfence.series.gaps import ALWAYS_BRIDGED, BREAK, join
from ringfence.series.grid import Series, joined_seconds
from ringfence.series.habit import Reading
from ringfence.series.habits import Course, Findings, Habits, learn_habits
from ringfence.series.reference import Reference
from ringfence.series.scoring import Panel
from ringfence.series.signals import SILENCE, STUCK, WIDTHS, Sight
from ringfence.series.spans import SPAN, distinct
from ringfence.series.tails import USUAL_RATE, tempered
from ringfence.series.views import View, views_beside_habits

EXACT_SPANS = 3  # on a long series, how many spans are made exact when no number is asked for; each costs a search
LEAST_LEAD = 2 * max(WIDTHS)  # points before a series that bear on its scores, if no window is longer


class Verdict(NamedTuple):
    """What all the views say of one series. A span numbers its view by its place in `views`."""

    scores: np.ndarray  # of each point; NaN where no view has one
    threshold: float
    spans: np.ndarray  # one for each event, highest first
    alarms: np.ndarray  # the habits' own spans above the threshold, of which an event may have several
    views: Sequence[View | Sight]
    values: np.ndarray  # the series as it was judged: a counter by its rises
    readings: dict[int, Reading]


@dataclass(frozen=True)
class Judge:
    sources: Sequence[Series]  # the history
    panel: Panel
    habits: Habits | None = None
    counters: tuple[int, ...] = ()  # the channels that only count up
    is_fault: np.ndarray | None = None  # points by channels: what the habits set aside in the history
    own_findings: Findings | None = None  # what the habits say of a series that is its own history

    @classmethod
    def of_windows(cls, sources: Sequence[Series], clean: bool, hop: int, views: Callable[[Reference], list]) -> Judge:
        """With no habits, and only the `views` that are asked for."""
        reference = Reference(join([series.values for series in sources]), clean, sources[0].symbols)
        return cls(sources, Panel(reference, views(reference), hop))

    @classmethod
    def with_habits(cls, sources: Sequence[Series], clean: bool, hop: int, k: int | None) -> Judge | None:
        """The habits come first. The faults that they find are kept from the windows, which would take them as normal.

        None if the history is too short to show any habit.
        """
        reported = join([series.values for series in sources])
        counters = tuple(number for number, channel in enumerate(reported.T) if is_counter(channel))
        course = _course(reported, joined_seconds(sources), counters)
        habits, findings, is_fault = learn_habits(course, sources[0].step)
        if all(sight.name in (STUCK, SILENCE) for sight in habits.tails):
            return None
        for_windows = habits.without_spikes(course.values, findings.readings)
        reference = Reference(np.where(is_fault & (reported != BREAK), np.nan, for_windows), clean)
        panel = Panel(reference, views_beside_habits(reference, habits.channels, k), hop)
        return cls(sources, panel, habits, counters, is_fault, None if clean else findings)

    @property
    def is_trained(self) -> bool:
        """Whether the history is another series than the one that is judged."""
        return self.panel.reference.clean

    @property
    def is_calibrated(self) -> bool:
        return self.habits is not None or any(self.panel.calibrations)

    @property
    def has_calendar(self) -> bool:
        return self.habits is not None and any(habit.calendar for habit in self.habits.channels.values())

    @property
    def history(self) -> np.ndarray:
        """The sources joined, with each counter as its rises."""
        return _course(join([series.values for series in self.sources]), None, self.counters).values

    @property
    def step(self) -> float | None:
        """The seconds between two points of the history, if it has dates."""
        return self.sources[0].step

    @property
    def lead(self) -> int:
        """How many points before a series bear on its scores."""
        return max([LEAST_LEAD, *(view.length for view in self.panel.views)])

    def threshold(self, false_alarm_rate: float) -> float:
        if self.habits is None:
            return self.panel.threshold(false_alarm_rate)
        thresholds = [self.habits.threshold(false_alarm_rate)]
        if any(self.panel.calibrations):
            thresholds.append(float(self._beside_habits(np.array(self.panel.threshold(false_alarm_rate)))))
        return max(thresholds)

    def verdict(self, series: Series | None, false_alarm_rate: float, top: int | None = None) -> Verdict:
        """With None, the history itself is judged. Spans under the threshold make up the number `top`."""
        if self.habits is None:
            return self._verdict_of_windows(series, false_alarm_rate, top)
        if series is None:
            assert self.own_findings is not None
            values = self.history
            findings = self.own_findings
            by_windows, window_spans = self.panel.score(None, EXACT_SPANS)
        else:
            course, skip = self._carried_on(series)
            values = course.values[skip:]
            readings = self.habits.read(course)
            findings = self.habits.findings(self.habits.signals(course, readings), readings, len(course.values), skip)
            for_windows = self.habits.without_spikes(course.values, readings)
            by_windows, window_spans = self.panel.score(for_windows, EXACT_SPANS, skip)

        threshold = self.threshold(false_alarm_rate)
        scores = np.fmax(findings.scores, self._beside_habits(by_windows))
        window_spans["score"] = self._beside_habits(window_spans["score"])
        window_spans["view"] += len(findings.sights)
        views: list[View | Sight] = [*findings.sights, *self.panel.views]

        as_events = partial(merged, gap=self.habits.same_event, is_restless=findings.is_restless)
        is_alarm = findings.spans["score"] > threshold
        alarms = findings.spans[is_alarm]
        events = as_events(alarms)
        # A forecast is surprised only when an event begins, yet all its points are anomalous.
        for start, end in events[["start", "end"]].tolist():
            np.fmax(scores[start:end], np.nextafter(threshold, np.inf), out=scores[start:end])

        candidates = np.concatenate([events, findings.spans[~is_alarm], window_spans])
        spans = _ranked_spans(candidates, len(scores), threshold, top, as_events)
        return Verdict(scores, threshold, spans, alarms, views, values, findings.readings)

    def _verdict_of_windows(self, series: Series | None, false_alarm_rate: float, top: int | None) -> Verdict:
        scores, candidates = self.panel.score(None if series is None else series.values, top or EXACT_SPANS)
        threshold = self.threshold(false_alarm_rate)
        spans = distinct(candidates, len(scores), threshold, least=top or 0)
        values = self.panel.reference.values if series is None else series.values
        return Verdict(scores, threshold, spans, np.zeros(0, SPAN), self.panel.views, values, {})

    def after(self, series: Series) -> Judge:
        """This judge, once the whole days of `series` have passed and moved the calendars' levels."""
        if self.habits is None or series.seconds is None:
            return self
        values = _course(series.values, None, self.counters).values
        channels = {
            number: habit.after(values[:, number], series.seconds) for number, habit in self.habits.channels.items()
        }
        return replace(self, habits=replace(self.habits, channels=channels))

    def _beside_habits(self, scores: np.ndarray) -> np.ndarray:
        """The windows' scores in the habits' unit."""
        return tempered(scores / self.panel.threshold(USUAL_RATE))

    def _carried_on(self, series: Series) -> tuple[Course, int]:
        """The series after the end of the history that it follows, if any, and how many points were put before it."""
        for source in self.sources:
            if series.seconds is None or source.seconds is None or source.step is None:
                continue
            missed = round((series.seconds[0] - source.seconds[-1]) / source.step) - 1
            if 0 <= missed <= ALWAYS_BRIDGED:
                gap = np.full((missed, len(series.channels)), np.nan)
                gap_seconds = source.seconds[-1] + source.step * np.arange(1, missed + 1)
                reported = np.concatenate([source.values[-self.lead :], gap, series.values])
                seconds = np.concatenate([source.seconds[-self.lead :], gap_seconds, series.seconds])
                return _course(reported, seconds, self.counters), len(reported) - len(series)
        return _course(series.values, series.seconds, self.counters), 0


def _ranked_spans(
    candidates: np.ndarray, size: int, threshold: float, top: int | None, as_events: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """One span for each event in a series of `size` points, highest first, and lower ones to make up the `top`."""
    # Spans of windows may yet join the events beside them, so there must be as many to spare as there are alarms.
    least = top + int((candidates["score"] > threshold).sum()) if top else 0
    spans = distinct(candidates, size, threshold, least)
    is_alarm = spans["score"] > threshold
    spans = np.concatenate([as_events(spans[is_alarm]), spans[~is_alarm]])
    return spans[np.argsort(-spans["score"], kind="stable")]


def _course(reported: np.ndarray, seconds: np.ndarray | None, counters: Sequence[int]) -> Course:
    values = reported.copy()
    for number in counters:
        values[:, number] = np.where(reported[:, number] == BREAK, BREAK, rises(reported[:, number]))
    return Course(values, reported, seconds)
