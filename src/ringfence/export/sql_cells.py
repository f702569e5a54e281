"""A table's cell as the number or the text that the library would read there.

The rules do not say how a column is stored. So a number's formula takes any type: a number, a truth value, a time, a
duration, or the text that a CSV file has for one of those. Times count seconds, and what is missing or NaN is NULL.
"""

from math import inf

from ringfence.data.numbers import MISSING
from ringfence.data.schema import Feature
from ringfence.export.dialects import Dialect

_IS_DATE = "{text} LIKE '____-__-__%'"
_HAS_ZONE = "{text} LIKE '%:%+%' OR {text} LIKE '%:%-%' OR {text} LIKE '%Z'"

# For each database: when a cell is a number already and how to cast that, and then how to read any other cell's text.
# A word becomes something that is in no range, or in PostgreSQL an error.
_NUMBERS = {
    "sqlite": (
        "{cell} = CAST({cell} AS NUMERIC) THEN CAST({cell} AS REAL)",
        # STRFTIME keeps only milliseconds, so the fraction is cut out and added afterwards.
        f"WHEN {_IS_DATE} THEN (STRFTIME('%s', SUBSTR({{cell}}, 1, 19) || LTRIM(SUBSTR({{cell}}, 20), '.0123456789'))"
        " * 1e6 + ROUND(('0' || SUBSTR({cell}, 20)) * 1e6)) / 1e6"
        " WHEN {cell} LIKE '__:__:__%' THEN"
        " ROUND(({cell} * 3600 + SUBSTR({cell}, 4) * 60 + SUBSTR({cell}, 7)) * 1e6) / 1e6"
        # A duration is written as P1DT2H3M4.5S. In arithmetic, a text stands for the number that it starts with.
        " WHEN LTRIM({cell}, '-') GLOB 'P[0-9T]*' THEN (1 - 2 * ({cell} LIKE '-%')) * ROUND(1e6 * ("
        "86400 * LTRIM({cell}, '-P')"
        " + 3600 * ({cell} LIKE '%H%') * SUBSTR({cell}, INSTR({cell}, 'T') + 1)"
        " + 60 * ({cell} LIKE '%M%') * SUBSTR({cell}, MAX(INSTR({cell}, 'T'), INSTR({cell}, 'H')) + 1)"
        " + ({cell} LIKE '%S') * SUBSTR({cell}, MAX(INSTR({cell}, 'T'), INSTR({cell}, 'H'), INSTR({cell}, 'M')) + 1)"
        ")) / 1e6 ELSE {cell}",
    ),
    "duckdb": (
        "TYPEOF({cell}) NOT SIMILAR TO 'VARCHAR|ENUM.*|DATE|TIME.*|INTERVAL'"
        " THEN NULLIF(TRY_CAST({cell} AS DOUBLE), 'NaN')",
        f"WHEN {_HAS_ZONE} THEN EPOCH_US(TRY_CAST({{text}} AS TIMESTAMPTZ)) / 1e6"
        f" WHEN {_IS_DATE} THEN EPOCH_US(TRY_CAST({{text}} AS TIMESTAMP)) / 1e6"
        " WHEN {text} LIKE '-P%' THEN -EPOCH_US(TRY_CAST(TRANSLATE({text}, '-PT', '') AS INTERVAL)) / 1e6"
        " ELSE COALESCE(TRY_CAST({text} AS DOUBLE),"
        " EPOCH_US(TRY_CAST(TRANSLATE({text}, 'PT', '') AS INTERVAL)) / 1e6, 'NaN')",
    ),
    # A cast that the column's type does not have is refused even where it is not reached, so all go through text.
    "postgres": (
        "PG_TYPEOF({cell}) = CAST('real' AS REGTYPE) THEN NULLIF(CAST(CAST({text} AS REAL) AS FLOAT8), 'NaN')"
        " WHEN PG_TYPEOF({cell}) = ANY (CAST('{{int2,int4,int8,float8,numeric}}' AS REGTYPE[]))"
        " THEN NULLIF(CAST({text} AS FLOAT8), 'NaN')",
        f"WHEN {_IS_DATE} THEN EXTRACT(EPOCH FROM CAST({{text}} || CASE WHEN {_HAS_ZONE} THEN '' ELSE ' UTC' END"
        " AS TIMESTAMPTZ))"
        " WHEN {text} LIKE '-P%' THEN -EXTRACT(EPOCH FROM CAST(SUBSTR({text}, 2) AS INTERVAL))"
        " WHEN {text} ~ '^P|:|day|mon|year' THEN EXTRACT(EPOCH FROM CAST({text} AS INTERVAL))"
        " ELSE CAST({text} AS FLOAT8)",
    ),
    # MySQL would cast a date to 20240131, and any word to 0.
    "mysql": (
        "{text} REGEXP '^ *[-+]?[0-9.]+([eE][-+]?[0-9]+)? *$' THEN CAST({cell} AS DOUBLE)",
        f"WHEN {_IS_DATE} THEN TIMESTAMPDIFF(MICROSECOND, '1970-01-01', {{cell}}) / 1e6"
        " WHEN {text} LIKE '%:%' THEN (TIME_TO_SEC({cell}) DIV 1 * 1e6 + MICROSECOND({cell})) / 1e6 ELSE {infinity}",
    ),
    # ClickHouse would cast a date to days.
    "clickhouse": (
        "match(toTypeName({cell}), 'Int|Float|Decimal') THEN"
        " if(isNaN(accurateCastOrNull({text}, 'Float64')), NULL, toFloat64OrDefault({cell}))",
        f"WHEN {_IS_DATE} THEN toUnixTimestamp64Micro(parseDateTime64BestEffortOrNull({{text}}, 6, 'UTC')) / 1e6"
        " ELSE ifNull(toFloat64OrNull(trimBoth({text})), nan)",
    ),
}
# The other databases get numbers alone.
_PLAIN_NUMBERS = {
    "spark": "NANVL(CAST({cell} AS DOUBLE), NULL)",
    "bigquery": "IF(IS_NAN(CAST({cell} AS FLOAT64)), NULL, CAST({cell} AS FLOAT64))",
    "snowflake": "NULLIF(CAST({cell} AS DOUBLE), CAST('NaN' AS DOUBLE))",
    "tsql": "CAST({cell} AS FLOAT)",
}


