"""Files that released versions wrote still open, and still say what they said then."""

import json
import sqlite3
from contextlib import closing

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import ringfence as rf
from ringfence.cli import app
from tests.stored import make
from tests.stored.fuzz import is_refused
from tests.stored.results import HERE, results, stored_flows, stored_series

FIRST_RELEASE = HERE / "format_1"
EXPECTED = {
    listed.with_name(name): expected
    for listed in sorted(HERE.glob("format_*/expected.json"))
    for name, expected in json.loads(listed.read_text()).items()
}
SERIES_MODELS = [path for path in EXPECTED if path.name.startswith("series")]
TABLE_MODELS = [path for path in EXPECTED if path not in SERIES_MODELS]


def each(paths):
    return pytest.mark.parametrize("path", paths, ids=lambda path: str(path.relative_to(HERE)))


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@each(EXPECTED)
def test_a_stored_file_gives_its_verdicts_and_scores(path):
    expected, found = EXPECTED[path], results(path)
    assert found["verdicts"] == expected["verdicts"]
    assert found["scores"].keys() == expected["scores"].keys()
    for name, scores in expected["scores"].items():
        np.testing.assert_allclose(found["scores"][name], scores, rtol=1e-4, atol=1e-5, err_msg=name)


@each([path for path in EXPECTED if path.suffix == ".fence"])
def test_a_stored_model_that_is_saved_again_says_the_same(path, tmp_path):
    for rows in stored_flows(path), stored_series(path):
        (tmp_path / rows.name).write_bytes(rows.read_bytes())
    rf.load(path).save(tmp_path / path.name)
    assert results(tmp_path / path.name) == results(path)


@each(TABLE_MODELS)
def test_the_commands_work_on_a_stored_file(path, tmp_path):
    model, expected = rf.load(path), EXPECTED[path]["verdicts"]
    assert model.rules.schema.names[0] in run("rules", path)
    assert rf.RuleSet.from_json(run("rules", path, "--json")) == model.rules

    run("check", path, stored_flows(path), "-o", tmp_path / "checked.csv")
    checked = pl.read_csv(tmp_path / "checked.csv")
    assert checked["matches" if model.like else "anomaly"].to_list() == expected["rules"]

    run("report", path, stored_flows(path), "-o", tmp_path / "report.html")
    assert model.rules.schema.names[0] in (tmp_path / "report.html").read_text()

    rows = checked.select(model.rules.schema.names).with_row_index("place")
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE flows ({', '.join(rows.columns)})")
        database.executemany(f"INSERT INTO flows VALUES ({', '.join('?' * rows.width)})", rows.rows())
        selected = database.execute(run("export", path, "--to", "sql")).fetchall()
    assert sorted(row[0] for row in selected) == [
        place for place, rule in enumerate(expected["first_rule"]) if not rule
    ]


@each(SERIES_MODELS)
def test_the_series_command_works_on_a_stored_model(path):
    found = json.loads(run("series", stored_series(path), "--model", path, "--json"))
    assert [span["peak"] for span in found["spans"]] == EXPECTED[path]["verdicts"]["peaks"]


def test_a_model_of_the_first_release_lists_its_severe_rows(caplog):
    path = next(path for path in TABLE_MODELS if path.suffix == ".fence" and rf.load(path).has_detector)
    assert set(rf.load(path).triage(stored_flows(path)).incidents["kind"]) == {"row"}
    assert "kept no sample of the baseline" in caplog.text


def test_the_first_release_keeps_the_record_of_each_kind_of_fit():
    def load(name):
        return rf.load(FIRST_RELEASE / f"{name}.fence")

    assert [service.value for service in load("rare_services").summary.services] == [str(make.BACKUP_PORT)]
    assert "source_flows_60s" in load("source_counts").rules.schema.names
    assert load("like").like
    assert load("rules_only").detector is None
    assert load("default").detector.method == "relative"
    assert load("knn").detector.method == "kth"
    assert "of 22 held out" in run("export", FIRST_RELEASE / "forest.fence", "--to", "nftables")


def test_a_released_set_is_never_written_again(monkeypatch):
    monkeypatch.setattr(make, "format_folder", lambda: FIRST_RELEASE)
    monkeypatch.setattr(make, "write_set", lambda folder: pytest.fail("a set was written"))
    with pytest.raises(SystemExit, match="never written again"):
        make.main()


def test_a_damaged_model_works_or_is_refused_and_never_crashes(tmp_path):
    assert sum(is_refused(tmp_path / "model.fence", seed) for seed in range(100)) > 30
