"""How well a model does on labelled rows, counted batch by batch. The counts of separate batches merge.

Robustness is the share of verdicts that survive uniform noise of up to `NOISE` training standard deviations, in which
whole numbers stay whole and no number turns negative. It is low on heavy-tailed columns, where so much noise can exceed
a typical value.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from ringfence.checking import job_for
from ringfence.data.names import find_column
from ringfence.errors import InputError
from ringfence.jobs.cluster import Client
from ringfence.labels import Label, as_text
from ringfence.model import Model

NOISE = 0.01  # standard deviations, for robustness
MAX_KINDS = 1000

_KEYS = ("label", "kind", "normal", "rules", "detector", "rules_noisy", "detector_noisy")


@dataclass(frozen=True)
class Evaluation:
    """How many rows there are of each combination of label and verdicts. Every measure derives from that.

    >>> import ringfence as rf
    >>> from ringfence.simulation import simulate_flows
    >>> model, label = rf.fit(simulate_flows(2000)), Label.of("label", "normal")
    >>> Evaluation.of(model, simulate_flows(500, each_attack=20, seed=1), label).measures()["by_kind"]["ddos"]
    {'rows': 20, 'rules': 1.0, 'detector': 1.0}
    """

    counts: pl.DataFrame

    @classmethod
    def of(cls, model: Model, rows: pl.DataFrame, label: Label, kind: str | None = None, seed: int = 0) -> Evaluation:
        """The counts of one batch. `kind` is a column that names the kind of attack, if the label does not."""
        prepared = model.prepare(rows)
        noisy = _with_noise(model, prepared, np.random.default_rng(seed))
        verdicts = {
            key: judge.is_anomaly(table)
            for name, judge in (("rules", model.rules), ("detector", model.detector))
            for key, table in ((name, prepared), (f"{name}_noisy", noisy))
            if judge is not None and table is not None
        }
        return cls.of_verdicts(verdicts, rows, label, kind)

    @classmethod
    def of_verdicts(
        cls, verdicts: dict[str, np.ndarray], rows: pl.DataFrame, label: Label, kind: str | None
    ) -> Evaluation:
        """The counts of one batch that has been judged already: by "rules", and perhaps by others."""
        # Labels repeat, so equal rows are counted first, and just one of each is read.
        cells = {
            key: rows[find_column(name, rows.columns)]
            for key, name in [("label", label.column), ("kind", kind)]
            if name
        }
        counts = (
            pl.DataFrame(cells | verdicts).group_by(pl.all(), maintain_order=True).agg(rows=pl.len().cast(pl.Int64))
        )
        label = Label("label", label.values)
        kinds = kinds_of(counts, label, kind and "kind")
        counts = counts.with_columns(label=label.read(counts), kind=kinds, normal=label.is_normal(counts))
        return cls._summed(
            counts.with_columns(pl.lit(None, pl.Boolean).alias(key) for key in _KEYS if key not in counts)
        )

    def merge(self, other: Evaluation) -> Evaluation:
        return self._summed(pl.concat([self.counts, other.counts]))

    @classmethod
    def _summed(cls, counts: pl.DataFrame) -> Evaluation:
        counts = counts.group_by(_KEYS, maintain_order=True).agg(pl.col("rows").sum())
        if counts.select("label", "kind").n_unique() > MAX_KINDS:
            raise InputError(f"The labels have over {MAX_KINDS} different values. Name a column of classes.")
        return cls(counts)

    def require_label(self, model: Model, label: Label) -> None:
        """Refuse a value for normal that no row has."""
        # A file of attacks alone is fair, if the value for normal is the one that the model was fitted with.
        if not (model.summary and model.summary.label == label):
            label.require(self.counts["label"].drop_nulls().unique(maintain_order=True))

    def measures(self) -> dict[str, Any]:
        """What `ringfence evaluate --json` prints. A share of no rows, or of a detector that is absent, is None."""
        normal = pl.col("normal")
        rules = pl.col("rules")
        detector = pl.col("detector")
        every = pl.lit(True)
        kinds = self.counts.filter(~normal).group_by("kind").agg(pl.col("rows").sum())
        by_kind = {
            kind: {"rows": rows}
            | {name: self._share(pl.col(name), ~normal & (pl.col("kind") == kind)) for name in ("rules", "detector")}
            for kind, rows in kinds.sort(-pl.col("rows"), "kind").rows()
        }
        return {
            "rows": self._count(every),
            "normal": self._count(normal),
            "anomalous": self._count(~normal),
            "unlabelled": self._count(normal.is_null()),
            "fidelity": self._share(rules == detector, every),
            "missed": self._share(~rules, detector),
            "added": self._share(rules, ~detector),
            "rules": self._quality("rules"),
            "detector": self._quality("detector"),
            "by_kind": by_kind,
        }

    def _quality(self, name: str) -> dict[str, float | None]:
        flagged = pl.col(name)
        normal = pl.col("normal")
        return {
            "tpr": self._share(flagged, ~normal),
            "tnr": self._share(~flagged, normal),
            "precision": self._share(~normal, flagged),
            "robustness": self._share(flagged == pl.col(f"{name}_noisy"), pl.lit(True)),
        }

    def _count(self, among: pl.Expr) -> int:
        return int(self.counts.filter(among)["rows"].sum())

    def _share(self, hit: pl.Expr, among: pl.Expr) -> float | None:
        total = self._count(among & hit.is_not_null())
        return self._count(among & hit) / total if total else None


def kinds_of(rows: pl.DataFrame, label: Label, kind: str | None) -> pl.Series:
    """What each row is: its value in the column `kind`, or else its label."""
    labels = label.read(rows)
    return as_text(rows[find_column(kind, rows.columns)]).fill_null(labels) if kind else labels


def evaluate_files(
    model: Model, sources: Any, label: Label, kind: str | None = None, client: Client | None = None
) -> dict[str, Any]:
    """The measures of `model` on files of any size."""
    job = job_for(model, sources, client, text=[label.column, *filter(None, [kind])])
    total = job.merged(lambda batch, place: Evaluation.of(model, batch.rows, label, kind, place.batch))
    total.require_label(model, label)
    return total.measures()


def _with_noise(model: Model, rows: pl.DataFrame, random: np.random.Generator) -> pl.DataFrame | None:
    """Each number moved by up to `NOISE` times its spread in training. Counts stay whole, and none turns negative."""
    if model.summary is None:
        return None
    moved = []
    for feature in model.rules.schema.features:
        if not feature.is_nominal:
            noise = random.uniform(-NOISE, NOISE, rows.height) * model.summary.spreads.get(feature.name, 0)
            value = rows[feature.name].cast(pl.Float64).to_numpy()
            noisy = value + (noise.round() if feature.kind == "whole" else noise)
            moved.append(pl.Series(feature.name, np.where(value >= 0, noisy.clip(0), noisy)))
    return rows.with_columns(moved)
