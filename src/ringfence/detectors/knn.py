"""Distance to the nearest training rows."""

from typing import Any

import numpy as np

from ringfence._support.parallel import fast_kernel, map_blocks
from ringfence._support.parameters import require_choice, require_count
from ringfence._support.progress import task
from ringfence.detectors.base import BLOCK, Detector
from ringfence.detectors.ledger import row_keys
from ringfence.detectors.neighbours import Neighbours
from ringfence.detectors.stored import require, stored_array

DAMPING = 0.4  # 0 would ignore how sparse a neighbourhood is, and 1 gives sparse ones too much room
SMOOTHING = 0.3  # of the mean spacing, so that a stack of equal rows is not infinitely strict
SCOUTS = 1024


class KNN(Detector):
    """Scores a row by how far it is from its `k` nearest training rows. The search is exact.

    With `method="kth"`, the score is the Euclidean distance to the k-th nearest. With `"relative"`, it averages the
    distance to the neighbours and to their centre, the nearest counting most, and forgives some of it where the
    neighbours are themselves far apart.

    `max_rows` bounds the training rows that are kept, and so the time to score and the model's size. Half are drawn
    at random, and half are the most unusual, so that rare kinds of normal rows stay normal. See `Detector` for the
    other parameters. Many irrelevant columns drown the distance: leave them out.

    >>> rows = np.arange(10.0).reshape(-1, 1)
    >>> KNN(k=2, scale=None, false_alarm_rate=0.1).fit(rows).anomaly_score(np.array([[4.5], [20.0]])).tolist()
    [0.5, 12.0]
    """

    name = "knn"
    holds_training_rows = True
    _stored = ("points_", "spacing_")
    _excess_weight = 0.1

    def __init__(
        self,
        *,
        k: int = 5,
        method: str = "kth",
        max_rows: int | None = None,
        false_alarm_rate: float = 0.01,
        contamination: float = 0.0,
        scale: str | None = "auto",
        random_state: Any = None,
    ) -> None:
        self.k = k
        self.method = method
        self.max_rows = max_rows
        self.false_alarm_rate = false_alarm_rate
        self.contamination = contamination
        self.scale = scale
        self.random_state = random_state

    def _require_valid_params(self) -> None:
        require_count("k", self.k)
        require_choice("method", self.method, ("kth", "relative"))
        if self.max_rows is not None:
            require_count("max_rows", self.max_rows, 4)

    def _rows_to_learn(self, matrix: np.ndarray, rng: np.random.Generator) -> np.ndarray | slice:
        if self.max_rows is None or len(matrix) <= self.max_rows:
            return slice(None)
        drawn = rng.choice(len(matrix), self.max_rows // 2, replace=False)
        scouts = Neighbours(self.encoding_.points(matrix[drawn[:SCOUTS]]))

        def remoteness(block: slice) -> np.ndarray:  # from a second scout: one may itself be of a rare kind
            return scouts.nearest(self.encoding_.points(matrix[block]), 2)[0][:, -1]

        remote = np.concatenate(map_blocks(remoteness, len(matrix), BLOCK))
        remote[drawn] = np.inf
        return np.sort(np.argpartition(-remote, self.max_rows)[: self.max_rows])

    def _fit_and_score(self, points: np.ndarray, negatives: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        kept, stand_in = _thin_twins(points, self.k + 1)
        self.points_ = points[kept]
        self._index = Neighbours(self.points_)
        with task("Finding neighbours", len(kept)) as advance:
            found = []
            for start in range(0, len(kept), 8 * BLOCK):
                found.append(self._index.nearest(self.points_[start : start + 8 * BLOCK], self.k + 1))
                advance(len(found[-1][0]))
        # A row's nearest is itself, or a twin that does as well.
        distances, neighbours = (np.concatenate(part)[:, 1:].copy() for part in zip(*found, strict=True))
        spacing = distances.mean(axis=1)
        self.spacing_ = (spacing / (spacing[stand_in].mean() or 1.0) + SMOOTHING) ** DAMPING
        return self._combine(self.points_, distances, neighbours)[stand_in]

    def _score(self, points: np.ndarray) -> np.ndarray:
        return self._combine(points, *self._index.nearest(points, min(self.k, len(self.points_) - 1)))

    def _combine(self, points: np.ndarray, distances: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
        if self.method == "kth":
            return distances[:, -1]
        weights = 1 / np.arange(1, distances.shape[1] + 1)
        scores = np.empty(len(points))
        _relative(points, distances, neighbours, self.points_, self.spacing_, weights / weights.sum(), scores)
        return scores

    def _restore(self, width: int) -> None:
        self.points_ = stored_array(self.points_, np.float64, None, width)
        self.spacing_ = stored_array(self.spacing_, np.float64, len(self.points_))
        require(len(self.points_) > 1 and np.isfinite(self.points_).all() and (self.spacing_ > 0).all())
        self._index = Neighbours(self.points_)


class RelativeKNN(KNN):
    """The default detector: `KNN` with `method="relative"`, ten neighbours and a bound on the rows that it keeps."""

    name = "relative-knn"
    method = "relative"

    def __init__(
        self,
        *,
        k: int = 10,
        max_rows: int | None = 20_000,
        false_alarm_rate: float = 0.01,
        contamination: float = 0.0,
        scale: str | None = "auto",
        random_state: Any = None,
    ) -> None:
        self.k = k
        self.max_rows = max_rows
        self.false_alarm_rate = false_alarm_rate
        self.contamination = contamination
        self.scale = scale
        self.random_state = random_state


def _thin_twins(points: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The points that are left when none occurs more than `most` times; and for each point, an equal one of those."""
    keys = row_keys(points)
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    keep = np.ones(len(keys), bool)
    keep[most:] = keys[most:] != keys[:-most]
    stand_in = np.empty(len(keys), np.int64)
    stand_in[order] = np.cumsum(keep) - 1
    return order[keep], stand_in


@fast_kernel
def _relative(
    points: np.ndarray,
    distances: np.ndarray,
    neighbours: np.ndarray,
    known: np.ndarray,
    spacing: np.ndarray,
    weights: np.ndarray,
    scores: np.ndarray,
) -> None:
    offset = np.empty(points.shape[1])
    for row in range(len(points)):
        distance = local_spacing = off_centre = 0.0
        for column in range(len(offset)):
            offset[column] = 0.0
        for rank in range(len(weights)):
            neighbour = neighbours[row, rank]
            weight = weights[rank]
            distance += weight * distances[row, rank]
            local_spacing += weight * spacing[neighbour]
            for column in range(len(offset)):
                offset[column] += weight * (points[row, column] - known[neighbour, column])
        for column in range(len(offset)):
            off_centre += offset[column] * offset[column]
        scores[row] = (distance + np.sqrt(off_centre)) / 2 / local_spacing
