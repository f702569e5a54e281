import numpy as np
import polars as pl
import pytest

import ringfence as rf
from ringfence.series.monitor import Monitor
from tests.series.metrics import DAY, HISTORY, SIZE, at, hosts, moment, timed, traffic
from tests.series.waves import dented, near, wave

SPLIT = 2 * 4 * DAY
IS_BUSY = pl.col("host") == "busy"


@pytest.fixture(scope="module")
def fleet():
    return rf.Fleet("host").fit(hosts()[:SPLIT])


def fed(monitor, rows, size):
    rows = rows.with_columns(pl.selectors.datetime().cast(pl.String))
    return [alert for part in rows.iter_slices(size) for alerts in monitor.add(part) for alert in alerts.to_dicts()]


def test_each_host_is_judged_against_its_own_past(fleet, tmp_path):
    later = hosts()[SPLIT:].with_columns(cpu=pl.col("cpu") - 70 * IS_BUSY).sample(fraction=1, shuffle=True, seed=0)
    fleet.save(tmp_path / "fleet.fence")
    found = rf.load(tmp_path / "fleet.fence").scan(later)
    assert found.spans["host"].to_list() == ["busy"] and found.spans.equals(fleet.scan(later).spans)
    assert found.anomaly.to_list() == (later["host"] == "busy").to_list()


@pytest.mark.parametrize("rows_left", [0, 100])
def test_a_host_that_stops_reporting_is_an_alert(fleet, rows_left):
    later = hosts()[SPLIT:].filter(~IS_BUSY | (pl.int_range(pl.len()) < rows_left))
    host, reason = fleet.scan(later).spans["host", "reason"].row(0)
    assert host == "busy" and "cpu reported nothing" in reason


def test_series_that_cannot_be_judged_are_named(fleet, caplog):
    stray = hosts()[-1:].with_columns(host=pl.lit("new"))
    found = fleet.scan(pl.concat([hosts()[SPLIT:], stray]))
    assert found.scores.null_count() == 1 and found.alarms == 0
    assert "1 series could not be used: host=new" in caplog.text


@pytest.mark.parametrize("numbered", [False, True])
def test_interleaved_hosts_are_never_one_series(numbered):
    table = hosts()
    if numbered:
        table = table.with_columns(pl.col("time").dt.truncate("5m"), host=IS_BUSY.cast(pl.Int64))
    with pytest.raises(rf.InputError, match="differ in 'host'"):
        rf.WindowDetector().find(table)


def test_a_shift_or_a_status_is_no_host():
    status = np.random.default_rng(0).choice(["ok", "slow"], SIZE)
    table = timed(rps=traffic(), status=status).with_columns(shift=(pl.col("time").dt.hour() // 8).cast(pl.String))
    assert rf.WindowDetector().find(table).is_empty()


@pytest.mark.parametrize("size", [29, 5000])
def test_a_monitor_tells_each_event_once_and_follows_growth(size):
    values = traffic() * (1 + np.arange(SIZE) / DAY / 100)
    values[at(2, 12, 3)] = 0
    values[at(6, 12, 0)] *= 3
    table = timed(rps=values)
    alerts = fed(Monitor(rf.WindowDetector().fit(table[:HISTORY])), table[HISTORY:], size)
    assert [alert["start_time"][:16] for alert in alerts] == ["2024-01-24 12:00", "2024-01-28 12:00"]


def test_a_monitor_sees_shapes_and_needs_no_times():
    (alert,) = fed(
        Monitor(rf.WindowDetector().fit(pl.DataFrame({"flow": wave()}))), pl.DataFrame({"flow": dented()}), 90
    )
    assert near(int(alert["peak_time"]), 1200)


def test_a_spreadsheets_day_numbers_are_dates_even_one_row_at_a_time():
    values = traffic(size=6 * DAY)
    values[4 * DAY + 2] = 2000
    table = pl.DataFrame({"time": (45_292 + np.arange(6 * DAY) / DAY).round(5), "rps": values})
    detector = rf.WindowDetector().fit(table[: 4 * DAY])
    (alert,) = fed(Monitor(detector), table[4 * DAY :][:5].cast({"time": pl.String}), 1)
    assert "at 2024-01-05 00:10;" in alert["reason"]
    assert "at 2024-01-05 00:10;" in detector.find(table[4 * DAY :], top=1)["reason"].item()


def test_a_monitor_tells_of_a_noisy_stretch_once():
    values = traffic()
    values[at(2, 0, 24)] += np.random.default_rng(1).normal(0, 30, DAY)
    table = timed(rps=values)
    assert len(fed(Monitor(rf.WindowDetector().fit(table[:HISTORY])), table[HISTORY : HISTORY + 4 * DAY], 29)) == 1


def test_a_monitor_tells_of_a_silence_once(fleet):
    monitor = Monitor(fleet)
    assert not fed(monitor, hosts()[SPLIT : SPLIT + 40], 10)
    assert not monitor.wait(monitor.latest + 600)
    silent = pl.concat(monitor.wait(monitor.latest + 3600))
    assert sorted(silent["host"]) == ["busy", "idle"] and set(silent["view"]) == {"silence"}
    assert not monitor.wait(monitor.latest + 7200)
    assert not fed(monitor, hosts().filter(pl.col("time") > moment(4 * DAY + 60)), 50)
