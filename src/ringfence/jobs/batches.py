"""Work that is done batch by batch. `ringfence.jobs.cluster` does the same file by file, with the same results."""

from collections.abc import Callable, Generator, Iterator
from functools import reduce
from typing import NamedTuple, Protocol, Self

from ringfence._support.parallel import map_behind
from ringfence.io.read import Batch
from ringfence.network.windows import SourceWindows


class Place(NamedTuple):
    """How many batches and rows of the whole input come before a batch."""

    batch: int = 0
    row: int = 0

    def after(self, batches: int, rows: int) -> Place:
        return Place(self.batch + batches, self.row + rows)


class Mergeable(Protocol):
    def merge(self, later: Self, /) -> Self: ...


type Work[Result] = Callable[[Batch, Place], Result]


class Job(Protocol):
    """An input on which work can be done, here or on a cluster."""

    def map[Result](self, work: Work[Result]) -> Generator[Result]:
        """The result of each batch, in the order of the input."""

    def merged[Merged: Mergeable](self, work: Work[Merged]) -> Merged:
        """The results merged into one. It must not matter how the merges are nested."""


class Batches(NamedTuple):
    """The batches that `read` gives, worked on in this process."""

    read: Callable[[], Iterator[Batch]]
    start: Place = Place()

    def map[Result](self, work: Work[Result]) -> Generator[Result]:
        return map_behind(lambda placed: work(*placed), self._placed())

    def _placed(self) -> Iterator[tuple[Batch, Place]]:
        place = self.start
        for batch in self.read():
            yield batch, place
            place = place.after(1, batch.rows.height)

    def merged[Merged: Mergeable](self, work: Work[Merged]) -> Merged:
        return reduce(merge, self.map(work))


def merge[Merged: Mergeable](earlier: Merged, later: Merged) -> Merged:
    return earlier.merge(later)


def counted(batch: Batch, windows: SourceWindows) -> Batch:
    """`batch` with the per-source counts added to both of its forms."""
    rows = windows.add(batch.rows)
    return batch._replace(rows=rows, original=batch.original.hstack(rows.get_columns()[batch.rows.width :]))
