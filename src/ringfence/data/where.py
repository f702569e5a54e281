"""A user's condition in SQL, tested on rows."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl
import sqlglot
from sqlglot import exp

from ringfence._support.arguments import argument
from ringfence.data.names import find_column
from ringfence.data.times import parse_times, to_seconds
from ringfence.errors import InputError


@dataclass(frozen=True)
class Where:
    """A condition on the input's columns. A column that is compared with a date is read as times, in any spelling.

    >>> rows = pl.DataFrame({"Paid On": ["31/01/2024", "15/02/2024"], "amount": [5, 7]})
    >>> Where("paid_on >= '2024-02-01' AND amount > 0").holds(rows).tolist()
    [False, True]
    """

    text: str
    origin: str = ""  # where the user wrote it, if not in the argument `where`

    def __post_init__(self) -> None:
        self._parsed()  # A slip is reported before any file is read.

    def holds(self, rows: pl.DataFrame) -> np.ndarray:
        """For each row, whether the condition is true. As in SQL, it is not where it meets a missing value."""
        condition = self._parsed()
        inputs: dict[str, pl.Series] = {}
        for comparison in list(condition.find_all(exp.Predicate)):
            _unquote_numbers(comparison, rows)
            _compare_as_times(comparison, rows, inputs)
        for column in list(condition.find_all(exp.Column)):
            if not column.meta.get("bound"):
                _bind(column, rows[_column_name(column, rows)], inputs)
        try:
            result = pl.DataFrame(inputs).select(pl.sql_expr(condition.sql())).to_series()
        except pl.exceptions.PolarsError as error:
            raise self._refusal(str(error).partition("\n")[0]) from None
        if result.dtype not in (pl.Boolean, pl.Null) or len(result) != rows.height:
            raise self._refusal("it must be true or false for each row")
        return result.cast(pl.Boolean).fill_null(False).to_numpy()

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


def _unquote_numbers(comparison: exp.Expr, rows: pl.DataFrame) -> None:
    """As in a database, `card = '4111'` holds for the number too. Incidents quote ids that are too long for a float."""
    column = comparison.this
    if not (isinstance(comparison, exp.EQ | exp.In) and isinstance(column, exp.Column)):
        return
    if rows[_column_name(column, rows)].dtype.is_numeric():
        for side in list(comparison.iter_expressions()):
            if side.is_string and re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", side.name):
                side.replace(exp.Literal.number(side.name))


def _compare_as_times(comparison: exp.Expr, rows: pl.DataFrame, inputs: dict[str, pl.Series]) -> None:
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
            column = rows[_column_name(side, rows)]
            times = parse_times(column)
            _bind(side, to_seconds(column if times is None else times), inputs)
        elif (seconds := dates[side]) is not None:
            side.replace(exp.Literal.number(seconds))


def _date_in(side: exp.Expr) -> float | None:
    """The seconds since 1970 of `'2024-02-01'` or `DATE '2024-02-01'`; None for anything else."""
    literal = side.this if isinstance(side, exp.Cast) else side
    if not (isinstance(literal, exp.Literal) and literal.is_string):
        return None
    times = parse_times(pl.Series("the condition", [literal.name]))
    return None if times is None else to_seconds(times).item()


def _column_name(column: exp.Column, rows: pl.DataFrame) -> str:
    """SQL takes `id.orig_h` for a table and its column, but here it is one name."""
    return find_column(".".join(part.name for part in column.parts), rows.columns)


def _bind(column: exp.Column, values: pl.Series, inputs: dict[str, pl.Series]) -> None:
    """Put a plain name of our own in the place of `column`, which no quoting can get wrong."""
    name = f"input_{len(inputs)}"
    inputs[name] = values
    bound = exp.column(name)
    bound.meta["bound"] = True
    column.replace(bound)
