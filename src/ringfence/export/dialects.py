"""How each database spells a name, a text and a number, so that it compares exactly as the library does."""

import re
import sqlite3
import sys
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from math import copysign, frexp, isinf

import sqlglot
from sqlglot import exp

from ringfence.errors import InputError
from ringfence.export.rows import plain_number

# Characters that a terminal, an editor, or the variables of Spark and sqlcmd would act on are written as codes. So is
# the backslash, whose meaning depends on the settings of several databases.
_ACTIVE = re.compile(r"([\x00-\x1f\x7f-\x9f\\]|\$(?=[{(]))")
_NOT_IN_BIGQUERY = re.compile(r"""[!"$()*,./;?@[\\\]^`{}~]""")
_LONGEST_CHAIN = 40  # databases limit the depth of an expression and the arguments of a function


@dataclass(frozen=True)
class Dialect:
    """One database's spellings. In a template, `{}` stands for what it is applied to.

    Attributes:
        name: as SQLGlot knows it.
        double, string: the types of a float64 and of text.
        exact: makes text compare byte for byte, whatever its column's collation.
        fingerprint, cell, cell_joint: give rows a value that is equal only where all their cells are.
        infinity: a literal, or None where the largest number has to stand in.
        character: the character with a given code.
        literal: marks a text literal as Unicode.
        concatenation: an operator that joins texts, or None for the function CONCAT.
        fence: ends a subquery, so that its formulas are worked out once and not copied to wherever they are used.
        rows, row: a table of constants with the columns `names`, and one of its rows.
        inner_join: a join that leaves its left table in the outer loop.
    """

    name: str
    double: str
    string: str
    exact: str
    fingerprint: str
    cell: str = "{}"
    cell_joint: str = ", "
    infinity: str | None = "CAST('inf' AS DOUBLE)"
    character: str = "CHR({})"
    literal: str = "{}"
    concatenation: str | None = "||"
    fence: str = ""
    rows: str = "(VALUES {rows}) AS given ({names})"
    row: str = "({})"
    inner_join: str = "JOIN"

    @classmethod
    def named(cls, name: str) -> Dialect:
        key = _OTHER_NAMES.get(name.lower(), name.lower())
        if key not in DIALECTS:
            raise InputError(f"Unknown SQL dialect {name!r}. Choose one of: {', '.join(DIALECTS)}.")
        return DIALECTS[key]

    def identifier(self, name: str) -> str:
        is_variable = (self.name == "spark" and "${" in name) or (self.name == "tsql" and "$(" in name)
        is_too_long = self.name == "mysql" and len(name) > 64
        if not name or "\0" in name or is_variable or is_too_long:
            raise InputError(f"{self.name} cannot name a column or table {name!r}. Rename it.")
        return exp.to_identifier(name, quoted=True).sql(self.name)

    def column_name(self, name: str) -> str:
        """What a column is called once it is loaded. BigQuery puts an underscore for each sign that it forbids."""
        return _NOT_IN_BIGQUERY.sub("_", name) if self.name == "bigquery" else name

    def text(self, value: str) -> str:
        if "\0" in value and self.name == "postgres":
            raise InputError(f"PostgreSQL cannot hold the text {value!r}. Remove its NUL, and fit again.")
        parts = []
        for index, part in enumerate(_ACTIVE.split(value)):
            if index % 2:
                parts.append(self._character(part))
            elif part or not value:
                parts.append(self.literal.format(exp.Literal.string(part).sql(self.name)))
        return self.joined(parts)

    def _character(self, character: str) -> str:
        # These two take the bytes of UTF-8, and the others a code point.
        codes = character.encode() if self.name in ("mysql", "clickhouse") else [ord(character)]
        return self.character.format(", ".join(map(str, codes)))

    def joined(self, texts: Sequence[str]) -> str:
        return chain(texts, f" {self.concatenation} ") if self.concatenation else chain(texts, ", ", "CONCAT")

    def number(self, value: float) -> str:
        if isinf(value) and self.infinity:
            return f"-{self.infinity}" if value < 0 else self.infinity
        if isinf(value):
            value = copysign(sys.float_info.max, value)
        if isinstance(value := plain_number(value), int):
            return str(value)
        return self.real(value)

    def real(self, value: float) -> str:
        """A finite number as a float64, even if it is whole."""
        if self.name == "sqlite":
            return _exact_in_sqlite(value)
        # Without an exponent, most databases read a decimal, and may round it differently.
        return repr(value) if "e" in repr(value) or self.name == "postgres" else f"{value!r}e0"

    def constants(self, rows: Sequence[Mapping[str, int | float | str]]) -> str:
        """A query that gives these rows. Each column has the type of its first value."""
        types = {int: exp.DataType.build("BIGINT").sql(self.name), float: self.double, str: self.string}
        types[int] = "SIGNED" if self.name == "mysql" else types[int]
        spellings = {int: str, float: self.real, str: self.text}
        prefix = "c" if self.name == "clickhouse" else "column"
        names = [f"{prefix}{number}" for number in range(1, len(rows[0]) + 1)]

        lines = [[spellings[type(value)](value) for value in row.values()] for row in rows]  # type: ignore[operator]
        if self.name == "bigquery":
            lines[0] = [f"{value} AS {name}" for value, name in zip(lines[0], names, strict=True)]
        written = "".join(f"\n    {self.row.format(', '.join(line))}," for line in lines).rstrip(",")
        columns = (
            f"CAST({name} AS {types[type(value)]}) AS {alias}"
            for name, (alias, value) in zip(names, rows[0].items(), strict=True)
        )
        return f"SELECT {', '.join(columns)}\n  FROM {self.rows.format(rows=written, names=', '.join(names))}"

    def translated(self, sql: str) -> str:
        """Standard SQL that holds no text of a user's, with this database's operators and functions."""
        tree = sqlglot.parse_one(sql)
        if self.name == "clickhouse":
            # SQLGlot would leave these operators, which ClickHouse lacks. The inner ones are replaced first.
            for node in reversed(list(tree.find_all(exp.BitwiseAnd, exp.BitwiseOr))):
                function = "bitAnd" if isinstance(node, exp.BitwiseAnd) else "bitOr"
                node.replace(exp.Anonymous(this=function, expressions=[node.this, node.expression]))
        return tree.sql(self.name, unsupported_level=sqlglot.ErrorLevel.RAISE)


