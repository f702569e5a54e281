"""From cells of text to typed columns. Each column is typed as one, however its rows are spread over files."""

import logging
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import accumulate

import polars as pl

from ringfence._support.parallel import parallel_map
from ringfence.data.names import match_names, role
from ringfence.data.numbers import (
    CellError,
    are_codes,
    as_numbers,
    first_word,
    is_plainly_text,
    numbers_or_none,
    parse_numbers,
    plain_numbers,
)
from ringfence.data.schema import EXACT, Feature, Schema
from ringfence.data.units import with_port_numbers, with_signs, without_unit
from ringfence.errors import InputError
from ringfence.io.marks import ADDRESS, Cells, Marks
from ringfence.io.pieces import Piece

log = logging.getLogger(__name__)

_NUMBERS_BY_NAME = (None, "port", "protocol", "code", "clock", "party", "replies")  # roles in which a word is a slip
_WORTH_THREADS = 10_000  # rows
_FEWEST_QUANTITIES = 6  # With fewer different values, such as `36 months` and `60 months`, cells make good categories.


@dataclass
class Types:
    """What earlier rows have settled about each column. Later rows must keep to it."""

    numeric: set[str] = field(default_factory=set)
    textual: set[str] = field(default_factory=set)
    units: dict[str, str] = field(default_factory=dict)
    marks: Marks = field(default_factory=Marks)


class _Column:
    """One column's cells from several pieces, end to end. `bare` is their `text` without units."""

    def __init__(self, name: str, pieces: list[Piece], feature: Feature | None) -> None:
        self.name = name
        self.feature = feature
        self._gather([piece for piece in pieces if piece.cells[name].dtype == pl.String])
        if len(self.pieces) < len(pieces) and self.plain is None and not feature:
            self._gather(pieces)  # Whether a word is a slip depends on the other pieces' numbers too.

    def _gather(self, pieces: list[Piece]) -> None:
        self.pieces = pieces
        self.text = self.bare = pl.concat([piece.cells[self.name].cast(pl.String) for piece in pieces])
        self.plain = plain_numbers(self.text)

    def parts(self, values: pl.Series) -> Iterator[tuple[Piece, pl.Series]]:
        """Each piece with its share of `values`."""
        starts = accumulate((piece.cells.height for piece in self.pieces), initial=0)
        for piece, start in zip(self.pieces, starts, strict=False):
            yield piece, values.slice(start, piece.cells.height)


