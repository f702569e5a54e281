"""A user's condition in SQL, tested on rows."""

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import sqlglot
from sqlglot import exp

from ringfence._support.arguments import argument
from ringfence.data.names import find_column
from ringfence.data.times import parse_times, to_seconds
from ringfence.errors import InputError


class _Input(NamedTuple):
    """A column that a condition reads, as it is or as seconds."""

    column: str
    as_times: bool

    def read(self, rows: pl.DataFrame) -> pl.Series:
        values = rows[self.column]
        if not self.as_times:
            return values
        times = parse_times(values)
        return to_seconds(values if times is None else times)


type Inputs = dict[_Input, pl.Series]
type _Names = dict[_Input, str]  # what a translated condition calls each input


@dataclass(frozen=True)
class Where:
    """A condition on the input's columns. A column that is compared with a date is read as times, in any spelling.

    >>> rows = pl.DataFrame({"Paid On": ["31/01/2024", "15/02/2024"], "amount": [5, 7]})
    >>> Where("paid_on >= '2024-02-01' AND amount > 0").holds(rows).tolist()
    [False, True]
    """

    text: str
    origin: str = ""  # where the user wrote it, if not in the argument `where`
    _translations: dict[Any, tuple[pl.Expr, _Names]] = field(default_factory=dict, repr=False, compare=False)

    def __post_init__(self) -> None:
        self._parsed()  # A slip is reported before any file is read.

    def holds(self, rows: pl.DataFrame, known: Inputs | None = None) -> np.ndarray:
        """For each row, whether the condition is true. As in SQL, it is not where it meets a missing value.

        Conditions on the same rows may share one dictionary of `known` inputs, so that each column is read once.
        """
        known = {} if known is None else known
        try:
            expression, inputs = self._translated(rows.schema)
            for wanted in inputs:
                if wanted not in known:
                    known[wanted] = wanted.read(rows)
            frame = pl.DataFrame({name: known[wanted] for wanted, name in inputs.items()})
            result = frame.select(expression).to_series()
        except pl.exceptions.PolarsError as error:
            raise self._refusal(str(error).partition("\n")[0]) from None
        if result.dtype not in (pl.Boolean, pl.Null) or len(result) != rows.height:
            raise self._refusal("it must be true or false for each row")
        return result.cast(pl.Boolean).fill_null(False).to_numpy()

    def _translated(self, schema: pl.Schema) -> tuple[pl.Expr, _Names]:
        """The condition for Polars, and its inputs. Translating takes longer than testing a batch, so it is kept."""
        key = tuple(schema.items())
        if key not in self._translations:
            condition = self._parsed()
            inputs: _Names = {}
            for comparison in list(condition.find_all(exp.Predicate)):
                _unquote_numbers(comparison, schema)
                _compare_as_times(comparison, schema, inputs)
            for column in list(condition.find_all(exp.Column)):
                if not column.meta.get("bound"):
                    _bind(column, _Input(_column_name(column, schema), as_times=False), inputs)
            self._translations[key] = pl.sql_expr(condition.sql()), inputs
        return self._translations[key]

    def _parsed(self) -> exp.Expr:
        try:
            condition = sqlglot.condition(self.text)
        except sqlglot.errors.SqlglotError as error:
            raise self._refusal(str(error).partition("\n")[0].partition(". Line")[0]) from None
        if condition.find(exp.Query):
            raise self._refusal("it holds a query")
        return condition

    def _refusal(self, cause: str) -> InputError:
        return InputError(
            f"{self.origin or argument('where')} cannot use {self.text!r}: {cause}. Write a condition such as "
            """amount > 0 AND "Cost Centre" <> 'test'."""
        )


def _unquote_numbers(comparison: exp.Expr, schema: pl.Schema) -> None:
    """As in a database, `card = '4111'` holds for the number too. Incidents quote ids that are too long for a float."""
    column = comparison.this
    if not (isinstance(comparison, exp.EQ | exp.In) and isinstance(column, exp.Column)):
        return
    if schema[_column_name(column, schema)].is_numeric():
        for side in list(comparison.iter_expressions()):
            if side.is_string and re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", side.name):
                side.replace(exp.Literal.number(side.name))


def _compare_as_times(comparison: exp.Expr, schema: pl.Schema, inputs: _Names) -> None:
    """Turn both sides of a comparison with a date into seconds. As text, 31/01/2024 would come after 2024-02-01."""
    sides = list(comparison.iter_expressions())
    try:
        dates = {side: _date_in(side) for side in sides}
    except InputError:
        if isinstance(comparison, exp.EQ | exp.In):  # 01/07/2010 could be either day, and still equals its own text.
            return
        raise
    if all(date is None for date in dates.values()) or isinstance(comparison, exp.Like | exp.ILike):
        return
    for side in sides:
        if isinstance(side, exp.Column):
            _bind(side, _Input(_column_name(side, schema), as_times=True), inputs)
        elif (seconds := dates[side]) is not None:
            side.replace(exp.Literal.number(seconds))


def _date_in(side: exp.Expr) -> float | None:
    """The seconds since 1970 of `'2024-02-01'` or `DATE '2024-02-01'`; None for anything else."""
    literal = side.this if isinstance(side, exp.Cast) else side
    if not (isinstance(literal, exp.Literal) and literal.is_string):
        return None
    if not re.search(r"\d", literal.name):  # which is far quicker to see
        return None
    times = parse_times(pl.Series("the condition", [literal.name]))
    return None if times is None else to_seconds(times).item()


def _column_name(column: exp.Column, schema: pl.Schema) -> str:
    """SQL takes `id.orig_h` for a table and its column, but here it is one name."""
    return find_column(".".join(part.name for part in column.parts), schema.names())


def _bind(column: exp.Column, wanted: _Input, inputs: _Names) -> None:
    """Put a plain name of our own in the place of `column`, which no quoting can get wrong."""
    bound = exp.column(inputs.setdefault(wanted, f"input_{len(inputs)}"))
    bound.meta["bound"] = True
    column.replace(bound)
