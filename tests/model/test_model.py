import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest

import ringfence as rf
from ringfence._support import forks
from ringfence.rules.condition import Rule
from ringfence.simulation import simulate_flows

FLOWS = simulate_flows(3000, each_attack=50, seed=1)


@pytest.fixture(scope="module")
def model():
    return rf.fit(simulate_flows(1500))


def verdicts(model):
    return [model.check(FLOWS, by=by).to_dicts() for by in ("rules", "detector")]


def test_a_model_survives_saving_and_saves_to_the_same_bytes(model, tmp_path):
    model.save(tmp_path / "a.fence")
    loaded = rf.load(tmp_path / "a.fence")
    assert verdicts(loaded) == verdicts(model)
    assert loaded.summary == model.summary
    loaded.save(tmp_path / "b.fence")
    assert (tmp_path / "a.fence").read_bytes() == (tmp_path / "b.fence").read_bytes()


def test_the_order_case_and_type_of_columns_do_not_matter(model):
    retyped = FLOWS.select(reversed(FLOWS.columns)).with_columns(pl.col("protocol").str.to_uppercase())
    retyped = retyped.rename(str.upper).to_pandas()
    assert [model.check(retyped, by=by).to_dicts() for by in ("rules", "detector")] == verdicts(model)


@pytest.mark.parametrize("by", ["rules", "detector"])
def test_no_rows_give_no_verdicts(model, by):
    assert model.check(FLOWS.clear(), by=by).schema == model.check(FLOWS).schema


def test_the_detector_s_alerts_all_have_a_reason_and_a_severity(model):
    checked = model.check(FLOWS, by="detector")
    assert checked["anomaly"].to_list() == model.detector.is_anomaly(FLOWS).tolist()
    assert checked["reason"].is_not_null().equals(checked["anomaly"])
    assert (checked["severity"] > 0).equals(checked["anomaly"])


@pytest.mark.parametrize(
    ("column", "value"), [("duration", 900.5), ("bytes_in", 10**7), ("protocol", "gre"), ("duration", None)]
)
def test_where_the_rules_are_blind_the_detector_names_the_odd_feature(model, column, value):
    blind = model.with_rules(rf.RuleSet(model.rules.schema, (), [Rule(())]))
    rows = simulate_flows(50, seed=2).with_columns(pl.lit(value, FLOWS.schema[column]).alias(column))
    reasons = blind.check(rows, by="detector")["reason"]
    assert reasons.str.starts_with(f"{column} is {value or 'missing'}; the detector expects").mean() > 0.9


def test_a_repaired_row_is_normal(model):
    flagged = FLOWS.filter(model.rules.is_anomaly(FLOWS))
    assert not model.check(model.repair(flagged)["repaired"].struct.unnest())["anomaly"].any()


def test_allowing_gives_a_new_model(model):
    scans = FLOWS.filter(label="scan")
    assert not model.allow(scans).check(scans)["anomaly"].any()
    assert model.check(scans)["anomaly"].mean() > 0.9


def test_threads_can_share_a_loaded_model(model, tmp_path):
    model.save(tmp_path / "a.fence")
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(verdicts, [rf.load(tmp_path / "a.fence")] * 4)) == [verdicts(model)] * 4


def test_a_model_can_be_sent_to_another_process(model):
    assert verdicts(pickle.loads(pickle.dumps(model))) == verdicts(model)


def in_a_fork(work):
    """The exit code of a child that does `work`; None if it hangs."""
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join(30)
    code = child.exitcode
    child.kill()
    return code


@pytest.mark.filterwarnings("ignore:.*fork")
def test_after_any_fork_arrays_are_judged_and_check_does_not_hang(monkeypatch):
    monkeypatch.setattr(forks, "_PATIENCE", 0.2)
    rows = np.random.default_rng(0).normal(size=(20_000, 3))
    model = rf.fit(rows[:500])
    expected = model.rules.is_anomaly(rows), model.detector.is_anomaly(rows)

    def work():
        np.testing.assert_equal((model.rules.is_anomaly(rows), model.detector.is_anomaly(rows)), expected)
        with pytest.raises(RuntimeError, match="spawn"):
            model.check(rows)

    assert in_a_fork(work) == 0


@pytest.mark.parametrize("entity", [(), ("customer",)])
def test_a_model_that_is_loaded_before_a_fork_checks_rows_after_it(entity, tmp_path):
    rows = FLOWS.with_columns(customer=pl.format("c{}", pl.int_range(pl.len()) % 40))
    model = rf.fit(rows, entity=entity)
    assert bool(model.rules.lookups) == bool(entity)
    model.save(tmp_path / "a.fence")
    rows.write_csv(tmp_path / "flows.csv")
    script = """if True:
        import os, ringfence as rf
        model = rf.load("a.fence")
        if os.fork() == 0:
            print(model.check(rf.read_table("flows.csv"))["anomaly"].sum())
        else:
            os.wait()"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, timeout=120, check=True)
    assert int(done.stdout) == model.rules.is_anomaly(rows).sum()
