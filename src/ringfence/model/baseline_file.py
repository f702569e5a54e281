"""The baseline: all of a model that is data, in a file beside it that only its owner may read.

The model names its baseline by the SHA-256 of that file, so another fit's baseline is never taken for it.
"""

import hashlib
import logging
from dataclasses import dataclass
from pathlib import Path

from ringfence._support import storage
from ringfence._support.files import FilePath, atomic_write

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Absent:
    """A baseline that a model names by its `digest`, and `why` it could not be had."""

    digest: str
    why: str


def baseline_path(model: FilePath) -> Path:
    """
    >>> baseline_path("web.fence").name
    'web.fence.baseline'
    """
    path = Path(model)
    # A link such as current.fence leads to a model, and the baseline lies beside that.
    return Path(f"{path.resolve() if path.is_symlink() else path}.baseline")


def write_both(path: FilePath, state: storage.State, baseline: storage.State | Absent | None) -> None:
    """Store a model and its baseline. Neither replaces an earlier file until both are written."""
    if isinstance(baseline, dict) and Path(path).exists() and not Path(path).is_file():
        log.warning(f"{path} is no ordinary file, so the model goes there without a baseline.")
        baseline = None
    with atomic_write(path) as temporary:
        if not isinstance(baseline, dict):
            temporary.write_bytes(storage.packed(path, state | {"baseline": baseline and baseline.digest}))
            return
        content = storage.packed(baseline_path(path), {"kind": "baseline", **baseline})
        temporary.write_bytes(storage.packed(path, state | {"baseline": hashlib.sha256(content).hexdigest()}))
        storage.write_private(baseline_path(path), content)


def read_beside(model: FilePath, digest: str) -> storage.State | Absent:
    """The baseline of the model at this path, or why it is absent. The rules work without it."""
    path = baseline_path(model)
    try:
        with path.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != digest:
                return Absent(digest, f"{path} is damaged, or belongs to another fit")
    except FileNotFoundError:
        return Absent(digest, f"{path} is not there")
    except OSError as error:
        return Absent(digest, f"{path} cannot be read: {error.strerror}")
    return storage.read(path)
