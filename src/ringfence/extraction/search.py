"""The search for boxes: start with one, and split, add and refit them while that pays.

With d features, it maximises

    the weight of the points that the rules allow - rule_price * rules - condition_price * sqrt(d) * conditions

Each listed value counts as a condition here, and the envelope's conditions are free. The search stops when a round
gains less than a condition costs.
"""

from dataclasses import dataclass
from math import ceil, sqrt
from typing import NamedTuple

import numpy as np

from ringfence._support.parallel import parallel_map
from ringfence.extraction.descent import add_to_histogram, count_breaches, descend
from ringfence.extraction.grid import Grid
from ringfence.extraction.probes import Evidence, in_weight_units
from ringfence.extraction.settings import BINS, Settings

# The size given to a condition that descent has not yet priced. It tops any real size, so descent looks there first.
UNPRICED = 1e4


@dataclass
class Box:
    """`mask` has the bins that it allows, and `sizes` the number of conditions that this takes on each feature."""

    mask: np.ndarray
    sizes: np.ndarray

    def copy(self) -> Box:
        return Box(self.mask.copy(), self.sizes.copy())


class Cut(NamedTuple):
    """Parts a feature's bins in two. `left` marks those on one side."""

    feature: int
    left: np.ndarray


class Split(NamedTuple):
    """Two boxes to take the place of one, and how much more they are worth."""

    gain: float
    halves: list[Box]


NO_SPLIT = Split(0.0, [])


