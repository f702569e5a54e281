"""Files as partitions: each is worked on by one task, which first learns what it needs of the files before it.

That is its place in the input and, for per-source counts, the earlier flows that ended within a minute of its own.
A first pass surveys each file, and keeps the last minutes of its flows in the cluster's memory.
"""

from collections.abc import Callable, Generator, Iterable, Iterator
from copy import copy
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from itertools import chain, groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import polars as pl

from ringfence._support.arguments import argument, with_spelling
from ringfence._support.progress import task
from ringfence.errors import InputError
from ringfence.io.read import Batch, Reader
from ringfence.io.sources import Sources, holds_captures
from ringfence.jobs.batches import Batches, Mergeable, Place, Work, counted, merge
from ringfence.jobs.cluster import Client
from ringfence.jobs.cluster.tasks import fetch, run, share, shared_files
from ringfence.network.sliding_counts import RECENT_EVENTS
from ringfence.network.windows import ENDED, LATENESS, STEP, WIDTH, SourceWindows

# A file that overlaps an earlier one by more than its last minutes has it read again, but at most this many.
MOST_REREAD = 16
# These count steps: how far a flow's window reaches, and how much of its end a file keeps in memory.
_REACH = WIDTH // STEP
_TAIL = (LATENESS + WIDTH) // STEP


@dataclass(frozen=True)
class _Survey:
    """A partition's size, the steps of time at which its flows ended, and those of them that its tail has lost."""

    batches: int
    rows: int
    steps: set[int]
    lost: set[int]


@dataclass(frozen=True)
class _Reading:
    """How every partition is read. Both parts have seen the first batch of the input, and counted nothing."""

    reader: Reader
    windows: SourceWindows

    def flows(self, paths: list[Path]) -> Iterator[pl.DataFrame]:
        return (copy(self.windows).essentials(batch.rows) for batch in self.reader.batches(paths))

    def survey(self, paths: list[Path]) -> tuple[_Survey, list[pl.DataFrame]]:
        batches = rows = 0
        steps: set[int] = set()
        lost: set[int] = set()
        tail: list[pl.DataFrame] = []
        for flows in self.flows(paths):
            batches += 1
            rows += flows.height
            if len(ended := flows[ENDED].drop_nulls()):
                steps.update(ended.unique())
                now = _median(ended.tail(RECENT_EVENTS))
                is_recent = pl.col(ENDED).is_between(now - _TAIL, now + _TAIL)
                tail.append(flows)
                lost.update(*(part.select(ENDED).filter(~is_recent)[ENDED].unique() for part in tail))
                tail = [kept for part in tail if len(kept := part.filter(is_recent))]
        return _Survey(batches, rows, steps, lost), tail

    def reread(self, paths: list[Path], steps: list[int]) -> list[pl.DataFrame]:
        return _at_steps(self.flows(paths), steps)

    def batches(self, paths: list[Path], earlier: list[list[pl.DataFrame]]) -> Iterator[Batch]:
        windows = copy(self.windows)
        for flows in chain.from_iterable(earlier):
            windows.add(flows)
        return (counted(batch, windows) for batch in self.reader.batches(paths))


class Partitions:
    """The batches of `sources`, worked on by a cluster. `counter` says, from the first rows, which counts to add.

    Work that does not look at its `Place` can save the first pass, by `placed=False`, unless there are counts to add.
    """

    def __init__(
        self,
        client: Client,
        sources: Sources,
        reader: Reader,
        counter: Callable[[pl.DataFrame], SourceWindows],
        placed: bool = True,
    ) -> None:
        paths = shared_files(sources)
        first = next(reader.batches(paths)).rows
        windows = counter(first)
        windows.essentials(first)
        self._client = client
        self._reading = _Reading(reader, windows)
        self._needs_survey = placed or bool(windows.names)
        self._parts: list[list[Path]] = []
        for are_captures, group in groupby(paths, holds_captures):  # flows run on from capture to capture
            files = list(group)
            self._parts += [files] if are_captures else [[path] for path in files]

    def map[Result](self, work: Work[Result]) -> Generator[Result]:
        for results in self._each(lambda batches: list(batches.map(work))):
            yield from results

    def merged[Merged: Mergeable](self, work: Work[Merged]) -> Merged:
        def merged_if_any(batches: Batches) -> list[Merged]:
            results = batches.map(work)
            first = next(results, None)
            return [] if first is None else [reduce(merge, results, first)]

        return reduce(merge, chain.from_iterable(self._each(merged_if_any)))

    def _each[Result](self, work: Callable[[Batches], Result]) -> Iterator[Result]:
        arguments = ((paths, *context) for paths, context in zip(self._parts, self._contexts, strict=True))
        return run(self._client, partial(_on_partition, work, self._reading), arguments, "Reading on the cluster")

    @cached_property
    def _contexts(self) -> list[tuple[Place, list[Any]]]:
        """For each partition: where it starts, and futures of the earlier flows that count towards its own."""
        if not self._needs_survey or len(self._parts) == 1:
            return [(Place(), []) for _ in self._parts]
        submit = partial(self._client.submit, pure=False)
        reading = share(self._client, self._reading)
        surveyed = [submit(with_spelling(_Reading.survey), reading, paths) for paths in self._parts]
        tails = [submit(itemgetter(1), future) for future in surveyed]
        surveys: list[_Survey] = []
        contexts = []
        place = Place()
        holders: dict[int, list[int]] = {}  # the partitions so far that have flows at each step
        with task("Surveying the files", len(surveyed)) as advance:
            for number, future in enumerate([submit(itemgetter(0), future) for future in surveyed]):
                survey = fetch(future)
                surveys.append(survey)
                needs = _needs(survey.steps, holders)
                reread = {other for other, steps in needs.items() if not surveys[other].lost.isdisjoint(steps)}
                if len(reread) > MOST_REREAD:
                    raise InputError(
                        f"{self._parts[number][0]}: Its flows overlap in time with those of over {MOST_REREAD} earlier "
                        f"files. Split the flows by time, or leave out {argument('client')}."
                    )
                earlier = [
                    submit(_Reading.reread, reading, self._parts[other], steps)
                    if other in reread
                    else submit(_at_steps, tails[other], steps)
                    for other, steps in sorted(needs.items())
                ]
                contexts.append((place, earlier))
                place = place.after(survey.batches, survey.rows)
                for step in survey.steps:
                    holders.setdefault(step, []).append(number)
                advance(1)
        return contexts


def _median(steps: pl.Series) -> int:
    return steps.sort()[len(steps) // 2]


def _needs(steps: set[int], holders: dict[int, list[int]]) -> dict[int, list[int]]:
    """For each earlier partition, its steps that lie within a window of any of `steps`."""
    needs: dict[int, list[int]] = {}
    for near in {step + offset for step in steps for offset in range(-_REACH, _REACH + 1)}:
        for holder in holders.get(near, ()):
            needs.setdefault(holder, []).append(near)
    return needs


def _at_steps(flows: Iterable[pl.DataFrame], steps: list[int]) -> list[pl.DataFrame]:
    return [kept for part in flows if len(kept := part.filter(pl.col(ENDED).is_in(steps)))]


def _on_partition[Result](
    work: Callable[[Batches], Result], reading: _Reading, paths: list[Path], place: Place, earlier: list[Any]
) -> Result:
    return work(Batches(partial(reading.batches, paths, earlier), place))
