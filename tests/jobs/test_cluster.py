"""On a real cluster of two worker processes, everything comes out as it does on one machine."""

import json
import os
import signal
import sys
import time

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

import ringfence as rf
from ringfence.checking import check_files
from ringfence.cli import app
from ringfence.evaluation import evaluate_files
from ringfence.jobs.cluster import connect, partitions
from ringfence.labels import Label
from ringfence.model import Model
from ringfence.series.files import scan_files
from ringfence.simulation import simulate_flows

distributed = pytest.importorskip("distributed")
psutil = pytest.importorskip("psutil")


@pytest.fixture(scope="module")
def client():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "cpu_count", lambda: 2)
        with connect("local") as client:
            yield client


def timed_flows(count, each_attack, seed):
    """Simulated flows of eight sources, three a second and up to four minutes late, with a rare backup among them."""
    flows, random = simulate_flows(count, each_attack, seed=seed), np.random.default_rng(seed)
    place = np.arange(flows.height)
    return flows.with_columns(
        ts=1.7e9 + place / 3 - random.uniform(0, 240, flows.height) * (place % 9 == 0),
        src_ip=pl.format("10.0.0.{}", pl.Series(random.integers(8, size=flows.height))),
        dst_ip=pl.format("10.0.1.{}", pl.Series(random.integers(30, size=flows.height))),
        dst_port=pl.when(pl.Series(place % 700 == 0)).then(873).otherwise("dst_port"),
    )


def split(flows, folder, edges):
    folder.mkdir(exist_ok=True)
    for number, (start, end) in enumerate(zip([0, *edges], [*edges, flows.height], strict=True)):
        flows[start:end].write_csv(folder / f"{number}.csv")
    return folder


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    """One file is empty and one is far shorter than a window, so windows reach across several."""
    return split(timed_flows(6000, 20, 0), tmp_path_factory.mktemp("logs"), [2500, 2500, 2520, 4000])


