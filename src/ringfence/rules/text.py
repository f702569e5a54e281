"""Conditions in words, and numbers short enough to read."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from enum import IntEnum
from math import inf, isfinite

from ringfence._support.wording import percent
from ringfence.rules.condition import Condition, Rule

MOST_MEMBERS = 8  # in a reason; the rules themselves are always printed in full


class Fault(IntEnum):
    """How a value breaks a condition. Only a finite number can be below or above."""

    BELOW = 0
    ABOVE = 1
    MISSING = 2
    OTHER = 3


def shortest_decimal(low: float, high: float, near: float) -> float:
    """The number in [low, high] with the fewest digits; of several, the one nearest to `near`."""
    if low <= 0 <= high:
        return 0.0
    near = float(min(max(near, low), high))
    exact = Decimal(repr(near))
    for digits in range(16):
        unit = Decimal(1).scaleb(exact.adjusted() - digits)
        rounded = (float(exact.quantize(unit, way)) for way in (ROUND_FLOOR, ROUND_CEILING))
        if fitting := [value for value in rounded if low <= value <= high]:
            return min(fitting, key=lambda value: abs(value - near))
    return near


def spell(value: float | str) -> str:
    """A value exactly, and on one line. Text is quoted where it could be misread, or could steer a terminal."""
    if not isinstance(value, str):
        return repr(float(value) + 0.0).removesuffix(".0")
    if value and value.isprintable() and value == value.strip() and not set(value) & set(',{}"'):
        return value
    return "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in json.dumps(value, ensure_ascii=False))


def spell_name(name: str) -> str:
    return name if name.isprintable() else spell(name)


def describe(condition: Condition, most: int | None = None) -> str:
    """A condition as the rules print it: `1 <= packets <= 40`, or `port in {53, 1024 to 65535}`.

    With `most`, a list has at most so many entries, of which one counts the values that are left out.
    """
    name = spell_name(condition.feature)
    low, high = condition.span or (inf, -inf)
    if condition.values:
        text = f"{name} {'not in' if condition.negated else 'in'} {{{', '.join(_members(condition, most))}}}"
    elif condition.negated or (low, high) == (-inf, inf):
        return f"{name} is {'anything' if condition.missing else 'present'}"
    elif condition.span is None:
        return f"{name} is missing" if condition.missing else f"{name} in {{}}"
    elif low == high:
        text = f"{name} = {spell(low)}"
    elif isfinite(low) and isfinite(high):
        text = f"{spell(low)} <= {name} <= {spell(high)}"
    else:
        text = f"{name} >= {spell(low)}" if isfinite(low) else f"{name} <= {spell(high)}"
    return f"({text} or missing)" if condition.missing else text


def allowed(condition: Condition, fault: Fault = Fault.OTHER) -> str:
    """What completes "rule 3 allows ...", for a value with this `fault`."""
    if fault in (Fault.BELOW, Fault.ABOVE) and condition.span and condition.span[0] < condition.span[1]:
        return _range(-inf, condition.span[1]) if fault == Fault.ABOVE else _range(condition.span[0], inf)
    if fault == Fault.MISSING and condition.negated:
        return "no missing value"
    members = _members(condition, MOST_MEMBERS)
    if condition.negated:
        return f"any value but {_listing(members)}" if members else "any value that is present"
    if len(members) == 1 and condition.span and condition.span[0] < condition.span[1]:
        return members[0]
    return f"only {_listing(members)}" if members else "only a missing value" if condition.missing else "no value"


def _members(condition: Condition, most: int | None) -> list[str]:
    """A range is always spelled out, however long the list: it may be most of what is allowed."""
    span = [_range(*condition.span)] if condition.span else []
    shown = condition.values
    if most is not None and len(shown) > most:
        shown = shown[: most - 2]
    values = [spell(value) for value in shown]
    if left_out := len(condition.values) - len(shown):
        values.append(f"{left_out:,} other values")
    return span + values if inf in condition.values else values + span


def group_label(rules: Sequence[Rule], number: int) -> str:
    """How a reason calls a rule, or with 0 the envelope: `rule 2 (port 53; 30% of rows)`."""
    if not number:
        return "the envelope"
    rule = rules[number - 1]
    notes = [spell_name(rule.name)] if rule.name else []
    if rule.share:
        notes.append(f"{spell_share(rule.share)} of rows")
    return f"rule {number} ({'; '.join(notes)})" if notes else f"rule {number}"


def spell_share(share: float) -> str:
    return f"{share:.0%}" if 0.0095 <= share < 0.995 else percent(share)


def _range(low: float, high: float) -> str:
    if isfinite(low) and isfinite(high):
        return spell(low) if low == high else f"{spell(low)} to {spell(high)}"
    return f"at least {spell(low)}" if isfinite(low) else f"at most {spell(high)}" if isfinite(high) else "any number"


def _listing(members: list[str]) -> str:
    return " or ".join(filter(None, [", ".join(members[:-1]), members[-1]]))


def readable(condition: Condition, enclosing: Condition | None) -> Condition:
    """`flag = 0` in place of `flag <= 0`, where the `enclosing` condition of the envelope leaves just one value."""
    span = condition.and_also(enclosing).span if enclosing else None
    return replace(condition, span=span) if span and span[0] == span[1] else condition


def wrap(label: str, parts: Iterable[str], joint: str, width: int = 100) -> str:
    """`parts` after `label`, on as many lines as they need. A part is never broken."""
    lines: list[str] = []
    for part in parts:
        if lines and len(label) + len(lines[-1]) + len(joint) + len(part) <= width:
            lines[-1] += joint + part
        else:
            lines.append(part)
    return label + f"{joint.rstrip()}\n{' ' * len(label)}".join(lines)
