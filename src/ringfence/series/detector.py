"""The detector for time series."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from numbers import Real
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
import polars as pl

from ringfence import detectors
from ringfence._support import storage
from ringfence._support.files import FilePath
from ringfence._support.parameters import require_choice, require_count
from ringfence.errors import InputError
from ringfence.series.calibration import Calibration
from ringfence.series.explain import explain
from ringfence.series.gaps import joined_starts
from ringfence.series.grid import Series, aligned
from ringfence.series.inputs import as_many, as_series, is_many
from ringfence.series.judge import EXACT_SPANS, Judge, Verdict
from ringfence.series.notes import tell
from ringfence.series.profile import DISTANCES
from ringfence.series.reference import Reference
from ringfence.series.scoring import Panel
from ringfence.series.views import View, choose_views

if TYPE_CHECKING:
    from ringfence.series.tabular import TableView

AGGREGATES: dict[str, Callable[[np.ndarray, float], Any]] = {
    "max": lambda scores, threshold: scores.max(),
    "mean": lambda scores, threshold: scores.mean(),
    "median": lambda scores, threshold: np.median(scores),
    "share": lambda scores, threshold: (scores > threshold).mean(),
}
MOST_NEIGHBOURS = 1000  # the search holds k distances for every window


@dataclass(frozen=True)
class Scan:
    """All that one pass over a series gives: `anomaly_score`, the threshold, and `find`."""

    scores: np.ndarray
    threshold: float
    spans: pl.DataFrame
    alarms: int  # how many spans are above the threshold, even if `top` left some out
    series: Series = field(repr=False)
    sources: list[Series] = field(repr=False)  # where the nearest normal stretches lie


@dataclass(eq=False)
class WindowDetector:
    """Finds the stretches of a series that are unlike the training series or, if not fitted, unlike the rest of it.

    A series is a 1-D array, a 2-D array of points by channels, a frame (with or without timestamps) or a string of
    symbols. A list is many series.

    - `window`: a length, or "auto" for forecasts, the calendar, and a ladder of lengths, each seen in several ways.
    - `hop`: the step between the windows scored. Training windows are cut at every point.
    - `distance`: "euclidean" (the default for one length), "znorm", "manhattan", "correlation" or "hamming".
    - `k`: which nearest neighbour counts. By default the first; within one series, one twin is passed over.
    - `detector`: a table detector, or its name, to judge the windows instead. With `verdict` they score 0 or 1.
    - `false_alarm_rate`: the chance that a clean series as long as the training series yields any span.

    >>> wave = np.sin(np.arange(3000) / 8) + np.random.default_rng(0).normal(0, 0.05, 3000)
    >>> wave[2000:2040] *= 0.3
    >>> spans = WindowDetector().find(wave)
    >>> len(spans), 2000 <= spans["peak"][0] < 2040
    (1, True)
    """

    window: int | str = "auto"
    hop: int = 1
    _: KW_ONLY
    distance: str | None = None
    k: int | None = None
    detector: Any = None
    verdict: bool = False
    false_alarm_rate: float = 0.01
    _fitted = None  # type: Judge | None  # an annotation would make it one of the parameters

    def fit(self, series: Any) -> Self:
        """Learn from one series, or a list of them. By default, faults that they hold are found and set aside."""
        training = aligned(as_many(series))
        for each in training:
            each.require_pace(training[0].step)
        judge = self._new_judge(training, clean=True)
        judge.panel.calibrate()
        if not judge.is_calibrated:
            if not judge.panel.is_raw:
                raise _too_short(judge, "training series")
            tell("The training series is too short to set a threshold, so nothing will count as an anomaly.")
        self._fitted = judge
        return self

    @property
    def threshold_(self) -> float:
        """Points that score above it are anomalous. It follows `false_alarm_rate` without refitting."""
        self._require_valid_params()
        if self._fitted is None:
            raise AttributeError("The detector is not fitted. For a series compared with itself, see scan().threshold.")
        return self._fitted.threshold(self.false_alarm_rate)

    def anomaly_score(self, series: Any) -> Any:
        """One score a point, higher where more anomalous; for a list of series, a list of such arrays."""
        scores, _ = self._score_each(series)
        return scores if is_many(series) else scores[0]

    def is_anomaly(self, series: Any) -> Any:
        """Whether each point scores above the threshold."""
        scores, threshold = self._score_each(series)
        verdicts = [each > threshold for each in scores]
        return verdicts if is_many(series) else verdicts[0]

    def series_score(self, series: Any, aggregate: str = "max") -> Any:
        """One score a series: the "max", "mean" or "median" of its points' scores, or the "share" that are anomalous.

        If the detector is not fitted, the series of a list are compared with each other.
        """
        require_choice("aggregate", aggregate, AGGREGATES)
        scores, threshold = self._score_each(series)
        totals = np.array([AGGREGATES[aggregate](each, threshold) for each in scores], float)
        return totals if is_many(series) else float(totals[0])

    def window_scores(self, series: Any) -> np.ndarray:
        """The distance or the detector's score of the windows at 0, `hop`, 2 `hop`, ...; NaN for one with a gap.

        Distances in several channels come as one column each. It needs a `window` that is a number.
        """
        if self.window == "auto":
            raise InputError('window="auto" has windows of many lengths. Give one length, or use anomaly_score.')
        (series,), judge = self._prepare([_only(series)])
        panel = judge.panel
        by_view = [view.scores(series.values if judge.is_trained else None, EXACT_SPANS) for view in panel.views]
        scores = np.column_stack([each[:: panel.hop] for each in by_view])
        scores[np.isinf(scores)] = np.nan
        return scores[:, 0] if panel.is_raw else scores

    def find(self, series: Any, top: int | None = None) -> pl.DataFrame:
        """The spans above the threshold, highest first and explained; with `top`, the highest so many in any case."""
        return self.scan(series, top).spans

    def scan(self, series: Any, top: int | None = None) -> Scan:
        """The point scores, the threshold and the spans, from one pass."""
        if top is not None:
            require_count("top", top)
        (series,), judge = self._prepare([_only(series)])
        return scan_with(judge, series, self.false_alarm_rate, top)

    def save(self, path: FilePath) -> None:
        """Write the fitted detector, which holds its training series. `ringfence.load` reads it."""
        storage.write(path, {"kind": "windows", "detector": self.to_state()})

    def to_state(self) -> dict[str, Any]:
        if self._fitted is None:
            raise InputError("Only a fitted detector can be saved. Call fit first.")
        panel = self._fitted.panel
        parameters = {each.name: getattr(self, each.name) for each in fields(self)}
        if self.detector is not None:
            parameters["detector"] = _table_view_of(panel).fitted.to_state()
        return {
            "parameters": parameters,
            "training": [series.to_state() for series in self._fitted.sources],
            "habits": self._fitted.habits is not None,
            "views": _stored_views(panel),
            "calibrations": [each.to_state() if each else None for each in panel.calibrations],
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """The habits and the views come anew from the training series. The views must be those that were calibrated."""
        self = cls(**state["parameters"])
        if self.detector is not None:
            self.detector = detectors.from_state(self.detector)
        training = aligned([Series.from_state(series) for series in state["training"]])
        # A model of format 1 has only windows, and keeps its verdicts.
        judge = self._new_judge(training, clean=True, may_have_habits=state.get("habits", False))
        panel = judge.panel
        if self.detector is not None:
            _table_view_of(panel).restore(self.detector)
        panel.calibrations = [Calibration.from_state(each) if each else None for each in state["calibrations"]]
        if state["views"] != _stored_views(panel) or len(panel.calibrations) != len(panel.views):
            raise InputError("The stored views are not those that this Ringfence uses. Fit the detector again.")
        self._fitted = judge
        return self

    @property
    def judge(self) -> Judge | None:
        """What `fit` learned."""
        return self._fitted

    def _score_each(self, data: Any) -> tuple[list[np.ndarray], float]:
        """The scores of each series' rows, and the threshold."""
        many, judge = self._prepare(as_many(data))
        if self._fitted:
            verdicts = [judge.verdict(series, self.false_alarm_rate) for series in many]
            starts = np.zeros(len(many), int)
        else:  # the series are their own reference, and are scored as one
            verdicts = [judge.verdict(None, self.false_alarm_rate)] * len(many)
            starts = joined_starts([len(series) for series in many])
        by_row = [
            _by_row(series, verdict, judge, start)
            for series, verdict, start in zip(many, verdicts, starts, strict=True)
        ]
        return by_row, verdicts[0].threshold

    def _prepare(self, many: list[Series]) -> tuple[list[Series], Judge]:
        """The series with the reference's channels, and what judges them."""
        if self._fitted is None:
            many = aligned(many)
            return many, self._new_judge(many, clean=False)
        self._require_valid_params()
        judge = self._fitted
        first = judge.sources[0]
        many = [series.like(first.channels, first.symbols) for series in many]
        for series in many:
            series.require_pace(first.step)
        if judge.has_calendar and any(series.seconds is None for series in many):
            tell("The training series has dates and this one has none, so the time of day is left out.")
            judge = self._new_judge([replace(series, seconds=None, step=None) for series in judge.sources], clean=True)
            judge.panel.calibrate()
        if judge.habits is None:
            _require_long_enough(many, judge.panel, "series")
        return many, judge

    def _new_judge(self, sources: Sequence[Series], clean: bool, may_have_habits: bool = True) -> Judge:
        self._require_valid_params()
        is_default = self.window == "auto" and self.distance is None and self.detector is None
        if may_have_habits and is_default and sources[0].symbols is None:
            judge = Judge.with_habits(sources, clean, int(self.hop), self.k)
            if judge is not None:
                return judge
        judge = Judge.of_windows(sources, clean, int(self.hop), self._views)
        _require_long_enough(sources, judge.panel, "training series" if clean else "series")
        return judge

    def _views(self, reference: Reference) -> list[View]:
        window = None if self.window == "auto" else int(self.window)
        if self.detector is None:
            return choose_views(reference, window, self.distance, self.k)
        from ringfence.series.tabular import table_view  # imports scikit-learn

        return [table_view(reference, self.detector, window, self.hop, self.verdict)]

    def _require_valid_params(self) -> None:
        if self.window != "auto":
            shortest = 2 if self.distance in ("znorm", "correlation") else 1  # one point has no shape
            require_count('window, unless "auto",', self.window, shortest)
        require_count("hop", self.hop)
        if self.k is not None:
            require_count("k", self.k, most=MOST_NEIGHBOURS)
        if self.distance is not None:
            require_choice("distance", self.distance, DISTANCES)
        if not isinstance(self.false_alarm_rate, Real) or not 0 <= self.false_alarm_rate < 1:
            raise InputError(f"false_alarm_rate must be at least 0 and below 1, not {self.false_alarm_rate!r}.")
        if self.detector is not None and (self.distance or self.k):
            raise InputError("A detector takes the place of distance and k. Give one or the other.")
        if self.verdict and self.detector is None:
            raise InputError('verdict is that of a table detector. Give one, such as detector="ocsvm".')


