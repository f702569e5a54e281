"""Parquet files and NumPy arrays."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from ringfence.data.frames import as_frame
from ringfence.data.limits import require_width
from ringfence.data.names import distinct_names
from ringfence.errors import InputError
from ringfence.io.unpacking import damaged

BATCH_CELLS = 3_000_000


def parquet_batches(path: Path) -> Iterator[tuple[pl.DataFrame, float]]:
    """Each batch, with the share of the file that it holds."""
    try:
        table = pl.scan_parquet(path.resolve(), glob=False, hive_partitioning=False)
        names = distinct_names(table.collect_schema())
        require_width(len(names))
        count = table.select(pl.len()).collect().item()
        unread = count
        for batch in table.collect_batches(chunk_size=BATCH_CELLS // max(len(names), 1)) if count else ():
            batch.columns = names
            unread -= len(batch)
            yield batch, len(batch) / count
        if unread:
            raise damaged(EOFError(f"{unread:,} of its rows are absent"))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise damaged(error) from None


def array_batches(path: Path) -> Iterator[tuple[pl.DataFrame, float]]:
    """Each batch of a .npy file, with the share of the file that it holds. A 1-D array is one column."""
    try:
        array = np.asarray(np.load(path, mmap_mode="r", allow_pickle=False))
    except Exception as error:  # NumPy lets the errors of Python's own parser through
        raise InputError(f"It is no whole array of numbers or text ({error}). Save it again with numpy.save.") from None
    if array.ndim not in (1, 2) or not array.nbytes:
        raise InputError(f"Its array has shape {array.shape}. Save one of rows by columns.")
    array = array[:, None] if array.ndim == 1 and not array.dtype.names else array
    step = max(1, 8 * BATCH_CELLS * len(array) // array.nbytes)
    for start in range(0, len(array), step):
        batch = as_frame(array[start : start + step].copy())
        yield batch, len(batch) / len(array)
