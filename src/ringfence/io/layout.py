"""Where the table is in a page of text or cells: its separator, its header, and its first row of data."""

import csv
import io
import re
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any, NamedTuple

from ringfence._support.arguments import argument
from ringfence.data.limits import MAX_LINE_BYTES, require_width
from ringfence.data.names import distinct_names, numbered_names
from ringfence.data.numbers import MISSING
from ringfence.errors import InputError

SAMPLE_ROWS = 200

_CSV_SETTINGS = threading.RLock()
_VALUE = re.compile(r"\W*\d[\W\d]*([eET][\d+-][\W\d]*)?(Z|[AP]M)?|[+-]?(?i:inf|infinity)")
_UNIT = re.compile(r"[(\[].*[)\]]|.{0,3}|.{0,4}[/%°].{0,4}|bytes|packets|seconds|count|none", re.IGNORECASE)
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt):?", re.IGNORECASE)


class Layout(NamedTuple):
    names: list[str]
    header: list[str] | None  # as typed
    start: int  # how many rows stand above the data


@contextmanager
def long_cells() -> Iterator[None]:
    """Within the block, `csv` takes any cell that a block can hold. Its limit belongs to the whole process."""
    with _CSV_SETTINGS:
        earlier = csv.field_size_limit(max(csv.field_size_limit(), 4 * MAX_LINE_BYTES))
        try:
            yield
        finally:
            csv.field_size_limit(earlier)


def split_rows(text: str, separator: str, **dialect: Any) -> Iterator[list[str]]:
    """The cells of each row. A space as separator stands for any run of blanks."""
    lines = io.StringIO(text, newline="")
    if separator == " ":
        tidied = (line.replace("\t", " ").strip() + "\n" for line in lines)
        dialect["skipinitialspace"] = True
        return csv.reader(tidied, delimiter=" ", **dialect)
    return csv.reader(lines, delimiter=separator, **dialect)


def find_separator(text: str) -> str:
    """The separator that gives most rows one width and, of equals, most cells a number.

    >>> find_separator("1,5;2,5\\n3,5;4,5\\n")
    ';'
    """
    if declared := re.match(r'"?sep=([,;|:\t])', text):
        return declared[1]
    fits = {}
    for separator in "\t;|, ":
        rows = [row for row in islice(split_rows(text, separator, skipinitialspace=True), SAMPLE_ROWS) if row]
        rows = [row for row in rows if not row[0].startswith("#")] or rows
        width, count = Counter(len(row) for row in reversed(rows)).most_common(1)[0] if rows else (0, 0)
        numbers = sum(bool(re.fullmatch(r"\s*-?\d+([.,]\d+)?(e.?\d+)?\s*", cell)) for cell in rows[-1]) if rows else 0
        if width > 1 and (separator != " " or (count > 0.7 * len(rows) and numbers)):
            fits[separator] = (count / len(rows), numbers / width)
    best = max(fits, key=lambda separator: fits[separator], default="\t")
    return ";" if best in ",\t" and _is_one_column_with_decimal_commas(text) else best


def _is_one_column_with_decimal_commas(text: str) -> bool:
    first, *lines = [line.strip() for line in text[:10_000].strip().splitlines()[:-1]] or [""]
    if not lines or not all(re.fullmatch(r"(-?\d+(,\d+)?([eE][+-]?\d+)?)?", line) for line in lines):
        return False
    return "," not in first or (_is_value(first) and any(re.search(r",0\d|^-0,|^[^,]+$", line) for line in lines))


