"""The views of a series: each looks at one channel through windows of one length, and scores every window.

The automatic lengths double from 8, up to a sixteenth of the reference. A window is never compared with one that it
overlaps. Without training data, the distance is to the second nearest eighth of the series, so that twin anomalies do
not excuse each other.
"""

import logging
from dataclasses import dataclass

import numpy as np

from ringfence.errors import InputError
from ringfence.series.features import FEATURES, SECOND_DIFFERENCE, measure
from ringfence.series.gaps import bridge
from ringfence.series.habit import Habit
from ringfence.series.profile import Metric
from ringfence.series.reference import Reference
from ringfence.series.search import Search
from ringfence.series.sliding import sliding_mean

log = logging.getLogger(__name__)

# Lengths double, so that an anomaly of any length within the ladder has a window of about its size.
LENGTHS = (8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096)
SYMBOL_LENGTHS = (2, 4, 8, 16)  # one wrong symbol already shows, so these start and end lower
# A length is used if the reference holds so many windows end to end: one for each block to calibrate.
LEAST_WINDOWS = 16
FALLBACK_WINDOWS = 4  # a reference too short for any length gets one that it holds so many times
DETAIL = 32  # the automatic views average a longer window down to this many points, which saves most of the time
PHASES = 4  # they meet the reference at so many offsets within each average, so that like windows nearly line up

# The pairs of windows that the search may compare to make the top spans exact.
CHOSEN_BUDGET = 5e10  # for a view that the user chose, whose spans should be exact
AUTOMATIC_BUDGET = 1e9  # for each of the dozens of automatic ones
HASTY_BUDGET = 1e8  # for each of the default's, which must be quick

# A view's *resolution* keeps a perfectly regular reference from making an alarm of every tiny difference.
LEVEL_RESOLUTION = 0.01  # of the channel's spread
FEATURE_RESOLUTION = 0.05  # of the usual range or roughness
POINT_RESOLUTION = 0.02  # of the channel's spread, at every point of a window
ZNORM_RESOLUTION = 0.1  # standard deviations, at every point of a window
CORRELATION_RESOLUTION = 0.005  # the same as for znorm: half its square
HAMMING_RESOLUTION = 0.1  # well under one wrong symbol

FLAT_SHARE = 0.03  # of a feature's usual size, below which all windows are about equally flat
TINY = 1e-300  # keeps the logarithm finite for a channel that never moves

NEED_A_LEVEL = ("level", "euclidean")  # these views would take every new level of a wandering channel for a fault
HIGH, LOW = 1, -1


class View:
    """Scores windows of `length` points: higher is more unusual, and NaN or infinity means no score."""

    name: str
    length: int
    channel: int | None  # None for all at once
    highest_threshold = np.inf

    def scores(self, values: np.ndarray | None, top: int) -> np.ndarray:
        """The windows of `values`; with None, those of the reference, each without the help of its own place."""
        raise NotImplementedError

    def resolution(self) -> float:
        """The least difference in score that means anything, however regular the reference is."""
        raise NotImplementedError


@dataclass
class FeatureView(View):
    """How `HIGH` or how `LOW` a named feature is, as `side` says."""

    reference: Reference
    name: str
    length: int
    channel: int
    side: int

    def scores(self, values: np.ndarray | None, top: int) -> np.ndarray:
        values = self.reference.values if values is None else values
        feature = measure(self.name, values[:, self.channel], self.length)
        if self._is_logarithmic:
            return -np.log(feature + FLAT_SHARE * self._usual + TINY)
        return self.side * feature

    def resolution(self) -> float:
        if self.name == "level":
            return LEVEL_RESOLUTION * self.reference.spreads[self.channel]
        if self._is_logarithmic:  # a difference of logarithms is already a share
            return FEATURE_RESOLUTION
        return FEATURE_RESOLUTION * self._usual

    @property
    def _is_logarithmic(self) -> bool:
        """A range or a roughness cannot fall below 0, yet a tenth of the usual one is as odd as ten times it."""
        return self.side == LOW and self.name != "level"

    @property
    def _usual(self) -> float:
        return self.reference.usual_size(self.name, self.channel, self.length)


