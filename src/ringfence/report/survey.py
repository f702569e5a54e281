"""One pass over the rows, in flat memory, for all that a page says of them. The surveys of separate batches merge."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from ringfence.checking import Tally
from ringfence.data.names import match_names
from ringfence.evaluation import Evaluation, kinds_of
from ringfence.io.read import Batch
from ringfence.jobs.batches import Place
from ringfence.jobs.sample import Sample, keys_at
from ringfence.labels import Label
from ringfence.report.columns import Identity
from ringfence.report.listing import REASON, Listing, Room
from ringfence.report.parties import Parties
from ringfence.report.timeline import ALERTS, Timeline
from ringfence.rules.findings import merge_findings
from ringfence.rules.incidents import Incident
from ringfence.triage.survey import Reading

SAMPLE_ROWS = 10_000  # of each: normal, with another label, and unlabelled

_SEED = np.random.SeedSequence(1)


@dataclass(frozen=True)
class Scope:
    """What a survey looks for. Unless the label `was_asked_for`, rows without its column are just unlabelled."""

    reading: Reading
    incidents: tuple[Incident, ...] = ()
    label: Label | None = None
    kind: str | None = None
    was_asked_for: bool = False


@dataclass(frozen=True)
class Survey:
    """All but `muted` is about the rows that were not muted."""

    tally: Tally
    muted: int
    by_rule: np.ndarray  # how many rows each rule is the first to allow; at 0, the flagged
    sample: Sample
    evaluation: Evaluation | None  # of the rules alone
    identity: Identity
    listing: Listing
    timeline: Timeline
    parties: Parties
    by_incident: pl.DataFrame  # the `rows` and `own` rows of each incident, label and verdict
    by_reason: pl.DataFrame  # the `rows` of each reason and label, and how many are `scattered`

    @classmethod
    def of(cls, scope: Scope, batch: Batch, place: Place) -> Survey:
        """The survey of one batch."""
        reading = scope.reading
        rules = scope.reading.model.rules
        rows, is_heard = reading.rows(batch)
        offsets = np.flatnonzero(is_heard)
        identity = Identity.of(reading, rows.columns)
        label = scope.label if scope.label and _has_label(scope, rows) else None

        first = rules.first_rule(rows)
        flagged = np.flatnonzero(first == 0)
        alerts = rules.alerts(rows[flagged]).with_columns(index=flagged)
        selected = {each.incident: np.flatnonzero(each.signature.selects(rows)) for each in scope.incidents}
        members = _members(scope.incidents, selected, flagged)
        seconds = reading.seconds(rows) if identity.clock else None

        facts = members.group_by("index").agg(incidents=pl.col("incident").filter(pl.col("incident") > 0).sort())
        facts = facts.join(alerts.select("index", *REASON, "reason", "severity"), on="index", how="left").sort("index")
        index = facts["index"].to_numpy()
        facts = facts.with_columns(
            *_labels(rows[index], label, scope.kind),
            place=place.row + offsets[index],
            file=pl.lit(batch.file),
            line=batch.start + offsets[index] + 1,
            seconds=pl.lit(None, pl.Float64) if seconds is None else seconds.gather(index).cast(pl.Float64),
            lot=keys_at(_SEED, place).random(len(is_heard))[offsets[index]],
        )
        shown = list(dict.fromkeys([*identity.names, *rules.schema.names]))
        return cls(
            tally=Tally(rows.height, len(flagged), 0, merge_findings([alerts])),
            muted=len(is_heard) - rows.height,
            by_rule=np.bincount(first, minlength=len(rules) + 1),
            sample=_sample(rows, scope.label, label, place),
            evaluation=Evaluation.of_verdicts({"rules": first == 0}, rows, label, scope.kind) if label else None,
            identity=identity,
            listing=Listing.of(Room.of(len(shown), len(scope.incidents)), rows, facts),
            timeline=Timeline.of(seconds, place.row + offsets, {ALERTS: flagged, **selected}),
            parties=Parties.of(rows, identity.parties, members),
            by_incident=_by_incident(members, facts),
            by_reason=_by_reason(facts),
        )

    def merge(self, later: Survey) -> Survey:
        """The survey of these rows followed by `later`'s."""
        tally = self.tally.merge(later.tally)
        evaluation = self.evaluation or later.evaluation
        if self.evaluation and later.evaluation:
            evaluation = self.evaluation.merge(later.evaluation)
        by_reason = pl.concat([self.by_reason, later.by_reason]).group_by(*REASON, "kind").sum()
        return Survey(
            tally=tally,
            muted=self.muted + later.muted,
            by_rule=self.by_rule + later.by_rule,
            sample=self.sample.merge(later.sample),
            evaluation=evaluation,
            identity=max(self.identity, later.identity, key=lambda identity: len(identity.names)),
            listing=self.listing.merge(later.listing),
            timeline=self.timeline.merge(later.timeline),
            parties=self.parties.merge(later.parties),
            by_incident=pl.concat([self.by_incident, later.by_incident]).group_by(_OF_AN_INCIDENT).sum(),
            by_reason=by_reason.join(tally.findings, on=REASON, how="semi", nulls_equal=True),
        )


