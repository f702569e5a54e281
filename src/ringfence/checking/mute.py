"""Exceptions that a person has made: rows that are known, and raise no alert until a date."""

import logging
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import polars as pl

from ringfence._support.files import FilePath
from ringfence.errors import InputError

if TYPE_CHECKING:
    from ringfence.data.where import Inputs, Where

log = logging.getLogger(__name__)

_MAX_BYTES = 2**20


class _Entry(msgspec.Struct, forbid_unknown_fields=True):
    where: str
    note: str
    until: date | None = None


class _File(msgspec.Struct, forbid_unknown_fields=True):
    mute: list[_Entry] = []


@dataclass(frozen=True)
class Mute:
    """Rows that meet `where` are muted, through the day `until` if there is one."""

    where: Where
    note: str
    until: date | None

    @property
    def has_expired(self) -> bool:
        return self.until is not None and self.until < date.today()


@dataclass(frozen=True)
class Mutes:
    """The entries of a mute file. Each is asked for its date whenever it is used, as a watch may run for months."""

    entries: tuple[Mute, ...] = ()

    @classmethod
    def load(cls, path: FilePath | None) -> Mutes:
        """From TOML with a `[[mute]]` table for each entry. With no path, nothing is muted."""
        if path is None:
            return cls()
        from ringfence.data.where import Where

        mutes = tuple(
            Mute(Where(entry.where, f"Entry {number} of {path}"), entry.note, entry.until)
            for number, entry in enumerate(_entries(path), 1)
        )
        for mute in mutes:
            if mute.has_expired:
                log.warning(f"The mute {mute.note!r} ended on {mute.until}, so its rows count again.")
        return cls(mutes)

    def notes(self, rows: pl.DataFrame) -> pl.Series:
        """For each row, the note of the first entry that mutes it; null if none does."""
        notes = pl.repeat(None, rows.height, dtype=pl.String, eager=True).alias("muted")
        known: Inputs = {}
        for mute in reversed(self.entries):
            if not mute.has_expired and (is_muted := mute.where.holds(rows, known)).any():
                notes = notes.set(pl.Series(is_muted), mute.note)
        return notes


def _entries(path: FilePath) -> list[_Entry]:
    try:
        with Path(path).open("rb") as file:
            content = file.read(_MAX_BYTES + 1)
        if len(content) > _MAX_BYTES:
            raise ValueError(f"it is larger than {_MAX_BYTES >> 20} MiB")
        return msgspec.toml.decode(content.decode("utf-8-sig"), type=_File, strict=False).mute
    except OSError as error:
        raise InputError(f"Cannot read the mute file {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is not a mute file: {error}. It is TOML in UTF-8, and each entry has the lines [[mute]], "
            """where = "port = 22", note = "why" and, if it is to end, until = 2030-01-31."""
        ) from error
