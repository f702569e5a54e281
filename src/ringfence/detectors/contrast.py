"""A forest that tells the rows of one class from unlabelled rows (bagging as in Mordelet and Vert, 2014).

The unlabelled rows hold members of the class too. Yet if the labelled members are a fair sample of all, whatever
ranks labelled rows before unlabelled ones also ranks the class before the rest (Elkan and Noto, 2008).
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.stats import ks_2samp
from sklearn.tree import DecisionTreeRegressor

from ringfence._support.parallel import parallel_map
from ringfence._support.parameters import require_count
from ringfence.detectors import CONTRAST
from ringfence.detectors.base import Detector
from ringfence.detectors.encoding import Encoding
from ringfence.detectors.forest_trees import LEAF, Trees
from ringfence.detectors.ledger import Ledger
from ringfence.detectors.stored import require, stored_array
from ringfence.errors import InputError

# A tree grows on half the rows of each side, but on no more than these. Other trees draw other rows.
MOST_ROWS = 3000
# Smaller leaves would learn which members of the class happen to have a label.
LEAF_ROWS = 8
# Each split chooses among this share of the columns, or among the root of their number if that is more.
COLUMN_SHARE = 0.3
# The two sides are taken to differ if chance would part them as well less often than this.
SIGNIFICANCE = 0.01
# In standard errors. The widest gap is partly luck, and where most rows are of the class it rejects too many of them.
DOUBT = 0.5


class _Tree(NamedTuple):
    """The nodes, as `Trees` takes them; the rows that the tree has not seen; and its scores for those."""

    columns: np.ndarray
    values: np.ndarray
    unseen: np.ndarray
    scores: np.ndarray


class Contrast(Detector):
    """Scores rows from 0, where all rows are of the class, to 1, where all are unlabelled. Both sides weigh the same.

    The rows whose `y` is True are the unlabelled ones. They are usually the very rows to judge, so each training row
    keeps the score of the trees that did not grow on it. Values that no training row had do not raise a score.

    After `fit`, `balanced_rate_` is the `false_alarm_rate` that best parts the class from the rest, and
    `sides_differ_` says whether the sides differ by more than chance. A model file holds neither.
    """

    name = CONTRAST
    holds_training_rows = True  # as hashes, by which they are known again
    _stored = ("columns_", "values_")

    def __init__(
        self,
        *,
        n_estimators: int = 150,
        false_alarm_rate: float = 0.0,
        contamination: float = 0.0,
        scale: str | None = "auto",
        random_state: Any = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.false_alarm_rate = false_alarm_rate
        self.contamination = contamination
        self.scale = scale
        self.random_state = random_state

    def _require_valid_params(self) -> None:
        require_count("n_estimators", self.n_estimators)

    def _learn(self, matrix: np.ndarray, negatives: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if len(negatives) < 2:
            raise InputError("A contrast needs at least 2 unlabelled rows: those whose y is True.")
        rows = np.vstack([matrix, negatives])
        is_unlabelled = np.arange(len(rows)) >= len(matrix)
        self.encoding_ = Encoding.fit(rows, self.schema_, bool(self.scale))[0]
        scores = self._grow(self.encoding_.points(rows), is_unlabelled, rng)
        self.spread_ = float(np.ptp(scores))
        self.ceiling_ = 1.0
        self.ledger_ = Ledger.of(rows, scores)

        # Equal rows share one score from here on.
        scores = self.ledger_.look_up(rows)
        own, others = scores[~is_unlabelled], scores[is_unlabelled]
        self.balanced_rate_ = balanced_rate(own, others)
        self.sides_differ_ = bool(ks_2samp(own, others, alternative="greater", method="asymp").pvalue < SIGNIFICANCE)
        return np.empty(0, int)

    def _grow(self, points: np.ndarray, is_unlabelled: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Grow the forest. Gives each point's mean score by the trees that have not seen it."""
        narrow = points.astype(np.float32)
        trees = parallel_map(lambda own: _grow_tree(narrow, is_unlabelled, own), rng.spawn(self.n_estimators))
        self.columns_ = np.concatenate([tree.columns for tree in trees])
        self.values_ = np.concatenate([tree.values for tree in trees])
        self._restore(points.shape[1])

        totals, counts = np.zeros((2, len(points)))
        for tree in trees:
            totals[tree.unseen] += tree.scores
            counts[tree.unseen] += 1
        # In a very small forest, every tree may have seen a point.
        never_unseen = counts == 0
        totals[never_unseen] = self._score(points[never_unseen])
        return totals / counts.clip(min=1)

    def _score(self, points: np.ndarray) -> np.ndarray:
        return self._trees.total_lengths(points) / self._trees.count

    def _with_novelty(self, scores: np.ndarray, novelty: np.ndarray | None) -> np.ndarray:
        """A fraud that is larger than any before it is still like the frauds."""
        return scores

    def score_matrix(self, matrix: np.ndarray) -> np.ndarray:
        return self.fresh_scores(matrix)

    def _restore(self, width: int) -> None:
        columns = stored_array(self.columns_, np.int32, None)
        values = stored_array(self.values_, np.float64, len(columns))
        require(np.isfinite(values).all())
        plain_axes = np.tile([0.0, 0.0, 1.0], (width, 1))  # The points are scaled already.
        self._trees = Trees(columns, values, plain_axes)


def _grow_tree(points: np.ndarray, is_unlabelled: np.ndarray, rng: np.random.Generator) -> _Tree:
    weights = np.zeros(len(points))
    for side in np.flatnonzero(~is_unlabelled), np.flatnonzero(is_unlabelled):
        count = min((len(side) + 1) // 2, MOST_ROWS)
        weights[rng.choice(side, count, replace=False)] = 1 / count
    drawn = weights > 0

    width = points.shape[1]
    choices = max(round(COLUMN_SHARE * width), round(width**0.5))
    tree = DecisionTreeRegressor(min_samples_leaf=LEAF_ROWS, max_features=choices, random_state=rng.integers(2**31))
    tree.fit(points[drawn], is_unlabelled[drawn], sample_weight=weights[drawn])

    # scikit-learn numbers the nodes depth first, left before right, which is the order that `Trees` takes.
    nodes = tree.tree_
    is_leaf = nodes.children_left == nodes.children_right
    columns = np.where(is_leaf, LEAF, nodes.feature).astype(np.int32)
    values = np.where(is_leaf, nodes.value[:, 0, 0], nodes.threshold)
    return _Tree(columns, values, ~drawn, tree.predict(points)[~drawn].astype(np.float32))


def balanced_rate(own: np.ndarray, others: np.ndarray) -> float:
    """The share of the class to reject, from the scores of its `own` rows and of the unlabelled `others`.

    The threshold that leaves the widest gap between the shares of the two that match also leaves the widest gap between
    the class and the rest, however many members the unlabelled rows hide. Of thresholds that fall short of that gap by
    less than `DOUBT` standard errors, the most lenient is taken.
    """
    thresholds = np.sort(own)
    own_matching = np.searchsorted(thresholds, thresholds, side="right") / len(own)
    others_matching = np.searchsorted(np.sort(others), thresholds, side="right") / len(others)
    gaps = own_matching - others_matching

    best = gaps.argmax()
    variance = own_matching[best] * (1 - own_matching[best]) / len(own)
    variance += others_matching[best] * (1 - others_matching[best]) / len(others)
    chosen = np.flatnonzero(gaps >= gaps[best] - DOUBT * variance**0.5)[-1]
    # `Detector.threshold_` rounds the rate down to a rank, so it is given the middle of one.
    return float((len(own) - chosen + 0.5) / (len(own) + 1))
