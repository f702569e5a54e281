"""scikit-learn's conventions, on top of `anomaly_score` and `threshold_`.

All detectors pass `check_estimator` with `false_alarm_rate=0.2`. Two of its checks want flags among 300 clean training
rows, and at 1% there may be none.
"""

from typing import Any

import narwhals as nw
import numpy as np
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.utils.validation import check_array, check_is_fitted

from ringfence.data.schema import Rows
from ringfence.errors import InputError


class OutlierEstimator(OutlierMixin, BaseEstimator):
    """Here, as in scikit-learn, lower is more anomalous."""

    n_features_in_: int

    def anomaly_score(self, X: Rows) -> np.ndarray:
        raise NotImplementedError

    @property
    def threshold_(self) -> float:
        raise NotImplementedError

    @property
    def offset_(self) -> float:
        return -self.threshold_

    def score_samples(self, X: Rows) -> np.ndarray:
        """The opposite of `anomaly_score`."""
        check_is_fitted(self)
        X = as_table(X)
        if isinstance(X, np.ndarray) and X.shape[1] != self.n_features_in_:
            name = type(self).__name__
            expected = self.n_features_in_
            raise InputError(f"X has {X.shape[1]} features, but {name} is expecting {expected} features as input.")
        return -self.anomaly_score(X)

    def decision_function(self, X: Rows) -> np.ndarray:
        """Negative for anomalies."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Rows) -> np.ndarray:
        """-1 for an anomaly, +1 for a normal row."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def fit_predict(self, X: Rows, y: Any = None, **options: Any) -> np.ndarray:
        """`fit`, then `predict` on the same rows."""
        return self.fit(X, y, **options).predict(X)  # the inherited version drops y

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


def as_table(X: Rows) -> Rows:
    """A frame as it is; anything else as a dense 2-D array."""
    is_matrix = type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind == "f"
    if is_matrix or nw.dependencies.is_into_dataframe(X):
        return X
    try:
        return check_array(X, dtype=None, ensure_all_finite=False, ensure_min_samples=0)
    except ValueError as error:
        raise InputError(str(error)) from None
