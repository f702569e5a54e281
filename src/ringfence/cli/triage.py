"""`ringfence triage`."""

import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ringfence._support.files import require_safe_output
from ringfence._support.printing import print_data
from ringfence._support.wording import first_few
from ringfence.cli.options import ClusterAddress, MutePath
from ringfence.cli.report import ReportPath, triage_command
from ringfence.cli.terminal import inline, note, say
from ringfence.cli.wording import clipped, count, line_width, shell_word
from ringfence.errors import InputError
from ringfence.report import write_report

if TYPE_CHECKING:
    from ringfence.triage import Triage

_INCIDENTS_SHOWN = 25


def triage(
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="[MODEL] DATA", help="A model and new rows; or, without a model, rows to search by themselves."
        ),
    ],
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="FILE", help="Write the incidents as JSON; - prints it.")
    ] = None,
    rows: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the incidents' rows: .csv, .tsv, .parquet or .jsonl.")
    ] = None,
    incident: Annotated[
        list[int] | None, typer.Option(metavar="N", help="With --rows: just this incident's rows. Repeatable.")
    ] = None,
    row: Annotated[
        list[int] | None, typer.Option(metavar="N", help="With --rows: just this row of the input. Repeatable.")
    ] = None,
    entity: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Without a model: as in `fit`. Repeatable.")
    ] = None,
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Without a model: as in `fit`. Repeatable.")
    ] = None,
    mute: MutePath = None,
    report: ReportPath = None,
    fail_on_incident: Annotated[bool, typer.Option("--fail-on-incident", help="Exit 1 if there is any.")] = False,
    cluster: ClusterAddress = None,
) -> None:
    """List the few incidents in new rows: surges, sources, pairs, entities and severe rows.

    Each says who, what, when and how much against what is usual, and has a condition in SQL that selects its rows.

    \b
    Examples:
      ringfence triage web.fence today/ -o incidents.json
      ringfence triage web.fence today.csv --rows rows.csv --mute mute.toml --fail-on-incident
      ringfence triage ledger.xlsx --entity vendor
    """
    from ringfence.io.write import require_format, writes_text
    from ringfence.jobs.cluster import connect
    from ringfence.model import load_model
    from ringfence.model.baseline_file import baseline_path
    from ringfence.triage import triage

    model, data = _model_and_data(paths)
    if model and (entity or ignore):
        raise InputError("A model has settled its columns. Give --entity and --ignore to `ringfence fit`.")
    if (incident or row) and not rows:
        raise InputError("--incident and --row choose what --rows writes. Add --rows FILE.")
    outputs = [path for path in (output, rows, report) if path]
    for path in outputs:
        require_safe_output(path, [*paths, *filter(None, [model and baseline_path(model), mute])])
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise InputError("-o, --rows and --report must each have a file of their own.")
    require_format(rows)

    loaded = model and load_model(model)
    with connect(cluster) as client:
        options: dict[str, Any] = {"mute": mute, "client": client, "verbatim": rows is not None and writes_text(rows)}
        found = triage(loaded, data, **options) if loaded else _alone(data, entity, ignore, options)
        if rows:
            found.write_rows(rows, incidents=incident or (), rows=row or ())
        if report:  # The page must not name an ignored column, so then it cannot hold the command's start.
            command = "" if ignore else triage_command(paths, mute, entity or [])
            write_report(found, report, title=first_few([path.name for path in data], 3), command=command)
    if str(output) == "-":
        print_data(found.found.to_json().decode())
    elif output:
        found.save(output)

    is_piped = "-" in map(str, outputs)
    show_incidents(found, err=is_piped)
    if written := [inline(path) for path in outputs if str(path) != "-"]:
        note(f"Wrote {' and '.join(written)}.", "dim")
    if found.found.incidents and not is_piped:
        export = f"ringfence export {shell_word(output)} --incident 1 --to sql"
        note(f"Next: {export}" if output else "To export an incident, add -o incidents.json", "dim")
    if fail_on_incident and found.found.incidents:
        raise typer.Exit(1)


def _model_and_data(paths: list[Path]) -> tuple[Path | None, list[Path]]:
    """Rules in JSON are told from records in JSON by having rows after them."""
    from ringfence._support.storage import is_stored

    first, *rest = paths
    if not (first.suffix == ".fence" or is_stored(first) or (rest and first.suffix.lower() == ".json")):
        return None, paths
    if not rest:
        raise InputError(f"{first} is a model. Name the new rows after it.")
    return first, rest


def _alone(data: list[Path], entity: list[str] | None, ignore: list[str] | None, options: dict[str, Any]) -> Triage:
    from ringfence.triage.alone import triage_alone

    note("With no model, the rows are compared with each other, and the oddest are listed however mild.", "dim")
    return triage_alone(data, entity=entity or (), ignore=ignore or (), **options)


def show_incidents(found: Triage, *, err: bool = False) -> None:
    """The incidents, each with its condition, and what was only counted."""
    incidents = found.found.incidents
    say(f"{count(len(incidents), 'incident')} in {count(found.rows, 'row')}.", "bold", err=err)
    indent = " " * 13
    for incident in incidents[:_INCIDENTS_SHOWN]:
        label = f"{incident.incident:3}  {incident.kind:8}"
        lines = textwrap.wrap(inline(incident.summary), line_width() - len(indent), break_on_hyphens=False)
        say("\n" + label + f"\n{indent}".join(lines), err=err)
        say(indent + clipped(inline(incident.where), 2 * line_width()), "dim", err=err)

    rest = []
    if len(incidents) > _INCIDENTS_SHOWN:
        rest.append(f"{count(len(incidents) - _INCIDENTS_SHOWN, 'lesser incident')} (see -o)")
    if found.other_alerts:
        rest.append(f"{count(found.other_alerts, 'scattered alert')}")
    if found.muted:
        rest.append(count(found.muted, "muted row"))
    if rest:
        say(f"\nNot listed: {', '.join(rest)}.", err=err)
