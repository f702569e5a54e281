"""A detector, fitted to a baseline, and its threshold set for a later period.

Alarms come in bursts, so rows that are held out at random promise too few. Where the rows have times, each period is
therefore scored by a detector that has not seen that period.
"""

from copy import copy
from typing import NamedTuple

import numpy as np
import polars as pl

from ringfence._support.arguments import argument
from ringfence._support.progress import task
from ringfence.detectors.base import Detector
from ringfence.errors import InputError
from ringfence.extraction.extract import rate_of
from ringfence.fitting.baseline import Baseline

# Of the alarms that the rate allows, these are the most that may raise the threshold. Beyond them it would rise until
# the detector is blind, for the sake of one burst or of categories that no threshold lets in.
_FROM_ONE_STRETCH = 0.25
_FROM_UNSEEN_VALUES = 0.5
_FROM_DOUBTFUL_ROWS = 0.6
# The rows in doubt may add this share of the rate to the false alarms.
_ALLOWANCE = 0.5
# Rules allow for bursts by their margins, so they can follow a stricter threshold, down to this share of the rate.
_LEAST_FOR_RULES = 0.5


def fit_detector(detector: Detector, baseline: Baseline, negatives: pl.DataFrame | None) -> None:
    """Learn from the rows that are not in doubt, and from any `negatives`, which are known to be anomalous."""
    rows = baseline.rows.filter(~baseline.doubtful)
    is_negative = None
    if negatives is not None:
        if negatives.is_empty():
            raise InputError(
                f"{argument('negatives')} needs rows with another label, and there are none. Leave it out."
            )
        is_negative = np.arange(rows.height + negatives.height) >= rows.height
        rows = pl.concat([rows, negatives], how="vertical_relaxed")
    with task("Learning what is normal"):
        detector.fit(rows, is_negative, schema=baseline.schema)


class Calibration(NamedTuple):
    """The detector that the rules should follow, and the `rate` that they should keep to.

    `alarms` has each row's verdict by a detector that has not seen the row. `for_later` has the threshold for a
    later period, which is usually higher than that of `for_rules`.
    """

    for_rules: Detector
    rate: float
    alarms: np.ndarray
    for_later: Detector


def calibrate(detector: Detector, baseline: Baseline, rng: np.random.Generator) -> Calibration:
    """Set the threshold of a fitted `detector`: for the rows in doubt, and on held-out periods where there are any."""
    matrix = detector.encode(baseline.rows)
    timeline = baseline.timeline
    doubtful_scores = detector.score_matrix(matrix[baseline.doubtful])
    charged = _charged(doubtful_scores, detector, baseline)
    sampled = len(detector.calibration_) / (~baseline.doubtful).sum()  # The threshold may rest on a sample.
    extra = rng.permutation(doubtful_scores[charged])[: round(sampled * charged.sum())]
    detector.calibration_ = np.sort(np.concatenate([detector.calibration_, extra]))

    for_rules = copy(detector)
    if timeline and timeline.can_be_cut and detector.follows_its_rate:
        with task("Holding out periods"):
            scores = detector.hold_out_periods(matrix, timeline.periods(), ~baseline.doubtful, rng)
        counted, rate = ~baseline.doubtful, detector.false_alarm_rate
        counted[baseline.doubtful] = charged
        voting = _voting(scores[counted], timeline.stretches()[counted], detector.ceiling_, rate)
        detector.calibration_ = np.sort(scores[counted][voting])
        among_their_own = (for_rules.calibration_ > detector.threshold_).mean()
        for_rules.false_alarm_rate = float(np.clip(among_their_own, _LEAST_FOR_RULES * rate, rate))
    else:
        scores = detector.fresh_scores(matrix)
    on_top = (doubtful_scores[~charged] > for_rules.threshold_).sum() / len(matrix)
    return Calibration(for_rules, rate_of(for_rules) + on_top, scores > detector.threshold_, detector)


def _charged(scores: np.ndarray, detector: Detector, baseline: Baseline) -> np.ndarray:
    """Which of the rows in doubt, with these `scores`, count among the false alarms and so raise the threshold.

    Faults should not, or they would hide their like after all. But if those rows are normal, later periods bring them
    too. So the lonely ones count, and of the others those beyond an allowance.
    """
    alarms = detector.false_alarm_rate * baseline.rows.height
    is_flagged = scores > detector.threshold_
    is_lonely = baseline.lonely[baseline.doubtful]
    wanted = max((is_flagged & is_lonely).sum(), is_flagged.sum() - _ALLOWANCE * alarms)
    charged = np.zeros(len(scores), bool)
    charged[np.lexsort((~is_lonely, ~is_flagged))[: int(min(wanted, _FROM_DOUBTFUL_ROWS * alarms))]] = True
    return charged


def _voting(scores: np.ndarray, stretches: np.ndarray, ceiling: float, rate: float) -> np.ndarray:
    """Which scores count towards the threshold. Those above the `ceiling` are alarms whatever it is."""
    alarms = int(rate * len(scores))
    voting = np.ones(len(scores), bool)
    from_stretch = np.zeros(stretches.max() + 1, int)
    unseen = counted = 0
    for row in np.argsort(-scores, kind="stable"):
        if counted > alarms:
            break
        is_unseen = scores[row] > ceiling
        is_one_too_many = from_stretch[stretches[row]] >= max(1, _FROM_ONE_STRETCH * alarms)
        if is_one_too_many or (is_unseen and unseen >= _FROM_UNSEEN_VALUES * alarms):
            voting[row] = False
            continue
        from_stretch[stretches[row]] += 1
        unseen += is_unseen
        counted += 1
    return voting
