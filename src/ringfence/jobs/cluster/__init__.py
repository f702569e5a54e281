"""Running on a Dask cluster. Only `connect` imports Dask, which is an optional extra."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ringfence.errors import InputError

Client = Any  # distributed.Client

_LOOPBACK = "127.0.0.1"
# Each local worker has one thread that reads while the other computes.
_THREADS = 2


@contextmanager
def connect(address: str | None) -> Iterator[Client | None]:
    """A client of the scheduler at `address`; for "local", of a cluster that lasts as long as the block."""
    if address is None:
        yield None
        return
    try:
        import distributed
    except ImportError:
        raise InputError("A cluster needs Dask. Install it with: pip install 'ringfence[cluster]'") from None
    if address == "local":
        with _local_cluster() as cluster, distributed.Client(cluster, set_as_default=False) as client:
            yield client
        return
    try:
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {address} ({error}). Give one such as tcp://HOST:8786, or local."
        ) from None
    with client:
        yield client


def _local_cluster() -> Any:
    """Whoever can reach a worker can run code in it. So it listens on loopback, and asks for a one-time certificate."""
    from distributed import LocalCluster

    return LocalCluster(
        n_workers=max(2, (os.cpu_count() or 1) // _THREADS),
        threads_per_worker=1,
        env={"POLARS_MAX_THREADS": _THREADS, "NUMBA_NUM_THREADS": _THREADS},
        host=_LOOPBACK,
        security=True,
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": f"{_LOOPBACK}:0"},  # its health checks listen anyway
        silence_logs=logging.CRITICAL,
    )
