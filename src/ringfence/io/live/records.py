"""Rows from the chunks of a live log, in which a bad line must not stop the rest."""

import logging
import re
from collections.abc import Iterable, Iterator

from ringfence.data.schema import AbsentColumnsError, Schema
from ringfence.errors import InputError
from ringfence.io.live.streams import NEW_FILE
from ringfence.io.parser import Batch, Parser
from ringfence.network.meters import Meter, OtherMeterError

log = logging.getLogger(__name__)

MAX_LINE = 1 << 20

_JSON_LINE = re.compile(rb'^\{\s*"', re.MULTILINE)
# How Parquet, gzip, zip, captures and UTF-16 begin.
_NOT_TEXT = (b"PAR1", b"\x1f\x8b", b"PK\3\4", b"\xd4\xc3\xb2", b"M<\xb2\xa1", b"\xa1\xb2", b"\n\r\r\n", b"\xff\xfe")
# The parser is not shown every line, so its own numbering is off.
_PLACE = re.compile(r"\b(?:[Ll]ine|(?:[Dd]ata )?[Rr]ow) [\d,]*\d")


class Records:
    """Parses the log called `name` for a model's `schema` and `meter`. Bad lines are reported, and counted in `bad`."""

    def __init__(self, name: str, schema: Schema, meter: Meter | None = None) -> None:
        self.name = name
        self.schema = schema
        self.meter = meter
        self.bad = 0
        self.is_quiet = False  # for lines whose faults were reported before a restart
        self._parser = self._new_parser()
        self._previous: Parser | None = None  # that of the file before, for a file that has no header of its own
        self._partial = b""
        self._lines = 0

    def feed(self, chunks: Iterable[bytes]) -> Iterator[Batch]:
        """The rows on the lines that `chunks` complete."""
        pending: list[bytes] = []
        for chunk in chunks:
            if chunk != NEW_FILE:
                pending.append(chunk)
                continue
            yield from self._complete(pending)
            if self._partial:
                yield from self._complete([b"\n"])
            self._parser.report()
            self._previous = self._parser if self._parser.count else self._previous
            self._parser = self._new_parser()
            self._lines = 0
            pending = []
        yield from self._complete(pending)

    def _new_parser(self) -> Parser:
        return Parser(self.name, self.schema, strict=True, meter=self.meter)

    def _complete(self, chunks: list[bytes]) -> Iterator[Batch]:
        if len(self._partial) > MAX_LINE:  # already too long: drop the rest of it as it comes
            data = b"".join(chunks)
            if b"\n" not in data:
                return
            self._skip(self._lines + 1, f"It is longer than {MAX_LINE >> 20} MB.")
            self._partial, self._lines, chunks = b"", self._lines + 1, [data.partition(b"\n")[2]]
        data = b"".join([self._partial, *chunks])
        if not self._lines and data.startswith(_NOT_TEXT):
            raise InputError(f"{self.name} is not a log in plain UTF-8 text. Use `ringfence check` on it.")
        end = data.rfind(b"\n") + 1
        data, self._partial = data[:end], data[end:]
        first = self._lines + 1
        self._lines += data.count(b"\n")
        if not data.isascii():  # one line of noise must not end the watch
            data = data.decode("utf-8-sig", "replace").encode()
        starts = [] if self._parser.count else [found.start() for found in _JSON_LINE.finditer(data)]
        if starts and 2 * len(starts) > self._lines - first:
            # JSON that is joined in the middle of a line must not be taken for CSV.
            for line in data[: starts[0]].split(b"\n")[:-1]:
                if line.strip():
                    self._skip(first, "It is not a JSON object.")
                first += 1
            self._parser = self._new_parser()
            data = data[starts[0] :]
        if data:
            yield from self._parse(data, first)

    def _parse(self, data: bytes, first: int) -> Iterator[Batch]:
        """The good rows of whole lines, numbered from `first`. Halving finds the bad ones."""
        try:
            batch = self._parser.feed(data)
        except InputError as error:
            if isinstance(error, OtherMeterError) and not self._parser.count:
                raise
            middle = data.rfind(b"\n", 0, len(data) // 2) + 1 or data.find(b"\n") + 1
            if isinstance(error, AbsentColumnsError) and not self._parser.count:
                if self._previous is None:
                    raise InputError(f"{error} A CSV or Zeek stream must start with its header.") from None
                self._parser = self._previous
                self._previous = None
                yield from self._parse(data, first)
            elif middle == len(data):
                self._skip(first, _PLACE.sub("this line", str(error).removeprefix(f"{self.name}: ")))
            else:
                yield from self._parse(data[:middle], first)
                yield from self._parse(data[middle:], first + data.count(b"\n", 0, middle))
        else:
            if batch:
                yield batch

    def _skip(self, line: int, cause: str) -> None:
        if self.is_quiet:
            return
        self.bad += 1
        log.warning(f"{self.name}, line {line}, was skipped: {cause[0].lower()}{cause[1:]}")
