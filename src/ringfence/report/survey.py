"""One pass over the rows, in flat memory: exact counts, the worst rows of each reason, and a sample for the charts."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import polars as pl

from ringfence.checking import Tally
from ringfence.data.columns import IGNORED
from ringfence.data.names import match_names, role
from ringfence.evaluation import Evaluation, kinds_of
from ringfence.jobs.sample import Sample, compact
from ringfence.labels import Label
from ringfence.model import Model
from ringfence.rules.findings import FINDING, merge_findings

SAMPLE_ROWS = 10_000  # of each: normal, with another label, and unlabelled
MOST_REASONS, MOST_EXAMPLES = 200, 1000
REASON = [*FINDING, "value"]  # the columns that tell one reason from another

_IDENTIFYING = ("id", "time", "address")
_MOST_IDENTIFYING = 5


@dataclass(frozen=True)
class Survey:
    """`examples` are the flagged rows that the page lists, and `alerts` their places and reasons, in the same order."""

    tally: Tally
    by_rule: np.ndarray  # how many rows each rule is the first to allow; at 0, the flagged
    alerts: pl.DataFrame
    examples: pl.DataFrame
    sample: Sample
    label: Label | None
    evaluation: Evaluation | None  # of the rules alone
    kinds: pl.DataFrame  # how many alerts there are of each reason and label

    @classmethod
    def of(cls, model: Model, rows: pl.DataFrame, label: Label | None, kind: str | None, seed: int) -> Survey:
        """The survey of one batch of prepared rows."""
        rules = model.rules
        first = rules.first_rule(rows)
        flagged = rows.filter(first == 0)
        kinds = kinds_of(flagged, label, kind) if label else pl.repeat(None, len(flagged), dtype=pl.String, eager=True)
        alerts = rules.alerts(flagged).with_columns(place=np.flatnonzero(first == 0), kind=kinds)
        return cls(
            Tally(rows.height, flagged.height, 0, merge_findings([alerts])),
            np.bincount(first, minlength=len(rules) + 1),
            alerts.select(*REASON, "reason", "severity", "place", "kind"),
            flagged,
            Sample.of(rows, label, SAMPLE_ROWS, np.random.default_rng(seed)),
            label,
            Evaluation.of_verdicts({"rules": first == 0}, rows, label, kind) if label else None,
            alerts.select(*REASON, "kind", "rows"),
        )._thinned()

    def merge(self, later: Survey) -> Survey:
        """The survey of these rows followed by `later`'s."""
        return Survey(
            self.tally.merge(later.tally),
            self.by_rule + later.by_rule,
            pl.concat([self.alerts, later.alerts.with_columns(pl.col("place") + self.tally.rows)]),
            pl.concat([self.examples, later.examples], how="diagonal_relaxed"),
            self.sample.merge(later.sample),
            self.label,
            self.evaluation and later.evaluation and self.evaluation.merge(later.evaluation),
            pl.concat([self.kinds, later.kinds]),
        )._thinned()

    def _thinned(self) -> Survey:
        """Keeps the worst row of each common reason, then the second worst of each, and so on."""
        findings = self.tally.findings
        chosen = (
            self.alerts.with_row_index()
            .join(findings.head(MOST_REASONS), on=REASON, how="semi", nulls_equal=True)
            .sort(-pl.col("severity"), "place")
            .sort(pl.int_range(pl.len()).over(REASON), maintain_order=True)
            .head(MOST_EXAMPLES)["index"]
        )
        kinds = self.kinds.group_by(*REASON, "kind").agg(pl.col("rows").sum())
        kinds = kinds.join(findings, on=REASON, how="semi", nulls_equal=True)
        return replace(self, alerts=compact(self.alerts[chosen]), examples=compact(self.examples[chosen]), kinds=kinds)


def survey(model: Model, batches: Iterable[pl.DataFrame], label: Label | None, kind: str | None) -> Survey:
    parts = (Survey.of(model, model.prepare(rows), label, kind, seed) for seed, rows in enumerate(batches))
    return reduce(Survey.merge, parts)


def ignored_columns(model: Model) -> list[str]:
    """The columns that the user kept out of the fit, and so out of the page."""
    left_out = model.summary.left_out if model.summary else {}
    return [name for name, reason in left_out.items() if reason == IGNORED]


def identifying(model: Model, columns: list[str]) -> list[str]:
    """A flow's addresses, time and id. In other tables such columns may be card numbers or birthdays, so none."""
    are_flows = any(role(name) in ("port", "source port") for name in columns) or model.meter is not None
    if not are_flows or model.summary is None:  # Bare rules do not say which columns were ignored.
        return []
    hidden = match_names(ignored_columns(model), columns).values()
    metered = model.meter.columns if model.meter else {}
    ends = [name for quantity, name in metered.items() if quantity in ("time", "source", "destination")]
    named = [name for name in columns if role(name) in _IDENTIFYING or name in ends]
    return [name for name in named if name not in hidden][:_MOST_IDENTIFYING]
