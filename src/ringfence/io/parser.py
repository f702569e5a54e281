"""Lines of text in, typed batches out: for files, and for streams that are still being written."""

import logging
import re
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import polars as pl

from ringfence._support.wording import count
from ringfence.data.numbers import CellError
from ringfence.data.schema import Schema
from ringfence.io.cells import ColumnTyper, trimmed
from ringfence.io.delimited import Delimited
from ringfence.io.logs import JsonLines, Zeek
from ringfence.io.sources import naming
from ringfence.network.meters import Meter, recognise, require_same_meter
from ringfence.network.windows import ADDED_COLUMNS

log = logging.getLogger(__name__)


class Batch(NamedTuple):
    """Consecutive rows of a file."""

    rows: pl.DataFrame  # to compute with: typed and, given a schema, conformed to it
    original: pl.DataFrame  # to write back: the file's own names and spellings


class Parser:
    """Reads one file or stream called `name`. The options are those of `read_batches`.

    With `strict`, a line with too few cells is an error: in a stream it was torn, not left short.
    With `meter`, so are flows that another one measured.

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
        if schema:  # counts over recent flows are added after reading
            schema = Schema(tuple(feature for feature in schema.features if feature.name not in ADDED_COLUMNS))
        self.name, self.schema, self.verbatim, self.strict = name, schema, verbatim, strict
        self.meter = meter or (recognise(schema.names) if schema else None)
        self.notes: Counter[str] = Counter()
        self.count = 0
        self.omits_keys = False
        self._format: Delimited | Zeek | JsonLines | None = None
        self._typer = ColumnTyper(schema, text)

    def feed(self, data: bytes, last: bool = False) -> Batch | None:
        """Any rows in whole UTF-8 lines of CSV, a Zeek log or JSON Lines. The first lines set the format."""
        with naming(self.name):
            if last and data[-10:].rstrip().endswith(b"```"):  # copied with its code fence
                data = data[: data.rindex(b"```")]
            if self._format is None:
                data = re.sub(rb"\A((```|// ).*\n)+", b"", data)
                if not data.strip():
                    return None
                if data.startswith((b"#separator", b"#fields\t")):
                    self._format = Zeek()
                elif re.match(rb'\s*\{\s*["}]', data):
                    self._format = JsonLines()
                else:
                    self._format, data = Delimited.detect(data, self.notes, self.strict)
            cells = self._format.parse(data, {} if self.verbatim else self._typer.plain, last)
            if isinstance(self._format, JsonLines):
                return self.from_records(cells)
            if isinstance(self._format, Zeek):
                return self.from_cells(self._format.meant(cells), None, cells)
            return self.from_cells(cells, self._format.separator)

    def from_cells(
        self, cells: pl.DataFrame, separator: str | None, original: pl.DataFrame | None = None
    ) -> Batch | None:
        """A batch from cells of text."""
        if cells.is_empty():
            return None
        try:
            typed = self._typer.parse(cells, separator)
        except CellError as error:
            raise error.after(self.count) from None
        return self.from_typed(trimmed(typed), (cells if original is None else original) if self.verbatim else typed)

    def from_records(self, records: pl.DataFrame) -> Batch | None:
        """A batch from JSON objects, which may leave a key out where its value is missing."""
        if records.is_empty():
            return None
        too_few_to_tell = len(records) == 1 or self.count > 0
        self.omits_keys |= "id.orig_h" in records or any(column.has_nulls() for column in records) or too_few_to_tell
        rows = trimmed(records)
        if self.schema and self.omits_keys:
            present = {feature.name for feature in self.schema.by_column(rows.columns).values()}
            if present or self.count:
                rows = rows.with_columns(pl.lit(None).alias(name) for name in self.schema.names if name not in present)
        return self.from_typed(rows, records)

    def from_typed(self, rows: pl.DataFrame, original: pl.DataFrame) -> Batch:
        """A batch from columns that have their types."""
        require_same_meter(self.meter, original.columns)
        try:
            batch = Batch(self.schema.conform(rows) if self.schema else rows, original)
        except CellError as error:
            raise error.after(self.count) from None
        self.count += len(rows)
        return batch

    def report(self) -> None:
        """Tells the user what was skipped."""
        for note, number in (+self.notes).items():
            noun, _, rest = note.partition("(s)")
            log.warning("%s: %s%s.", self.name, count(number, noun), rest)
        self.notes.clear()