class ColumnTyper:
    """Decides what each column holds, and keeps to that.

    Args:
        schema: a model's, which fixes the types of its features.
        text: the columns in which words may stand among numbers.
        decimal: the decimal mark, if the user has given it.
        spares_words: whether a stray word in a numeric feature becomes a missing value, in place of an error.
    """

    def __init__(
        self, types: Types, schema: Schema | None, text: Collection[str], decimal: str | None, spares_words: bool
    ) -> None:
        self.types = types
        self.schema = schema
        self.text = text
        self.decimal = decimal
        self.spares_words = spares_words

    def parse(self, pieces: list[Piece]) -> list[tuple[pl.DataFrame, pl.DataFrame]]:
        """For each piece: its cells with numbers and truth values parsed, and the words that were spared."""
        columns = [column for column in self._columns(pieces) if not self._settles_as_text(column)]
        mixed = set(match_names(self.text, [column.name for column in columns]).values())
        for column in columns:
            if column.plain is None:
                self._bare(column, column.name in mixed)
        if not self.decimal:
            self.types.marks.settle(cells for column in columns for cells in self._marked(column, mixed))

        typed = {piece: {column.name: column for column in piece.cells} for piece in pieces}
        spared: dict[Piece, dict[str, pl.Series]] = {piece: {} for piece in pieces}
        for column in columns:
            try:
                values, words = self._typed(column, column.name in mixed)
            except CellError as error:
                raise _placed(error, column) from None
            for piece, part in column.parts(values):
                typed[piece][column.name] = part
                self._hint(piece, column, part)
            for piece, part in column.parts(words) if words is not None else ():
                spared[piece][column.name] = part
        return [(pl.DataFrame(typed[piece]), pl.DataFrame(spared[piece])) for piece in pieces]

    def _columns(self, pieces: list[Piece]) -> list[_Column]:
        """The columns that have text to be parsed."""
        holders: dict[str, list[Piece]] = {}
        features: dict[str, Feature] = {}
        wanted: dict[str, None] = {}
        for piece in pieces:
            features |= self.schema.by_column(piece.cells.columns) if self.schema else {}
            for name, dtype in piece.cells.schema.items():
                if dtype == pl.String or dtype.is_numeric():
                    holders.setdefault(name, []).append(piece)
                is_wanted = features[name].kind != "category" if name in features else name in piece.untyped
                if dtype == pl.String and is_wanted and name not in self.types.textual:
                    wanted[name] = None

        def gathered(name: str) -> _Column:
            return _Column(name, holders[name], features.get(name))

        is_long = sum(piece.cells.height for piece in pieces) > _WORTH_THREADS
        return parallel_map(gathered, wanted) if is_long else list(map(gathered, wanted))

    def _settles_as_text(self, column: _Column) -> bool:
        """Whether a glance shows that the column is text. If so, that is recorded."""
        may_be_text = column.plain is None and column.feature is None and column.name not in self.types.numeric
        if may_be_text and role(column.name) != "port" and is_plainly_text(column.text):
            self.types.textual.add(column.name)
        return column.name in self.types.textual

    def _bare(self, column: _Column, is_mixed: bool) -> None:
        """Takes away the words that belong to the numbers."""
        name, text = column.name, column.text
        is_numeric = column.feature is not None or name in self.types.numeric
        if is_mixed and not is_numeric:
            return
        if role(name) == "port" and (is_numeric or text.cast(pl.Int64, strict=False).count()):
            column.bare = with_port_numbers(text)
            return
        bare, unit = without_unit(text)
        if unit is None:
            column.bare = with_signs(text)
        elif (is_numeric or text.n_unique() >= _FEWEST_QUANTITIES) and self.types.units.get(name, unit) == unit:
            if name not in self.types.units:
                log.warning("%s: Column %r is read as numbers of %s.", column.pieces[0].source.name, name, unit)
            self.types.units[name] = unit
            column.bare = bare

    def _marked(self, column: _Column, mixed: set[str]) -> Iterator[Cells]:
        if column.plain is not None and column.plain.dtype.is_integer():
            return
        is_whole = column.feature is not None and column.feature.kind != "numeric"
        is_needed = (column.feature is not None or not self.schema) and column.name not in mixed
        for piece, text in column.parts(column.bare):
            if piece.separator and piece.cells[column.name].dtype == pl.String:
                yield Cells(piece.source, piece.separator, text, column.plain is not None, is_whole, is_needed)

    def _mark(self, piece: Piece, name: str) -> str:
        if piece.separator and piece.cells[name].dtype == pl.String:
            return self.decimal or piece.source.marks.get(name, ".")
        return "."

    def _typed(self, column: _Column, is_mixed: bool) -> tuple[pl.Series, pl.Series | None]:
        """The column's values, and any words that were spared."""
        text = column.bare
        mark = "."
        numbers = column.plain
        marks = {self._mark(piece, column.name) for piece in column.pieces}
        if "," in marks and (numbers is None or numbers.dtype.is_float()):
            numbers = None
            if len(marks) == 1:
                mark = ","
            else:
                text = pl.concat(_pointed(part, self._mark(piece, column.name)) for piece, part in column.parts(text))
        if column.feature is None:
            may_mix = bool(self.schema) or is_mixed or role(column.name) not in _NUMBERS_BY_NAME
            return self._guessed(column, text, numbers, mark, may_mix), None
        if numbers is not None:
            return numbers, None
        numbers, is_word = parse_numbers(text, mark)
        if not is_word.any():
            return numbers, None
        if not self.spares_words or is_word.sum() > numbers.count():  # Then the whole column is something else.
            raise first_word(text, is_word)
        return numbers, column.text.set(~is_word, None)

    def _guessed(
        self, column: _Column, text: pl.Series, numbers: pl.Series | None, mark: str, may_mix: bool
    ) -> pl.Series:
        name = column.name
        if not text.count():
            return pl.Series(name, dtype=pl.Null).extend_constant(None, len(text))
        is_plain = numbers is not None
        if numbers is None:
            if text.drop_nulls()[0].strip().lower() in ("true", "false"):
                truth = text.str.strip_chars().str.to_lowercase()
                if truth.is_in(("true", "false")).all():
                    return truth == "true"
            if name in self.types.numeric and not (may_mix or are_codes(text)):
                return as_numbers(text, mark)
            numbers = numbers_or_none(text, mark, may_mix=may_mix)
        if numbers is None or _would_lose_digits(text, numbers) or (not is_plain and text.str.contains(ADDRESS).all()):
            self.types.textual.add(name)
            return column.text
        self.types.numeric.add(name)
        return numbers

    def _hint(self, piece: Piece, column: _Column, values: pl.Series) -> None:
        """Lets the source's later rows be parsed as numbers at once, unless their text must be kept."""
        is_plain = column.plain is not None and values.dtype.is_numeric() and self._mark(piece, column.name) == "."
        if is_plain and (column.feature or not self.schema):
            piece.source.plain[column.name] = values.dtype
        else:
            piece.source.plain.pop(column.name, None)


