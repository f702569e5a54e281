"""Made-up rows around the real ones, which show where the detector's boundary runs, and what each point is worth.

The probes that the detector flags weigh -1 in all, each by how far past the threshold it is. The normal rows, with the
probes next to them, weigh `Settings.alarm_weight` in all. A real row that the detector flags counts against a rule,
`flagged_row_weight` times as much as a normal row counts for it.
"""

from collections.abc import Callable
from math import ceil, pi, sqrt
from typing import NamedTuple

import numpy as np

from ringfence._support.parallel import parallel_map
from ringfence.extraction.blackbox import BlackBox
from ringfence.extraction.settings import Settings
from ringfence.extraction.space import Space

# Sums of whole numbers are exact, so they are the same in any order and on any number of threads.
# Weights are therefore multiplied by the first of these and rounded, and standardised values by the second.
WEIGHT_UNIT = 1e9
VALUE_UNIT = 256


class Evidence(NamedTuple):
    """Points that the detector has judged. The first `real` of them are real rows, and the others are probes.

    A point's weight is positive if the rules should allow it, and negative if they should flag it.
    Odd probes that the detector accepts have none. They stand for empty `room`, which has weights of its own.
    """

    points: np.ndarray
    weights: np.ndarray
    room: np.ndarray
    real: int


def in_weight_units(share: float) -> float:
    """A share of the flagged points' weight, as the whole number that is compared with their weights."""
    return float(ceil(share * WEIGHT_UNIT))


