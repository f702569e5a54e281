"""What a series is compared with."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ringfence.series.features import measure
from ringfence.series.gaps import BREAK
from ringfence.series.quantiles import quantile, quantiles

PARTS = 8  # a window must be like two of these to be normal, so an anomaly and its one twin do not excuse each other
SPREAD_QUANTILES = (0.01, 0.99)  # they leave a channel's spikes out of its spread
USUAL_QUANTILE = 0.75  # a feature's usual size; the median would be 0 for a channel that mostly rests


@dataclass(frozen=True)
class Reference:
    """What is taken as normal: the training series joined, or the series itself."""

    values: np.ndarray  # points by channels
    clean: bool  # False for the series itself, which may hold anomalies
    symbols: tuple[str, ...] | None = None
    _usual_sizes: dict[tuple[str, int, int], float] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def breaks(self) -> np.ndarray:
        """The points that stand between its series."""
        return np.flatnonzero(self.values[:, 0] == BREAK)

    @property
    def longest_series(self) -> int:
        """The length of the longest of its series."""
        return int(np.diff([-1, *self.breaks, len(self.values)]).max()) - 1

    @cached_property
    def edges(self) -> np.ndarray:
        """Where its parts begin and end: between series if there are several, so that none vouches for itself."""
        edges = np.linspace(0, len(self.values), PARTS + 1).astype(int)
        # It takes three series for each to have two others to be compared with.
        if len(self.breaks) >= 2 and not self.clean:
            nearest_break = abs(self.breaks[:, None] - edges[1:-1]).argmin(axis=0)
            edges[1:-1] = self.breaks[nearest_break]
        return np.unique(edges)

    @cached_property
    def spreads(self) -> list[float]:
        """For each channel, the range of its values less the extremes."""
        return [_spread(channel) for channel in self.values.T]

    def usual_size(self, feature: str, channel: int, window: int) -> float:
        """What a feature usually is in one channel. Two views ask for each, so the answer is kept."""
        key = (feature, channel, window)
        if key not in self._usual_sizes:
            sizes = measure(feature, self.values[:, channel], window)
            sizes = sizes[np.isfinite(sizes)]
            self._usual_sizes[key] = float(quantile(sizes, USUAL_QUANTILE) or sizes.mean()) if len(sizes) else 0.0
        return self._usual_sizes[key]


def _spread(channel: np.ndarray) -> float:
    known = channel[np.isfinite(channel)]
    if not len(known):
        return 0.0
    low, high = quantiles(known, SPREAD_QUANTILES)
    return float(high - low)
