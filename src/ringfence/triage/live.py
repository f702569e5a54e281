"""Incidents on a stream. The recent rows are triaged again and again, and what changed is told."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from ringfence.checking.source import Arrival
from ringfence.data.times import DAY, HOUR
from ringfence.io.read import Batch
from ringfence.jobs.batches import Batches
from ringfence.jobs.sample import compact
from ringfence.rules.incidents import Incident
from ringfence.triage import triage_job
from ringfence.triage.survey import Reading

# The rows of the last day are remembered, up to this many.
MOST_ROWS = 200_000
# An incident is closed after this many seconds without a row.
QUIET = HOUR
_GROWTH = 2  # An incident is told of again when it has so many times the rows.
# An incident is taken for an earlier one with which it has this share of its rows in common.
_SAME = 0.5
# At least this many seconds pass between two looks at the rows.
_PAUSE = 2.0
# The pause is also this many times as long as a look takes, unless rows would then be forgotten unseen.
_IDLE = 4


class Event(NamedTuple):
    change: Literal["open", "update", "close"]
    incident: Incident


@dataclass
class _Known:
    """An incident as it was last found, the rows that it had when last told of, and the time of its last row."""

    incident: Incident
    rows_told: int
    last: float
    is_open: bool = True


class LiveTriage:
    """Follows incidents through `arrivals`. It counts those that it has `opened`, and the rows that were `muted`."""

    def __init__(self, reading: Reading) -> None:
        # A stream's first minutes would otherwise make every mild alert look rare.
        past = reading.model.past
        self._reading = replace(reading, fewest_rows=min(past.rows, MOST_ROWS) if past else MOST_ROWS)
        self._recent: list[pl.DataFrame] = []
        self._times: list[np.ndarray] = []
        self._known: list[_Known] = []
        self._unseen = self._numbered = self.opened = self.muted = 0
        self._next_look = 0.0

    def events(self, arrivals: Iterable[Arrival]) -> Iterator[Event]:
        """Incidents that are open when the stream ends or is stopped stay open."""
        was_old = False
        for batch, old, _ in arrivals:
            if was_old and not old:  # What was told before the restart is not told again.
                self._look()
            was_old = old
            if batch:
                self._remember(batch, old)
            if self._unseen >= MOST_ROWS // 2 or (not old and time.monotonic() >= self._next_look):
                events = self._look()
                yield from () if old else self._counted(events)
        if not was_old:
            yield from self._counted(self._look())

    def _counted(self, events: list[Event]) -> list[Event]:
        self.opened += sum(event.change == "open" for event in events)
        return events

    def _remember(self, batch: Batch, old: bool) -> None:
        rows, is_heard = self._reading.rows(batch)
        self.muted += 0 if old else int((~is_heard).sum())
        if rows.height:
            seconds = self._reading.seconds(rows).fill_null(strategy="forward").fill_null(strategy="backward")
            self._recent.append(compact(rows))
            self._times.append(seconds.fill_null(time.time()).to_numpy())
            self._unseen += rows.height

    def _look(self) -> list[Event]:
        if not self._unseen:
            return []
        started = time.monotonic()
        rows = pl.concat(self._recent, how="diagonal_relaxed", rechunk=True)
        times = np.concatenate(self._times)
        now = float(np.median(times[-11:]))  # One wild timestamp must not close everything.
        found = triage_job(replace(self._reading, mutes=None), Batches(lambda: iter([Batch(rows, rows)])))
        events = self._changes(found.found.incidents, rows, times, now)

        is_kept = (times > now - DAY) & (np.arange(len(times)) >= len(times) - MOST_ROWS)
        self._recent = [compact(rows.filter(is_kept))]
        self._times = [times[is_kept]]
        self._unseen = 0
        self._known = [known for known in self._known if known.is_open or known.last > now - DAY]
        self._next_look = time.monotonic() + max(_PAUSE, _IDLE * (time.monotonic() - started))
        return events

    def _changes(self, found: Iterable[Incident], rows: pl.DataFrame, times: np.ndarray, now: float) -> list[Event]:
        earlier = [(known, known.incident.signature.selects(rows)) for known in self._known]
        events = []
        taken = set[int]()
        for incident in found:
            selected = incident.signature.selects(rows)
            last = float(times[selected].max())
            known = _same_as(selected, earlier)
            if known is None:
                self._numbered += 1
                known = _Known(replace(incident, incident=self._numbered), incident.rows, last)
                self._known.append(known)
                events.append(Event("open", known.incident))
            elif known.incident.incident not in taken:
                events += _brought_up_to_date(known, incident, last)
            taken.add(known.incident.incident)
        for known in self._known:
            if known.is_open and now - known.last > QUIET:
                known.is_open = False
                events.append(Event("close", known.incident))
        return events


def _same_as(selected: np.ndarray, earlier: list[tuple[_Known, np.ndarray]]) -> _Known | None:
    """A signature changes as its incident grows, so incidents are known by their rows."""
    shared = [(selected & theirs).sum() for _, theirs in earlier]
    if not shared or max(shared) < _SAME * selected.sum():
        return None
    return earlier[int(np.argmax(shared))][0]


def _brought_up_to_date(known: _Known, incident: Incident, last: float) -> list[Event]:
    if last <= known.last and not known.is_open:
        return []
    known.incident = replace(incident, incident=known.incident.incident)
    known.last = last
    if known.is_open and incident.rows < _GROWTH * known.rows_told:
        return []
    change: Literal["open", "update"] = "update" if known.is_open else "open"
    known.is_open = True
    known.rows_told = incident.rows
    return [Event(change, known.incident)]
