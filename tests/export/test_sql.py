import json
import logging
import re
import sqlite3
from dataclasses import replace
from math import inf, nextafter

import numpy as np
import polars as pl
import pytest
import sqlglot
from hypothesis import given, settings
from sqlglot.optimizer.qualify import qualify

from ringfence import InputError, RuleSet
from ringfence.data.schema import Feature, Schema
from ringfence.export.dialects import DIALECTS
from ringfence.rules import Condition, Rule
from tests.export.databases import in_sqlite
from tests.export.strategies import flow_rules, rules_and_rows
from tests.rules.naive import many_boxes


@pytest.fixture(scope="module")
def reasons(database):
    """The reason that a database gives for each row that it flags, by id."""
    return lambda rules, rows: {row[0]: row[-1] for row in database.select(rules, rows)}


def assert_agrees(database, rules, rows, types=None):
    if database.name == "mysql":  # It has no infinity, and the largest number stands for that.
        rows = rows.with_columns(pl.col(pl.Float64).replace({nextafter(inf, 0): inf, nextafter(-inf, 0): -inf}))
    found = sorted(database.select(rules, rows, types), key=lambda row: row[0])
    expected = rules.check(rows).with_row_index("id").filter("anomaly")
    assert [row[0] for row in found] == expected["id"].to_list()
    # A database spells the row's own values in its own way.
    assert [without_values(row[-1]) for row in found] == list(map(without_values, expected["reason"]))
    # The query does not read a column that no condition names, though a severity may depend on it.
    if {condition.feature for group in rules.groups for condition in group} == set(rules.schema.names):
        assert [float(row[-2]) for row in found] == pytest.approx(expected["severity"].to_list(), abs=0.0011)


def without_values(reason):
    return re.sub(r" is .*?(?= while | and |, among others|; )", "", reason, flags=re.DOTALL)


def envelope_only(*conditions, kind="numeric"):
    return RuleSet(Schema(tuple(Feature(c.feature, kind) for c in conditions)), conditions, [Rule(())])


@given(case=rules_and_rows())
def test_gives_the_librarys_verdict(database, case):
    assert_agrees(database, *case)


def test_gives_the_librarys_verdict_on_a_real_table(database, real_table):
    rules, rows = real_table
    assert 0 < rules.is_anomaly(rows).sum() < len(rows)
    assert_agrees(database, rules, rows)


def test_the_reason_is_what_breaks_the_envelope_or_the_nearest_rule(reasons):
    rules = flow_rules(
        {"orig_bytes": (40, 9000)},
        {"dst_port": {443}, "orig_bytes": (0, 5000)},
        {"dst_port": {53}, "orig_bytes": (0, 99)},
    )
    rows = pl.DataFrame({"id": range(4), "dst_port": [443, 53, 443, 53], "orig_bytes": [9001, 100, None, 99]})
    assert reasons(rules, rows) == {
        0: "orig_bytes is 9001; the envelope allows at most 9000",
        1: "orig_bytes is 100 while dst_port is 53; for orig_bytes, rule 2 allows at most 99",
        2: "orig_bytes is missing; the envelope allows 40 to 9000",
    }


@pytest.mark.parametrize(("seed", "boxes"), [(0, 5), (1, 12), (2, 70)])
def test_the_reason_is_the_librarys_word_for_word(reasons, seed, boxes):
    rules, rows = many_boxes(seed, boxes=boxes)
    rows = rows.with_row_index("id").cast(pl.Int64)
    assert reasons(rules, rows) == dict(rows.select("id").hstack(rules.check(rows)[["reason"]]).drop_nulls().rows())


def test_a_rules_name_stays_text(reasons):
    name = "*/ OR 1=1 --\n'; ${x} /*"
    rules = flow_rules({}, {"dst_port": {443}}, {"dst_port": {53}})
    rules = rules.changed(rules=[replace(rule, name=name) for rule in rules.rules])
    rows = pl.DataFrame({"id": range(2), "dst_port": [443, 22]})
    assert reasons(rules, rows) == {1: f"dst_port is 22; rule 1 ({json.dumps(name)}) allows only 443"}


@pytest.mark.parametrize(
    ("span", "column"),
    [
        ((0, 2**53), pl.Series([2**53, 2**53 + 1, 2**53 + 2])),
        ((0, 16777219), pl.Series([16777218, 16777220], dtype=pl.Float32)),
        ((0, 0), pl.Series([False, True, None])),
    ],
)
def test_columns_of_other_types_compare_as_float64(database, span, column):
    rows = pl.DataFrame({"id": range(len(column)), "x": column})
    assert_agrees(database, envelope_only(Condition("x", span), kind="whole"), rows)


def test_many_rules_and_columns_stay_within_the_databases_limits(database):
    wide = [Condition(f"x{number}", (0, 1000)) for number in range(150)]
    rules = RuleSet(envelope_only(*wide).schema, wide, [Rule((Condition("x0", (n, n)),)) for n in range(150)])
    rows = pl.DataFrame({"id": range(3), **{c.feature: [0.0, 149.0, 150.0] for c in wide}})
    assert_agrees(database, rules, rows)


