"""Input that is gone through more than once."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from ringfence._support.files import FilePath, atomic_write
from ringfence.io.read import Batch


def has_pipe(paths: Iterable[FilePath]) -> bool:
    return any(str(path) == "-" or Path(path).is_fifo() for path in paths)


class Replay:
    """Gives the batches that `read` gives for `paths`, as often as it is called.

    They are remembered if they take at most `memory` bytes. Otherwise files are read again, and a pipe, which can be
    read only once, is kept in a temporary folder until `close`.
    """

    def __init__(self, read: Callable[[], Iterator[Batch]], paths: Iterable[FilePath], memory: int = 0) -> None:
        self._read = read
        self._memory = memory
        self._is_pipe = has_pipe(paths)
        self._remembered: list[Batch] | None = None
        self._folder: TemporaryDirectory[str] | None = None
        self._spooled: list[tuple[str, int]] = []  # each batch's file and start

    def __call__(self) -> Iterator[Batch]:
        if self._is_pipe:
            return self._from_disk()
        return self._remembering() if self._remembered is None else iter(self._remembered)

    def close(self) -> None:
        if self._folder:
            self._folder.cleanup()

    def _remembering(self) -> Iterator[Batch]:
        batches = []
        size = 0
        for batch in self._read():
            size += int(batch.rows.estimated_size())
            batches.append(batch)
            if size > self._memory:
                batches.clear()
            yield batch
        if size <= self._memory:
            self._remembered = batches
        self._memory = 0  # Batches that were too large once need not be collected again.

    def _from_disk(self) -> Iterator[Batch]:
        if self._folder is None:
            self._folder = TemporaryDirectory(prefix="ringfence-")
            for batch in self._read():
                for form, rows in ("rows", batch.rows), ("original", batch.original):
                    with atomic_write(Path(self._folder.name, f"{len(self._spooled)}.{form}")) as temporary:
                        rows.write_ipc(temporary, compression="lz4")
                self._spooled.append((batch.file, batch.start))
        for number, (file, start) in enumerate(self._spooled):
            rows, original = (pl.read_ipc(Path(self._folder.name, f"{number}.{form}")) for form in ("rows", "original"))
            yield Batch(rows, original, file, start)
