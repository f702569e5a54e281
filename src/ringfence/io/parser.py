"""Lines of text in, rows out: for files, and for streams that are still being written."""

import logging
import re
from collections.abc import Collection
from typing import Protocol

from ringfence.data.names import listing
from ringfence.data.schema import Schema
from ringfence.errors import InputError
from ringfence.io.arff import Arff
from ringfence.io.assembly import Assembler, Settled
from ringfence.io.assembly import Batch as Batch
from ringfence.io.delimited import Delimited
from ringfence.io.dialect import Dialect, default_dialect
from ringfence.io.json_lines import JsonLines
from ringfence.io.key_values import KeyValues
from ringfence.io.pieces import Piece, Source
from ringfence.io.unpacking import naming
from ringfence.io.zeek import Zeek
from ringfence.network.meters import Meter

log = logging.getLogger(__name__)

_PATIENCE = 100  # records of a stream, after which a key that none has had is pointed out


class _Format(Protocol):
    def parse(self, data: bytes, last: bool) -> Piece: ...


class Splitter:
    """Cuts the lines of one source into cells. The first lines set the format.

    With `strict`, a line with too few cells is an error: in a stream it was torn, not left short.
    With `verbatim`, no cell is read straight into a number, unless it `packs` the lines and so keeps their text.
    """

    def __init__(
        self,
        source: Source,
        schema: Schema | None,
        dialect: Dialect,
        *,
        strict: bool = False,
        verbatim: bool = False,
        packs: bool = False,
    ) -> None:
        self.source = source
        self.schema = schema
        self.dialect = dialect
        self.strict = strict
        self.verbatim = verbatim
        self.packs = packs
        self.format: _Format | None = None

    def split(self, data: bytes, last: bool) -> Piece | None:
        """The rows in whole lines of UTF-8, if any have come yet."""
        if last and data[-10:].rstrip().endswith(b"```"):  # copied with its code fence
            data = data[: data.rindex(b"```")]
        if self.format is None:
            data = without_preamble(data)
            if not data.strip():
                return None
            self.format, data = self._detect(data)
        if self.packs and isinstance(self.format, Delimited) and (piece := self.format.parse_packed(data, last)):
            return piece
        if self.verbatim:
            self.source.plain.clear()
        return self.format.parse(data, last)

    def _detect(self, data: bytes) -> tuple[_Format, bytes]:
        """The format, and what it is to parse."""
        if data.startswith((b"#separator", b"#fields\t")):
            return Zeek(self.source, self.schema), data
        if re.match(rb'\s*\{\s*["}]', data):
            return JsonLines(self.source, self.schema), data
        if Arff.starts(data):
            return Arff(self.source), data
        if self.dialect.separator is None and KeyValues.starts(data):
            return KeyValues(self.source), data
        return Delimited.detect(data, self.source, self.dialect, self.strict)


def without_preamble(data: bytes) -> bytes:
    """Text without the code fence or the comment that it was copied with."""
    return data[preamble.end() :] if (preamble := re.match(rb"((```|// ).*\n)+", data)) else data


def _shows_every_key(piece: Piece) -> bool:
    """Whether several records all have the same keys, so that later ones are unlikely to bring more."""
    return piece.cells.height > 1 and not any(column.has_nulls() for column in piece.cells)


class Parser:
    """Reads one stream called `name`. The options are those of `Reader` and `Splitter`.

    >>> parser = Parser("example")
    >>> parser.feed(b"port;rate\\n53;0,5\\n").rows.to_dicts(), parser.feed(b"80;2,5\\n").rows.to_dicts()
    ([{'port': 53, 'rate': 0.5}], [{'port': 80, 'rate': 2.5}])
    """

    def __init__(
        self,
        name: str,
        schema: Schema | None = None,
        *,
        text: Collection[str] = (),
        verbatim: bool = False,
        strict: bool = False,
        meter: Meter | None = None,
    ) -> None:
        dialect = default_dialect()
        self.name = name
        self._source = Source(name)
        self._splitter = Splitter(self._source, schema, dialect, strict=strict, verbatim=verbatim)
        self._assembler = Assembler(Settled(), schema, meter, text=text, verbatim=verbatim, decimal=dialect.decimal)

    @property
    def count(self) -> int:
        """How many rows it has given."""
        return self._source.rows

    def feed(self, data: bytes, last: bool = False) -> Batch | None:
        """Any rows in whole lines of UTF-8. After an `InputError`, the same lines may be fed again in parts."""
        notes = self._source.notes.copy()
        earlier = self.count
        awaits_header = getattr(self._splitter.format, "awaits_header", self._splitter.format is None)
        try:
            with naming(self.name):
                piece = self._splitter.split(data, last)
                batches = self._assembler.batches([piece], not earlier and _shows_every_key(piece)) if piece else []
        except InputError:
            self._source.notes = notes
            if isinstance(self._splitter.format, Delimited):
                self._splitter.format.awaits_header = awaits_header
            raise
        if earlier < _PATIENCE <= self.count and (absent := self._assembler.never_found()):
            log.warning(
                "%s: No record so far has %s. Was it renamed? It counts as missing.", self.name, listing(absent)
            )
        return batches[0] if batches else None

    def report(self) -> None:
        """Tells the user what was skipped."""
        self._source.report()
