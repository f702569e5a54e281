"""How well the rules match the detector and, with labels, how well each does. The detector judges only the sample."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from ringfence.evaluation import kinds_of
from ringfence.jobs.sample import NORMAL, OTHER, UNLABELLED
from ringfence.labels import Label
from ringfence.model import Model
from ringfence.model.summary import Agreement
from ringfence.report.axis import Axis, line
from ringfence.report.survey import Survey

_MOST_KINDS = 40
_RATES = Axis(0, 1, unit=0.002, margin=0)  # low false-alarm rates are the ones that matter


def quality(model: Model, survey: Survey, label: Label | None, kind: str | None) -> dict[str, Any]:
    """`agreement`, which needs a detector, and `labelled`, which needs labels. Either may be None."""
    sample = survey.sample
    agreement = None
    scores = None
    alarms = None
    # Each sampled row stands for as many rows as its group had for each one kept.
    weights = (sample.totals / np.bincount(sample.groups, minlength=3).clip(1))[sample.groups]
    if (detector := model.detector) and sample.rows.height:
        scores = detector.fresh_scores(detector.schema_.encode(detector.schema_.conform(sample.rows)))
        alarms = scores > detector.threshold_
        flagged = model.rules.is_anomaly(sample.rows)
        agreement = Agreement.of(flagged, alarms, weights)
        agreement = replace(agreement, false_alarm_rate=survey.tally.flagged / survey.tally.rows)  # this one is exact
    if not (survey.evaluation and label) or sample.totals[UNLABELLED] == survey.tally.rows:
        return {"agreement": agreement, "labelled": None}

    measures = survey.evaluation.measures()
    by_kind = dict(list(measures["by_kind"].items())[:_MOST_KINDS])
    # Each row counts for its own incident alone, so none counts twice.
    unflagged = survey.by_incident.filter(~pl.col("is_flagged"))
    counts = survey.evaluation.counts
    measures["false_alarms"] = counts.filter("normal", "rules")["rows"].sum()
    measures["missed_rows"] = counts.filter(~pl.col("normal"), ~pl.col("rules"))["rows"].sum()
    measures["missed_in_incidents"] = unflagged.filter(~pl.col("is_normal"))["own"].sum()
    measures["normal_in_incidents"] = unflagged.filter("is_normal")["own"].sum()
    labelled = measures | {"by_kind": by_kind, "more_kinds": len(measures["by_kind"]) - len(by_kind), "roc": None}
    if scores is not None and alarms is not None:
        normal = sample.groups == NORMAL
        other = sample.groups == OTHER
        labelled["detector"] = {
            "tpr": _share(alarms, other),
            "tnr": _share(~alarms, normal),
            "precision": _share(other, weights * (alarms & (normal | other))),
        }
        kinds = kinds_of(sample.rows, label, kind)
        for name, found in by_kind.items():
            found["detector"] = _share(alarms, other & kinds.eq_missing(name).to_numpy())
        if normal.any() and other.any():
            labelled["roc"] = _roc(other[normal | other], scores[normal | other], labelled)
    return {"agreement": agreement, "labelled": labelled}


def _share(hits: np.ndarray, weights: np.ndarray) -> float | None:
    return float(np.average(hits, weights=weights)) if weights.any() else None


def _roc(truth: np.ndarray, scores: np.ndarray, measures: dict[str, Any]) -> dict[str, Any]:
    # Importing scikit-learn's metrics for this would take a tenth of the whole command's time.
    _, ranks = np.unique(-np.nan_to_num(scores), return_inverse=True)
    false_alarms, caught = (np.append(0, np.bincount(ranks, rows).cumsum()) / rows.sum() for rows in (~truth, truth))
    rates = _RATES.spaced(300)
    return {
        "area": float(np.trapezoid(caught, false_alarms)),
        "curve": line(_RATES.place(rates), 100 * np.interp(rates, false_alarms, caught)),
        "chance": line(_RATES.place(rates), 100 * rates),
        "ticks": [(float(_RATES.place(rate)), f"{rate:.0%}") for rate in (0, 0.01, 0.1, 1)],
        "points": {
            judge: (float(_RATES.place(1 - measures[judge]["tnr"])), round(100 * measures[judge]["tpr"], 2))
            for judge in ("detector", "rules")
        },
    }
