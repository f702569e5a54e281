"""Nearest neighbours in series too long for all pairs of windows.

A sample of the reference gives each window an upper bound on its distance. Only windows whose bounds could put them
among the top spans meet more of the reference, so the top spans end up exact while most pairs are never compared.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ringfence._support.parallel import parallel_map
from ringfence.series.profile import Metric
from ringfence.series.quantiles import quantiles
from ringfence.series.sliding import covering_means
from ringfence.series.spans import peaks
from ringfence.series.sweep import Windows

ALL_PAIRS = 2_500_000_000  # up to so many pairs of windows, all are compared: 50,000 points against themselves
LEAST_SAMPLE = 2048  # windows of the reference that every window meets, however long the series

HASTE = 40  # a hasty search compares so many times fewer: all pairs up to 8,000 points
FEW_PARTS = 3  # it takes its sample from every third part
STANDING_OUT = 4.0  # a suspect is so many times as far above the median block as the upper quartile is
LEAST_BLOCK = 128  # windows that are searched together; fewer would not repay the cost of a tile's first row
ROUND_COST = 200  # what a round of ranking costs for each window, in pairs
SUSPECTS = 32  # blocks that are compared with each other, so that a rare but recurring pattern is cleared at once
FIRST_BATCH = 32  # blocks besides the leaders that the first round takes on
GROWTH = 4  # a batch and a block's reach grow so many times a round, which keeps the rounds few


@dataclass(frozen=True)
class Search:
    """The distance from each window of `query` to the k-th nearest of `references`, which are phases of one series.

    `edges` cut the references into parts. With `k=None`, the distance is to the second nearest part, so that an
    anomaly is not excused by its one twin. `zone` is given when the query is the reference itself.
    """

    metric: Metric
    query: Windows
    references: Sequence[Windows]
    edges: np.ndarray
    k: int | None
    zone: int | None
    stride: int  # points from one window of the query to the next
    # One of the default's many views takes a smaller sample, and stops if nothing stands out.
    is_hasty: bool = False

    @property
    def parts(self) -> list[range]:
        return [range(start, end) for start, end in pairwise(self.edges.tolist())]

    @property
    def longest_part(self) -> int:
        return int(np.diff(self.edges).max())

    def run(self, top: int, budget: float) -> tuple[np.ndarray, bool]:
        """The distances or their upper bounds, and whether `budget` further pairs made the `top` spans exact."""
        pairs, least_sample = (ALL_PAIRS // HASTE, LEAST_SAMPLE // 2) if self.is_hasty else (ALL_PAIRS, LEAST_SAMPLE)
        sample = max(pairs // (self.query.size * self.stride), least_sample) // len(self.references)
        if sample >= self.edges[-1]:
            return self._from_all_pairs(), True
        # A small sample is taken from fewer parts, as a short stretch is slow to search and may hold no whole period.
        every = FEW_PARTS if self.is_hasty and len(self.parts) > 2 * FEW_PARTS else 1
        first_reach = min(sample // len(self.parts[::every]), self.longest_part - 1)
        bounds = _Bounds(self, first_reach, every)
        if self.is_hasty and not len(bounds.suspects()):
            return bounds.distances, False
        if self.zone is not None:
            bounds.compare_suspects()
        is_exact = bounds.settle(top, budget)
        return bounds.distances, is_exact

    def heads(self, reach: int) -> list[range]:
        """The first `reach` windows of each part."""
        if self.k is not None and reach >= self.longest_part:
            return [range(self.edges[-1])]
        return [part[:reach] for part in self.parts]

    def distances(self, rows: range, stretches: Sequence[range]) -> np.ndarray:
        """The distances of the query's `rows`, if the references had only these `stretches`."""
        if self.k is None:
            parts = [_overlaps(part, stretches) for part in self.parts]
            return self.metric.second_nearest_part(self.query, self.references, rows, parts, self.zone)
        by_phase = [
            self.metric.nearest(self.query, phase, rows, stretches, self.k, self.zone)[:, -1]
            for phase in self.references
        ]
        return np.min(by_phase, axis=0)

    def _from_all_pairs(self) -> np.ndarray:
        if self.k is None and self.zone is not None and len(self.references) == 1:
            return self.metric.second_nearest_own_part(self.query, self.parts, self.zone)
        return self.distances(range(self.query.size), self.heads(self.longest_part))


def _overlaps(part: range, stretches: Sequence[range]) -> list[range]:
    overlaps = [range(max(each.start, part.start), min(each.stop, part.stop)) for each in stretches]
    return [overlap for overlap in overlaps if overlap]


