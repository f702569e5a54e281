"""The command line. Each command parses, calls and prints, and imports what is heavy only when it runs."""

import atexit
import gc
import os
import signal
import sys
import traceback
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer

from ringfence import __version__
from ringfence._support.arguments import spelled_by
from ringfence.cli.options import flag, reading_tables
from ringfence.cli.terminal import discard, lost_readers, note, reporting, say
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
_READ_NO_TABLES = ("demo", "rules", "export", "flows")

BAD_INPUT = 2
UNEXPECTED = 70  # EX_SOFTWARE of sysexits.h. Python's own 1 would mean that an anomaly was found.
SIGNALLED = 128  # plus the signal's number, as shells report it
CLOSED_PIPE = SIGNALLED + 13  # SIGPIPE, which Windows does not name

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
        lost_readers.clear()
        try:
            with reporting(), spelled_by(flag):
                command(**options)
        except InputError as error:
            note(f"Error: {error}", "red")
            raise typer.Exit(BAD_INPUT) from None
        except OSError as error:  # files that are named have their own messages, so this is mostly standard output
            discard(sys.stdout)
            if isinstance(error, BrokenPipeError):
                raise typer.Exit(CLOSED_PIPE) from None
            note(f"Error: {error.filename or 'Cannot finish'}: {error.strerror or error}.", "red")
            raise typer.Exit(BAD_INPUT) from None
        except EOFError as error:  # Typer would take it for the end of a prompt, and exit 1.
            raise RuntimeError(error) from error
        if sys.stdout in lost_readers:
            raise typer.Exit(CLOSED_PIPE)

    return run


for _name in COMMANDS:
    _command = getattr(import_module(f"ringfence.cli.{_name}"), _name)
    app.command(_name)(_guarded(_command if _name in _READ_NO_TABLES else reading_tables(_command)))


def main() -> None:
    """Run the command that the arguments name."""
    _unwind_on_signals()
    _open_closed_streams()
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # Searching the libraries' objects for cycles, while they load and again at exit, is a fifth of a short run.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    # Without these, Polars decodes far ahead and keeps freed memory for a second, so long files take more memory.
    os.environ.setdefault("POLARS_ROW_GROUP_PREFETCH_SIZE", "1")
    os.environ.setdefault("_RJEM_MALLOC_CONF", "dirty_decay_ms:100,muzzy_decay_ms:0")
    # Or the idle threads of NumPy's and SciPy's linear algebra spin, and keep ours from the cores.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "18")  # 2**18 cycles
    try:
        app(prog_name="ringfence")
    except SystemExit:
        raise
    except KeyboardInterrupt:
        sys.exit(SIGNALLED + signal.SIGINT)
    except BaseException:  # A panic in a library that is written in Rust is no `Exception`.
        note(traceback.format_exc())
        note("Error: Ringfence failed unexpectedly. Please report it, with the lines above.", "red")
        sys.exit(UNEXPECTED)


def _unwind_on_signals() -> None:
    """As an exception, a request to stop unwinds the stack, which removes half-written temporary files."""
    for name in "SIGTERM", "SIGHUP":
        number = getattr(signal, name, None)  # Windows has no SIGHUP.
        if number and signal.getsignal(number) != signal.SIG_IGN:  # `nohup` ignores it.
            signal.signal(number, lambda number, frame: sys.exit(SIGNALLED + number))


def _open_closed_streams() -> None:
    """A stream that the shell closed, as with `>&-`, is None. The next file to be opened would also take its number."""
    for name, mode in ("stdin", "r"), ("stdout", "w"), ("stderr", "w"):
        if getattr(sys, name) is None:
            setattr(sys, name, Path(os.devnull).open(mode))  # noqa: SIM115
