"""One series as it arrives: its latest rows, and which of its events have been told."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from ringfence.data.times import DAY
from ringfence.series.clock import Clock, place_rows
from ringfence.series.explain import explain
from ringfence.series.grid import Series
from ringfence.series.judge import Judge, Verdict
from ringfence.series.notes import gathering_notes
from ringfence.series.runs import LEAST_SILENCE
from ringfence.series.signals import SILENCE

# The rows kept, in the judge's leads. The scores of the last lead may still change, and the one before bears on them.
KEPT_LEADS = 2


class Outcome(NamedTuple):
    """What came of some rows."""

    events: pl.DataFrame | None  # the new ones
    late_rows: int  # these came too late to be judged


class Track:
    """Scans the latest rows whenever more come, and gives each event once, as soon as it passes the threshold."""

    def __init__(self, judge: Judge, false_alarm_rate: float) -> None:
        self._judge = judge
        self._rate = false_alarm_rate
        self._clock: Clock | None = None
        self._values = np.zeros((0, len(judge.sources[0].channels)))
        self._times = pl.Series(dtype=pl.String)
        self._told_until: dict[tuple[int | None, bool], float] = {}  # by channel, and apart for its silences
        self._unfinished_days: list[tuple[np.ndarray, np.ndarray]] = []  # their seconds and values
        self._archived_until = -np.inf
        self._looked_at = -np.inf  # when silence was last looked for
        self._is_awaited = False

    @property
    def last_seen(self) -> float | None:
        """The seconds of the latest row, if it has a date."""
        if self._clock is None or self._clock.seconds is None:
            return None
        return float(self._clock.seconds[-1])

    def begin(self, clock: Clock, time: pl.Series) -> None:
        """Count any silence from this time. The first real row takes its place."""
        self._clock = clock
        self._values = np.full((1, self._values.shape[1]), np.nan)
        self._times = time.cast(pl.String)
        self._is_awaited = True

    def add(self, clock: Clock, values: np.ndarray, times: pl.Series) -> Outcome:
        """Take in some rows. The `clock` must count from the same origin each time."""
        if self._is_awaited:  # the row that stood in for the first is dropped
            self._clock = None
            self._values = self._values[:0]
            self._times = self._times[:0]
            self._is_awaited = False
        earlier = len(self._values)
        most_kept = KEPT_LEADS * self._judge.lead
        is_timely = np.full(len(values), True)
        if self._clock is not None and earlier >= most_kept:  # what came before the rows that are kept is forgotten
            is_timely = clock.ticks >= self._clock.ticks[0]

        clock = clock.at(is_timely)
        self._clock = clock if self._clock is None else self._clock.followed_by(clock)
        self._values = np.concatenate([self._values, values[is_timely]])
        self._times = pl.concat([self._times, times.filter(is_timely).cast(pl.String)])
        self._keep(np.argsort(self._clock.ticks, kind="stable"))
        count = len(self._values)

        series = self._series()
        series.require_pace(self._judge.step)
        events = self._new_events(series, first_new=series.sorted_points[min(earlier, count - 1)])
        self._pass_days(series)
        self._keep(np.arange(count)[-most_kept:])
        return Outcome(events, late_rows=int((~is_timely).sum()))

    def wait(self, now: float) -> pl.DataFrame | None:
        """Any silence that has become an event by `now`, which is in the rows' own seconds."""
        step = self._judge.step
        if step is None or self.last_seen is None:
            return None
        if now < max(self.last_seen + LEAST_SILENCE * step, self._looked_at + step):
            return None
        self._looked_at = now
        series = self._series()
        return self._new_events(series.until(now, step), first_new=len(series))

    def _keep(self, rows: np.ndarray) -> None:
        """Keep only these rows, in this order."""
        assert self._clock is not None
        self._clock = self._clock.at(rows)
        self._values = self._values[rows]
        self._times = self._times[rows]

    def _series(self) -> Series:
        assert self._clock is not None
        with gathering_notes():  # the same gaps would be reported with every new row
            placed = place_rows(self._clock, self._values, [], are_symbols=False)
        channels = self._judge.sources[0].channels
        return Series(placed.values, channels, None, placed.points, self._times, placed.seconds, placed.step)

    def _new_events(self, series: Series, first_new: int) -> pl.DataFrame | None:
        assert self._clock is not None
        verdict = self._judge.verdict(series, self._rate)
        # The oldest rows have lost what led up to them, and were judged while they had it.
        recent = verdict.spans[verdict.spans["end"] > first_new - self._judge.lead]
        if not len(recent):
            return None
        moments = series.seconds
        if moments is None:
            moments = np.interp(np.arange(len(series)), series.sorted_points, self._clock.ticks)
        recent = recent[np.argsort(recent["start"])]
        is_news = np.array([self._is_news(span, verdict, moments) for span in recent])
        if not is_news.any():
            return None
        return explain(verdict._replace(spans=recent[is_news]), None, series, self._judge)

    def _is_news(self, span: np.void, verdict: Verdict, moments: np.ndarray) -> bool:
        """Whether any channel's part in a span is more than an event going on. All are noted as told."""
        alarms = verdict.alarms[(verdict.alarms["start"] < span["end"]) & (verdict.alarms["end"] > span["start"])]
        lull = self._judge.habits.same_event if self._judge.habits else 0
        is_news = False
        seen = set()
        for part in np.sort(alarms, order="start") if len(alarms) else [span]:
            view = verdict.views[part["view"]]
            subject = (view.channel, view.name == SILENCE)
            told_until = self._told_until.get(subject, -np.inf)
            before = moments[max(part["start"] - 1 - max(lull, part["window"]), 0)]
            # A channel's later alarms in the span only go on from its first.
            is_news |= subject not in seen and before > told_until
            seen.add(subject)
            self._told_until[subject] = max(told_until, moments[part["end"] - 1])
        return bool(is_news)

    def _pass_days(self, series: Series) -> None:
        """Let the calendars' levels follow the days that have ended, as few rows are kept."""
        if series.seconds is None or not self._judge.has_calendar:
            return
        is_new = series.seconds > self._archived_until
        if not is_new.any():
            return
        self._archived_until = float(series.seconds.max())
        self._unfinished_days.append((series.seconds[is_new], series.values[is_new]))
        midnight = self._archived_until // DAY * DAY
        if self._unfinished_days[0][0][0] >= midnight:
            return
        seconds, values = map(np.concatenate, zip(*self._unfinished_days, strict=True))
        has_ended = seconds < midnight
        self._judge = self._judge.after(replace(series, values=values[has_ended], seconds=seconds[has_ended]))
        self._unfinished_days = [(seconds[~has_ended], values[~has_ended])]
