"""All the searches, on the survey of one input."""

import logging
from dataclasses import replace

import numpy as np
import polars as pl

from ringfence.jobs.batches import Job
from ringfence.model.past import Past
from ringfence.network.traffic import plain_flows
from ringfence.rules import RuleSet
from ringfence.rules.findings import FINDING
from ringfence.rules.signature import Term
from ringfence.triage.beacons import find_beacons
from ringfence.triage.candidate import Candidate
from ringfence.triage.comparison import Comparison
from ringfence.triage.pairs import find_pairs
from ringfence.triage.severe import find_rows
from ringfence.triage.sources import find_sources
from ringfence.triage.surges import FEWEST_SUSPECTS, MOST_SURGES, find_surges
from ringfence.triage.survey import Reading, Survey

log = logging.getLogger(__name__)

_TIMES_AS_COMMON = 3
# This false-alarm rate is assumed for a model that does not state its own.
_USUAL_RATE = 0.01


def find_candidates(reading: Reading, survey: Survey, job: Job) -> list[Candidate]:
    if not survey.heard:
        return []
    found: list[Candidate] = []
    if past := reading.model.past:
        sample = survey.sample.rows
        found += _of_hosts(reading, survey, past, job)
        rules = reading.model.rules.boxes
        seconds = _span(reading.seconds(sample))
        found += find_surges(rules.schema, past, sample, survey.heard, seconds, _crowds_of_alerts(rules, past, sample))
    found += find_rows(reading, survey, found)
    return [_fit_for_sql(candidate, survey) for candidate in found]


def _of_hosts(reading: Reading, survey: Survey, past: Past, job: Job) -> list[Candidate]:
    model, meter = reading.model, reading.meter
    if not (past.hosts and meter):
        return []
    if survey.traffic is None:
        log.warning(f"The rows have no column {meter.columns['source']!r}, so no source or pair was looked at.")
        return []
    comparison = Comparison(survey.traffic, past.hosts, meter, survey.sample.rows, survey.heard / past.rows)
    flagged = past.sample.filter(model.rules.boxes.is_anomaly(past.sample))
    past_alerts = plain_flows(flagged, meter).group_by("source").agg(alerts=pl.len() * past.weight)
    rate = model.summary.expected_rate if model.summary else _USUAL_RATE
    return [
        *find_beacons(comparison, reading, job),
        *find_pairs(comparison),
        *find_sources(comparison, past_alerts, rate),
    ]


def _crowds_of_alerts(rules: RuleSet, past: Past, sample: pl.DataFrame) -> list[np.ndarray]:
    """The sampled rows of each finding that is much commoner than it was in the baseline."""
    before = rules.alerts(past.sample).group_by(FINDING).len("before")
    groups = rules.alerts(sample).group_by(FINDING, maintain_order=True).agg("row", rows=pl.len())
    expected = pl.col("before").fill_null(0) * sample.height / past.sample.height
    crowds = groups.join(before, on=FINDING, how="left", maintain_order="left")
    crowds = crowds.filter(pl.col("rows") >= pl.max_horizontal(FEWEST_SUSPECTS, _TIMES_AS_COMMON * expected))
    largest = crowds.sort("rows", descending=True, maintain_order=True).head(MOST_SURGES)
    return [np.isin(np.arange(sample.height), rows) for rows in largest["row"]]


def _span(seconds: pl.Series) -> float:
    return seconds.to_frame("time").select(pl.col("time").max() - pl.col("time").min()).item() or 0.0


def _fit_for_sql(candidate: Candidate, survey: Survey) -> Candidate:
    def marked(term: Term) -> Term:
        if term.column in survey.booleans and term.kind != "category":
            return replace(term, holds="booleans")
        return replace(term, holds="nan") if term.column in survey.with_nan else term

    terms = tuple(map(marked, candidate.signature.terms))
    return replace(candidate, signature=replace(candidate.signature, terms=terms))
