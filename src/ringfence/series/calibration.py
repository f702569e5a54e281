"""What is ordinary for a view, so that views can be compared, and the threshold that clean series stay under.

This is for windows. The reference is cut into blocks, and a Gumbel distribution is fitted to their highest scores.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf, log, sqrt
from typing import Any

import numpy as np

from ringfence.errors import InputError
from ringfence.series.quantiles import quantile, quantiles

BLOCKS = 16  # stretches of the reference, each with its highest score; model files hold one number for each
DOUBT = 3.0  # a level seen in n separate windows is raised by a share DOUBT / sqrt(n), as more data would show higher
ORDINARY_DEVIATIONS = 3  # by the three-sigma rule, scores this near their centre are ordinary whatever the blocks show
DEVIATION_QUANTILES = (0.16, 0.5, 0.84)  # a normal distribution has these a standard deviation apart
MOST_SCORES = 10_000  # that quantiles are taken from; neighbouring points score nearly the same
ROUNDING = 1e-12  # scores that differ by less than this share differ only by rounding

# The Gumbel fit. Its quantiles stop short of the top, so that a few anomalous blocks do not move it.
LOW_QUANTILE = 0.2
HIGH_QUANTILE = 0.7
FAULTY_BLOCK = 3.0  # times the median block. Without training data, a block this high holds a fault and is left out.
# So few blocks can look tame by chance, so the fit has floors.
LEAST_MEDIAN = 0.7  # of the block maxima, in calibrated units
LEAST_TAIL = 0.12  # their Gumbel scale, as a share of that median
LEAST_RATE = 1e-9  # a rate of 0 would make the threshold infinite


@dataclass(frozen=True)
class Calibration:
    """One view's scores of normal points: their median, and how far above it they ordinarily go."""

    centre: float
    ordinary: float
    scale: float  # `ordinary` with a margin for how little was seen: the unit of the calibrated score
    maxima: np.ndarray  # in that unit, the highest score in each block of the reference

    @classmethod
    def of(
        cls, scores: np.ndarray, cover: np.ndarray, window: int, resolution: float, clean: bool
    ) -> Calibration | None:
        """From the reference's point scores, out of sample. Unless it is `clean`, its highest peaks do not count."""
        known = scores[~np.isnan(scores)]
        if not len(known):
            return None
        count = len(known)
        known = known[:: count // MOST_SCORES + 1]
        low, centre, high = quantiles(known, DEVIATION_QUANTILES)
        block_starts = np.arange(BLOCKS) * len(scores) // BLOCKS
        maxima = np.fmax(np.fmax.reduceat(excess(scores, cover, centre), block_starts), 0)

        margin = 1 + DOUBT * sqrt(window / count)
        least_scale = max(resolution, ROUNDING * abs(centre)) or ROUNDING
        deviation = known.std() if clean else (high - low) / 2
        least = max(least_scale / margin, ORDINARY_DEVIATIONS * deviation)
        ordinary, by_block = _ordinary_in_clean(maxima, least) if clean else _ordinary_among_anomalies(maxima, least)
        return cls(centre, float(ordinary), float(ordinary * margin), maxima / (by_block * margin))

    def to_state(self) -> dict[str, Any]:
        return vars(self) | {"maxima": self.maxima.tolist()}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Calibration:
        centre = float(state["centre"])
        ordinary = float(state["ordinary"])
        scale = float(state["scale"])
        maxima = np.asarray(state["maxima"], float)
        if maxima.shape != (BLOCKS,) or not 0 < ordinary <= scale or not np.isfinite([centre, scale, *maxima]).all():
            raise InputError("The stored calibration is damaged. Fit the detector again.")
        return cls(centre, ordinary, scale, maxima)


def _ordinary_in_clean(maxima: np.ndarray, least: float) -> tuple[float, np.ndarray]:
    """The highest excess that was seen; and for each block, the highest in the others, as none may set its own unit."""
    second, highest = np.sort(maxima)[-2:]
    ordinary = max(highest, least)
    return ordinary, np.where(maxima == highest, max(second, least), ordinary)


def _ordinary_among_anomalies(maxima: np.ndarray, least: float) -> tuple[float, np.ndarray]:
    """As `_ordinary_in_clean`, from quantiles that anomalies in a quarter of the blocks do not move."""
    ranked = np.sort(maxima)
    lower_quartile = ranked[BLOCKS // 4]
    median = ranked[BLOCKS // 2]
    upper_quartile = ranked[BLOCKS * 3 // 4 - 1]
    ordinary = max(median + (upper_quartile - lower_quartile) / 2, least)
    return ordinary, np.full(BLOCKS, ordinary)


def excess(scores: np.ndarray, cover: np.ndarray, centre: float) -> np.ndarray:
    """How far points score above `centre`. Those by an end or a gap are means of fewer windows, and shrink to match."""
    return np.maximum(scores - centre, 0) * np.sqrt(cover)


def threshold(calibrations: Sequence[Calibration], false_alarm_rate: float, clean: bool) -> float:
    """The calibrated score that a clean series as long as the reference passes with chance `false_alarm_rate`.

    The blocks' maxima over all views are taken as Gumbel distributed.
    """
    if not calibrations:
        return inf
    maxima = np.max([calibration.maxima for calibration in calibrations], axis=0)
    if not clean:
        maxima = maxima[maxima <= FAULTY_BLOCK * max(quantile(maxima, 0.5), LEAST_MEDIAN)]
    low, median, high = quantiles(maxima, [LOW_QUANTILE, 0.5, HIGH_QUANTILE])
    median = max(median, LEAST_MEDIAN)
    tail = (high - low) / (_gumbel(HIGH_QUANTILE) - _gumbel(LOW_QUANTILE))
    tail = max(tail, LEAST_TAIL * median)

    # The highest of all the blocks is Gumbel distributed too, log(BLOCKS) tails further up.
    chance_of_no_alarm = 1 - max(false_alarm_rate, LEAST_RATE)
    tails_above_median = log(BLOCKS) + _gumbel(chance_of_no_alarm) - _gumbel(0.5)
    return float(median + tail * tails_above_median)


def _gumbel(share: float) -> float:
    """The quantile of the standard Gumbel distribution."""
    return -log(-log(share))
