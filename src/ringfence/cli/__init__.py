"""The command line. Each command parses, calls and prints, and imports what is heavy only when it runs."""

import atexit
import gc
import os
import signal
import sys
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from typing import Annotated, Any

import typer

from ringfence import __version__
from ringfence._support.arguments import spelled_by
from ringfence.cli.options import flag
from ringfence.cli.terminal import note, reporting, say
from ringfence.errors import InputError

COMMANDS = (
    "demo",
    "fit",
    "triage",
    "rules",
    "check",
    "evaluate",
    "allow",
    "compare",
    "export",
    "report",
    "series",
    "flows",
    "watch",
)

BAD_INPUT = 2
SIGNALLED = 128  # plus the signal's number, as shells report it
CLOSED_PIPE = SIGNALLED + 13

app = typer.Typer(
    name="ringfence",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        say(f"ringfence {__version__}")
        raise typer.Exit


@app.callback()
def _ringfence(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Learn what is normal in a table, write it down as rules, and explain each row that breaks them.

    \b
    Start here:
      ringfence demo                                      see it work, on simulated traffic
      ringfence fit normal.csv -o web.fence               learn the rules
      ringfence triage web.fence today.csv                list the incidents in new rows
      ringfence check web.fence today.csv -o alerts.csv   flag new rows, with reasons
    """


def _guarded(command: Callable[..., None]) -> Callable[..., None]:
    """`command` with notes and progress shown, and bad input turned into one message and exit 2."""

    @wraps(command)
    def run(**options: Any) -> None:
        try:
            with reporting(), spelled_by(flag):
                command(**options)
        except InputError as error:
            note(f"Error: {error}", "red")
            raise typer.Exit(BAD_INPUT) from None
        except OSError as error:  # files that are named have their own messages, so this is mostly standard output
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit fails again
            if isinstance(error, BrokenPipeError):
                raise typer.Exit(CLOSED_PIPE) from None
            note(f"Error: {error.filename or 'Cannot finish'}: {error.strerror or error}.", "red")
            raise typer.Exit(BAD_INPUT) from None

    return run


for _name in COMMANDS:
    app.command(_name)(_guarded(getattr(import_module(f"ringfence.cli.{_name}"), _name)))


def main() -> None:
    """Run the command that the arguments name."""
    # As an exception, a request to stop unwinds the stack, which removes half-written temporary files.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(SIGNALLED + number))
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # Searching the libraries' objects for cycles, while they load and again at exit, is a fifth of a short run.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    # Or Polars decodes far ahead and keeps freed memory for a second, so that longer files reach higher peaks.
    os.environ.setdefault("POLARS_ROW_GROUP_PREFETCH_SIZE", "1")
    os.environ.setdefault("_RJEM_MALLOC_CONF", "dirty_decay_ms:100,muzzy_decay_ms:0")
    app(prog_name="ringfence")
