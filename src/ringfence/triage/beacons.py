"""Beacons: flows that come in a steady rhythm, to a destination that the baseline never saw."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from ringfence._support.wording import count, first_few
from ringfence.io.read import Batch
from ringfence.jobs.batches import Job, Place
from ringfence.network.traffic import PAIR, plain_flows
from ringfence.rules.text import spell
from ringfence.triage.candidate import Candidate
from ringfence.triage.clock import length
from ringfence.triage.comparison import MOST_CANDIDATES, Comparison
from ringfence.triage.pairs import service
from ringfence.triage.survey import Reading

_FEWEST_BEATS = 20  # Flows at random times keep a rhythm this long about once in a thousand pairs.
# A beacon lasts at least this many seconds. A download in pieces has a rhythm too, but soon ends.
_SHORTEST = 600
# Flows within this many seconds of each other count as one beat.
_SAME_BEAT = 1.0
# A gap is steady if it differs from the usual gap by at most this share.
_JITTER = 0.5
# This share of the gaps must be steady. A machine that sleeps, or a lost flow, makes a few long ones.
_STEADY_SHARE = 0.8
_MOST_PAIRS = 5000
# At most this many times are kept for each pair.
_MOST_TIMES = 400
_TIME_SERVICE = 123  # Its pools hand out new servers all the time, and clients poll them in a rhythm.
# Nothing like a beacon is usual, so it is ranked as if it were this many times the usual.
_TIMES_USUAL = 100


@dataclass(frozen=True)
class _Times:
    """The earliest times of each pair."""

    table: pl.DataFrame

    def merge(self, later: _Times) -> _Times:
        both = pl.concat([self.table, later.table])
        return _Times(both.filter(pl.col("time").rank("ordinal").over(PAIR) <= _MOST_TIMES))


def find_beacons(comparison: Comparison, reading: Reading, job: Job) -> list[Candidate]:
    """It takes a pass of its own, if some pair is new and lasts long enough."""
    suspects = _suspects(comparison)
    if suspects.is_empty():
        return []
    pairs = suspects.select(PAIR)
    meter = comparison.meter

    def times_in(batch: Batch, _: Place) -> _Times:
        flows = plain_flows(reading.rows(batch)[0], meter).select(*PAIR, "time").drop_nulls("time")
        times = _Times(flows.join(pairs, on=PAIR, how="semi", nulls_equal=True).with_columns(pl.col(pl.String) + ""))
        return _Times(times.table.clear()).merge(times)

    times = job.merged(times_in).table.group_by(PAIR).agg("time")
    gaps = pl.Series("gap", [steady_gap(each.to_numpy()) for each in times["time"]], pl.Float64)
    steady = times.with_columns(gaps).drop_nulls("gap")
    beacons = suspects.join(steady, on=PAIR, nulls_equal=True, maintain_order="left")
    groups = beacons.head(MOST_CANDIDATES).group_by("destination", "port", maintain_order=True)
    return [_candidate(comparison, group) for _, group in groups]


def steady_gap(times: np.ndarray) -> float | None:
    """The usual gap between these times, if they keep a rhythm.

    >>> steady_gap(np.arange(30) * 60.0), steady_gap(np.arange(30) ** 3.0)
    (60.0, None)
    """
    gaps = np.diff(np.sort(times))
    gaps = gaps[gaps > _SAME_BEAT]
    if len(gaps) < _FEWEST_BEATS - 1:
        return None
    usual = float(np.median(gaps))
    return usual if np.mean(abs(gaps - usual) <= _JITTER * usual) >= _STEADY_SHARE else None


def _suspects(comparison: Comparison) -> pl.DataFrame:
    entries = comparison.traffic.entries.drop_nulls("destination")
    entries = entries.join(comparison.past.destinations, on="destination", how="anti")
    if _TIME_SERVICE in comparison.past.pairs["port"]:
        entries = entries.filter(pl.col("port").ne_missing(_TIME_SERVICE))
    pairs = entries.group_by(PAIR).agg(pl.col("flows").sum(), span=pl.col("last").max() - pl.col("first").min())
    lasting = pairs.filter(pl.col("flows") >= _FEWEST_BEATS, pl.col("span") >= _SHORTEST)
    return lasting.sort("span", *PAIR, descending=True).head(_MOST_PAIRS)


def _candidate(comparison: Comparison, group: pl.DataFrame) -> Candidate:
    lead = group.row(0, named=True)
    sources = group["source"].to_list()
    who = spell(sources[0])
    how_often = f", {count(lead['flows'], 'time')}"
    if len(sources) > 1:
        who = f"{len(sources)} sources ({first_few([*map(spell, sources)], 2)})"
        how_often = ""
    claim = f"{who} called {service(lead['destination'], lead['port'])} about every {length(lead['gap'])}{how_often}"
    signature = comparison.signature({"source": sources, "destination": [lead["destination"]], "port": [lead["port"]]})
    return Candidate("pair", signature, claim, "the baseline has no flow to that address", _TIMES_USUAL, 0.0, 0)
