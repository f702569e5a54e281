"""Verdicts on whether rows match a class, with a reason for each match too."""

import numpy as np
import polars as pl

from ringfence.rules import Condition, RuleSet
from ringfence.rules.text import Fault, allowed, spell_name, spell_share

# A reason names this many of a rule's conditions. The telling ones come first.
_MOST_CONDITIONS = 5


def as_matches(verdicts: pl.DataFrame, rules: RuleSet, rows: pl.DataFrame) -> pl.DataFrame:
    """The `verdicts` on these `rows`, with `matches` in place of `anomaly`. A match's reason is the rule it meets."""
    matches = ~verdicts["anomaly"]
    first_rules = rules.first_rule(rows)
    reasons = verdicts["reason"].clone()
    for number in np.unique(first_rules[matches.to_numpy()]).tolist():
        places = (matches & (pl.Series(first_rules) == number)).arg_true()
        reasons.scatter(places, _why_they_match(rules, number, rows[places]))
    return verdicts.with_columns(anomaly=matches, reason=reasons).rename({"anomaly": "matches"})


def _why_they_match(rules: RuleSet, number: int, rows: pl.DataFrame) -> pl.Series:
    """For `rows` that meet the rule with this `number`. With 0, they meet none and the detector alone has spoken."""
    if not number:
        return "the detector finds it like the class, though " + rules.check(rows)["reason"]
    rule = rules.rules[number - 1]
    conditions = rules.readable_groups[number]
    share = f" ({spell_share(rule.share)} of the class)" if rule.share else ""
    if not conditions:
        return pl.repeat(f"meets rule {number}{share}, which has no conditions", rows.height, eager=True)

    matrix = rules.schema.encode(rows)
    text = rules.text_of(rows)
    phrases = []
    for condition in conditions[:_MOST_CONDITIONS]:
        values = rules.explainer.values_of(matrix, rules.schema.names.index(condition.feature), text)
        limit = pl.when(values != "missing").then(pl.lit(_limit(condition))).otherwise(pl.lit(""))
        phrases.append(f"{spell_name(condition.feature)} is " + pl.lit(values) + limit)
    if unnamed := len(conditions) - len(phrases):
        phrases.append(pl.lit(f"and {unnamed} more"))
    return pl.select(f"meets rule {number}{share}: " + pl.concat_str(phrases, separator="; ")).to_series()


def _limit(condition: Condition) -> str:
    """A number is shown with its range. A category says enough by itself."""
    if condition.span is None or condition.values or condition.span[0] == condition.span[1]:
        return ""
    return f" ({allowed(condition, Fault.OTHER)})"
