"""A model applied to rows as they come."""

import logging
import time
from collections.abc import Callable, Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from ringfence.checking import with_verdicts
from ringfence.checking.mute import Mutes
from ringfence.errors import InputError
from ringfence.io.live.interface import interface_flows, interfaces
from ringfence.io.live.logfile import Chunk, Position, follow
from ringfence.io.live.records import Records
from ringfence.io.live.streams import ahead, gathered, read_pipe
from ringfence.io.packets.conntrack import Tracker
from ringfence.io.parser import Batch
from ringfence.io.sources import naming
from ringfence.jobs.batches import counted
from ringfence.model import Model
from ringfence.network.windows import SourceWindows

log = logging.getLogger(__name__)

# At most this many bytes wait to be checked. Smaller batches would cost more for each record.
_BACKLOG = 1 << 24
# The place in the log is saved this often, in seconds. After a crash, the alerts since then may come again.
_SAVE_EVERY = 1.0


class Arrival(NamedTuple):
    """The rows that came together, or None in a silence. They are `old` if they were dealt with before a restart."""

    batch: Batch | None
    old: bool = False
    position: Position | None = None


class Watch:
    """Iterates over batches of alerts, until `source` ends or `stopped()` is true.

    `source` is "-" for standard input, a log, or a network interface. An alert is a row as `check` writes it.
    The place in a log is kept in the file `position`, if one is named.
    """

    def __init__(
        self,
        model: Model,
        source: str,
        stopped: Callable[[], bool],
        mutes: Mutes | None = None,
        position: Path | None = None,
    ) -> None:
        self.model, self.name = model, "standard input" if source == "-" else source
        self.rows = self.alerts = self.muted = 0
        self._mutes, self._position_file = mutes or Mutes(), position
        self._records = Records(self.name, model.rules.schema, model.meter)
        self._windows = model.rules.new_counter()
        self._arrivals = self._open(source, stopped)
        self._warm_up()

    @property
    def bad_lines(self) -> int:
        return self._records.bad

    def __iter__(self) -> Iterator[pl.DataFrame]:
        for batch, old, _ in self.arrivals():
            if old or batch is None:
                continue
            # Only the few rows that alert need to be put in words.
            alerting = self.model.rules.is_anomaly(batch.rows) != self.model.like
            if not alerting.any():
                continue
            rows, original = batch.rows.filter(alerting), batch.original.filter(alerting)
            is_heard = self._mutes.notes(rows).is_null()
            self.muted += int((~is_heard).sum())
            self.alerts += int(is_heard.sum())
            if is_heard.any():
                yield with_verdicts(original.filter(is_heard), self.model.check(rows.filter(is_heard)))

    def arrivals(self) -> Iterator[Arrival]:
        """All the rows, with their per-source counts. The position passes a batch once the next is asked for."""
        unsaved, saved_at = None, time.monotonic()
        try:
            with naming(self.name):
                for batch, old, position in self._arrivals:
                    if batch and not old:
                        self.rows += batch.rows.height
                    yield Arrival(batch and counted(batch, self._windows), old)
                    unsaved = position if position and not old else unsaved
                    if unsaved and time.monotonic() - saved_at > _SAVE_EVERY:
                        self._save(unsaved)
                        unsaved, saved_at = None, time.monotonic()
        finally:
            if unsaved:
                self._save(unsaved)

    def _save(self, position: Position) -> None:
        if self._position_file:
            position.save(self._position_file)

    def _open(self, source: str, stopped: Callable[[], bool]) -> Iterator[Arrival]:
        path = Path(source)
        is_awaited = not path.exists() and path.parent.is_dir() and bool(path.suffix or path.name != source)
        if source == "-" or path.is_fifo() or path.is_char_device():
            chunks = read_pipe(0 if source == "-" else path)
        elif not path.is_file() and source in interfaces():
            return self._on_interface(source, stopped)
        elif path.is_file() or is_awaited:
            if is_awaited:
                log.warning(f"{source} is not there yet. Waiting for it.")
            chunks = follow(path, stopped, Position.load(self._position_file) if self._position_file else None)
        else:
            raise InputError(
                f"{source} is neither a file nor a network interface ({', '.join(interfaces())}). "
                "Name one of those, or - for standard input."
            )
        parsed = (self._parsed(arrived) for arrived in gathered(chunks, _BACKLOG, stopped))
        return (arrival for arrivals in ahead(parsed) for arrival in arrivals)

    def _parsed(self, chunks: list[bytes]) -> list[Arrival]:
        arrivals = []
        for old, run in groupby(chunks, lambda chunk: isinstance(chunk, Chunk) and chunk.old):
            together = list(run)
            self._records.is_quiet = old
            batches = list(self._records.feed(together))
            positions = [chunk.position for chunk in together if isinstance(chunk, Chunk)]
            arrivals.append(Arrival(_joined(batches) if batches else None, old, positions[-1] if positions else None))
        return arrivals or [Arrival(None)]

    def _on_interface(self, name: str, stopped: Callable[[], bool]) -> Iterator[Arrival]:
        # Find out now, and not when the first flow ends, whether the model can read what we measure.
        with naming(name):
            self.model.prepare(Tracker().take())
        return (Arrival(Batch(flows, flows)) for flows in interface_flows(name, stopped))

    def _warm_up(self) -> None:
        """Load the compiled kernels, or the first alert would wait for them."""
        names = self.model.rules.schema.names
        SourceWindows(names).add(pl.DataFrame({"ts": 1, "saddr": "", "daddr": "", "dport": 0, "dpkts": 0}))
        self.model.rules.boxes.check(pl.DataFrame(np.full((1, len(names)), np.nan), names, orient="row").fill_nan(None))


def _joined(batches: list[Batch]) -> Batch:
    """Bad lines break a batch into pieces, and each would cost as much to check as the whole."""
    rows = pl.concat([batch.rows for batch in batches], how="diagonal_relaxed")
    return Batch(rows, pl.concat([batch.original for batch in batches], how="diagonal_relaxed"))
