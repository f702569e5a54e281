"""Checking files batch by batch, in flat memory. The tallies of separate batches merge."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

import polars as pl

from ringfence._support.files import FilePath, require_safe_output
from ringfence.checking.mute import Mutes
from ringfence.data.names import folded
from ringfence.errors import InputError
from ringfence.io.packed import column_names, unpacked
from ringfence.io.read import Batch, Reader
from ringfence.io.sources import Sources, list_files
from ringfence.io.strays import has_stray, with_strays_flagged
from ringfence.io.write import write_batches, writes_text
from ringfence.jobs.batches import Batches, Job, Place, counted
from ringfence.jobs.cluster import Client
from ringfence.jobs.cluster.partitions import Partitions
from ringfence.jobs.cluster.spool import map_through_disk
from ringfence.model import Model
from ringfence.rules.findings import as_alerts, merge_findings

_MOST_FINDINGS = 2000  # a column of ever new values has a finding for each
_RESPONSIBLE = 0.2  # of the alerts, for a column to be named


def read_for(model: Model, sources: Any, **options: Any) -> Iterator[Batch]:
    """The batches of `sources`, typed as `model` needs them, with its per-source counts added. See `Reader`."""
    windows = model.rules.new_counter()
    for batch in Reader(model.rules.schema, meter=model.meter, **options).batches(list_files(sources)):
        yield counted(batch, windows)


def job_for(model: Model, sources: Sources, client: Client | None, *, placed: bool = True, **options: Any) -> Job:
    """The batches of `read_for` with these `options`, to be worked on here or by the cluster of `client`."""
    if client is None:
        return Batches(partial(read_for, model, sources, **options))
    reader = Reader(model.rules.schema, meter=model.meter, **options)
    return Partitions(client, sources, reader, lambda first: model.rules.new_counter(), placed)


def with_verdicts(original: pl.DataFrame, verdicts: pl.DataFrame) -> pl.DataFrame:
    """The input's columns and then the verdicts'. An input column named `reason` becomes `input_reason`, and so on."""
    ours = set(verdicts.columns)
    if ours.isdisjoint(map(folded, column_names(original))):
        return original.hstack(verdicts)
    original = unpacked(original)
    taken = {*map(folded, original.columns), *ours}
    renamed = {}
    for column in original.columns:
        if folded(column) in ours:  # databases and spreadsheets ignore letter case
            name = column
            while folded(name) in taken:
                name = f"input_{name}"
            taken.add(folded(name))
            renamed[column] = name
    return original.rename(renamed).hstack(verdicts)


@dataclass(frozen=True)
class Tally:
    """How many `rows` were checked and `flagged`, and the alerts grouped by reason."""

    rows: int
    flagged: int
    detector_only: int  # flagged rows that the rules allow, and so have no finding
    findings: pl.DataFrame
    muted: int = 0  # rows that would have been flagged

    @classmethod
    def of(cls, model: Model, rows: pl.DataFrame, verdicts: pl.DataFrame, accounts: pl.DataFrame) -> Tally:
        """The tally of one batch. `accounts` has the rows that the rules flag, of which some may have been muted."""
        is_flagged = ~verdicts["matches"] if model.like else verdicts["anomaly"]
        is_judged = is_flagged & ~has_stray(rows)
        accounts = accounts.filter(is_judged.gather(accounts["row"]))
        detector_only = int(is_judged.sum()) - accounts.height
        muted = verdicts["muted"].count() if "muted" in verdicts else 0
        return cls(rows.height, int(is_flagged.sum()), detector_only, merge_findings([as_alerts(accounts)]), muted)

    def merge(self, other: Tally) -> Tally:
        findings = merge_findings([self.findings, other.findings]).head(_MOST_FINDINGS)
        detector_only = self.detector_only + other.detector_only
        return Tally(
            self.rows + other.rows, self.flagged + other.flagged, detector_only, findings, self.muted + other.muted
        )

    def is_far_above(self, rate: float) -> bool:
        """Whether more rows were flagged than chance or a little drift explains, where `rate` was expected."""
        return self.flagged >= 10 and self.flagged / self.rows >= min(max(5 * rate, 0.05), (1 + rate) / 2)

    def responsible(self) -> dict[str, float]:
        """The columns behind most alerts, each with its share of them."""
        counts = self.findings.group_by("feature").agg(pl.col("rows").sum()).sort("rows", "feature", descending=True)
        shares = [(name, count / self.flagged) for name, count in counts.head(5).rows()]
        return {name: share for name, share in shares if share >= min(_RESPONSIBLE, shares[0][1] / 2)}


def check_batch(
    model: Model,
    batch: Batch,
    *,
    by: str = "rules",
    repair: bool = False,
    mutes: Mutes | None = None,
    alerts_only: bool = False,
) -> tuple[pl.DataFrame, Tally]:
    """The batch's rows with their verdicts, and its tally. A muted alert is no anomaly, and keeps its reason."""
    verdicts, accounts = model.verdicts_and_accounts(batch.rows, by=by, repair=repair)
    verdicts = with_strays_flagged(verdicts, batch.rows)
    if mutes:
        verdicts = verdicts.with_columns(mutes.notes(batch.rows).set(~verdicts["anomaly"], None))
        is_heard = pl.col("muted").is_null()
        verdicts = verdicts.with_columns(pl.col("anomaly") & is_heard, pl.col("severity") * is_heard)
    checked = with_verdicts(batch.original, verdicts)
    if alerts_only:
        checked = checked.filter("matches" if model.like else "anomaly")
    return checked, Tally.of(model, batch.rows, verdicts, accounts)


