"""Incidents on a stream, and a watch that is taken up again."""

import json
import subprocess
import sys

import numpy as np
import pytest

from ringfence.checking.mute import Mutes
from ringfence.checking.source import Arrival
from ringfence.checking.watching import Watch
from ringfence.io.read import Batch
from ringfence.triage import live, reading_for
from tests.fitting.days import DAY, day, scan
from tests.triage.events import calls, with_planted


@pytest.fixture(scope="module")
def rows():
    return with_planted(scan(300, DAY + 9000), calls(np.full(200, 120)))


def events(model, rows, old=0):
    counter = model.rules.new_counter()
    parts = [counter.add(part) for part in rows.iter_slices(300)]
    arrivals = (Arrival(Batch(part, part), number < old) for number, part in enumerate(parts))
    found = live.LiveTriage(reading_for(model, Mutes())).events(arrivals)
    return [(change, incident.incident, incident.kind) for change, incident in found]


@pytest.fixture
def no_pauses(monkeypatch):
    monkeypatch.setattr(live, "_PAUSE", 0)
    monkeypatch.setattr(live, "_IDLE", 0)


@pytest.mark.usefixtures("no_pauses")
def test_incidents_open_grow_and_close_once(server, rows):
    told = events(server, rows)
    for number, kind in (1, "source"), (2, "pair"):
        changes = [change for change, *which in told if which == [number, kind]]
        assert (changes[0], changes[-1]) == ("open", "close")
        assert set(changes[1:-1]) <= {"update"}
    assert ("update", 2, "pair") in told
    assert {number for _, number, _ in told} == {1, 2}


@pytest.mark.usefixtures("no_pauses")
def test_after_a_restart_only_what_changes_is_told(server, rows):
    assert [event for event in events(server, rows, old=5) if event[0] != "update"] == [("close", 2, "pair")]


@pytest.mark.usefixtures("no_pauses")
def test_a_quiet_day_is_quiet(server):
    assert events(server, day(1)) == []


def test_the_command_prints_incidents_and_counts_muted_rows(server, rows, tmp_path):
    server.save(tmp_path / "web.fence")
    (tmp_path / "mute.toml").write_text('[[mute]]\nwhere = "planted = 1"\nnote = "ours"')
    command = [sys.executable, "-m", "ringfence", "watch", "web.fence", "-", "--incidents", "--mute", "mute.toml"]
    done = subprocess.run(command, input=rows.write_csv(), cwd=tmp_path, capture_output=True, text=True, check=True)
    assert [(line["event"], line["kind"]) for line in map(json.loads, done.stdout.splitlines())][:1] == [
        ("open", "pair")
    ]
    assert "3,500 records, 1 incident, 300 muted" in done.stderr


def watched(model, log, position, rows, **options):
    """The alerts of a watch that stops after so many new rows."""
    watch = Watch(model, str(log), lambda: watch.rows >= rows, position=position, **options)
    return [time for alerts in watch for time in alerts["ts"]], watch


@pytest.mark.parametrize("rotated", [False, True])
def test_a_restart_neither_repeats_nor_loses_an_alert(server, rows, tmp_path, rotated):
    log, position = tmp_path / "conn.csv", tmp_path / "state" / "position.json"
    cut = int(np.flatnonzero(rows["planted"] == 1)[100])
    rows[:cut].write_csv(log)
    before, _ = watched(server, log, position, cut)
    with log.open("a") as file:
        file.write(rows[cut : cut + 100].write_csv(include_header=False))
    if rotated:
        log.rename(tmp_path / "conn.csv.1")
    with log.open("a") as file:
        file.write(rows[cut + 100 :].write_csv(include_header=rotated))
    after, watch = watched(server, log, position, rows.height - cut)
    assert before + after == rows.filter(server.check(rows)["anomaly"])["ts"].to_list()
    assert watch.rows == rows.height - cut


def test_another_log_under_the_same_name_is_read_whole(server, rows, tmp_path):
    log, position = tmp_path / "conn.csv", tmp_path / "position.json"
    rows[:500].write_csv(log)
    watched(server, log, position, 500)
    rows[500:].write_csv(log)
    assert watched(server, log, position, 3000)[1].rows == 3000


def test_muted_alerts_are_counted_and_not_printed(server, rows, tmp_path):
    rows.write_csv(tmp_path / "conn.csv")
    (tmp_path / "mute.toml").write_text('[[mute]]\nwhere = "planted = 1"\nnote = "ours"')
    times, watch = watched(server, tmp_path / "conn.csv", None, rows.height, mutes=Mutes.load(tmp_path / "mute.toml"))
    assert (watch.muted, len(times)) == (300, server.check(rows)["anomaly"].sum() - 300)
