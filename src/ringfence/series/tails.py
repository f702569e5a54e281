"""How high a view's scores go by chance, told from quantiles, which a few faults in the history cannot move.

The scores are taken to follow Student's t. A quantile near their *body* gives its scale, and one at their *edge* shows
how heavy its tail is. The limit is the score that a clean series as long as the history seldom passes.
"""

from dataclasses import dataclass
from functools import lru_cache
from math import exp, log, sqrt

import numpy as np
from scipy.special import stdtrit

from ringfence.series.calibration import LEAST_RATE
from ringfence.series.quantiles import quantile, quantiles

USUAL_RATE = 0.01  # the false-alarm rate at which every view's limit is a score of 1
BODY = 0.2  # the share of the scores above the lower quantile
FREEDOMS = np.geomspace(15, 2, 64)  # of Student's t, from the lightest tail that real noise has to the heaviest

# The edge of single points' scores is a quantile. The share of them above it is chosen within bounds.
SEEN_ABOVE = 20  # scores should lie above it, so that it is steady
LEAST_SHARE = 0.005  # faults must be rarer than the share
ERROR_SHARE = 0.02  # the least share of a forecast's errors, as a metric with many incidents has more large ones
MOST_SHARE = 0.05  # the body must lie well below the edge
DOUBT = 0.15  # the ratio of the quantiles is raised by DOUBT / sqrt(scores above), as it may be low by chance

# A storm is a stretch of the history with far more than its part of the highest scores. It is left out, as a fault.
STORM_BLOCKS = 16  # the stretches that the history is cut into
MOST_STORMS = 3
STORM = 8  # times a stretch's part
LEAST_PART = 2  # scores; fewer crowd together by chance

# Noise comes in spells if some stretches have more high scores than others, by more than chance explains.
SPELL = 64  # points, over which the noise is taken to be steady
LEAST_SPELLS = 16  # with fewer stretches, there is no telling
MOST_DEVIATIONS = 3  # chance explains no more standard deviations than this
SPELL_FREEDOM = 10.0  # the tail of noise that comes in spells, as on service metrics

# Averages.
BLOCKS = 32  # the means of so many stretches show how slowly a channel moves
STRETCHES_PER_FREEDOM = 6  # a history of few independent stretches has not shown all that is normal
CHANCES_PER_STRETCH = 3  # overlapping averages get so many tries at each independent stretch
COMMON = 0.95  # an average that reaches this quantile is too common to be a fault
COMMON_MARGIN = 1.25  # the limit is at least so many times that quantile
TILTS = np.geomspace(0.05, 30, 40)  # the exponents that Chernoff's bound tries, for points of size 1 at most
CHERNOFF_SLACK = 10  # about how many times the bound overstates a chance this far out
BINS = 65  # odd, so that 0 is the middle of one
GROWTH = np.exp(np.outer(TILTS, np.linspace(-1, 1, BINS)))  # what a point in each bin adds to the bound, at each tilt


@dataclass(frozen=True)
class Tail:
    """Student's t with so many degrees of `freedom`. Of `chances` scores, a `share` are above `edge` in size."""

    least: float  # no limit is lower than this, however regular the history is
    edge: float = 0.0
    share: float = BODY
    freedom: float = FREEDOMS[0]
    chances: float = 1.0
    body: float = 0.0  # of single scores, a share `BODY` are above this
    is_spiky: bool = False  # whether the tail is heavy with lone scores that come at random, and not in spells

    def limit(self, false_alarm_rate: float = USUAL_RATE) -> float:
        """The score that a clean series as long as the history passes with this chance."""
        share = min(max(false_alarm_rate, LEAST_RATE) / self.chances, self.share)
        reach = _size(self.freedom, share) / _size(self.freedom, self.share)
        return max(self.edge * float(reach), self.least)


def tail_of_points(scores: np.ndarray, resolution: float, is_noise: bool) -> Tail:
    """The tail is as heavy as the ratio of two quantiles says.

    That holds for independent scores. Where high ones come in spells, the history has shown less than it seems to, and
    the tail is not taken to be light. If what a forecast left over `is_noise`, it is not taken to be heavy either: the
    ratio then tells of busy hours and of incidents, and no longer of how far noise can go.
    """
    sizes = _without_storms(abs(scores))
    share = _edge_share(len(scores), ERROR_SHARE if is_noise else LEAST_SHARE)
    body, edge = quantiles(sizes, [1 - BODY, 1 - share])
    # Counts that are mostly 0 have a body of nothing, which is no sign of a heavy tail.
    ratio = edge / max(body, min(edge, resolution)) if edge else 1.0
    ratio *= exp(DOUBT / sqrt(share * len(sizes)))
    freedom = float(FREEDOMS[min(int(np.searchsorted(_ratios(share), ratio)), len(FREEDOMS) - 1)])
    has_spells = _come_in_spells(sizes > body)
    is_spiky = freedom < SPELL_FREEDOM and not has_spells and len(sizes) >= LEAST_SPELLS * SPELL
    if has_spells:
        freedom = SPELL_FREEDOM if is_noise else min(freedom, SPELL_FREEDOM)
    return Tail(edge + resolution, edge, share, freedom, len(scores), body, is_spiky)


