"""From a path to open streams: standard input, archives and compression."""

import bz2
import gzip
import io
import logging
import lzma
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from compression import zstd
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

from ringfence._support.wording import count, first_few
from ringfence.data.limits import MAX_NESTING
from ringfence.data.numbers import CellError
from ringfence.errors import InputError

log = logging.getLogger(__name__)

STANDARD_INPUT = Path("-")
_NO_TABLES = (".md", ".rst", ".html", ".pdf", ".png", ".jpg", ".svg", ".fence", ".py", ".sh", ".crc", ".md5", ".ini")
_MARKERS = ("_SUCCESS", "_METADATA", "_COMMON_METADATA", "THUMBS.DB")
# pcap in microseconds, in nanoseconds and modified, in either byte order; and pcapng.
_CAPTURES = {n.to_bytes(4, end) for n in (0xA1B2C3D4, 0xA1B23C4D, 0xA1B2CD34, 0x0A0D0D0A) for end in ("big", "little")}


class Opened(NamedTuple):
    """One unpacked file. `head`, its first bytes, has been read from `stream`. `path` is set if it lies on disk."""

    name: str
    head: bytes
    stream: IO[bytes]
    path: Path | None

    @property
    def is_capture(self) -> bool:
        return self.head[:4] in _CAPTURES

    def from_start(self) -> IO[bytes]:
        return io.BufferedReader(_Rejoined(self.head, self.stream))


class _Rejoined(io.RawIOBase):
    """Pipes cannot seek back."""

    def __init__(self, head: bytes, rest: IO[bytes]) -> None:
        self.head = io.BytesIO(head)
        self.rest = rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self.head.readinto(buffer) or self.rest.readinto(buffer)  # type: ignore[attr-defined]


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Puts the file's name before whatever is wrong with it."""
    try:
        yield
    except InputError as error:
        if str(error).startswith((f"{name}:", f"{name}/", f"{name} ")):
            raise
        kind = InputError if isinstance(error, CellError) else type(error)
        raise kind(f"{name}: {error}") from None
    except RecursionError:
        raise InputError(f"{name}: Its values are nested hundreds of levels deep. Flatten them.") from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile) as error:
        cause = getattr(error, "strerror", None)
        raise InputError(f"{name}: {cause}." if cause else f"{name}: {damaged(error)}") from None


def damaged(error: BaseException) -> InputError:
    cause = str(error).partition("\n")[0][:200]
    return InputError(f"It is damaged or cut short ({cause}). Copy or export it again.")


def is_hidden(path: Path) -> bool:
    """Whether a file is one that a system or an editor keeps beside a user's own."""
    return any(part.startswith((".", "~$", "__MACOSX")) for part in path.parts) or path.name.upper() in _MARKERS


def may_be_table(path: Path) -> bool:
    """Whether a file in a folder or an archive is worth opening, by its name. A `license.csv` is."""
    is_about = path.stem.upper() in ("README", "LICENSE") and path.suffix.lower() in ("", ".txt")
    return not (is_hidden(path) or is_about or path.suffix.lower() in _NO_TABLES)


def note_unread(place: str, names: list[str], why: str) -> None:
    """Tells the user which files in a folder or an archive were passed over."""
    if names:
        log.warning("%s: %s not read, %s: %s.", place, count(len(names), "file"), why, first_few(names, 5))


@contextmanager
def open_file(path: Path) -> Iterator[Opened]:
    if path == STANDARD_INPUT:
        yield _opened("standard input", sys.stdin.buffer)
    else:
        with naming(str(path)), path.open("rb") as stream:
            yield _opened(str(path), stream, path if path.is_file() else None)


def _opened(name: str, stream: IO[bytes], path: Path | None = None) -> Opened:
    return Opened(name, stream.read(4096), stream, path)


def holds_captures(path: Path) -> bool:
    """Whether a file on disk is a capture, or unpacks to nothing else, whatever its name says."""
    if path == STANDARD_INPUT or not path.is_file():
        return False
    with open_file(path) as packed:
        return all(file.is_capture for file in unpack(packed))


@contextmanager
def on_disk(file: Opened) -> Iterator[Path]:
    """A path for the formats that are not read from front to back."""
    if file.path:
        yield file.path
        return
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "copy")
        with path.open("wb") as copy:
            shutil.copyfileobj(file.from_start(), copy)
        yield path


def unpack(file: Opened, depth: int = 0) -> Iterator[Opened]:
    """The files inside `file`, by its first bytes and not its name; or itself, if it is no archive."""
    if depth > MAX_NESTING:
        raise InputError(f"It is packed more than {MAX_NESTING} times over. Unpack it.")
    if file.head.startswith(b"PK\3\4"):
        with on_disk(file) as path:
            yield from _members(file._replace(path=path), depth)
    elif stream := _decompressed(file):
        yield from unpack(_opened(file.name, stream), depth + 1)
    else:
        yield file


def _decompressed(file: Opened) -> Any:
    if file.head.startswith(b"\x1f\x8b"):
        return gzip.open(file.from_start())
    if file.head.startswith(b"BZh") and file.head[4:10] == b"1AY&SY":
        return bz2.open(file.from_start())
    if file.head.startswith(b"\xfd7zXZ"):
        return lzma.open(file.from_start())
    if file.head.startswith(b"\x28\xb5\x2f\xfd"):
        return zstd.open(file.from_start())
    return None


def _members(file: Opened, depth: int) -> Iterator[Opened]:
    try:
        with zipfile.ZipFile(str(file.path)) as archive:
            if "[Content_Types].xml" in archive.namelist() or "mimetype" in archive.namelist():  # a workbook
                yield file
                return
            names = [name for name in sorted(archive.namelist()) if not (name.endswith("/") or is_hidden(Path(name)))]
            note_unread(file.name, [name for name in names if not may_be_table(Path(name))], "as no table")
            for name in names:
                if may_be_table(Path(name)):
                    with archive.open(name) as stream:
                        yield from unpack(_opened(f"{file.name}/{name}", stream), depth + 1)
    except (RuntimeError, UnicodeError) as error:  # a password, or a method that Python lacks
        raise InputError(f"It cannot be unpacked here ({error}). Unpack it first.") from None