def _table_view_of(panel: Panel) -> TableView:
    """The only view of a panel that was made for a table detector."""
    return cast("TableView", panel.views[0])


def _stored_views(panel: Panel) -> list[list[Any]]:
    return [[view.name, view.length] for view in panel.views]


def _only(data: Any) -> Series:
    if not is_many(data):
        return as_series(data)
    if len(data) > 1:
        raise InputError(f"This takes one series, but a list is many ({len(data)} here). Pass them one at a time.")
    return as_series(data[0])


def scan_with(judge: Judge, series: Series, false_alarm_rate: float, top: int | None = None) -> Scan:
    """The scan of a series that is ready for this `judge`."""
    verdict = judge.verdict(series if judge.is_trained else None, false_alarm_rate, top)
    return Scan(
        scores=_by_row(series, verdict, judge),
        threshold=verdict.threshold,
        spans=explain(verdict, top, series, judge),
        alarms=int((verdict.spans["score"] > verdict.threshold).sum()),
        series=series,
        sources=list(judge.sources),
    )


def _by_row(series: Series, verdict: Verdict, judge: Judge, start: int = 0) -> np.ndarray:
    """The score of each of the user's rows: 0 where no view has one. The series begins at the verdict's `start`."""
    by_point = verdict.scores[start : start + len(series)].copy()
    # A silence may have no row of its own, so the row after it, or else the last, takes its score.
    for peak, score in verdict.alarms[["peak", "score"]].tolist():
        if start <= peak < start + len(series):
            point = series.sorted_points[min(int(series.positions(peak - start)), len(series.points) - 1)]
            by_point[point] = np.fmax(by_point[point], score)
    scores = by_point[series.points]
    is_unscored = np.isnan(scores)
    if is_unscored.all():
        raise _too_short(judge, "series")
    is_blank = np.isnan(verdict.values[start + series.points]).all(axis=1)
    lost = np.flatnonzero(is_unscored & ~is_blank)
    # The very first point has none before it, which is all that some channels are judged by.
    if (series.points[lost] > 0).any():
        hop = judge.panel.hop
        cause = f"With hop={hop}" if hop > 1 else "Beside gaps or for lack of others to compare with"
        tell(f"{cause}, {len(lost):,} points are in no window and score 0. The first is {lost[0]:,}.")
    return np.where(is_unscored, 0, scores)


def _require_long_enough(many: Sequence[Series], panel: Panel, what: str) -> None:
    shortest = min(map(len, many))
    if panel.shortest_window > shortest:
        raise InputError(
            f"The window of {panel.shortest_window:,} points is longer than the {what}, which has {shortest:,}. "
            "Use a shorter window or a longer series."
        )


def _too_short(judge: Judge, what: str) -> InputError:
    panel = judge.panel
    known = np.isfinite(panel.reference.values).any(axis=1).sum()
    return InputError(
        f"The {what} has no whole window of {panel.shortest_window:,} points that can be compared with others, among "
        f"{known:,} points of reference. Use a shorter window, or more data without gaps."
    )
