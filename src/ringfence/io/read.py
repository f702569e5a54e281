"""Files in, tables out."""

import logging
from collections.abc import Collection, Iterator
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import chain, groupby
from pathlib import Path

import polars as pl

from ringfence._support.progress import task
from ringfence.data.schema import Schema
from ringfence.errors import InputError
from ringfence.io.assembly import Assembler, Settled
from ringfence.io.assembly import Batch as Batch
from ringfence.io.binary import array_batches, parquet_batches
from ringfence.io.dialect import Dialect, default_dialect
from ringfence.io.json_documents import as_json_lines, is_document
from ringfence.io.parser import Parser as Parser
from ringfence.io.parser import Splitter, without_preamble
from ringfence.io.pieces import Piece, Source
from ringfence.io.sources import Sources, list_files
from ringfence.io.text import text_blocks, utf8_chunks
from ringfence.io.unpacking import Opened, holds_captures, naming, on_disk, open_file, unpack
from ringfence.io.workbooks import WORKBOOK_STARTS, sheet_batches
from ringfence.network.meters import Meter

log = logging.getLogger(__name__)

# Small files are held back until their cells fill about one block of a large file, and are then typed together.
GROUP_BYTES = 8 << 20

Progress = Iterator[tuple[Piece | None, float]]  # each piece, and how many files' worth of work it was


def read_table(
    sources: Sources,
    schema: Schema | None = None,
    *,
    text: Collection[str] = (),
    separator: str | None = None,
    header: int | None = None,
    decimal: str | None = None,
) -> pl.DataFrame:
    """One table from a file, a folder, `"-"` for standard input, or a list of those.

    The format, compression and encoding are found from the content. So are the last three arguments, unless given.

    Args:
        schema: a model's, which fixes the types of its features.
        text: the columns in which a stray word among numbers is no `InputError`.
        separator: the character between cells.
        header: the row that names the columns, counting from 1; or 0 if none does.
        decimal: the decimal mark, "." or ",".

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = pathlib.Path(folder, "flows.csv").write_text("port;rate\\n53;0,5\\n443;12,25\\n")
    ...     read_table(folder).rows()
    [(53, 0.5), (443, 12.25)]
    """
    given = Dialect.of(separator, header, decimal)
    reader = Reader(schema, text, dialect=default_dialect() if given == Dialect() else given)
    table = pl.concat([batch.rows for batch in reader.batches(list_files(sources))], how="diagonal_relaxed")
    return table.cast({pl.Null: pl.String}) if pl.Null in table.dtypes else table


def read_batches(
    sources: Sources, schema: Schema | None = None, *, text: Collection[str] = (), verbatim: bool = False
) -> Iterator[Batch]:
    """What `read_table` reads, in order and in flat memory. A later batch may have wider types, or more columns."""
    yield from Reader(schema, text, verbatim).batches(list_files(sources))


