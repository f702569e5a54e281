"""What happened in a span, as rules and in words. Every figure is measured on the points of the span itself."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ringfence.rules.condition import Condition
from ringfence.rules.text import describe, shortest_decimal, spell
from ringfence.series.features import FEATURES, extremes
from ringfence.series.habit import Habit, Reading
from ringfence.series.stretches import Match
from ringfence.series.wording import Statement, figure, figures

LIMIT_ROOM = 0.02  # of the normal range, by which a limit may move outward to be shown with few digits
ROUNDING = 1e-12  # of a limit's size: the room that a feature gets if it never varies
CLEAR_EXCESS = 2  # times a limit's room; a value that far out is still outside when both have been shortened
ONE_SIDED = 0.25  # a span that goes this share as far to the other side as well has swung

AT_THAT_TIME = "at that time of day"
SYMBOLS_SHOWN = 8  # few enough to compare by eye
SYMBOLS_BEFORE = 2  # of those, before the first difference, to show where it is


class BrokenRule(NamedTuple):
    feature: str
    value: float
    low: float
    high: float

    def as_row(self) -> dict[str, str | float]:
        allowed = describe(Condition(self.feature, (self.low, self.high)))
        return {"feature": self.feature, "value": self.value, "allowed": allowed}


def broken_rules(values: np.ndarray, normal: np.ndarray, decisive: str) -> list[BrokenRule]:
    """Each feature of `values` that no stretch of `normal` as long as they are has, the `decisive` one first."""
    broken = []
    for name in sorted(FEATURES, key=lambda name: name != decisive):
        seen = extremes(name, values, len(values))
        limits = extremes(name, normal, len(values))
        if seen is None or limits is None:
            continue
        value = seen[0]
        low, high = limits
        room = LIMIT_ROOM * (high - low) + ROUNDING * max(abs(low), abs(high))
        if max(low - value, value - high) > CLEAR_EXCESS * room:
            short_low = shortest_decimal(low - room, low, low)
            short_high = shortest_decimal(high, high + room, high)
            broken.append(BrokenRule(name, value, short_low, short_high))
    return broken


def rule_statement(rule: BrokenRule) -> Statement:
    excess = max(rule.low - rule.value, rule.value - rule.high)
    value = figure(rule.value, excess)
    what = f"averaged {value}" if rule.feature == "level" else f"had a {rule.feature} of {value}"
    return Statement(what, "usually", figures(rule.low, rule.high, excess), "over as many points")


def shape_statement(match: Match, within: slice) -> Statement:
    """The largest difference from the nearest normal stretch, `within` the part of the match that is in the span."""
    if match.nearest is None:
        return Statement("had an unusual shape")
    differences = abs(match.stretch - match.nearest)[within]
    worst = within.start + int(differences.argmax())
    here = figure(match.stretch[worst], differences.max())
    there = figure(match.nearest[worst], differences.max())
    return Statement("had an unusual shape", f"it has {here} where the nearest normal stretch has", there)


def level_statement(values: np.ndarray, reading: Reading, habit: Habit) -> Statement | None:
    """How `values` lie against what is usual at their time; None if that does not show what is odd about them."""
    expected = habit.in_own_units(reading.expected)
    lows, highs = habit.usual_range(reading)
    above = float((values - highs).max())
    below = float((lows - values).max())
    if habit.wanders or max(above, below) <= 0:
        return None
    when = "" if habit.calendar is None else AT_THAT_TIME
    gap = max(above, below)
    usual = figures(lows.min(), highs.max(), gap)
    if min(above, below) > ONE_SIDED * gap:
        return Statement(f"swung between {figures(values.min(), values.max(), gap, 'and')}", "usually", usual, when)

    verb, extreme = ("rose", values.max()) if above > below else ("fell", values.min())
    mean = float(values.mean())
    if figure(values.min(), gap) == figure(values.max(), gap):
        what = f"{verb} to {figure(mean, gap)}"
    else:
        what = f"{verb} as far as {figure(extreme, gap)} and averaged {figure(mean, gap)}"
    # Over many hours the usual range is wide, and only the means tell the two apart.
    if habit.calendar is not None and lows.min() <= mean <= highs.max():
        return Statement(what, "it usually averages", figure(expected.mean(), abs(mean - expected.mean())), when)
    return Statement(what, "usually", usual, when)


def mean_statement(values: np.ndarray, expected: np.ndarray, habit: Habit) -> Statement:
    """For values that are each usual, yet keep to one side of what is `expected`."""
    gap = abs(values.mean() - expected.mean())
    when = "" if habit.calendar is None else AT_THAT_TIME
    return Statement(f"averaged {figure(values.mean(), gap)}", "usually about", figure(expected.mean(), gap), when)


def jump_statement(value: float, foreseen: float, is_alone: bool) -> Statement:
    """For the `value` that surprised a forecast. It `is_alone` if its span has no other point."""
    gap = abs(value - foreseen)
    what = f"{'jumped' if value > foreseen else 'dropped'} to {figure(value, gap)}"
    return Statement(
        what if is_alone else f"{what} and was off course", "the points before led to", figure(foreseen, gap)
    )


def relation_statement(partner: str, value: float, implied: float) -> Statement:
    gap = abs(value - implied)
    lead = f"at worst it was {figure(value, gap)} where the other channels implied"
    return Statement(f"fell out of step with {partner}", lead, figure(implied, gap))


def symbols_statement(match: Match, symbols: Sequence[str]) -> Statement:
    """The symbols around the first difference from the nearest normal stretch."""
    if match.nearest is None:
        return Statement("had an unusual sequence")
    first_difference = int((match.stretch != match.nearest).argmax())
    start = max(first_difference - SYMBOLS_BEFORE, 0)

    def spelled(codes: np.ndarray) -> str:
        shown = codes[start : start + SYMBOLS_SHOWN]
        return " ".join(spell(symbols[int(code)]) if code >= 0 else "?" for code in shown)

    lead = f"it has {spelled(match.stretch)} where the nearest normal stretch has"
    return Statement("had an unusual sequence", lead, spelled(match.nearest))
