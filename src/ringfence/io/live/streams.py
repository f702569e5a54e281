"""Input that keeps coming, read on a thread and gathered into batches."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

NEW_FILE = b""  # among chunks: a file has ended, and what follows is the start of another

CHUNK = 1 << 20
_TICK = 0.1


def gathered[Item: Sized](items: Iterable[Item], limit: int, stopped: Callable[[], bool]) -> Iterator[list[Item]]:
    """Lists of whatever has arrived, read on a thread: single items at once when quiet, large batches when busy.

    Reading waits while the items' lengths add up to `limit`. In a silence, an empty list comes ten times a second.
    """
    changed = threading.Condition()
    waiting: list[Item] = []
    outcome: list[Exception | None] = []
    size = 0

    def read() -> None:
        nonlocal size
        error = None
        try:
            for item in items:
                with changed:
                    waiting.append(item)
                    size += len(item)
                    changed.notify()
                    while size >= limit:
                        changed.wait()
        except Exception as raised:
            error = raised
        with changed:
            outcome.append(error)
            changed.notify()

    threading.Thread(target=read, daemon=True).start()  # a blocked read cannot be interrupted, only left behind
    last = False
    while not last:
        with changed:
            if not (waiting or outcome):
                changed.wait(_TICK)
            last = bool(outcome) or stopped()
            batch = waiting
            waiting = []
            size = 0
            changed.notify()
        yield batch
    if outcome and outcome[0]:
        raise outcome[0]


def ahead[Item: Sized](items: Iterator[Item]) -> Iterator[Item]:
    """`items`, each made on a thread while the one before is in use."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(lambda: next(items, None))
        while (item := coming.result()) is not None:
            coming = pool.submit(lambda: next(items, None))
            yield item


def read_pipe(pipe: int | Path) -> Iterator[bytes]:
    """Chunks as soon as they come, until the writer closes its end."""
    with open(pipe, "rb", buffering=0, closefd=isinstance(pipe, Path)) as file:
        with suppress(ImportError, OSError):  # a larger buffer keeps the writer busy, where the system has one
            from fcntl import F_SETPIPE_SZ, fcntl

            fcntl(file, F_SETPIPE_SZ, CHUNK)
        while chunk := file.read(CHUNK):
            yield chunk
    yield NEW_FILE
