"""Past and new rows as small whole numbers, from which histograms are quick to make."""

from dataclasses import dataclass
from math import inf

import numpy as np

from ringfence._support.parallel import parallel_map
from ringfence.data.names import role
from ringfence.data.schema import Feature
from ringfence.rules.signature import Term
from ringfence.rules.text import shortest_decimal

BINS = 256
MISSING = 0  # It lies beside the lowest numbers, since a flow with no duration is like a very short one.
UNLISTED = BINS - 1  # the rare values of a column of categories

# A number is cut at this many quantiles of the past rows, and of the new ones. Each makes two cuts, and all must fit in
# `BINS`.
_QUANTILES = 60
_ROWS_FOR_QUANTILES = 5000
_TIMES_A_NEWCOMER = 3
# A value that this share of the new rows have is always looked at.
_CROWD = 0.05
_FEW_VALUES = 20
_LONGEST_LIST = 4


@dataclass(frozen=True)
class Column:
    """One feature's values, as a matrix holds them. The past rows come first, and then the new ones.

    For a number, `marks` has the value at which each bin after the second begins. For a category or a code, it has
    the value of each bin after the first.
    """

    feature: Feature
    values: np.ndarray
    marks: np.ndarray
    bins: np.ndarray

    @classmethod
    def of(cls, feature: Feature, past: np.ndarray, new: np.ndarray) -> Column:
        values = np.concatenate([past, new])
        if feature.is_nominal:
            marks = _candidates(past, new)
            places = np.searchsorted(marks, values)
            is_listed = np.append(marks, np.nan)[places] == values
            bins = np.where(is_listed, places + 1, UNLISTED)
        else:
            quantiles = np.union1d(_quantiles(past), _quantiles(new))
            # A cut on each side of a quantile gives a common value a bin of its own.
            marks = np.union1d(quantiles, np.nextafter(quantiles, inf))
            bins = np.searchsorted(marks, values, side="right") + 1
        bins[np.isnan(values)] = MISSING
        return cls(feature, values, marks, bins.astype(np.uint8))

    @property
    def most_values(self) -> int:
        """How many values a test may list. Among very many, a few that are all common today need share no cause."""
        if not self.feature.is_nominal:
            return 0
        is_port = self.feature.kind == "code" and role(self.feature.name) == "port"
        return _LONGEST_LIST if is_port or len(np.unique(self.values)) <= _FEW_VALUES else 1

    def term(self, allowed: np.ndarray, inside: np.ndarray) -> Term:
        """The test for the `allowed` bins, with bounds that read easily. The rows `inside` its box all pass it."""
        feature = self.feature
        missing = bool(np.isnan(self.values[inside]).any())
        present = self.values[allowed[self.bins] & (self.bins != MISSING)]
        if not len(present) or np.isnan(self.values[inside]).all():
            return Term(feature.name, feature.kind, missing=True)
        if feature.is_nominal:
            return Term(feature.name, feature.kind, named(feature, np.unique(present)), missing=missing)
        return Term.between(feature, *span_around(feature, present.min(), present.max(), self.values), missing)


def binned(features: tuple[Feature, ...], past: np.ndarray, new: np.ndarray) -> list[Column]:
    """A column for each feature of the two matrices."""
    return parallel_map(lambda at: Column.of(features[at], past[:, at], new[:, at]), range(len(features)))


def named(feature: Feature, values: np.ndarray) -> tuple[int | str, ...]:
    """Categories or codes as a term lists them."""
    return tuple(feature.categories[int(value)] if feature.kind == "category" else int(value) for value in values)


def span_around(feature: Feature, low: float, high: float, values: np.ndarray) -> tuple[float, float]:
    """Short bounds that take in `low` to `high`, and no more of `values`. A side with no value beyond it is open."""
    below = values[values < low]
    above = values[values > high]
    if feature.kind == "whole" and low == high and len(below) and len(above):
        return float(low), float(high)
    lower = -_short_bound(feature, -low, -below.max()) if len(below) else -inf
    upper = _short_bound(feature, high, above.min()) if len(above) else inf
    return lower + 0.0, upper


def _short_bound(feature: Feature, inside: float, outside: float) -> float:
    """An upper bound in the half of the gap that is next to the last value `inside`."""
    if not np.isfinite(inside):
        return float(inside)
    reach = min(inside + (outside - inside) / 2, inside + abs(inside) / 10)
    return shortest_decimal(float(inside), float(reach), float(inside))


def _quantiles(values: np.ndarray) -> np.ndarray:
    values = values[~np.isnan(values)]
    if not len(values):
        return values
    some = np.sort(values[:: len(values) // _ROWS_FOR_QUANTILES + 1])
    places = np.linspace(0, len(some) - 1, _QUANTILES).astype(int)
    return np.append(some[places], [values.min(), values.max()])


def _candidates(past: np.ndarray, new: np.ndarray) -> np.ndarray:
    """The commonest of the new rows' values, if they are commoner than newcomers were in the past.

    Shops and products come and go, so that a new one with many rows need be no news.
    """
    earlier, later = np.split(past, [len(past) * 2 // 3])
    newcomers = later[~np.isin(later, earlier) & ~np.isnan(later)]
    largest = np.unique(newcomers, return_counts=True)[1].max(initial=0) / max(len(later), 1)
    least = max(min(_TIMES_A_NEWCOMER * largest, _CROWD) * len(new), 1)
    distinct, counts = np.unique(new[~np.isnan(new)], return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[: BINS - 2]
    return np.sort(distinct[commonest[counts[commonest] >= least]])
