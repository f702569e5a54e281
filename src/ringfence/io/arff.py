"""ARFF, the format of Weka and OpenML: `@attribute` lines name the columns, and rows follow `@data`."""

import re

import polars as pl

from ringfence.data.limits import require_width
from ringfence.data.names import distinct_names
from ringfence.errors import InputError
from ringfence.io.pieces import Piece, Source

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)", re.IGNORECASE)
_CELL = re.compile(rf"(?:^|[,\t]) *+({_QUOTED}|[^,\t]*)")


class Arff:
    """The parser of one file. Sparse rows and relational attributes are refused."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.names: list[str] = []
        self.lines = 0
        self.is_in_data = False

    @staticmethod
    def starts(data: bytes) -> bool:
        return bool(re.match(rb"(?i)(\s*+%[^\r\n]*+)*+\s*@relation\s", data))

    def parse(self, data: bytes, last: bool) -> Piece:
        rows = []
        for line in map(bytes.decode, data.splitlines()):
            self.lines += 1
            line = line.strip()
            if not line or line.startswith("%"):
                continue
            if self.is_in_data:
                rows.append(self._row(line))
            else:
                self._declare(line)
        cells = pl.DataFrame(rows, dict.fromkeys(distinct_names(self.names), pl.String), orient="row")
        return Piece.of_text(self.source, cells, ",")

    def _declare(self, line: str) -> None:
        self.is_in_data = line.lower().startswith("@data")
        if attribute := _ATTRIBUTE.match(line):
            if attribute[2].lower().startswith("relational"):
                raise InputError(f"Line {self.lines} declares a relational attribute of ARFF. Save the table as CSV.")
            self.names.append(_unquoted(attribute[1]))
            require_width(len(self.names))
        elif not line.startswith("@"):
            raise InputError(f"Line {self.lines} comes before the @data line of this ARFF file. Restore that line.")

    def _row(self, line: str) -> list[str | None]:
        if line.startswith("{"):
            raise InputError(f"Line {self.lines} is a sparse row of ARFF. Save the table as dense ARFF, or as CSV.")
        cells = [cell.strip() for cell in _CELL.findall(line)]
        if len(cells) != len(self.names):
            raise InputError(
                f"Line {self.lines} has {len(cells)} cells where this ARFF file declares {len(self.names)} attributes. "
                "Correct or remove that line."
            )
        return [None if cell == "?" else _unquoted(cell) or None for cell in cells]


def _unquoted(cell: str) -> str:
    if not re.fullmatch(_QUOTED, cell):
        return cell
    return re.sub(r"\\(.)", lambda found: {"n": "\n", "r": "\r", "t": "\t"}.get(found[1], found[1]), cell[1:-1])
