"""The alerts grouped by reason, each with its worst rows, and each value drawn against its allowed range."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from ringfence.report.axis import Axis
from ringfence.report.survey import MOST_REASONS, REASON, Survey
from ringfence.rules import RuleSet
from ringfence.rules.findings import FINDING
from ringfence.rules.text import Fault

_MOST_BREACHES = 3  # shown for a row
_MOST_KINDS = 3


def reasons(rules: RuleSet, survey: Survey, named: Sequence[str]) -> list[dict[str, Any]]:
    """The commonest findings, each with a `gauge`, its commonest labels as `kinds`, and `examples`.

    An example is known by its values in the `named` columns.
    """
    gauges, examples, kinds = _Gauges(rules), defaultdict(list), defaultdict(list)
    for key, example in zip(survey.alerts[REASON].rows(), _examples(rules, survey, gauges, named), strict=True):
        examples[key].append(example)
    for row in survey.kinds.drop_nulls("kind").sort(-pl.col("rows"), "kind").rows():
        kinds[row[:-2]].append(row[-2:])
    found = survey.tally.findings.head(MOST_REASONS)
    return [
        finding
        | {
            "gauge": gauges.of(finding, finding["lowest"], finding["highest"]),
            "kinds": kinds[key][:_MOST_KINDS],
            "examples": examples[key],
        }
        for key, finding in zip(found[REASON].rows(), found.to_dicts(), strict=True)
    ]


def _examples(rules: RuleSet, survey: Survey, gauges: _Gauges, named: Sequence[str]) -> list[dict[str, Any]]:
    rows, columns = survey.examples, {name: index for index, name in enumerate(rules.schema.names)}
    matrix, breaches = rules.schema.encode(rows), defaultdict(list)
    for breach in rules.explain(rows).to_dicts():
        breaches[breach["row"]].append(breach)
    examples = []
    for index, alert in enumerate(survey.alerts.to_dicts()):
        # First the breach that the row is listed for.
        shown = sorted(breaches[index], key=lambda breach: breach["feature"] != alert["feature"])[:_MOST_BREACHES]
        for breach in shown:
            number = matrix[index, columns[breach["feature"]]] if breach["feature"] in columns else None
            breach["gauge"] = gauges.of(breach, number, number)
        identity = [(name, rows[name][index]) for name in named if rows[name][index] is not None]
        examples.append(alert | {"identity": identity, "breaches": shown, "more": len(breaches[index]) - len(shown)})
    return examples


class _Gauges:
    """Places a number, or a range of them, beside the range that the broken condition and the envelope allow."""

    def __init__(self, rules: RuleSet) -> None:
        conditions = rules.explainer.conditions
        wordings = rules.explainer.wordings[FINDING].rows()
        self.broken = {wording: conditions[index // len(Fault)] for index, wording in enumerate(wordings)}
        self.envelope = {condition.feature: condition.span for condition in rules.envelope}
        self.numbers = {feature.name for feature in rules.schema.features if not feature.is_nominal}

    def of(self, breach: dict[str, Any], lowest: float | None, highest: float | None) -> list[float] | None:
        """The positions of the allowed range's ends, and then of the values'."""
        condition = self.broken.get(tuple(breach[name] for name in FINDING))
        if condition is None:  # A guard has no range to draw.
            return None
        if condition.feature not in self.numbers or not condition.span or lowest is None or np.isnan(lowest):
            return None
        outer = self.envelope.get(condition.feature) or condition.span
        values = np.array([*np.clip(condition.span, *outer), lowest, highest])
        axis = Axis.over(values, linear=True)
        near = abs(values[:2][np.isfinite(values[:2])]).max(initial=0) or 1
        if max(-axis.low, axis.high) > 20 * near:  # or the allowed range would shrink to nothing
            axis = Axis(axis.low, axis.high, max(near / 2, 1e-150))
        return axis.place(values).round().astype(int).tolist()