_OF_AN_INCIDENT = "incident", "kind", "is_normal", "is_flagged"


def _has_label(scope: Scope, rows: pl.DataFrame) -> bool:
    return scope.was_asked_for or bool(scope.label and match_names([scope.label.column], rows.columns))


def _members(incidents: tuple[Incident, ...], selected: dict[int, np.ndarray], flagged: np.ndarray) -> pl.DataFrame:
    """The `index` of each row of each `incident`, and under 0 of each other alert. A row's `own` is its smallest."""
    smallest_first = sorted(incidents, key=lambda each: (each.rows, each.incident))
    groups = {each.incident: selected[each.incident] for each in smallest_first} | {0: flagged}
    numbers = np.repeat(list(groups), [len(rows) for rows in groups.values()])
    members = pl.DataFrame({"index": np.concatenate(list(groups.values())), "incident": numbers})
    members = members.with_columns(own=pl.col("index").is_first_distinct())
    return members.filter(pl.col("own") | (pl.col("incident") > 0))


def _labels(rows: pl.DataFrame, label: Label | None, kind: str | None) -> list[pl.Expr | pl.Series]:
    if label is None:
        return [pl.lit(None, pl.String).alias("kind"), pl.lit(None, pl.Boolean).alias("is_normal")]
    return [kinds_of(rows, label, kind).alias("kind"), label.is_normal(rows).alias("is_normal")]


def _sample(rows: pl.DataFrame, wanted: Label | None, found: Label | None, place: Place) -> Sample:
    """If the `wanted` label is not `found`, the rows are unlabelled, and must not pass for normal ones."""
    if wanted and not found:
        rows = rows.with_columns(pl.lit(None, pl.String).alias(wanted.column))
    return Sample.of(rows, wanted, SAMPLE_ROWS, keys_at(_SEED, place))


def _by_incident(members: pl.DataFrame, facts: pl.DataFrame) -> pl.DataFrame:
    verdicts = facts.select("index", "kind", "is_normal", is_flagged=pl.col("severity").is_not_null())
    groups = members.join(verdicts, on="index").group_by(_OF_AN_INCIDENT)
    return groups.agg(rows=pl.len().cast(pl.Int64), own=pl.col("own").sum().cast(pl.Int64))


def _by_reason(facts: pl.DataFrame) -> pl.DataFrame:
    is_scattered = pl.col("incidents").list.len() == 0
    groups = facts.drop_nulls("severity").group_by(*REASON, "kind")
    return groups.agg(rows=pl.len().cast(pl.Int64), scattered=is_scattered.sum().cast(pl.Int64))
