"""Surges: crowds of rows that the baseline does not explain, though each row alone may look normal.

The idea is that of subset scanning (Neill) and PRIM (Friedman and Fisher). `boxes` finds the best box, its rows are
removed, and the search repeats. A box counts as a surge only if all of these hold:

- It has more evidence than the best box would have by chance, allowing for how the baseline's rows clump in time.
- It has `TIMES_EXPECTED` times the rows expected, scaled by the rows outside it, so that a busier day is no surge.
- It still has too many rows when its bounds move outwards, so that a slight shift is no surge.
- It far exceeds the baseline's second busiest stretch of the same length, so that a nightly job is no surge.

`bins` offers a category only if it is commoner than the baseline's newcomers were, so a new product is no surge.
"""

from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np
import polars as pl

from ringfence.data.schema import Schema
from ringfence.data.times import HOUR
from ringfence.model.past import Past
from ringfence.network.domain_names import DOMAIN_NAMES
from ringfence.network.meters import WINDOW_COLUMNS
from ringfence.rules.signature import Signature, Term
from ringfence.triage.bins import binned
from ringfence.triage.boxes import Box, Search
from ringfence.triage.candidate import Candidate, knowing_values
from ringfence.triage.clumping import clumping

MOST_SURGES = 8
TIMES_EXPECTED = 10  # A surge has at least so many rows for each one that is expected.
FEWEST_SUSPECTS = 15
_MOST_REJECTED = 4
# A surge needs this much evidence beyond luck. By Chernoff's bound, chance then gives one in twenty inputs at most.
_MARGIN = 3.0
# Rows whose numbers moved by no more than this share have shifted, and are not new.
_SHIFT = 0.15
_TIMES_WHEN_WIDENED = 1.5  # The mix of normal rows changes by less than this from day to day.
_FEWEST_STRETCHES = 3


def find_surges(
    schema: Schema, past: Past, sample: pl.DataFrame, rows: int, seconds: float, suspects: Iterable[np.ndarray] = ()
) -> list[Candidate]:
    """The surges in a uniform `sample` of so many `rows`, which span so many `seconds`, or 0 if that is not known.

    Each of the `suspects` is a mask of sampled rows that may be a crowd, too small to be found without help.
    """
    # The per-source counts all grow on a busy day, and no plain log has them.
    features = [feature for feature in schema.features if feature.name not in (*WINDOW_COLUMNS, DOMAIN_NAMES)]
    if not features or sample.is_empty():
        return []
    schema = knowing_values(features, past.sample, sample)
    finder = _Finder(schema, past, schema.encode(sample), rows / sample.height, seconds)
    surges = list(islice(finder.surges(), MOST_SURGES))
    for suspect in suspects:
        guides = np.concatenate([np.ones(past.sample.height, bool), suspect])
        surges += islice(finder.surges(guides), MOST_SURGES - len(surges))
    return surges


class _Finder:
    """Takes the best box, judges it, removes its rows, and repeats. Each new row stands for `weight` rows."""

    def __init__(self, schema: Schema, past: Past, new: np.ndarray, weight: float, seconds: float) -> None:
        self.past = past
        self.weight = weight
        self.seconds = seconds
        self.split = past.sample.height
        self.columns = binned(schema.features, schema.encode(past.sample), new)
        self.search = Search(self.columns, self.split)
        self.in_no_surge = self.search.remaining.copy()
        self.clumping = 1.0 if past.seconds is None else clumping(self.columns, past.seconds)

    def surges(self, guides: np.ndarray | None = None) -> Iterator[Candidate]:
        search = self.search
        rejected = 0
        while rejected < _MOST_REJECTED and min(search.sizes):
            if guides is not None and (guides & search.remaining)[self.split :].sum() < FEWEST_SUSPECTS:
                return
            box = search.best_box(guides)
            evidence = search.evidence(box.new, box.past) / self.clumping
            if evidence < search.luck(box.tests) + _MARGIN or search.gain(box.new, box.past) <= 0:
                return
            if surge := self._judged(box):
                yield surge
            else:
                rejected += 1
            search.remove(box)

    def _judged(self, box: Box) -> Candidate | None:
        inside = self.search.inside(box.tests)
        terms = [self.columns[test.column].term(test.allowed, inside) for test in box.tests]
        scale = self._scale(inside)
        expected = max(box.past * scale, self._in_a_busy_stretch(inside[: self.split]) / self.weight)
        if box.new < TIMES_EXPECTED * expected or self._is_shift(box, terms):
            return None

        self.in_no_surge &= ~inside
        signature = Signature(tuple(sorted(terms, key=lambda term: not term.values)))
        selected = signature.selects(self.past.sample)
        # A crowd with no like in the sample is taken to have half a row there.
        times = box.new / max(expected, scale / 2, 1 / self.weight)
        expected = max(selected.sum() * scale * self.weight, self._in_a_busy_stretch(selected))
        return Candidate("surge", signature, "", "", times, expected, round(selected.sum() * self.past.weight))

    def _is_shift(self, box: Box, terms: list[Term]) -> bool:
        """Whether the box's rows came from just outside it: then a wider box holds no more rows than is expected."""
        wider = self.in_no_surge.copy()
        for test, term in zip(box.tests, terms, strict=True):
            column = self.columns[test.column]
            passes = test.allowed[column.bins]
            if span := term.condition.span:
                low, high = _widened(span, column.values[: self.split])
                passes |= (low <= column.values) & (column.values <= high)
            wider &= passes
        return bool(wider[self.split :].sum() <= _TIMES_WHEN_WIDENED * self._scale(wider) * wider[: self.split].sum())

    def _scale(self, inside: np.ndarray) -> float:
        """New rows for each past one, by those outside a box. That says how much busier or longer the input is."""
        outside = self.in_no_surge & ~inside
        if not outside[: self.split].any():
            outside = self.in_no_surge
        return float(outside[self.split :].sum() / outside[: self.split].sum())

    def _in_a_busy_stretch(self, selected: np.ndarray) -> float:
        """How many such rows the baseline has had, more than once, in as long a time as the input covers.

        An hour with the nightly backup is unlike the baseline as a whole. The busiest stretch may hold a fault.
        """
        if self.past.seconds is None or not self.seconds:
            return 0.0
        stretches = self.past.seconds // max(self.seconds, HOUR)
        if len(np.unique(stretches)) < _FEWEST_STRETCHES:
            return 0.0
        counts = np.sort(np.unique(stretches[selected], return_counts=True)[1])
        return float(counts[-2] * self.past.weight) if len(counts) > 1 else 0.0


def _widened(span: tuple[float, float], past: np.ndarray) -> tuple[float, float]:
    """A temperature of 310 K is no slight shift from 300, so the column's own spread limits the widening."""
    past = past[np.isfinite(past)]
    spread = np.ptp(np.quantile(past, [0.1, 0.9])) / 2 if len(past) else 0
    low, high = span
    return low - min(_SHIFT * abs(low), spread or np.inf), high + min(_SHIFT * abs(high), spread or np.inf)
