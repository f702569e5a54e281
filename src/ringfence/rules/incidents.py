"""Incidents as plain data, and the JSON file that holds them."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal

import msgspec

from ringfence._support.files import FilePath, atomic_write
from ringfence._support.wording import count
from ringfence.errors import InputError
from ringfence.rules.signature import Signature

type IncidentKind = Literal["surge", "source", "pair", "entity", "row"]

_FORMAT = "ringfence-incidents"
_VERSION = 1
_MAX_BYTES = 64 * 2**20


@dataclass(frozen=True)
class Block:
    """An incident as a packet filter sees it. What is empty is not tested.

    `protocols` are those of its flows, whether or not its signature `names_protocol`.
    """

    sources: tuple[str, ...]
    destinations: tuple[str, ...]
    ports: tuple[int, ...]
    protocols: tuple[str, ...]
    names_protocol: bool


@dataclass(frozen=True)
class Incident:
    """One event. `where` is its `signature` in SQL, which selects so many `rows` where so many were `expected`.

    `sources` and `targets` are the busiest few of `source_count` and `target_count`. `baseline_rows` is how many rows
    of the baseline the signature selects, at any time; None where there was no baseline.
    """

    incident: int
    kind: IncidentKind
    summary: str
    where: str
    rows: int
    expected: float
    first: datetime | None
    last: datetime | None
    sources: tuple[str, ...]
    targets: tuple[str, ...]
    source_count: int
    target_count: int
    baseline_rows: int | None
    signature: Signature
    block: Block | None
    meter: str | None = None  # the name of the tool that measured its flows


@dataclass(frozen=True)
class IncidentFile:
    """So many `rows` gave these `incidents`. `other_alerts` are flagged rows that lie in none."""

    rows: int
    muted: int
    other_alerts: int
    incidents: tuple[Incident, ...]

    def save(self, path: FilePath) -> None:
        with atomic_write(path) as temporary:
            temporary.write_bytes(self.to_json())

    def to_json(self) -> bytes:
        document = {"format": _FORMAT, "version": _VERSION, **msgspec.to_builtins(self)}
        return msgspec.json.format(msgspec.json.encode(document)) + b"\n"

    @classmethod
    def load(cls, path: FilePath) -> IncidentFile:
        try:
            with Path(path).open("rb") as file:
                document = msgspec.json.decode(file.read(_MAX_BYTES).decode("utf-8-sig"), type=dict)
            if document.get("format") != _FORMAT:
                raise ValueError("it names no such format")
            if document.get("version") != _VERSION:
                raise ValueError(f"its version is {document.get('version')}, and this Ringfence reads {_VERSION}")
            return msgspec.convert(document, cls)
        except OSError as error:
            raise InputError(f"Cannot read the incidents in {path}: {error.strerror}.") from error
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path} is not a file of incidents from `ringfence triage -o`: {error}.") from error

    def numbered(self, number: int) -> Incident:
        for incident in self.incidents:
            if incident.incident == number:
                return incident
        raise InputError(f"There is no incident {number}. The file has {count(len(self.incidents), 'incident')}.")