def find_layout(rows: list[list[str]], header: int | None = None) -> Layout:
    """The column names and the start of the data, from the first rows of a table with at least one cell.

    `header` is the number of the header's row, or 0 for none, if the user has said.

    >>> find_layout([["Report", ""], ["time", "value"], ["s", "V"], ["1", "2.5"], ["2", "2.7"]])
    Layout(names=['time', 'value'], header=['time', 'value'], start=3)
    """
    filled = {place: [cell.strip() for cell in row] for place, row in enumerate(rows) if "".join(row).strip()}
    if header and header - 1 not in filled:
        raise InputError(f"Row {header} is empty or absent, so it names no columns. Give another {argument('header')}.")
    candidates = [row for place, row in filled.items() if place >= (header or 0)] or list(filled.values())[-1:]
    body = candidates[len(candidates) // 2 :][:30]
    width = Counter(map(len, body)).most_common(1)[0][0]
    require_width(width)
    body = [row for row in body if len(row) == width]
    if header == 0:
        return Layout(numbered_names(width), None, 0)
    if header:
        return Layout(_names(filled[header - 1], width, body), rows[header - 1], header)
    valued = [_mostly_values(column) for column in zip(*body, strict=True)]
    if levelled := _with_levels(list(filled.items()), valued):
        return levelled
    usual = sorted(map(_count_filled, body))[len(body) // 2]
    full = [
        place
        for place, row in filled.items()
        if (_count_filled(row) + (not row[0])) * 2 > usual and len(row) >= width - 1  # an index has no name
    ]
    full = [place for place in full if not re.match(r"sep=|#.*: ", filled[place][0])] or full

    above: list[int] = []  # the full rows above the data: a header, and perhaps details, group names or units
    for at, place in enumerate(full):
        row = filled[place]
        below = [filled[later] for later in full[at + 1 : at + 10]]
        if _is_data(row, body, valued, bool(above)) and (above or not _precedes_data(row, below, valued)):
            break
        above.append(place)
    if not above:
        start = next(place for place, row in filled.items() if place in full or _is_sparse_data(row, valued))
        return Layout(numbered_names(width), None, start)

    def merit(place: int) -> tuple[Any, ...]:
        row = filled[place]
        is_units = place != above[0] and _is_units(row, valued)
        return not is_units, not row[0].startswith("#"), sum(not _is_value(cell) for cell in set(row) if cell), place

    top = max(above, key=merit)
    start = top + 1
    if start in filled and any(valued) and _is_units(filled[start], valued):
        start += 1
    return Layout(_names(filled[top], width, body), rows[top], start)


def _with_levels(rows: list[tuple[int, list[str]]], valued: list[bool]) -> Layout | None:
    """The layout of a table that pandas saved with levels of names, and below them a row that names only the index.

    >>> above = [["Price", "Close", "Close"], ["Ticker", "A", "B"], ["Date", "", ""]]
    >>> find_layout(above + [["2024-01-31", "1", "2"]] * 4).names
    ['Date', 'Close A', 'Close B']
    """
    at = next((at for at, (_, row) in enumerate(rows[:5]) if _count_filled(row) == 1), 0)
    if at < 2 or not valued[0] or any(len(row) != len(valued) for _, row in rows[: at + 1]):
        return None
    place, (index, *_) = rows[at]
    levels = [row[1:] for _, row in rows[:at]]
    if not _is_word(index) or not all(map(_is_word, levels[0])):
        return None
    telling = [levels[0], *(level for level in levels[1:] if len(set(level)) > 1)]
    names = [" ".join(parts) for parts in zip(*telling, strict=True)]
    return Layout(distinct_names([index, *names]), rows[0][1], place + 1)


def is_total(row: list[str]) -> bool:
    """Whether a table's last row sums up the others."""
    first, *others = [cell.strip() for cell in row if cell.strip()] or [""]
    return bool(_TOTAL.fullmatch(first) and others) and all(map(_is_value, others))


def _names(header: list[str], width: int, body: list[list[str]]) -> list[str]:
    if header[0] == "#" and len(header) > width:
        header = header[1:]
    header = [re.sub(r"^# (?!of\b)", "", header[0]), *header[1:]]
    if len(header) < width:  # either every row ends in a separator, or starts with a row name, as R writes it
        header = ["", *header] if any(row[-1] for row in body) else [*header, ""]
    while len(header) > 1 and not header[-1] and not any("".join(row[len(header) - 1 :]) for row in body):
        header.pop()
    require_width(len(header))
    return distinct_names(header)


def _is_value(cell: str) -> bool:
    """Whether a cell is a number, a date, a time or an address: digits, and no word."""
    return bool(_VALUE.fullmatch(cell))


def _is_word(cell: str) -> bool:
    return cell.lower() not in MISSING and not _is_value(cell)


def _mostly_values(column: tuple[str, ...]) -> bool:
    return sum(map(_is_value, column)) > sum(map(_is_word, column))


def _count_filled(row: list[str]) -> int:
    return len(row) - row.count("")


def _count_kinds(row: list[str], valued: list[bool]) -> tuple[int, int]:
    """How many values and how many words a row has in the columns that hold values."""
    cells = [cell for cell, holds_values in zip(row, valued, strict=False) if holds_values]
    return sum(map(_is_value, cells)), sum(map(_is_word, cells))


def _is_data(row: list[str], body: list[list[str]], valued: list[bool], has_header: bool) -> bool:
    values, words = _count_kinds(row, valued)
    others = [other for other in body if other != row] or [other for other in body if other is not row]
    texts = [(at, cell) for at, cell in enumerate(row[: len(valued)]) if cell and not valued[at]]
    recurring = sum(any(other[at] == cell for other in others) for at, cell in texts)  # as a header's cells do not
    if values or words:
        return values > words or (has_header and recurring * 2 > len(texts))
    has_gaps = any(cell and holds_values for cell, holds_values in zip(row, valued, strict=False))  # such as n/a
    return has_header or has_gaps or recurring * 2 >= len(texts) or any(map(_is_value, row))


def _precedes_data(row: list[str], below: list[list[str]], valued: list[bool]) -> bool:
    """Whether a row that looks like data is a header of numbers, or a detail such as `Rows,120` above the header."""
    if below and _counts_up(row) and not _counts_up(below[0], from_anywhere=True):
        return True
    headers = (other for other in below if _count_kinds(other, valued) == (0, sum(valued)))
    return any(valued) and any(_count_filled(other) > _count_filled(row) for other in headers)


def _is_sparse_data(row: list[str], valued: list[bool]) -> bool:
    values, words = _count_kinds(row, valued)
    return len(row) == len(valued) and values > words


def _is_units(row: list[str], valued: list[bool]) -> bool:
    if any(map(_is_value, row)) or not any(cell == "-" or _is_word(cell) for cell in row):
        return False
    pairs = [(cell, holds_values) for cell, holds_values in zip(row, valued, strict=False) if cell not in ("", "-")]
    if any(not holds_values and cell[0] not in "([" for cell, holds_values in pairs):
        return False
    return sum(bool(_UNIT.fullmatch(cell)) for cell, _ in pairs) * 2 >= len(pairs)


def _counts_up(row: list[str], from_anywhere: bool = False) -> bool:
    """Whether a row's numbers are 0, 1, 2, as pandas names columns, or successive years."""
    values = [cell for cell in row if _is_value(cell)]
    if len(values) < 2 or not all(re.fullmatch("[0-9]{1,4}", cell) for cell in values):
        return False
    first = int(values[0])
    is_start = (first == 0 or 1900 < first < 2100) and (len(values) > 2 or not row[0])
    return (is_start or from_anywhere) and list(map(int, values)) == list(range(first, first + len(values)))
