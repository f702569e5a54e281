"""What selects the rows of one incident: a test on each of a few columns, and perhaps a stretch of time."""

import sys
from dataclasses import dataclass
from functools import cached_property
from math import inf
from typing import Literal

import numpy as np
import polars as pl

from ringfence.data.names import find_column
from ringfence.data.schema import Feature, Kind, Schema
from ringfence.network.traffic import seconds_of
from ringfence.rules.condition import Condition, Rule
from ringfence.rules.ruleset import RuleSet
from ringfence.rules.text import describe


@dataclass(frozen=True)
class Term:
    """A column's value is among `values`, or from `low` to `high`, where None leaves a side open; or it is `missing`.

    `holds` names what the column has that SQL does not compare as a plain number.
    """

    column: str
    kind: Kind
    values: tuple[int | float | str, ...] = ()
    low: float | None = None
    high: float | None = None
    missing: bool = False
    holds: Literal["booleans", "nan"] | None = None

    @classmethod
    def between(cls, feature: Feature, low: float, high: float, missing: bool = False) -> Term:
        """JSON has no infinity, so the largest number stands for it where it is a bound."""
        largest = sys.float_info.max
        if (low, high) == (-inf, inf):
            return cls(feature.name, feature.kind, low=-largest, missing=missing)
        lower = None if low == -inf else min(low, largest)
        upper = None if high == inf else max(high, -largest)
        return cls(feature.name, feature.kind, (), lower, upper, missing)

    @property
    def condition(self) -> Condition:
        span = None
        if self.low is not None or self.high is not None:
            span = (-inf if self.low is None else self.low, inf if self.high is None else self.high)
        return Condition(self.column, span, self.values, missing=self.missing)

    def __str__(self) -> str:
        text = describe(self.condition, most=6)
        return text.replace(" in {", " = ", 1).replace("}", "", 1) if self._is_one_plain_value else text

    @property
    def _is_one_plain_value(self) -> bool:
        return len(self.values) == 1 and not set(f"{self.column}{self.values[0]}") & set("{}")


@dataclass(frozen=True)
class Stretch:
    """From `start` up to, but not including, `end`, in seconds. `written` has the two as `column` writes times."""

    column: str
    start: float
    end: float
    written: tuple[int | str, int | str]


@dataclass(frozen=True)
class Signature:
    """Rows that pass all `terms`, within the `stretch` if there is one.

    >>> signature = Signature((Term("port", "code", (22,)), Term("size", "whole", high=99)))
    >>> str(signature), signature.selects(pl.DataFrame({"port": [22, 22, 80], "size": [60, 900, 60]})).tolist()
    ('port = 22 and size <= 99', [True, False, False])
    """

    terms: tuple[Term, ...]
    stretch: Stretch | None = None

    @cached_property
    def schema(self) -> Schema:
        return Schema(tuple(Feature(term.column, term.kind, term.values) for term in self.terms))

    def selects(self, rows: pl.DataFrame) -> np.ndarray:
        """For each row, whether it belongs."""
        selected = ~self._as_rules.is_anomaly(rows)
        if self.stretch and selected.any():
            seconds = seconds_of(rows[find_column(self.stretch.column, rows.columns)]).to_numpy()
            selected &= (self.stretch.start <= seconds) & (seconds < self.stretch.end)
        return selected

    @cached_property
    def _as_rules(self) -> RuleSet:
        return RuleSet(self.schema, (), [Rule(tuple(term.condition for term in self.terms))])

    def __str__(self) -> str:
        return " and ".join(map(str, self.terms))