@dataclass
class Reader:
    """Reads as `read_batches` does. It remembers what the start has `settled`, so that the rest can be read apart.

    Attributes:
        verbatim: whether each batch's `original` holds the cells of a text file as they were typed, and no numbers.
        packs: whether, with `verbatim`, it may hold them as whole lines. See `io.packed`.
        meter: the tool whose flows are expected. Those of another are an error.
        spares_words: whether a stray word in a numeric feature is left for `io.strays` to flag, and is no error.
    """

    schema: Schema | None = None
    text: Collection[str] = ()
    verbatim: bool = False
    meter: Meter | None = None
    spares_words: bool = False
    dialect: Dialect = field(default_factory=default_dialect)
    settled: Settled | None = None
    packs: bool = False

    def batches(self, paths: list[Path]) -> Iterator[Batch]:
        assembler = Assembler(
            deepcopy(self.settled) or Settled(),
            self.schema,
            self.meter,
            text=self.text,
            verbatim=self.verbatim,
            decimal=self.dialect.decimal,
            spares_words=self.spares_words,
        )
        for pieces, finished, is_last in self._groups(paths):
            batches = assembler.batches(pieces, is_complete=is_last)
            pieces.clear()
            if batches and self.settled is None:
                self.settled = deepcopy(assembler.settled)
            yield from batches
            for source in finished:
                source.report()
                if self.settled and not source.rows:
                    log.warning("%s has no rows.", source.name)
        if self.settled is None:
            described = ", ".join(map(str, paths[:3]))
            raise InputError(f"{described}: There are no rows of data. Check the export that wrote it.")

    def _groups(self, paths: list[Path]) -> Iterator[tuple[list[Piece], list[Source], bool]]:
        """The pieces to be typed together, the sources that have ended by then, and whether the input has."""
        pieces: list[Piece] = []
        finished: list[Source] = []
        size = 0.0
        with task("Reading", len(paths)) as advance:
            for source, progress in self._sources(paths):
                for piece, share in _named(progress, source):
                    advance(share)
                    if piece:
                        pieces.append(piece)
                        size += _size(piece.cells)
                    if size >= GROUP_BYTES:
                        yield pieces, finished, False
                        pieces = []
                        finished = []
                        size = 0
                finished.append(source)
            yield pieces, finished, True

    def _sources(self, paths: list[Path]) -> Iterator[tuple[Source, Progress]]:
        """Each unpacked file. Successive captures count as one, since flows run on from file to file."""
        for are_captures, run in groupby(paths, holds_captures):
            if are_captures:
                captures = list(run)
                source = Source(str(captures[0]))
                yield source, _flows(captures, source)
                continue
            for path in run:
                with open_file(path) as packed, naming(packed.name):
                    for file in unpack(packed):
                        source = Source(file.name)
                        yield source, self._pieces(file, packed, source)

    def _pieces(self, file: Opened, packed: Opened, source: Source) -> Progress:
        head = file.head
        if head.startswith((b"PAR1\x15", b"\x93NUMPY")) or (head.startswith(b"PAR1") and b"\0" in head):
            with on_disk(file) as path:
                for rows, share in parquet_batches(path) if head.startswith(b"PAR1") else array_batches(path):
                    yield Piece.of_values(source, rows), share
        elif head.startswith(WORKBOOK_STARTS):
            with on_disk(file) as path:
                for cells, share in sheet_batches(path, source, self.dialect.header):
                    yield Piece.of_text(source, cells, "\t"), share
        elif file.is_capture:
            with on_disk(file) as path:
                yield from _flows([path], source)
        else:
            splitter = Splitter(source, self.schema, self.dialect, verbatim=self.verbatim, packs=self.packs)
            size = packed.path.stat().st_size if packed.path else 0
            done = 0
            for block, last in self._lines(file, source):
                position = packed.stream.tell() if size else 0
                yield splitter.split(block, last), (position - done) / max(size, 1)
                done = position

    def _lines(self, file: Opened, source: Source) -> Iterator[tuple[bytes, bool]]:
        """A text file's runs of whole rows, each with whether it is known to be the last."""
        chunks = utf8_chunks(file.from_start())
        start = without_preamble(next(chunks, b""))
        if is_document(start):
            return ((block, False) for block in as_json_lines(chain([start], chunks), source, self.schema))
        return text_blocks(chain([start], chunks))


def _size(cells: pl.DataFrame) -> float:
    """About how many bytes the cells hold. Measuring takes time, so it is spared where their count settles it."""
    as_numbers = 8 * cells.height * cells.width
    return as_numbers if as_numbers >= GROUP_BYTES else cells.estimated_size()


def _named(progress: Progress, source: Source) -> Progress:
    with naming(source.name):
        yield from progress


def _flows(captures: list[Path], source: Source) -> Progress:
    from ringfence.io.packets.capture import capture_batches

    for rows in capture_batches(*captures):
        yield Piece.of_values(source, rows), 0
    yield None, len(captures)
