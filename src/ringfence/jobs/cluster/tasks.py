"""Tasks on a cluster. None has an effect that matters unless its result is used, so Dask may run any of them again."""

import logging
import pickle
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

from ringfence._support.arguments import argument, with_spelling
from ringfence._support.progress import task
from ringfence.errors import InputError
from ringfence.io.dialect import with_dialect
from ringfence.io.sources import STANDARD_INPUT, Sources, list_files, paths_in
from ringfence.jobs.cluster import Client

_MOST_NOTES = 1000


def files_for(data: Any, client: Client | None) -> list[Any]:
    """The paths in `data`; none if it is a table, which a cluster cannot take."""
    paths = paths_in(data)
    if client is not None and not paths:
        raise InputError(f"A cluster reads files. Give their paths, or leave out {argument('client')}.")
    return paths


def shared_files(sources: Sources) -> list[Path]:
    """The files of `sources`, named so that workers in other folders find them."""
    paths = list_files(sources)
    for path in paths:
        if path == STANDARD_INPUT or not path.is_file():
            raise InputError(f"{path}: A cluster cannot read a pipe. Name files, or leave out {argument('client')}.")
    return [path.absolute() for path in paths]


def share(client: Client, value: Any) -> Any:
    """A future of `value`, sent once for all tasks. Unlike scattered data, it outlives the workers that hold it."""
    import cloudpickle

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.submit(pickle.loads, cloudpickle.dumps(value), pure=False)


def run(client: Client, work: Callable[..., Any], arguments: Iterable[tuple], description: str) -> Iterator[Any]:
    """`work` on each tuple of `arguments`, which may hold futures. Results, notes and errors come in their order."""
    shared = share(client, with_spelling(with_dialect(work)))
    futures = deque(
        client.submit(_noted, shared, *given, pure=False, priority=-number) for number, given in enumerate(arguments)
    )
    try:
        with task(description, len(futures)) as advance:
            while futures:
                result, notes = fetch(futures[0])
                futures.popleft()  # which lets the cluster forget it
                for name, level, message in notes:
                    logging.getLogger(name).log(level, message)
                advance(1)
                yield result
    finally:
        for future in futures:
            future.release()


def fetch(future: Any) -> Any:
    from distributed import KilledWorker

    try:
        return future.result()
    except KilledWorker:
        raise InputError("Several workers died on the same file. Give them more memory, or see their logs.") from None
    except CancelledError:
        raise InputError("The cluster stopped before the work was done. See its scheduler's log.") from None


def _noted(work: Callable[..., Any], *arguments: Any) -> tuple[Any, list[tuple[str, int, str]]]:
    """The result, and the notes meant for the user, who does not see a worker's log."""
    logger = logging.getLogger("ringfence")
    thread = threading.get_ident()
    notes = BufferingHandler(_MOST_NOTES + 1)  # It would empty itself if it were ever full.
    notes.addFilter(lambda record: record.thread == thread and len(notes.buffer) < _MOST_NOTES)
    logger.addHandler(notes)
    try:
        return work(*arguments), [(record.name, record.levelno, record.getMessage()) for record in notes.buffer]
    finally:
        logger.removeHandler(notes)
