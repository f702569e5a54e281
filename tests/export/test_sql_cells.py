"""Exported SQL on tables as people load them: with times, with durations, and from the CSV that `check` writes."""

import shutil
import subprocess
from datetime import UTC, date, datetime, time, timedelta

import duckdb
import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import ringfence as rf
from ringfence.cli import app
from ringfence.data.schema import Feature, Schema
from ringfence.rules import Condition, Rule, RuleSet
from tests.export.machine import require

TICK = timedelta(microseconds=1)
NOON = datetime(2024, 1, 31, 12, 0, 0, 999_700)
# The rules allow the second and the third value of each.
TEMPORAL = {
    "date": [date(2024, 1, day) for day in (1, 2, 30, 31)],
    "timestamp": [NOON + steps * TICK for steps in (-1, 0, 1, 2)],
    "zoned": [NOON.replace(tzinfo=UTC) + steps * TICK for steps in (-1, 0, 1, 2)],
    "time": [time(1, 2, 3), time(1, 2, 3, 500), time(17), time(17, 0, 1)],
    "duration": [timedelta(seconds=s) for s in (-90.5, -90, 93_784.25, 93_784.250001)],
}
READ_BY = {"mysql": {"date", "timestamp", "time"}, "clickhouse": {"date", "zoned"}, "spark": set()}


def between_the_middle_values(values):
    rows = pl.DataFrame({"id": range(5), "x": [*values, None]})
    schema = Schema((Feature("x", "numeric"),))
    low, high = schema.encode(rows)[1:3, 0].tolist()
    return RuleSet(schema, [Condition("x", (low, high))], [Rule(())]), rows


def ringfence(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)))
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize("kind", TEMPORAL)
def test_times_and_durations_count_seconds(database, kind):
    if database.name == "sqlite" or kind not in READ_BY.get(database.name, TEMPORAL):
        pytest.skip(f"{database.name} has no such type, or the export does not read it")
    assert sorted(row[0] for row in database.select(*between_the_middle_values(TEMPORAL[kind]))) == [0, 3, 4]


def test_numbers_truth_values_and_blanks_are_read_from_text(database):
    if database.name == "spark":
        pytest.skip("Spark gets numbers alone")
    rows = pl.DataFrame({"x": ["1", " 0.50", "T", "false", "-", "", "NaN", None, "2", "inf", "-Infinity"]})
    rules = RuleSet(Schema((Feature("x", "numeric"),)), [Condition("x", (0, 1), missing=True)], [Rule(())])
    assert {row[0] for row in database.select(rules, rows)} == {"2", "inf", "-Infinity"}


def flagged_in_csv(engine, query, path):
    """The `anomaly` column of the rows that a view of the query has, with the file loaded as the manual says."""
    view = f"CREATE VIEW unusual AS {query}"
    if engine == "sqlite":
        require(shutil.which("sqlite3"), "the sqlite3 command")
        script = f".import --csv '{path}' flows\n{view};\nSELECT anomaly FROM unusual;"
        done = subprocess.run(["sqlite3", "-bail"], input=script, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return [cell == "true" for cell in done.stdout.split()]
    with duckdb.connect() as database:
        database.execute(f"CREATE TABLE flows AS FROM '{path}'")
        database.execute(view)
        return [row[0] for row in database.execute("SELECT anomaly FROM unusual").fetchall()]


@pytest.fixture(scope="session", params=["zat_conn.log", "slips_mixed_conn.json.log"])
def checked_log(request, public_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("checked")
    log = public_data / "flows/zeek" / request.param
    ringfence("fit", log, "-o", folder / "zeek.fence", "--seed", 0)
    ringfence("check", folder / "zeek.fence", log, "-o", folder / "checked.csv")
    return rf.load(folder / "zeek.fence").rules, folder / "checked.csv"


@pytest.mark.parametrize("engine", ["sqlite", "duckdb"])
def test_the_csv_of_a_checked_zeek_log_loads_as_it_is(checked_log, engine):
    rules, path = checked_log
    flagged = pl.read_csv(path, columns=["anomaly"])["anomaly"].sum()
    assert flagged_in_csv(engine, rules.export("sql", dialect=engine), path) == [True] * flagged != []


def test_the_cells_of_a_checked_zeek_log_give_checks_verdict_and_severity(checked_log, database):
    if database.name == "spark":
        pytest.skip("Spark gets numbers alone")
    rules, path = checked_log
    cells = pl.read_csv(path, infer_schema=False).with_row_index("id").cast({"id": pl.Int64})
    found = {row[0]: float(row[-2]) for row in database.select(rules, cells)}
    expected = cells.filter(anomaly="true").select("id", pl.col("severity").cast(pl.Float64))
    assert found == pytest.approx(dict(expected.rows()), abs=0.0011)


@pytest.fixture(scope="session")
def any_model():
    return rf.fit(pl.DataFrame({"x": np.random.default_rng(0).random(200)}), random_state=0)


@pytest.mark.parametrize("engine", ["sqlite", "duckdb"])
@pytest.mark.parametrize("kind", TEMPORAL)
def test_times_and_durations_in_the_csv_of_check_count_seconds(engine, kind, any_model, tmp_path):
    rules, rows = between_the_middle_values(TEMPORAL[kind])
    rows.write_parquet(tmp_path / "rows.parquet")
    any_model.with_rules(rules).save(tmp_path / "times.fence")
    ringfence("check", tmp_path / "times.fence", tmp_path / "rows.parquet", "-o", tmp_path / "checked.csv")
    assert flagged_in_csv(engine, rules.export("sql", dialect=engine), tmp_path / "checked.csv") == [True] * 3
