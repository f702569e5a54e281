"""Tables out: batch by batch in flat memory, and whole or not at all."""

import io
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, groupby
from pathlib import Path
from typing import IO, Any

import polars as pl

from ringfence._support.files import FilePath, atomic_write
from ringfence._support.parallel import map_behind
from ringfence._support.printing import print_data
from ringfence.data.frames import nested_as_text
from ringfence.data.names import listing
from ringfence.errors import InputError
from ringfence.io.formulas import defused, has_formulas
from ringfence.io.packed import column_names, is_packed, unpacked

Target = FilePath | None
Frames = Iterable[pl.DataFrame]

_SEPARATORS = {".csv": ",", ".tsv": "\t"}


def write_batches(batches: Frames, path: Target) -> None:
    """Write .csv, .tsv, .parquet or .jsonl, by the suffix; or for None and `"-"`, CSV to standard output.

    Later batches may have wider types or more columns. If anything fails, an earlier file at `path` stays as it was.

    >>> write_batches([pl.DataFrame({"note": ["=1+1", "-1"]})], None)
    note
    '=1+1
    -1
    """
    if _is_standard_output(path):
        _print(batches)
        return
    write = _writer(Path(str(path)))
    with atomic_write(Path(str(path))) as temporary:
        write(batches, temporary)


def writes_text(path: Target) -> bool:
    """Whether the format of `path` has no types, so that cells can go back as they were typed."""
    return _is_standard_output(path) or Path(str(path)).suffix.lower() in _SEPARATORS


def require_format(path: Target) -> None:
    """Refuse, before any work is done, a name that sets no format."""
    if not _is_standard_output(path):
        _writer(Path(str(path)))


def _is_standard_output(path: Target) -> bool:
    return path is None or str(path) == "-"


def _writer(path: Path) -> Callable[[Frames, Path], None]:
    suffix = path.suffix.lower()
    if suffix in _SEPARATORS:
        return partial(_write_csv, separator=_SEPARATORS[suffix])
    if suffix in (".jsonl", ".ndjson"):
        return _write_json_lines
    if suffix == ".parquet":
        return _write_parquet
    raise InputError(f"{path}: The name must end in .csv, .tsv, .parquet or .jsonl, which sets the format.")


def _widened(batches: Frames) -> Iterator[pl.DataFrame]:
    """Each batch with every column so far, in types that hold all values so far."""
    schema = None
    for batch in batches:
        if schema is not None and _schema_of(batch) != schema:
            batch = pl.concat([pl.DataFrame(schema=schema), unpacked(batch)], how="diagonal_relaxed")
        schema = _schema_of(batch)
        yield batch


def _schema_of(batch: pl.DataFrame) -> pl.Schema:
    """Only text is ever packed."""
    return pl.Schema(dict.fromkeys(column_names(batch), pl.String)) if is_packed(batch) else batch.schema


def _write_in_parts(batches: Frames, path: Path, write: Callable[[Frames, Path], None], scan: Any) -> None:
    """A file's columns are fixed at its start. So each change starts a new part, and several are then joined."""
    is_file = path.is_file()  # and not a device or a pipe
    with tempfile.TemporaryDirectory(prefix=".", dir=path.parent if is_file else None) as folder:
        parts = []
        for number, (_, run) in enumerate(groupby(_widened(batches), _schema_of)):
            parts.append(Path(folder, str(number)).resolve())
            write(run, parts[-1])
        if len(parts) > 1 or (parts and not is_file):
            joined = pl.concat([scan(part, glob=False) for part in parts], how="diagonal_relaxed")
            write(joined.collect_batches(), path)
        elif parts:
            parts[0].chmod(path.stat().st_mode)
            parts[0].replace(path)


def _write_csv(batches: Frames, path: Path, separator: str) -> None:
    def write(run: Frames, part: Path) -> None:
        with part.open("wb") as file:

            def append(numbered: tuple[int, pl.DataFrame]) -> None:
                number, cells = numbered
                _write_cells(cells, file, separator, with_header=not number)

            deque(map_behind(append, enumerate(run)), maxlen=0)

    _write_in_parts(map(_as_cells, batches), path, write, partial(pl.scan_csv, separator=separator, infer_schema=False))


def _print(batches: Frames) -> None:
    columns: list[str] = []
    for batch in _widened(map(_as_cells, batches)):
        names = column_names(batch)
        if columns and names != columns:
            raise InputError(f"Later rows bring new columns: {listing(names[len(columns) :])}. Write to a file.")
        text = io.BytesIO()
        _write_cells(batch, text, ",", with_header=not columns)
        print_data(text.getvalue())
        columns = names


