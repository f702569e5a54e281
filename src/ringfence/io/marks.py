"""Whether a column's decimal mark is a point or a comma.

A column's own cells decide. Failing that, the other columns do, and the other files with the same separator. If nothing
does, the separator decides:

    separator                       1.234       1,234
    comma                           decimal     thousands
    semicolon                       an error    decimal, or an error if other cells have no comma
    any other, or text in a sheet   decimal     an error

Outside comma-separated files, 950 beside 1,200 shows a thousands mark. So does 950 beside 1.200, with semicolons or
tabs.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from ringfence._support.arguments import argument
from ringfence.data.numbers import parse_numbers
from ringfence.errors import InputError
from ringfence.io.pieces import Source
from ringfence.io.unpacking import naming

ADDRESS = r"^\s*\d{1,3}(\.\d{1,3}){3}\s*$"
_MARKED = r"^[^\w]*\d[\d\W]*[.,]\d+([eE][+-]?\d+)?\W*$|^-?\d?[.,]\d+([eE][+-]?\d+)?$"


class Cells(NamedTuple):
    """One column's cells from one source."""

    source: Source
    separator: str
    text: pl.Series
    is_plain: bool  # whether all of them are numbers as a program writes them
    is_whole: bool  # whether a model knows the column for whole numbers
    is_needed: bool  # whether a doubt about the mark matters


@dataclass
class Marks:
    """The marks of all sources together. Sources with the same separator are taken to come from the same program."""

    shown: dict[tuple[str, str], set[str]] = field(default_factory=dict)  # by separator and column
    assumed: dict[tuple[str, str], str] = field(default_factory=dict)

    def settle(self, columns: Iterable[Cells]) -> None:
        """Puts each column's mark in its source's `marks`, if it has cells that need one.

        Its own cells decide if they can, then other columns and other sources, then the habits of its format.
        """
        unclear: dict[tuple[str, str], list[Cells]] = {}
        for cells in columns:
            name = cells.text.name
            key = cells.separator, name
            if name in cells.source.marks:
                continue
            if key in self.assumed:  # Earlier rows were read with it, so cells that contradict it must be an error.
                cells.source.marks[name] = self.assumed[key]
                continue
            possible = _possible_marks(cells)
            if len(possible) == 1:
                cells.source.marks[name] = possible
                self.shown.setdefault(key, set()).add(possible)
            elif possible and cells.is_needed:
                unclear.setdefault(key, []).append(cells)
        decided = [(cells, self._borrowed(cells, alike)) for alike in unclear.values() for cells in alike]
        for cells, mark in decided:
            cells.source.marks[cells.text.name] = mark

    def _borrowed(self, cells: Cells, alike: list[Cells]) -> str:
        """The mark of `cells` that allow either. `alike` are all such cells of that column."""
        key = cells.separator, cells.text.name
        in_column = self.shown.get(key, set())
        in_source = set(cells.source.marks.values())
        anywhere = {mark for (separator, _), marks in self.shown.items() if separator == key[0] for mark in marks}
        with naming(cells.source.name):
            if len(in_column) == len(in_source) == 1 and in_column != in_source:
                raise _ambiguous(cells.text)
            for marks in in_column, in_source, anywhere:
                if len(marks) == 1:
                    return min(marks)
            if key not in self.assumed:
                self.assumed[key] = _likely_mark(pl.concat([other.text for other in alike]), cells)
        return self.assumed[key]


def _possible_marks(cells: Cells) -> str:
    """The marks under which most of the cells are numbers: one, both, or none if no cell depends on it."""
    if cells.is_plain and any(_has_decimal_point(cell) for cell in cells.text.head(100).to_list() if cell):
        return "."  # the usual case, settled without a pass over the column
    marked = _marked(cells.text)
    if marked.is_empty() or marked.str.contains(ADDRESS).all():
        return ""
    words_with_point, words_with_comma = (parse_numbers(marked, mark)[1].sum() for mark in ".,")
    if words_with_point != words_with_comma:
        return "." if words_with_point < words_with_comma else ","
    return "" if words_with_point else ".,"


def _marked(text: pl.Series) -> pl.Series:
    return text.filter(text.str.contains(_MARKED))


def _has_decimal_point(cell: str) -> bool:
    return "." in cell and not re.fullmatch(r"[+-]?[1-9]\d{0,2}\.\d{3}", cell)


def _likely_mark(text: pl.Series, cells: Cells) -> str:
    """The decimal mark of a column whose marked cells all look like 1.234, or all like 1,234."""
    marked = _marked(text)
    separator = cells.separator
    seen, other = (",", ".") if "," in marked[0] else (".", ",")
    if separator == "," or (seen == "." and separator not in ";\t"):
        return "."
    if marked.str.contains(other, literal=True).any():
        raise _ambiguous(text)
    has_bare = text.str.contains(r"^\s*-?[1-9]\d{0,2}\s*$").any()
    ends_in_zero = marked.str.contains(r"\d0\W*$")
    if cells.is_whole and not marked.str.contains(r"000\W*$").all():
        return other
    if has_bare and ends_in_zero.any():  # who writes 950 without decimals would not write 1.200 for 1.2
        return other
    if (seen == "." and separator == "\t") or (seen == "," and separator == ";" and not has_bare):
        return seen
    raise _ambiguous(text)


def _ambiguous(text: pl.Series) -> InputError:
    cell = _marked(text)[0]
    seen = "," if "," in cell else "."
    return InputError(
        f"Column {text.name!r} has {cell!r}, in which {seen!r} could mark decimals or thousands. "
        f"Say which is the decimal mark with {argument('decimal')}."
    )
