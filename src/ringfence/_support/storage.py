"""The model file: a zip of one JSON document and the NumPy arrays that it refers to. It holds data, never code."""

import io
import json
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ringfence._support.arguments import argument
from ringfence._support.files import FilePath, atomic_write
from ringfence.errors import InputError

State = dict[str, Any]

FORMAT = "ringfence-model"
VERSION = 2
MAX_BYTES = 2 * 2**30  # unpacked
MAX_DOCUMENT_BYTES = 64 * 2**20

_TRIAL_BYTES = 1 << 16
_DOCUMENT = "model.json"
_ARRAY = "\0array"  # the key of a reference; the NUL keeps it apart from any column's name


def write(path: FilePath, state: State) -> None:
    """Store a state that holds data, in a file that only its owner may read."""
    write_private(path, packed(path, state))


def write_private(path: FilePath, content: bytes) -> None:
    with atomic_write(path) as temporary:
        if temporary.is_file():  # It is made anew, so that no one else can have opened it.
            temporary.unlink()
            temporary.touch(0o600, exist_ok=False)
        temporary.write_bytes(content)


def packed(path: FilePath, state: State) -> bytes:
    """Nested dicts and lists of JSON values and NumPy arrays, as a file. One state always gives the same bytes."""
    members: dict[str, bytes] = {}

    def refer(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray):
            raise TypeError(f"A model file cannot hold a {type(value).__name__}.")
        name = f"arrays/{len(members)}.npy"
        content = io.BytesIO()
        np.save(content, value, allow_pickle=False)
        members[name] = content.getvalue()
        return {_ARRAY: name}

    document = json.dumps({"format": FORMAT, "version": VERSION, "state": state}, default=refer).encode()
    members = {_DOCUMENT: document, **members}
    _require_size(path, len(document), sum(map(len, members.values())))
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in members.items():
            method = zipfile.ZIP_DEFLATED if _is_worth_packing(content) else zipfile.ZIP_STORED
            archive.writestr(zipfile.ZipInfo(name), content, method, compresslevel=1)
    return file.getvalue()


def _is_worth_packing(content: bytes) -> bool:
    """Measurements hardly shrink, and are the slowest to pack. A piece from the middle shows which kind this is."""
    middle = len(content) // 2
    piece = content[middle : middle + _TRIAL_BYTES]
    return len(content) < 4 * _TRIAL_BYTES or len(zlib.compress(piece, 1)) < len(piece) / 2


def read(path: FilePath, upgrade: Callable[[State, int], State] | None = None) -> State:
    """The state that `write` stored. A file that is foreign, damaged, newer or too large gives an `InputError`.

    `upgrade` is given the state and the file's version, and gives the state of the present version.
    """
    with opened(path) as file, zipfile.ZipFile(file) as archive:
        _require_size(path, archive.getinfo(_DOCUMENT).file_size, sum(info.file_size for info in archive.infolist()))
        document = _unpack(archive, _DOCUMENT)
        _require_known_version(path, json.loads(document))
        arrays = {name: _array(_unpack(archive, name)) for name in set(archive.namelist()) - {_DOCUMENT}}
        linked = json.loads(document, object_hook=lambda item: arrays[item[_ARRAY]] if _ARRAY in item else item)
        state = dict(linked["state"])
        return upgrade(state, linked["version"]) if upgrade else state


def is_stored(path: FilePath) -> bool:
    """Whether a file looks like one of ours. A pipe is not opened."""
    return Path(path).is_file() and zipfile.is_zipfile(path) and zipfile.Path(path, _DOCUMENT).exists()


@contextmanager
def opened(path: FilePath) -> Iterator[BinaryIO]:
    """A model's file, to be decoded within the block."""
    try:
        file = Path(path).open("rb")  # noqa: SIM115
    except OSError as error:
        raise InputError(f"Cannot read the model {path}: {error.strerror}.") from error
    with file, refusing_damage(path):
        yield file


@contextmanager
def refusing_damage(path: FilePath) -> Iterator[None]:
    """Whatever goes wrong while a model is decoded is a fault of the file, and is reported as one."""
    try:
        yield
    except Exception as error:
        if isinstance(error, InputError):
            raise InputError(str(error) if str(error).startswith(str(path)) else f"{path}: {error}") from error
        raise InputError(
            f"{path} is not a Ringfence model, or is damaged. Copy it again, or make one with `ringfence fit`."
        ) from error


def _require_known_version(path: FilePath, document: State) -> None:
    if document["format"] != FORMAT or document["version"] < 1:
        raise ValueError("foreign document")
    if document["version"] > VERSION:
        raise InputError(
            f"{path} has model format {document['version']}, and this Ringfence reads up to {VERSION}. "
            "Upgrade Ringfence."
        )


def _require_size(path: FilePath, document: int, total: int) -> None:
    for what, size, limit in ("description", document, MAX_DOCUMENT_BYTES), ("unpacked size", total, MAX_BYTES):
        if size > limit:
            raise InputError(
                f"{path} is too large for a model: its {what} is {size >> 20:,} MiB, and the limit is "
                f"{limit >> 20:,} MiB. Fit on fewer columns, or save it with {argument('rules_only()')}."
            )


def _unpack(archive: zipfile.ZipFile, name: str) -> bytes:
    """A member's bytes, and no more than its stated size. `zipfile` keeps to that only for these two methods."""
    info = archive.getinfo(name)
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError("unexpected compression")
    with archive.open(info) as member:
        return member.read(info.file_size)


def _array(content: bytes) -> np.ndarray:
    array = np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)
    if array.dtype.kind not in "biuf" or not array.dtype.isnative:
        raise ValueError("not an array of plain numbers")
    return array
