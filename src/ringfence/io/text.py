"""An open file as blocks of whole rows, in UTF-8."""

import codecs
from collections.abc import Iterator
from itertools import chain
from typing import IO

from ringfence.data.limits import MAX_LINE_BYTES
from ringfence.errors import InputError

BLOCK_BYTES = MAX_LINE_BYTES
# What spreadsheets and shells save. Given all that it knows, chardet reads a few Western signs as Thai or Hebrew.
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp932", "cp949", "gb18030", "big5"),
)


def utf8_chunks(stream: IO[bytes]) -> Iterator[bytes]:
    """A file's text, cut anywhere between two characters."""
    return _in_utf8(iter(lambda: stream.read(BLOCK_BYTES) + stream.readline(1 << 16), b""))


def text_blocks(chunks: Iterator[bytes]) -> Iterator[tuple[bytes, bool]]:
    """Runs of whole rows, each with whether it is the last."""
    block = next(chunks, b"")
    for more in chunks:
        end = _end_of_rows(block)
        if not end and len(block) > MAX_LINE_BYTES:
            raise InputError(f"A line is longer than the limit of {MAX_LINE_BYTES >> 20} MB. Put each row on a line.")
        yield block[:end], False
        block = block[end:] + more
    yield block, True


def _in_utf8(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """ASCII needs no decoding, and says nothing about the encoding. So that is named where ASCII first ends."""
    for chunk in chunks:
        has_nul = b"\0" in chunk[:4096]  # as UTF-16 has, and most of what is no text
        if chunk.isascii() and not has_nul:
            yield chunk
            continue
        import chardet

        first, *lines = [chunk] if has_nul else chunk.splitlines()
        sample = b"\n".join([first, *(line for line in lines if not line.isascii())])
        if not (encoding := chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"]):
            raise InputError("It is not a table or a capture. Save it as CSV, Parquet, JSON Lines, xlsx or .npy.")
        try:
            yield from (text.encode() for text in codecs.iterdecode(chain([chunk], chunks), encoding))
        except UnicodeError:
            raise InputError(f"Its text is {encoding} only in part, or is cut short. Save it as UTF-8.") from None


def _end_of_rows(block: bytes) -> int:
    """Just after the last line end that is outside quotes, or if a stray quote hides them all, the very last."""
    line_end = b"\n" if b"\n" in block else b"\r"
    end = last = block.rfind(line_end) + 1
    quotes = block.count(b'"', 0, end) if b'"' in block else 0
    while quotes % 2 and last - end < 1 << 20:
        start = block.rfind(line_end, 0, end - 1) + 1
        quotes -= block.count(b'"', start, end)
        end = start
    return last if quotes % 2 else end
