import numpy as np
import polars as pl
import pytest

import ringfence as rf
from ringfence.simulation import simulate_flows

TOTAL = 200_000


def like_web(count, seed, **columns):
    web = simulate_flows(10 * count, seed=seed).filter(dst_port=443).head(count)
    return web.with_columns(**{name: pl.lit(value, pl.Int64) for name, value in columns.items()})


def backups(count, seed):
    return like_web(count, seed, dst_port=873).with_columns(pl.col("bytes_out") + 5_000_000)


@pytest.fixture(scope="module")
def model():
    """Fitted on a small sample of flows that hold a rare backup, an outsized row of it, a burst, and a stray row."""
    random = np.random.default_rng(0)
    parts = {
        "usual": (simulate_flows(TOTAL), np.arange(TOTAL)),
        "backup": (backups(9, 1), random.integers(TOTAL, size=9)),
        "outsized": (like_web(1, 2, dst_port=873, bytes_out=10**12), [5]),
        "burst": (like_web(30, 3, dst_port=23), np.full(30, 70_000)),
        "stray": (like_web(1, 4, dst_port=139), [9]),
    }
    flows = pl.concat(rows.with_columns(place=pl.Series(places, dtype=pl.Int64)) for rows, places in parts.values())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ringfence.fitting.drawing.SAMPLE_ROWS", (1500, 1500))
        return rf.fit(flows.sort("place").drop("place"))


@pytest.fixture(scope="module")
def accepted(model, tmp_path_factory):
    model.rules_only().save(path := tmp_path_factory.mktemp("services") / "model.fence")
    return rf.load(path).accept("dst_port", 873)


def test_a_rare_service_is_proposed_and_not_allowed(model):
    found = [(each.column, each.value, each.rows, each.accepted) for each in model.summary.services]
    assert found == [("dst_port", "873", 10, False)]
    assert model.rules.is_anomaly(backups(100, 5)).all()


def test_an_accepted_service_is_allowed(accepted):
    assert accepted.rules.is_anomaly(backups(100, 5)).mean() < 0.2
    assert accepted.summary.services[0].accepted
    assert accepted.accept("DST_PORT", "873").rules == accepted.rules


def test_it_has_bounds_of_its_own(accepted):
    for rows in (
        like_web(20, 6, dst_port=873),
        like_web(20, 6, dst_port=873, bytes_out=10**9),
        backups(20, 6).with_columns(bytes_in=100_000),
        backups(20, 6).with_columns(protocol=pl.lit("udp")),
    ):
        assert accepted.rules.is_anomaly(rows).all()


@pytest.mark.parametrize("port", [23, 139])
def test_a_burst_and_a_stray_row_are_no_services(accepted, port):
    assert accepted.rules.is_anomaly(like_web(20, 6, dst_port=port)).all()
    with pytest.raises(rf.InputError, match="They are 'dst_port=873'"):
        accepted.accept("dst_port", port)


def test_other_traffic_gains_nothing_from_the_wider_envelope(accepted):
    assert accepted.rules.is_anomaly(simulate_flows(500, seed=7).with_columns(bytes_out=5_000_000)).all()


def test_chance_makes_no_service_of_an_ephemeral_port(monkeypatch):
    monkeypatch.setattr("ringfence.fitting.drawing.SAMPLE_ROWS", (1500, 1500))
    ports = np.random.default_rng(0).integers(32768, 61000, TOTAL)
    assert rf.fit(simulate_flows(TOTAL).with_columns(dst_port=ports), false_alarm_rate=0.1).summary.services == ()
