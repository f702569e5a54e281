"""Sums, products, ratios and orderings of columns."""

from functools import reduce
from math import log10
from operator import add, mul
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
import polars as pl

from ringfence.rules.guards.view import Lookup, View, accounts, numbers
from ringfence.rules.text import shortest_decimal, spell, spell_name

type Share = Annotated[float, msgspec.Meta(gt=0, le=1)]
type Slack = Annotated[float, msgspec.Meta(ge=0)]


class Relation(msgspec.Struct, frozen=True, tag="relation", tag_field="kind", forbid_unknown_fields=True):
    """The column `result` is one of the `factors` times the sum or product of the columns `terms`, or at most that.

    The `offset` is added to that. The result may be off by `slack` and by the share `relative` of itself. A row that
    lacks one of the numbers passes. `breached` is the share of baseline rows that did not.

    >>> print(Relation("total", "=", "*", ("price", "quantity"), slack=0.015))
    total = price * quantity, to within 0.015
    """

    result: str
    test: Literal["=", "<="]
    operator: Literal["+", "*"]
    terms: Annotated[tuple[str, ...], msgspec.Meta(min_length=1, max_length=2)]
    factors: Annotated[tuple[float, ...], msgspec.Meta(min_length=1)] = (1.0,)
    slack: Slack = 0.0
    relative: Slack = 0.0
    breached: Share = 1e-3
    offset: float = 0.0

    @property
    def numbers(self) -> tuple[str, ...]:
        """The features that it reads."""
        return self.result, *self.terms

    @property
    def is_measured(self) -> bool:
        """Whether it is a line that rows scatter around, and no formula. A learned formula has a `relative` margin."""
        return self.test == "=" and len(self.terms) == 1 and not self.relative

    @property
    def in_short(self) -> tuple[str, str]:
        """Who allows what, as a finding says it."""
        return "a relation", f"{'at most' if self.test == '<=' else 'only'} {self._formula(self.factors[0])}"

    def broken(self, view: View) -> np.ndarray:
        result = view.number(self.result)
        plain = self._plain(view)
        with np.errstate(all="ignore"):
            tolerance = self.slack + self.relative * abs(result)
            gaps = [result - factor * plain - self.offset for factor in self.factors]
            if self.test == "=":
                gaps = [abs(gap) for gap in gaps]
            return np.logical_and.reduce([gap > tolerance for gap in gaps])

    def accounts(self, view: View) -> pl.DataFrame:
        result = view.number(self.result)
        expected = self.factors[0] * self._plain(view) + self.offset
        with np.errstate(all="ignore"):
            severity = -log10(self.breached) + np.log10(1 + abs(result - expected) / np.maximum(abs(expected), 1e-9))
        formula = self._formula(self.factors[0])
        at_most = "at most " if self.test == "<=" else ""
        rest = f"; it is usually {at_most}{formula}, which is " + numbers(expected)
        return accounts(self.result, result, self.in_short, rest, severity)

    def allowing(self, view: View) -> tuple[Relation, Lookup | None]:
        """With the factors of these rows too, such as that of a discount. A row that has none widens the slack."""
        relation = self
        while (broken := np.flatnonzero(relation.broken(view))).size:
            row = view.take(broken[:1])
            result = float(row.number(self.result)[0])
            plain = float(self._plain(row)[0])
            if self.is_measured:
                change: dict[str, Any] = {"slack": _slack_for(result - self.factors[0] * plain - self.offset)}
            elif plain and np.isfinite(plain):
                reach = max((self.slack + self.relative * abs(result)) / abs(plain) / 2, 0)
                factor = shortest_decimal(result / plain - reach, result / plain + reach, result / plain)
                change = {"factors": (*relation.factors, factor), "relative": max(self.relative, 1e-9)}
            else:
                change = {"slack": _slack_for(result - plain)}
            relation = msgspec.structs.replace(relation, **change)
            view = view.take(broken[1:])
        return relation, None

    def _plain(self, view: View) -> np.ndarray:
        """The sum or product of the terms, without a factor."""
        with np.errstate(all="ignore"):
            return reduce(add if self.operator == "+" else mul, map(view.number, self.terms))

    def _formula(self, factor: float) -> str:
        plain = f" {self.operator} ".join(map(spell_name, self.terms))
        is_sum = self.operator == "+" and len(self.terms) > 1
        if factor != 1:
            plain = f"{spell(factor)} * ({plain})" if is_sum else f"{spell(factor)} * {plain}"
        if self.offset:
            return f"{plain} {'+' if self.offset > 0 else '-'} {spell(abs(self.offset))}"
        return plain

    def __str__(self) -> str:
        margins = [spell(self.slack)] if self.slack else []
        if self.relative >= 1e-4:
            margins.append(f"{spell(100 * self.relative)}%")
        within = f", to within {' and '.join(margins)}" if margins else ""
        return f"{spell_name(self.result)} {self.test} {' or '.join(map(self._formula, self.factors))}{within}"


def _slack_for(gap: float) -> float:
    return min(2 * abs(gap), 1e308)