def check_files(
    model: Model,
    sources: Sources,
    output: FilePath | None = None,
    *,
    by: str = "rules",
    repair: bool = False,
    sort: bool = False,
    alerts_only: bool = False,
    mute: FilePath | None = None,
    client: Client | None = None,
) -> Tally:
    """Check files of any size, as `ringfence check` does. With a Dask `client`, each file is checked by a worker.

    The rows and their verdicts go to `output`, if it is given: whole or not at all, and in order unless you `sort`.
    With `alerts_only`, just the flagged rows do. Rows that the `mute` file describes are not flagged.
    """
    sources = list_files(sources)
    require_safe_output(output, [*sources, *filter(None, [mute])])
    if mute and model.like:
        raise InputError("This model describes a class to match, so it has no alerts to mute.")
    mutes = Mutes.load(mute) if mute else None
    verbatim = output is not None and writes_text(output)
    packs = verbatim and not sort and client is None
    job = job_for(model, sources, client, placed=False, verbatim=verbatim, packs=packs, spares_words=True)
    tallies: list[Tally] = []

    def check(batch: Batch, _: Place) -> tuple[Any, Tally]:
        rows, tally = check_batch(model, batch, by=by, repair=repair, mutes=mutes, alerts_only=alerts_only)
        return None if output is None else rows, tally

    def tallied(results: Iterator[tuple[Any, Tally]]) -> Iterator[pl.DataFrame]:
        for rows, tally in results:
            tallies.append(tallies.pop().merge(tally) if tallies else tally)
            yield rows

    if output is None:
        deque(tallied(job.map(check)), maxlen=0)
    else:
        with closing(map_through_disk(job, check, output) if client else job.map(check)) as results:
            write_batches([ranked(model, tallied(results))] if sort else tallied(results), output)
    return tallies[0]


def ranked(model: Model, checked: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Checked rows with the most severe first; for a model of a class to match, the best matches."""
    rows = pl.concat(checked, how="diagonal_relaxed")
    if not model.like:
        return rows.sort("severity", descending=True, maintain_order=True)
    likeness = [-pl.col("similarity")] if model.has_detector else []
    return rows.sort(~pl.col("matches"), *likeness, "severity", maintain_order=True)
