"""Threads that work on short series take turns.

Such work is thousands of small array operations, and each hands Python's lock to another thread. Handing it over costs
more than the operation, so two threads would be slower than one. A thread therefore keeps its turn until it comes to
a long kernel, and only those run side by side.
"""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from ringfence._support.parallel import parallel_map

SHORT = 20_000  # points; in a longer series, the operations are long enough to run side by side

_held = threading.local()  # has the `turn`, in a thread that holds one


def map_series[Item, Result](work: Callable[[Item], Result], items: Iterable[Item], points: float) -> list[Result]:
    """As `parallel_map`, where each item is a series of about so many `points`."""
    if points > SHORT:
        return parallel_map(work, items)
    turn = threading.Lock()

    def work_in_turn(item: Item) -> Result:
        with turn:
            _held.turn = turn
            try:
                return work(item)
            finally:
                del _held.turn

    return parallel_map(work_in_turn, items)


@contextmanager
def out_of_turn() -> Iterator[None]:
    """Let another series have the turn during the block, if this thread has it."""
    turn = getattr(_held, "turn", None)
    if turn is None:
        yield
        return
    turn.release()
    try:
        yield
    finally:
        turn.acquire()
