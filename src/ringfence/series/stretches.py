"""The normal stretch that is nearest to a span: what the span would have looked like, had nothing happened."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ringfence.data.times import DAY
from ringfence.series.gaps import BREAK, bridge, joined_starts
from ringfence.series.grid import Series, joined_seconds
from ringfence.series.profile import Metric

MISSING_SYMBOL = -1
LONGEST_STRETCH = 4096  # points of a span that are matched, as many as the longest window has
LEAST_STRETCHES = 4  # that a source must have room for, or there would be no choice among them
EFFORT = 2e7  # products spent on the search for one span's nearest stretch
PREPARING_COST = 400  # what it costs to prepare a window for that search, in products
LEAST_REACH = 8  # a search covers at least so many times the stretch's length


@dataclass(frozen=True)
class Match:
    """One channel's `stretch` of a span, and the `nearest` normal one if there is any."""

    channel: int
    stretch: np.ndarray
    nearest: np.ndarray | None = None
    found_at: int | None = None  # where `nearest` starts in the joined sources
    remoteness: float = 0.0  # its distance, against that of the typical stretch


def matched_start(start: int, end: int, peak: int, width: int, size: int) -> int:
    """Where the `width` points of a span begin that are matched with a normal stretch, in a series of `size`."""
    middle = (start + end) // 2 if end - start <= width else peak
    return int(np.clip(middle - width // 2, 0, size - width))


@dataclass(frozen=True)
class Matcher:
    """Finds normal stretches for the spans of `series`, whose `values` are as they were judged.

    `normal` is the `sources` joined, with a `BREAK` at every anomalous point.
    """

    series: Series
    values: np.ndarray
    sources: Sequence[Series]
    normal: np.ndarray

    def matched_points(self, span: np.void) -> slice:
        """The points that stand for a span: at least a window of them."""
        longest_source = max(map(len, self.sources))
        longest = min(LONGEST_STRETCH, longest_source // LEAST_STRETCHES)
        width = int(max(min(span["end"] - span["start"], longest), span["window"]))
        width = min(width, len(self.series))  # a window may reach back into the history
        start = matched_start(span["start"], span["end"], span["peak"], width, len(self.series))
        return slice(start, start + width)

    def around(self, points: slice, channel: int) -> tuple[int, np.ndarray]:
        """Where the part of `normal` begins that `points` are compared with, and that part, without those points."""
        width = points.stop - points.start
        reach = max(int(EFFORT / (width + PREPARING_COST)), LEAST_REACH * width)
        first = int(np.clip(points.start - reach // 2, 0, max(len(self.normal) - reach, 0)))
        part = self.normal[first : first + reach, channel].copy()
        if self.sources[0] is self.series:
            part[max(points.start - first, 0) : points.stop - first] = BREAK
        return first, part

    def match_by_calendar(self, points: slice, channel: int, expected: np.ndarray) -> Match:
        """Of the stretches at the same time on other days, the one nearest to what was `expected`."""
        first, searched = self.around(points, channel)
        width = points.stop - points.start
        seconds = joined_seconds(self.sources)
        step = self.sources[0].step
        if seconds is None or step is None or self.series.seconds is None or len(searched) < width:
            return self.match(points, channel)
        start_times = seconds[first : first + len(searched) - width + 1]
        past_time_of_day = (start_times - self.series.seconds[points.start]) % DAY
        starts = np.flatnonzero(np.minimum(past_time_of_day, DAY - past_time_of_day) <= step / 2)
        stretches = sliding_window_view(bridge(searched, width), width)[starts]
        distances = ((stretches - expected[points]) ** 2).sum(axis=1)
        if not np.isfinite(distances).any():
            return self.match(points, channel)
        best = int(np.nanargmin(distances))
        return Match(channel, self._filled(self.values[points, channel]), stretches[best], first + int(starts[best]))

    def match(self, points: slice, channel: int) -> Match:
        """The stretch that is nearest to the `points` themselves."""
        stretch = self._filled(self.values[points, channel])
        width = len(stretch)
        first, searched = self.around(points, channel)
        if len(searched) < width:
            return Match(channel, stretch)
        if self.series.symbols is None:
            distances = Metric("euclidean", width).profile(stretch, bridge(searched, width))
        else:
            distances = Metric("hamming", width).profile(stretch, searched)
        known = distances[np.isfinite(distances)]
        if not len(known):
            return Match(channel, stretch)
        found_at = first + int(distances.argmin())
        nearest = self._filled(self.normal[found_at : found_at + width, channel])
        return Match(channel, stretch, nearest, found_at, known.min() / (np.median(known) or 1.0))

    def place(self, match: Match) -> dict[str, Any]:
        """Where the nearest stretch is in the user's rows, as columns of `find`."""
        if match.found_at is None:
            return {}
        source_starts = joined_starts([len(source) for source in self.sources])
        number = int(np.searchsorted(source_starts, match.found_at, "right")) - 1
        source = self.sources[number]
        point = match.found_at - source_starts[number]
        start, end = source.positions([point, point + len(match.stretch)]).tolist()
        time = source.time_text(slice(start, start + 1)).first()
        return {"nearest_series": number, "nearest_start": start, "nearest_end": end, "nearest_time": time}

    def _filled(self, values: np.ndarray) -> np.ndarray:
        """The values with lines drawn across all gaps, where that can be done."""
        known = np.flatnonzero(np.isfinite(values))
        if self.series.symbols is not None or not len(known):
            return np.nan_to_num(values, nan=MISSING_SYMBOL)
        return np.interp(np.arange(len(values)), known, values[known])
