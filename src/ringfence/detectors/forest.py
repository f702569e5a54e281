"""The isolation forest (Liu, Ting and Zhou, 2008)."""

from math import ceil, log2
from typing import Any

import numpy as np

from ringfence._support.parameters import require_choice, require_count
from ringfence.data.schema import Rows
from ringfence.detectors.base import Detector
from ringfence.detectors.forest_trees import Growth, Trees, grow, typical_lengths
from ringfence.detectors.stored import require, stored_array


class IsolationForest(Detector):
    """Random trees cut rows apart; a row that stands alone after few cuts is anomalous.

    Each of `n_estimators` trees grows on `max_samples` rows, to depth ceil(log2(max_samples)) or, with `full_depth`,
    until each row stands alone. The score is the textbook's 2^(-mean path length / c(max_samples)), plus a term that
    rises beyond the training range; `scale=None` gives the textbook's alone. See `Detector` for the other parameters.

    It is the fastest detector and keeps no training rows, but misses values that are odd only in combination.

    >>> forest = IsolationForest(random_state=0).fit(np.random.default_rng(0).normal(size=(1000, 2)))
    >>> forest.is_anomaly(np.array([[0.0, 0.0], [0.0, 30.0]])).tolist()
    [False, True]
    """

    name = "forest"
    _stored = ("columns_", "values_", "typical_length_")
    _takes_raw_points = True  # scaling shapes only where cuts fall, which spares each row its logarithms

    def __init__(
        self,
        *,
        n_estimators: int = 100,
        max_samples: int = 256,
        full_depth: bool = False,
        false_alarm_rate: float = 0.01,
        contamination: float = 0.0,
        scale: str | None = "auto",
        random_state: Any = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_samples = max_samples
        self.full_depth = full_depth
        self.false_alarm_rate = false_alarm_rate
        self.contamination = contamination
        self.scale = scale
        self.random_state = random_state

    def path_lengths(self, X: Rows) -> np.ndarray:
        """Each row's mean path length over the trees. A leaf of k rows adds c(k)."""
        matrix = self.encode(X)
        points = self.encoding_.points(matrix, raw=True)
        return self._trees.total_lengths(points) / self._trees.count

    def _require_valid_params(self) -> None:
        require_count("n_estimators", self.n_estimators)
        require_count("max_samples", self.max_samples, 2)
        require_choice("full_depth", self.full_depth, (False, True))

    def _rows_to_learn(self, matrix: np.ndarray, rng: np.random.Generator) -> np.ndarray | slice:
        enough = 2 * self.n_estimators * self.max_samples
        return slice(None) if len(matrix) <= enough else np.sort(rng.choice(len(matrix), enough, replace=False))

    def _fit(self, points: np.ndarray, negatives: np.ndarray, rng: np.random.Generator) -> None:
        self._grow(points, rng)

    def _grow(self, points: np.ndarray, rng: np.random.Generator) -> Growth:
        size = min(self.max_samples, len(points))
        depth = size if self.full_depth else ceil(log2(size))
        growth = grow(points, self.encoding_.axes, self.n_estimators, size, depth, rng)
        self.columns_ = growth.columns
        self.values_ = growth.values
        self.typical_length_ = float(typical_lengths(size)[-1]) or 1.0
        self._trees = Trees(self.columns_, self.values_, self.encoding_.axes)
        return growth

    def _fit_and_score(self, points: np.ndarray, negatives: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A point is scored by the trees that did not grow on it, if there are enough of those."""
        if len(points) < 2 * self.max_samples:
            return super()._fit_and_score(points, negatives, rng)
        growth = self._grow(points, rng)
        own_trees = np.bincount(growth.members.ravel(), minlength=len(points))
        own_lengths = np.bincount(growth.members.ravel(), growth.lengths.ravel(), len(points))
        others = np.where(own_trees < self.n_estimators, self.n_estimators - own_trees, np.nan)
        return np.exp2((own_lengths - self._trees.total_lengths(points)) / others / self.typical_length_)

    def _score(self, points: np.ndarray) -> np.ndarray:
        return np.exp2(self._trees.total_lengths(points) * (-1 / (self._trees.count * self.typical_length_)))

    def _restore(self, width: int) -> None:
        columns = stored_array(self.columns_, np.int32, None)
        values = stored_array(self.values_, np.float64, len(columns))
        require(np.isfinite(values).all() and self.typical_length_ > 0)
        self._trees = Trees(columns, values, self.encoding_.axes)
