"""A log that grows, is rotated, and is taken up again after a restart."""

import logging
import os
import time
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import msgspec

from ringfence._support.files import atomic_write
from ringfence.errors import InputError
from ringfence.io.live.streams import CHUNK, NEW_FILE

log = logging.getLogger(__name__)

_POLL = 0.01  # seconds between looks at a log that has nothing new
_TAIL = 1024  # bytes by which a file is known again


@dataclass(frozen=True)
class Position:
    """So many bytes of the file with this `inode` have been dealt with. `checksum` is that of the last of them."""

    inode: int
    offset: int
    checksum: int

    @classmethod
    def load(cls, path: Path) -> Position | None:
        try:
            return msgspec.json.decode(path.read_bytes(), type=cls)
        except FileNotFoundError:
            return None
        except (OSError, ValueError) as error:
            log.warning(f"The position in {path} cannot be read ({error}), so the log is taken from its start.")
            return None

    def save(self, path: Path) -> None:
        """A watch that cannot remember its place still watches."""
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with atomic_write(path) as temporary:
                temporary.write_bytes(msgspec.json.encode(self))
        except OSError, InputError:
            log.warning(f"Cannot write {path}, so after a restart the log's alerts will come again.")

    def is_in(self, path: Path) -> bool:
        try:
            if path.stat().st_ino != self.inode or self.offset <= 0:
                return False
            with path.open("rb") as file:
                file.seek(start := max(self.offset - _TAIL, 0))
                return zlib.crc32(file.read(self.offset - start)) == self.checksum
        except OSError:
            return False


class Chunk(bytes):
    """Bytes of a log, and the `position` after them. Those that are `old` were dealt with before the restart."""

    position: Position
    old: bool


def follow(path: Path, stopped: Callable[[], bool], resume: Position | None = None) -> Iterator[bytes]:
    """A file from its start and as it grows; then the same again whenever it is replaced or truncated.

    What lies before `resume` comes too, marked as old, since it has the header and counts towards what follows.
    """
    while not (path.exists() or stopped()):
        time.sleep(10 * _POLL)
    # The log may have been rotated since, and then its old file comes first.
    files = [path, *path.parent.iterdir()] if resume else []
    known = next((file for file in files if resume and resume.is_in(file)), None)
    if resume and not known:
        log.warning(f"{path} is not the file that was last watched, so it is taken from its start.")
    current = None if stopped() else _Reader(known or path, resume.offset if resume and known else 0)
    previous: _Reader | None = None
    try:
        while current and not stopped():
            is_replaced = current.is_replaced_at(path)  # asked before reading, so that the old file's end is not missed
            is_truncated = current.is_truncated()
            if not is_truncated and (chunk := current.read()):
                yield chunk
            elif is_truncated or is_replaced:
                yield NEW_FILE
                if is_replaced:
                    previous, current = current, previous
                if current:
                    current.file.close()
                current = _Reader(path)
            # A writer may go on with the old file for a while. Its lines are let in between those of the new one.
            elif previous and current.is_between_lines and (late := previous.whole_lines()):
                yield late
            else:
                time.sleep(_POLL)
    finally:
        for reader in filter(None, [current, previous]):
            reader.file.close()


class _Reader:
    def __init__(self, path: Path, old_bytes: int = 0) -> None:
        self.file: BinaryIO = path.open("rb", buffering=0)
        self._status = os.fstat(self.file.fileno())
        self._old_bytes = old_bytes
        self._tail = b""

    @property
    def is_between_lines(self) -> bool:
        return self._tail.endswith(b"\n")

    def read(self) -> Chunk:
        old_bytes_left = max(self._old_bytes - self.file.tell(), 0)
        chunk = Chunk(self.file.read(min(old_bytes_left, CHUNK) or CHUNK))
        self._tail = (self._tail + chunk[-_TAIL:])[-_TAIL:]
        chunk.position = Position(self._status.st_ino, self.file.tell(), zlib.crc32(self._tail))
        chunk.old = old_bytes_left > 0
        return chunk

    def whole_lines(self) -> bytes:
        data = self.file.read(CHUNK)
        end = data.rfind(b"\n") + 1
        self.file.seek(end - len(data), os.SEEK_CUR)
        return data[:end]

    def is_truncated(self) -> bool:
        """A log that was truncated may already have grown past our place, so its length alone does not tell."""
        self.file.seek(-len(self._tail), os.SEEK_CUR)
        return self.file.read(len(self._tail)) != self._tail

    def is_replaced_at(self, path: Path) -> bool:
        """A new file counts once it is written to. Until then, the writer may not have let go of the old one."""
        try:
            status = path.stat()
        except FileNotFoundError:
            return False
        return status.st_size > 0 and not os.path.samestat(status, self._status)
