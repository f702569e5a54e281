"""Guards in SQL: for each, the test that a row breaks it, and a short reason. Entities' pasts are in a lookup table."""

from collections.abc import Iterator
from math import inf, log10
from typing import NamedTuple

import polars as pl

from ringfence.data.times import DAY, HOUR
from ringfence.export import sql_cells
from ringfence.export.dialects import Dialect
from ringfence.rules import RuleSet
from ringfence.rules.guards import Calendar, FirstUse, Guard, OwnLimit, Relation, precedence
from ringfence.rules.guards.entities import REPEATS
from ringfence.rules.guards.view import lookup_in
from ringfence.rules.text import spell_name

LOOKUP = "ringfence_lookup"
_LOOKUP_COLUMNS = {"guard": pl.Int64, "entity": pl.String, "known": pl.String, "highest": pl.Float64}
_OVER_ITS_LIMIT = 2.0  # the severity, which the library works out from the entity's past


def lookup_table(rules: RuleSet) -> pl.DataFrame:
    """By `guard` and `entity`: the `highest` amount that is allowed, or a row for each value that is `known`."""
    parts = [pl.DataFrame(schema=_LOOKUP_COLUMNS)]
    for number, guard in enumerate(rules.guards, 1):
        if isinstance(guard, OwnLimit | FirstUse):
            found = {"highest": "limit"} if isinstance(guard, OwnLimit) else {"known": "value"}
            parts.append(lookup_in(rules.lookups, guard.key).table.select(guard=number, entity="key", **found))
    return pl.concat(parts, how="diagonal_relaxed")


class _Written(NamedTuple):
    """A guard that is `broken` by the `column` of a row, where it has these `joins`."""

    broken: str
    column: str
    severity: float
    joins: str = ""


