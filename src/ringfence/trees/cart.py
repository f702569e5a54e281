"""Classification and regression trees (Breiman et al., 1984), as scikit-learn estimators.

A number is cut at the best of all places, in float64, and the threshold is a midpoint with few digits. Categories are
split by a subset. For regression and for two classes it is the best of all subsets, unless `min_samples_leaf` rules
that one out. With more classes it is the best cut in the order of any one class's share. Missing values go to the
better side, or to a side of their own. Nothing is random.
"""

from abc import ABC, abstractmethod
from math import isfinite
from numbers import Integral
from typing import Any, Self

import narwhals as nw
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from ringfence._support.parameters import require_choice, require_count
from ringfence.data.schema import Rows, Schema
from ringfence.errors import InputError
from ringfence.rules.text import spell
from ringfence.trees.criterion import ENTROPY, MISCLASSIFICATION, SQUARED_ERROR, Classes, Criterion, Numbers
from ringfence.trees.grower import grow
from ringfence.trees.text import paths

_MEASURES = {"gini": SQUARED_ERROR, "entropy": ENTROPY, "misclassification": MISCLASSIFICATION}


class _DecisionTree(BaseEstimator, ABC):
    def __init__(
        self, *, max_depth: int | None = None, min_samples_leaf: int = 1, max_leaf_nodes: int | None = None
    ) -> None:
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.max_leaf_nodes = max_leaf_nodes

    @abstractmethod
    def _criterion(self, y: np.ndarray, weights: np.ndarray, counted: np.ndarray) -> Criterion:
        """Check the targets, and give the criterion for the `counted` rows."""

    @abstractmethod
    def _outcome(self, value: np.ndarray) -> str:
        """A leaf's value in words."""

    def fit(self, X: Rows, y: Any, sample_weight: Any = None) -> Self:
        """Grow the tree. `X` may have missing values, and, as a frame, categories. Rows of weight 0 do not count."""
        for name, limit in ("max_depth", self.max_depth), ("max_leaf_nodes", self.max_leaf_nodes):
            if limit is not None:
                require_count(name, limit)
        require_count("min_samples_leaf", self.min_samples_leaf)
        X = self._table(X, reset=True)
        self.schema_ = Schema.infer(X)
        matrix = self.schema_.encode(X)
        y = column_or_1d(y, warn=True)
        weights = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight, dtype=np.float64)
        check_consistent_length(matrix, y)
        if weights.shape != y.shape or not (np.isfinite(weights).all() and (weights >= 0).all() and weights.any()):
            raise InputError("sample_weight needs one finite weight a row, none negative and not all zero.")
        counted = weights > 0
        matrix = matrix if counted.all() else matrix[counted]
        self.has_missing_ = np.isnan(matrix).any(axis=0)
        self.tree_ = grow(
            matrix,
            self._criterion(y, weights[counted] / weights.max(), counted),
            nominal=np.array([feature.is_nominal for feature in self.schema_.features]),
            max_depth=self.max_depth,
            min_leaf=self.min_samples_leaf,
            max_leaves=self.max_leaf_nodes,
        )
        return self

    def apply(self, X: Rows) -> np.ndarray:
        """The node of `tree_` at which each row ends."""
        check_is_fitted(self, "tree_")
        return self.tree_.node_of(self.schema_.encode(self._table(X, reset=False)))

    def rules(self) -> str:
        """The tree as text, one line a leaf. Printing a fitted tree shows the same."""
        check_is_fitted(self, "tree_")
        lines = []
        for leaf, conditions in paths(self.tree_, self.schema_, self.has_missing_):
            premise = f"if {' and '.join(conditions)} then" if conditions else "always"
            lines.append(f"{premise} {self.outcome(leaf)}")
        return "\n".join(lines)

    def outcome(self, node: int) -> str:
        """What a node of `tree_` predicts, and from how many rows, in words."""
        size = self.tree_.size[node]
        return f"{self._outcome(self.tree_.value[node])} {size:,} row{'s' * int(size > 1)})"

    def __str__(self) -> str:
        return self.rules() if hasattr(self, "tree_") else repr(self)

    def get_depth(self) -> int:
        """The most splits on the way to a leaf."""
        return int(self.tree_.depth.max())

    def get_n_leaves(self) -> int:
        """The number of leaves, and so of rules."""
        return len(self.tree_.leaves)

    def _table(self, X: Rows, reset: bool) -> Rows:
        """Frames are left to the schema, which matches their columns by name."""
        if not nw.dependencies.is_into_dataframe(X):
            return validate_data(self, X, reset=reset, dtype=np.float64, ensure_all_finite=False)
        if reset:
            if not all(X.shape):
                raise InputError(f"A tree needs at least one row and one column, but got shape {X.shape}.")
            validate_data(self, X, skip_check_array=True)
        return X

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class DecisionTreeClassifier(ClassifierMixin, _DecisionTree):
    """A tree whose splits lower the "gini" impurity, the "entropy" or the "misclassification" rate the most.

    Without limits it grows until its leaves are pure. With `max_leaf_nodes`, the best splits are made first.

    >>> import polars as pl
    >>> loans = pl.DataFrame({"purpose": ["car", "car", "tv", "tv", "boat"], "months": [12, 48, 12, 48, 6]})
    >>> print(DecisionTreeClassifier().fit(loans, ["good", "bad", "good", "good", "good"]))
    if purpose in {car} and months <= 30 then good (100% of 1 row)
    if purpose in {car} and months > 30 then bad (100% of 1 row)
    if purpose not in {car} then good (100% of 3 rows)
    """

    def __init__(
        self,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_leaf: int = 1,
        max_leaf_nodes: int | None = None,
    ) -> None:
        super().__init__(max_depth=max_depth, min_samples_leaf=min_samples_leaf, max_leaf_nodes=max_leaf_nodes)
        self.criterion = criterion

    def predict_proba(self, X: Rows) -> np.ndarray:
        """The shares of `classes_` in each row's leaf."""
        nodes = self.apply(X)
        return self.tree_.value[nodes]

    def predict(self, X: Rows) -> np.ndarray:
        """The largest class in each row's leaf."""
        largest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[largest]

    def _criterion(self, y: np.ndarray, weights: np.ndarray, counted: np.ndarray) -> Criterion:
        require_choice("criterion", self.criterion, _MEASURES)
        if y.dtype.kind in "fO":
            for row, label in enumerate(y.tolist()):
                if not (isinstance(label, str | Integral) or (isinstance(label, float) and isfinite(label))):
                    raise InputError(
                        f"y is missing, NaN or infinity at index {row}. Leave out the rows that have no label."
                    )
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        return Classes(labels[counted], len(self.classes_), weights, _MEASURES[self.criterion])

    def _outcome(self, value: np.ndarray) -> str:
        return f"{spell(str(self.classes_[value.argmax()]))} ({value.max():.0%} of"


class DecisionTreeRegressor(RegressorMixin, _DecisionTree):
    """A tree whose splits lower the squared error the most, with the limits of `DecisionTreeClassifier`.

    >>> print(DecisionTreeRegressor(max_depth=1).fit([[1], [2], [8], [9]], [10, 12, 50, 54]))
    if column_1 <= 5 then 11 (mean of 2 rows)
    if column_1 > 5 then 52 (mean of 2 rows)
    """

    def predict(self, X: Rows) -> np.ndarray:
        """The mean target in each row's leaf."""
        nodes = self.apply(X)
        return self.tree_.value[nodes, 0]

    def _criterion(self, y: np.ndarray, weights: np.ndarray, counted: np.ndarray) -> Criterion:
        return Numbers(check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")[counted], weights)

    def _outcome(self, value: np.ndarray) -> str:
        return f"{value[0]:.10g} (mean of"
