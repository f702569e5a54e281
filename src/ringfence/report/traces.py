"""A scan's channels and scores as a page holds them. A long series is thinned, and no spike is lost."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from ringfence.series.detector import Scan
from ringfence.series.grid import Series

_MOST_CHANNELS = 8
_SCORE_DIGITS = 4


class Traces:
    """The `channels` in about `most` values, and each of the `close_ups` in up to `most_near` more points.

    Attributes:
        x: at each position, its time in seconds if that is known, and otherwise the position itself.
        kept: the positions that the page holds.
    """

    def __init__(
        self, scan: Scan, channels: list[str], close_ups: Sequence[tuple[str, range]], most: int, most_near: int
    ) -> None:
        series = self._series = scan.series
        self.names = list(dict.fromkeys([*channels, *(name for name, _ in close_ups)]))
        self.x = np.arange(len(series.points)) if series.seconds is None else series.seconds[series.sorted_points]
        self._values = {name: channel(series, name) for name in self.names}
        self._scores = scores_in_order(scan)

        points = most // (len(self.names) + 2)
        self.kept = np.arange(len(self.x))
        if len(self.x) > points:
            traces = [*self._values.values(), self._scores]
            overall = [extremes(values, points // len(traces)) for values in traces]
            near = [at.start + extremes(self._values[name][at.start : at.stop], most_near) for name, at in close_ups]
            self.kept = np.unique(np.concatenate([*overall, *near, [0, len(self.x) - 1]]))

    def as_data(self) -> dict[str, Any]:
        """For the page's script. `gaps` are the indices of the points that follow a stretch with no readings."""
        steps = np.diff(self._series.sorted_points[self.kept])
        rows = np.diff(self.kept)
        return {
            "x": self.x[self.kept].tolist(),
            "hasDates": self._series.seconds is not None,
            "gaps": (np.flatnonzero(steps > 2 * rows) + 1).tolist(),
            "symbols": self._series.symbols,
            "traces": [{"name": name, "y": values[self.kept].tolist()} for name, values in self._values.items()],
            "scores": pl.Series(self._scores[self.kept]).round_sig_figs(_SCORE_DIGITS).to_list(),
        }


def extremes(values: np.ndarray, most: int) -> np.ndarray:
    """The indices of at most so many values: the lowest and the highest of each equal part.

    >>> extremes(np.array([1, 9, 2, 3, 5, 4, np.nan, 0]), 4).tolist()
    [0, 1, 4, 7]
    """
    if len(values) <= most:
        return np.arange(len(values))
    size = -(-len(values) // (most // 2))
    parts = np.pad(values, (0, -len(values) % size), constant_values=np.nan).reshape(-1, size)
    starts = size * np.arange(len(parts))
    lowest = np.where(np.isnan(parts), np.inf, parts).argmin(axis=1)
    highest = np.where(np.isnan(parts), -np.inf, parts).argmax(axis=1)
    return np.union1d(starts + lowest, starts + highest)


def channels_to_draw(scan: Scan) -> list[str]:
    """First those in which spans were found."""
    return list(dict.fromkeys([*scan.spans["channel"], *scan.series.channels]))[:_MOST_CHANNELS]


def channel(series: Series, name: str) -> np.ndarray:
    """A channel's values at the positions that spans count: the user's rows, in order of time."""
    return series.values[series.sorted_points, series.channels.index(name)]


def scores_in_order(scan: Scan) -> np.ndarray:
    return scan.scores[np.argsort(scan.series.points, kind="stable")]
