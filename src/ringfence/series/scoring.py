"""One pass over the views: each is scored, calibrated and weighted, and the highest speaks for each point."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ringfence._support.parallel import parallel_map
from ringfence._support.progress import task
from ringfence.series.calibration import Calibration, excess, threshold
from ringfence.series.reference import Reference
from ringfence.series.sliding import covering_means
from ringfence.series.spans import SPAN, peaks
from ringfence.series.views import View

# A view's scores are divided by a discount: its second peak against the ordinary, to a power and within bounds.
DISCOUNT_POWER = 2 / 3  # below 1, so that a view with two real anomalies keeps some of their height
LEAST_DISCOUNT = 0.7  # a view with one clear peak counts for only a little more
MOST_DISCOUNT = 3.0  # strong anomalies still pass the threshold, however many there are

POINTS_AT_ONCE = 2_000_000  # over all the views in progress, so that memory does not grow with the number of cores
LEAST_VIEWS_AT_ONCE = 2  # so that even the longest series is not left to one core


class PointScores(NamedTuple):
    """What one view says of each point, in its own unit."""

    scores: np.ndarray
    cover: np.ndarray  # the share of the usual number of windows that each score rests on


@dataclass
class Panel:
    """The views of one reference, and their calibrations once the reference has been scored."""

    reference: Reference
    views: Sequence[View]
    hop: int
    calibrations: Sequence[Calibration | None] = ()

    @property
    def is_raw(self) -> bool:
        """A single view needs no common unit, so its scores stay in its own."""
        return len(self.views) == 1

    @property
    def shortest_window(self) -> int:
        return min((view.length for view in self.views), default=1)

    def threshold(self, false_alarm_rate: float) -> float:
        known = [calibration for calibration in self.calibrations if calibration]
        calibrated = threshold(known, false_alarm_rate, self.reference.clean)
        if not (self.is_raw and known):
            return calibrated
        in_own_unit = known[0].centre + calibrated * known[0].scale
        return min(in_own_unit, self.views[0].highest_threshold)

    def calibrate(self) -> None:
        """Score the reference against itself, to learn what is ordinary in each view."""

        def calibrate_view(number: int) -> Calibration | None:
            view = self.views[number]
            return self._calibration(view, self._point_scores(view, None, top=1))

        self.calibrations = self._each_view("Learning the series", calibrate_view, len(self.reference.values))

    def score(self, values: np.ndarray | None, top: int, skip: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """Each point's score (NaN where no view has one) and every view's spans.

        With None, the reference itself is scored, and calibrated in the same pass. The first `skip` points only lead
        up to the others, and are left out.
        """
        size = len(self.reference.values if values is None else values)
        calibrations = list(self.calibrations) or [None] * len(self.views)
        highest = np.full(size - skip, np.nan)
        lock = threading.Lock()
        no_spans = np.zeros(0, SPAN)

        def score_view(number: int) -> np.ndarray:
            view = self.views[number]
            if view.length > size:
                return no_spans
            points = PointScores(*(part[skip:] for part in self._point_scores(view, values, top)))
            if values is None:
                calibrations[number] = self._calibration(view, points)
            calibration = calibrations[number]
            if self.is_raw:
                scores = points.scores
                spans = peaks(scores, view.length, calibration.centre if calibration else 0)
            elif calibration:
                scores, spans = self._calibrated(points, view.length, calibration)
            else:
                return no_spans
            with lock:
                np.fmax(highest, scores, out=highest)
            spans["view"] = number
            return spans

        spans = self._each_view("Scanning the series", score_view, size)
        self.calibrations = calibrations
        return highest, np.concatenate([no_spans, *spans])

    def _each_view[Result](self, description: str, work: Callable[[int], Result], size: int) -> list[Result]:
        """`work` on the number of each view, for a series of `size` points."""
        points_per_view = max(size, len(self.reference.values))
        room = threading.Semaphore(max(LEAST_VIEWS_AT_ONCE, POINTS_AT_ONCE // points_per_view))
        with task(description, len(self.views)) as advance:

            def run(number: int) -> Result:
                with room:
                    result = work(number)
                advance(1)
                return result

            return parallel_map(run, range(len(self.views)))

    def _point_scores(self, view: View, values: np.ndarray | None, top: int) -> PointScores:
        by_window = view.scores(values, top)
        if self.hop > 1:
            is_scored = np.arange(len(by_window)) % self.hop == 0
            by_window = np.where(is_scored, by_window, np.nan)
        scores, windows = covering_means(by_window, view.length)
        cover = np.minimum(windows * (self.hop / view.length), 1)
        return PointScores(scores, cover)

    def _calibration(self, view: View, points: PointScores) -> Calibration | None:
        return Calibration.of(points.scores, points.cover, view.length, view.resolution(), self.reference.clean)

    def _calibrated(self, points: PointScores, window: int, calibration: Calibration) -> tuple[np.ndarray, np.ndarray]:
        """A view's scores and spans, in the unit that all views share.

        A view with one clear peak counts for more. One whose second peak passes all that training showed may have
        drifted, and counts for less.
        """
        heights = excess(points.scores, points.cover, calibration.centre)
        spans = peaks(heights, window)
        unit = calibration.scale
        if self.reference.clean and len(spans) > 1:
            second_peak = spans["score"][1] / calibration.ordinary
            unit *= np.clip(second_peak**DISCOUNT_POWER, LEAST_DISCOUNT, MOST_DISCOUNT)
        spans["score"] /= unit
        return heights / unit, spans
