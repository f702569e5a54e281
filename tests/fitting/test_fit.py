import os
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.ensemble import IsolationForest

import ringfence as rf
from ringfence.simulation import simulate_flows

FLOWS = simulate_flows(800, each_attack=10)
LABELLED = {"label": "label", "normal": "normal"}


def test_frames_arrays_and_files_give_the_same_rules(tmp_path):
    array = np.random.default_rng(0).normal(size=(400, 3))
    frame = pl.DataFrame(array, schema=["column_1", "column_2", "column_3"])
    frame[:150].write_csv(tmp_path / "a.csv")
    frame[150:].write_csv(tmp_path / "b.csv")
    model = rf.fit(array)
    for data in frame, pd.DataFrame(array, columns=frame.columns), tmp_path, sorted(tmp_path.iterdir()):
        assert rf.fit(data).rules == model.rules
    assert model.check(array).equals(model.check(frame))


def test_an_array_keeps_every_column_and_a_counter_in_it_is_named(caplog):
    array = np.c_[np.arange(300), np.random.default_rng(0).normal(size=300), np.full(300, np.nan)]
    assert rf.fit(array).rules.is_anomaly(array).mean() < 0.1
    assert "a counter in 'column_1'" in caplog.text


@pytest.mark.parametrize("detector", [None, "forest"])
def test_the_order_of_the_columns_changes_no_verdict(detector):
    flows, fresh = FLOWS.select(reversed(FLOWS.columns)), simulate_flows(3000, each_attack=50, seed=1)
    model, other = (rf.fit(table, detector=detector, **LABELLED) for table in (FLOWS, flows))
    assert other.rules.schema.names == other.detector.schema_.names == model.rules.schema.names[::-1]
    assert other.rules.envelope[::-1] == model.rules.envelope
    assert other.rules.groups[1:] == model.rules.groups[1:]
    assert other.check(fresh).equals(model.check(fresh))
    assert [rule.typical[::-1] for rule in other.rules.rules] == [rule.typical for rule in model.rules.rules]
    np.testing.assert_array_equal(other.detector.anomaly_score(fresh), model.detector.anomaly_score(fresh))


def test_a_large_input_is_sampled_alike_from_files_and_from_memory(tmp_path, monkeypatch):
    monkeypatch.setattr("ringfence.fitting.drawing.SAMPLE_ROWS", (300, 300))
    for number, part in enumerate(FLOWS.iter_slices(200)):
        part.write_parquet(tmp_path / f"{number}.parquet")
    model = rf.fit(tmp_path, **LABELLED)
    assert (model.summary.rows, model.summary.normal_rows, model.summary.sampled_rows) == (840, 800, 300)
    assert model.rules == rf.fit(FLOWS, **LABELLED).rules


def test_the_seed_gives_the_same_model_on_any_number_of_threads(tmp_path):
    simulate_flows(3000).write_parquet(data := tmp_path / "flows.parquet")
    rf.fit(data).save(tmp_path / "here.fence")
    threads = dict.fromkeys(["NUMBA_NUM_THREADS", "POLARS_MAX_THREADS", "OPENBLAS_NUM_THREADS"])
    for count in "1", "3":
        command = [sys.executable, "-m", "ringfence", "fit", data, "-o", tmp_path / "there.fence"]
        subprocess.run(command, env=os.environ | dict.fromkeys(threads, count), check=True, capture_output=True)
        assert rf.load(tmp_path / "there.fence").rules == rf.load(tmp_path / "here.fence").rules


def test_columns_can_be_ignored_kept_and_made_categories():
    model = rf.fit(FLOWS, ignore="DURATION", keep=["src_port"], categories=["packets_in"], **LABELLED)
    kinds = {feature.name: feature.kind for feature in model.rules.schema.features}
    assert "duration" in model.summary.left_out
    assert (kinds["src_port"], kinds["packets_in"]) == ("code", "code")
    assert model.detector.is_anomaly(FLOWS).shape == model.rules.is_anomaly(FLOWS).shape == (FLOWS.height,)


def test_a_given_detector_is_copied_with_its_settings():
    given = rf.KNN(k=3, false_alarm_rate=0.05)
    model = rf.fit(FLOWS, detector=given, **LABELLED)
    assert (model.detector.k, model.summary.false_alarm_rate) == (3, 0.05)
    assert not hasattr(given, "schema_")
    with pytest.raises(rf.InputError, match="extract_rules"):
        rf.fit(FLOWS, detector=IsolationForest())


@pytest.mark.parametrize("given", [rf.SVDD(nu=0.3), rf.SVDD(C=0.005), rf.KNN(contamination=0.3)], ids=repr)
def test_a_rate_replaces_the_threshold_of_a_given_detector(given):
    model = rf.fit(np.random.default_rng(0).normal(size=(400, 2)), detector=given, false_alarm_rate=0.02)
    assert model.summary.rejected == pytest.approx(0.02, abs=0.003)


def test_negative_examples_end_up_outside():
    random = np.random.default_rng(0)
    points = np.concatenate([random.uniform(-1, 1, (600, 2)), random.normal(0.4, 0.02, (30, 2))])
    is_fraud = np.arange(630) >= 600
    table = pl.DataFrame(points, schema=["a", "b"]).with_columns(fraud=is_fraud)
    table = table.filter(is_fraud | (np.hypot(*(points - 0.4).T) > 0.05))
    models = (rf.fit(table, label="fraud", normal=False, nu=0.05, negatives=given) for given in (False, True))
    without, with_them = (model.summary.others.by_detector for model in models)
    assert with_them > without + 0.5


def test_per_source_counts_are_added_unless_declined(tmp_path):
    flows = simulate_flows(800).with_columns(timestamp=1.7e9 + pl.int_range(800) / 2, dst_ip=pl.lit("192.0.2.1"))
    model = rf.fit(flows)
    assert "source_flows_60s" in model.rules.schema.names
    assert "source_flows_60s" not in rf.fit(flows, windows=False).rules.schema.names
    assert model.check(flows.with_columns(src_ip=pl.lit("198.51.100.7")))["reason"][-1].startswith("source_")


def test_one_stray_row_does_not_widen_the_envelope():
    stray = simulate_flows(1).with_columns(bytes_in=pl.lit(10**12, pl.Int64))
    envelope = rf.fit(pl.concat([simulate_flows(800), stray])).rules.envelope
    assert next(condition.span[1] for condition in envelope if condition.feature == "bytes_in") < 10**6
