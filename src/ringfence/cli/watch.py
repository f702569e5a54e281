"""`ringfence watch`."""

import hashlib
import os
import select
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ringfence._support.printing import print_data
from ringfence.cli.options import ModelPath, MutePath
from ringfence.cli.terminal import inline, note
from ringfence.cli.wording import count
from ringfence.errors import InputError

if TYPE_CHECKING:
    from ringfence.checking.mute import Mutes
    from ringfence.checking.series_watch import SeriesWatch
    from ringfence.checking.watching import Watch


def watch(
    model: ModelPath,
    source: Annotated[
        str,
        typer.Argument(
            metavar="SOURCE", help="A log (CSV, JSON Lines or Zeek), a network interface, or - for standard input."
        ),
    ],
    incidents: Annotated[
        bool, typer.Option("--incidents", help="Print incidents as they open, grow and close, in place of alerts.")
    ] = False,
    mute: MutePath = None,
    from_start: Annotated[
        bool, typer.Option("--from-start", help="Forget where the last watch of this log got to.")
    ] = False,
) -> None:
    """Print a line of JSON for each flagged record, as it comes.

    A log is followed as it grows and is rotated, from where the last watch of it stopped. A bad line is reported and
    skipped. Stop with Ctrl-C.

    \b
    Examples:
      ringfence watch zeek.fence /opt/zeek/logs/current/conn.log >> alerts.jsonl
      ringfence watch zeek.fence conn.log --incidents --mute mute.toml
      sudo ringfence watch web.fence eth0
    """
    outcome = ""
    with _stop_requests() as stopped:
        from ringfence.checking.mute import Mutes
        from ringfence.checking.watching import Watch
        from ringfence.model import Model, load

        loaded = load(model)
        mutes = Mutes.load(mute)
        position = _position_file(model, source, incidents)
        if from_start:
            position.unlink(missing_ok=True)
        watching: Watch | SeriesWatch
        if isinstance(loaded, Model):
            watching = Watch(loaded, source, stopped, mutes, position)
        elif incidents or mute:
            raise InputError("--incidents and --mute are for a model of a table. Leave them out for a time series.")
        else:
            from ringfence.checking.series_watch import SeriesWatch

            watching = SeriesWatch(loaded, source, stopped, position)
        note(f"Watching {inline(watching.source.name)}.", "dim")
        if not isinstance(watching, Watch):
            outcome = _print_alerts(watching)
        elif incidents:
            outcome = _print_incidents(watching, mutes)
        else:
            outcome = _print_alerts(watching) + _muted_note(watching.muted)
    bad = f", {count(watching.bad_lines, 'bad line')}" if watching.bad_lines else ""
    note(f"{count(watching.source.rows, 'record')}{outcome}{bad}.")


def _print_alerts(watching: Watch | SeriesWatch) -> str:
    from ringfence.io.write import json_lines

    for alerts in watching:
        print_data(json_lines(alerts))
    return f", {count(watching.alerts, 'alert')}"


def _print_incidents(watching: Watch, mutes: Mutes) -> str:
    import msgspec

    from ringfence.triage import reading_for
    from ringfence.triage.live import LiveTriage

    live = LiveTriage(reading_for(watching.model, mutes))
    for change, incident in live.events(watching.arrivals()):
        print_data(msgspec.json.encode({"event": change, **msgspec.to_builtins(incident)}).decode() + "\n")
    return f", {count(live.opened, 'incident')}{_muted_note(live.muted)}"


def _muted_note(muted: int) -> str:
    return f", {muted:,} muted" if muted else ""


def _position_file(model: Path, source: str, incidents: bool) -> Path:
    """Each model, log and kind of output has a place of its own."""
    key = repr((str(model.absolute()), str(Path(source).absolute()), incidents))
    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
    return state / "ringfence" / f"watch-{hashlib.sha256(key.encode()).hexdigest()[:16]}.json"


@contextmanager
def _stop_requests() -> Iterator[Callable[[], bool]]:
    """Whether to stop. The first signal only asks, so that no alert is lost or cut in half; a second one ends it."""
    asked = False

    def ask(number: int, frame: object) -> None:
        nonlocal asked
        asked = True
        signal.signal(number, signal.SIG_DFL)

    earlier = {number: signal.signal(number, ask) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield lambda: asked or _has_no_reader()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def _has_no_reader() -> bool:
    """Whether the output pipe was closed, as by `head`. Otherwise only the next alert would show it."""
    if sys.platform == "win32":
        return False
    output = select.poll()
    output.register(1, select.POLLERR)
    return bool(output.poll(0))
