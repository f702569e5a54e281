"""From the scores of a forecast or a calendar to spans that begin and end where the event does."""

from collections.abc import Sequence

import numpy as np

from ringfence._support.parallel import kernel
from ringfence.series.signals import Signal
from ringfence.series.sliding import sliding_mean
from ringfence.series.spans import EDGE_HEIGHT, SPAN, tops

LEAST_REACH = 4  # points to either side of which a peak is the highest
LOWEST_EDGE = 0.1  # of its peak: beside a great event, what is less far out is noise
PATIENCE = 3  # ordinary points in a row that end an event; for an average, a quarter of its width if that is more
MOST_QUIET = 200  # peaks under the limit that a view offers; they serve only to fill a list of the top spans
RESTLESS_SHARE = 0.4  # of the points between two alarms make them one event; ordinary noise has half of that
RESTLESS_WIDTH = 48  # every stretch of so many points between them must have that share


def sizes(signal: Signal) -> np.ndarray:
    """How unusual each point is. An average speaks only for those of its points that share in its departure."""
    if signal.sight.length == 1:
        return abs(signal.scores)
    scores = signal.scores
    shares_in_it = signal.departure * scores >= EDGE_HEIGHT * scores**2
    return abs(scores) * shares_in_it


def signal_spans(signal: Signal, scores: np.ndarray, highest_edge: float) -> np.ndarray:
    """A view's spans, highest first. Each lasts while the departure stays over half its peak's, or `highest_edge`."""
    width = signal.sight.length
    heights = np.fmax(scores, 0)
    peaks = tops(heights, max(width // 2, LEAST_REACH))
    peaks = peaks[: int((heights[peaks] > 1).sum()) + MOST_QUIET]
    at_peaks = (signal.departure if width == 1 else signal.scores)[peaks]
    edges = np.clip(highest_edge, LOWEST_EDGE * abs(at_peaks), EDGE_HEIGHT * abs(at_peaks))
    edges = np.copysign(edges, at_peaks)

    bounds = np.zeros((len(peaks), 2), np.int64)
    _grow(np.ascontiguousarray(signal.departure), peaks, edges, max(PATIENCE, width // 4), bounds)
    is_own = bounds[:, 1] > 0
    spans = np.zeros(is_own.sum(), SPAN)
    spans["start"], spans["end"] = bounds[is_own].T
    spans["peak"] = peaks[is_own]
    spans["score"] = heights[peaks[is_own]]
    spans["window"] = 1
    return spans


@kernel
def _grow(departure: np.ndarray, peaks: np.ndarray, edges: np.ndarray, patience: int, bounds: np.ndarray) -> None:
    """Reach out from each peak as far as the points past its edge outweigh the others.

    A peak inside an earlier span keeps `bounds` of 0.
    """
    size = len(departure)
    taken = np.zeros(size, np.bool_)
    for number in range(len(peaks)):
        peak = peaks[number]
        if taken[peak]:
            continue
        for side in range(2):
            direction = 2 * side - 1
            balance = 0.0  # since the last point that belongs
            last = peak
            point = peak + direction
            while 0 <= point < size and not taken[point] and balance > -patience:
                gain = departure[point] / edges[number] - 1
                balance += -1.0 if np.isnan(gain) else max(-1.0, min(gain, 1.0))
                if balance > 0:
                    balance = 0.0
                    last = point
                point += direction
            bounds[number, side] = last + side
        for point in range(bounds[number, 0], bounds[number, 1]):
            taken[point] = True


def merged(alarms: np.ndarray, gap: int, is_restless: Sequence[np.ndarray] = ()) -> np.ndarray:
    """Alarms as one event, which the highest speaks for, if they lie within `gap` points of each other.

    They are also one if a channel never calms down between them. `is_restless` marks the points of each channel at
    which its forecast is further off than it is at four points in five.
    """
    if not len(alarms):
        return alarms
    alarms = alarms[np.argsort(alarms["start"], kind="stable")]
    reached = np.maximum.accumulate(alarms["end"])
    firsts = [0]
    for later in 1 + np.flatnonzero(alarms["start"][1:] > reached[:-1] + gap):
        between = slice(reached[later - 1], alarms["start"][later])
        if not any(_never_calms(channel[between]) for channel in is_restless):
            firsts.append(int(later))
    events = np.array([group[group["score"].argmax()] for group in np.split(alarms, firsts[1:])], SPAN)
    events["start"] = alarms["start"][firsts]
    events["end"] = np.maximum.reduceat(alarms["end"], firsts)
    return events


def _never_calms(is_restless: np.ndarray) -> bool:
    width = min(len(is_restless), RESTLESS_WIDTH)
    return bool(sliding_mean(is_restless, width).min() >= RESTLESS_SHARE)
