"""When the rows came: all of them, the alerts, and each incident's. The counts of separate batches merge."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from ringfence.data.times import DAY, HOUR, are_plausible
from ringfence.report.axis import bars

# Lanes of the timeline. An incident's lane is its number.
EVERY_ROW = -1
ALERTS = 0

# The widths that a bar may have. Each divides the next, so that bars can always be joined.
_WIDTHS = (1, 5, 10, 30, 60, 300, 600, 1800, HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, *(DAY << n for n in range(45)))
_MOST_KEPT = 4000  # bars that have any row. A wild timestamp adds just one, and so blurs nothing.
_MOST_DRAWN = 160
_STRAYS = 0.001  # of the rows, at either end, may lie too far out to be drawn in their place


@dataclass(frozen=True)
class Timeline:
    """The `rows` of each `lane` that came in the `width` after each `start`.

    If it `is_timed` those are seconds, and otherwise places in the input.
    """

    is_timed: bool
    width: int
    counts: pl.DataFrame

    @classmethod
    def of(cls, seconds: pl.Series | None, places: np.ndarray, lanes: dict[int, np.ndarray]) -> Timeline:
        """Of one batch. `lanes` has the indices of the rows in each lane, but for that of every row."""
        is_timed = seconds is not None and seconds.count() > 0
        moments = seconds if is_timed and seconds is not None else pl.Series(places + 1)
        moments = moments.floor().cast(pl.Int64, strict=False).alias("start")
        width = 1
        if not is_timed:
            width = next(width for width in _WIDTHS if len(places) <= width * _MOST_KEPT)
        starts = moments // width * width
        parts = [
            own.drop_nulls().value_counts(name="rows").with_columns(pl.col("rows").cast(pl.Int64), lane=lane)
            for lane, own in [(EVERY_ROW, starts), *((lane, starts.gather(rows)) for lane, rows in lanes.items())]
        ]
        return cls(is_timed, width, pl.concat(parts))._thinned()

    def merge(self, later: Timeline) -> Timeline:
        if self.is_timed != later.is_timed:
            return self if self.is_timed else later
        both = Timeline(self.is_timed, self.width, pl.concat([self.counts, later.counts]))
        return both._widened(max(self.width, later.width))._thinned()

    def drawn(self) -> dict[str, Any] | None:
        """Each lane's `outline` and `peak`, on an axis from `start` to `end`; None if there is no row to place."""
        every = self.counts.filter(lane=EVERY_ROW).sort("start")
        if every.is_empty():
            return None
        first, last = _ends(every)
        width = max(self._grain(every["start"]), next(w for w in _WIDTHS if last - first < w * _MOST_DRAWN))
        start = first // width * width
        size = (last - start) // width + 1
        lanes = {}
        for (lane,), own in self.counts.group_by("lane"):
            places = ((own["start"] - start) // width).clip(0, size - 1).to_numpy()
            heights = np.bincount(places, own["rows"].to_numpy(), size)
            lanes[lane] = {"outline": bars(heights, heights.max()), "peak": int(heights.max())}
        return {
            "lanes": lanes,
            "start": start,
            "end": start + size * width,
            "width": width,
            "is_timed": self.is_timed,
            "has_dates": self.is_timed and bool(are_plausible(pl.Series([first, last])).all()),
            "rows": int(every["rows"].sum()),
            "strays": int(every.filter(~pl.col("start").is_between(first, last))["rows"].sum()),
        }

    def _grain(self, starts: pl.Series) -> int:
        """The widest bar that blurs nothing, such as a day where the clock gives only dates."""
        return max(width for width in _WIDTHS if width <= max(self.width, DAY) and (starts % width == 0).all())

    def _thinned(self) -> Timeline:
        starts = self.counts["start"].unique()
        if len(starts) <= _MOST_KEPT:
            return self
        wider = (width for width in _WIDTHS if width > self.width)
        return self._widened(next(width for width in wider if (starts // width).n_unique() <= _MOST_KEPT))

    def _widened(self, width: int) -> Timeline:
        joined = self.counts.group_by(pl.col("start") // width * width, "lane").agg(pl.col("rows").sum())
        return Timeline(self.is_timed, width, joined.select(self.counts.columns))


def _ends(every: pl.DataFrame) -> tuple[int, int]:
    """The first and the last start, but for a few that lie further from the bulk than the bulk is long."""
    starts = every["start"].to_numpy()
    rows = every["rows"].to_numpy()
    low, high = starts[np.searchsorted(rows.cumsum() / rows.sum(), [_STRAYS, 1 - _STRAYS])].tolist()
    near = starts[(starts >= low - (high - low)) & (starts <= high + (high - low))]
    return int(near[0]), int(near[-1])