def _edge_share(count: int, least: float) -> float:
    return round(float(np.clip(SEEN_ABOVE / count, least, MOST_SHARE)), 3)


def _come_in_spells(is_high: np.ndarray) -> bool:
    """Whether stretches differ in how many high scores they hold, by far more than chance allows."""
    spells = len(is_high) // SPELL
    if spells < LEAST_SPELLS or not is_high.any():
        return False
    counts = is_high[: spells * SPELL].reshape(spells, SPELL).sum(axis=1)
    by_chance = sqrt(SPELL * is_high.mean() * (1 - is_high.mean()))
    # No stretch counts for much, so that one incident in steady noise makes no spells.
    deviations = ((counts - counts.mean()) / by_chance).clip(-MOST_DEVIATIONS, MOST_DEVIATIONS)
    return bool((deviations**2).mean() > 1 + MOST_DEVIATIONS * sqrt(2 / spells))


def _without_storms(sizes: np.ndarray) -> np.ndarray:
    """The sizes, less the few stretches that hold far more than their part of the very highest."""
    share = _edge_share(len(sizes), LEAST_SHARE)
    block_size, left_over = divmod(len(sizes), STORM_BLOCKS)
    blocks = np.arange(STORM_BLOCKS)
    block = np.repeat(blocks, block_size + (blocks < left_over))  # of each point
    for storms in range(MOST_STORMS):
        counts = np.bincount(block[sizes > quantile(sizes, 1 - share)], minlength=STORM_BLOCKS)
        if counts.max() <= STORM * max(counts.sum() / (STORM_BLOCKS - storms), LEAST_PART):
            break
        is_kept = block != counts.argmax()
        sizes = sizes[is_kept]
        block = block[is_kept]
    return sizes


def tail_of_averages(averages: np.ndarray, points: np.ndarray, width: int, resolution: float) -> Tail:
    """For `averages` of `width` bounded `points`.

    One long fault fills a high quantile, so only the body counts. The tail is heavier for a shorter history.
    """
    body, common = quantiles(abs(averages), [1 - BODY, COMMON])
    block_means = points[: len(points) // BLOCKS * BLOCKS].reshape(BLOCKS, -1).mean(axis=1)
    block_body = quantile(abs(block_means), 1 - BODY)
    stretches = len(averages) / width
    if block_body:  # a mean shrinks as the root of the number of independent stretches in it
        stretches = float(np.clip(BLOCKS * (body / block_body) ** 2, 1, max(stretches, 1)))
    freedom = max(stretches / STRETCHES_PER_FREEDOM, FREEDOMS[-1])
    least = max(resolution, COMMON_MARGIN * common, _highest_by_chance(points, width))
    return Tail(least, body, BODY, freedom, CHANCES_PER_STRETCH * stretches)


def _highest_by_chance(points: np.ndarray, width: int) -> float:
    """How far an average goes if the points are independent, by Chernoff's bound. It covers sparse and skewed noise."""
    largest = float(abs(points).max())
    if not largest:
        return 0.0
    bins = np.rint((points / largest + 1) * (BINS // 2)).astype(int)
    shares = np.bincount(bins, minlength=BINS) / len(points)
    rarity = log(CHANCES_PER_STRETCH * len(points) / width / USUAL_RATE / CHERNOFF_SLACK)
    by_side = [((np.log(GROWTH @ side) + rarity / width) / TILTS).min() for side in (shares, shares[::-1])]
    return largest * float(max(by_side))


def _size(freedom: float | np.ndarray, share: float) -> np.ndarray:
    """What Student's t exceeds in size with the chance `share`."""
    return -stdtrit(freedom, share / 2)


@lru_cache
def _ratios(share: float) -> np.ndarray:
    """The ratio of the two quantiles for each of the `FREEDOMS`, ascending."""
    return _size(FREEDOMS, share) / _size(FREEDOMS, BODY)


def tempered(scores: np.ndarray) -> np.ndarray:
    """Scores that grow only slowly past 1. It ranks a sharp surprise above a slow view's account of the same thing."""
    return np.minimum(scores, 1) + np.log(np.maximum(scores, 1)) / 2