DIALECTS = {
    "sqlite": Dialect(
        name="sqlite",
        double="REAL",
        string="TEXT",
        exact="{} COLLATE BINARY",
        fingerprint="{}",
        cell="QUOTE({})",
        cell_joint=" || ',' || ",
        infinity="9e999",
        character="CHAR({})",
        fence="LIMIT -1 OFFSET 0",
        rows="(VALUES {rows})",
        inner_join="CROSS JOIN",
    ),
    "duckdb": Dialect(name="duckdb", double="DOUBLE", string="TEXT", exact='{} COLLATE "C"', fingerprint="HASH({})"),
    "postgres": Dialect(
        name="postgres",
        double="DOUBLE PRECISION",
        string="TEXT",
        exact='{} COLLATE "C"',
        fingerprint="SHA256(CONVERT_TO(CAST(ROW({}) AS TEXT), 'UTF8'))",
        infinity="CAST('Infinity' AS DOUBLE PRECISION)",
        fence="OFFSET 0",
    ),
    "mysql": Dialect(
        name="mysql",
        double="DOUBLE",
        string="CHAR CHARACTER SET utf8mb4",
        exact="{} COLLATE utf8mb4_0900_bin",
        fingerprint="CAST(SHA2(JSON_ARRAY({}), 256) AS BINARY(64))",
        infinity=None,
        character="CHAR({} USING utf8mb4)",
        literal="_utf8mb4{}",
        concatenation=None,
        fence=f"LIMIT {2**63 - 1}",
        row="ROW({})",
    ),
    "clickhouse": Dialect(
        name="clickhouse",
        double="Nullable(Float64)",
        string="Nullable(String)",
        exact="{}",
        fingerprint="sipHash128(toString(tuple({})))",
        infinity="inf",
        character="char({})",
        rows="VALUES({rows})",
    ),
    "spark": Dialect(
        name="spark", double="DOUBLE", string="STRING", exact="{}", fingerprint="SHA2(TO_JSON(STRUCT({})), 256)"
    ),
    "bigquery": Dialect(
        name="bigquery",
        double="FLOAT64",
        string="STRING",
        exact="COLLATE({}, '')",
        fingerprint="SHA256(TO_JSON_STRING(STRUCT({})))",
        infinity="CAST('inf' AS FLOAT64)",
        rows="UNNEST([{rows}])",
        row="STRUCT({})",
    ),
    "snowflake": Dialect(
        name="snowflake", double="DOUBLE", string="TEXT", exact="COLLATE({}, '')", fingerprint="HASH({})"
    ),
    "sqlserver": Dialect(
        name="tsql",
        double="FLOAT",
        string="NVARCHAR(MAX)",
        exact="{} COLLATE Latin1_General_100_BIN2",
        fingerprint="HASHBYTES('SHA2_256', {})",
        # Style 3 writes a float without loss.
        cell="CONCAT(DATALENGTH({0}), ':', CONVERT(NVARCHAR(MAX), {0}, 3), ';')",
        cell_joint=" + ",
        infinity=None,
        character="NCHAR({})",
        literal="N{}",
        concatenation="+",
    ),
}
_OTHER_NAMES = {"postgresql": "postgres", "tsql": "sqlserver", "mssql": "sqlserver"}


def chain(parts: Sequence[str], joint: str, function: str = "") -> str:
    """`parts` joined, as the arguments of `function` if there is one. Many are grouped, which keeps them shallow."""
    while len(parts) > _LONGEST_CHAIN:
        groups = (parts[start : start + _LONGEST_CHAIN] for start in range(0, len(parts), _LONGEST_CHAIN))
        parts = [f"({chain(group, joint, function)})" for group in groups]
    return f"{function}({joint.join(parts)})" if function and len(parts) > 1 else joint.join(parts)


def _exact_in_sqlite(value: float) -> str:
    """SQLite reads a few decimals one bit off. Those are written as an integer scaled by powers of two."""
    with closing(sqlite3.connect(":memory:")) as database:
        if database.execute(f"SELECT {value!r}").fetchone()[0] == value:
            return repr(value)
    fraction, exponent = frexp(value)
    whole, rest = divmod(abs(exponent - 53), 60)
    scaling = "".join(f" {'*' if exponent > 53 else '/'} {2**bits}" for bits in [60] * whole + [rest])
    return f"(CAST({int(fraction * 2**53)} AS REAL){scaling})"
