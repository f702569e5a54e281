"""Series in files: reading one, and scanning many, here or on a cluster."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import polars as pl

from ringfence.data.names import find_column
from ringfence.io.read import read_table
from ringfence.io.sources import Sources, list_files, naming
from ringfence.jobs.cluster import Client
from ringfence.jobs.cluster.tasks import run, shared_files
from ringfence.series.detector import Scan, WindowDetector
from ringfence.series.grid import Series
from ringfence.series.inputs import as_series


def read_series(path: Path, columns: Sequence[str] = (), time: str | None = None) -> Series:
    """The series in a file. Its channels are `columns` and its clock is `time`, if they are named."""
    return table_series(read_table(path), str(path), columns, time)


def table_series(table: pl.DataFrame, name: str, columns: Sequence[str], time: str | None) -> Series:
    """As `read_series`, for the `table` that was read from the file called `name`."""
    with naming(name):
        channels = [find_column(column, table.columns) for column in columns]
        without_repeats = list(dict.fromkeys(channels))
        return as_series(table, without_repeats, time)


def scan_files(
    detector: WindowDetector,
    sources: Sources,
    *,
    columns: Sequence[str] = (),
    time: str | None = None,
    top: int | None = None,
    client: Client | None = None,
) -> Iterator[tuple[Path, Scan]]:
    """Each file of `sources` with its scan as a series of its own, in order. A Dask `client` scans many at a time."""
    paths = list_files(sources)
    scan = partial(_scan, detector, columns, time, top)
    if client is None:
        return zip(paths, map(scan, paths), strict=True)
    arguments = [(path,) for path in shared_files(paths)]
    scans = run(client, scan, arguments, "Scanning on the cluster")
    return zip(paths, scans, strict=True)


def _scan(detector: WindowDetector, columns: Sequence[str], time: str | None, top: int | None, path: Path) -> Scan:
    series = read_series(path, columns, time)
    with naming(str(path)):
        return detector.scan(series, top)
