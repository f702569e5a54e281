"""The named features of a window."""

from collections.abc import Callable

import numpy as np

from ringfence.series.gaps import bridge
from ringfence.series.sliding import sliding_mean, sliding_range

SECOND_DIFFERENCE = 3  # the points that it takes; a shorter window has no roughness


def _roughness(values: np.ndarray, window: int) -> np.ndarray:
    """The root mean square of the second differences."""
    differences_per_window = window - SECOND_DIFFERENCE + 1
    return np.sqrt(sliding_mean(np.diff(values, 2) ** 2, differences_per_window))


FEATURES: dict[str, Callable[[np.ndarray, int], np.ndarray]] = {
    "level": sliding_mean,
    "range": sliding_range,
    "roughness": _roughness,
}


def measure(name: str, values: np.ndarray, window: int) -> np.ndarray:
    """A feature of each window of one channel; NaN for a window with a long gap."""
    return FEATURES[name](bridge(values, window), window)


def extremes(name: str, values: np.ndarray, window: int) -> tuple[float, float] | None:
    """The lowest and the highest that a feature is in one channel, if any window has it."""
    if window > len(values) or (name == "roughness" and window < SECOND_DIFFERENCE):
        return None
    feature = measure(name, values, window)
    feature = feature[np.isfinite(feature)]
    if not len(feature):
        return None
    return float(feature.min()), float(feature.max())
