"""How one rule set differs from another: which rules are the same rule, and what each now allows or bars."""

from collections.abc import Iterator, Sequence
from math import asinh, inf, isfinite
from typing import TYPE_CHECKING, NamedTuple

from ringfence._support.wording import first_few, percent
from ringfence.data.schema import Feature
from ringfence.rules.condition import Condition, Rule
from ringfence.rules.neighbourhood import room
from ringfence.rules.text import describe, spell, spell_name

if TYPE_CHECKING:
    from ringfence.rules.ruleset import RuleSet

Limits = dict[str, Condition]

# Two rules are the same rule if half their limits are equal, or if one allows the other's typical row.
_LEAST_LIKENESS = 0.5
_VALUES_SHOWN = 4
# A bound weighs by the factors of e by which it moves, up to this. A value newly allowed or barred weighs as much.
_HEAVIEST = 3.0


class Pair(NamedTuple):
    """The numbers of one group in the `old` and the `new` rule set, or None where it is absent. 0 is the envelope."""

    old: int | None
    new: int | None


class Changed(NamedTuple):
    """What a group, within its envelope, allowed of a `feature` and what it now does."""

    feature: str
    old: Condition | None
    new: Condition | None


class Move(NamedTuple):
    """One way in which a condition changed, in `words`. Its `weight` grows with the size of the change."""

    is_looser: bool
    words: str
    weight: float


def pairs(old: RuleSet, new: RuleSet) -> list[Pair]:
    """The envelope, each new rule with the old one that it continues, and then the old rules that are gone."""
    old_limits = {number: limits(old, number) for number in range(1, len(old) + 1)}
    new_limits = {number: limits(new, number) for number in range(1, len(new) + 1)}
    partners: dict[int, int] = {}

    # Unchanged rules are found without comparing each with each.
    unchanged = {_fingerprint(own): number for number, own in reversed(old_limits.items())}
    for number, own in new_limits.items():
        if (partner := unchanged.pop(_fingerprint(own), None)) is not None:
            partners[number] = partner
            del old_limits[partner]

    likenesses = [
        (_likeness(old, before, old_own, new, after, new_own), -abs(before - after), before, after)
        for before, old_own in old_limits.items()
        for after, new_own in new_limits.items()
        if after not in partners
    ]
    for likeness, _, before, after in sorted(likenesses, reverse=True):
        if likeness >= _LEAST_LIKENESS and before in old_limits and after not in partners:
            partners[after] = before
            del old_limits[before]
    continued = [Pair(partners.get(number), number) for number in new_limits]
    return [Pair(0, 0), *continued, *(Pair(number, None) for number in old_limits)]


def limits(rules: RuleSet, number: int) -> Limits:
    """What a group allows of each feature that it or the envelope bounds."""
    return _by_feature([*rules.envelope, *rules.groups[number]] if number else rules.envelope)


def changed_features(old: RuleSet, new: RuleSet, before: int, after: int) -> list[Changed]:
    """Those on which a group's own conditions changed, unless the envelope's change makes up for that."""
    old_own = _by_feature(old.groups[before])
    new_own = _by_feature(new.groups[after])
    old_limits = limits(old, before)
    new_limits = limits(new, after)
    return [
        Changed(name, old_limits.get(name), new_limits.get(name))
        for name in sorted(old_own.keys() | new_own.keys())
        if not _is_same(old_own.get(name), new_own.get(name))
        and not _is_same(old_limits.get(name), new_limits.get(name))
    ]


def moves(feature: Feature, old: Condition | None, new: Condition | None, scale: tuple[float, float]) -> Iterator[Move]:
    """How the limits on `feature` changed. No condition allows anything. `scale` is its usual value and spread."""
    is_text = feature.kind == "category"
    anything = Condition(feature.name, None if is_text else (-inf, inf), negated=is_text, missing=True)
    old = old or anything
    new = new or anything
    if old.span and new.span and not feature.is_nominal:
        yield from _bound_moves(old.span, new.span, scale)
        old, new = (Condition(each.feature, None, each.values, missing=each.missing) for each in (old, new))
    for is_looser, wider, narrower in (True, new, old), (False, old, new):
        if gained := _gained(wider, narrower):
            words = f"{'also' if is_looser else 'no longer'} {first_few(gained, _VALUES_SHOWN)}"
            yield Move(is_looser, words, _HEAVIEST)


def title(rules: RuleSet, number: int) -> str:
    """`envelope`, or `rule 2` and its name."""
    if not number:
        return "envelope"
    name = rules.rules[number - 1].name
    return f"rule {number}: {spell_name(name)}" if name else f"rule {number}"


