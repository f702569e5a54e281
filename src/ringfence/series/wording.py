"""Numbers, times and sentences as the reasons of a series put them."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from math import floor, log10
from typing import NamedTuple

from ringfence._support.wording import first_few
from ringfence.data.times import DAY

DIGITS = 3  # a figure has at least so many
GAP_DIGITS = 2  # it also has so many digits of the difference that it is there to show
PLAIN_SIZES = (1e-5, 1e15)  # numbers outside them are written with an exponent
UNITS = (("d", DAY), ("h", 3600), ("min", 60), ("s", 1))
MOST_CLAUSES = 3  # in a reason; more would not be read
MOST_NAMES = 5  # in a clause


class Statement(NamedTuple):
    """What a channel did, and the figure to compare that with, between a `lead` and a `trail` of words."""

    what: str
    lead: str = ""
    usual: str = ""
    trail: str = ""


class Clause(NamedTuple):
    name: str
    when: str
    statement: Statement


def figure(value: float, gap: float = 0.0) -> str:
    """A number, with enough digits to show a difference of `gap`.

    >>> figure(18_865.3), figure(0.04567), figure(1_000_012.4, gap=30), figure(0)
    ('18,865', '0.0457', '1,000,012', '0')
    """
    if not value:
        return "0"
    if not PLAIN_SIZES[0] <= abs(value) < PLAIN_SIZES[1]:
        return f"{value:.{DIGITS}g}"
    decimals = DIGITS - 1 - floor(log10(abs(value)))
    if gap > abs(value) / PLAIN_SIZES[1]:
        decimals = max(decimals, GAP_DIGITS - 1 - floor(log10(gap)))
    text = f"{value:,.{max(decimals, 0)}f}"
    return text.rstrip("0").removesuffix(".") if "." in text else text


def figures(low: float, high: float, gap: float, between: str = "to") -> str:
    """A range, or one number if both ends read the same."""
    return f" {between} ".join(dict.fromkeys([figure(low, gap), figure(high, gap)]))


def duration(seconds: float) -> str:
    """
    >>> duration(300), duration(5400), duration(0.25)
    ('5 min', '1.5 h', '0.25 s')
    """
    name, size = next((unit for unit in UNITS if seconds >= unit[1]), UNITS[-1])
    return f"{figure(seconds / size)} {name}"


def period(first: float, last: float, step: float | None) -> str:
    """From one time to another, both in seconds since 1970, as finely as a series of this `step` needs.

    >>> period(45_000, 46_500, 300), period(0, 0, DAY)
    ('from 1970-01-01 12:30 to 12:55', 'on 1970-01-01')
    """
    start, end = (datetime(1970, 1, 1) + timedelta(seconds=round(float(time), 6)) for time in (first, last))
    if step and step >= DAY:
        return f"on {start.date()}" if first == last else f"from {start.date()} to {end.date()}"
    finest = "auto" if step and step < 1 else "seconds" if start.second or end.second else "minutes"
    if first == last:
        return f"at {start.isoformat(' ', finest)}"
    until = end.time().isoformat(finest) if start.date() == end.date() else end.isoformat(" ", finest)
    return f"from {start.isoformat(' ', finest)} to {until}"


def sentence(clauses: Sequence[Clause]) -> str:
    """One reason. Channels that did the same at the same time are named together."""
    alike: dict[tuple[str, Statement], list[Clause]] = {}
    for clause in clauses:
        alike.setdefault((clause.when, clause.statement._replace(usual="")), []).append(clause)

    parts = []
    for (when, (what, lead, _, trail)), group in alike.items():
        part = f"{_listed([clause.name for clause in group])} {what} {when}"
        if lead:
            usual = _listed([clause.statement.usual for clause in group])
            part += f"; {lead} {usual} {trail}".rstrip()
        parts.append(part)
    more = len(parts) - MOST_CLAUSES
    return ". Also, ".join(parts[:MOST_CLAUSES]) + (f". There is more ({more:,})" if more > 0 else "")


def _listed(items: Sequence[str]) -> str:
    if 1 < len(items) <= MOST_NAMES:
        return f"{', '.join(items[:-1])} and {items[-1]}"
    return first_few(items, MOST_NAMES)
