"""Where a watch gets its rows: standard input, a pipe, a growing log or a network interface."""

import logging
import time
from collections.abc import Callable, Generator, Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import polars as pl

from ringfence.errors import InputError
from ringfence.io.live.interface import interface_flows, interfaces
from ringfence.io.live.logfile import Chunk, Position, follow
from ringfence.io.live.records import Records
from ringfence.io.live.streams import ahead, gathered, read_pipe
from ringfence.io.parser import Batch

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


def source_name(source: str) -> str:
    """What messages call a source."""
    return "standard input" if source == "-" else source


def is_interface(source: str) -> bool:
    """A file or a pipe of the same name comes first."""
    path = Path(source)
    return not (source == "-" or path.is_file() or _is_pipe(path)) and source in interfaces()


class Source:
    """Iterates over what arrives, until `source` ends or `stopped()` is true.

    `source` is "-" for standard input, a log, or a network interface. `records` reads its lines. The place in a log is
    kept in the file `position`, if one is named, and passes a batch once the next is asked for.
    """

    def __init__(self, source: str, records: Records, stopped: Callable[[], bool], position: Path | None) -> None:
        self.name = source_name(source)
        self.rows = 0
        self._records = records
        self._position_file = position
        self._arrivals = self._open(source, stopped)

    @property
    def bad_lines(self) -> int:
        return self._records.bad

    def __iter__(self) -> Generator[Arrival]:
        unsaved = None
        saved_at = time.monotonic()
        try:
            for batch, old, position in self._arrivals:
                if batch and not old:
                    self.rows += batch.rows.height
                yield Arrival(batch, old)
                if position and not old:
                    unsaved = position
                if unsaved and time.monotonic() - saved_at > _SAVE_EVERY:
                    self._save(unsaved)
                    unsaved = None
                    saved_at = time.monotonic()
        finally:
            if unsaved:
                self._save(unsaved)

    def _save(self, position: Position) -> None:
        if self._position_file:
            position.save(self._position_file)

    def _open(self, source: str, stopped: Callable[[], bool]) -> Iterator[Arrival]:
        if is_interface(source):
            return (Arrival(Batch(flows, flows)) for flows in interface_flows(source, stopped))
        path = Path(source)
        is_awaited = not path.exists() and path.parent.is_dir() and bool(path.suffix or path.name != source)
        if source == "-" or _is_pipe(path):
            chunks = read_pipe(0 if source == "-" else path)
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


def _is_pipe(path: Path) -> bool:
    return path.is_fifo() or path.is_char_device()


def _joined(batches: list[Batch]) -> Batch:
    """Bad lines break a batch into pieces, and each would cost as much to check as the whole."""
    rows = pl.concat([batch.rows for batch in batches], how="diagonal_relaxed")
    return Batch(rows, pl.concat([batch.original for batch in batches], how="diagonal_relaxed"))
