"""The baseline lies beside the model, and has all that is data."""

import json
import shutil
import zipfile

import polars as pl
import pytest

import ringfence as rf
from ringfence.errors import InputError
from tests.fitting.days import DAY, day, scan, together


@pytest.fixture(scope="module")
def model():
    return rf.fit(together(day(0), scan(200, 9000, "203.0.113.50")).with_columns(secret=pl.lit("x")), ignore="secret")


@pytest.fixture
def saved(model, tmp_path):
    model.save(tmp_path / "web.fence")
    return tmp_path / "web.fence"


def test_the_model_file_has_no_rows_and_the_baseline_is_private(model, saved):
    with zipfile.ZipFile(saved) as archive:
        assert archive.namelist() == ["model.json"]
        assert "203.0.113.50" in model.summary.set_aside[0].what
        assert b"203.0.113" not in archive.read("model.json")
        assert b"198.51.100" not in archive.read("model.json")
    assert "secret" not in model.past.sample
    baseline = saved.with_name("web.fence.baseline")
    baseline.chmod(0o644)
    model.save(saved)
    assert baseline.stat().st_mode & 0o777 == 0o600


def test_both_come_back_whole_and_are_saved_as_they_were(model, saved):
    loaded, rows = rf.load(saved), together(day(1), scan(100, DAY + 500))
    assert loaded.summary == model.summary
    assert loaded.triage(rows).found == model.triage(rows).found
    loaded.save(saved.with_name("copy"))
    assert saved.with_name("copy").read_bytes() == saved.read_bytes()
    saved.with_name("current").symlink_to(saved)
    assert rf.load(saved.with_name("current")).has_detector


@pytest.mark.parametrize(("fault", "cause"), [("gone", "is not there"), ("other", "another fit"), ("cut", "damaged")])
def test_without_its_baseline_a_model_has_its_rules_and_says_what_is_lost(model, saved, fault, cause, caplog):
    baseline, away = saved.with_name("web.fence.baseline"), saved.with_name("away")
    shutil.move(baseline, away)
    if fault == "other":
        rf.fit(day(2, 300)).save(saved.with_name("other"))
        shutil.move(saved.with_name("other.baseline"), baseline)
    elif fault == "cut":
        baseline.write_bytes(away.read_bytes()[:-9])
    loaded = rf.load(saved)
    assert loaded.check(day(1)).equals(model.check(day(1)))
    with pytest.raises(InputError, match=cause):
        loaded.check(day(1), by="detector")
    assert set(loaded.triage(together(day(1), scan(100, DAY + 500))).incidents["kind"]) <= {"row"}
    assert "surges, sources and pairs need a baseline" in caplog.text

    loaded.allow(scan(1, DAY)).save(saved)
    shutil.move(away, baseline)
    assert rf.load(saved).past


def test_rules_alone_name_no_baseline_and_a_baseline_is_no_model(model, saved):
    model.rules_only().save(saved.with_name("small"))
    assert not saved.with_name("small.baseline").exists()
    assert json.loads(zipfile.Path(saved.with_name("small"), "model.json").read_text())["state"]["baseline"] is None
    with pytest.raises(InputError, match="Name the model"):
        rf.load(saved.with_name("web.fence.baseline"))


def test_a_baseline_that_cannot_be_written_leaves_the_earlier_model(saved):
    before = saved.read_bytes()
    saved.with_name("web.fence.baseline").unlink()
    saved.with_name("web.fence.baseline").mkdir()
    with pytest.raises(InputError, match="Cannot write"):
        rf.fit(day(2, 300)).save(saved)
    assert saved.read_bytes() == before


def test_a_series_model_is_private(tmp_path):
    rf.WindowDetector().fit(day(0, 600)["duration"].to_numpy()).save(tmp_path / "series.fence")
    assert (tmp_path / "series.fence").stat().st_mode & 0o777 == 0o600
