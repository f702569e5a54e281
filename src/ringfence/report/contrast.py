"""An incident's columns beside those of the baseline: the ones that define it, and then the ones that differ most."""

from functools import cache
from typing import Any

import numpy as np
import polars as pl

from ringfence.data.schema import Schema
from ringfence.labels import as_text
from ringfence.report.axis import Axis, bars
from ringfence.report.portraits import rounded
from ringfence.report.ranges import bin_counts, bins_of, ticks_of
from ringfence.rules.signature import Signature

_MOST_COLUMNS = 6
_MOST_VALUES = 3  # of a category
_LEAST_DIFFERENCE = 0.3  # as a share of the rows, for a column that does not define the incident


class Contrast:
    """Sets rows beside the `usual` ones, in the features of `schema`."""

    def __init__(self, schema: Schema, usual: pl.DataFrame) -> None:
        self.schema = schema
        self.usual = usual
        # Missing values sort last, and so count as a difference too.
        self.ascending = np.sort(schema.encode(usual).T, axis=1)
        self._usual_shares = cache(lambda name: _shares(usual[name]))

    def columns(self, rows: pl.DataFrame, signature: Signature) -> list[dict[str, Any]]:
        """What to draw for these rows of an incident."""
        features = self.schema.features
        defining = {term.column for term in signature.terms}
        ascending = np.sort(self.schema.encode(rows).T, axis=1)
        shares = {feature.name: _shares(rows[feature.name]) for feature in features if feature.is_nominal}

        def weight(column: int) -> float:
            name = features[column].name
            if name in shares:
                usual = self._usual_shares(name)
                difference = sum(max(share - usual.get(value, 0), 0) for value, share in shares[name].items())
            else:
                difference = largest_gap(ascending[column], self.ascending[column])
            return difference + (name in defining)

        weights = np.array([weight(column) for column in range(len(features))])
        views = []
        for column in np.argsort(-weights, kind="stable")[:_MOST_COLUMNS]:
            name = features[column].name
            if weights[column] < _LEAST_DIFFERENCE:
                break
            if name in shares:
                top = list(shares[name].items())[:_MOST_VALUES]
                members = [(value, share, self._usual_shares(name).get(value, 0)) for value, share in top]
                views.append({"name": name, "members": members})
            else:
                views.append({"name": name, **self._chart(ascending[column], column)})
        return views

    def _chart(self, own: np.ndarray, column: int) -> dict[str, Any]:
        usual = self.ascending[column]
        axis = Axis.over(np.append(usual, own))
        above, below = (bin_counts(bins_of(axis, values)) for values in (own, usual))
        return {
            "own": bars(above, above.max()),
            "usual": bars(below, below.max()),
            "ticks": ticks_of(axis, self.schema.features[column]),
            "median": rounded(own[len(own) // 2]),
            "usual_median": rounded(usual[len(usual) // 2]),
        }


def largest_gap(own: np.ndarray, usual: np.ndarray) -> float:
    """The Kolmogorov-Smirnov distance of two ascending arrays. It is reached at, or just below, one of `own`.

    >>> largest_gap(np.array([3.0, 4]), np.array([1.0, 2, 3, 4]))
    0.5
    """
    return max(
        abs(own.searchsorted(own, side) / len(own) - usual.searchsorted(own, side) / len(usual)).max().item()
        for side in ("left", "right")
    )


def _shares(column: pl.Series) -> dict[str | None, float]:
    """Each value's share, the commonest first."""
    counts = as_text(column).alias("value").value_counts(normalize=True, name="share")
    return dict(counts.sort("share", "value", descending=[True, False]).rows())
