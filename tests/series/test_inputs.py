import re
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import ringfence as rf
from ringfence.series.inputs import as_series
from tests.series.waves import dented, near

START = datetime(2024, 3, 1)
VALUES = dented(1000, at=600)


@pytest.fixture
def timed():
    return pl.DataFrame({"when": [START + timedelta(minutes=i) for i in range(1000)], "load": VALUES})


def test_every_container_gives_the_same_scores(timed):
    detector = rf.WindowDetector(20)
    indexed = timed.to_pandas().set_index("when")
    for same in (list(VALUES), VALUES[:, None], pl.Series(VALUES), pd.Series(VALUES), timed, indexed, indexed["load"]):
        assert_array_equal(detector.anomaly_score(same), detector.anomaly_score(VALUES))
    assert detector.find(indexed["load"])["peak_time"][0] == timed["when"][detector.find(VALUES)["peak"][0]]


def test_integers_do_not_overflow():
    counts = np.round(VALUES * 100 + 128).astype(np.uint8)
    assert_array_equal(rf.WindowDetector().anomaly_score(counts), rf.WindowDetector().anomaly_score(counts * 1.0))


def test_unsorted_rows_are_sorted_and_keep_their_scores(timed, caplog):
    order, detector = np.random.default_rng(0).permutation(1000), rf.WindowDetector()
    assert detector.find(timed[order]).equals(detector.find(timed))
    assert_array_equal(detector.anomaly_score(timed[order]), detector.anomaly_score(timed)[order])
    assert "not in order of 'when'" in caplog.text


def test_repeated_times_are_averaged(timed, caplog):
    again = timed[100:110].with_columns(pl.col("load") + 0.02)
    series = as_series(pl.concat([timed, again]))
    assert len(series) == 1000 and len(series.points) == 1010 and "10 rows repeat a time" in caplog.text
    assert_allclose(series.values[100:110, 0], VALUES[100:110] + 0.01)


@pytest.mark.parametrize("how", ["rows", "values"])
def test_gaps_raise_no_alarm_and_are_reported(timed, how, caplog):
    lost = np.isin(np.arange(1000), [50, 130, 131, *range(300, 337), 800])
    holed = timed.filter(~lost) if how == "rows" else timed.with_columns(load=np.where(lost, np.nan, VALUES))
    scan = rf.WindowDetector().scan(holed)
    assert len(scan.scores) == len(holed) and np.isfinite(scan.scores).all()
    assert near((scan.spans["peak_time"].item() - START) / timedelta(minutes=1), 600)
    assert ("4 gaps, of 41 steps" if how == "rows" else "41 values are missing") in caplog.text


def test_one_stray_date_does_not_fill_the_memory(timed):
    stray = pl.DataFrame({"when": [datetime(1970, 1, 1)], "load": [0.0]})
    assert len(as_series(pl.concat([stray, timed]))) < 2100


def test_a_coarse_clock_keeps_every_row(timed, caplog):
    assert_array_equal(as_series(timed.with_columns(pl.col("when").dt.truncate("1h"))).values[:, 0], VALUES)
    assert "evenly spaced" in caplog.text


def test_interleaved_series_are_refused(timed):
    hosts = [timed.with_columns(pl.col("load") + i, host=pl.lit(name)) for i, name in enumerate("ab")]
    with pytest.raises(rf.InputError, match="differ in 'host'"):
        as_series(pl.concat(hosts))


def test_clocks_labels_and_text_are_no_channels():
    seconds = np.round(275 + np.arange(1000) / 360, 3)
    frame = pl.DataFrame({"column_1": seconds, "a": VALUES, "anomaly": np.zeros(1000), "note": ["ok"] * 1000})
    assert as_series(frame).channels == ("a",) and len(as_series(frame)) == 1000
    assert as_series(frame, ["anomaly"]).channels == ("anomaly",)
    assert as_series(pl.DataFrame({"T": VALUES, "p": VALUES})).channels == ("T", "p")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([], "empty"),
        (np.ones((2, 50)), "Transpose"),
        (np.ones((9, 3, 3)), "points by channels"),
        (np.full(100, np.nan), "without gaps"),
        (["open", "read"] * 20, "words"),
        (pl.Series("load", [*map(str, range(50)), "oops"]), "'oops' in row 51"),
        (pl.DataFrame({"timestamp": [1, None, 3], "load": [1, 2, 3]}), "Row 2 has no time"),
        (pl.DataFrame({"when": [f"2024-03-{day:02}" for day in range(1, 30)]}), "only times"),
    ],
)
def test_bad_series(data, message):
    with pytest.raises(rf.InputError, match=message):
        rf.WindowDetector().find(data)


@given(
    st.lists(st.sampled_from([0.0, 0.0, 1.0, -3.5, 1e300, 1e-300, np.nan, np.inf]), max_size=70),
    st.sampled_from(["auto", 1, 2, 5]),
    st.sampled_from([1, 3]),
    st.booleans(),
)
def test_any_numbers_give_finite_scores_or_a_message(values, window, hop, trained):
    detector = rf.WindowDetector(window, hop)
    try:
        scan = (detector.fit(values[::-1]) if trained else detector).scan(values, top=3)
    except rf.InputError as error:
        assert "window" in str(error) or "empty" in str(error)
    else:
        assert len(scan.scores) == len(values) and np.isfinite(scan.scores).all()
        assert all(0 <= start <= peak < end <= len(values) for start, end, peak in scan.spans[:, :3].rows())


@pytest.mark.parametrize("seed", range(40))
def test_any_timed_table_gives_finite_scores_or_a_message(seed):
    random = np.random.default_rng(seed)
    size = random.choice([2, 40, 150, 900])
    steps = random.choice([0, 1, 2, 400], size, p=random.choice([[0, 1, 0, 0], [0.05, 0.85, 0.08, 0.02]]))
    times = np.datetime64("2024-03-01", "ms") + steps.cumsum() * random.choice([250, 3_600_000, 86_400_000])
    daily = np.sin(steps.cumsum() * np.pi / 12)
    kinds = [daily, daily.clip(0), np.zeros(size), np.arange(size) % 70.0, random.lognormal(size=size), daily * 1e90]
    channels = {name: kinds[random.integers(len(kinds))].copy() for name in "ab"}
    for values in channels.values():
        start = random.integers(size)
        values[start : start + random.choice([1, 30, size])] = random.choice([np.nan, 0, 1e9])
    table = pl.DataFrame({"time": times, **channels})
    detector, scanned = rf.WindowDetector(), table[size // 2 :] if seed % 2 else table
    try:
        scan = (detector.fit(table[: size // 2]) if seed % 2 else detector).scan(scanned, top=5)
    except rf.InputError as error:
        assert "window" in str(error) or "reading every" in str(error)
    else:
        assert len(scan.scores) == len(scanned) and np.isfinite(scan.scores).all()
        assert all(0 <= start <= peak < end <= len(scanned) for start, end, peak in scan.spans[:, :3].rows())
        assert not any(re.search(r"\b(nan|inf)\b", reason) for reason in scan.spans["reason"])


@pytest.mark.parametrize("step", [1, 0.5, 0.1, 0.01, 0.001])
def test_seconds_since_midnight_are_no_day_numbers(step):
    assert as_series(pl.DataFrame({"time": 45_292 + step * np.arange(1000), "load": VALUES})).seconds is None
