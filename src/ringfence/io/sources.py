"""The files that a user's names stand for. A folder stands for its tables, and a note names what else it holds."""

import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl

from ringfence._support.files import FilePath
from ringfence.errors import InputError
from ringfence.io.unpacking import STANDARD_INPUT as STANDARD_INPUT
from ringfence.io.unpacking import holds_captures as holds_captures
from ringfence.io.unpacking import is_hidden, may_be_table, note_unread, open_file, unpack
from ringfence.io.unpacking import naming as naming

Sources = FilePath | Iterable[FilePath]

_HEAD_BYTES = 1 << 16


def paths_in(data: Any) -> list[Any]:
    """The paths that `data` names. A frame or an array names none."""
    paths = data if isinstance(data, list | tuple) else [data]
    return list(paths) if paths and isinstance(paths[0], str | os.PathLike) else []


def list_files(sources: Sources) -> list[Path]:
    """The files that `sources` stand for. A folder stands for the tables in and below it, by name."""
    files = []
    for path in map(Path, [sources] if isinstance(sources, str | os.PathLike) else sources):
        with naming(str(path)):
            if path != STANDARD_INPUT and path.is_dir():
                files += _tables_in(path)
            elif path == STANDARD_INPUT or path.exists():
                files.append(path)
            else:
                raise InputError("There is no such file or folder.")
    if not files:
        raise InputError("No file was given.")
    return files


def _tables_in(folder: Path) -> list[Path]:
    def without(files: list[Path], is_unwanted: Callable[[Path], bool], why: str) -> list[Path]:
        """Unwanted files are left out only beside others, as a folder of nothing else was meant to be read."""
        wanted = [file for file in files if not is_unwanted(file)] or files
        note_unread(str(folder), [str(file.relative_to(folder)) for file in sorted({*files} - {*wanted})], why)
        return wanted

    files = [file for file in sorted(folder.rglob("*")) if file.is_file() and not is_hidden(file.relative_to(folder))]
    if not any(may_be_table(Path(file.name)) for file in files):
        raise InputError("The folder holds no tables.")
    files = without(files, lambda file: not may_be_table(Path(file.name)), "as no table")
    files = without(files, _is_checked, "as earlier output of `check`")
    if any(_is_log(file) and file.name.startswith("conn") and _holds_connections(file) for file in files):
        files = without(files, lambda file: _is_log(file) and not _holds_connections(file), "as no conn.log of Zeek's")
    return files


def _is_checked(path: Path) -> bool:
    """Whether a file has the columns that `check` adds."""
    names = _names_in(path)
    return {"severity", "reason"} <= names and not names.isdisjoint(("anomaly", "matches"))


def _names_in(path: Path) -> set[str]:
    """Roughly the column names of a file in a format that `check` writes."""
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        with suppress(pl.exceptions.PolarsError, pl.exceptions.PanicException):  # Reading it will say what is wrong.
            return set(pl.scan_parquet(path.resolve(), glob=False, hive_partitioning=False).collect_schema())
    if suffix not in (".csv", ".tsv", ".jsonl", ".ndjson"):
        return set()
    first_line = _head(path).partition(b"\n")[0].decode(errors="replace").strip()
    return set(re.split(r'[,\t"]', first_line))


def _is_log(path: Path) -> bool:
    return ".log" in path.suffixes


def _holds_connections(log: Path) -> bool:
    return b"conn_state" in _head(log)


def _head(path: Path) -> bytes:
    with open_file(path) as packed:
        return next((file.from_start().read(_HEAD_BYTES) for file in unpack(packed)), b"")
