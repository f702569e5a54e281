"""`ringfence series`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ringfence._support.files import require_safe_output
from ringfence.cli.options import ClusterAddress
from ringfence.cli.report import ReportPath, require_safe_report
from ringfence.errors import InputError

if TYPE_CHECKING:
    from ringfence.series.detector import WindowDetector
    from ringfence.series.fleet import Fleet


def series(
    data: Annotated[
        list[Path],
        typer.Argument(metavar="DATA", help="Files or folders. Each file is a series, of one column or many."),
    ],
    train: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="An earlier series, or a folder of them. Can be repeated.")
    ] = None,
    top: Annotated[
        int | None, typer.Option(metavar="N", help="Show the N highest spans, above the threshold or not.")
    ] = None,
    column: Annotated[list[str] | None, typer.Option(metavar="NAME", help="A channel. Can be repeated.")] = None,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="A column that tells series apart, such as the host. Can be repeated."),
    ] = None,
    time: Annotated[str | None, typer.Option(metavar="COLUMN", help="The column of timestamps.")] = None,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="SCORES", help="Write each row with its score; - prints CSV."),
    ] = None,
    fail_on_anomaly: Annotated[
        bool, typer.Option("--fail-on-anomaly", help="Exit 1 if any span is above the threshold.")
    ] = False,
    window: Annotated[int | None, typer.Option(metavar="N", help="One window length, in points.")] = None,
    hop: Annotated[int | None, typer.Option(metavar="N", help="Score every Nth window.")] = None,
    distance: Annotated[
        str | None, typer.Option(metavar="NAME", help="euclidean, znorm, manhattan, correlation or hamming.")
    ] = None,
    k: Annotated[int | None, typer.Option("-k", metavar="N", help="Use the Nth nearest window.")] = None,
    detector: Annotated[
        str | None, typer.Option(metavar="NAME", help="Judge windows by knn, forest, svdd, ocsvm, autoencoder or vae.")
    ] = None,
    false_alarm_rate: Annotated[
        float | None, typer.Option(metavar="P", help="The chance that a clean series yields a span.  [default: 0.01]")
    ] = None,
    save: Annotated[Path | None, typer.Option(metavar="MODEL", help="Save the detector that --train fitted.")] = None,
    model: Annotated[Path | None, typer.Option("--model", metavar="MODEL", help="Use a saved detector.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the spans as JSON.")] = False,
    report: ReportPath = None,
    cluster: ClusterAddress = None,
) -> None:
    """Find the odd stretches of a time series, and say what differs.

    With neither --train nor --model, the series is compared with itself. No window has to be chosen.

    \b
    Examples:
      ringfence series cpu.csv
      ringfence series power.txt --top 3
      ringfence series today.csv --train normal.csv --save pump.fence
      ringfence series tomorrow.csv --model pump.fence --json
      ringfence series metrics.csv --by host --by metric --fail-on-anomaly
      ringfence series pumps/ --model pump.fence --cluster local
    """
    options = {"window": window, "hop": hop, "distance": distance, "k": k, "detector": detector}
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    if model and (train or given):
        raise InputError("A saved detector is already fitted. With --model, leave out --train and the window options.")
    if save and not train:
        raise InputError("--save stores what --train learns. Add --train with a normal series.")
    if as_json and str(output) == "-":
        raise InputError("--json and -o - would both print. Write the scores to a file.")
    inputs = [*data, *(train or ())]
    require_safe_output(save, inputs)
    require_safe_output(output, [*inputs, *filter(None, [save or model, report])])
    require_safe_report(report, inputs, save or model)
    from ringfence.cli.series_run import Request, scan_each, scan_fleet
    from ringfence.series.detector import WindowDetector
    from ringfence.series.fleet import Fleet

    judging: WindowDetector | Fleet = WindowDetector(**given)
    if model:
        judging = _load(model, by)
    elif by:
        judging = Fleet(by, WindowDetector(**given))
    if false_alarm_rate is not None:
        (judging.detector if isinstance(judging, Fleet) else judging).false_alarm_rate = false_alarm_rate
    request = Request(data, train or (), column or (), time, top, save, output, as_json, report, cluster)
    alarms = scan_fleet(judging, request) if isinstance(judging, Fleet) else scan_each(judging, request)
    if fail_on_anomaly and alarms:
        raise typer.Exit(1)


def _load(path: Path, by: list[str] | None) -> WindowDetector | Fleet:
    from ringfence.model import load
    from ringfence.series.detector import WindowDetector
    from ringfence.series.fleet import Fleet

    loaded = load(path)
    if not isinstance(loaded, WindowDetector | Fleet):
        raise InputError(f"{path} is a model of a table. Use `ringfence check`, or make one here with --save.")
    if by and by != (loaded.names if isinstance(loaded, Fleet) else []):
        raise InputError(f"{path} was not fitted with that --by. Leave it out, or fit again with --train.")
    return loaded