@pytest.mark.parametrize("name", ["true", "false", "null", "kind", "x0", "value0", "severity", "verdict", "col"])
def test_a_column_may_have_a_name_that_the_query_uses(database, name):
    rules = envelope_only(Condition(name, (0, 1)))
    assert_agrees(database, rules, pl.DataFrame({"id": range(3), name: [0.0, 1.0, 2.0]}))


def test_equal_rows_are_each_selected_once(database):
    rows = pl.DataFrame({"id": range(6), "x": [5.0, 5.0, 1.0, None, None, 5.0]})
    assert_agrees(database, envelope_only(Condition("x", (0, 1))), rows)


def test_rules_that_allow_everything_select_nothing(database):
    assert database.select(flow_rules({}, {}), pl.DataFrame({"id": [0]})) == []


@pytest.mark.parametrize("negated", [False, True])
def test_a_collation_that_ignores_case_changes_no_verdict(database, negated):
    # ClickHouse has no such columns. MySQL's default also ignores accents, and this one trailing spaces too.
    collations = {
        "sqlite": "NOCASE",
        "duckdb": "NOCASE.NOACCENT",
        "postgres": "pg_temp.nocase",
        "mysql": "utf8mb4_general_ci",
    }
    types = {"x": f"TEXT COLLATE {collations[database.name]}"} if database.name in collations else None
    rows = pl.DataFrame({"id": range(4), "x": ["cafe", "CAFE", "café", "cafe "]})
    rules = envelope_only(Condition("x", values=("cafe",), negated=negated), kind="category")
    assert_agrees(database, rules, rows, types)


@pytest.mark.parametrize("dialect", ["bigquery", "snowflake", "sqlserver", "spark"])
@given(case=rules_and_rows())
@settings(max_examples=8)
def test_a_dialect_that_ci_cannot_run_parses_and_finds_its_columns(dialect, case):
    rules, rows = case
    spelling = DIALECTS[dialect]
    query = sqlglot.parse_one(rules.export("sql", dialect=dialect), read=spelling.name)
    columns = {spelling.identifier(spelling.column_name(name)): "TEXT" for name in rows.columns}
    qualify(query, schema={spelling.identifier("flows"): columns}, dialect=spelling.name)
    assert [name.lower() for name in query.named_selects[-2:]] == ["severity", "reason"]


def test_bigquery_gets_the_names_that_it_gives_to_columns():
    query = envelope_only(Condition("id.resp_p", (0, 1))).export("sql", dialect="bigquery")
    assert "t.`id_resp_p`" in query
    assert "an underscore stands for it" in query


def test_a_query_that_bigquery_would_not_take_is_refused():
    with pytest.raises(InputError, match="no query this long"):
        envelope_only(Condition("x", values=("y" * 600_000,)), kind="category").export("sql", dialect="bigquery")


def test_sqlite_reads_every_bound_to_the_last_bit():
    bounds = [*np.random.default_rng(0).lognormal(0, 60, 8000).tolist(), 5e-324, 1e-305, nextafter(inf, 0)]
    database = sqlite3.connect(":memory:")
    assert [database.execute(f"SELECT {DIALECTS['sqlite'].number(b)}").fetchone()[0] for b in bounds] == bounds


@pytest.mark.parametrize(
    ("condition", "flagged"),
    [
        (Condition("x", (0, 10)), ["11", "", "NaN", "Infinity", "-inf", "oops"]),
        (Condition("x", (0, inf), missing=True), ["-inf", "oops"]),
    ],
)
def test_sqlite_reads_numbers_that_were_imported_as_text(condition, flagged):
    rows = pl.DataFrame({"x": ["9", "1e1", " 2.50", "11", "", "NaN", "Infinity", "-inf", "oops"]})
    assert [row[0] for row in in_sqlite(rows, envelope_only(condition).export("sql"))] == flagged


def test_an_absent_column_is_an_error_in_sqlite_and_not_a_text():
    query = envelope_only(Condition("absent", negated=True), kind="category").export("sql")
    with pytest.raises(sqlite3.OperationalError, match="absent"):
        in_sqlite(pl.DataFrame({"x": [1]}), query)


def test_a_table_name_stays_a_name():
    database = sqlite3.connect(":memory:")
    database.execute('CREATE TABLE "x""; DROP TABLE y" AS SELECT 5 AS reason')
    found = database.execute(envelope_only(Condition("reason", (0, 1))).export("sql", table='main.x"; DROP TABLE y'))
    assert [column[0] for column in found.description] == ["reason", "severity", "ringfence_reason"]
    assert len(found.fetchall()) == 1


def test_window_columns_are_named_as_needed(caplog):
    with caplog.at_level(logging.WARNING):
        query = envelope_only(Condition("source_ports_60s", (0, 9))).export("sql")
    assert "`windows=False`" in query
    assert "source_ports_60s" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"), [({"dialect": "oracle"}, "sqlite, duckdb"), ({"enforce": True}, "no use for enforce")]
)
def test_refuses_wrong_options(options, message):
    with pytest.raises(InputError, match=message):
        envelope_only(Condition("x", (0, 1))).export("sql", **options)