def difference(old: RuleSet, new: RuleSet) -> str:
    """A line for each condition that changed, under the title of its rule."""
    lines = []
    for before, after in pairs(old, new):
        if before is None and after is not None:
            lines.append(f"{title(new, after)} (new; {percent(room(new, new.rules[after - 1]))} of the envelope)")
            lines += _marked("+", new.readable_groups[after])
        elif after is None and before is not None:
            lines.append(f"{title(old, before)} (removed)")
            lines += _marked("-", old.readable_groups[before])
        elif before is not None and after is not None and (changed := changed_features(old, new, before, after)):
            lines.append(title(new, after) + (f" (was rule {before})" if before != after else ""))
            for name, _, _ in changed:
                lines += _marked("-", [own for own in old.readable_groups[before] if own.feature == name])
                lines += _marked("+", [own for own in new.readable_groups[after] if own.feature == name])
    return "\n".join([*lines, *guard_changes(old, new)])


def guard_changes(old: RuleSet, new: RuleSet) -> list[str]:
    before, after = ([str(guard) for guard in rules.guards] for rules in (old, new))
    lines = [f"  - {text}" for text in before if text not in after] + [
        f"  + {text}" for text in after if text not in before
    ]
    lines += [f"  ~ {text}: some entities' pasts differ" for text in changed_lookups(old, new)]
    return ["always", *lines] if lines else []


def changed_lookups(old: RuleSet, new: RuleSet) -> list[str]:
    """The guards, in words, of which both rule sets have a lookup, but not the same."""
    keys = {getattr(guard, "key", ""): str(guard) for guard in new.guards}
    shared = (key for key in keys if key in old.lookups and key in new.lookups)
    return [keys[key] for key in shared if not old.lookups[key].table.equals(new.lookups[key].table)]


def _marked(sign: str, conditions: Sequence[Condition]) -> list[str]:
    return [f"  {sign} {describe(condition)}" for condition in sorted(conditions, key=lambda own: own.feature)]


def _by_feature(conditions: Sequence[Condition]) -> Limits:
    found: Limits = {}
    for condition in conditions:
        earlier = found.get(condition.feature)
        found[condition.feature] = earlier.and_also(condition) if earlier else condition
    return found


def _meaning(condition: Condition) -> tuple:
    """A condition, whatever the order of its list."""
    return condition.feature, condition.span, frozenset(condition.values), condition.negated, condition.missing


def _is_same(one: Condition | None, other: Condition | None) -> bool:
    return one is other or (one is not None and other is not None and _meaning(one) == _meaning(other))


def _fingerprint(own: Limits) -> frozenset[tuple]:
    return frozenset(map(_meaning, own.values()))


def _likeness(old: RuleSet, before: int, old_own: Limits, new: RuleSet, after: int, new_own: Limits) -> float:
    old_rule: Rule = old.rules[before - 1]
    new_rule: Rule = new.rules[after - 1]
    names = {condition.feature for condition in (*old_rule.conditions, *new_rule.conditions)}
    equal_limits = sum(_is_same(old_own.get(name), new_own.get(name)) for name in names) / len(names) if names else 1
    typical_rows = _allows_typical(new_own, old, old_rule) + _allows_typical(old_own, new, new_rule)
    same_name = bool(old_rule.name) and old_rule.name == new_rule.name
    # Of several rules that overlap, the one with about the same share is the likeliest.
    same_share = min(old_rule.share, new_rule.share) / max(old_rule.share, new_rule.share, 1e-9)
    return equal_limits + typical_rows * (1 + same_share) + same_name


def _allows_typical(own: Limits, rules: RuleSet, rule: Rule) -> bool:
    known = zip(rules.schema.names, rule.typical, strict=False)
    return bool(rule.typical) and all(
        own[name].passes(value) for name, value in known if name in own and value is not None
    )


def _bound_moves(old: tuple[float, float], new: tuple[float, float], scale: tuple[float, float]) -> Iterator[Move]:
    usual, spread = scale
    for side, outward, before, after in ("at least", -1, old[0], new[0]), ("at most", 1, old[1], new[1]):
        if before == after:
            continue
        now = f"{side} {spell(after)}" if isfinite(after) else "no bound"
        was = f"{side} {spell(before)}" if isfinite(before) else "no bound"
        if isfinite(before) and isfinite(after):
            was = spell(before)
        distance = abs(asinh((after - usual) / spread) - asinh((before - usual) / spread))
        yield Move(outward * (after - before) > 0, f"{now}, was {was}", min(distance, _HEAVIEST))


def _gained(wider: Condition, narrower: Condition) -> list[str]:
    """What the first condition allows and the second does not, the broadest first."""
    gained = []
    if wider.negated and not narrower.negated:
        gained.append("any unlisted value")
    if wider.span and not (narrower.span and narrower.passes(wider.span[0]) and narrower.passes(wider.span[1])):
        low, high = wider.span
        gained.append("any number" if wider.span == (-inf, inf) else f"{spell(low)} to {spell(high)}")
    if wider.missing and not narrower.missing:
        gained.append("a missing value")
    named = dict.fromkeys([*wider.values, *narrower.values])
    return gained + [spell(value) for value in named if wider.passes(value) and not narrower.passes(value)]
