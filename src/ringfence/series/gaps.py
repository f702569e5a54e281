"""Gaps in a series, of which the short ones are bridged, and the breaks between series, which never are."""

from collections.abc import Sequence

import numpy as np

from ringfence._support.parallel import kernel

BREAK = np.inf  # stands between joined series: no window holds it, and no gap is bridged across it
ALWAYS_BRIDGED = 2  # points; a reading or two that were dropped should not cost even a short window its score
BRIDGED_SHARE = 1 / 8  # of a window; a longer straight line would itself look unusual


def join(series: Sequence[np.ndarray]) -> np.ndarray:
    """Several series of points by channels as one, with a `BREAK` between them."""
    between = np.full((1, series[0].shape[1]), BREAK)
    parts = [series[0]]
    for values in series[1:]:
        parts += [between, values]
    return np.concatenate(parts)


def joined_starts(lengths: Sequence[int]) -> np.ndarray:
    """Where `join` puts the first point of each series of these lengths."""
    return np.cumsum([0, *(length + 1 for length in lengths[:-1])])


def bridge(values: np.ndarray, window: int) -> np.ndarray:
    """One channel with lines drawn across its short gaps. NaN marks the long ones, and the breaks."""
    bridged = np.array(values, float)
    _draw_lines(bridged, max(ALWAYS_BRIDGED, int(window * BRIDGED_SHARE)))
    return bridged


@kernel
def _draw_lines(values: np.ndarray, longest: int) -> None:
    """Fill each gap of at most `longest` points. A break becomes NaN, and so does any line that ends on it."""
    before = -1  # the last point that was not missing
    for after in range(len(values)):
        if np.isnan(values[after]):
            continue
        if values[after] == BREAK:
            values[after] = np.nan
        if before >= 0 and after - before - 1 <= longest:
            for point in range(before + 1, after):
                rise = values[after] - values[before]
                values[point] = values[before] + rise * (point - before) / (after - before)
        before = after
