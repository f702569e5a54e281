"""What `ringfence series` does with its files: a series in each, or a fleet in all of them together."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from ringfence.checking import with_verdicts
from ringfence.cli.report import show_report
from ringfence.cli.series_summary import fleet_document, scan_document, show_fleet, show_scan
from ringfence.cli.terminal import inline, note, say
from ringfence.cli.wording import heading
from ringfence.errors import InputError
from ringfence.io.read import read_table
from ringfence.io.sources import list_files, naming
from ringfence.io.write import write_batches
from ringfence.jobs.cluster import connect
from ringfence.series.detector import Scan, WindowDetector
from ringfence.series.files import read_series, scan_files, table_series
from ringfence.series.fleet import Fleet


class Request(NamedTuple):
    """The command's arguments, less those that make the detector."""

    data: Sequence[Path]
    train: Sequence[Path]
    columns: Sequence[str]
    time: str | None
    top: int | None
    save: Path | None
    output: Path | None
    as_json: bool
    report: Path | None
    cluster: str | None

    @property
    def prints_spans(self) -> bool:
        return not self.as_json and str(self.output) != "-"


def scan_each(detector: WindowDetector, request: Request) -> int:
    """Scan each file as a series of its own, and give the number of alarms."""
    many = len(request.data) > 1 or request.data[0].is_dir()
    if request.report and many:
        raise InputError("A report shows one series. Name one file, or leave out --report.")
    if request.output and many:
        raise InputError("-o writes the scores of one table. Name one file, or tell the series apart with --by.")
    if request.train:
        detector.fit([read_series(path, request.columns, request.time) for path in list_files(request.train)])
    _save(detector, request.save)

    alarms = 0
    documents = []
    for path, scan in _scans(detector, request):
        alarms += scan.alarms
        if request.report:
            show_report(scan, request.report, title=path.name)
        if request.as_json:
            documents.append(({"file": str(path)} if many else {}) | scan_document(scan))
        if request.prints_spans:
            if many:
                heading(inline(path))
            show_scan(scan, request.top)
    if request.as_json:
        _print_json(documents if many else documents[0])
    return alarms


def scan_fleet(fleet: Fleet, request: Request) -> int:
    """Scan all the files as one long table, and give the number of alarms."""
    if request.cluster:
        raise InputError("--cluster takes a series in each file. Leave it out for a fleet.")
    fleet.time = request.time or fleet.time
    fleet.columns = request.columns or fleet.columns
    if request.train:
        history = read_table(request.train, text=fleet.names)
        with naming(str(request.train[0])):
            fleet.fit(history)
    _save(fleet, request.save)

    table = read_table(request.data, text=fleet.names)
    with naming(str(request.data[0])):
        found = fleet.scan(table, request.top)
    if request.output:
        _write_scores(table, found.scores, found.anomaly, request.output)
    if request.report:
        show_report(found, request.report, title=request.data[0].name)
    if request.as_json:
        _print_json(fleet_document(found))
    if request.prints_spans:
        show_fleet(fleet, found, request.top)
    return found.alarms


def _scans(detector: WindowDetector, request: Request) -> Iterator[tuple[Path, Scan]]:
    if not request.output:
        with connect(request.cluster) as client:
            options: dict[str, Any] = {"columns": request.columns, "time": request.time, "top": request.top}
            yield from scan_files(detector, request.data, client=client, **options)
        return
    (path,) = request.data
    table = read_table(path)  # only once, as it may be a pipe
    series = table_series(table, str(path), request.columns, request.time)
    with naming(str(path)):
        scan = detector.scan(series, request.top)
    _write_scores(table, pl.Series(scan.scores), pl.Series(scan.scores > scan.threshold), request.output)
    yield path, scan


def _save(model: WindowDetector | Fleet, path: Path | None) -> None:
    if path:
        model.save(path)
        note(f"Wrote {inline(path)}", "dim")


def _write_scores(table: pl.DataFrame, scores: pl.Series, anomaly: pl.Series, path: Path) -> None:
    write_batches([with_verdicts(table, pl.DataFrame({"score": scores, "anomaly": anomaly}))], path)
    if str(path) != "-":
        note(f"Wrote {inline(path)}", "dim")


def _print_json(document: Any) -> None:
    say(json.dumps(document, indent=2, default=str))
