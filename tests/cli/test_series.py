import json
import subprocess
import sys
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from tests.series.metrics import hosts
from tests.series.waves import dented, near, wave


def stamp(minute):
    return f"{datetime(2024, 3, 20) + timedelta(minutes=minute):%d/%m/%Y %H:%M}"


@pytest.fixture(autouse=True)
def files(tmp_path):
    np.savetxt(tmp_path / "bare.txt", dented())
    for name, values in ("normal", wave()), ("today", dented()):
        rows = [f"{stamp(i)};{i % 2};{value:.4f}".replace(".", ",") for i, value in enumerate(values)]
        (tmp_path / f"{name}.csv").write_text("\n".join(["Zeit;valve;flow\x1b[31m", *rows]))


def test_a_bare_column_is_plotted_and_explained(run):
    output = run("series bare.txt").stdout
    assert "1 span above the threshold" in output and "█" in output and "nearest normal stretch" in output


def test_spans_are_in_the_files_own_timestamps(run):
    (span,) = json.loads(run("series today.csv --train normal.csv --json").stdout)["spans"]
    assert near(span["peak"], 1200) and span["channel"].startswith("flow")
    assert [span[f"{name}_time"] for name in ("start", "nearest")] == [
        stamp(span["start"]),
        stamp(span["nearest_start"]),
    ]
    assert "\x1b" not in run("series today.csv").output


def test_a_clean_series_says_so(run):
    assert "No span above" in run("series normal.csv").text
    assert "below the threshold" in run("series normal.csv --top 1").text


def test_a_saved_detector_gives_the_same_spans(run):
    first = run("series today.csv --train normal.csv --window 50 --save pump.fence --json").stdout
    assert run("series today.csv --model pump.fence --json").stdout == first


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("bare.txt --window 3000", "bare.txt: The window of 3,000 points is longer than the series, which has 2,000"),
        ("bare.txt --save pump.fence", "Add --train"),
        ("bare.txt --train normal.csv --save normal.csv", "also an input"),
        ("bare.txt --model pump.fence --window 9", "already fitted"),
        ("today.csv --column valv", "Did you mean 'valve'"),
        ("bare.txt --train normal.csv", "training channels"),
    ],
)
def test_bad_input(run, arguments, message):
    assert message in run(f"series {arguments}", code=2).text


def test_the_holiday_weeks_of_dutch_power_demand(run, public_data):
    found = run("series --top 3 --json", public_data / "series/discords/power_data.txt")
    days = np.array([span["peak"] for span in json.loads(found.stdout)["spans"]]) / 96
    holidays = np.array([0, 86, 89, 119, 124, 127, 138, 358, 359]) + 0.5
    assert (abs(days[:, None] - holidays).min(axis=1) < 3).all() and np.diff(np.sort(days)).min() > 7


def test_the_labelled_events_of_new_york_taxis(run, public_data):
    folder, name = public_data / "series/nab", "realKnownCause/nyc_taxi.csv"
    spans = json.loads(run("series --top 5 --json", folder / name).stdout)["spans"]
    windows = json.loads((folder / "combined_windows.json").read_text())[name]
    assert sum(any(first <= span["peak_time"] <= last for span in spans) for first, last in windows) >= 4
    assert all(span["end"] - span["start"] <= 7 * 48 for span in spans)


@pytest.fixture
def fleet_files(tmp_path):
    table = hosts().with_columns(booted=pl.date(2020, 1, 1)).select("booted", pl.exclude("booted"))
    table[:2000].write_csv(tmp_path / "past.csv")
    falls = (pl.col("host") == "busy") & pl.int_range(pl.len()).is_between(100, 119)
    table[2000:].with_columns(cpu=pl.col("cpu") * ~falls).write_csv(tmp_path / "now.csv")


def test_a_fleet_has_one_model_one_list_and_scores(run, fleet_files, tmp_path):
    said = run("series now.csv --train past.csv --by host --time time --save all.fence -o scores.csv").text
    assert "1 span above the threshold, in 2 series" in said and "host=busy" in said and "cpu fell to 0" in said
    assert pl.read_csv(tmp_path / "scores.csv").filter("anomaly")["cpu"].to_list() == [0] * 10
    (span,) = json.loads(run("series now.csv --model all.fence --json --fail-on-anomaly", code=1).stdout)["spans"]
    assert span["host"] == "busy"
    run("series past.csv --by host --time time --fail-on-anomaly")
    assert "--by" in run("series now.csv --time time", code=2).text


def test_the_scores_of_one_series_keep_its_rows(run):
    scores = pl.read_csv(run("series bare.txt -o -").stdout.encode())
    assert len(scores) == 2000 and near(scores["score"].arg_max(), 1200)


def test_watch_takes_a_series_model(run, fleet_files, tmp_path):
    run("series now.csv --train past.csv --by host --time time --save all.fence")
    rows = (tmp_path / "now.csv").read_bytes() + b"2020-01-01,soon,1,idle\n"
    command = [sys.executable, "-m", "ringfence", "watch", tmp_path / "all.fence", "-"]
    done = subprocess.run(command, input=rows, capture_output=True, check=True)
    (alert,) = map(json.loads, done.stdout.splitlines())
    assert alert["host"] == "busy" and "cpu fell to 0" in alert["reason"] and b"1 bad line" in done.stderr
