"""The account of one span: which channels took part in it, what each did and when, and what normal looks like."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ringfence.series import reasons
from ringfence.series.events import merged
from ringfence.series.habit import Habit, Reading
from ringfence.series.habits import steady_departures
from ringfence.series.judge import Judge, Verdict
from ringfence.series.signals import FORECAST, RELATION, SILENCE, STEP, STUCK, Sight
from ringfence.series.stretches import Match, Matcher
from ringfence.series.views import View
from ringfence.series.wording import Clause, Statement, duration, figure, period, sentence

OWN_SHARE = 0.5  # of an event: if the channels' own views cover less, it is their relation that broke


@dataclass(frozen=True)
class Witness:
    """Tells of the spans of one `verdict`."""

    verdict: Verdict
    judge: Judge
    matcher: Matcher

    def account(self, span: np.void) -> dict[str, Any]:
        """The columns that say where and why a span stands out."""
        view = self.verdict.views[span["view"]]
        if isinstance(view, View):
            return self._by_window(span, view)
        parts = self._parts(span) or [span]
        view = self._sight(parts[0])
        reason = sentence([self._clause(part) for part in parts])
        if view.name == SILENCE:
            return self._columns(view, view.channel, reason)
        points = self.matcher.matched_points(span)
        habit = self._habit(view.channel)
        if habit.calendar is None:
            match = self.matcher.match(points, view.channel)
        else:
            expected = habit.in_own_units(self.verdict.readings[view.channel].expected)
            match = self.matcher.match_by_calendar(points, view.channel, expected)
        return self._columns(view, view.channel, reason, match, self._rules(span, view.channel, "level"))

    def _by_window(self, span: np.void, view: View) -> dict[str, Any]:
        series = self.matcher.series
        points = self.matcher.matched_points(span)
        # A view of all channels does not say which is at fault, so the one that is furthest from normal is taken.
        channels = range(len(series.channels)) if view.channel is None else [view.channel]
        match = max((self.matcher.match(points, channel) for channel in channels), key=lambda match: match.remoteness)

        rules = []
        if series.symbols is not None:
            statement = reasons.symbols_statement(match, series.symbols)
        elif rules := self._rules(span, match.channel, view.name):
            statement = reasons.rule_statement(rules[0])
        else:
            within = slice(max(span["start"] - points.start, 0), span["end"] - points.start)
            statement = reasons.shape_statement(match, within)
        clause = Clause(self._name(match.channel), self._when(self._with_rows(span)), statement)
        others = [self._clause(part) for part in self._parts(span) if self._sight(part).channel != match.channel]
        return self._columns(view, match.channel, sentence([clause, *others]), match, rules)

    def _columns(
        self,
        view: View | Sight,
        channel: int,
        reason: str,
        match: Match | None = None,
        rules: list[reasons.BrokenRule] | None = None,
    ) -> dict[str, Any]:
        return {
            "channel": self.matcher.series.channels[channel],
            "view": view.name,
            "window": view.length,
            **(self.matcher.place(match) if match else {}),
            "reason": reason,
            "rules": [rule.as_row() for rule in rules or ()],
        }

    def _rules(self, span: np.void, channel: int, decisive: str) -> list[reasons.BrokenRule]:
        points = self._with_rows(span)
        _, normal = self.matcher.around(points, channel)
        return reasons.broken_rules(self.verdict.values[points, channel], normal, decisive)

    def _parts(self, span: np.void) -> list[np.void]:
        """What each channel has to do with an event, highest first. A silence is a part of its own."""
        alarms = self.verdict.alarms
        alarms = alarms[(alarms["start"] < span["end"]) & (alarms["end"] > span["start"])]
        if span["score"] <= self.verdict.threshold or not len(alarms):
            return []
        sights = [self._sight(alarm) for alarm in alarms]
        channels = np.array([sight.channel for sight in sights])
        names = np.array([sight.name for sight in sights])
        length = span["end"] - span["start"]

        # A fault in one channel also breaks its relations, which would blame the others too.
        own = merged(alarms[names != RELATION], 0)
        if RELATION in names and (own["end"] - own["start"]).sum() < OWN_SHARE * length:
            return list(merged(alarms[names == RELATION], length))
        parts: list[np.void] = []
        for channel in np.unique(channels):
            parts += list(alarms[(channels == channel) & (names == SILENCE)])
            parts += list(merged(alarms[(channels == channel) & (names != SILENCE) & (names != RELATION)], length))
        return sorted(parts, key=lambda part: -part["score"])

    def _clause(self, part: np.void) -> Clause:
        sight = self._sight(part)
        if sight.name == SILENCE:
            name = self.matcher.series.channels[sight.channel]
            return Clause(name, self._when(slice(part["start"], part["end"])), Statement("reported nothing"))
        points = self._with_rows(part)
        return Clause(self._name(sight.channel), self._when(points), self._statement(sight, points, part["peak"]))

    def _statement(self, sight: Sight, points: slice, peak: int) -> Statement:
        channel = sight.channel
        habit = self._habit(channel)
        values = self.verdict.values[:, channel]
        reading = self.verdict.readings[channel]
        known = points.start + np.flatnonzero(np.isfinite(values[points]))
        if sight.name == RELATION:
            return self._out_of_step(channel, peak)
        if not len(known):
            return Statement("was unusual")
        if sight.name == STUCK and np.ptp(values[known]) == 0:
            return Statement(f"stuck at {figure(values[known[0]])}")
        level = reasons.level_statement(values[known], Reading(*(part[known] for part in reading)), habit)
        if level is not None:
            return level
        if sight.name in (FORECAST, STEP):
            error = reading.step if sight.name == STEP else reading.error
            foreseen = habit.in_own_units(reading.expected[peak] + reading.departure[peak] - error[peak])
            return reasons.jump_statement(values[peak], float(foreseen), is_alone=len(known) == 1)
        return reasons.mean_statement(values[known], habit.in_own_units(reading.expected[known]), habit)

    def _out_of_step(self, channel: int, peak: int) -> Statement:
        assert self.judge.habits is not None
        relation = self.judge.habits.relations[channel]
        at_peak = {number: Reading(*(part[[peak]] for part in each)) for number, each in self.verdict.readings.items()}
        departure = relation.implied(steady_departures(self.judge.habits.channels, at_peak))
        implied = self._habit(channel).in_own_units(at_peak[channel].expected + departure)
        return reasons.relation_statement(self._name(relation.partner), self.verdict.values[peak, channel], implied[0])

    def _sight(self, span: np.void) -> Sight:
        sight = self.verdict.views[span["view"]]
        assert isinstance(sight, Sight)
        return sight

    def _habit(self, channel: int) -> Habit:
        assert self.judge.habits is not None
        return self.judge.habits.channels[channel]

    def _name(self, channel: int) -> str:
        """A counter's figures are those of its rises, and its name says so."""
        name = self.matcher.series.channels[channel]
        if channel not in self.judge.counters:
            return name
        step = self.judge.step
        return f"{name} per {duration(step) if step else 'step'}"

    def _with_rows(self, span: np.void) -> slice:
        """A span's points from its first row to its last, as the table of spans gives them."""
        series = self.matcher.series
        first, end = series.positions([span["start"], span["end"]])
        if first == end:
            return slice(span["start"], span["end"])
        return slice(series.sorted_points[first], series.sorted_points[end - 1] + 1)

    def _when(self, points: slice) -> str:
        """In the series' own times, or else in positions."""
        series = self.matcher.series
        if series.seconds is not None:
            step = self.judge.step or series.step
            return period(series.seconds[points.start], series.seconds[points.stop - 1], step)
        first, end = series.positions([points.start, points.stop]).tolist()
        # A gap has no rows of its own, and is named by those on either side.
        first, last = sorted([min(first, len(series.points) - 1), max(end - 1, 0)])
        if series.times is None:
            return f"at point {first:,}" if first == last else f"from point {first:,} to {last:,}"
        times = series.time_text(slice(first, last + 1))
        return f"at {times[0]}" if first == last else f"from {times[0]} to {times[-1]}"
