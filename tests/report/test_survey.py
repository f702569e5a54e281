"""What the page counts and lists, against plain ways of doing so."""

from functools import partial

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.stats import ks_2samp

from ringfence.io.read import Batch
from ringfence.jobs.batches import Batches
from ringfence.labels import Label
from ringfence.report import listing
from ringfence.report.contrast import largest_gap
from ringfence.report.survey import Scope, Survey
from ringfence.report.timeline import ALERTS, EVERY_ROW, Timeline
from ringfence.triage.survey import Reading
from tests.fitting.days import DAY, MONDAY


def surveyed(model, rows, size=10_000, **scope):
    parts = model.prepare(rows).iter_slices(size)
    job = Batches(lambda: (Batch(part, part) for part in parts))
    return job.merged(partial(Survey.of, Scope(Reading(model, None), **scope)))


@pytest.fixture(scope="module")
def triage(server, attacked):
    return server.triage(attacked)


def test_batches_add_up_and_listed_rows_are_those_that_they_name(server, attacked, triage):
    found = surveyed(server, attacked, 700, incidents=triage.found.incidents, label=Label.of("label", "BENIGN"))
    verdicts, facts = server.check(attacked), found.listing.facts
    is_involved = verdicts["anomaly"] | pl.Series(triage.membership > 0)
    assert facts["place"].to_list() == is_involved.arg_true().to_list()
    assert_frame_equal(found.listing.rows, server.prepare(attacked).filter(is_involved))
    assert facts["reason"].to_list() == verdicts.filter(is_involved)["reason"].to_list()
    assert facts["kind"].to_list() == attacked.filter(is_involved)["label"].to_list()
    assert found.by_rule.tolist() == np.bincount(server.rules.first_rule(attacked)).tolist()
    assert found.by_reason["scattered"].sum() == triage.other_alerts

    (sources,) = found.parties.busiest(["src_ip"], 1000)
    counted = {party["value"]: party["rows"] for party in sources["top"]}
    assert counted == dict(attacked.filter(is_involved)["src_ip"].value_counts().rows())
    lanes = dict(found.timeline.counts.group_by("lane").agg(pl.col("rows").sum()).rows())
    assert lanes == {EVERY_ROW: 3360, ALERTS: verdicts["anomaly"].sum(), 1: 300, 2: 60}


def test_a_crowd_hides_no_rare_alert_however_the_rows_are_batched(server, attacked, triage, monkeypatch):
    monkeypatch.setattr(listing, "MOST_ALERTS", 100)
    whole, parts = (surveyed(server, attacked, size, incidents=triage.found.incidents) for size in (10_000, 700))
    assert_frame_equal(whole.listing.sample_of(1), parts.listing.sample_of(1))
    for found in whole, parts:
        assert found.listing.rows.height <= 200 and found.listing.sample_of(1).height == 50
        assert (found.listing.facts["incidents"].list.len() == 0).sum() == triage.other_alerts


def timeline(seconds):
    seconds = pl.Series(seconds, dtype=pl.Float64)
    return Timeline.of(seconds, np.arange(len(seconds)), {ALERTS: np.arange(1)})


def test_a_wild_or_missing_time_does_not_squeeze_the_timeline():
    seconds = MONDAY + np.random.default_rng(0).uniform(0, DAY, 9000)
    drawn = timeline(seconds[:5000]).merge(timeline([*seconds[5000:], MONDAY + 900 * DAY, None])).drawn()
    assert (drawn["start"], drawn["end"], drawn["width"]) == (MONDAY, MONDAY + DAY, 600)
    assert (drawn["rows"], drawn["strays"]) == (9001, 1)
    assert drawn["lanes"][EVERY_ROW]["peak"] == np.bincount((seconds - MONDAY).astype(int) // 600).max()


def test_dates_without_hours_get_a_bar_each():
    assert timeline(MONDAY + DAY * np.arange(5)).drawn()["width"] == DAY


@pytest.mark.parametrize("seed", range(5))
def test_the_largest_gap_is_scipys(seed):
    random = np.random.default_rng(seed)
    own, usual = np.sort(random.poisson(seed + 1, 30)), np.sort(random.poisson(3, 200))
    assert largest_gap(own, usual) == pytest.approx(ks_2samp(own, usual, method="asymp").statistic)