class BoxSearch:
    """Maximises the weight of the points that the `envelope` and one of the `boxes` allow, less the boxes' prices."""

    def __init__(self, grid: Grid, evidence: Evidence, settings: Settings) -> None:
        self.grid = grid
        self.settings = settings
        self.price = in_weight_units(settings.condition_price * sqrt(len(grid.features)))
        self.rule_price = in_weight_units(settings.rule_price)

        # Points beyond the widest envelope are flagged whatever the boxes do.
        weighted = np.flatnonzero(evidence.weights)
        bins = grid.bins(evidence.points[weighted])
        reachable = grid.is_reachable(bins)
        kept = weighted[reachable]
        self.rows = bins[reachable]
        self.columns = np.ascontiguousarray(self.rows.T)
        self.weights = evidence.weights[kept]
        self.is_normal_row = (kept < evidence.real) & (self.weights > 0)

        self.envelope = self._widest_box()
        self.boxes = [self._widest_box()]
        self._tried: set[bytes] = set()
        # Which points the envelope allows, which each box holds, and how many boxes hold each point.
        self.enclosed = np.ones(len(kept), bool)
        self.held = [np.ones(len(kept), bool)]
        self.cover = np.ones(len(kept), np.int32)

    def grow(self) -> None:
        """Split, add and refit boxes, until a round of that gains less than a condition costs."""
        # For now the envelope may bar no normal row, or it would cut off a small cluster before that had a box.
        self._fit_envelope(spared=self.is_normal_row)
        self._refit()
        while True:
            before = self.objective()
            self._split_boxes()
            self._add_box()
            self._refit()
            if self.objective() < before + self.price:
                break
        self._fit_envelope()
        self._refit()

    def raise_price(self, factor: float) -> None:
        """Make conditions dearer by this `factor`, and give up those that no longer pay."""
        self.price = float(ceil(self.price * factor))
        self._refit()

    def objective(self) -> float:
        allowed = self.enclosed & (self.cover > 0)
        return self.weights[allowed].sum() - sum(self._price_of(box) for box in self.boxes)

    def _refit(self) -> None:
        """Fit each box to the points that no other holds, and drop it if it does not pay."""
        for index in reversed(range(len(self.boxes))):
            box = self.boxes[index]
            self._descend(box, self._left_to(index))
            self._put(index, box)
            if len(self.boxes) > 1 and not self._pays(index):
                self._drop(index)

    def _fit_envelope(self, spared: np.ndarray | bool = False) -> None:
        """Fit it to the points that the boxes hold, and bar none of the `spared`. Its bounds cost nothing."""
        all_anomalies = -self.weights[self.weights < 0].sum()
        weights = self.weights + all_anomalies * spared
        points = np.flatnonzero(self.cover)
        envelope = self.envelope
        descend(self.rows, self.columns, weights, points, self.grid.layout, 0.0, envelope.mask, envelope.sizes)
        self.enclosed = self._breaches(envelope) == 0

    def _add_box(self) -> None:
        """Add a box that starts around the normal rows that none holds. The next refit drops it unless it pays."""
        free = self.enclosed & (self.cover == 0)
        left_out = self.rows[free & self.is_normal_row]
        if len(left_out) >= self.settings.fewest_rule_rows and len(self.boxes) < self.settings.max_rules:
            mask = self.grid.mask_around(_central_half(left_out))
            box = Box(mask, UNPRICED * (mask != self.grid.widest).any(axis=1))
            self._descend(box, free)
            self._append(box)

    def _split_boxes(self) -> None:
        """Split the boxes that gain by it, best first, as far as the limit on rules allows."""
        room = self.settings.max_rules - len(self.boxes)
        if not room:
            return
        # To save time, a box is tried again only once it has changed.
        untried = [index for index, box in enumerate(self.boxes) if box.mask.tobytes() not in self._tried]
        self._tried.update(box.mask.tobytes() for box in self.boxes)
        splits = dict(zip(untried, parallel_map(self._best_split, untried), strict=True))
        paying = [index for index in untried if splits[index].gain > 0]
        paying.sort(key=lambda index: -splits[index].gain)
        for index in paying[:room]:
            first, second = splits[index].halves
            self._put(index, first)
            self._append(second)

    def _best_split(self, index: int) -> Split:
        box = self.boxes[index]
        free = self._left_to(index)
        inside = free & self.held[index]
        cuts = self._promising_cuts(inside)
        if not cuts:
            return NO_SPLIT

        # To save time, cuts are compared on the points in and next to the box. Only the best is fitted on all.
        nearby = free & (self._breaches(box) <= 1)
        worth = self.weights[inside].sum() - self._price_of(box)
        best = max(cuts, key=lambda cut: self._split_at(cut, box, worth, nearby).gain)
        return self._split_at(best, box, worth, free)

    def _split_at(self, cut: Cut, box: Box, worth: float, points: np.ndarray) -> Split:
        """A copy of `box` for each side of the cut, fitted to the `points` on that side. `box` has this `worth`."""
        gain = -worth
        halves = []
        for side in (cut.left, ~cut.left):
            half = box.copy()
            gain += self._descend(half, points & side[self.columns[cut.feature]])
            gain -= self.rule_price
            half.mask[cut.feature] &= side
            half.sizes[cut.feature] = UNPRICED
            halves.append(half)
        return Split(gain, halves)

    def _promising_cuts(self, inside: np.ndarray) -> list[Cut]:
        """Two cuts on each of the features that best set a box's anomalies apart from its normal points.

        One is where they differ most. The other halves the normal points, which finds the gaps between clusters.
        """
        normal = self._shares_by_bin(inside & (self.weights > 0))
        anomalous = self._shares_by_bin(inside & (self.weights < 0))
        if not anomalous.any():
            return []

        # A number's bins are cut in their own order, and a category's in order of how anomalous they are.
        impurity = _ratio(anomalous, normal + anomalous)
        is_number = self.grid.ordered[:, None] > 0
        order = np.where(is_number, np.arange(BINS), np.argsort(impurity, axis=1, kind="stable"))
        normal_left = np.take_along_axis(normal, order, axis=1).cumsum(axis=1)
        anomalous_left = np.take_along_axis(anomalous, order, axis=1).cumsum(axis=1)

        # This is the chi-squared statistic of the cut. Each side must keep enough normal rows for a rule.
        left = (normal_left + anomalous_left) / 2
        contrast = _ratio((normal_left - anomalous_left) ** 2, left * (1 - left))
        least_share = self.settings.fewest_rule_rows / max(self.is_normal_row[inside].sum(), 1)
        contrast[np.minimum(normal_left, 1 - normal_left) <= least_share] = 0
        contrast[self.grid.space.repeats] = 0

        cuts = []
        for feature in np.argsort(-contrast.max(axis=1), kind="stable")[: self.settings.cut_features].tolist():
            for place in _places_to_cut(contrast[feature], normal_left[feature]):
                if contrast[feature, place] > 0:
                    cuts.append(Cut(feature, np.argsort(order[feature]) <= place))
        return cuts

    def _shares_by_bin(self, points: np.ndarray) -> np.ndarray:
        """For each feature, the share of the weight of these points that lies in each bin."""
        histogram = np.zeros(self.grid.widest.shape)
        add_to_histogram(self.rows, np.flatnonzero(points), self.weights, histogram)
        return histogram / (self.weights[points].sum() or 1)

    def _left_to(self, index: int) -> np.ndarray:
        """The points whose verdict is up to this box: the envelope allows them, and no other box holds them."""
        return self.enclosed & (self.cover == self.held[index])

    def _pays(self, index: int) -> bool:
        alone = self.held[index] & self._left_to(index)
        has_rows = self.is_normal_row[alone].sum() >= self.settings.fewest_rule_rows
        return has_rows and self.weights[alone].sum() > self._price_of(self.boxes[index])

    def _price_of(self, box: Box) -> float:
        return self.rule_price + self.price * box.sizes.sum()

    def _widest_box(self) -> Box:
        return Box(self.grid.widest.copy(), np.zeros(len(self.grid.widest)))

    def _put(self, index: int, box: Box) -> None:
        self.cover -= self.held[index]
        self.boxes[index] = box
        self.held[index] = self._breaches(box) == 0
        self.cover += self.held[index]

    def _append(self, box: Box) -> None:
        self.boxes.append(box)
        self.held.append(self._breaches(box) == 0)
        self.cover += self.held[-1]

    def _drop(self, index: int) -> None:
        self.cover -= self.held.pop(index)
        del self.boxes[index]

    def _breaches(self, box: Box) -> np.ndarray:
        breaches = np.empty(len(self.rows), np.uint8)
        count_breaches(self.columns, box.mask, box.sizes, breaches)
        return breaches

    def _descend(self, box: Box, points: np.ndarray) -> float:
        """Fit `box` to the marked `points`, and give its worth on them."""
        chosen = np.flatnonzero(points)
        return descend(self.rows, self.columns, self.weights, chosen, self.grid.layout, self.price, box.mask, box.sizes)


def _central_half(bins: np.ndarray) -> np.ndarray:
    """The binned rows nearest to their median. The others may be strays, which would stretch a box over everything."""
    distances = abs(bins - np.median(bins, axis=0)).sum(axis=1)
    return bins[distances <= np.median(distances)]


def _places_to_cut(contrast: np.ndarray, normal_left: np.ndarray) -> list[int]:
    sharpest = int(contrast.argmax())
    middle = int(abs(normal_left - 1 / 2).argmin())
    return sorted({sharpest, middle})


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """`top / bottom`, and 0 where `bottom` is not positive."""
    return np.divide(top, bottom, out=np.zeros_like(top), where=bottom > 0)
