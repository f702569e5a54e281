"""JSON that is not one object a line, turned into lines: a list of records, or an object around them."""

import json
import re
from collections.abc import Iterator
from itertools import batched, chain

from ringfence.data.limits import MAX_JSON_OBJECT_BYTES, MAX_LINE_BYTES
from ringfence.data.schema import Schema
from ringfence.errors import InputError
from ringfence.io.json_answers import records_in
from ringfence.io.json_lines import flat_record
from ringfence.io.pieces import Source

_START = re.compile(rb'\s*(\[\s*[{\[\]]|\{\s*["}])')
_LINE_AFTER_LINE = re.compile(rb"\s*\{[^\r\n]*\}[ \t]*[\r\n]\s*\S")
_BETWEEN = re.compile(r"[\s,\[\]]*")
_RECORDS_A_BLOCK = 100_000
_DECODER = json.JSONDecoder()


def is_document(start: bytes) -> bool:
    """Whether text that starts so is JSON, but not JSON Lines."""
    return bool(_START.match(start)) and not _LINE_AFTER_LINE.match(start)


def as_json_lines(chunks: Iterator[bytes], source: Source, schema: Schema | None) -> Iterator[bytes]:
    """Blocks of JSON Lines. A list is streamed, but an object around the records is read whole."""
    text = next(chunks).decode()
    if text.lstrip().startswith("["):
        yield from _listed(chain([text], map(bytes.decode, chunks)), must_close=True)
        return
    while len(text) <= MAX_JSON_OBJECT_BYTES and (chunk := next(chunks, None)) is not None:
        text += chunk.decode()
    try:
        value, end = _DECODER.raw_decode(text, len(text) - len(text.lstrip()))
    except ValueError as error:
        if len(text) <= MAX_JSON_OBJECT_BYTES:
            raise _invalid(error, 0) from None
        raise InputError(
            f"It is one JSON object of more than the limit of {MAX_JSON_OBJECT_BYTES >> 20} MB. "
            "Put each record on a line, as `jq -c '.KEY[]'` does for those under KEY."
        ) from None
    is_record = schema is not None and schema.by_column(list(flat_record(value)))
    if text[end:].strip() or is_record or (records := records_in(value, source)) is None:
        yield from _listed(chain([text], map(bytes.decode, chunks)), must_close=False)
        return
    for block in batched(records, _RECORDS_A_BLOCK, strict=False):
        yield "".join(f"{json.dumps(record)}\n" for record in block).encode()


def _listed(chunks: Iterator[str], must_close: bool) -> Iterator[bytes]:
    """The objects that follow each other in the text, each on a line."""
    text = ""
    lines = 0
    ending = ""
    problem: ValueError | None = None
    for chunk in chunks:
        if problem and len(text) > MAX_LINE_BYTES:  # No record is so long, so more text would not mend it.
            break
        text += chunk
        ending = chunk.rstrip()[-1:] or ending
        records, rest, problem = _leading_records(text, lines)
        yield "\0".join(records).replace("\n", " ").replace("\r", " ").replace("\0", "\n").encode() + b"\n"
        lines += text.count("\n", 0, rest)
        text = text[rest:]
    if problem:
        raise problem
    if must_close and ending != "]":
        raise InputError("Its JSON list is not closed, as if it was cut short. Copy or export it again.")


def _leading_records(text: str, lines: int) -> tuple[list[str], int, InputError | None]:
    """The whole objects at the start of `text`, where the rest begins, and what is wrong with the rest so far."""
    records: list[str] = []
    end = 0
    while (start := _BETWEEN.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        try:
            value, end = _DECODER.raw_decode(text, start)
        except ValueError as error:
            return records, start, _invalid(error, lines)
        if not isinstance(value, dict):
            raise InputError("Its JSON list holds something other than objects. Write an object for each row.")
        records.append(text[start:end])
    return records, len(text), None


def _invalid(error: ValueError, lines: int) -> InputError:
    if isinstance(error, json.JSONDecodeError):
        return InputError(
            f"Line {lines + error.lineno} is not valid JSON ({error.msg}). Correct it, or export it again."
        )
    return InputError(f"It is not valid JSON ({error}). Correct it, or export it again.")
