"""Rules that allow given rows, rows much like them, and nothing else."""

from dataclasses import replace
from math import ceil, exp, floor, inf
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from ringfence.data.schema import Feature
from ringfence.errors import InputError
from ringfence.network.domain_names import DOMAIN_NAMES
from ringfence.network.meters import WINDOW_COLUMNS
from ringfence.rules.condition import Condition, Rule
from ringfence.rules.text import allowed, shortest_decimal, spell_name

if TYPE_CHECKING:
    from ringfence.rules.ruleset import RuleSet

# Distances count in natural logarithms far from a feature's usual value, and in its spreads near it.
# A new rule reaches this far beyond the given rows, which is a factor of about 1.5.
MARGIN = 0.4
_ALIKE = 1.0  # Rows this near to one of them share its rule.
MOST_NEW_RULES = 1000
_MANY_VALUES = 10  # Rows that differ only in a column with more, such as the ports of one scan, share a rule.


def neighbourhoods(rules: RuleSet, rows: pl.DataFrame) -> list[Rule]:
    """A rule around each group of like `rows`, which `rules` flag."""
    places = _places(rules, rows)
    faults = rules.alerts(rows)["feature"]
    waiting = np.arange(rows.height)
    found: list[Rule] = []
    while len(waiting):
        if len(found) == MOST_NEW_RULES:
            raise InputError(
                f"These {rows.height:,} rows are too varied to allow one by one: they need over {MOST_NEW_RULES:,} "
                "new rules. Fit again, with them among the normal rows."
            )
        is_alike = (abs(places[waiting] - places[waiting[0]]) <= _ALIKE).all(axis=1)
        found.append(_named(rule_around(rules, rows[waiting[is_alike]]), faults[int(waiting[0])]))
        waiting = waiting[~is_alike]
    return found


def rule_around(rules: RuleSet, rows: pl.DataFrame, margin: float = MARGIN) -> Rule:
    """A rule with a condition on every feature: the categories that `rows` have, and their ranges with a margin."""
    conditions = []
    for feature, values in zip(rules.schema.features, rules.schema.encode(rows).T, strict=True):
        if feature.kind == "category":
            members = sorted(rules.schema.texts(rows, feature).drop_nulls().unique())
            span = None
        else:
            is_ranged = np.isfinite(values) & (feature.kind != "code")
            listed = np.unique(values[~is_ranged & ~np.isnan(values)]).tolist()
            members = [int(value) if value.is_integer() else value for value in listed]
            span = _span(rules, feature, values[is_ranged], margin) if is_ranged.any() else None
        conditions.append(Condition(feature.name, span, tuple(members), missing=bool(np.isnan(values).any())))
    return Rule(tuple(conditions))


def _named(rule: Rule, feature: str) -> Rule:
    """A new rule is known by what it allows of the `feature` for which its rows were flagged."""
    condition = next(condition for condition in rule.conditions if condition.feature == feature)
    return replace(rule, name=f"allowed {spell_name(feature)} {allowed(condition).removeprefix('only ')}")


def room(rules: RuleSet, rule: Rule) -> float:
    """The share of the envelope that `rule` covers, with heavy tails compressed. Unbounded features do not count."""
    envelope = {condition.feature: condition for condition in rules.envelope}
    share = 1.0
    for feature in rules.schema.features:
        whole = _extent(rules, feature, envelope[feature.name]) if feature.name in envelope else inf
        parts = [
            _extent(rules, feature, own, envelope.get(feature.name))
            for own in rule.conditions
            if own.feature == feature.name
        ]
        if parts and 0 < whole < inf:
            share *= min(*parts, whole) / whole
    return share


def _extent(rules: RuleSet, feature: Feature, condition: Condition, within: Condition | None = None) -> float:
    low, high = condition.span or (0.0, 0.0)
    if condition.span and within and within.span:
        low = max(low, within.span[0])
        high = min(high, within.span[1])
    if feature.is_nominal:
        return inf if condition.negated else len(condition.values) + max(high - low, 0)
    step = 0.5 if feature.kind == "whole" and condition.span else 0.0  # A single whole number takes up room too.
    ends = _compressed(rules, feature, np.array([low - step, high + step]))
    return max(float(ends[1] - ends[0]), 0.0)


def _places(rules: RuleSet, rows: pl.DataFrame) -> np.ndarray:
    """Each row as a point, in which other categories, gaps and infinities lie further apart than like rows do."""
    nominal = [feature for feature in rules.schema.features if feature.is_nominal]
    most_varied = max(nominal, key=lambda feature: rows[feature.name].n_unique(), default=None)
    columns = []
    for feature, values in zip(rules.schema.features, rules.schema.encode(rows).T, strict=True):
        if not feature.is_nominal:
            columns.append(np.nan_to_num(_compressed(rules, feature, values), nan=2e3, posinf=1e3, neginf=-1e3))
        elif feature is most_varied and rows[feature.name].n_unique() > _MANY_VALUES:
            columns.append(np.zeros(rows.height))
        else:
            columns.append(2 * _ALIKE * rows[feature.name].cast(pl.String).rank("dense").fill_null(0).to_numpy())
    return np.column_stack(columns)


def _span(rules: RuleSet, feature: Feature, values: np.ndarray, margin: float) -> tuple[float, float]:
    least, most = float(values.min()), float(values.max())
    usual, spread = rules.scales.get(feature.name, (0, 1))
    ends = _compressed(rules, feature, np.array([least, most])) + np.array([-margin, margin])
    with np.errstate(over="ignore"):
        low, high = np.nan_to_num(usual + spread * np.sinh(ends)).tolist()
    enclosing = next((c.span for c in rules.envelope if c.feature == feature.name and c.span), (-inf, inf))
    if least >= 0 and enclosing[0] >= 0:
        # A column's spread is that of its large rows, and would be far too much room for a small one.
        factor = exp(2 * margin)
        low, high = max(low, least / factor), min(high, most * factor)
    if feature.name in (*WINDOW_COLUMNS, DOMAIN_NAMES):  # A source's counts start from nothing.
        low = min(0.0, least)
    low, high = min(low, least), max(high, most)
    if feature.kind == "whole":
        low, high = floor(low), ceil(high)
    low = shortest_decimal(low, min(least, low + (least - low) / 4), low)
    high = shortest_decimal(max(most, high - (high - most) / 4), high, high)
    # The margin alone is no reason to widen the envelope.
    if least >= enclosing[0]:
        low = max(low, enclosing[0])
    if most <= enclosing[1]:
        high = min(high, enclosing[1])
    return float(low), float(high)


def _compressed(rules: RuleSet, feature: Feature, values: np.ndarray) -> np.ndarray:
    usual, spread = rules.scales.get(feature.name, (0, 1))
    with np.errstate(over="ignore"):
        return np.arcsinh((values - usual) / spread)
