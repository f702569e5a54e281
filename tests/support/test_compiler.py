"""The cache of compiled kernels only saves time, so no state of it may stop a kernel."""

import importlib
import resource
import sys

import numba
import pytest

KERNELS = """
from ringfence._support.parallel import kernel

@kernel
def doubled(number):
    if number < 0:
        raise ValueError("negative")
    return 2 * number

@kernel
def quadrupled(number):
    return doubled(doubled(number))
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Imports the kernels afresh, as a new process would."""
    (tmp_path / "kernels.py").write_text(KERNELS)
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.syspath_prepend(tmp_path)
    yield lambda: importlib.reload(importlib.import_module("kernels"))
    sys.modules.pop("kernels")


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_cache_is_written_anew(load, tmp_path, suffix):
    assert load().quadrupled(1) == 4
    (file,) = tmp_path.glob(f"cache/*/*.{suffix}")
    file.write_bytes(file.read_bytes()[:20])
    assert load().quadrupled(2) == 8
    assert file.stat().st_size > 20


def test_a_full_cache_stops_nothing(load):
    kernels, limits = load(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10, limits[1]))
    try:
        result = kernels.quadrupled(3)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert result == 12


def test_no_folder_for_the_cache_stops_nothing(load, tmp_path, monkeypatch):
    for name in "cache", "__pycache__", "home":  # No folder can be made where a file is, even by root.
        (tmp_path / name).touch()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    assert load().quadrupled(4) == 16


def test_a_kernel_s_own_error_gets_through(load):
    with pytest.raises(ValueError, match="negative"):
        load().doubled(-1)
