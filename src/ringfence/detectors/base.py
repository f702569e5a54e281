"""The contract that every detector keeps: rows in raw units in, scores out, and a threshold that holds its rate.

The threshold is a quantile of the scores that training rows got from a model that had not seen them. With n such rows
the rate is at least 1 / (n + 1), and tied scores lower it.

With `contamination`, the detector learns from all but that share of the most remote rows (`outliers`), and the
threshold flags that share. A detector that holds training rows scores each of them as if it had been left out.
"""

import copy
import logging
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ringfence._support.parallel import map_blocks
from ringfence._support.parameters import require_choice, require_range
from ringfence.data.schema import Rows, Schema
from ringfence.detectors.encoding import Encoding
from ringfence.detectors.estimator import OutlierEstimator, as_table
from ringfence.detectors.ledger import Ledger, row_keys
from ringfence.detectors.outliers import ordinary_rows
from ringfence.detectors.stored import require, stored_array
from ringfence.errors import InputError
from ringfence.network.windows import with_counts

FOLDS = 5
BLOCK = 2048
CALIBRATION_ROWS = 50_000
ROUNDING = 1e-5  # of the scores' spread: how far the threshold clears tied scores, which float32 may blur

log = logging.getLogger(__name__)


class Detector(OutlierEstimator):
    """Learns what is normal from rows in raw units, and scores rows: higher is more anomalous.

    Every detector takes `false_alarm_rate`, the share of new normal rows to flag; `contamination`, the share of the
    training rows that may be anomalies, which then is the share of them flagged; `scale`, "auto" or None to leave
    numbers as they are; and `random_state`.

    A subclass sees only encoded points. It defines `_fit` and `_score`, and lists what it learns in `_stored`.
    """

    name: ClassVar[str]
    holds_training_rows: ClassVar[bool] = False
    _stored: ClassVar[tuple[str, ...]]
    _takes_raw_points: ClassVar[bool] = False  # points that are encoded but not scaled
    _excess_weight: ClassVar[float] = 1.0  # less where the method's own score keeps rising beyond the training range

    false_alarm_rate: float
    contamination: float
    scale: str | None
    random_state: Any
    # Where scoring is slow, the scores of training rows that were not learned, as drawing rules asks for them again.
    _recent: Ledger | None = None

    def _fit(self, points: np.ndarray, negatives: np.ndarray, rng: np.random.Generator) -> None:
        """Learn from normal `points`, rebinding the attributes in `_stored`. `negatives` are known anomalies.

        A subclass defines this, or `_fit_and_score`, or both.
        """
        self._fit_and_score(points, negatives, rng)

    def _score(self, points: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _fit_and_score(self, points: np.ndarray, negatives: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """`_fit`, and each point's score by a model that has not seen it; NaN where there is none."""
        scores = np.empty(len(points))
        fold = rng.permutation(len(points)) % FOLDS
        for held in (fold == number for number in np.unique(fold)):
            other = copy.copy(self)
            other._fit(points[~held], negatives, rng)
            scores[held] = other._score(points[held])
        self._fit(points, negatives, rng)
        return scores

    def _rows_to_learn(self, matrix: np.ndarray, rng: np.random.Generator) -> np.ndarray | slice:
        return slice(None)

    def _own_threshold(self) -> float | None:
        """The method's own boundary, where that and not `false_alarm_rate` decides."""
        return None

    def _require_valid_params(self) -> None:
        """Raise InputError for a parameter that cannot be used."""

    def _restore(self, width: int) -> None:
        """Check the `_stored` attributes after loading, for points of `width` columns."""

    def fit(self, X: Rows, y: Any = None, *, schema: Schema | None = None) -> Self:
        """Learn from the rows of `X`. With a `schema`, only its features are read.

        Rows whose `y` is True or -1 are known anomalies, and are not learned as normal. Other labels are ignored.
        """
        self._require_all_valid_params()
        X = as_table(X)
        if len(X) < 2:
            raise InputError(f"A detector needs at least 2 rows, but got n_samples={len(X)}.")
        schema = schema or Schema.infer(X)
        matrix, negatives = _part(schema.encode(X), y)
        rng = np.random.default_rng(self.random_state)
        self.schema_ = schema
        self.n_features_in_ = len(schema.features)
        if self.contamination:
            self._learn(
                matrix[ordinary_rows(matrix, schema, self.contamination, bool(self.scale), rng)], negatives, rng
            )
            scores = self.score_matrix(matrix[_at_most(np.arange(len(matrix)), rng)])
        else:  # the threshold is a quantile of a fair sample, which the learned rows need not be
            unscored = self._learn(matrix, negatives, rng)
            fair = matrix[_at_most(np.delete(np.arange(len(matrix)), unscored), rng)]
            scores = self.fresh_scores(fair)
            if self.holds_training_rows and len(fair) > len(self.ledger_.keys):
                self._recent = Ledger.of(fair, scores)
        self.calibration_ = np.sort(scores)
        if self._own_threshold() is None and 0 < self._rate() * (len(self.calibration_) + 1) < 1:
            log.warning(
                f"{len(self.calibration_):,} held-out rows are too few for a rate of {self._rate():.2%}: "
                f"expect about {self.false_alarm_rate_:.2%} false alarms."
            )
        return self

    def _learn(self, matrix: np.ndarray, negatives: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Fit the encoding and the method. Gives the rows that were learned and have no out-of-sample score."""
        self._recent = None
        self.encoding_, among_others = Encoding.fit(matrix, self.schema_, bool(self.scale))
        chosen = self._rows_to_learn(matrix, rng)
        learned = matrix[chosen]
        raw = self._takes_raw_points
        scores = self._fit_and_score(self.encoding_.points(learned, raw), self.encoding_.points(negatives, raw), rng)
        known = ~np.isnan(scores)
        if not known.all():
            learned, scores = learned[known], scores[known]
        # Rows that repeat will come again and get this very model's score: a hair too low here, and all are flagged.
        keys, first, twins = np.unique(row_keys(learned), return_index=True, return_counts=True)
        if len(repeated := first[twins > 1]):
            scores[repeated] = np.maximum(scores[repeated], self._score(self.encoding_.points(learned[repeated], raw)))
        least, high, most = np.quantile(scores, [0, 0.99, 1], method="lower")
        self.spread_ = float(high - least or most - least)
        novelty = among_others.encode(learned, raw=True)[1]
        self.ceiling_ = self._ceiling(scores, novelty)
        self.ledger_ = Ledger(keys, self._with_novelty(scores, novelty)[first])
        return np.arange(len(matrix))[chosen][~known]

    def _ceiling(self, scores: np.ndarray, novelty: np.ndarray | None) -> float:
        """It tops the scores of all rows that have nothing unseen, and no threshold lies above it."""
        excess = 0.0 if novelty is None else novelty[:, 0] * (1 - novelty[:, 1])
        return float((scores + self._unit * self._excess_weight * excess).max())

    @property
    def _unit(self) -> float:
        return self.spread_ or 1.0

    def _with_novelty(self, scores: np.ndarray, novelty: np.ndarray | None) -> np.ndarray:
        """Whatever the method, scores go on rising beyond the training range, and the unseen clears any threshold."""
        if novelty is None:
            return scores
        lifted = np.maximum(scores, max(self.ceiling_, self._own_threshold() or 0.0)) + self._unit
        return np.where(novelty[:, 1], lifted, scores) + self._unit * self._excess_weight * novelty[:, 0]

    @property
    def follows_its_rate(self) -> bool:
        """Whether `false_alarm_rate` sets the threshold, and not `contamination` or the method's own boundary."""
        return not self.contamination and self._own_threshold() is None

    def hold_out_periods(
        self, matrix: np.ndarray, periods: np.ndarray, trusted: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Each row's score by a twin that has learned from the `trusted` rows of the other `periods` alone.

        Rows that are close in time are alike, and vouch for each other as the rows of a later period cannot. So these
        scores are higher than those of the fit, and the ceiling rises to them.
        """
        scores = np.empty(len(matrix))
        novelty = np.zeros((len(matrix), 2))
        learned = np.flatnonzero(trusted)[self._rows_to_learn(matrix[trusted], rng)]
        known = self.encoding_.points(matrix[learned], self._takes_raw_points)
        for period in np.unique(periods):
            held = periods == period
            twin = copy.copy(self)
            twin._fit(known[~held[learned]], known[:0], rng)
            scores[held] = twin._score_in_blocks(matrix[held])
            found = self.encoding_.knowing_only(matrix[trusted & ~held]).encode(matrix[held], raw=True)[1]
            novelty[held] = 0.0 if found is None else found
        self.ceiling_ = max(self.ceiling_, self._ceiling(scores[trusted], novelty[trusted]))
        return self._with_novelty(scores, novelty)

    def _score_in_blocks(self, matrix: np.ndarray) -> np.ndarray:
        def score(block: slice) -> np.ndarray:
            return self._score(self.encoding_.points(matrix[block], self._takes_raw_points))

        return np.concatenate(map_blocks(score, len(matrix), BLOCK))

    def _rate(self) -> float:
        require_range("false_alarm_rate", self.false_alarm_rate, 0, 1)
        return self.contamination or self.false_alarm_rate

    @property
    def threshold_(self) -> float:
        """Scores above it are anomalies. It follows `false_alarm_rate` without refitting."""
        if (own := self._own_threshold()) is not None:
            return own
        count = len(self.calibration_)
        if self.contamination:
            quantile = self.calibration_[count - 1 - min(round(self._rate() * count), count - 1)]
        else:  # a new row is as likely to take any of count + 1 ranks
            quantile = self.calibration_[count - min(max(int(self._rate() * (count + 1)), 1), count)]
        return float(min(quantile, self.ceiling_) + ROUNDING * self.spread_)

    @property
    def false_alarm_rate_(self) -> float:
        """The share of new rows like the training rows that will be flagged. Ties lower it; too few rows raise it."""
        return float(((self.calibration_ > self.threshold_).sum() + 1) / (len(self.calibration_) + 1))

    def anomaly_score(self, X: Rows) -> np.ndarray:
        """One float a row; higher is more anomalous."""
        return self.score_matrix(self.encode(X))

    def encode(self, X: Rows) -> np.ndarray:
        """The rows as a matrix in raw units, with any per-source counts that they lack."""
        self._require_fitted()
        return self.schema_.encode(with_counts(self.schema_, X))

    def is_anomaly(self, X: Rows) -> np.ndarray:
        """Whether each row's score is above `threshold_`."""
        return self.anomaly_score(X) > self.threshold_

    def score_matrix(self, matrix: np.ndarray) -> np.ndarray:
        """`anomaly_score` for rows that `encode` gave."""
        if self.contamination and self.holds_training_rows:  # the rows to judge are the training rows themselves
            return self.fresh_scores(matrix)
        return self._plain_scores(matrix)

    def fresh_scores(self, matrix: np.ndarray) -> np.ndarray:
        """`score_matrix`, except that a training row does not vouch for itself: it gets its out-of-sample score."""
        scores = self.ledger_.look_up(matrix)
        if self._recent:
            scores = np.where(np.isnan(scores), self._recent.look_up(matrix), scores)
        new = np.isnan(scores)
        scores[new] = self._plain_scores(matrix if new.all() else matrix[new])
        return scores

    def _plain_scores(self, matrix: np.ndarray) -> np.ndarray:
        if matrix.shape[1:] != (self.n_features_in_,):
            raise InputError(f"Expected rows of {self.n_features_in_} features, but got shape {matrix.shape}.")
        if len(matrix) > BLOCK:
            return np.concatenate(map_blocks(lambda block: self._plain_scores(matrix[block]), len(matrix), BLOCK))
        points, novelty = self.encoding_.encode(matrix, self._takes_raw_points)
        return self._with_novelty(self._score(points), novelty) if len(points) else np.empty(0)

    def _require_fitted(self) -> None:
        if not hasattr(self, "calibration_"):  # scikit-learn's test takes longer than scoring a row
            check_is_fitted(self, "calibration_")

    def _require_all_valid_params(self) -> None:
        require_range("false_alarm_rate", self.false_alarm_rate, 0, 1)
        require_range("contamination", self.contamination, 0, 0.5)
        require_choice("scale", self.scale, ("auto", None))
        self._require_valid_params()

    def __setstate__(self, state: dict[str, Any]) -> None:
        """joblib hands its workers read-only arrays, for which every kernel would be compiled a second time."""
        super().__setstate__(copy.deepcopy(state))

    def to_state(self) -> dict[str, Any]:
        """Plain data from which `from_state` makes the same detector."""
        self._require_fitted()
        params = {name: v.item() if isinstance(v, np.generic) else v for name, v in self.get_params().items()}
        if not isinstance(params["random_state"], int):
            params["random_state"] = None
        return {
            "name": self.name,
            "params": params,
            "schema": self.schema_.to_state(),
            "encoding": self.encoding_.to_state(),
            "calibration": {"scores": self.calibration_, "spread": self.spread_, "ceiling": self.ceiling_},
            # Hashes tell who was among the training rows, so they go only where the rows themselves do.
            "ledger": [part if self.holds_training_rows else part[:0] for part in self.ledger_],
            "fitted": {name: getattr(self, name) for name in self._stored},
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        try:
            detector = cls(**state["params"])
            detector._load(state)
        except KeyError, IndexError, TypeError, ValueError, OverflowError:
            require(False)
        return detector

    def _load(self, state: dict[str, Any]) -> None:
        self._require_all_valid_params()
        self.schema_ = Schema.from_state(state["schema"])
        self.n_features_in_ = len(self.schema_.features)
        self.encoding_ = Encoding.from_state(state["encoding"], self.schema_)
        calibration = state["calibration"]
        keys, scores = state["ledger"]
        self.calibration_ = np.sort(stored_array(calibration["scores"], np.float64, None))
        self.spread_ = float(calibration["spread"])
        self.ceiling_ = float(calibration["ceiling"])
        require(
            len(self.calibration_) and self.spread_ >= 0 and not np.isnan([self.calibration_[-1], self.ceiling_]).any()
        )
        self.ledger_ = Ledger(stored_array(keys, np.uint64, None), stored_array(scores, np.float64, len(keys)))
        for name in self._stored:
            setattr(self, name, state["fitted"][name])
        self._restore(self.encoding_.width)


def _at_most(rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rows if len(rows) <= CALIBRATION_ROWS else np.sort(rng.choice(rows, CALIBRATION_ROWS, replace=False))


def _part(matrix: np.ndarray, y: Any) -> tuple[np.ndarray, np.ndarray]:
    """The normal rows, and the known anomalies."""
    if y is None:
        return matrix, matrix[:0]
    labels = np.asarray(y).ravel()
    if len(labels) != len(matrix):
        raise InputError(f"y has {len(labels):,} labels for {len(matrix):,} rows.")
    anomalous = labels if labels.dtype == bool else labels == -1
    if (~anomalous).sum() < 2:
        raise InputError("A detector needs at least 2 normal rows: those whose y is neither True nor -1.")
    return matrix[~anomalous], matrix[anomalous]
