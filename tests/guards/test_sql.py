"""Guards in real databases."""

import duckdb
import polars as pl
import pytest
import sqlglot

import ringfence as rf
from ringfence.export.dialects import DIALECTS
from tests.export.conftest import database  # noqa: F401
from tests.guards.ledgers import FAULTS, ledger


@pytest.fixture(scope="module")
def rows(model, later):
    faults = [change(ledger(1, 20 + week).head(8)) for week, (change, _) in enumerate(FAULTS.values())]
    gaps = later.head(5).with_columns(total=None, customer_id=None, posted=None)
    rows = pl.concat([later.head(300), *faults, later[:2], gaps], how="vertical_relaxed")
    return model.prepare(rows).with_row_index("id").cast({"id": pl.Int64})


def test_a_database_flags_the_same_rows_for_the_same_guards(model, rows, database):  # noqa: F811
    dialect = DIALECTS[database.name]
    # Each of these sessions has one table, so the lookup comes first in the query itself.
    entries = model.lookup_table().with_columns(pl.col("known").fill_null(""), pl.col("highest").fill_null(0.0))
    query = model.export("sql", dialect=database.name)
    query = query.replace(
        "WITH ringfence", f"WITH ringfence_lookup AS ({dialect.constants(entries.to_dicts())}),\nringfence", 1
    )
    loaded = rows.cast({"posted": pl.String}) if database.name == "sqlite" else rows
    found = {row[0]: row[-1] for row in database.run(loaded, query)}

    alerts = model.rules.alerts(rows)
    assert sorted(found) == alerts["row"].to_list()
    guarded = alerts.filter(rule=-1)
    assert guarded["group"].n_unique() == 5
    for row, group in guarded.filter(pl.col("entity").is_null()).select("row", "group").rows():
        assert f"; {group} allows" in found[row]


@pytest.mark.parametrize("name", DIALECTS)
def test_each_dialect_parses_and_says_what_it_lacks(model, name):
    query = model.export("sql", dialect=name)
    if name != "postgres":  # That runs, though SQLGlot cannot read its arrays of types.
        sqlglot.parse_one(query, DIALECTS[name].name)
    assert ("hours of posted are left out" in " ".join(query.replace("--", "").split())) == (
        name in ("spark", "bigquery", "snowflake", "sqlserver")
    )


def test_the_recipe_of_the_manual(run, model, rows, tmp_path):
    model.save("m.fence")
    rows.drop("^.*_rows_that_day$", "repeats_in_5_days").write_csv("rows.csv")
    run("check m.fence rows.csv -o checked.csv")
    result = run("export m.fence --to sql --dialect duckdb --table payments --lookup lookup.csv")
    assert (tmp_path / "lookup.csv").stat().st_mode & 0o777 == 0o600
    with duckdb.connect() as connection:
        connection.sql("CREATE TABLE payments AS FROM 'checked.csv'")
        connection.sql("CREATE TABLE ringfence_lookup AS FROM read_csv('lookup.csv', all_varchar = true)")
        found = connection.sql(result.stdout).pl()
    assert sorted(found["id"]) == rows.filter(model.check(rows)["anomaly"])["id"].to_list()


def test_times_that_a_database_cannot_read_and_sigma_are_said_to_go_unchecked():
    model = rf.fit(ledger(4).with_columns(pl.col("posted").dt.to_string("%d.%m.%Y %H:%M")))
    assert "are left out" in " ".join(model.export("sql", dialect="postgres").replace("--", "").split())
    assert "Sigma cannot test them" in " ".join(model.export("sigma").split())
