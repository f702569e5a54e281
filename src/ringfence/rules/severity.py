"""How rare a flagged row is. A severity of 3 estimates that one baseline row in 1,000 is as far out.

Only a row's rarest breach counts. So columns that repeat each other, such as a code and its description, count once.

For a number, the estimate is the share of baseline rows that break its column, times a power of the distance beyond the
bound. For a category, it is the share that break the column or have a value that no other row has. That is divided by
how far the row's numbers lie from the usual ones, so a new merchant ranks by its amount.
"""

from collections.abc import Mapping
from math import log
from typing import NamedTuple

import numpy as np

from ringfence.data.schema import Schema
from ringfence.rules.distance import LARGEST, Breaches, Ruler


class Rarity(NamedTuple):
    """The share of baseline rows in which a feature is `breached`, and the mean `overshoot` of those rows.

    A row's overshoot is `log(1 + excess)`. Each mean overshoot further out, rows are e times as rare.
    """

    breached: float
    overshoot: float


# For rules that were written by hand, and for features that few rows tell anything about.
UNMEASURED = Rarity(breached=1e-3, overshoot=0.5)
# A mean overshoot is pulled towards the unmeasured one as if that came from this many rows.
_ROWS_OF_DOUBT = 3


def measure_rarities(
    schema: Schema, ruler: Ruler, breaches: Breaches, seen_once: np.ndarray, rows: int
) -> dict[str, Rarity]:
    """From the `breaches` among so many baseline `rows`.

    `seen_once` counts each feature's listed values that one row alone has. As many later rows will have new ones.
    """
    width = len(schema.features)
    # A value that breaks both the envelope and a rule is one breach, by the larger excess.
    order = np.argsort(-breaches.excess, kind="stable")
    cells = (breaches.row * width + ruler.features[breaches.condition])[order]
    cells, firsts = np.unique(cells, return_index=True)
    features = cells % width
    counts = np.bincount(features, minlength=width)
    sums = np.bincount(features, np.log1p(breaches.excess[order][firsts]), minlength=width)

    # Half a row stands for the breaches that a baseline of this size would not show.
    shares = np.minimum((counts + seen_once + 0.5) / rows, 1)
    overshoots = (sums + _ROWS_OF_DOUBT * UNMEASURED.overshoot) / (counts + _ROWS_OF_DOUBT)
    return {
        feature.name: Rarity(two_digits(share), UNMEASURED.overshoot if feature.is_nominal else two_digits(overshoot))
        for feature, share, overshoot in zip(schema.features, shares, overshoots, strict=True)
    }


class SeverityScale:
    """Gives the severities of rows that one rule set flags."""

    def __init__(self, schema: Schema, ruler: Ruler, rarities: Mapping[str, Rarity]) -> None:
        self.ruler = ruler
        self.is_number = ruler.scales[:, 1] > 0
        breached, overshoots = np.array([rarities.get(name, UNMEASURED) for name in schema.names]).T
        self.at_the_bound = -np.log10(breached)
        self.slopes = np.where(self.is_number, 1 / (overshoots * log(10)), 0)

    def of(self, matrix: np.ndarray, breaches: Breaches) -> np.ndarray:
        """For flagged rows, and all that they break in the envelope and in their nearest rules."""
        features = self.ruler.features[breaches.condition]
        severities = self.at_the_bound[features] + self.slopes[features] * np.log1p(breaches.excess)
        # A wrong category is rarer on a row that is unusual besides: a new merchant, and a large payment.
        in_category = np.flatnonzero(~self.is_number[features])
        rows, row_of_breach = np.unique(breaches.row[in_category], return_inverse=True)
        severities[in_category] += self._unusualness(matrix[rows])[row_of_breach]

        starts = np.searchsorted(breaches.row, np.arange(len(matrix)))
        rarest = np.maximum.reduceat(severities, starts)
        return np.ceil(rarest * 1000).clip(min=1) / 1000

    def _unusualness(self, matrix: np.ndarray) -> np.ndarray:
        """By how many factors of ten a row's numbers lie from their usual values, on average."""
        if not self.is_number.any():
            return np.zeros(len(matrix))
        usual, spread = self.ruler.scales[self.is_number].T
        numbers = matrix[:, self.is_number]
        gaps = np.where(np.isfinite(numbers), abs(numbers.clip(-LARGEST, LARGEST) - usual), 0)
        return np.log10(1 + gaps / np.maximum(spread, 1 / LARGEST)).mean(axis=1)


def two_digits(number: float) -> float:
    return float(f"{number:.2g}")