class Guards:
    """The step `ringfence_guarded`, which has the first guard that each distinct row breaks.

    Attributes:
        cells: each column that they read, in the table `t`.
        readings: the formula of each value that they need among `ringfence_readings`, by its name there.
        notes: sentences on what the query needs or leaves out.
    """

    def __init__(self, rules: RuleSet, dialect: Dialect) -> None:
        self.dialect = dialect
        self.cells: dict[str, str] = {}
        self._names: dict[str, str] = {}  # of the readings, by their formulas
        self.notes: list[str] = []
        self._written = dict(self._in_order(rules.guards))
        if any(written.joins for _, written in self._written.values()):
            self.notes.append(f"It needs the entities' pasts in a table {LOOKUP}, which `export --lookup` writes.")

    def __bool__(self) -> bool:
        return bool(self._written)

    @property
    def readings(self) -> dict[str, str]:
        return {name: formula for formula, name in self._names.items()}

    def step(self) -> str:
        cases = "\n    ".join(f"WHEN {written.broken} THEN {number}" for number, (_, written) in self._written.items())
        joins = "".join(written.joins for _, written in self._written.values())
        tested = (
            f"SELECT r.id AS id, CASE\n    {cases}\n    ELSE 0 END AS broken\n  FROM ringfence_readings AS r{joins}"
        )
        return f"SELECT DISTINCT id, broken FROM ({tested}) AS tested WHERE broken > 0"

    def severity(self, by_boxes: str) -> str:
        cases = (
            f"WHEN {number} THEN {self.dialect.real(written.severity)}"
            for number, (_, written) in self._written.items()
        )
        own = f"CASE guarded.broken {' '.join(cases)} END"
        return f"CASE WHEN COALESCE({by_boxes}, 0) < {own} THEN {own} ELSE {by_boxes} END"

    def reason(self, by_boxes: str) -> str:
        text = self.dialect.text
        cases = []
        for number, (guard, written) in self._written.items():
            value = sql_cells.as_text(self.cells[written.column], self.dialect)
            words = [text(f"{spell_name(written.column)} is "), value, text("; {} allows {}".format(*guard.in_short))]
            cases.append(f"\n  WHEN {number} THEN {self.dialect.joined(words)}")
        return f"CASE guarded.broken{''.join(cases)}\n  ELSE {by_boxes} END"

    def _in_order(self, guards: tuple[Guard, ...]) -> Iterator[tuple[int, tuple[Guard, _Written]]]:
        for number, guard in sorted(enumerate(guards, 1), key=lambda pair: precedence(pair[1])):
            if isinstance(guard, Relation):
                yield number, (guard, self._relation(guard))
            elif isinstance(guard, OwnLimit):
                yield number, (guard, self._own_limit(guard, number))
            elif isinstance(guard, FirstUse):
                yield number, (guard, self._first_use(guard, number))
            elif not isinstance(guard, Calendar):
                yield (
                    number,
                    (guard, _Written(f"{self._number(REPEATS)} > {guard.most}", REPEATS, _severity(guard.breached))),
                )
            elif guard.clock.ticks and sql_cells.reads_times(self.dialect):
                yield number, (guard, self._calendar(guard, guard.clock.ticks))
            else:
                name = spell_name(guard.clock.column)
                self.notes.append(f"The weekdays and hours of {name} are left out, as such times cannot be read here.")

    def _relation(self, guard: Relation) -> _Written:
        real = self.dialect.real
        result = self._number(guard.result)
        plain = f" {guard.operator} ".join(map(self._number, guard.terms))
        tolerance = f"{real(guard.slack)} + {real(guard.relative)} * ABS({result})"
        size = "ABS" if guard.test == "=" else ""
        offset = f" - ({real(guard.offset)})" if guard.offset else ""
        gaps = (f"{size}({result} - ({real(factor)}) * ({plain}){offset})" for factor in guard.factors)
        # Infinity less infinity is NaN, which most databases sort above every number.
        tests = (f"{gap} > {tolerance} AND {gap} <= {self.dialect.number(inf)}" for gap in gaps)
        return _Written(" AND ".join(tests), guard.result, _severity(guard.breached))

    def _calendar(self, guard: Calendar, ticks: int) -> _Written:
        seconds = f"{self._number(guard.clock.column)} / {self.dialect.real(float(ticks))}"
        day = f"FLOOR({seconds} / {DAY})"
        since_midnight = f"({seconds} - {DAY} * {day})"
        weekday = f"{day} + 4 - 7 * FLOOR(({day} + 3) / 7e0)"  # 1970 began on a Thursday.
        weekdays, hours = (", ".join(map(str, allowed or [-1])) for allowed in (guard.weekdays, guard.hours))
        is_shut_hour = f"{since_midnight} > 0 AND FLOOR({since_midnight} / {HOUR}) NOT IN ({hours})"
        is_shut = f"{weekday} NOT IN ({weekdays}) OR ({is_shut_hour})"
        return _Written(
            f"{seconds} BETWEEN -1e11 AND 1e11 AND ({is_shut})", guard.clock.column, _severity(guard.breached)
        )

    def _own_limit(self, guard: OwnLimit, number: int) -> _Written:
        rows = f"SELECT {self._text('entity')} AS entity, CAST(highest AS {self.dialect.double}) AS highest"
        join = self._join(rows, number, f"own{number}", self._key(guard.entity))
        return _Written(f"{self._number(guard.column)} > own{number}.highest", guard.column, _OVER_ITS_LIMIT, join)

    def _first_use(self, guard: FirstUse, number: int) -> _Written:
        entity = self._key(guard.entity)
        value = self._key(guard.column)
        entities = f"SELECT DISTINCT {self._text('entity')} AS entity"
        joins = self._join(f"{entities}, 1 AS found", number, f"own{number}", entity)
        joins += self._join(f"{entities}, {self._text('known')} AS known, 1 AS found", number, f"use{number}", entity)
        joins += f" AND use{number}.known = {value}"
        broken = f"{value} IS NOT NULL AND own{number}.found = 1 AND COALESCE(use{number}.found, 0) = 0"
        return _Written(broken, guard.column, _severity(guard.breached), joins)

    def _join(self, rows: str, number: int, alias: str, entity: str) -> str:
        return f"\n  LEFT JOIN ({rows} FROM {LOOKUP} WHERE guard = {number}) AS {alias} ON {alias}.entity = {entity}"

    def _text(self, column: str) -> str:
        """An id of zeros alone has an empty key, which many loaders take for NULL."""
        return self.dialect.exact.format(f"COALESCE(CAST({column} AS {self.dialect.string}), '')")

    def _number(self, column: str) -> str:
        return self._reading(sql_cells.as_number(self._cell(column), self.dialect))

    def _key(self, column: str) -> str:
        """As `entity_keys` makes them."""
        text = f"LOWER(NULLIF(TRIM(CAST({self._cell(column)} AS {self.dialect.string})), ''))"
        before, _, after = self.dialect.translated("TRIM(LEADING '0' FROM cell)").partition("cell")
        return self._reading(self.dialect.exact.format(f"{before}{text}{after}"))

    def _cell(self, column: str) -> str:
        return self.cells.setdefault(column, f"t.{self.dialect.identifier(self.dialect.column_name(column))}")

    def _reading(self, formula: str) -> str:
        return "r." + self._names.setdefault(formula, f"guarded{len(self._names)}")


def _severity(breached: float) -> float:
    return round(-log10(breached), 3) + 0.0
