"""From the pieces of one input to batches: under the same names, with the same types, and fit for a model."""

import logging
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import polars as pl

from ringfence._support.arguments import argument
from ringfence.data.columns import choose_columns
from ringfence.data.names import listing, match_names
from ringfence.data.numbers import CellError
from ringfence.data.schema import AbsentColumnsError, Schema
from ringfence.errors import InputError
from ringfence.io.cells import ColumnTyper, Types, trimmed, unchanged
from ringfence.io.joining import joinable
from ringfence.io.pieces import Piece
from ringfence.io.strays import stray_reasons
from ringfence.io.unpacking import naming
from ringfence.network.flow_formats import plain_name
from ringfence.network.meters import Meter, recognise, require_same_meter
from ringfence.network.windows import ADDED_COLUMNS

log = logging.getLogger(__name__)

_TELLING_ROWS = 2000  # enough to tell an id or a clock from a feature


class Batch(NamedTuple):
    """Consecutive rows of a file."""

    rows: pl.DataFrame  # to compute with: typed and, given a schema, conformed to it
    original: pl.DataFrame  # to write back: the file's own names and spellings
    file: str = ""  # its name, if the rows come from one
    start: int = 0  # how many of its rows come before these


class _First(NamedTuple):
    """The start of the input, which later files must match."""

    name: str
    rows: pl.DataFrame
    omits_keys: bool


@dataclass
class Settled:
    """What the input so far has shown. With a copy of it, later files can be read apart from earlier ones."""

    types: Types = field(default_factory=Types)
    names: list[str] = field(default_factory=list)  # of the columns, as first spelled
    first: _First | None = None
    flow_mark: tuple[str, str] | None = None
    found: set[str] = field(default_factory=set)  # the features that some record has had
    may_lack_keys: bool = False


class Assembler:
    """Makes the batches of one input. The options are those of `Reader`."""

    def __init__(
        self,
        settled: Settled,
        schema: Schema | None,
        meter: Meter | None,
        *,
        text: Collection[str] = (),
        verbatim: bool = False,
        decimal: str | None = None,
        spares_words: bool = False,
    ) -> None:
        if schema:  # counts over recent flows are added after reading
            schema = Schema(tuple(feature for feature in schema.features if feature.name not in ADDED_COLUMNS))
        self.settled = settled
        self.schema = schema
        self.text = text
        self.verbatim = verbatim
        self.meter = meter or (recognise(schema.names) if schema else None)
        self._typer = ColumnTyper(settled.types, schema, text, decimal, spares_words)

    def batches(self, pieces: list[Piece], is_complete: bool) -> list[Batch]:
        """A batch for each of these consecutive pieces that has rows of data.

        If the input `is_complete` with them, each feature must have turned up by now.
        """
        pieces = [self._named(piece) for piece in self._flows_only(pieces) if piece.cells.height]
        counts = {piece.source: piece.source.rows for piece in pieces}
        for piece in pieces:
            piece.start = counts[piece.source]
            counts[piece.source] += piece.cells.height
        batches = []
        for piece, (typed, words) in zip(pieces, self._typer.parse(pieces), strict=True):
            with naming(piece.source.name):
                rows = self._rows(piece, typed, words)
                batches.append(Batch(rows, self._original(piece, typed, words), piece.source.name, piece.start))
        if is_complete:
            self._require_all_found()
        for source, count in counts.items():  # Only now, as a stream tries its lines again after an error.
            source.rows = count
        return batches

    def never_found(self) -> list[str]:
        """The features that no record has had, of a tool that is not known to leave them out."""
        if not self.schema or not self.settled.found or self.settled.may_lack_keys:
            return []
        return [name for name in self.schema.names if name not in self.settled.found]

    def _require_all_found(self) -> None:
        """A key that no record has was more likely renamed or not exported, than missing throughout."""
        if (absent := self.never_found()) and (first := self.settled.first):
            raise AbsentColumnsError(
                f"{first.name}: These columns are absent: {listing(absent)}. It has {listing(first.rows.columns, 8)}. "
                "Add or rename them; if they have no value in any record, write them as null in one."
            )

    def _flows_only(self, pieces: list[Piece]) -> list[Piece]:
        """Without the other records that a meter writes among its flows, unless a model has learned them too."""
        mark = self.settled.flow_mark or (self.meter and self.meter.flow_mark)
        mark = mark or next(filter(None, map(_flow_mark, pieces)), None)
        if not mark or (self.schema and plain_name(mark[0]) in map(plain_name, self.schema.names)):
            return pieces
        self.settled.flow_mark = mark
        return [_marked_rows(piece, mark) for piece in pieces]

    def _named(self, piece: Piece) -> Piece:
        """`piece` under the first file's spelling of the names."""
        with naming(piece.source.name):
            require_same_meter(self.meter, piece.cells.columns)
            found = match_names(self.settled.names, piece.cells.columns)
        self.settled.names = self.settled.names or piece.cells.columns
        renames = {theirs: name for name, theirs in found.items() if theirs != name}
        return piece.renamed(renames) if renames else piece

    def _rows(self, piece: Piece, typed: pl.DataFrame, words: pl.DataFrame) -> pl.DataFrame:
        rows = typed if piece.is_exact else trimmed(typed)
        first = self.settled.first or _First(piece.source.name, rows.head(_TELLING_ROWS), piece.omits_keys)
        if self.schema:
            try:
                rows = self.schema.conform(self._with_omitted(piece, rows, self.schema))
            except CellError as error:
                raise error.after(piece.start) from None
        elif set(rows.columns) != set(first.rows.columns):
            self._require_same_features(piece, rows, first)
        self.settled.first = first
        rows = joinable(rows, first.rows.drop(self.schema.names if self.schema else (), strict=False).schema)
        if not words.width:
            return rows
        reasons = stray_reasons(words)
        piece.source.notes["row(s) flagged for a word in a column of numbers"] += reasons.count()
        return rows.with_columns(reasons)

    def _original(self, piece: Piece, typed: pl.DataFrame, words: pl.DataFrame) -> pl.DataFrame:
        """Features are numbers where they hold numbers. Other cells are numbers only where that changes nothing."""
        if self.verbatim:
            return piece.as_typed
        if self.schema:
            features = self.schema.by_column(typed.columns)
            columns = {column.name: column if column.name in features else _unused(piece, column) for column in typed}
            columns |= {column.name: piece.cells[column.name] for column in words if column.count()}
            typed = pl.DataFrame(columns)
        assert self.settled.first is not None
        return joinable(typed, self.settled.first.rows.schema)

    def _with_omitted(self, piece: Piece, rows: pl.DataFrame, schema: Schema) -> pl.DataFrame:
        """`rows` with a column of missing values for each feature that its records have all left out."""
        present = {feature.name for feature in schema.by_column(rows.columns).values()}
        self.settled.found |= present
        if not piece.omits_keys or not (present or piece.source.rows):
            return rows
        meters = filter(None, [recognise(rows.columns), self.meter])
        self.settled.may_lack_keys |= "id.orig_h" in rows or any(meter.omits_keys for meter in meters)
        absent = [name for name in schema.names if name not in present]
        return rows.with_columns(pl.lit(None).alias(name) for name in absent)

    def _require_same_features(self, piece: Piece, rows: pl.DataFrame, first: _First) -> None:
        """Files may differ in columns that nothing would learn from, such as an id. Records may in any."""
        shared = set(rows.columns) & set(first.rows.columns)
        if shared and (piece.omits_keys or first.omits_keys):
            return
        odd, needed = [], []
        for table in first.rows, rows.head(_TELLING_ROWS):
            spare = match_names(self.text, table.columns).values()
            odd += [name for name in table.columns if name not in shared]
            needed += [name for name in choose_columns(table).features if name not in shared and name not in spare]
        if needed or not shared:
            raise InputError(
                f"Its columns differ from those of {first.name}: only one of them has {listing(needed or odd, 8)}. "
                f"Name only files that have the same columns; or, when fitting, name those with {argument('ignore')}."
            )
        log.warning("Only one of %s and %s has %s.", first.name, piece.source.name, listing(odd, 8))


