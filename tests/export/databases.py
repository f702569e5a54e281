"""Real databases behind one call: load `rows` as the table "flows", and run a query.

`types` gives some columns another type than the usual one. Each session has a time zone that is not UTC.
"""

import os
import re
import secrets
import sqlite3
import sys
from collections.abc import Callable
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import duckdb
import polars as pl
import psycopg
import pymysql
import pytest
from sqlglot import exp

from tests.export.machine import require

TYPES = {
    pl.String: "TEXT",
    pl.Float64: "DOUBLE PRECISION",
    pl.Float32: "FLOAT(24)",
    pl.Boolean: "BOOLEAN",
    pl.Date: "DATE",
    pl.Time: "TIME(6)",
    pl.Datetime: "TIMESTAMP(6)",
    pl.Duration: "INTERVAL",
}


class Database(NamedTuple):
    name: str
    run: Callable

    def select(self, rules, rows, types=None):
        return self.run(rows, rules.export("sql", dialect=self.name), types)


def create(rows, dialect, types=None, kind="TABLE"):
    columns = []
    for name, dtype in rows.schema.items():
        usual = TYPES.get(type(dtype), "BIGINT")
        usual = "TIMESTAMPTZ" if getattr(dtype, "time_zone", None) else usual
        usual = "TIME" if (dialect, dtype) == ("duckdb", pl.Time) else usual
        columns.append(f"{exp.to_identifier(name, quoted=True).sql(dialect)} {(types or {}).get(name, usual)}")
    return f"CREATE {kind} flows ({', '.join(columns)})"


def in_sqlite(rows, query, types=None):
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(create(rows, "sqlite", types))
        database.executemany(f"INSERT INTO flows VALUES ({', '.join('?' * rows.width)})", rows.iter_rows())
        return database.execute(query).fetchall()


@contextmanager
def sqlite():
    yield in_sqlite


@contextmanager
def duck():
    def run(rows, query, types=None):
        database.register("given", rows.to_arrow())
        database.execute(create(rows, "duckdb", types, "OR REPLACE TABLE"))
        database.execute("INSERT INTO flows FROM given")
        return [tuple(row.values()) for row in database.sql(query).to_arrow_table().to_pylist()]

    with duckdb.connect() as database:
        database.execute("SET TimeZone = 'Asia/Kolkata'")
        yield run


@contextmanager
def postgres():
    def run(rows, query, types=None):
        with database.transaction(force_rollback=True), database.cursor() as cursor:
            cursor.execute(create(rows, "postgres", types, "TEMPORARY TABLE"))
            with cursor.copy("COPY flows FROM STDIN") as copy:
                for row in rows.iter_rows():
                    copy.write_row(row)
            return cursor.execute(query).fetchall()

    require(os.environ.get("RINGFENCE_POSTGRES"), "a PostgreSQL server, named by RINGFENCE_POSTGRES")
    with psycopg.connect(os.environ["RINGFENCE_POSTGRES"], autocommit=True) as database:
        database.execute("CREATE COLLATION pg_temp.nocase (provider=icu, locale='und-u-ks-level1', deterministic=off)")
        database.execute("SET TimeZone = 'Asia/Kolkata'")
        yield run


@contextmanager
def mysql():
    def run(rows, query, types=None):
        # MySQL has no NaN and no infinity.
        largest = sys.float_info.max
        rows = rows.with_columns(pl.col(pl.Float64).fill_nan(None).clip(-largest, largest))
        cursor.execute("DROP TABLE IF EXISTS flows")
        cursor.execute(create(rows, "mysql", types))
        cursor.executemany(f"INSERT INTO flows VALUES ({', '.join(['%s'] * rows.width)})", rows.rows())
        cursor.execute(query)
        return list(cursor.fetchall())

    require(os.environ.get("RINGFENCE_MYSQL"), "a MySQL server's socket, named by RINGFENCE_MYSQL", ".ci/mysql")
    name = f"ringfence_{secrets.token_hex(4)}"
    with pymysql.connect(unix_socket=os.environ["RINGFENCE_MYSQL"], user="root") as server, server.cursor() as cursor:
        cursor.execute("SET time_zone = '+05:30'")
        cursor.execute(f"CREATE DATABASE {name}")
        cursor.execute(f"USE {name}")
        try:
            yield run
        finally:
            cursor.execute(f"DROP DATABASE {name}")


@contextmanager
def clickhouse():
    """ClickHouse's own engine as a library. Debian's server is from 2018, and has no window functions."""
    from chdb.session import Session

    def run(rows, query, types=None):
        path = Path(folder, f"{secrets.token_hex(4)}.parquet")
        rows.write_parquet(path)
        session.query(f"CREATE OR REPLACE TABLE flows ENGINE = Memory AS SELECT * FROM file('{path}')")
        session.query("SET max_query_size = DEFAULT")
        for advice in re.findall(r"^--.*First run: (.*)", query, re.MULTILINE):
            session.query(advice)
        found = session.query(query, "Parquet").bytes()
        return pl.read_parquet(found).rows() if found else []

    with TemporaryDirectory() as folder, Session() as session:
        session.query("SET session_timezone = 'Asia/Kolkata'")
        yield run


@contextmanager
def spark():
    def run(rows, query, types=None):
        session.createDataFrame(rows.to_arrow()).createOrReplaceTempView("flows")
        return [tuple(row) for row in session.sql(query).collect()]

    builder = pytest.importorskip("pyspark.sql", reason="needs pyspark and Java, which CI lacks").SparkSession.builder
    local = {"spark.ui.enabled": "false", "spark.driver.host": "127.0.0.1", "spark.driver.bindAddress": "127.0.0.1"}
    with builder.master("local[1]").config(map=local | {"spark.sql.shuffle.partitions": "1"}).getOrCreate() as session:
        yield run


DATABASES = {
    "sqlite": sqlite,
    "duckdb": duck,
    "postgres": postgres,
    "mysql": mysql,
    "clickhouse": clickhouse,
    "spark": spark,
}
