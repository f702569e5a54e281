"""A table detector as a view: each window, with all its channels, is a row."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.base import clone

from ringfence.data.schema import UNLISTED, Feature, Kind, Schema
from ringfence.detectors import DETECTORS, detector_class
from ringfence.detectors.base import Detector
from ringfence.errors import InputError
from ringfence.series.gaps import bridge
from ringfence.series.reference import PARTS, Reference
from ringfence.series.shape import LEAST_LIKENESS
from ringfence.series.sliding import sliding_all
from ringfence.series.views import View

MOST_ROWS = 10_000  # windows learned from; neighbouring windows say nearly the same
MOST_CELLS = 4_000_000  # of windows in memory at a time
LEAST_ROWS = 100  # windows learned from even if they have more cells than that
FEWEST_ROWS = 2  # that any detector can be fitted on
STRETCH_WINDOWS = 6  # the least length of a stretch that is held out, as the stretches beside it lose one at each end
VERDICT_THRESHOLD = 0.999  # a point whose windows are all flagged scores 1, and must be an anomaly
VERDICT_RESOLUTION = 0.1  # of a point's windows: fewer flags than this mean nothing
SHORTEST_PERIOD = 8  # a shorter window has hardly a shape
LONGEST_PERIOD = 256  # a longer one gives a table detector too many columns


class TableView(View):
    """The detector's score of each window, or with `verdict` its 0 or 1."""

    channel = None

    def __init__(self, reference: Reference, detector: Detector, length: int, hop: int, verdict: bool) -> None:
        self.reference = reference
        self.detector = detector
        self.name = detector.name
        self.length = length
        self.hop = hop
        self.verdict = verdict
        if verdict:
            self.highest_threshold = VERDICT_THRESHOLD

    def scores(self, values: np.ndarray | None, top: int) -> np.ndarray:
        if values is None:
            return self._held_out_scores()
        windows, starts = self._cut(values)
        wanted = starts[starts % self.hop == 0]
        scores = np.full(len(windows), np.nan)
        scores[wanted] = self._score(self.fitted, windows, wanted)
        return scores

    def resolution(self) -> float:
        return VERDICT_RESOLUTION if self.verdict else 0.0

    @cached_property
    def fitted(self) -> Detector:
        """The detector, fitted on the whole reference."""
        return self._fit(*self._cut(self.reference.values))

    def restore(self, fitted: Detector) -> None:
        """Take a stored detector, and the length of the windows that it was fitted on."""
        self.fitted = fitted
        self.length = fitted.n_features_in_ // self.reference.values.shape[1]

    def _held_out_scores(self) -> np.ndarray:
        """Windows overlap, so random folds would leak. Alternate stretches are scored by what the others taught."""
        windows, starts = self._cut(self.reference.values)
        stretch = max(len(windows) // PARTS, STRETCH_WINDOWS * self.length)
        stretch = min(stretch, len(windows) // 2 + 1)  # there must be two
        fold = starts // stretch % 2
        place = starts % stretch
        overlaps_no_other_stretch = (place >= self.length - 1) & (place <= stretch - self.length)
        is_wanted = starts % self.hop == 0

        scores = np.full(len(windows), np.nan)
        for held_fold in (0, 1):
            learned = starts[(fold != held_fold) & overlaps_no_other_stretch]
            held = starts[(fold == held_fold) & is_wanted]
            if len(learned) >= FEWEST_ROWS:
                scores[held] = self._score(self._fit(windows, learned), windows, held)
        return scores

    def _cut(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Every window, without a copy, and the starts of those that have no gap."""
        if self.reference.symbols is None:
            values = np.column_stack([bridge(channel, self.length) for channel in values.T])
        is_whole = sliding_all(np.isfinite(values).all(axis=1), self.length)
        return sliding_window_view(values, self.length, axis=0), np.flatnonzero(is_whole)

    def _fit(self, windows: np.ndarray, starts: np.ndarray) -> Detector:
        if len(starts) < FEWEST_ROWS:
            raise InputError(
                f"A detector needs {FEWEST_ROWS} or more whole windows of {self.length} points. Use a shorter window."
            )
        width = windows[0].size
        most = int(np.clip(MOST_CELLS // width, LEAST_ROWS, MOST_ROWS))
        if len(starts) > most:  # they are drawn at random, as an even step could fall in with the period
            starts = np.sort(np.random.default_rng(0).choice(starts, most, replace=False))
        symbols = self.reference.symbols
        kind: Kind = "numeric" if symbols is None else "category"
        features = tuple(Feature(f"point_{place + 1}", kind, symbols or ()) for place in range(width))
        return clone(self.detector).fit(self._rows(windows, starts), schema=Schema(features))

    def _score(self, detector: Detector, windows: np.ndarray, starts: np.ndarray) -> np.ndarray:
        if not len(starts):
            return np.zeros(0)
        cells = len(starts) * windows[0].size
        batches = [batch for batch in np.array_split(starts, cells // MOST_CELLS + 1) if len(batch)]
        scores = np.concatenate([detector.score_matrix(self._rows(windows, batch)) for batch in batches])
        return scores > detector.threshold_ if self.verdict else scores

    def _rows(self, windows: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """The windows at `starts` as a detector's matrix, in which all symbols that training lacked are one."""
        rows = windows[starts].reshape(len(starts), -1)
        symbols = self.reference.symbols
        if symbols is None:
            return rows
        return np.where(rows < len(symbols), rows, UNLISTED)


def table_view(reference: Reference, detector: Any, window: int | None, hop: int, verdict: bool) -> TableView:
    """`detector` is one of Ringfence's, or its name. With no `window`, the series' main period is taken."""
    if isinstance(detector, str) and detector in DETECTORS:
        detector = detector_class(detector)(random_state=0)
    if not isinstance(detector, Detector):
        raise InputError(f"detector must be one of Ringfence's or its name ({', '.join(DETECTORS)}), not {detector!r}.")
    return TableView(reference, detector, window or _main_period(reference), hop, verdict)


def _main_period(reference: Reference) -> int:
    """The lag at which the first channel is most like itself, after first ceasing to be.

    A channel that never comes round gets the shortest window, as long ones would all be unlike each other.
    """
    values = reference.values[:, 0]
    known = np.isfinite(values)
    mean = values[known].mean() if known.any() else 0
    centred = np.where(known, values - mean, 0)
    longest = min(LONGEST_PERIOD, len(values) // PARTS)
    lags = range(1, longest + 2)
    likeness = np.array([centred[lag:] @ centred[:-lag] for lag in lags])
    first_unlike = int(np.argmax(likeness < 0))
    most_like = first_unlike + int(likeness[first_unlike:].argmax())
    if likeness[most_like] < LEAST_LIKENESS * (centred @ centred):
        return SHORTEST_PERIOD
    return max(lags[most_like], SHORTEST_PERIOD)
