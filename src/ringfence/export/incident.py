"""One incident as a query that hunts for its rows, in SQL or Sigma."""

import re
import uuid
from textwrap import wrap
from typing import Any

from ringfence._support.printing import printable
from ringfence._support.wording import count
from ringfence.errors import InputError
from ringfence.export.dialects import Dialect
from ringfence.export.rows import plain_number
from ringfence.export.sigma_sources import Source, literal_text, source_of_meter
from ringfence.network.windows import ADDED_COLUMNS
from ringfence.rules.incidents import Incident
from ringfence.rules.signature import Signature, Term

_EXACT_DIGITS = 15  # A decimal of so many digits becomes the same float in every database.


def baseline_hits(incident: Incident) -> str:
    """A sentence on what the incident's signature would have selected in the baseline."""
    if incident.baseline_rows is None:
        return "There was no baseline to try this on."
    is_sampled = incident.kind not in ("source", "pair")
    about = "about " if incident.baseline_rows and is_sampled else ""
    sampled = " that were sampled" if not incident.baseline_rows and is_sampled else ""
    when = "Without its limits in time, this" if incident.signature.stretch else "This"
    return f"{when} would have hit {about}{count(incident.baseline_rows, 'row')} of the baseline{sampled}."


def heading(incident: Incident) -> list[str]:
    """Lines for a comment. They quote users' values, in which nothing may end the line."""
    sentences = f"Ringfence incident {incident.incident}: {incident.summary}", baseline_hits(incident)
    lines = (line for sentence in sentences for line in wrap(printable(sentence), 117))
    # A backslash at its end joins a line to the next in some engines, and Spark expands ${names} even in comments.
    return [line.replace("\\", "/").replace("${", "$ {") for line in lines]


def predicate(signature: Signature, dialect: str = "postgres") -> str:
    """The signature in SQL. PostgreSQL's spelling is the standard one, which DuckDB and SQLite read too.

    >>> predicate(Signature((Term("id.resp_p", "code", (22,)), Term("size", "whole", high=99, missing=True))))
    '"id.resp_p" = 22 AND ("size" <= 99 OR "size" IS NULL)'
    """
    spelling = Dialect.named(dialect)
    tests = [_test(term, spelling) for term in signature.terms]
    if stretch := signature.stretch:
        column = spelling.identifier(stretch.column)
        start, end = (_literal(time, spelling) for time in stretch.written)
        tests.append(f"{column} >= {start} AND {column} < {end}")
    return " AND ".join(tests)


def sql(incident: Incident, dialect: str = "sqlite", table: str = "flows") -> str:
    source = ".".join(map(Dialect.named(dialect).identifier, table.split(".")))
    comment = "".join(f"-- {line}\n" for line in heading(incident))
    return f"{comment}SELECT *\nFROM {source}\nWHERE {predicate(incident.signature, dialect)}\n"


def sigma(incident: Incident, table: str | None = None) -> str:
    """A rule holds for any time, so the signature's stretch is left out."""
    import yaml

    terms = incident.signature.terms
    if any(term.column in ADDED_COLUMNS for term in terms):  # The meter's own log has no such column.
        table = table or "flows"
    source = source_of_meter(incident.meter, table)
    detection: dict[str, Any] = {f"selection_{number}": _ways(term, source) for number, term in enumerate(terms, 1)}
    detection["condition"] = "all of selection_*"
    rule = {
        "title": f"Rows Like a {incident.kind.title()} Incident That Ringfence Found",
        "id": str(uuid.uuid5(uuid.NAMESPACE_OID, repr((source.logsource, detection)))),
        "status": "experimental",
        "description": " ".join(heading(incident)),
        "logsource": source.logsource,
        "detection": detection,
        "level": "medium",
    }
    return yaml.safe_dump(rule, sort_keys=False, allow_unicode=True, width=120)


def _test(term: Term, dialect: Dialect) -> str:
    column = dialect.identifier(term.column)
    if term.holds == "booleans":
        column = f"CAST({column} AS INTEGER)"
    has_nan = term.holds == "nan" and dialect.name != "sqlite"  # SQLite stores it as NULL.
    nan = f"CAST('NaN' AS {dialect.double})"
    low, high = (None if bound is None else _literal(bound, dialect) for bound in (term.low, term.high))
    members = [_literal(value, dialect) for value in term.values]

    ways = []
    if members:
        ways.append(f"{column} = {members[0]}" if len(members) == 1 else f"{column} IN ({', '.join(members)})")
    if low and high:
        ways.append(f"{column} = {low}" if low == high else f"{column} BETWEEN {low} AND {high}")
    elif high:
        ways.append(f"{column} <= {high}")
    elif low:  # NaN sorts above every number.
        ways.append(f"{column} >= {low} AND {column} <> {nan}" if has_nan else f"{column} >= {low}")
    if term.missing:
        ways.append(f"{column} IS NULL")
        if has_nan:
            ways.append(f"{column} = {nan}")
    return ways[0] if len(ways) == 1 else f"({' OR '.join(ways) or 'FALSE'})"


def _literal(value: float | str, dialect: Dialect) -> str:
    if isinstance(value, str):
        return dialect.text(value)
    if isinstance(value, int):
        return str(value)
    literal = dialect.number(value)
    is_long_decimal = len(literal) > _EXACT_DIGITS and re.fullmatch(r"-?\d+\.\d+", literal)
    return f"{literal}e0" if is_long_decimal else literal


def _ways(term: Term, source: Source) -> Any:
    """One mapping, or a list of them of which any may hold."""
    field = source.field(term.column)
    if "|" in field or not field:
        raise InputError(f"Sigma cannot name the column {field!r}: it has no way to quote a field.")
    ways: list[dict[str, Any]] = []
    if field in source.truth_values and term.kind != "category":
        truths = [{field: truth} for truth in (False, True) if term.condition.passes(float(truth))]
        return [*truths, {field: None}] if term.missing else truths
    if term.values:
        ways.append({field: [literal_text(value) if isinstance(value, str) else value for value in term.values]})
    bounds = {"gte": term.low, "lte": term.high}
    if span := {f"{field}|{test}": plain_number(bound) for test, bound in bounds.items() if bound is not None}:
        ways.append(span)
    if term.missing:
        ways.append({field: None})
        if source.is_native and term.kind == "category":
            ways.append({field: list(source.blanks)})
    return ways[0] if len(ways) == 1 else ways
