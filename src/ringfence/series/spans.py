"""From the scores of points to spans."""

import numpy as np

from ringfence._support.parallel import kernel
from ringfence.series.sliding import local_tops

# A span of points, and the view that found it: its number and its window's length.
SPAN = np.dtype(
    [
        ("start", np.int64),
        ("end", np.int64),
        ("peak", np.int64),
        ("view", np.int64),
        ("window", np.int64),
        ("score", np.float64),
    ]
)
EDGE_HEIGHT = 0.5  # a span ends below this share of its peak, as the width of a peak is usually measured
SUSTAINED = 3  # beside a higher span, a span must last this many windows to be more than its shoulder


def tops(heights: np.ndarray, reach: int) -> np.ndarray:
    """The points above 0 that no other within `reach` is higher than, highest first."""
    found = local_tops(heights, reach)
    return found[np.argsort(-heights[found], kind="stable")]


def peaks(scores: np.ndarray, window: int, base: float = 0.0) -> np.ndarray:
    """The spans of one view, highest first. Each reaches out from its peak to half its height above `base`."""
    heights = np.fmax(scores - base, 0)
    highest = tops(heights, window)
    spans = np.zeros(len(highest), SPAN)
    count = _widen(heights, highest, window, np.zeros(len(heights), bool), spans)
    spans = spans[:count]
    spans["score"] = scores[spans["peak"]]
    spans["window"] = window
    return spans


@kernel
def _widen(heights: np.ndarray, tops: np.ndarray, window: int, taken: np.ndarray, spans: np.ndarray) -> int:
    """Grow each of the `tops` in turn over the points that are not yet `taken`. Gives the number of `spans` filled."""
    size = len(heights)
    count = 0
    for top in tops:
        if taken[top]:
            continue
        edge = heights[top] * EDGE_HEIGHT
        start = top
        while start > 0 and not taken[start - 1] and heights[start - 1] >= edge:
            start -= 1
        end = top + 1
        while end < size and not taken[end] and heights[end] >= edge:
            end += 1
        plateau_end = top
        while plateau_end + 1 < end and heights[plateau_end + 1] == heights[top]:
            plateau_end += 1

        touches_higher = (start > 0 and taken[start - 1]) or (end < size and taken[end])
        if not touches_higher or end - start > SUSTAINED * window:
            spans[count]["start"] = start
            spans[count]["end"] = end
            spans[count]["peak"] = (top + plateau_end) // 2
            count += 1
        for point in range(start, end):
            taken[point] = True
    return count


def distinct(candidates: np.ndarray, size: int, threshold: float, least: int) -> np.ndarray:
    """Of all views' spans, those that tell of different events: all above `threshold`, and at `least` so many."""
    taken = np.zeros(size, bool)
    chosen: list[np.void] = []
    for span in candidates[np.argsort(-candidates["score"], kind="stable")]:
        start, end, peak, _, window, score = span.item()
        is_alarm = score > threshold
        if not is_alarm and len(chosen) >= least:
            break
        margin = window // 2  # a window spreads an event this far to either side
        if taken[max(peak - margin, 0) : peak + margin + 1].any():
            continue

        # A span that runs into a higher one is cut back, and stays only if what is left is an alarm in its own right.
        clashes = start + np.flatnonzero(taken[start:end])
        if clashes.size:
            start = clashes[clashes < peak].max(initial=start - 1) + 1
            end = clashes[clashes > peak].min(initial=end)
            if not is_alarm or end - start <= SUSTAINED * window:
                continue
            span["start"] = start
            span["end"] = end
        taken[max(start - margin, 0) : end + margin] = True
        chosen.append(span)
    return np.array(chosen, SPAN)
