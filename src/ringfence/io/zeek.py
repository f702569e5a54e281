"""Zeek's logs. Its text and its JSON spell some values differently, and both are brought to one spelling."""

import json
import re
from collections.abc import Callable

import polars as pl

from ringfence.data.limits import require_width
from ringfence.data.names import distinct_names
from ringfence.data.schema import Schema
from ringfence.errors import InputError
from ringfence.io.delimited import Delimited
from ringfence.io.layout import Layout
from ringfence.io.pieces import Piece, Source

_HEADER = re.compile(rb"(?m)^#((?:\w*separator|\w+_field|path|open|close|fields|types)\b.*)\n?")
_WHOLE = ("count", "int", "port")
_PARSED = ("bool", "double", "time", "interval", *_WHOLE)  # Its other types are text.
_FRACTIONS = ("[double]", "[time]", "[interval]")
_ESCAPE = re.compile(rb"\\(\\|x[0-9a-fA-F]{2})")
_CONTROL = re.compile("[\x00-\x07\x0b\x0e-\x1f\x7f]")  # Its JSON keeps these as escapes too.


class Zeek:
    """A log's `#` lines name and type its columns. They may come again, where logs were joined."""

    def __init__(self, source: Source, schema: Schema | None) -> None:
        self.source = source
        self.schema = schema
        self.separator = "\t"
        self.header: dict[str, list[str]] = {}
        self.lines = 0

    def parse(self, data: bytes, last: bool) -> Piece:
        parts = []
        if b"\n" not in data:
            data = data.replace(b"\r", b"\n")
        # Runs of rows, and the header's lines between them, come by turns.
        for place, run in enumerate(_HEADER.split(data) if b"#" in data else [data]):
            if place % 2:
                self._read_header(run.decode().strip())
            elif run.strip():
                parts.append(self._rows(run))
        cells = pl.concat(parts, how="diagonal_relaxed") if parts else pl.DataFrame()
        kinds = dict(zip(self.header.get("fields", []), self.header.get("types", []), strict=False))
        untyped = {name for name in cells.columns if kinds.get(name, "count") in _PARSED}
        return Piece(self.source, self._meant(cells, kinds, b"\\" in data), cells, untyped)

    def _read_header(self, line: str) -> None:
        self.lines += 1
        if not line.startswith("separator "):
            key, *values = line.split(self.separator)
            self.header[key] = values
            return
        separator = _unescaped(line.removeprefix("separator "))
        if len(separator.encode()) != 1 or separator in "\r\n":
            raise InputError(f"Its #separator is {separator[:20]!r}. Have Zeek write one character between fields.")
        self.separator = separator

    def _rows(self, data: bytes) -> pl.DataFrame:
        if not self.header.get("fields"):
            raise InputError(
                f"Line {self.lines + 1} comes before the #fields line of this Zeek log. Restore that line."
            )
        fields = self.separator.join(self.header["fields"])
        separator = self.separator
        if "   " in fields:  # label columns, as some published logs append them
            fields = fields.replace("   ", separator)
            data = data.replace(b"   ", separator.encode())
        require_width(fields.count(separator) + 1)
        layout = Layout(distinct_names(fields.split(separator)), None, self.lines)
        parser = Delimited(self.source, separator, layout, strict=True, quoted=False)
        rows = parser.parse(data, last=False).cells
        self.lines = parser.lines
        return rows

    def _meant(self, cells: pl.DataFrame, kinds: dict[str, str], has_escapes: bool) -> pl.DataFrame:
        """`cells` with Zeek's marks and escapes put as other formats have them."""
        blanks = [*self.header.get("unset_field", ["-"]), *self.header.get("empty_field", ["(empty)"])]
        between = "".join(self.header.get("set_separator", [])) or ","
        cells = cells.with_columns(pl.col(pl.String).replace(dict.fromkeys(blanks)))
        columns = []
        for column in cells:
            kind = kinds.get(column.name, "")
            if column.dtype != pl.String:
                columns.append(column)
                continue
            if kind in _PARSED:
                _require_as_written(column, kind)
            if kind == "bool":
                column = column.replace({"T": "true", "F": "false"})
            if "[" in kind and between != ",":
                column = _changed(column, between, lambda cell: cell.replace(between, ","), self.schema)
            if kind.endswith(_FRACTIONS):
                column = _changed(column, ".", _without_padding, self.schema)
            columns.append(_changed(column, "\\", _unescaped, self.schema) if has_escapes else column)
        return pl.DataFrame(columns)


def with_joined_sets(records: pl.DataFrame, schema: Schema | None) -> pl.DataFrame:
    """The records of a JSON log, with sets and vectors as its text logs have them: `a,b`."""
    return pl.DataFrame(
        [_changed(column, "[", _joined, schema) if column.dtype == pl.String else column for column in records]
    )


def _require_as_written(column: pl.Series, kind: str) -> None:
    """A spreadsheet may have added quotes or its own marks, and would make the port 1.032 of 1032."""
    start = column.head(1000)
    altered = start.filter(start.str.contains(r'^"|\d,\d|\d\.\d{3}$' if kind in _WHOLE else r'^"|\d,\d'))
    if len(altered):
        raise InputError(
            f"Field {column.name!r} has {altered[0][:60]!r}, which Zeek does not write as a {kind}. "
            "Use the log as Zeek wrote it, and not as a spreadsheet saved it."
        )


def _changed(column: pl.Series, sign: str, change: Callable[[str], str], schema: Schema | None) -> pl.Series:
    """`column` with the cells changed that have `sign` in them. One that a model has learned as it stands stays."""
    cells = column.filter(column.str.contains(sign, literal=True)).unique()
    if cells.is_empty():
        return column
    feature = schema.by_column([column.name]).get(column.name) if schema else None
    learned = set(feature.categories) if feature else set()
    changes = {cell: change(cell) for cell in cells if cell not in learned}
    return column.replace(changes) if changes else column


def _unescaped(cell: str) -> str:
    r"""
    >>> _unescaped(r"caf\xc3\xa9 \x2d \\ \xff")
    'café - \\ \\xff'
    """
    data = _ESCAPE.sub(lambda found: b"\\" if found[1] == b"\\" else bytes([int(found[1][1:], 16)]), cell.encode())
    return _CONTROL.sub(lambda found: f"\\x{ord(found[0]):02x}", data.decode(errors="backslashreplace"))


def _without_padding(cell: str) -> str:
    return re.sub(r"(\.\d+?)0+\b", r"\1", cell)


def _joined(cell: str) -> str:
    try:
        items = json.loads(cell)
    except ValueError:
        return cell
    if not isinstance(items, list):
        return cell
    return ",".join("FT"[item] if isinstance(item, bool) else "-" if item is None else str(item) for item in items)
