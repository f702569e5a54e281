"""Rows as a format gives them, before their columns have types."""

import logging
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field, replace

import polars as pl

from ringfence._support.wording import count
from ringfence.io.packed import unpacked

log = logging.getLogger(__name__)


@dataclass(eq=False)
class Source:
    """One file or stream, and what has been learned about it.

    Attributes:
        notes: how often each thing was skipped or made good. A note has `(s)` where its noun takes a plural.
        rows: how many rows of data it has given.
        marks: the decimal mark of each column that has shown one.
        plain: the columns that the CSV parser may read straight into numbers.
    """

    name: str
    notes: Counter[str] = field(default_factory=Counter)
    rows: int = 0
    marks: dict[str, str] = field(default_factory=dict)
    plain: dict[str, pl.DataType] = field(default_factory=dict)

    def report(self) -> None:
        """Tells the user what was skipped."""
        for note, number in (+self.notes).items():
            noun, _, rest = note.partition("(s)")
            log.warning("%s: %s%s.", self.name, count(number, noun), rest)
        self.notes.clear()


@dataclass(eq=False)
class Piece:
    """Consecutive rows of one source."""

    source: Source
    cells: pl.DataFrame
    as_typed: pl.DataFrame  # the cells before the format's own marks, such as Zeek's `-`, were interpreted
    untyped: Collection[str] = ()  # the columns for which the format gives no type
    separator: str | None = None  # None if the format always has a point as its decimal mark
    omits_keys: bool = False  # whether a record may leave out a column in which it has no value
    is_exact: bool = False  # whether its text is as a program stored it, with no padding to drop
    start: int = 0  # how many of the source's rows come before it

    @classmethod
    def of_text(cls, source: Source, cells: pl.DataFrame, separator: str | None) -> Piece:
        return cls(source, cells, cells, set(cells.columns), separator)

    @classmethod
    def of_values(cls, source: Source, rows: pl.DataFrame) -> Piece:
        return cls(source, rows, rows, is_exact=True)

    def renamed(self, names: dict[str, str]) -> Piece:
        untyped = {names.get(name, name) for name in self.untyped}
        as_typed = unpacked(self.as_typed).rename(names)
        return replace(self, cells=self.cells.rename(names), as_typed=as_typed, untyped=untyped)
