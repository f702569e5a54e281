"""The alerts grouped by reason, each with its values drawn against the allowed range."""

from collections import defaultdict
from typing import Any

import numpy as np
import polars as pl

from ringfence.report.axis import Axis
from ringfence.report.listing import REASON
from ringfence.report.survey import Survey
from ringfence.rules import RuleSet
from ringfence.rules.findings import FINDING
from ringfence.rules.text import Fault

_MOST_REASONS = 200
_MOST_KINDS = 3


def reasons(rules: RuleSet, survey: Survey) -> list[dict[str, Any]]:
    """The commonest findings, each with a `gauge`, its commonest labels as `kinds`, and its `scattered` alerts."""
    gauges, kinds = _Gauges(rules), defaultdict(list)
    scattered: dict[tuple[Any, ...], int] = defaultdict(int)
    for counted in survey.by_reason.sort(-pl.col("rows"), "kind").to_dicts():
        key = tuple(counted[name] for name in REASON)
        scattered[key] += counted["scattered"]
        if counted["kind"] is not None:
            kinds[key].append((counted["kind"], counted["rows"]))
    found = survey.tally.findings.head(_MOST_REASONS)
    return [
        finding | {"gauge": gauges.of(finding), "kinds": kinds[key][:_MOST_KINDS], "scattered": scattered[key]}
        for key, finding in zip(found[REASON].rows(), found.to_dicts(), strict=True)
    ]


class _Gauges:
    """Places a finding's numbers beside the range that the broken condition and the envelope allow."""

    def __init__(self, rules: RuleSet) -> None:
        conditions = rules.explainer.conditions
        wordings = rules.explainer.wordings[FINDING].rows()
        self.broken = {wording: conditions[index // len(Fault)] for index, wording in enumerate(wordings)}
        self.envelope = {condition.feature: condition.span for condition in rules.envelope}
        self.numbers = {feature.name for feature in rules.schema.features if not feature.is_nominal}

    def of(self, finding: dict[str, Any]) -> list[float] | None:
        """The positions of the allowed range's ends, and then of the values'."""
        lowest, highest = finding["lowest"], finding["highest"]
        condition = self.broken.get(tuple(finding[name] for name in FINDING))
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
