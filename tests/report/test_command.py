import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from ringfence.cli.report import triage_command
from ringfence.io.read import Reader


@pytest.fixture
def saved(tmp_path, web_model, traffic):
    web_model.save(tmp_path / "web.fence")
    traffic.write_csv(tmp_path / "flows.csv")


def test_report_says_what_check_says(run, saved, words):
    outcome = run("check web.fence flows.csv -o out.csv").text.split(" (")[0]
    run("report web.fence", Path("flows.csv").resolve(), "-o", "report.html")
    incidents = run("triage web.fence flows.csv --report triage.html").text.split(".")[0]
    assert f"{incidents} {outcome}" in words("report.html") and words("triage.html") == words("report.html")
    assert str(Path.cwd()) not in Path("report.html").read_text("utf-8")
    assert outcome in run("report web.fence - -o -", stdin=Path("flows.csv").read_bytes()).text
    run("report web.fence -o report.html")
    assert "No rows were checked" in words("report.html")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("report web.fence flows.csv -o flows.csv", "also an input"),
        ("report web.fence -o web.fence", "also an input"),
        ("report web.fence -o web.fence.baseline", "also an input"),
        ("triage web.fence flows.csv --incident 1", "Add --rows"),
        ("triage web.fence flows.csv --rows r.csv --incident 99", "no incident 99"),
        ("triage web.fence flows.csv --rows r.csv --row 801", "no row 801"),
        ("report web.fence flows.csv -o r.html --label label --normal benign", "No row has 'benign'"),
        ("report web.fence flows.csv -o r.html --label label", "Say with --normal"),
        ("report web.fence flows.csv -o r.html --label lable --normal normal", "Did you mean 'label'"),
        ("report web.fence flows.csv -o r.html --normal normal", "Give --label"),
        ("report web.fence -o r.html --label label", "Name a file of rows"),
        ("fit flows.csv -o new.fence --report ./new.fence", "both the model and the report"),
        ("fit flows.csv -o new.fence --report flows.csv", "also an input"),
        ("series flows.csv --report flows.csv", "also an input"),
    ],
)
def test_bad_input_changes_no_file(run, saved, command, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in run(command, code=2).text
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_fit_reports_on_its_rows_unless_they_were_piped(run, saved, words):
    run("fit flows.csv --label label --normal normal -o new.fence --report report.html")
    assert "of 800 rows flagged" in words("report.html") and "ROC curve" in words("report.html")
    assert "These are the training rows" in words("report.html")
    run("fit - --label label --normal normal -o new.fence --report report.html", stdin=Path("flows.csv").read_bytes())
    assert "No rows were checked" in words("report.html")


def test_a_report_of_rules_alone_does_without_scikit_learn(run, saved, web_model):
    web_model.rules_only().save("rules.fence")
    code = "import sys, ringfence as rf; rf.write_report(rf.load('rules.fence'), 'r.html', 'flows.csv')"
    code += "; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "jinja2" in loaded and "sklearn" not in loaded


def test_demo_writes_a_report(run, words):
    assert "ringfence-demo.html" in run("demo").text
    assert "simulated" in words("ringfence-demo.html") and "ROC curve" in words("ringfence-demo.html")


def test_top_does_not_hide_how_many_spans_there_are(run, words):
    wave = np.sin(np.arange(3000) / 8) + np.random.default_rng(0).normal(0, 0.05, 3000)
    wave[[500, 1500, 2500]] += [4, -5, 6]
    np.savetxt("wave.txt", wave)
    said = run("series wave.txt --top 1 --report r.html").text
    assert "3 spans above the threshold" in said and "And 2 lower spans" in said
    assert "3 odd spans" in words("r.html") and "The highest 1 of 3" in words("r.html")


def test_series_with_times_gaps_and_channels(run, words):
    wave = np.sin(np.arange(1200) / 8)
    wave[700:730] = 3
    times = np.datetime64("2024-01-01T00:00") + np.arange(1200)
    lines = [f"{time},{value:.3f},7" for time, value in zip(times, wave, strict=True)]
    Path("pump.csv").write_text("\n".join(["timestamp,flow,level", *lines[:100], *lines[180:]]))
    span = json.loads(run("series pump.csv --window 50 --top 1 --json --report r.html").stdout)["spans"][0]
    assert f"{span['start_time']} to {span['end_time']}" in words("r.html") and span["reason"] in words("r.html")


def test_a_file_is_read_once(run, saved, monkeypatch):
    reads = []
    batches = Reader.batches
    monkeypatch.setattr(Reader, "batches", lambda reader, paths: reads.append(paths) or batches(reader, paths))
    run("report web.fence flows.csv -o report.html")
    assert reads == [[Path("flows.csv")]]


def test_a_file_with_no_model_does_not_name_what_it_ignores(run, traffic, words):
    traffic.with_columns(patient=pl.format("PID{}", pl.int_range(pl.len()) % 50)).write_csv("flows.csv")
    run("triage flows.csv --ignore patient --report report.html")
    assert "compared with each other" in words("report.html")
    assert not re.search(r"patient|PID\d", Path("report.html").read_text("utf-8"))


def test_the_command_names_neither_the_working_nor_the_home_folder(run, monkeypatch):
    monkeypatch.setenv("HOME", "/home/someone")
    paths = [Path.cwd() / "-web.fence", Path("/home/someone/my logs"), Path("-")]
    assert triage_command(paths, Path("it's.toml")) == (
        """ringfence triage ./-web.fence ~/'my logs' - --mute 'it'"'"'s.toml'"""
    )