def _placed(error: CellError, column: _Column) -> InputError:
    """The error for a row of `column`, as a row of its own source."""
    row = error.args[1]
    cell = column.text[row]
    for piece in column.pieces:
        if row < piece.cells.height:
            break
        row -= piece.cells.height
    return InputError(f"{piece.source.name}: {CellError(column.name, piece.start + row, cell)}")


def _pointed(text: pl.Series, mark: str) -> pl.Series:
    """Cells with a point as their decimal mark, for a column whose sources differ in it."""
    return text if mark == "." else parse_numbers(text, mark)[0].cast(pl.String).fill_null(text)


def _would_lose_digits(text: pl.Series, numbers: pl.Series) -> bool:
    """Whether a column has codes such as 007, or ids too long for a float."""
    if numbers.dtype.is_integer():
        suspects = text.filter((text < "1") & (text != "0"))  # Comparing is far quicker than matching.
        return not suspects.is_empty() and suspects.str.contains(r"^\s*0[0-9]+\s*$").any()
    return (numbers.abs() >= 1e15).any() and text.str.contains(r"^\s*-?[0-9]{19,}\s*$").any()


def trimmed(table: pl.DataFrame) -> pl.DataFrame:
    """Text without its padding, or the apostrophe that keeps it from being a formula. Blank text is missing."""
    if pl.String not in table.dtypes:
        return table
    text = pl.col(pl.String)
    table = table.with_columns(text.str.strip_chars())
    # Blank text, and text with a leading apostrophe, sort before "(". That is far quicker to see.
    if table.select(pl.any_horizontal((text < "(").any())).item():
        return table.with_columns(pl.when(text != "").then(text.str.replace(r"^'([=+\-@])", "${1}")).name.keep())
    return table


def unchanged(text: pl.Series, values: pl.Series) -> pl.Series:
    """A column's `values` if they say all that its `text` does, and otherwise the text: `1.10` is not just 1.1."""
    if values.dtype == pl.String:
        return text
    if values.dtype.is_integer() and not values.is_between(-EXACT, EXACT).all():
        return text  # A later fraction in the column, or a reader of JSON, would round it.
    written = values.cast(pl.String)
    is_same = written.eq_missing(text)
    if values.dtype.is_float():
        is_same |= written.str.strip_suffix(".0").eq_missing(text)
    return values if is_same.all() else text
