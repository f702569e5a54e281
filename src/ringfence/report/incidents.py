"""Each incident as the page shows it: its size, its labels, who took part, and how it differs from the baseline."""

import re
from dataclasses import replace
from typing import Any

import polars as pl

from ringfence.model import Model
from ringfence.report.contrast import Contrast
from ringfence.report.survey import Survey
from ringfence.rules.incidents import Incident
from ringfence.triage.clock import when

_MOST_CONTRASTED = 50
_MOST_PARTIES = 4  # in each column
_MOST_KINDS = 4


def incident_views(
    model: Model, incidents: tuple[Incident, ...], survey: Survey, usual: pl.DataFrame
) -> list[dict[str, Any]]:
    """`usual` are the rows to compare with."""
    if not incidents:
        return []
    contrast = Contrast(model.rules.schema, usual)
    views = []
    for incident in incidents:
        number = incident.incident
        counts = survey.by_incident.filter(incident=number)
        kinds = counts.drop_nulls("kind").group_by("kind").agg(pl.col("rows").sum())
        sample = survey.listing.sample_of(number)
        is_contrasted = number <= _MOST_CONTRASTED and sample.height
        views.append(
            {
                "incident": incident,
                "headline": _headline(incident),
                "alerts": counts.filter("is_flagged")["rows"].sum(),
                "kinds": kinds.sort("rows", "kind", descending=[True, False]).head(_MOST_KINDS).rows(),
                "parties": survey.parties.busiest(survey.identity.parties, _MOST_PARTIES, number),
                "sampled": sample.height,
                "columns": contrast.columns(sample, incident.signature) if is_contrasted else [],
            }
        )
    return views


def _headline(incident: Incident) -> str:
    """The summary as far as it says who and what. The timeline beside it says when."""
    if incident.kind == "surge":
        return str(incident.signature)
    text = without_times(incident).summary
    if incident.kind in ("source", "pair"):
        return text.rpartition("; ")[0]
    return re.sub(r"^[\d,]+ rows?( of|:) ", "", text).replace("in the worst, ", "", 1)


def without_times(incident: Incident) -> Incident:
    """With no time in its summary, and no SQL if that would hold one. Its signature still selects the same rows."""
    time = when(incident.first, incident.last)
    summary = incident.summary.replace(f", {time}", "", 1) if time else incident.summary
    where = "" if incident.signature.stretch else incident.where
    return replace(incident, summary=summary, where=where, first=None, last=None)
