"""Each rule in words, and each of its conditions drawn over the distribution of its column."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import polars as pl

from ringfence.data.schema import Feature, Schema
from ringfence.report.axis import Axis, bars
from ringfence.rules import RuleSet
from ringfence.rules.condition import Condition, Rule
from ringfence.rules.text import MOST_MEMBERS, allowed, describe, spell

MOST_CHARTS = 1200  # further conditions are given in words alone
_BINS = 50
_MOST_VALUES = 8  # of a category


@dataclass(frozen=True)
class _Spread:
    """One number in the sample: its axis, each row's bin, and the outlines of the allowed and the flagged rows."""

    axis: Axis
    ticks: list[tuple[float, str]]
    bins: np.ndarray
    tallest: int
    allowed: str
    flagged: str


class Ranges:
    """Draws conditions. Without a `sample`, there is only the range and the rule's typical value."""

    def __init__(self, rules: RuleSet, sample: pl.DataFrame | None) -> None:
        self.rules = rules
        self.sample = sample
        self.matrix = np.empty((0, len(rules.schema.features))) if sample is None else rules.schema.encode(sample)
        self.first = np.empty(0, int) if sample is None else rules.boxes.first_rule(self.matrix)
        self._columns = {name: index for index, name in enumerate(rules.schema.names)}
        self._spread = cache(self._find_spread)
        self._charts = 0
        self.bounds = bounds(rules)

    def conditions(self, number: int) -> list[dict[str, Any]]:
        """The conditions of a rule, which has its most telling ones first; or with 0, of the envelope."""
        return [self._condition(condition, number) for condition in self.rules.readable_groups[number]]

    def _condition(self, condition: Condition, number: int) -> dict[str, Any]:
        column = self._columns[condition.feature]
        feature = self.rules.schema.features[column]
        view: dict[str, Any] = {"feature": feature.name, "column": column, "words": words(condition)}
        if len(condition.values) > MOST_MEMBERS:
            view["in_full"] = describe(condition)
        self._charts += 1
        if self._charts > MOST_CHARTS:
            return view
        if feature.is_nominal:
            return view | {"members": self._members(condition, feature)}
        if condition.span is None:
            return view
        spread = self._spread(column)
        typical = self.rules.rules[number - 1].typical if number else ()
        own = spread.bins[self.first == number] if number else spread.bins[self.first > 0]
        view["chart"] = {
            "span": spread.axis.place(condition.span).tolist(),
            "ticks": spread.ticks,
            "spread": spread,
            "own": bars(bin_counts(own), spread.tallest),
            "typical": None,
        }
        if self.sample is None and typical and isinstance(typical[column], float | int):
            view["chart"]["typical"] = float(spread.axis.place(typical[column]))
        return view

    def _find_spread(self, column: int) -> _Spread:
        values = self.matrix[:, column]
        allowed = self.first > 0
        typical = [rule.typical[column] for rule in self.rules.rules if rule.typical and self.sample is None]
        numbers = [value for value in typical if isinstance(value, float | int)]
        axis = Axis.over(np.append(values[allowed], [*self.bounds[self.rules.schema.names[column]], *numbers]))
        bins = bins_of(axis, values)
        above = bin_counts(bins[allowed])
        below = bin_counts(bins[~allowed])
        ticks = ticks_of(axis, self.rules.schema.features[column])
        return _Spread(axis, ticks, bins, above.max(), bars(above, above.max()), bars(below, below.max()))

    def _members(self, condition: Condition, feature: Feature) -> list[tuple[str, float, bool]]:
        """The commonest values in the sample, each with its share and whether it meets the condition."""
        if self.sample is None:
            return []
        counts = self.sample[feature.name].alias("value").value_counts().sort(-pl.col("count").cast(int), "value")
        common = counts.head(_MOST_VALUES)
        alone = RuleSet(Schema((feature,)), [condition], [Rule(())])
        refused = alone.is_anomaly(common["value"].to_frame(feature.name))
        return [
            ("missing" if value is None else spell(value), rows / self.sample.height, not no)
            for (value, rows), no in zip(common.rows(), refused, strict=True)
        ]


def words(condition: Condition) -> str:
    """What a condition allows.

    >>> words(Condition("size", (1, np.inf), missing=True)), words(Condition("size", (1, 4), (np.inf,)))
    ('at least 1, or missing', '1 to 4 or inf')
    """
    text = allowed(condition).removeprefix("only ")
    if condition.missing and condition.negated and not condition.values:
        return "anything"
    return f"{text}, or missing" if condition.missing and (condition.span or condition.values) else text


def bounds(rules: RuleSet) -> dict[str, list[float]]:
    """The ends of all the ranges on each feature."""
    found: dict[str, list[float]] = {}
    for condition in (condition for group in rules.groups for condition in group):
        found.setdefault(condition.feature, []).extend(condition.span or ())
    return found


def ticks_of(axis: Axis, feature: Feature) -> list[tuple[float, str]]:
    return [tick for tick in axis.ticks() if not (feature.kind == "whole" and _is_fraction(tick[1]))]


def _is_fraction(tick: str) -> bool:
    return "." in tick and tick.replace(".", "").lstrip("-").isdigit()


def bins_of(axis: Axis, values: np.ndarray) -> np.ndarray:
    """Each value's bar in a histogram; -1 for a missing one."""
    return np.nan_to_num(axis.place(values) * (_BINS / 100), nan=-1).astype(int).clip(max=_BINS - 1)


def bin_counts(bins: np.ndarray) -> np.ndarray:
    return np.bincount(bins[bins >= 0], minlength=_BINS)
