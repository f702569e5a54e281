"""A signature for a few given rows, which selects as few other rows as it can."""

from math import inf
from typing import Literal

import numpy as np
import polars as pl

from ringfence.data.schema import Feature
from ringfence.detectors.ledger import row_keys
from ringfence.rules.signature import Signature, Term
from ringfence.triage.bins import named, span_around
from ringfence.triage.boxes import MOST_COLUMNS
from ringfence.triage.candidate import knowing_values

# At most this many codes are listed. More are given as a range.
_MOST_CODES = 20
_MOST_NUMBERS = 100

# How a number is tested, the plainest first. Rows that break a relation lie all over, and only a list selects them.
type Style = Literal["one bound", "two bounds", "list"]


class Describer:
    """Describes groups of the `odd` rows by these `features`. The rest of the `sample` is to be kept out."""

    def __init__(self, features: list[Feature], odd: pl.DataFrame, sample: pl.DataFrame) -> None:
        self.schema = knowing_values(features, odd)
        self.matrix = self.schema.encode(odd)
        sampled = self.schema.encode(sample)
        self.ordinary = sampled[~np.isin(row_keys(sampled), row_keys(self.matrix))]

    def signature(self, is_member: np.ndarray, lead: str) -> Signature:
        """It begins with the column `lead`, if that is among the features."""
        group = self.matrix[is_member]
        first = [self.schema.names.index(lead)] if lead in self.schema.names else list(range(group.shape[1]))
        styles: tuple[Style, ...] = ("one bound", "two bounds", "list")
        tried = []
        for style in styles:
            tried.append(self._narrowest(group, first, style))
            if tried[-1][1] <= len(group) // 100:
                break
        return min(tried, key=lambda outcome: outcome[1])[0]

    def _narrowest(self, group: np.ndarray, first: list[int], style: Style) -> tuple[Signature, int]:
        """One of the `first` columns, and then each that keeps out most ordinary rows; and how many still pass."""
        passing = self.ordinary
        terms = dict[int, Term]()
        while len(terms) < MOST_COLUMNS and (not terms or len(passing)):
            columns = [column for column in range(group.shape[1]) if column not in terms] if terms else first
            options = [(column, term) for column in columns for term in self._terms(group, column, style)]
            kept = [self._passes(term, passing[:, column], column) for column, term in options]
            best = min(range(len(options)), key=lambda at: kept[at].sum(), default=None)
            if best is None or (terms and kept[best].all()):
                break
            terms[options[best][0]] = options[best][1]
            passing = passing[kept[best]]
        return Signature(tuple(terms.values())), len(passing)

    def _terms(self, group: np.ndarray, column: int, style: Style) -> list[Term]:
        """Tests on this column that all the group passes."""
        feature = self.schema.features[column]
        values = group[:, column]
        present = np.unique(values[~np.isnan(values)])
        missing = bool(np.isnan(values).any())
        if not len(present):
            return [Term(feature.name, feature.kind, missing=True)]
        if feature.is_nominal and (feature.kind == "category" or style == "list" or len(present) <= _MOST_CODES):
            return [Term(feature.name, feature.kind, named(feature, present), missing=missing)]
        if style == "list" and len(present) <= _MOST_NUMBERS and np.isfinite(present).all():
            return [Term(feature.name, feature.kind, tuple(present.tolist()), missing=missing)]
        low, high = span_around(feature, present[0], present[-1], self.ordinary[:, column])
        if (low, high) == (-inf, inf):  # No row is there to keep out, but a mute without bounds would hide all to come.
            return [Term.between(feature, float(present[0]), float(present[-1]), missing)]
        spans = [(low, inf), (-inf, high)] if style == "one bound" else [(low, high)]
        return [Term.between(feature, *span, missing) for span in spans]

    def _passes(self, term: Term, values: np.ndarray, column: int) -> np.ndarray:
        feature = self.schema.features[column]
        low, high = term.condition.span or (inf, -inf)
        listed = [feature.categories.index(value) for value in term.values] if term.kind == "category" else term.values
        return np.isin(values, listed) | ((low <= values) & (values <= high)) | (np.isnan(values) & term.missing)
