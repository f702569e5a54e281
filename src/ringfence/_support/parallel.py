"""Compiled kernels and the one thread pool that runs them.

Numba's own pools abort when two Python threads enter them, or do not survive a fork. Kernels that release the GIL,
on ordinary threads, do neither.
"""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache, cached_property
from typing import Any

THREADS = int(os.environ.get("NUMBA_NUM_THREADS") or os.process_cpu_count() or 1)
_worker = threading.local()

# Python takes this many steps of a kernel's inner loop in less time than Numba needs to load.
SHORT_RUN_STEPS = 1_000_000
# How many more steps may be taken uncompiled. It belongs to the process, as the pool's threads take steps too.
_plain_steps = 0


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile `function` on first use, and keep the result on disk."""
    from ringfence._support.compiler import compiled

    return compiled(function, **options)


def fast_kernel(function: Callable[..., Any]) -> Any:
    """A kernel whose sums may be reordered, and so vectorised. It keeps NaN and infinity."""
    return kernel(function, fastmath={"reassoc", "contract", "nsz", "arcp"})


class LazyKernel:
    """A kernel of arrays that does not even import Numba until it must. It may call the plain functions `helpers`."""

    def __init__(self, function: Callable[..., Any], *helpers: Callable[..., Any]) -> None:
        self._function = function
        self._helpers = helpers

    @cached_property
    def compiled(self) -> Any:
        return kernel(self._function, helpers=self._helpers)

    def plain(self, *arrays: Any) -> Any:
        """The same function, run by Python. Memory views give its own numbers, which are quicker than NumPy's."""
        return self._function(*(array.data for array in arrays))


@contextmanager
def short_run() -> Iterator[None]:
    """For a process that ends with the block: while there is little to do, each `LazyKernel` may run uncompiled."""
    global _plain_steps
    _plain_steps = SHORT_RUN_STEPS
    try:
        yield
    finally:
        _plain_steps = 0


def is_quicker_plain(steps: int) -> bool:
    """Whether to run a `LazyKernel` of so many steps uncompiled. If so, they are counted as taken."""
    global _plain_steps
    if steps >= _plain_steps or "numba" in sys.modules:
        return False
    _plain_steps -= steps
    return True


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(THREADS, "ringfence", initializer=setattr, initargs=(_worker, "busy", True))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def parallel_map[Item, Result](work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`work` on each item, results in order. Inside a worker it runs serially: waiting there could deadlock."""
    items = list(items)
    if len(items) < 2 or THREADS == 1 or hasattr(_worker, "busy"):
        return [work(item) for item in items]
    return list(_pool().map(work, items))


def map_behind[Item, Result](work: Callable[[Item], Result], items: Iterable[Item]) -> Generator[Result]:
    """`work` on each item in turn, done by another thread while this one makes the next item and uses the last result.

    >>> list(map_behind(abs, [-1, 2, -3]))
    [1, 2, 3]
    """
    with ThreadPoolExecutor(1, "ringfence-behind") as behind:
        # Ctrl-C while the thread starts would leave it unknown to the pool, and working on things that are closed.
        behind.submit(lambda: None).result()
        pending: deque[Future[Result]] = deque()
        try:
            for item in items:
                pending.append(behind.submit(copy_context().run, work, item))
                del item
                if len(pending) > 1:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            behind.shutdown(cancel_futures=True)


def map_blocks[Result](work: Callable[[slice], Result], count: int, block: int) -> list[Result]:
    """`work` on each slice of `block` rows. Blocks do not depend on the number of threads, so results do not."""
    return parallel_map(work, (slice(start, min(start + block, count)) for start in range(0, count, block)))
