"""Stretches of consecutive numbers, such as ports or hours."""

import numpy as np


def runs(flags: np.ndarray) -> list[tuple[int, int]]:
    """The first and last index of each run of true flags.

    >>> runs(np.array([True, False, True, True]))
    [(0, 0), (2, 3)]
    """
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    return [(start, stop - 1) for start, stop in zip(edges[::2], edges[1::2], strict=True)]
