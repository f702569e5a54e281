"""Logs with a line of `key=value` pairs for each record, as firewalls and many servers write them."""

import re
from dataclasses import replace

import polars as pl

from ringfence.data.limits import require_width
from ringfence.data.names import distinct_names
from ringfence.errors import InputError
from ringfence.io.pieces import Piece, Source

_KEY = r"[A-Za-z_][\w.-]{0,99}"
# A value is in quotes, or else runs up to the next key.
_PAIR = re.compile(rf'(?<![\w.-])({_KEY})=(?:"((?:[^"\\]|\\.)*+)"|(.*?)(?=[,;]?\s{_KEY}=|$))')
_FEWEST_PAIRS = 3
_LINES_LOOKED_AT = 10


class KeyValues:
    """Each key is a column. What stands before a line's first pair, such as syslog's header, is the column `prefix`."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.lines = 0

    @staticmethod
    def starts(data: bytes) -> bool:
        """Whether the first lines are all pairs. In a table that has pairs in a column, the header is not."""
        lines = [line for line in data[: 1 << 16].decode(errors="replace").splitlines() if line.strip()]
        whole = lines[:-1][:_LINES_LOOKED_AT] or lines
        return bool(whole) and all(map(_is_pairs, whole))

    def parse(self, data: bytes, last: bool) -> Piece:
        lines = data.splitlines()
        records = [_record(line.decode(), number) for number, line in enumerate(lines, self.lines + 1) if line.strip()]
        self.lines += len(lines)
        keys = list({key: None for record in records for key in record})
        require_width(len(keys))
        columns = (pl.Series([record.get(key) or None for record in records], dtype=pl.String) for key in keys)
        cells = pl.DataFrame(dict(zip(distinct_names(keys), columns, strict=True)))
        return replace(Piece.of_text(self.source, cells, ","), omits_keys=True)


def _is_pairs(line: str) -> bool:
    has_cells_before = re.match(r"[^=]*[,;\t]", line)
    return not has_cells_before and len(_PAIR.findall(line)) >= _FEWEST_PAIRS


def _record(line: str, number: int) -> dict[str, str]:
    first = _PAIR.search(line)
    if first is None:
        raise InputError(f"Line {number} has no key=value pair, as the lines before it do. Remove it.")
    prefix = line[: first.start()].strip()
    pairs = [("prefix", prefix)] if prefix else []
    for key, quoted, bare in _PAIR.findall(line):
        pairs.append((key, re.sub(r'\\(["\\])', r"\1", quoted) if "\\" in quoted else quoted or bare.strip()))
    record = dict(pairs)
    if len(record) < len(pairs):  # A key that comes twice is numbered, as a repeated name in a header is.
        return dict(zip(distinct_names(key for key, _ in pairs), (value for _, value in pairs), strict=True))
    return record
