"""Statistics of every window of a series, in linear time.

Running sums would let one spike of 1e9 spoil every later window. Here the series is cut into blocks as long as a
window, so that each window is the end of one block and the start of the next, and is summed from its own points only.
"""

import numpy as np

from ringfence._support.parallel import kernel

SUM, HIGHEST, LOWEST = range(3)


def sliding(operation: int, values: np.ndarray, window: int) -> np.ndarray:
    """The `SUM`, the `HIGHEST` or the `LOWEST` of each window; NaN for one that holds NaN."""
    results = np.empty(max(len(values) - window + 1, 0))
    _slide(operation, np.array(values, float), window, results)
    return results


@kernel
def _combine(operation: int, first: float, second: float) -> float:
    if operation == SUM:
        return first + second
    if operation == HIGHEST:
        return first if first > second or np.isnan(first) else second
    return first if first < second or np.isnan(first) else second


@kernel
def _slide(operation: int, values: np.ndarray, window: int, results: np.ndarray) -> None:
    count = len(results)
    nothing = 0.0 if operation == SUM else -np.inf if operation == HIGHEST else np.inf
    for block in range(0, count, window):
        running = nothing
        for point in range(block + window - 1, block - 1, -1):
            running = _combine(operation, running, values[point])
            if point < count:
                results[point] = running
        running = nothing
        for start in range(block + 1, min(block + window, count)):
            running = _combine(operation, running, values[start + window - 1])
            results[start] = _combine(operation, results[start], running)


def padded(values: np.ndarray, before: int, after: int) -> np.ndarray:
    """The values between so many zeros. `np.pad` takes many times as long on a short series."""
    longer = np.zeros(before + len(values) + after)
    longer[before : before + len(values)] = values
    return longer


def sliding_sum(values: np.ndarray, window: int) -> np.ndarray:
    return sliding(SUM, values, window)


def sliding_mean(values: np.ndarray, window: int) -> np.ndarray:
    return sliding_sum(values, window) / window


def sliding_range(values: np.ndarray, window: int) -> np.ndarray:
    return sliding(HIGHEST, values, window) - sliding(LOWEST, values, window)


def sliding_all(holds: np.ndarray, window: int) -> np.ndarray:
    """Whether something holds for every point of each window."""
    return sliding(LOWEST, holds, window) > 0


def moments(values: np.ndarray, window: int) -> tuple[np.ndarray, np.ndarray]:
    """Each window's mean less its first point, and its norm about the mean. An offset changes neither."""
    count = len(values) - window + 1
    blocks = _blocks(values, window)
    anchor = blocks[:-1, -1:]  # a point of every window that starts in the block
    ends = blocks[:-1] - anchor
    starts = blocks[1:] - anchor
    total = _join(np.add, ends, starts)[:count]
    squares = _join(np.add, ends**2, starts**2)[:count]
    first_points = ends.ravel()[:count]
    squares_about_mean = np.maximum(squares - total**2 / window, 0)
    return total / window - first_points, np.sqrt(squares_about_mean)


def _blocks(values: np.ndarray, window: int) -> np.ndarray:
    """The values in rows of `window`, filled up with at least one zero."""
    return padded(values, 0, window - len(values) % window).reshape(-1, window)


def _join(operation: np.ufunc, ends: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """For each point of `ends`, `operation` from it to its row's end, and over `starts` up to the same place."""
    joined = np.empty(ends.shape)
    operation.accumulate(ends[:, ::-1], axis=1, out=joined[:, ::-1])
    in_next_block = operation.accumulate(starts[:, :-1], axis=1)
    operation(joined[:, 1:], in_next_block, out=joined[:, 1:])
    return joined.ravel()
