"""Training rows from a table or from files, as batches that can be gone through more than once."""

from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

import polars as pl

from ringfence.data.frames import as_frame
from ringfence.data.names import find_column
from ringfence.io.read import Batch, Reader, read_batches
from ringfence.jobs.batches import Batches, Job, counted
from ringfence.jobs.cluster import Client
from ringfence.jobs.cluster.partitions import Partitions
from ringfence.jobs.cluster.tasks import files_for
from ringfence.jobs.replay import Replay
from ringfence.network.discovery import meter_of
from ringfence.network.domain_names import DOMAIN_NAMES, name_columns
from ringfence.network.meters import Meter
from ringfence.network.windows import SourceWindows, countable, obstacle_to_counts

_REMEMBERED = 64 << 20  # A table of up to so many bytes is read only once.


@dataclass
class Flows:
    """Whether the rows are flows, and which per-source counts they get. The first batch decides, once."""

    wants_counts: bool
    time: str | None  # the user's choice of clock
    meter: Meter | None = None
    why_no_counts: str | None = None
    _counts: tuple[str, ...] | None = None

    def new_counter(self, first: pl.DataFrame) -> SourceWindows:
        """Something to add the counts to all the batches, in one pass."""
        if self._counts is None:
            self.meter = meter_of(first, self.time and find_column(self.time, first.columns))
            self._counts = ()
            if self.meter and self.wants_counts:
                self.why_no_counts = obstacle_to_counts(first, self.meter)
                self._counts = () if self.why_no_counts else countable(self.meter)
                self._counts += tuple(name for name in name_columns(first) if self._counts or name != DOMAIN_NAMES)
        return SourceWindows(self._counts, self.meter.columns if self.meter else None)


@contextmanager
def training_job(data: Any, text: Collection[str], flows: Flows, client: Client | None) -> Iterator[Job]:
    """Yield the batches of `data`, with the per-source counts that `flows` decides on."""
    paths = files_for(data, client)
    if client is not None:
        yield Partitions(client, paths, Reader(text=text), flows.new_counter)
    elif paths:
        with closing(Replay(lambda: read_batches(paths, text=text), paths, _REMEMBERED)) as replay:
            yield Batches(lambda: _with_counts((batch.rows for batch in replay()), flows))
    else:
        table = as_frame(data)
        yield Batches(lambda: _with_counts(iter([table]), flows))


def _with_counts(batches: Iterator[pl.DataFrame], flows: Flows) -> Iterator[Batch]:
    counter = None
    for rows in batches:
        counter = counter or flows.new_counter(rows)
        yield counted(Batch(rows, rows), counter)