class _Bounds:
    """Upper bounds on a search's distances, which are tightened a block of windows at a time.

    A block's *reach* is how many windows of each part of the reference it has met. At full reach it is exact.
    """

    def __init__(self, search: Search, first_reach: int, every: int) -> None:
        self.search = search
        self.window = search.metric.window
        everything = range(search.query.size)
        self.distances = search.distances(everything, search.heads(first_reach)[::every])
        self.block_size = max(LEAST_BLOCK, 2 * self.window)
        self.blocks = [everything[start : start + self.block_size] for start in everything[:: self.block_size]]
        self.reach = np.full(len(self.blocks), first_reach)

    def suspects(self) -> np.ndarray:
        """The highest blocks, as far as they stand out."""
        heights = self._block_heights(self._point_scores())
        median, quartile = quantiles(heights, [0.5, 0.75])
        highest = np.argsort(-heights)[:SUSPECTS]
        return highest[heights[highest] > median + STANDING_OUT * (quartile - median)]

    def compare_suspects(self) -> None:
        """Let the highest blocks meet each other. The query must be the reference itself."""
        runs = self._runs(self.suspects())
        parallel_map(lambda rows: self._tighten(rows, runs), runs)

    def settle(self, top: int, budget: float) -> bool:
        """Tighten the bounds until the `top` spans are exact, and say whether `budget` pairs were enough."""
        full_reach = self.search.longest_part
        pairs_per_reach = len(self.search.parts) * len(self.search.references) * self.block_size
        bar = np.inf
        batch = FIRST_BATCH
        while True:
            # The leaders are the blocks that are not yet exact, and as high as a top span.
            points = self._point_scores()
            heights = self._block_heights(points)
            top_scores = peaks(points, self.window, float(np.median(points)))["score"][:top]
            ranked = np.argsort(-heights, kind="stable")
            pending = ranked[self.reach[ranked] < full_reach]
            is_leader = heights[pending] >= top_scores.min(initial=np.inf)
            if not is_leader.any():
                return True

            # The spans that are already exact set a bar. A block above it may yet lead.
            exact_scores = self._exact_span_scores(points)
            if len(exact_scores) >= top:
                bar = exact_scores[top - 1]
            followers = pending[~is_leader & (heights[pending] > bar)][:batch]

            # The leaders meet the whole reference and the followers more of it, as far as the budget goes.
            chosen = np.concatenate([pending[is_leader], followers])
            reach = np.minimum(self.reach[chosen] * GROWTH, full_reach)
            reach[: is_leader.sum()] = full_reach
            costs = ROUND_COST * len(self.distances) + np.cumsum(reach * pairs_per_reach)
            affordable = int(np.searchsorted(costs, budget, "right"))
            if not affordable:
                return False
            self._extend(chosen[:affordable], reach[:affordable])
            budget -= costs[affordable - 1]
            batch *= GROWTH

    def _extend(self, blocks: np.ndarray, reach: np.ndarray) -> None:
        self.reach[blocks] = reach
        parallel_map(lambda block: self._tighten(self.blocks[block], self.search.heads(self.reach[block])), blocks)

    def _runs(self, blocks: np.ndarray) -> list[range]:
        """The windows of some blocks, with neighbouring blocks joined."""
        blocks = np.sort(blocks)
        runs = np.split(blocks, np.flatnonzero(np.diff(blocks) > 1) + 1)
        return [range(self.blocks[run[0]].start, self.blocks[run[-1]].stop) for run in runs if len(run)]

    def _tighten(self, rows: range, stretches: Sequence[range]) -> None:
        held = self.distances[rows.start : rows.stop]
        np.minimum(held, self.search.distances(rows, stretches), out=held)

    def _point_scores(self) -> np.ndarray:
        scores, _ = covering_means(self.distances, self.window)
        return np.nan_to_num(scores)

    def _block_heights(self, points: np.ndarray) -> np.ndarray:
        """For each block, the highest point that its windows have a part in. They reach into the next block."""
        highest = np.maximum.reduceat(points, np.arange(0, len(points), self.block_size))
        in_next = np.append(highest[1:], 0)
        return np.maximum(highest, in_next)[: len(self.blocks)]

    def _exact_span_scores(self, points: np.ndarray) -> np.ndarray:
        """The scores of the spans in the blocks that are at full reach, highest first."""
        count = len(self.distances)
        is_exact = np.repeat(self.reach >= self.search.longest_part, self.block_size)[:count]
        return peaks(np.where(is_exact, points[:count], 0), self.window)["score"]
