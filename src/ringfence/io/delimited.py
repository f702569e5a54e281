"""CSV and its relatives, block by block. Polars parses what is regular, and Python's `csv` the rest."""

import csv
import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice

import polars as pl

from ringfence._support.arguments import argument
from ringfence.errors import InputError
from ringfence.io.dialect import Dialect
from ringfence.io.formulas import has_formulas
from ringfence.io.layout import SAMPLE_ROWS, Layout, find_layout, find_separator, is_total, long_cells, split_rows
from ringfence.io.packed import packed
from ringfence.io.pieces import Piece, Source

Types = Mapping[str, pl.DataType]

_REPEATED = "repeated header(s) skipped"
# nfdump ends each listing with a small table of totals. A spreadsheet may have padded or quoted its lines.
_SUMMARY = re.compile(rb'(?m)^"?Summary"?[,;\t"]*\r?\n"?flows\W+bytes\W+packets\b.*\n.*\n?')
_ANNOTATIONS = ("#group", "#datatype", "#default")  # InfluxDB repeats these rows above each of its tables.


class Delimited:
    """The parser of one file. The source's notes count what it skipped or made good."""

    def __init__(self, source: Source, separator: str, layout: Layout, *, strict: bool, quoted: bool = True) -> None:
        self.source = source
        self.separator = separator
        self.layout = layout
        self.quoted = quoted
        self.strict = strict
        self.lines = layout.start
        self.awaits_header = False  # whether the header that it has seen will be fed again

    @classmethod
    def detect(cls, data: bytes, source: Source, dialect: Dialect, strict: bool) -> tuple[Delimited, bytes]:
        """The parser for a file that starts with `data`, and what follows the header."""
        text = _SUMMARY.sub(b"", data[: data.find(b"\n", 1 << 18) + 1 or None]).decode()
        above = max((dialect.header or 0) - 1, 0)
        with long_cells():
            separator = dialect.separator or find_separator(text.split("\n", above)[-1])
            reader = split_rows(text, separator, skipinitialspace=True)
            sample = [(row, reader.line_num) for row in islice(reader, above + SAMPLE_ROWS)]  # type: ignore[attr-defined]
        if not any("".join(row).strip() for row, _ in sample):
            raise InputError(f"Its first {len(sample)} rows are empty. Remove them, or export it again.")
        layout = find_layout([row for row, _ in sample], dialect.header)
        note_title(layout, source.notes)
        lines = sample[layout.start - 1][1] if layout.start else 0
        rest = data[_end_of_lines(data, lines) :]
        return cls(source, separator, layout._replace(start=lines), strict=strict), rest

    def parse(self, data: bytes, last: bool) -> Piece:
        """The rows in whole lines of UTF-8. Columns are text, or of their `plain` types where every cell fits."""
        notes, types = self.source.notes, self.source.plain
        cells = self._parse_regular(data, types)
        is_full = cells is not None and cells.width > 1 and not cells.to_series(-1).has_nulls()
        if not is_full and b"Summary" in data:
            data, summaries = _SUMMARY.subn(b"", data)
            notes["table(s) of totals skipped"] += summaries
            cells = self._parse_regular(data, types) if summaries else cells
        if cells is None and types:
            cells = self._parse_regular(data, {})
        if cells is None:
            cells = self._parse_irregular(data.decode(), last)
        self.lines += len(cells)
        cells = data_rows(cells, self.layout, notes, last)
        if self.awaits_header and notes[_REPEATED]:
            notes[_REPEATED] -= 1
            self.awaits_header = False
        return Piece.of_text(self.source, cells, self.separator)

    def parse_packed(self, data: bytes, last: bool) -> Piece | None:
        """As `parse`, with the lines themselves as what was typed; or None unless each can be written back whole."""
        if self.separator != "," or b'"' in data or b"\0" in data:
            return None
        cells = self._parse_regular(data, self.source.plain)
        if cells is None or (cells.to_series(-1).has_nulls() and b"Summary" in data):
            return None
        if len(data_rows(cells, self.layout, Counter(), last)) < len(cells):
            return None
        if any(has_formulas(column) for column in cells if column.dtype == pl.String):
            return None
        lines = pl.read_csv(b"line\n" + data, separator="\0", quote_char=None, infer_schema=False).to_series()
        self.lines += len(cells)
        return replace(Piece.of_text(self.source, cells, self.separator), as_typed=packed(lines, cells.columns))

    def _parse_regular(self, data: bytes, types: Types) -> pl.DataFrame | None:
        names = self.layout.names
        separator = self.separator.encode()
        has_quotes = self.quoted and b'"' in data
        if has_quotes and (separator + b' "' in data or separator == b" "):
            return None
        if b"\r" in data and re.search(b"\r(?!\n)", data):
            return None
        if separator == b" ":
            data = _single_spaced(data)
        try:
            cells = pl.read_csv(
                separator.join(b"c%d" % place for place in range(len(names))) + b"\n" + data,
                separator=self.separator,
                quote_char='"' if has_quotes else None,
                schema={f"c{place}": types.get(name, pl.String) for place, name in enumerate(names)},
            )
        except pl.exceptions.PolarsError:
            return None
        if cells.to_series(-1).has_nulls() and len(names) > 1:  # Polars fills short rows in silence
            quoted = cells.select(pl.col(pl.String).str.count_matches(self.separator, literal=True).sum())
            between = data.count(separator) - sum(column.item() for column in quoted)
            if between / (len(names) - 1) not in (len(cells), len(cells) - _empty(cells).sum()):
                return None
        cells.columns = names
        return cells

    def _parse_irregular(self, text: str, last: bool) -> pl.DataFrame:
        names = self.layout.names
        width = len(self.layout.names)
        with long_cells():
            rows = self._split(text)
        for place, row in enumerate(rows):
            if len(row) == width:
                continue
            where = f"Line {self.lines + place + 1} has {len(row)} cells where the table has {width} columns"
            if "".join(row[width:]).strip():
                raise InputError(
                    f"{where}. Remove the extra cells, or put quotes around text with {self.separator!r}. If the "
                    f"columns were misjudged, give {argument('separator')} or {argument('header')}."
                )
            if len(row) < width and "".join(row).strip():
                if row[0].startswith(("#", "\x1a")):
                    self.source.notes["comment line(s) skipped"] += 1
                    row = []
                elif self.separator == " ":
                    raise InputError(
                        f"{where}. With spaces between cells, it is unclear which are empty. Export it with commas."
                    )
                elif self.strict or (last and place == len(rows) - 1 and not text.endswith(("\n", "\r"))):
                    raise InputError(f"{where}, as if it was cut short. Complete or remove that line.")
                else:
                    self.source.notes["row(s) with too few cells, whose last columns count as missing"] += 1
            rows[place] = (row + [""] * width)[:width]
        columns = zip(*rows, strict=True) if rows else [()] * width
        return pl.DataFrame(
            {
                name: pl.Series([cell or None for cell in cells], dtype=pl.String)
                for name, cells in zip(names, columns, strict=True)
            }
        )

    def _split(self, text: str) -> list[list[str]]:
        if not self.quoted:
            return list(split_rows(text, self.separator, quoting=csv.QUOTE_NONE))
        rows: list[list[str]] = []
        with suppress(csv.Error):
            rows.extend(split_rows(text, self.separator, strict=True, skipinitialspace=f'{self.separator} "' in text))
            return rows
        if self.separator == "\t":  # where quotes are often ordinary characters
            return list(split_rows(text, "\t", quoting=csv.QUOTE_NONE))
        raise InputError(
            f"Line {self.lines + len(rows) + 1} has a quote that is not closed at the end of its cell. "
            'Close it, and write each quote inside the cell as "".'
        )


