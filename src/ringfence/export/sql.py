"""Rules as a query for the anomalous rows of a table, each with a severity and a reason.

    readings   each row's features as numbers and text, with a fingerprint of its cells
    flagged    the distinct ones that are anomalous, with a bit for each condition that holds
    accounts   the severity and the cause of each of those, from `sql_reasons`
    guarded    the distinct ones that break a guard, from `sql_guards`

The table is then joined to the accounts by fingerprint. That takes no correlated subquery, which many databases lack.

Each test is true if its condition holds, and false or NULL if not. Tests are joined by AND and OR alone, and the whole
is asked for with CASE, so a NULL never lets a row slip through.
"""

import logging
from itertools import batched
from math import inf
from textwrap import wrap

from ringfence._support.arguments import argument
from ringfence.data.schema import Feature
from ringfence.errors import InputError
from ringfence.export import sql_cells
from ringfence.export.dialects import Dialect, chain
from ringfence.export.rows import plain_title, prerequisites
from ringfence.export.sql_guards import Guards
from ringfence.export.sql_reasons import BITS_IN_A_WORD, Accounts
from ringfence.network.meters import recognise
from ringfence.rules import Condition, RuleSet

log = logging.getLogger(__name__)

# These are in bytes.
_LONGEST_IN_BIGQUERY = 1_024_000
_LONGEST_IN_CLICKHOUSE = 262_144
_ROOM_FOR_COMMENTS = 1000


def write(rules: RuleSet, dialect: str = "sqlite", table: str = "flows") -> str:
    query = _Query(rules, Dialect.named(dialect))
    source = ".".join(map(query.dialect.identifier, table.split(".")))
    needs = prerequisites(rules)
    guards = query.guards
    for sentence in guards.notes:
        log.warning(sentence)
    about = ["Ringfence: the rows that are outside the envelope or break every rule.", *needs, *guards.notes]
    if query.dialect.name == "postgres":
        about.append("On a large table, compiling this takes PostgreSQL longer than it saves. First run: SET jit = off")
    if any(query.dialect.column_name(name) != name for name in query.features):
        about.append("Where a column's name has a sign that BigQuery forbids, an underscore stands for it.")

    # Rules that need the per-source counts are run on the output of `check`, which has both of these columns.
    taken = {"severity", "reason"} if needs else set(map(str.lower, rules.schema.names))
    severity, reason = (f"ringfence_{name}" if name in taken else name for name in ("severity", "reason"))
    if guards and not query.features:
        raise InputError("These rules have guards but no condition. For SQL, give the envelope one.")
    if not query.features:
        return f"{_comment(about)}SELECT t.*, 0.0 AS {severity}, '' AS {reason} FROM {source} AS t WHERE 1 = 0\n"

    accounts = Accounts(rules, query.dialect)
    steps = {"readings": query.readings(source), "flagged": query.flagged(accounts), **accounts.steps()}
    grade = "account.severity"
    sentence = accounts.sentence(query.cells)
    joins = f"{query.dialect.inner_join} ringfence_accounts AS account ON account.id = {query.fingerprint()}\n"
    if guards:
        steps["guarded"] = guards.step()
        grade = guards.severity(grade)
        sentence = guards.reason(sentence)
        joins = (
            f"LEFT JOIN ringfence_accounts AS account ON account.id = {query.fingerprint()}\n"
            f"LEFT JOIN ringfence_guarded AS guarded ON guarded.id = {query.fingerprint()}\n"
            "WHERE account.severity > 0 OR guarded.broken > 0\n"
        )
    written = ",\n".join(f"ringfence_{name} AS (\n  {step.rstrip()}\n)" for name, step in steps.items())
    text = f"WITH {written}\nSELECT t.*, {grade} AS {severity},\n  {sentence} AS {reason}\nFROM {source} AS t\n{joins}"
    return _comment([*about, *_length_advice(text, query.dialect)]) + text


def _length_advice(query: str, dialect: Dialect) -> list[str]:
    """What to do about a query that is longer than the database takes."""
    size = len(query.encode()) + _ROOM_FOR_COMMENTS
    if dialect.name == "bigquery" and size > _LONGEST_IN_BIGQUERY:
        raise InputError(f"BigQuery takes no query this long. Fit fewer rules, with {argument('max_conditions')}.")
    if dialect.name == "clickhouse" and size > _LONGEST_IN_CLICKHOUSE:
        advice = f"This is longer than ClickHouse takes by default. First run: SET max_query_size = {size}"
        log.warning(advice)
        return [advice]
    return []


def _comment(sentences: list[str]) -> str:
    return "".join(f"-- {line}\n" for sentence in sentences for line in wrap(sentence, 117))


