"""`ringfence check`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from ringfence._support.files import require_safe_output
from ringfence.cli.options import ClusterAddress, DataPaths, ModelPath, MutePath
from ringfence.cli.terminal import inline, say, table
from ringfence.cli.wording import count, heading, paragraph, percent

if TYPE_CHECKING:
    from ringfence.checking import Tally
    from ringfence.model import Model

_FINDINGS_SHOWN = 10


def check(
    model: ModelPath,
    data: DataPaths,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="OUT", help="A .csv, .tsv, .parquet or .jsonl file; - prints CSV."),
    ] = None,
    by: Annotated[Literal["rules", "detector"], typer.Option(help="Whose verdict counts.")] = "rules",
    repair: Annotated[
        bool, typer.Option("--repair", help="Add the smallest change that would make each flagged row normal.")
    ] = False,
    sort: Annotated[
        bool, typer.Option("--sort", help="Put the worst rows first, or the best matches. Holds all rows in memory.")
    ] = False,
    alerts_only: Annotated[bool, typer.Option("--alerts-only", help="Write the flagged rows alone.")] = False,
    mute: MutePath = None,
    fail_on_anomaly: Annotated[bool, typer.Option("--fail-on-anomaly", help="Exit 1 if any row is flagged.")] = False,
    cluster: ClusterAddress = None,
) -> None:
    """Flag the rows that break the rules, and say why.

    Writes every input row, in order, with `anomaly`, `severity` and `reason`, and sums the alerts up by reason.
    Without -o, a terminal gets only that summary, and a pipe gets the rows as CSV.

    \b
    Examples:
      ringfence check web.fence today.csv -o alerts.csv
      ringfence check web.fence logs/ -o alerts.parquet --fail-on-anomaly
    """
    require_safe_output(output, [model, *data])
    from ringfence._support.parallel import short_run
    from ringfence.checking import check_files
    from ringfence.jobs.cluster import connect
    from ringfence.model import load_model

    loaded = load_model(model)
    target = output or (None if sys.stdout.isatty() else "-")
    with connect(cluster) as client, short_run():
        tally = check_files(
            loaded, data, target, by=by, repair=repair, sort=sort, alerts_only=alerts_only, mute=mute, client=client
        )

    rows_printed = str(target) == "-"
    show_tally(loaded, tally, err=rows_printed)
    if not rows_printed:
        say(f"\nWrote {inline(output)}" if output else "\nFor each row's verdict, add -o alerts.csv", "dim")
    if fail_on_anomaly and tally.flagged:
        raise typer.Exit(1)


def show_tally(model: Model, tally: Tally, *, err: bool) -> None:
    """How many rows were flagged, the commonest reasons, and a warning if they are far too many."""
    number = tally.rows - tally.flagged if model.like else tally.flagged
    outcome = f"{number:,} of {count(tally.rows, 'row')} {'match' if model.like else 'flagged'}"
    say(f"{outcome} ({percent(number / max(tally.rows, 1))}).", "bold", err=err)
    if tally.muted:
        say(f"{count(tally.muted, 'alert')} muted.", err=err)
    if not tally.flagged:
        return
    heading("Why the others do not" if model.like else "Alerts by reason", err=err)
    shown = tally.findings.head(_FINDINGS_SHOWN).select("rows", "severity", "reason")
    lines = [(f"{rows:,}", f"{max(severity, 0.01):.2f}", reason) for rows, severity, reason in shown.rows()]
    if tally.detector_only:
        lines.append((f"{tally.detector_only:,}", "", "flagged by the detector alone; see each row's reason"))
    if rest := tally.flagged - tally.detector_only - int(shown["rows"].sum()):
        lines.append((f"{rest:,}", "", "other reasons"))
    table(("rows", "severity", "reason"), lines, ">><", err=err)

    fitted = model.summary.expected_rate if model.summary else None
    if fitted is not None and not model.like and tally.is_far_above(fitted):
        columns = ", ".join(f"{name} ({share:.0%} of the alerts)" for name, share in tally.responsible().items())
        say(err=True)
        paragraph(
            f"{percent(tally.flagged / tally.rows)} is far above the fitted rate of {percent(fitted)}. "
            + (f"The columns responsible: {columns}. " if columns else "")
            + "Unless this is an attack, the data has changed: compare the units, or fit again on recent rows.",
            "yellow",
            indent="",
            err=True,
        )