def _write_cells(cells: pl.DataFrame, file: IO[bytes], separator: str, *, with_header: bool) -> None:
    if not is_packed(cells) or separator != ",":
        unpacked(cells).write_csv(file, separator=separator, include_header=with_header)
        return
    if with_header:
        unpacked(cells.clear()).write_csv(file)
    # Polars would put each line in quotes, so it is told to use none, and the other cells get theirs here.
    others = pl.nth(range(1, cells.width))
    quoted = ('"' + others.str.replace_all('"', '""', literal=True) + '"').name.keep()
    cells = cells.with_columns(pl.when(others.str.contains(r'^$|[",\r\n]')).then(quoted).otherwise(others))
    cells.write_csv(file, include_header=False, quote_style="never")


def _as_cells(batch: pl.DataFrame) -> pl.DataFrame:
    """All text, and none of it a formula to a spreadsheet."""
    names = pl.Series(column_names(batch), dtype=pl.String)
    if is_packed(batch) and not has_formulas(names):
        return batch.with_columns(_column_as_cells(column).alias(column.name) for column in batch[:, 1:])
    return pl.DataFrame(dict(zip(defused(names), map(_column_as_cells, unpacked(batch)), strict=True)))


def _column_as_cells(column: pl.Series) -> pl.Series:
    if column.dtype.is_temporal():
        _require_calendar(column)
        return column.dt.to_string("iso:strict" if column.dtype == pl.Datetime else "iso")
    text = nested_as_text(column).cast(pl.String)
    return text if column.dtype.is_numeric() or column.dtype == pl.Boolean else defused(text)


def _require_calendar(column: pl.Series) -> None:
    """Polars panics at writing a time that has no year, such as a database's `infinity`."""
    if column.dtype in (pl.Date, pl.Datetime) and column.dt.year().null_count() > column.null_count():
        raise InputError(f"Column {column.name!r} has a time that lies beyond any calendar. Write a .parquet file.")


def json_lines(batch: pl.DataFrame) -> str:
    """A line of JSON for each row. JSON has no infinity and null would lose it, so it is written as text.

    >>> print(json_lines(pl.DataFrame({"rate": [1.5, float("inf")]})), end="")
    {"rate":1.5}
    {"rate":"inf"}
    """
    for column in batch:
        _require_calendar(column)
    batch = pl.DataFrame({c.name: nested_as_text(c) if c.dtype == pl.Binary else c for c in batch})
    infinite = [pl.nth(at) for at, c in enumerate(batch) if c.dtype.is_float() and c.is_infinite().any()]
    if not infinite:
        return batch.write_ndjson()
    with_numbers = batch.to_struct().struct.json_encode()
    with_text = batch.with_columns(column.cast(pl.String) for column in infinite).to_struct().struct.json_encode()
    is_infinite = batch.select(pl.any_horizontal(column.is_infinite() for column in infinite)).to_series()
    lines = with_text.zip_with(is_infinite.fill_null(False), with_numbers)
    return lines.to_frame().write_csv(include_header=False, quote_style="never")


def _write_json_lines(batches: Frames, path: Path) -> None:
    with path.open("wb") as file:
        for batch in batches:
            file.write(json_lines(batch).encode())


def _write_parquet(batches: Frames, path: Path) -> None:
    _write_in_parts(batches, path, _write_row_groups, partial(pl.scan_parquet, hive_partitioning=False))


def _write_row_groups(batches: Frames, path: Path) -> None:
    """One Parquet file of batches that have the same columns. Polars cannot add to a file, so PyArrow writes it."""
    from pyarrow.parquet import ParquetWriter

    tables: Iterator[Any] = map(_as_arrow, batches)
    first = next(tables)
    schema = first.schema
    tables = chain(iter([first]), tables)
    del first  # or it would stay in memory until the last table is written
    # Measurements seldom repeat, and trying a dictionary on them only takes time.
    repeating = [column.name for column in schema if column.type not in ("float", "double")]
    with (
        path.open("wb") as file,
        ParquetWriter(file, schema, compression="zstd", compression_level=1, use_dictionary=repeating) as writer,
    ):
        deque(map_behind(writer.write_table, tables), maxlen=0)


def _as_arrow(batch: pl.DataFrame) -> Any:
    """Neither Arrow nor Parquet has integers of 128 bits, so they keep their digits as text."""
    batch = batch.cast({pl.Int128: pl.String, pl.UInt128: pl.String})
    try:
        return batch.to_arrow()
    except ValueError as error:
        raise InputError(f"Parquet cannot hold one of the columns ({error}). Write a .jsonl file.") from None