class _Query:
    """`cells` has each feature's column in the table `t`, and `values` its name among the readings."""

    def __init__(self, rules: RuleSet, dialect: Dialect) -> None:
        self.rules = rules
        self.dialect = dialect
        used = {condition.feature for group in rules.groups for condition in group}
        self.features = {feature.name: feature for feature in rules.schema.features if feature.name in used}
        # These are qualified, because SQLite takes an unknown name in double quotes for a text.
        self.cells = {name: f"t.{dialect.identifier(dialect.column_name(name))}" for name in self.features}
        self.values = {name: f"value{rules.schema.names.index(name)}" for name in self.features}
        self.guards = Guards(rules, dialect)
        meter = recognise(rules.schema.names)
        self.is_zeek = meter is not None and meter.name == "zeek"

    def fingerprint(self) -> str:
        dialect = self.dialect
        cells = (
            sql_cells.as_text(cell, dialect) if self.features[name].kind == "category" else cell
            for name, cell in self.cells.items()
        )
        others = (
            sql_cells.as_text(cell, dialect) for name, cell in self.guards.cells.items() if name not in self.cells
        )
        written = [dialect.cell.format(cell) for cell in (*cells, *others)]
        is_list = dialect.cell_joint == ", "
        return dialect.fingerprint.format(", ".join(written) if is_list else chain(written, dialect.cell_joint))

    def readings(self, source: str) -> str:
        columns = [f"{self.fingerprint()} AS id"]
        columns += [f"{self._reading(feature)} AS {self.values[name]}" for name, feature in self.features.items()]
        columns += [f"{formula} AS {name}" for name, formula in self.guards.readings.items()]
        return "SELECT " + ",\n    ".join(columns) + f"\n  FROM {source} AS t {self.dialect.fence}"

    def _reading(self, feature: Feature) -> str:
        cell = self.cells[feature.name]
        if feature.kind == "category":
            return sql_cells.as_category(cell, feature, self.dialect, self.is_zeek)
        return sql_cells.as_number(cell, self.dialect)

    def flagged(self, accounts: Accounts) -> str:
        columns = ["id", f"{accounts.unusualness(self.values)} AS unusualness"]
        for name, value in self.values.items():
            # Of a category, a reason needs to know only whether it is missing.
            is_text = self.features[name].kind == "category"
            number = f"CASE WHEN {value} IS NOT NULL THEN {self.dialect.real(0.0)} END" if is_text else value
            columns.append(f"{number} AS x{self.rules.schema.names.index(name)}")
        for word, conditions in enumerate(batched(self.rules.explainer.conditions, BITS_IN_A_WORD, strict=False)):
            bits = (f"CASE WHEN {self.holds(each)} THEN {1 << bit} ELSE 0 END" for bit, each in enumerate(conditions))
            columns.append("\n      + ".join(bits) + f" AS held{word}")
        return (
            "SELECT DISTINCT " + ",\n    ".join(columns) + "\n  FROM ringfence_readings\n"
            f"  WHERE CASE WHEN {self.normal()} THEN 0 ELSE 1 END > 0"
        )

    def normal(self) -> str:
        tests = list(map(self.holds, self.rules.envelope))
        if all(rule.conditions for rule in self.rules.rules):
            rules = [
                f"/* {plain_title(self.rules, number)} */ ({chain(list(map(self.holds, rule.conditions)), ' AND ')})"
                for number, rule in enumerate(self.rules.rules, 1)
            ]
            tests.append("(\n      " + chain(rules, "\n      OR ") + "\n    )")
        return chain(tests or ["1 = 1"], "\n    AND ")

    def holds(self, condition: Condition) -> str:
        value = self.values[condition.feature]
        dialect = self.dialect
        is_text = self.features[condition.feature].kind == "category"
        ways = []
        if condition.values:
            members = (dialect.text(str(v)) if is_text else dialect.number(float(v)) for v in condition.values)
            listed = f"{value} {'NOT IN' if condition.negated else 'IN'} ({', '.join(members)})"
            # In ClickHouse, NULL is not in any list.
            ways.append(f"({value} IS NOT NULL AND {listed})" if condition.negated else listed)
        elif condition.negated:
            ways.append(f"{value} IS NOT NULL")
        if condition.span:
            low, high = map(dialect.number, condition.span)
            # A word among the numbers sorts above infinity, so an open top still needs its bound.
            ways.append(f"{value} <= {high}" if condition.span[0] == -inf else f"{value} BETWEEN {low} AND {high}")
        if condition.missing:
            ways.append(f"{value} IS NULL")
        return ways[0] if len(ways) == 1 else f"({' OR '.join(ways) or '1 = 0'})"
