"""Simulated attacks to put into a simulated day, and what an incident must be to count as finding one."""

import duckdb
import numpy as np
import polars as pl

from tests.fitting.days import DAY, MONDAY, burst, day, scan, together

CLIENT, OUTSIDE = "198.51.100.7", "203.0.113.77"


def calls(gaps, start=DAY + 20_000, destination=OUTSIDE, source=CLIENT):
    """Ordinary web flows of one client to one address, with these gaps between them."""
    times = MONDAY + start + np.cumsum(gaps)
    return burst(len(times), 0, source).with_columns(ts=times, dst_ip=pl.lit(destination))


def slow_scan(count=150, source="203.0.113.9", start=DAY):
    return scan(count, start, source).with_columns(ts=MONDAY + start + pl.int_range(count) * (DAY - 1) / count)


def with_planted(*attacks, number=1):
    """A day with these attacks, numbered from 1 in the column `planted`."""
    parts = [day(number), *attacks]
    return together(*(part.with_columns(planted=at) for at, part in enumerate(parts)))


def the_incident(triage, wanted):
    """The incident that has all the wanted rows, and few others."""
    wanted = np.asarray(wanted)
    (number,) = set(triage.membership[wanted])
    assert number > 0
    assert wanted[triage.membership == number].mean() > 0.7
    return triage.incidents.row(int(number) - 1, named=True)


def selected_in_duckdb(rows, where):
    connection = duckdb.connect()
    connection.register("rows", rows)
    return connection.sql(f"select coalesce({where}, false) as hit from rows").pl()["hit"].to_numpy()


def assert_conditions_select_their_rows(triage, rows):
    assert triage.found.incidents
    for incident in triage.found.incidents:
        selected = selected_in_duckdb(rows, incident.where)
        assert selected.sum() == incident.rows, incident.where
        assert selected[triage.membership == incident.incident].all()
