"""Rows that are worth a look by themselves, by the rules or by the detector. Those with one cause make one incident."""

from collections.abc import Iterator
from math import inf

import numpy as np
import polars as pl

from ringfence.data.schema import Feature
from ringfence.detectors.ledger import row_keys
from ringfence.model import Model
from ringfence.rules.signature import Signature, Term
from ringfence.triage.bins import named, span_around
from ringfence.triage.boxes import MOST_COLUMNS
from ringfence.triage.candidate import Candidate, knowing_values
from ringfence.triage.survey import RARER, Reading, Severe, Survey

MOST_ROW_INCIDENTS = 10
DETECTOR_ROWS = 50_000
_FARTHER = 2.0  # than the baseline's remote rows are from its median one, by the detector's scores
_REMOTE = 0.999  # The few rows beyond this quantile may be faults.
_MOST_VALUES = 20  # in a term's list


def find_rows(reading: Reading, survey: Survey, others: list[Candidate]) -> list[Candidate]:
    """The incidents of severe rows that none of the `others` holds, most severe first."""
    least = reading.least_severity(survey.rows)
    severe = survey.severe.filter(survey.severe.accounts["severity"].to_numpy() >= least)
    sample = survey.sample.rows
    if reading.model.has_detector and (found := _by_the_detector(reading.model, sample, least)):
        severe = severe.merge(found)
    for other in others:
        if severe.rows.height:
            severe = severe.filter(~other.signature.selects(severe.rows))
    return list(_Describer(reading, survey, severe).candidates()) if severe.rows.height else []


def _by_the_detector(model: Model, rows: pl.DataFrame, least: float) -> Severe | None:
    """Rules are boxes, and allow their empty corners. A row there counts as just severe enough."""
    detector = model.detector
    assert detector is not None
    rows = rows.gather_every(rows.height // DETECTOR_ROWS + 1)
    rows = rows.filter(~model.rules.is_anomaly(rows))
    if rows.is_empty():
        return None
    median, remote = np.quantile(detector.calibration_, [0.5, _REMOTE], method="higher")
    scores = detector.anomaly_score(detector.schema_.conform(rows))
    distance = (scores - median) / ((remote - median) or inf)
    farthest = np.argsort(-distance, kind="stable")[: min(int((distance >= _FARTHER).sum()), 100)]
    if not len(farthest):
        return None
    rows = rows[farthest]
    reasons = model.check(rows, by="detector")["reason"]
    names = sorted(model.rules.schema.names, key=len, reverse=True)
    accounts = {
        "severity": least + np.log10(distance[farthest] / _FARTHER),
        "reason": reasons,
        "rule": pl.Series(model.rules.first_rule(rows), dtype=pl.Int32),
        "feature": [next((name for name in names if reason.startswith(f"{name} is ")), names[0]) for reason in reasons],
        "allowed": "",
    }
    return Severe(rows, pl.DataFrame(accounts))


class _Describer:
    """Gives each group of severe rows a signature that selects as few ordinary rows as it can."""

    def __init__(self, reading: Reading, survey: Survey, severe: Severe) -> None:
        self.severe, self.past, self.rows = severe, reading.model.past, survey.heard
        self.least = reading.least_severity(survey.rows)
        sample = survey.sample.rows
        self.schema = knowing_values([*reading.model.rules.schema.features, *_ends(reading, sample)], severe.rows)
        self.matrix = self.schema.encode(severe.rows)
        sampled = self.schema.encode(sample)
        self.ordinary = sampled[~np.isin(row_keys(sampled), row_keys(self.matrix))]

    def candidates(self) -> Iterator[Candidate]:
        accounts = self.severe.accounts
        waiting = np.ones(accounts.height, bool)
        severities = accounts["severity"].to_numpy()
        causes = accounts.select(pl.struct("rule", "feature", "allowed").rank("dense")).to_series().to_numpy()
        for _ in range(MOST_ROW_INCIDENTS):
            if not waiting.any():
                return
            lead = int(np.where(waiting, severities, -inf).argmax())
            group = waiting & (causes == causes[lead])
            signature = self._signature(self.matrix[group], self.schema.names.index(accounts["feature"][lead]))
            waiting &= ~(group | signature.selects(self.severe.rows))
            yield self._candidate(signature, accounts["reason"][lead], severities[lead])

    def _candidate(self, signature: Signature, reason: str, severity: float) -> Candidate:
        times = 10 ** min(severity - self.least + RARER, 9)
        if self.past is None:
            return Candidate("row", signature, reason, "", times, 0.0, None)
        before = signature.selects(self.past.sample).sum() * self.past.weight
        return Candidate("row", signature, reason, "", times, before * self.rows / self.past.rows, round(before))

    def _signature(self, group: np.ndarray, lead: int) -> Signature:
        """One bound on a column is plainer than two, so two are used only where they keep out more rows."""
        plain, rest = self._narrowest(group, lead, bounds=1)
        if rest > len(group) // 10:
            tight, fewer = self._narrowest(group, lead, bounds=2)
            return tight if fewer < rest else plain
        return plain

    def _narrowest(self, group: np.ndarray, lead: int, bounds: int) -> tuple[Signature, int]:
        """The column that leads their reason, and then each that keeps out most ordinary rows; and how many pass."""
        passing, terms = self.ordinary, dict[int, Term]()
        while len(terms) < MOST_COLUMNS and (not terms or len(passing)):
            columns = [column for column in range(group.shape[1]) if column not in terms] if terms else [lead]
            options = [(column, term) for column in columns for term in self._terms(group, column, bounds)]
            kept = [self._passes(term, passing[:, column], column) for column, term in options]
            best = min(range(len(options)), key=lambda at: kept[at].sum(), default=None)
            if best is None or (terms and kept[best].all()):
                break
            terms[options[best][0]] = options[best][1]
            passing = passing[kept[best]]
        return Signature(tuple(terms.values())), len(passing)

    def _terms(self, group: np.ndarray, column: int, bounds: int) -> list[Term]:
        """Tests on this column that all the group passes."""
        feature, values = self.schema.features[column], group[:, column]
        present = np.unique(values[~np.isnan(values)])
        missing = bool(np.isnan(values).any())
        if not len(present):
            return [Term(feature.name, feature.kind, missing=True)]
        if feature.is_nominal and (feature.kind == "category" or len(present) <= _MOST_VALUES):
            return [Term(feature.name, feature.kind, named(feature, present), missing=missing)]
        low, high = span_around(feature, present[0], present[-1], self.ordinary[:, column])
        spans = [(low, inf), (-inf, high)] if bounds == 1 else [(low, high)]
        return [Term.between(feature, *span, missing) for span in spans]

    def _passes(self, term: Term, values: np.ndarray, column: int) -> np.ndarray:
        feature = self.schema.features[column]
        low, high = term.condition.span or (inf, -inf)
        listed = [feature.categories.index(value) for value in term.values] if term.kind == "category" else term.values
        return np.isin(values, listed) | ((low <= values) & (values <= high)) | (np.isnan(values) & term.missing)


def _ends(reading: Reading, sample: pl.DataFrame) -> list[Feature]:
    """The addresses, which tell a few flows from the rest better than any measure does."""
    past, known = reading.model.past, reading.model.rules.schema.names
    columns = reading.meter.columns if reading.meter else {}
    names = [columns[end] for end in ("source", "destination") if end in columns]
    usable = (name for name in names if name in sample and name not in known and (not past or name in past.sample))
    return [Feature(name, "code" if sample.schema[name].is_numeric() else "category") for name in usable]
