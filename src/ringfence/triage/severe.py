"""Rows that are worth a look by themselves, by the rules or by the detector. Those with one cause make one incident."""

from math import inf, log10

import numpy as np
import polars as pl

from ringfence.data.schema import Feature
from ringfence.model import Model
from ringfence.rules.findings import FINDING, MANY_VALUES
from ringfence.rules.guards.judging import GUARDED
from ringfence.rules.guards.view import entity_keys, texts
from ringfence.rules.text import spell_name
from ringfence.triage.candidate import Candidate
from ringfence.triage.describing import Describer
from ringfence.triage.merging import HIGHEST_TIMES
from ringfence.triage.surges import TIMES_EXPECTED
from ringfence.triage.survey import RARER, Reading, Severe, Survey

MOST_ROW_INCIDENTS = 10
DETECTOR_ROWS = 50_000
# By the detector's scores, a listed row is this many times as far from the baseline's median as its remote rows are.
_FARTHER = 2.0
_REMOTE = 0.999  # The few rows beyond this quantile may be faults.
_FEWEST_IN_A_CROWD = 3


def find_rows(reading: Reading, survey: Survey, others: list[Candidate]) -> list[Candidate]:
    """The incidents of severe rows that none of the `others` holds, most severe first."""
    model = reading.model
    sample = survey.sample.rows
    severe = survey.severe
    least = reading.least_severity(survey.rows)
    if model.has_detector and (found := _by_the_detector(model, sample, least)):
        severe = severe.merge(found)
    for other in others:
        if severe.rows.height:
            severe = severe.filter(~other.signature.selects(severe.rows))
    accounts = _grouped(severe, least, survey.heard, reading.lists_mild_rows)
    is_listed = accounts["is_listed"].to_numpy()
    if not is_listed.any():
        return []

    rows = severe.rows.filter(is_listed)
    accounts = accounts.filter(is_listed)
    describer = Describer([*model.rules.schema.features, *_who(reading, sample)], rows, sample)
    waiting = np.ones(rows.height, bool)
    candidates = list[Candidate]()
    importance = pl.len().over("group").log10() + pl.col("powers").clip(upper_bound=log10(HIGHEST_TIMES))
    while waiting.any() and len(candidates) < MOST_ROW_INCIDENTS:
        lead = (
            accounts.filter(waiting)
            .sort(importance, "severity", descending=True, maintain_order=True)
            .row(0, named=True)
        )
        group = waiting & (accounts["group"] == lead["group"]).to_numpy()
        signature = describer.signature(group, lead["entity"] if lead["who"] else lead["feature"])
        waiting &= ~(group | signature.selects(rows))

        times = 10 ** min(lead["powers"], 9)
        before = None if model.past is None else round(signature.selects(model.past.sample).sum() * model.past.weight)
        expected = before * survey.heard / model.past.rows if before and model.past else 0.0
        candidates.append(
            Candidate(
                "entity" if lead["who"] else "row",
                signature,
                lead["reason"],
                lead["who"] or "",
                times,
                expected,
                before,
            )
        )
    return candidates


def _grouped(severe: Severe, least: float, rows: int, lists_all: bool) -> pl.DataFrame:
    """The accounts with each row's `group`, its rarity in `powers` of ten, and whether the row `is_listed`.

    An entity's alerts add up, and if they are severe together, `who` names it. Other rows are grouped by their cause.
    """
    severity = pl.col("severity")
    is_entity = pl.col("who").is_not_null()
    accounts = _with_entities(severe)
    add_up = (severity.sum().over("key") >= least) & (pl.len().over("key") > 1)
    accounts = accounts.with_columns(who=pl.when(add_up).then("who"))
    cause = pl.concat_str(FINDING, separator="\0")
    accounts = accounts.with_columns(group=pl.when(is_entity).then("key").otherwise(cause))

    # Rows that break a guard lie in no box, so the search for surges cannot see that they are many.
    size = pl.len().over("group")
    worst = severity.max().over("group")
    times_expected = size / rows * 10 ** severity.min().over("group")
    is_crowd = (pl.col("rule") == GUARDED) & (size >= _FEWEST_IN_A_CROWD) & (times_expected >= TIMES_EXPECTED)
    powers = pl.when(is_crowd).then(times_expected.log10()).otherwise(0).clip(worst - least + RARER)
    # In a file by itself, the rarest of many merchants are flagged for being rare, which is no news.
    has_many_values = ((pl.col("value") == MANY_VALUES).any() | (pl.col("value").n_unique() > 4)).over("group")
    has_many_values &= pl.col("rule") == 0
    is_long_tail = lists_all & has_many_values
    return accounts.with_columns(
        powers=pl.when(is_long_tail).then(-9).otherwise(powers if not lists_all else worst - least + RARER),
        is_listed=is_entity | is_crowd | (severity >= least) | (lists_all & (severity >= worst - 1)),
    )


def _with_entities(severe: Severe) -> pl.DataFrame:
    """Where an entity's past flagged a row: `who` that is in words, and a `key` for it."""
    accounts = severe.accounts.with_columns(who=pl.lit(None, pl.String), key=pl.lit(None, pl.String))
    for entity in accounts["entity"].drop_nulls().unique():
        is_its = pl.when(pl.col("entity") == entity)
        who = is_its.then(pl.lit(f"{spell_name(entity)} " + texts(severe.rows[entity]))).otherwise("who")
        key = is_its.then(pl.lit(f"{entity}\0" + entity_keys(severe.rows[entity]))).otherwise("key")
        accounts = accounts.with_columns(who=who, key=key)
    return accounts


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
        "rule": pl.Series(model.rules.boxes.first_rule(rows), dtype=pl.Int32),
        "feature": [next((name for name in names if reason.startswith(f"{name} is ")), names[0]) for reason in reasons],
        "allowed": "",
        "entity": pl.Series([None] * rows.height, dtype=pl.String),
        "value": pl.Series([None] * rows.height, dtype=pl.String),
    }
    return Severe(rows, pl.DataFrame(accounts))


def _who(reading: Reading, sample: pl.DataFrame) -> list[Feature]:
    """The addresses and entities, which tell a few rows from the rest better than any measure does."""
    model = reading.model
    ends = reading.meter.columns if reading.meter else {}
    names = dict.fromkeys([*(ends[end] for end in ("source", "destination") if end in ends), *reading.entities])
    known = model.rules.schema.names
    usable = (name for name in names if name in sample and name not in known)
    stored = (name for name in usable if not model.past or name in model.past.sample)
    return [Feature(name, "code" if _has_small_numbers(sample[name]) else "category") for name in stored]


def _has_small_numbers(column: pl.Series) -> bool:
    """A card's sixteen digits are more than a float holds."""
    return column.dtype.is_numeric() and (column.cast(pl.Float64).abs() < 2.0**53).all()
