"""From a draft to a rule set: short bounds, no condition that the envelope repeats, and the rules in order of use."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from math import ceil, floor, inf, isfinite, isnan

import numpy as np

from ringfence.data.schema import Schema
from ringfence.extraction.draft import Draft, Groups, meet
from ringfence.extraction.space import Space
from ringfence.rules import Condition, Rule, RuleSet
from ringfence.rules.text import shortest_decimal

LEEWAY = 0.15  # how far a bound may move for the sake of fewer digits, as a share of its stride or margin
HAIR = 1e-3  # and how far outwards if it has neither, as a share of itself or of the feature's spread
FEWEST_TYPICAL = 10  # rows, for a rule to have a typical one


def finish(draft: Draft, amount: float, rows: np.ndarray) -> RuleSet:
    """The rule set, stretched by `amount`, with its rules in order of the share of `rows` that they add."""
    space, columns = draft.space, np.ascontiguousarray(rows.T)
    bounds = zip(draft.feature, draft.stretched(amount).spans.T.tolist(), draft.strides.T, strict=True)
    envelope, *_ = groups = [_shorten(space, each, [*islice(bounds, len(each))], columns) for each in draft.groups]
    enclosing, rules = {condition.feature: condition for condition in envelope}, []
    for number, added in _by_use(space.schema, groups, rows):
        conditions = filter(None, (_beyond(c, enclosing.get(c.feature)) for c in groups[number]))
        share = round(float(added.mean()), 6)
        rules.append(Rule(tuple(map(_plain, conditions)), share, _typical(space.schema, rows[added])))
    scales = {
        space.schema.names[index]: (float(space.usual[index]), float(f"{space.spread[index]:.3g}"))
        for index in np.flatnonzero(space.bounded)
    }
    return RuleSet(space.schema, map(_plain, envelope), rules, scales)


def _by_use(schema: Schema, groups: Groups, rows: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each rule's number and the rows that it adds to those before it, most first. After the first, all add some."""
    held = np.array([meet(schema, [*groups[0], *group], rows) for group in groups[1:]])
    while True:
        best = int(held.sum(axis=1).argmax())
        yield best + 1, held[best]
        if not (held := held & ~held[best]).any():
            return


def _typical(schema: Schema, rows: np.ndarray) -> tuple[float | str | None, ...]:
    """Each feature's median, or commonest value. That of a few rows would give them away, so they have none."""
    if len(rows) < FEWEST_TYPICAL:
        return ()
    typical: list[float | str | None] = []
    for feature, column in zip(schema.features, np.sort(rows[:: 1 + len(rows) // 2000].T), strict=True):
        value = float(column[len(column) // 2])
        if feature.is_nominal:
            values, counts = np.unique(column, return_counts=True)
            value = float(values[counts.argmax()])
        if feature.kind == "category":
            typical.append(feature.categories[int(value)] if value >= 0 else None)
        else:
            typical.append(None if isnan(value) else value)
    return tuple(typical)


def _shorten(space: Space, group: Sequence[Condition], bounds: list, columns: np.ndarray) -> list[Condition]:
    """Each stretched bound as the shortest decimal nearby that changes the verdict on no row."""

    def beyond(index: int, low: float, high: float) -> np.ndarray:
        return ((columns[index] < low) | (columns[index] > high)) & np.isfinite(columns[index])

    result = list(group)
    ranges = {
        place: (index, *span)
        for place, (index, span, _) in enumerate(bounds)
        if space.ordered[index] and span[0] <= span[1]
    }
    breaches = np.sum([beyond(*span) for span in ranges.values()], axis=0, dtype=np.int16)
    for place, (index, low, high) in ranges.items():
        breaches -= beyond(index, low, high)
        values, (below, above) = columns[index][breaches == 0], bounds[place][2]  # within all the other ranges
        values = values[np.isfinite(values)]
        low = -_short_bound(space, index, -1, -low, below, -values)
        high = _short_bound(space, index, 1, high, above, values)
        result[place] = replace(group[place], span=(min(low, high) + 0.0, high))
        breaches += beyond(index, low, high)
    return result


def _short_bound(space: Space, index: int, sign: int, bound: float, stride: float, values: np.ndarray) -> float:
    """For an upper `bound` on `values`. A lower bound comes mirrored, with `sign` -1."""
    if not isfinite(bound):
        return bound
    inner = values.max(where=values <= bound, initial=-inf)
    outer = np.nextafter(values.min(where=values > bound, initial=inf), -inf)
    places = space.compress(sign * np.array([bound, inner if isfinite(inner) else bound]), index)
    step = sign * LEEWAY * max(stride, abs(places[1] - places[0]))
    low, high = sign * space.moved(index, sign * bound, np.array([-step, step]))
    low, high = float(max(inner, low)), float(min(outer, high))
    if space.whole[index]:
        return float(floor(shortest_decimal(min(ceil(low), floor(bound)), floor(high), floor(bound))))
    if not step and space.deviation[index]:  # rows pile up on the bound, and their value may have any number of digits
        high = float(min(outer, bound + HAIR * min(abs(bound), space.spread[index])))
    return shortest_decimal(low, high, bound)


def _beyond(condition: Condition, envelope: Condition | None) -> Condition | None:
    """What a rule's condition says that the envelope does not, or None if that is nothing."""
    if not (envelope and envelope.span and condition.span) or any(map(isfinite, envelope.values + condition.values)):  # type: ignore[arg-type]
        return condition
    low, high = condition.span
    if low == high:
        return condition
    low = -inf if low <= envelope.span[0] and (-inf not in envelope.values or -inf in condition.values) else low
    high = inf if high >= envelope.span[1] and (inf not in envelope.values or inf in condition.values) else high
    if (low, high) == (-inf, inf) and condition.missing >= envelope.missing:
        return None
    return replace(condition, span=(low, high))


def _plain(condition: Condition) -> Condition:
    """Without the infinities that an open side lets in anyway."""
    ends = [end for end in condition.span or () if not isfinite(end)]
    return replace(condition, values=tuple(value for value in condition.values if value not in ends))
