"""Whether a channel has a shape for windows to compare, or is only noise."""

import numpy as np
from scipy import fft

from ringfence.series.quantiles import quantiles

EXTREME = 0.001  # this share of the values at either end is pulled in, so that two spikes make no pattern
LEAST_LIKENESS = 0.25  # the correlation of a channel with itself at some lag; sparse counts reach 0.2 by chance
CHANCE_LIKENESS = 5  # over the root of the length: in a short series, noise reaches this
LEAST_REBOUND = 0.6  # of the highest likeness; noise that moves slowly comes back by less
LEAST_REPEATS = 4  # a lag must fit so many times into the series


def has_shape(values: np.ndarray) -> bool:
    """Whether a channel comes round again, or moves in smooth strokes. In noise, a window is odd only by chance."""
    values = np.where(np.isfinite(values), values, np.nan)
    count = int(np.isfinite(values).sum())
    if count < 2 * LEAST_REPEATS:
        return False
    least = max(LEAST_LIKENESS, CHANCE_LIKENESS / np.sqrt(count))
    likeness = _likeness(values)
    rebound = (likeness - np.minimum.accumulate(likeness)).max()
    comes_round = likeness.max() > least and rebound > LEAST_REBOUND * likeness.max()
    return bool(comes_round or _likeness(np.diff(values)).max() > least)


def _likeness(values: np.ndarray) -> np.ndarray:
    """The correlation of a channel with itself at each lag from 1."""
    is_known = np.isfinite(values)
    low, high = quantiles(values[is_known], [EXTREME, 1 - EXTREME]) if is_known.any() else (0, 0)
    if low == high:
        return np.zeros(1)
    scaled = (values.clip(low, high) - low) / (high - low)
    centred = np.where(is_known, scaled - scaled[is_known].mean(), 0)
    longest = len(values) // LEAST_REPEATS
    size = fft.next_fast_len(len(values) + longest, real=True)
    products = fft.irfft(abs(fft.rfft(centred, size)) ** 2, size)
    return products[1 : longest + 1] / products[0]