def gather_evidence(
    black_box: BlackBox,
    space: Space,
    rows: np.ndarray,
    scores: np.ndarray,
    settings: Settings,
    rng: np.random.Generator,
) -> Evidence:
    """The real `rows`, and an equal number of probes of each kind, with the weights that their scores give them."""
    accepted = scores <= black_box.threshold
    prober = Prober(space, rows[accepted], _chances(scores[accepted]), rng)
    makers = prober.makers()
    # A probe mixes two rows or so, and a small table has only so many pairs.
    total = min(settings.sample_size, settings.most_probe_cells // rows.shape[1], len(rows) ** 2)
    count = ceil(total / len(makers))
    streams = rng.spawn(len(makers))
    batches = parallel_map(lambda number: makers[number](count, streams[number]), range(len(makers)))
    points = np.concatenate([rows, *batches])

    all_scores = np.concatenate([scores, black_box.score(points[len(rows) :])])
    depths = _depths(all_scores, black_box.threshold, np.median(scores))
    real_depths, near_depths, odd_depths = np.split(depths, [len(rows), len(rows) + count])

    # The normal weight is shared equally by the real rows and by their stand-ins.
    normal_weight = settings.alarm_weight(len(rows)) / 2
    row_weight = normal_weight / accepted.sum()
    real_weights = row_weight * (accepted - settings.flagged_row_weight * real_depths)
    near_weights = normal_weight * _shares(near_depths == 0)
    odd_weights = -_shares(odd_depths)

    weights = np.concatenate([real_weights, near_weights, odd_weights])
    room = np.concatenate([np.zeros(len(rows) + count), _shares(odd_depths == 0)])
    return Evidence(points, np.rint(weights * WEIGHT_UNIT), np.rint(room * WEIGHT_UNIT), len(rows))


def _chances(scores: np.ndarray) -> np.ndarray:
    """How often to make a probe from each normal row: the more unusual the row, the more often.

    The rule for a few unusual rows can let in a whole attack. Rows drawn evenly would leave its sides untested.
    """
    as_unusual = len(scores) - np.searchsorted(np.sort(scores), scores)
    return _shares(1 / np.sqrt(as_unusual))


def _shares(amounts: np.ndarray) -> np.ndarray:
    """The amounts, scaled to add up to 1. They all stay 0 if they all are."""
    return amounts / (amounts.sum() or 1)


def _depths(scores: np.ndarray, threshold: float, usual_score: float) -> np.ndarray:
    """How clearly each score is an anomaly's: 0 up to the threshold, then rising ever more slowly.

    The unit is the distance from the usual score to the threshold. Anomalies are mostly well past the threshold, and
    to chase probes that are just past it costs false alarms.
    """
    with np.errstate(over="ignore"):
        unit = np.clip(threshold - usual_score, np.finfo(float).tiny, np.finfo(float).max)
        beyond = ((scores - threshold) / unit).clip(min=0)
    # It levels off, which keeps a few huge scores, such as those of unseen values, from outweighing all the rest.
    return np.arctan(beyond)


class Prober:
    """Makes rows from `normal` ones. Each of its `makers` is one kind of probe, and gives `count` of them.

    Numbers move in compressed units, and stay within the widest envelope. Categories and gaps come from another row.
    Probes that may be anomalies draw their rows by the given `chances`.
    """

    def __init__(self, space: Space, normal: np.ndarray, chances: np.ndarray, rng: np.random.Generator) -> None:
        self.space = space
        self.rows = normal
        self.chances = chances
        self.movable = np.isfinite(normal) & space.bounded
        self.compressed = np.where(self.movable, space.compress(normal), 0).astype(np.float32)
        self.centred = self.compressed - self.compressed.mean(axis=0)
        deviation = self.centred.std(axis=0, dtype=float)
        self.standard = np.rint(VALUE_UNIT * self.centred / np.where(deviation > 0, deviation, 1))
        self.neighbours = self._find_neighbours(rng)

    def makers(self) -> list[Callable[[int, np.random.Generator], np.ndarray]]:
        """The first kind stands in for normal rows, and the others for anomalies."""
        return [self.near, self.blended, self.swapped, self.grafted, self.shifted, self.poked]

    def near(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Stand-ins for fresh normal rows. Each differs from a real row by up to about as much as its neighbour."""
        source = rng.integers(len(self.rows), size=count)
        partner = self.neighbours[source]
        difference = self._difference(source, partner)
        factor = rng.standard_normal(difference.shape, dtype=np.float32) * _fractions(count, rng)
        return self._moved(source, factor * difference, partner, swap=factor > 1)

    def blended(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Mixtures of three rows, which keep the features' spreads and correlations but fall between the clusters."""
        source = self._pick(count, rng)
        partner = self._pick(count, rng)
        third = self._pick(count, rng)
        own = self.centred[source]
        # The difference of two rows has twice the variance of one.
        other = (self.centred[partner] - self.centred[third]) / sqrt(2)
        angle = _fractions(count, rng) * (pi / 2)
        blend = np.cos(angle) * own + np.sin(angle) * other
        return self._moved(source, blend - own, partner, swap=np.sin(angle) > np.cos(angle))

    def swapped(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Usual values in unusual company: each feature comes from one of two rows."""
        swap = rng.random((count, self.rows.shape[1]), dtype=np.float32) < _fractions(count, rng)
        return np.where(swap, self.rows[self._pick(count, rng)], self.rows[self._pick(count, rng)])

    def grafted(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """A feature and those related to it come from another row, which is often extreme in that feature.

        A detector may shrug at one odd feature among several that say the same. Attacks change them all together.
        """
        size, width = self.rows.shape
        correlation = self.standard.T @ self.standard / (VALUE_UNIT**2 * size)
        np.fill_diagonal(correlation, 1)
        feature = rng.integers(width, size=count)
        swap = correlation[feature] ** 2 > _fractions(count, rng)

        # The cosine of a random angle is most often near one of its ends.
        quantile = (1 + np.cos(pi * rng.random(count))) / 2
        rank = np.rint(quantile * (size - 1)).astype(int)
        partner = np.argsort(self.rows, axis=0, kind="stable")[rank, feature]
        return np.where(swap, self.rows[partner], self.rows[self._pick(count, rng)])

    def shifted(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Rows on the line through two rows: towards the second, or as far away from it."""
        source = self._pick(count, rng)
        partner = self._pick(count, rng)
        factor = 2 * _fractions(count, rng) - 1
        return self._moved(source, factor * self._difference(source, partner), partner, swap=factor > 1 / 2)

    def poked(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """One feature is set anywhere in the widest envelope."""
        space = self.space
        feature = rng.integers(self.rows.shape[1], size=count)
        low = space.compress(space.low[feature], feature)
        high = space.compress(space.high[feature], feature)
        anywhere = space.expand(low + rng.random(count) * (high - low), feature)

        partner = self._pick(count, rng)
        points = self.rows[self._pick(count, rng)]
        values = np.where(self.movable[partner, feature], anywhere, self.rows[partner, feature])
        points[np.arange(count), feature] = values
        return space.tidy(points)

    def _difference(self, source: np.ndarray, partner: np.ndarray) -> np.ndarray:
        return (self.compressed[partner] - self.compressed[source]) * self.movable[partner]

    def _pick(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.choice(len(self.rows), count, p=self.chances)

    def _moved(self, source: np.ndarray, shift: np.ndarray, partner: np.ndarray, swap: np.ndarray) -> np.ndarray:
        """The `source` rows, moved by `shift`. A cell that cannot move is the `partner`'s wherever `swap` is set."""
        space = self.space
        points = self.rows[source]
        moved = space.expand(self.compressed[source] + shift).clip(space.low, space.high)
        np.copyto(points, moved, where=self.movable[source] & (shift != 0))
        if not self.movable.all():
            fixed = ~(self.movable[source] & self.movable[partner])
            np.copyto(points, self.rows[partner], where=swap & fixed)
        return space.tidy(points)

    def _find_neighbours(self, rng: np.random.Generator) -> np.ndarray:
        """For each row, the nearest of some random other rows."""
        points = self.standard.copy()
        # Each category gets a random place on a line, so that rows of the same one are nearer to each other.
        for index in np.flatnonzero(~self.space.ordered):
            values, level = np.unique(self.rows[:, index], return_inverse=True)
            points[:, index] = np.rint(VALUE_UNIT * rng.standard_normal(len(values)))[level]

        size = len(points)
        candidates = self.space.settings.neighbour_candidates
        neighbours = np.empty(size, np.intp)
        for block in np.array_split(rng.permutation(size), ceil(size / candidates)):
            others = rng.choice(size, min(candidates, size), replace=False)
            # This is the squared distance, less a term that is the same for all the candidates of a row.
            distance = (points[others] ** 2).sum(axis=1) - 2 * points[block] @ points[others].T
            distance[block[:, None] == others] = np.inf
            neighbours[block] = others[distance.argmin(axis=1)]
        return neighbours


def _fractions(count: int, rng: np.random.Generator) -> np.ndarray:
    """A column of random numbers between 0 and 1, one for each probe."""
    return rng.random((count, 1), dtype=np.float32)
