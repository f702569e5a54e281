"""The rules as JSON that people edit: written with a condition on a line, and read with errors that name the place."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from math import inf, isfinite
from typing import Any, get_args

import msgspec

from ringfence.data.schema import Feature, Kind, Schema
from ringfence.errors import InputError
from ringfence.network.meters import Quantity
from ringfence.rules.condition import Condition, Rule
from ringfence.rules.guards import Guard
from ringfence.rules.guards.judging import read_guards
from ringfence.rules.severity import UNMEASURED, Rarity

FORMAT = 1
INFINITIES = {"inf": inf, "-inf": -inf}  # JSON has no number for them

Scales = Mapping[str, tuple[float, float]]
Columns = Mapping[Quantity, str]


def write(
    schema: Schema,
    envelope: Sequence[Condition],
    rules: Sequence[Rule],
    scales: Scales,
    counted_from: Columns,
    rarities: Mapping[str, Rarity],
    guards: Sequence[Guard],
) -> str:
    features = []
    for feature in schema.features:
        scale = zip(("usual", "spread"), map(_plain, scales.get(feature.name, ())), strict=False)
        rarity = rarities[feature.name]._asdict() if feature.name in rarities else {}
        if feature.is_nominal:
            rarity.pop("overshoot", None)
        features.append({"name": feature.name, "kind": feature.kind, **dict(scale), **rarity})
    rule_texts = ",\n".join(map(_rule_text, rules))
    counts = f'  "counted from": {json.dumps(counted_from, ensure_ascii=False)},\n' if counted_from else ""
    always = f'  "always": {_lines(map(msgspec.to_builtins, guards), 4)},\n' if guards else ""
    return (
        f'{{\n  "format": {FORMAT},\n{counts}  "features": {_lines(features, 4)},\n'
        f'  "envelope": {_lines(map(_entry, envelope), 4)},\n{always}  "rules": [\n{rule_texts}\n  ]\n}}\n'
    )


def _rule_text(rule: Rule) -> str:
    name = f'"name": {json.dumps(rule.name, ensure_ascii=False)}, ' if rule.name else ""
    text = f'    {{{name}"share": {float(rule.share)}, "conditions": {_lines(map(_entry, rule.conditions), 6)}'
    typical = json.dumps([None if value is None else _plain(value) for value in rule.typical], ensure_ascii=False)
    return text + (f', "typical": {typical}}}' if rule.typical else "}")


def _lines(entries: Iterable[dict[str, Any]], indent: int) -> str:
    lines = ",\n".join(" " * indent + json.dumps(entry, ensure_ascii=False) for entry in entries)
    return f"[\n{lines}\n{' ' * (indent - 2)}]" if lines else "[]"


def _entry(condition: Condition) -> dict[str, Any]:
    entry: dict[str, Any] = {"feature": condition.feature}
    if condition.values or condition.negated or condition.span is None:
        entry["not in" if condition.negated else "in"] = [_plain(value) for value in condition.values]
    if condition.span:
        entry |= {key: _plain(x) for key, x in zip(("min", "max"), condition.span, strict=True) if isfinite(x)}
        if condition.span == (-inf, inf):
            entry["min"] = "-inf"
    return entry | ({"missing": True} if condition.missing else {})


def _plain(value: float | str) -> float | str:
    if isinstance(value, str):
        return value
    value = float(value)
    return str(value) if not isfinite(value) else int(value) if value.is_integer() and abs(value) < 1e16 else value


def read(
    text: str | bytes,
) -> tuple[Schema, list[Condition], list[Rule], Scales, Columns, dict[str, Rarity], list[Guard]]:
    try:
        content = json.loads(text, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise InputError(f"The rules are not valid JSON: {error}.") from None
    if isinstance(content, dict) and content.get("format", FORMAT) != FORMAT:
        raise InputError(f"The rules have format {content['format']!r}; this Ringfence reads {FORMAT}. Upgrade it.")
    optional = {"format": int, "envelope": list, "counted from": dict, "always": list}
    top = _fields(content, "The rules", {"features": list, "rules": list}, optional)
    features = {}
    scales = {}
    rarities = {}
    for number, entry in enumerate(top["features"], 1):
        place = f"Feature {number}"
        entry = _fields(
            entry, place, {"name": str, "kind": str}, dict.fromkeys(("usual", "spread", *Rarity._fields), object)
        )
        name = _text(entry["name"], place)
        if entry["kind"] not in get_args(Kind):
            raise InputError(f"{place}: kind is {entry['kind']!r}; use one of {', '.join(get_args(Kind))}.")
        if name in features:
            raise InputError(f"{place}: {name!r} is listed twice.")
        features[name] = Feature(name, entry["kind"])
        if "usual" in entry or "spread" in entry:
            usual, spread = scales[name] = _number(entry.get("usual", 0), place), _number(entry.get("spread", 1), place)
            if not (isfinite(usual) and 0 < spread < inf):
                raise InputError(f"{place}: usual must be finite, and spread above 0.")
        if entry.keys() & set(Rarity._fields):
            rarities[name] = _rarity(entry, place)
    if not features:
        raise InputError("The rules list no features.")
    rules = []
    for number, entry in enumerate(top["rules"], 1):
        place = f"Rule {number}"
        entry = _fields(entry, place, {"conditions": list}, {"name": str, "share": object, "typical": list})
        if not 0 <= (share := _number(entry.get("share", 0), place)) <= 1:
            raise InputError(f"{place}: share is {share}; it must be between 0 and 1.")
        typical = _typical(entry.get("typical", []), f'{place}, "typical"', features)
        conditions = tuple(_conditions(entry["conditions"], place, features))
        rules.append(Rule(conditions, share, typical, _text(entry.get("name", ""), place)))
    envelope = _conditions(top.get("envelope", []), "Envelope", features)
    counted_from: Any = _fields(
        top.get("counted from", {}), '"counted from"', {}, dict.fromkeys(get_args(Quantity), str)
    )
    schema = Schema(tuple(features.values()))
    return schema, envelope, rules, scales, counted_from, rarities, read_guards(top.get("always", []), schema)


def _rarity(entry: dict[str, Any], place: str) -> Rarity:
    breached = _number(entry.get("breached", UNMEASURED.breached), place)
    overshoot = _number(entry.get("overshoot", UNMEASURED.overshoot), place)
    if not (0 < breached <= 1 and 1e-6 <= overshoot < inf):
        raise InputError(f"{place}: breached must be above 0 and at most 1, and overshoot at least 0.000001.")
    return Rarity(breached, overshoot)


def _typical(values: list[Any], place: str, features: dict[str, Feature]) -> tuple[float | str | None, ...]:
    if values and len(values) != len(features):
        raise InputError(f"{place}: give a value for each of the {len(features)} features, or delete it.")
    readers = (_text if feature.kind == "category" else _number for feature in features.values())
    return tuple(
        None if value is None else reader(value, place) for reader, value in zip(readers, values, strict=False)
    )


def _conditions(entries: list[Any], group: str, features: dict[str, Feature]) -> list[Condition]:
    return [_condition(entry, f"{group}, condition {number}", features) for number, entry in enumerate(entries, 1)]


def _condition(entry: Any, place: str, features: dict[str, Feature]) -> Condition:
    optional = {"min": object, "max": object, "in": list, "not in": list, "missing": bool}
    entry = _fields(entry, place, {"feature": str}, optional)
    if (name := entry["feature"]) not in features:
        raise InputError(f'{place}: {name!r} is not among the "features".')
    place = f"{place} ({name!r})"
    is_text = features[name].kind == "category"
    tests = entry.keys() - {"feature", "missing"}
    if not (tests in ({"in"}, {"not in"}) if is_text else tests and "not in" not in tests):
        raise InputError(f"{place}: give " + ('either "in" or "not in".' if is_text else '"min", "max" or "in".'))
    span = None
    if tests & {"min", "max"}:
        span = low, high = _number(entry.get("min", "-inf"), place), _number(entry.get("max", "inf"), place)
        if low > high or low == inf or high == -inf:
            raise InputError(f"{place}: no number lies between min {low} and max {high}.")
    members = entry.get("in", entry.get("not in", ()))
    values = [_text(value, place) if is_text else _member(value, place) for value in members]
    return Condition(name, span, tuple(dict.fromkeys(values)), "not in" in tests, entry.get("missing", False))


def _fields(entry: Any, place: str, required: dict[str, type], optional: dict[str, type]) -> dict[str, Any]:
    """`entry`, once it is an object with just these keys: a mistyped key must not quietly drop a bound."""
    if not isinstance(entry, dict):
        raise InputError(f"{place}: expected an object in braces, with {' and '.join(map(json.dumps, required))}.")
    types = required | optional
    for key, value in entry.items():
        if key not in types:
            raise InputError(f"{place}: unknown key {json.dumps(key)}; use {', '.join(map(json.dumps, types))}.")
        if not isinstance(value, types[key]):
            wanted = {list: "a list", dict: "an object", str: "text", bool: "true or false", int: "a whole number"}[
                types[key]
            ]
            raise InputError(f"{place}: {json.dumps(key)} must be {wanted}.")
    if absent := required.keys() - entry.keys():
        raise InputError(f"{place}: {json.dumps(min(absent))} is missing.")
    return entry


def _number(value: Any, place: str) -> float:
    if isinstance(value, str) and value in INFINITIES:
        return INFINITIES[value]
    if type(value) in (int, float) and abs(value) <= 1.7976931348623157e308:
        return float(value)
    raise InputError(f"{place}: {json.dumps(value)[:40]} is not a number.")


def _member(value: Any, place: str) -> float:
    number = _number(value, place)
    return int(number) if number.is_integer() and abs(number) < 1e16 else number


def _text(value: Any, place: str) -> str:
    if not isinstance(value, str) or any("\ud800" <= character <= "\udfff" for character in value):
        raise InputError(f"{place}: {json.dumps(value)[:40]} is not text in quotes.")
    return value


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if repeated := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
        raise ValueError(f"{json.dumps(repeated[0])} stands twice in {json.dumps(dict(pairs))[:80]}")
    return dict(pairs)
