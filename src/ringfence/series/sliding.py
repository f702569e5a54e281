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


def covering_means(scores: np.ndarray, window: int) -> tuple[np.ndarray, np.ndarray]:
    """For each point, the mean score of the windows that hold it (NaN if none has a score), and their number."""
    return _covering_means(np.array(scores, float), window)


@kernel
def _covering_means(scores: np.ndarray, window: int) -> tuple[np.ndarray, np.ndarray]:
    margin = window - 1  # the points at either end have fewer windows, which is as if some had no score
    known_scores = np.zeros(len(scores) + 2 * margin)
    is_scored = np.zeros(len(scores) + 2 * margin)
    for start in range(len(scores)):
        if np.isfinite(scores[start]):
            known_scores[margin + start] = scores[start]
            is_scored[margin + start] = 1
    means = np.empty(len(scores) + margin)
    counts = np.empty(len(scores) + margin)
    # A bare constant would have Numba compile `_slide` anew for it.
    _slide(np.int64(SUM), known_scores, window, means)
    _slide(np.int64(SUM), is_scored, window, counts)
    for point in range(len(means)):
        means[point] /= counts[point]
    return means, counts


@kernel
def local_tops(heights: np.ndarray, reach: int) -> np.ndarray:
    """The points above 0 that no other within `reach` is higher than."""
    size = len(heights)
    with_margins = np.zeros(size + 2 * reach)
    for point in range(size):
        with_margins[reach + point] = heights[point]
    highest_nearby = np.empty(size)
    _slide(np.int64(HIGHEST), with_margins, 2 * reach + 1, highest_nearby)
    found = np.empty(size, np.int64)
    count = 0
    for point in range(size):
        if heights[point] > 0 and heights[point] == highest_nearby[point]:
            found[count] = point
            count += 1
    return found[:count]


@kernel
def moments(values: np.ndarray, window: int) -> tuple[np.ndarray, np.ndarray]:
    """Each window's mean less its first point, and its norm about the mean. An offset changes neither."""
    count = len(values) - window + 1
    leads = np.empty(count)
    norms = np.empty(count)
    end_totals = np.empty(window)  # from each point of a block to its end
    end_squares = np.empty(window)
    for block in range(0, count, window):
        anchor = values[block + window - 1]  # a point of every window that starts in the block
        total = squares = 0.0
        for place in range(window - 1, -1, -1):
            total += values[block + place] - anchor
            squares += (values[block + place] - anchor) ** 2
            end_totals[place] = total
            end_squares[place] = squares

        total = squares = 0.0  # of the window's points in the next block; the anchor adds nothing
        for start in range(block, min(block + window, count)):
            total += values[start + window - 1] - anchor
            squares += (values[start + window - 1] - anchor) ** 2
            whole_total = end_totals[start - block] + total
            whole_squares = end_squares[start - block] + squares
            leads[start] = whole_total / window - (values[start] - anchor)
            norms[start] = np.sqrt(max(whole_squares - whole_total**2 / window, 0.0))
    return leads, norms
