"""Triage: the few incidents in many rows, by comparing them with the baseline as a whole.

A first pass surveys the rows (`survey`). Four searches propose candidates from that (`searching`). A last pass counts
each candidate's rows (`evidence`), and those that tell of one event are merged (`merging`).
"""

import logging
from collections.abc import Collection, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl

from ringfence._support.files import FilePath
from ringfence._support.wording import count
from ringfence.checking import job_for, read_for, with_verdicts
from ringfence.checking.mute import Mutes
from ringfence.data.frames import as_frame, has_names
from ringfence.errors import InputError
from ringfence.io.read import Batch
from ringfence.io.sources import list_files
from ringfence.io.write import write_batches
from ringfence.jobs.batches import Batches, Job, Place
from ringfence.jobs.cluster import Client
from ringfence.jobs.cluster.tasks import files_for
from ringfence.jobs.replay import Replay
from ringfence.model import Model
from ringfence.rules.incidents import Incident, IncidentFile
from ringfence.triage.evidence import Evidence
from ringfence.triage.merging import chosen
from ringfence.triage.searching import find_candidates
from ringfence.triage.survey import Reading, Survey
from ringfence.triage.wording import incident_of

log = logging.getLogger(__name__)

_REMEMBERED_BYTES = 400 * 2**20  # A smaller input is read once, and a larger one for each pass.
_COLUMNS: dict[str, Any] = {
    "incident": pl.Int64,
    "kind": pl.String,
    "summary": pl.String,
    "where": pl.String,
    "rows": pl.Int64,
    "expected": pl.Float64,
    "first": pl.Datetime("us"),
    "last": pl.Datetime("us"),
    "sources": pl.List(pl.String),
    "targets": pl.List(pl.String),
    "source_count": pl.Int64,
    "target_count": pl.Int64,
    "baseline_rows": pl.Int64,
}


@dataclass(frozen=True, eq=False, repr=False)
class Triage:
    """The incidents of one input.

    >>> import ringfence as rf
    >>> from ringfence.simulation import simulate_flows
    >>> flows = simulate_flows(2000, each_attack=100, seed=1).filter(pl.col("label").is_in(["normal", "backdoor"]))
    >>> rf.fit(simulate_flows(2000)).triage(flows).incidents.select("kind", "where", "rows").rows()
    [('surge', '"dst_port" = 4444', 100)]
    """

    found: IncidentFile
    reading: Reading
    job: Job

    @property
    def rows(self) -> int:
        return self.found.rows

    @property
    def muted(self) -> int:
        return self.found.muted

    @property
    def other_alerts(self) -> int:
        """How many flagged rows lie in no incident."""
        return self.found.other_alerts

    @cached_property
    def incidents(self) -> pl.DataFrame:
        """A row for each incident, the most important first."""
        columns = {name: [getattr(incident, name) for incident in self.found.incidents] for name in _COLUMNS}
        return pl.DataFrame(columns, schema=_COLUMNS)

    @cached_property
    def membership(self) -> np.ndarray:
        """For each row of the input, its incident or 0. A row that several select belongs to the smallest."""
        members = partial(_members, self.reading, self.found.incidents)
        return np.concatenate(list(self.job.map(lambda batch, _: members(batch))))

    def save(self, path: FilePath) -> None:
        """Write the incidents as JSON, for `ringfence export` and `fit(leave_out=...)`."""
        self.found.save(path)

    def write_rows(self, path: FilePath, *, incidents: Collection[int] = (), rows: Collection[int] = ()) -> None:
        """Write the incidents' rows, in the order of the input, each with its `incident` and its verdict.

        Given the numbers of some `incidents`, or of `rows` of the whole input counted from 1, it writes just those.
        """
        if absent := [row for row in rows if not 1 <= row <= self.rows]:
            raise InputError(f"There is no row {absent[0]}. The input has {count(self.rows, 'row')}, counted from 1.")
        every = self.found.incidents
        wanted = tuple(map(self.found.numbered, incidents)) if incidents or rows else every
        with closing(self.job.map(partial(_rows_of, self.reading, every, wanted, list(rows)))) as batches:
            write_batches(batches, path)

    def __repr__(self) -> str:
        lines = (f"\n{incident.incident:3}. {incident.summary}" for incident in self.found.incidents)
        return f"<Triage: {len(self.found.incidents)} incidents in {self.rows:,} rows>{''.join(lines)}"


