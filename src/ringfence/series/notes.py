"""What the user is told about a series. Among many series, the notes are gathered, so that they do not flood."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

log = logging.getLogger(__name__)

_gathered: ContextVar[list[str] | None] = ContextVar("gathered", default=None)


def tell(note: str) -> None:
    notes = _gathered.get()
    if notes is None:
        log.warning(note)
    else:
        notes.append(note)


@contextmanager
def gathering_notes() -> Iterator[list[str]]:
    """Within the block, this thread's notes go into a list, and are not logged."""
    notes: list[str] = []
    earlier = _gathered.set(notes)
    try:
        yield notes
    finally:
        _gathered.reset(earlier)
