"""The table in a workbook: xlsx, xls, xlsb or ods."""

import json
import os
import re
import subprocess
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from ringfence.data.limits import MAX_SHEET_CELLS, MAX_SHEET_MEMORY, MAX_WORKBOOK_BYTES
from ringfence.data.names import distinct_names
from ringfence.errors import InputError
from ringfence.io.binary import BATCH_CELLS
from ringfence.io.delimited import data_rows, note_title
from ringfence.io.layout import SAMPLE_ROWS, find_layout
from ringfence.io.pieces import Source
from ringfence.io.unpacking import damaged

WORKBOOK_STARTS = (b"PK\3\4", b"\xd0\xcf\x11\xe0")


def sheet_batches(path: Path, source: Source, header: int | None) -> Iterator[tuple[pl.DataFrame, float]]:
    """Each batch of the main sheet's cells, as text, with the share of the sheet that it holds."""
    _require_size(path)
    with TemporaryDirectory(prefix="ringfence-") as folder:
        found = _load(path, folder)
        if not found:
            return
        text, numbers = (pl.read_ipc(Path(folder, f"{kind}.arrow").read_bytes()) for kind in ("string", "float"))
    source.notes[f"sheet(s) not read besides {found['sheet']!r}"] += found["others"]
    if not header:  # The header's number counts the empty rows above the table. Nothing else needs them.
        top = text.select(pl.any_horizontal(pl.all().is_not_null()).arg_max()).item()
        text, numbers = text.slice(top), numbers.slice(top)

    def cells(start: int, rows: int) -> pl.DataFrame:
        return pl.DataFrame(list(map(_in_full, text.slice(start, rows), numbers.slice(start, rows), strict=True)))

    sample = [list(row) for row in cells(0, SAMPLE_ROWS + (header or 0)).fill_null("").rows()]
    if not any("".join(row).strip() for row in sample):
        raise InputError(f"The first {len(sample)} rows of its sheet {found['sheet']!r} are empty. Remove them.")
    layout = find_layout(sample, header)
    note_title(layout, source.notes)
    names = distinct_names(layout.names + [""] * (text.width - len(layout.names)))
    headed = set(layout.names)
    is_kept = [name in headed or column.count() for name, column in zip(names, text.slice(layout.start), strict=True)]
    step = max(1, BATCH_CELLS // text.width)
    for start in range(layout.start, text.height, step):
        columns = zip(names, cells(start, step), is_kept, strict=True)
        rows = pl.DataFrame({name: column for name, column, keep in columns if keep})
        yield data_rows(rows, layout, source.notes, last=start + step >= text.height), rows.height / text.height


def _require_size(path: Path) -> None:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        if size > MAX_WORKBOOK_BYTES:
            raise InputError(f"It unpacks to more than the limit of {MAX_WORKBOOK_BYTES >> 30} GB. Save it as CSV.")


def _load(path: Path, folder: str) -> dict[str, Any]:
    """Runs `sheet_loader`, and gives what it says of the sheet that it has put in `folder`."""
    loader = Path(__file__).with_name("sheet_loader.py")
    command = [sys.executable, "-P", loader, path, folder, MAX_SHEET_CELLS, MAX_SHEET_MEMORY]
    # Each thread and each pool of memory would count against the cap.
    settings = {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1", "ARROW_DEFAULT_MEMORY_POOL": "system"}
    done = subprocess.run(
        list(map(str, command)), stdin=subprocess.DEVNULL, capture_output=True, env=os.environ | settings, check=False
    )
    problem = done.stderr.decode(errors="replace").strip()
    # A process that the system kills for its memory says nothing.
    if done.returncode and problem and not re.search(r"(?i)memory|capacity overflow", problem):
        raise damaged(RuntimeError(problem.rpartition("\n")[2]))
    found = {"too_large": True} if done.returncode else json.loads(done.stdout)
    if "damage" in found:
        raise damaged(RuntimeError(found["damage"]))
    if "too_large" in found:
        raise InputError(
            f"A sheet{_extent(path)} is larger than the limit of {MAX_SHEET_CELLS:,} cells, empty ones included, or "
            f"{MAX_SHEET_MEMORY >> 20:,} MB of memory. Delete any stray cell far from the table, or save it as CSV."
        )
    return found


def _extent(path: Path) -> str:
    """Words for the last cell of an xlsx file's largest sheet, if its sheets state their ranges."""
    corners = []
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            for name in filter(re.compile(r"xl/worksheets/[^/]+\.xml").fullmatch, archive.namelist()):
                with archive.open(name) as sheet:
                    corners += re.findall(rb'dimension ref="\w+:([A-Z]{1,3})(\d{1,7})"', sheet.read(4096))
    if not corners:
        return ""
    column, row = max(corners, key=lambda corner: 26 ** len(corner[0]) * int(corner[1]))
    return f" reaches to cell {(column + row).decode()}, and"


def _in_full(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """As text, fastexcel rounds numbers to nine decimals."""
    is_rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return numbers.cast(pl.String).zip_with(is_rounded, text)
