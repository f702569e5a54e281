"""Sources and pairs, in simulated days of one server."""

from datetime import UTC

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ringfence as rf
from ringfence.network import traffic
from ringfence.network.discovery import meter_of
from ringfence.network.traffic import Traffic, plain_flows
from ringfence.triage.beacons import steady_gap
from tests.fitting.days import DAY, burst, day, scan, together
from tests.triage.events import (
    CLIENT,
    OUTSIDE,
    assert_conditions_select_their_rows,
    calls,
    slow_scan,
    the_incident,
    with_planted,
)

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize(
    "rows",
    [lambda: day(1), lambda: day(2, 15_000), lambda: together(*map(day, range(1, 6))), lambda: day(1).head(100)],
    ids=["ordinary", "busier", "longer", "short"],
)
def test_normal_days_have_no_crowds(server, rows):
    assert server.triage(rows()).incidents["kind"].to_list() in ([], ["row"])


@pytest.mark.parametrize(
    ("attack", "kind", "words"),
    [
        (lambda: scan(300, DAY + 500), "source", "203.0.113.9 tried 300 ports"),
        (slow_scan, "source", "203.0.113.9 tried 150 ports"),
        (lambda: burst(400, DAY + 7300), "pair", "made 400 flows in an hour to 192.0.2.1 port 443"),
        (
            lambda: calls(RANDOM.uniform(270, 330, 40)),
            "pair",
            f"called {OUTSIDE} port 443 about every 5 minutes, 40 times",
        ),
        (lambda: calls(RANDOM.exponential(15, 500)), "pair", f"to {OUTSIDE} port 443"),
    ],
    ids=["scan", "slow scan", "flood", "beacon", "trickle"],
)
def test_one_event_is_one_incident(server, attack, kind, words):
    rows = with_planted(attack())
    triage = server.triage(rows)
    incident = the_incident(triage, rows["planted"] == 1)
    assert (incident["incident"], incident["kind"]) == (1, kind)
    assert words in incident["summary"]
    assert incident["first"].replace(tzinfo=UTC).timestamp() == pytest.approx(rows.filter(planted=1)["ts"].min(), abs=1)
    assert incident["sources"] == rows.filter(planted=1)["src_ip"].unique().to_list()
    assert triage.incidents["rows"][1:].sum() < 3
    assert_conditions_select_their_rows(triage, rows)


def test_a_slow_upload_is_known_by_its_total():
    upload = calls(RANDOM.exponential(900, 80), start=DAY).with_columns(bytes_in=pl.lit(30_000, pl.Int64), dst_port=25)
    rows = with_planted(upload).rename({"bytes_in": "bytes_sent"})
    incident = the_incident(rf.fit(day(0).rename({"bytes_in": "bytes_sent"})).triage(rows), rows["planted"] == 1)
    assert f"{CLIENT} sent 2.4 MB to {OUTSIDE} port 25" in incident["summary"]


def test_sources_that_act_together_are_one_incident(server):
    rows = with_planted(together(*(slow_scan(100 + n, f"203.0.113.{n}") for n in range(6))))
    incident = the_incident(server.triage(rows), rows["planted"] == 1)
    assert incident["source_count"] == 6
    assert "each tried 100 to 105 ports" in incident["summary"]


def test_what_a_host_always_did_is_no_incident():
    def with_habits(number):
        return together(day(number), slow_scan(start=number * DAY), calls(np.full(500, 60), number * DAY))

    assert rf.fit(with_habits(0)).triage(with_habits(1)).incidents.is_empty()


def test_a_scan_in_the_baseline_does_not_hide_the_next():
    model = rf.fit(together(day(0), scan(400, 9000, "203.0.113.50")))
    rows = with_planted(scan(100, DAY + 500))
    assert the_incident(model.triage(rows), rows["planted"] == 1)["kind"] == "source"


@pytest.mark.parametrize(
    "written",
    [
        pl.col("ts"),
        (pl.col("ts") * 1000).cast(pl.Int64),
        pl.from_epoch((pl.col("ts") * 1000).cast(pl.Int64), "ms"),
        pl.from_epoch((pl.col("ts") * 1000).cast(pl.Int64), "ms").dt.replace_time_zone("UTC"),
        pl.from_epoch((pl.col("ts") * 1000).cast(pl.Int64), "ms").dt.to_string("%Y-%m-%dT%H:%M:%S%.3fZ"),
    ],
    ids=["seconds", "milliseconds", "datetime", "utc", "text"],
)
def test_an_episode_of_a_busy_pair_is_cut_out_by_its_hours(written):
    def polling(number):
        return calls(np.full(1400, 60), number * DAY, destination="192.0.2.1")

    model = rf.fit(together(day(0, 1000), polling(0)).with_columns(ts=written))
    tunnel = calls(RANDOM.uniform(0.3, 5.7, 1500), destination="192.0.2.1")
    rows = with_planted(tunnel, polling(1)).with_columns(ts=written)
    triage = model.triage(rows)
    incident = the_incident(triage, rows["planted"] == 1)
    assert incident["rows"] - 1500 == pytest.approx(incident["expected"], rel=0.3)
    assert_conditions_select_their_rows(triage, rows)


def test_flows_without_a_clock_still_have_sources():
    rows = with_planted(slow_scan()).drop("ts")
    incident = the_incident(rf.fit(day(0).drop("ts")).triage(rows), rows["planted"] == 1)
    assert (incident["kind"], incident["first"]) == ("source", None)


def test_random_times_seldom_have_a_rhythm():
    assert sum(steady_gap(RANDOM.exponential(60, 20).cumsum()) is not None for _ in range(2000)) <= 4
    asleep = np.r_[0:30, 500:530] * 60.0
    assert steady_gap(asleep) == 60


def flows_of(rows):
    return plain_flows(rows, meter_of(rows))


@given(st.lists(st.integers(0, 600), max_size=4))
def test_traffic_is_counted_as_row_by_row_however_it_is_split(edges):
    flows = flows_of(together(day(0, 500), scan(100, 4000)))
    edges = sorted(edges)
    first, *others = (Traffic.of(flows[start:end]) for start, end in zip([0, *edges], [*edges, 600], strict=True))
    for other in others:
        first = first.merge(other)
    ports, hours = {}, {}
    for source, port, time in flows.select("source", "port", "time").rows():
        ports.setdefault(source, set()).add(port)
        hours.setdefault(source, []).append(time // 3600)
    expected = {s: (len(hours[s]), max(map(hours[s].count, hours[s])), len(ports[s])) for s in ports}
    assert {row[0]: row[1:] for row in first.sources().select("source", "flows", "hourly", "ports").rows()} == expected


def test_beyond_its_limit_traffic_keeps_heavy_pairs_and_still_measures_a_scan(monkeypatch):
    monkeypatch.setattr(traffic, "MOST_ENTRIES", 1000)
    flows = flows_of(together(day(0, 6000), scan(3000, 4000), calls(np.full(300, 10), 7200)))
    merged, *others = map(Traffic.of, flows.iter_slices(500))
    for other in others:
        merged = merged.merge(other)
    assert merged.entries.height <= 2000 < flows.height
    assert merged.sources().filter(source="203.0.113.9")["ports"].item() == pytest.approx(3000, rel=0.25)
    assert merged.pairs().filter(destination=OUTSIDE)["hourly"].item() == 300
    assert merged.seconds == pytest.approx(DAY, rel=0.01)