def _unused(piece: Piece, values: pl.Series) -> pl.Series:
    """A column that is no feature, as it is to be written back."""
    cells = piece.cells[values.name]
    if values.name not in piece.untyped or cells.dtype != pl.String:
        return cells
    return unchanged(cells, values) if piece.separator else values  # Zeek declares which of its fields are numbers.


def _is_marked(piece: Piece, mark: tuple[str, str]) -> pl.Series | None:
    """Which rows are flows; None if the piece does not say."""
    name, value = mark
    column = next((column for column in piece.cells if plain_name(column.name) == plain_name(name)), None)
    if column is None or column.dtype != pl.String:
        return None
    return column.str.strip_chars().str.to_lowercase().is_in([value.lower(), ""]).fill_null(True)


def _flow_mark(piece: Piece) -> tuple[str, str] | None:
    """How the piece's meter marks its flows, if the piece holds any. A log of other events alone is read as it is."""
    meter = recognise(piece.cells.columns)
    if not meter or not meter.flow_mark:
        return None
    is_flow = _is_marked(piece, meter.flow_mark)
    return meter.flow_mark if is_flow is not None and is_flow.any() else None


def _marked_rows(piece: Piece, mark: tuple[str, str]) -> Piece:
    is_flow = _is_marked(piece, mark)
    if is_flow is None or is_flow.all():
        return piece
    piece.source.notes[f"record(s) skipped whose {mark[0]} is not {mark[1]}"] += int((~is_flow).sum())
    cells = piece.cells.filter(is_flow)
    as_typed = piece.as_typed.filter(is_flow)
    if piece.omits_keys:  # The other records' keys go with them.
        names = [column.name for column in cells if column.count()]
        cells, as_typed = cells.select(names), as_typed.select(names)
    untyped = {name for name in piece.untyped if name in cells}
    return replace(piece, cells=cells, as_typed=as_typed, untyped=untyped)