def triage(
    model: Model, data: Any, *, mute: FilePath | None = None, client: Client | None = None, verbatim: bool = False
) -> Triage:
    """As `Model.triage`. With `verbatim`, `write_rows` gives the cells of a text file back as they were typed."""
    reading = reading_for(model, Mutes.load(mute))
    return triage_job(reading, job_of(model, data, client, verbatim))


def reading_for(model: Model, mutes: Mutes) -> Reading:
    if model.like:
        raise InputError("This model describes a class to match, and has no incidents. Use `check` on the rows.")
    if model.past is None:
        log.warning(f"Only single rows are listed: surges, sources and pairs need a baseline. {model.why_no_baseline}")
    return Reading(model, mutes)


def triage_job(reading: Reading, job: Job) -> Triage:
    survey = job.merged(partial(Survey.of, reading))
    candidates = find_candidates(reading, survey, job)
    incidents = list[Incident]()
    explained = 0
    if candidates:
        signatures = [candidate.signature for candidate in candidates]
        evidence = job.merged(lambda batch, _: Evidence.of(reading, signatures, batch))
        order = chosen(candidates, evidence)
        meter = reading.meter
        incidents = [incident_of(number, candidates[at], at, evidence, meter) for number, at in enumerate(order, 1)]
        explained = evidence.alerts_in(set(order))
    return Triage(IncidentFile(survey.rows, survey.muted, survey.flagged - explained, tuple(incidents)), reading, job)


def job_of(model: Model, data: Any, client: Client | None, verbatim: bool, text: Collection[str] = ()) -> Job:
    """The input, to be gone through several times. `text` is as for `Reader`."""
    paths = files_for(data, client)
    if client is not None:
        return job_for(model, paths, client, verbatim=verbatim, text=text)
    if paths:
        files = list_files(paths)
        read = partial(read_for, model, files, verbatim=verbatim, text=text)
        return Batches(Replay(read, files, _REMEMBERED_BYTES))
    table = as_frame(model.rules.complete(data)) if has_names(data) else model.prepare(data)

    def whole() -> Iterator[Batch]:
        yield Batch(table, table)

    return Batches(whole)


def _members(reading: Reading, incidents: tuple[Incident, ...], batch: Batch) -> np.ndarray:
    rows, is_heard = reading.rows(batch)
    heard = np.zeros(rows.height, np.int32)
    for incident in sorted(incidents, key=lambda each: (each.rows, each.incident), reverse=True):
        heard[incident.signature.selects(rows)] = incident.incident
    members = np.zeros(len(is_heard), np.int32)
    members[is_heard] = heard
    return members


def _rows_of(
    reading: Reading,
    every: tuple[Incident, ...],
    wanted: tuple[Incident, ...],
    numbers: list[int],
    batch: Batch,
    place: Place,
) -> pl.DataFrame:
    """The batch's rows that lie in one of the `wanted` incidents, or have one of these `numbers`."""
    members = _members(reading, wanted, batch)
    is_written = members > 0
    if numbers:
        is_written |= np.isin(place.row + 1 + np.arange(len(members)), numbers)
        members = np.where(members > 0, members, _members(reading, every, batch))
    verdicts = reading.model.check(batch.rows.filter(is_written))
    verdicts.insert_column(0, pl.Series("incident", members[is_written]))
    return with_verdicts(batch.original.filter(is_written), verdicts)