@dataclass
class NeighbourView(View):
    """The distance to the k-th nearest window of the reference. A view that the user has `chosen` is not averaged."""

    reference: Reference
    name: str
    length: int
    channel: int
    k: int | None
    chosen: bool = False
    is_hasty: bool = False

    @property
    def stride(self) -> int:
        """How many points are averaged into one."""
        return 1 if self.chosen else max(1, self.length // DETAIL)

    @property
    def metric(self) -> Metric:
        return Metric(self.name, self.length // self.stride)

    def scores(self, values: np.ndarray | None, top: int) -> np.ndarray:
        automatic = HASTY_BUDGET if self.is_hasty else AUTOMATIC_BUDGET
        budget = CHOSEN_BUDGET if self.chosen else automatic / self.stride
        distances, is_exact = self._search(values).run(top, budget)
        if self.chosen and not is_exact:
            log.warning("The search ended at its limit, as little stands out. The scores are upper bounds.")

        # Only one window in each stride was measured, and it stands for the others.
        size = len(self.reference.values if values is None else values)
        measured = np.arange(size - self.length + 1) // self.stride
        return distances[np.minimum(measured, len(distances) - 1)]

    def resolution(self) -> float:
        points = self.metric.window
        if self.name == "znorm":
            return ZNORM_RESOLUTION * points**0.5
        if self.name == "correlation":
            return CORRELATION_RESOLUTION
        if self.name == "hamming":
            return HAMMING_RESOLUTION
        error = POINT_RESOLUTION * self.reference.spreads[self.channel]
        return error * points if self.name == "manhattan" else error * points**0.5

    def _search(self, values: np.ndarray | None) -> Search:
        metric = self.metric
        stride = self.stride
        normal = self._averaged(self.reference.values)
        phase_step = max(1, stride // PHASES)
        phases = [metric.windows(normal[phase::stride]) for phase in range(0, stride, phase_step)]

        if values is not None:
            query = metric.windows(self._averaged(values)[::stride])
            zone = None
        else:
            # The reference meets itself between two phases, as badly aligned as any new series can be.
            offset = phase_step // 2
            query = metric.windows(normal[offset::stride]) if offset else phases[0]
            # No window may overlap its own match. With averages, one more place shares points with it.
            zone = metric.window - 1 if stride == 1 else metric.window

        k = self.k
        if k is None and self.reference.clean:  # training holds no anomaly that could excuse its twin
            k = 1
        edges = np.unique(np.minimum(self.reference.edges // stride, phases[0].size))
        return Search(metric, query, phases, edges, k, zone, stride, self.is_hasty)

    def _averaged(self, values: np.ndarray) -> np.ndarray:
        channel = values[:, self.channel]
        if self.name == "hamming":  # there is nothing between two symbols
            return channel
        return sliding_mean(bridge(channel, self.length), self.stride)


def choose_views(reference: Reference, window: int | None, distance: str | None, k: int | None) -> list[View]:
    """With a `window`, one view a channel. With none, a ladder of lengths; with no `distance` either, every kind."""
    if reference.symbols is not None:
        if distance not in (None, "hamming"):
            raise InputError(f"Symbols have no {distance} distance. Use hamming, or leave the distance out.")
        distance = "hamming"
    channels = range(reference.values.shape[1])
    if window:
        name = distance or "euclidean"
        return [NeighbourView(reference, name, window, channel, k, chosen=True) for channel in channels]

    views: list[View] = []
    for length in _lengths(reference, SYMBOL_LENGTHS if distance == "hamming" else LENGTHS):
        for channel in channels:
            if distance:
                views.append(NeighbourView(reference, distance, length, channel, k))
            else:
                views += _every_kind(reference, length, channel, k)
    return views


def views_beside_habits(reference: Reference, habits: dict[int, Habit], k: int | None) -> list[View]:
    """The default's windows, for the channels that have a shape which no calendar accounts for."""
    views: list[View] = []
    for channel, habit in habits.items():
        if not habit.has_shape:
            continue
        for length in _lengths(reference, LENGTHS):
            for view in _every_kind(reference, length, channel, k, is_hasty=True):
                if not (habit.wanders and view.name in NEED_A_LEVEL):
                    views.append(view)
    return views


def _lengths(reference: Reference, ladder: tuple[int, ...]) -> list[int]:
    """The lengths of the ladder that the reference has room for, or else one shorter length."""
    longest = min(len(reference.values) / LEAST_WINDOWS, reference.longest_series)
    lengths = [length for length in ladder if length <= longest]
    if lengths:
        return lengths
    fitting = max(reference.longest_series // FALLBACK_WINDOWS, SECOND_DIFFERENCE)
    return [min(ladder[0], fitting)]


def _every_kind(reference: Reference, length: int, channel: int, k: int | None, is_hasty: bool = False) -> list[View]:
    views: list[View] = [NeighbourView(reference, "znorm", length, channel, k, is_hasty=is_hasty)]
    # Over a few points, the Euclidean distance only repeats the level, and with more false alarms.
    if length >= DETAIL:
        views.append(NeighbourView(reference, "euclidean", length, channel, k, is_hasty=is_hasty))
    for name in FEATURES:
        views += [FeatureView(reference, name, length, channel, side) for side in (HIGH, LOW)]
    return views
