"""PyOD's ECOD (Li et al., 2022) and COPOD (Li et al., 2020), with each row scored on its own.

Both add up how far out each value lies in its column's tails. PyOD counts the whole batch into those tails, so a row's
score depends on the rows beside it, and many made-up rows would vouch for each other. These are the scores that PyOD
gives to a batch of one row.
"""

from typing import Any

import numpy as np


def tail_method(detector: Any) -> str | None:
    """The name of the fitted `detector`, if it is ECOD or COPOD. A subclass may score in another way."""
    kind = type(detector)
    is_known = kind.__module__.startswith("pyod.") and kind.__name__ in ("ECOD", "COPOD")
    return kind.__name__ if is_known and hasattr(detector, "X_train") else None


class TailScores:
    """The scores of a `method` that was fitted on the `training` rows."""

    def __init__(self, method: str, training: Any) -> None:
        self.method = method
        self.columns = np.sort(np.asarray(training, float).T, axis=1)

    def __call__(self, rows: Any) -> np.ndarray:
        new_columns = np.asarray(rows, float).T
        parts = map(self._of_column, self.columns, new_columns, strict=True)
        return sum(parts, np.zeros(new_columns.shape[1]))

    def _of_column(self, known: np.ndarray, values: np.ndarray) -> np.ndarray:
        # A row is counted among the training rows, and so in both of its own tails.
        total = len(known) + 1
        left = -np.log((np.searchsorted(known, values, side="right") + 1) / total)
        right = -np.log((total - np.searchsorted(known, values, side="left")) / total)

        skew = _third_moment_with(known, values)
        skewed_tail = left * (skew <= 0) + right * (skew >= 0)
        either_tail = np.maximum(left, right) if self.method == "ECOD" else (left + right) / 2
        return np.where(np.isfinite(values), np.maximum(skewed_tail, either_tail), np.nan)


def _third_moment_with(known: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The sum of cubed deviations from the mean, if one of the `values` at a time joins the `known` ones."""
    count = len(known)
    deviations = known - known.mean()
    shift = (values - known.mean()) / (count + 1)  # of the mean
    with np.errstate(over="ignore", invalid="ignore"):
        added = shift * (shift**2 * count * (count**2 - 1) - 3 * (deviations**2).sum())
        return (deviations**3).sum() + added