def reads_times(dialect: Dialect) -> bool:
    return dialect.name in _NUMBERS


def as_number(cell: str, dialect: Dialect) -> str:
    if dialect.name in _PLAIN_NUMBERS:
        return _PLAIN_NUMBERS[dialect.name].format(cell=cell)
    text = f"CAST({cell} AS {dialect.string})"
    word = f"LOWER(TRIM({text}))"
    is_number, otherwise = (
        template.format(cell=cell, text=text, infinity=dialect.number(inf)) for template in _NUMBERS[dialect.name]
    )
    blanks = ", ".join(dialect.text(blank) for blank in MISSING if blank.strip("#?\\") == blank)
    return (
        f"CASE WHEN {cell} IS NULL THEN NULL WHEN {is_number}\n"
        f"      WHEN {word} IN ({blanks}) THEN NULL\n"
        f"      WHEN {word} IN ('t', 'true') THEN 1 WHEN {word} IN ('f', 'false') THEN 0\n"
        f"      WHEN {word} IN ('inf', 'infinity') THEN {dialect.number(inf)}"
        f" WHEN {word} IN ('-inf', '-infinity') THEN {dialect.number(-inf)}\n"
        f"      {otherwise} END"
    )


def as_text(cell: str, dialect: Dialect) -> str:
    """Text that compares byte for byte."""
    return dialect.exact.format(f"CAST({cell} AS {dialect.string})")


def as_category(cell: str, feature: Feature, dialect: Dialect, is_zeek: bool) -> str:
    """The text, or NULL for a file's way to write a missing value, unless the rules name that as a category."""
    blanks = ["", "-"] if is_zeek else [""]
    text = as_text(cell, dialect)
    for blank in blanks:
        if blank not in feature.categories:
            text = f"NULLIF({text}, {dialect.text(blank)})"
    return text