def fit(logs, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ringfence.fitting.drawing.SAMPLE_ROWS", (600, 600))
        return rf.fit(logs, label="label", normal="normal", **options)


@pytest.fixture(scope="module")
def model(logs):
    return fit(logs)


def checked_alike(model, sources, client, folder, **options):
    here = check_files(model, sources, folder / "here.csv", **options)
    there = check_files(model, sources, folder / "there.csv", client=client, **options)
    assert (folder / "there.csv").read_bytes() == (folder / "here.csv").read_bytes()
    assert (there.rows, there.flagged) == (here.rows, here.flagged)
    assert_frame_equal(there.findings, here.findings)
    return pl.read_csv(folder / "there.csv")


def test_fit_gives_the_same_model(client, logs, model):
    fitted = fit(logs, client=client)
    assert (fitted.rules, fitted.summary) == (model.rules, model.summary)
    assert "source_flows_60s" in model.rules.schema.names
    assert [service.value for service in model.summary.services] == ["873"]


@pytest.mark.parametrize("by", ["rules", "detector"])
def test_check_gives_the_same_file_and_notes(client, logs, model, tmp_path, caplog, by):
    rows = checked_alike(model, logs, client, tmp_path, by=by)
    assert 80 <= rows["anomaly"].sum() < 1000
    assert rows["source_flows_60s"][2500:2530].min() > 1
    assert caplog.text.count("1.csv has no rows") == 2
    assert sorted(path.name for path in tmp_path.iterdir()) == ["here.csv", "there.csv"]


def test_evaluate_gives_the_same_measures(client, logs, model):
    label = Label.of("label", "normal")
    assert evaluate_files(model, logs, label, client=client) == evaluate_files(model, logs, label)


def test_files_of_other_formats_and_spellings_that_overlap_in_time(client, model, tmp_path, monkeypatch):
    sensors = [tmp_path / name for name in ("a.jsonl", "b.parquet", "c.csv")]
    first, second, third = (timed_flows(900, 0, seed).with_columns(pl.col("ts") * 4 - 5.1e9) for seed in (1, 2, 3))
    first.write_ndjson(sensors[0])
    second.write_parquet(sensors[1])
    third.rename(str.upper).write_csv(sensors[2])
    assert checked_alike(model, sensors, client, tmp_path).height == 2700
    monkeypatch.setattr(partitions, "MOST_REREAD", 0)
    with pytest.raises(rf.InputError, match=r"b\.parquet: Its flows overlap"):
        check_files(model, sensors, client=client)


def test_a_bad_file_is_named_and_nothing_is_written(client, model, tmp_path):
    flows = timed_flows(200, 0, 1)
    split(flows, tmp_path / "logs", [100])
    flows.drop("bytes_in").write_csv(tmp_path / "logs/2.csv")
    (tmp_path / "out.csv").write_text("earlier")
    with pytest.raises(rf.InputError, match=r"2\.csv: These columns are absent: 'bytes_in'"):
        check_files(model, tmp_path / "logs", tmp_path / "out.csv", client=client)
    assert (tmp_path / "out.csv").read_text() == "earlier"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["logs", "out.csv"]


def test_only_files_can_be_shared(client, model):
    with pytest.raises(rf.InputError, match="cannot read a pipe"):
        check_files(model, "-", client=client)
    with pytest.raises(rf.InputError, match="reads files"):
        rf.fit(simulate_flows(50), client=client)


def test_many_series(client, tmp_path):
    random = np.random.default_rng(0)
    waves = np.sin(np.arange(600) / 5) + random.normal(0, 0.05, (4, 600))
    for number, wave in enumerate(waves[1:], 1):
        wave[150 * number : 150 * number + 20] = 3
        np.savetxt(tmp_path / f"{number}.txt", wave)
    detector = rf.WindowDetector(window=30).fit(waves[0])
    here, there = (dict(scan_files(detector, tmp_path, top=1, client=which)) for which in (None, client))
    assert [path.name for path in there] == ["1.txt", "2.txt", "3.txt"]
    for number, (path, scan) in enumerate(there.items(), 1):
        assert_frame_equal(scan.spans, here[path].spans)
        assert scan.spans["start"][0] <= 150 * number + 10 < scan.spans["end"][0]
    printed = CliRunner().invoke(app, ["series", str(tmp_path), "--window", "30", "--json"]).stdout
    assert [document["file"] for document in json.loads(printed)] == list(map(str, there))


def test_the_local_cluster_is_private(client):
    processes = [psutil.Process(), *map(psutil.Process, client.run(os.getpid).values())]
    listening = [s.laddr.ip for process in processes for s in process.net_connections() if s.status == "LISTEN"]
    assert len(listening) >= 3
    assert set(listening) == {"127.0.0.1"}
    assert client.scheduler.address.startswith("tls://")


def test_without_dask_the_message_says_how_to_get_it(monkeypatch, logs, tmp_path):
    monkeypatch.setitem(sys.modules, "distributed", None)
    result = CliRunner().invoke(app, ["fit", str(logs), "-o", str(tmp_path / "m.fence"), "--cluster", "local"])
    assert result.exit_code == 2
    assert "pip install 'ringfence[cluster]'" in result.output


def test_a_worker_killed_midway_loses_and_repeats_no_row(client, logs, model, tmp_path):
    killed, checked = tmp_path / "killed", tmp_path / "checked"

    class Fatal(Model):
        """Kills the first worker to reach the last file, once other files have been checked."""

        def verdicts_and_accounts(self, rows, **options):
            if rows.height == 2080 and not killed.exists():
                deadline = time.monotonic() + 20
                while not checked.exists() and time.monotonic() < deadline:
                    time.sleep(0.02)
                killed.write_text(str(os.getpid()))
                os.kill(os.getpid(), signal.SIGKILL)
            checked.touch()
            return super().verdicts_and_accounts(rows, **options)

    workers = set(client.run(os.getpid).values())
    check_files(model, logs, tmp_path / "here.parquet")
    tally = check_files(Fatal(model.rules), logs, tmp_path / "there.parquet", client=client)
    assert int(killed.read_text()) in workers
    assert tally.rows == 6080
    assert_frame_equal(pl.read_parquet(tmp_path / "there.parquet"), pl.read_parquet(tmp_path / "here.parquet"))


def test_triage(client, logs):
    model = rf.fit(timed_flows(3000, 0, 1))
    here, there = model.triage(logs), model.triage(logs, client=client)
    assert here.found.incidents
    assert here.found == there.found
    assert (here.membership == there.membership).all()
