"""Scans in real traffic, from the file to the reason."""

import numpy as np
import polars as pl
import pytest

import ringfence as rf
from ringfence.checking import check_batch, read_for
from ringfence.checking.watching import Watch
from ringfence.network.windows import SourceWindows, window_columns

NORMAL = ["1kxun.pcap", "alexa-app.pcapng", "skype.pcap", "iphone.pcap", "android.pcap"]


@pytest.fixture(scope="module")
def zeek(public_data):
    return public_data / "flows" / "zeek"


@pytest.fixture(scope="module")
def zeek_model(zeek):
    return rf.fit(rf.read_table(zeek / "slips_mixed_conn.json.log"), random_state=0)


def test_a_syn_scan_is_flagged_without_the_port(public_data):
    pytest.importorskip("nfstream")
    flows = rf.read_table([public_data / "pcap" / name for name in NORMAL])
    flows = SourceWindows(window_columns(flows)).add(flows)  # before the split, which would thin the counts
    scan = rf.read_table(public_data / "pcap" / "synscan.pcap")
    false_alarms = []
    for held_out in np.arange(5)[:, None] == np.random.default_rng(0).permutation(len(flows)) % 5:
        model = rf.fit(flows.filter(~held_out), ignore=["dst_port"], random_state=0)
        false_alarms.extend(model.check(flows.filter(held_out))["anomaly"])
        assert model.check(scan)["anomaly"].mean() >= 0.9
    assert np.mean(false_alarms) <= 0.03


def test_a_vertical_scan_is_explained_by_the_number_of_ports(zeek, zeek_model):
    verdicts = zeek_model.check(rf.read_table(zeek / "slips_vertical_portscan_conn.json.log"))
    assert verdicts["anomaly"].mean() >= 0.9
    assert verdicts["reason"].str.contains(r"source_ports_60s is \d+").mean() >= 0.5


def test_the_rules_and_the_detector_accept_the_table_they_were_fitted_on(zeek, zeek_model):
    table = rf.read_table(zeek / "slips_mixed_conn.json.log")
    flagged = zeek_model.rules.is_anomaly(table)
    assert flagged.tolist() == zeek_model.check(table)["anomaly"].to_list()
    # Both were asked to flag 1%. The rules are fitted on a part of the rows, and hold that rate only roughly.
    assert flagged.mean() <= 0.025
    assert zeek_model.detector.is_anomaly(table).mean() <= 0.01


@pytest.mark.parametrize("name", ["slips_mixed_conn.json.log", "slips_ctu-sme-11_conn.log.labeled"])
def test_watch_gives_the_alerts_that_check_gives(zeek, name, monkeypatch):
    model = rf.fit(rf.read_table(zeek / name)[:200], random_state=0)
    checked = pl.concat(check_batch(model, batch)[0] for batch in read_for(model, zeek / name))
    monkeypatch.setattr("ringfence.io.live.streams.CHUNK", 9000)
    monkeypatch.setattr("ringfence.checking.source._BACKLOG", 1)
    watch = Watch(model, str(zeek / name), lambda: watch.rows == len(checked))
    columns = "uid", "source_flows_60s", "source_hosts_60s", "severity", "reason"
    alerts = pl.concat(batch.select(columns) for batch in watch)
    assert alerts.rows() == checked.filter("anomaly").select(columns).rows()