def _end_of_lines(data: bytes, count: int) -> int:
    """Just after the first `count` lines."""
    ends = chain([0], (found.end() for found in re.finditer(rb"\r\n?|\n", data)))
    return next(islice(ends, count, None), len(data))


def note_title(layout: Layout, notes: Counter[str]) -> None:
    notes["row(s) of titles or units skipped above the data"] += layout.start - bool(layout.header)


def data_rows(cells: pl.DataFrame, layout: Layout, notes: Counter[str], last: bool) -> pl.DataFrame:
    """`cells` without empty rows, repeats of the header and, if they end the file, a row of totals."""
    if cells.to_series(-1).has_nulls() or cells.width == 1:
        empty = _empty(cells)
        notes["empty row(s) skipped"] += int(empty.sum())
        cells = cells.filter(~empty)
    if layout.header and not layout.header[0] and cells.dtypes[0] == pl.String:
        is_annotation = cells.to_series().is_in(_ANNOTATIONS).fill_null(False)
        notes["comment line(s) skipped"] += int(is_annotation.sum())
        cells = cells.filter(~is_annotation)
    if layout.header and cells.dtypes[-1] == pl.String:
        names = [cell.strip() for cell in layout.header if cell.strip()][-1:]
        suspects = cells.to_series(-1).str.strip_chars().is_in([*names, layout.names[-1]]).arg_true()
        repeats = [place for place in suspects if _words(cells.row(place)) == _words(layout.header)]
        if repeats:
            notes[_REPEATED] += len(repeats)
            cells = cells.filter(~pl.int_range(pl.len()).is_in(repeats))
    if last and len(cells) > 2 and is_total([str(cell) for cell in cells.row(-1) if cell is not None]):
        label = next(column for column in cells if column[-1] is not None)
        if (label == label[-1]).sum() == 1:
            notes["row(s) of totals skipped at the end"] += 1
            cells = cells.head(-1)
    return cells


def _words(row: tuple[str | None, ...] | list[str]) -> list[str]:
    return [word for cell in row if (word := str(cell or "").strip('\ufeff "'))]


def _empty(cells: pl.DataFrame) -> pl.Series:
    blank = pl.col(pl.String).str.strip_chars().fill_null("") == ""
    return cells.select(pl.all_horizontal(blank, pl.exclude(pl.String).is_null())).to_series()


def _single_spaced(data: bytes) -> bytes:
    data = data.replace(b"\t", b" ").replace(b"\r", b"")
    while b"  " in data:
        data = data.replace(b"  ", b" ")
    return data.replace(b"\n ", b"\n").replace(b" \n", b"\n").strip(b" ")
