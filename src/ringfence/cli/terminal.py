"""What every command prints with. Results go to standard output; notes and progress go to standard error.

Column names and values come from users' files, so nothing here reads markup, and control characters are spelled out.
"""

import logging
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any, TextIO

from ringfence._support import progress
from ringfence._support.printing import printable

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress

_LITERAL: dict[str, Any] = {"markup": False, "highlight": False, "emoji": False}
# A stream may run for ever, and bring new notes all the time.
_MOST_NOTES_REMEMBERED = 1000

lost_readers: set[TextIO] = set()  # the streams whose pipe was closed while a command was printing


def inline(value: object) -> str:
    """A user's name or value, for use within one line."""
    return printable(str(value)).replace("\n", r"\n")


def say(text: str = "", style: str | None = None, *, err: bool = False) -> None:
    """Print a result, or with `err` a note. `style` is one of Rich's, such as "bold"."""
    stream = sys.stderr if err else sys.stdout
    if stream.isatty():
        _console(err).print(printable(text), style=style, soft_wrap=True)
        return
    try:
        print(printable(text), file=stream, flush=True)
    except BrokenPipeError:  # The command goes on, as it may still have files to write.
        discard(stream)
        lost_readers.add(stream)


def discard(stream: TextIO) -> None:
    """Send the rest of a stream that has failed nowhere, or the flush at exit would fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def note(text: str, style: str | None = None) -> None:
    """Print on standard error."""
    say(text, style, err=True)


def table(header: Sequence[str], rows: Iterable[Sequence[object]], align: str, *, err: bool = False) -> None:
    """Print indented columns. `align` has a `<` or `>` for each; an empty `header` is left out."""
    from rich.console import Console
    from rich.table import Column, Table

    columns = [Column(justify="left" if side == "<" else "right") for side in align]
    grid = Table.grid(*columns, padding=(0, 2))
    for row in [header, *rows] if header else rows:
        grid.add_row(*map(inline, row))
    # No cell is wrapped or cut short, as a reason or a name is often searched for or copied.
    layout = Console(width=sys.maxsize, **_LITERAL)
    for number, segments in enumerate(layout.render_lines(grid, pad=False)):
        line = "".join(segment.text for segment in segments)
        is_header = bool(header) and number == 0
        say(f"  {line}".rstrip(), "dim" if is_header else None, err=err)


@contextmanager
def reporting() -> Iterator[None]:
    """Show the library's notes and, on a terminal, its progress."""
    logger = logging.getLogger("ringfence")
    handler = _Notes()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    token = progress.display.set(_bar if sys.stderr.isatty() else None)
    try:
        yield
    finally:
        progress.display.reset(token)
        logger.setLevel(level)
        logger.removeHandler(handler)


class _Notes(logging.Handler):
    """Prints each note once, however many passes over a file repeat it."""

    def __init__(self) -> None:
        super().__init__()
        self._printed: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if message not in self._printed:
            note(message, "yellow" if record.levelno >= logging.WARNING else "dim")
        if len(self._printed) < _MOST_NOTES_REMEMBERED:
            self._printed.add(message)


@cache
def _console(err: bool) -> Console:
    from rich.console import Console

    return Console(stderr=err, **_LITERAL)


@cache
def _bars() -> Progress:
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    return Progress(*columns, console=_console(True), transient=True, redirect_stdout=False, redirect_stderr=False)


@contextmanager
def _bar(description: str, total: float | None) -> Iterator[progress.Advance]:
    bars = _bars()
    task = bars.add_task(inline(description), total=total)
    bars.start()
    try:
        yield lambda steps: bars.advance(task, steps)
    finally:
        bars.remove_task(task)
        if not bars.tasks:
            bars.stop()
