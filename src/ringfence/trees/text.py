"""The way to each leaf, in words."""

from collections.abc import Iterator
from math import inf, isnan
from typing import NamedTuple

import numpy as np

from ringfence.data.schema import Feature, Schema
from ringfence.rules.condition import Condition
from ringfence.rules.text import describe, spell, spell_name
from ringfence.trees.tree import Tree


class _Allowed(NamedTuple):
    """What all the splits on one feature have left of it."""

    above: float | None = None
    up_to: float = inf
    among: frozenset[float] | None = None
    barred: frozenset[float] = frozenset()
    missing: bool = True


def paths(tree: Tree, schema: Schema, has_missing: np.ndarray) -> Iterator[tuple[int, list[str]]]:
    """Each leaf, from left to right, with one condition for each feature on its path.

    Missing values are mentioned only for the features that `has_missing` marks.
    """
    pending: list[tuple[int, dict[int, _Allowed]]] = [(0, {})]
    while pending:
        node, path = pending.pop()
        index = tree.feature[node]
        if index < 0:
            yield node, [_words(schema.features[feature], allowed) for feature, allowed in path.items()]
            continue
        left, right = _sides(tree, node, path.get(index, _Allowed(missing=bool(has_missing[index]))))
        pending += [(tree.left[node] + 1, path | {index: right}), (tree.left[node], path | {index: left})]


def branch(tree: Tree, schema: Schema, has_missing: np.ndarray, node: int) -> list[str]:
    """The conditions that lead from `node` to its left child and to its right child."""
    index = tree.feature[node]
    sides = _sides(tree, node, _Allowed(missing=bool(has_missing[index])))
    return [_words(schema.features[index], side) for side in sides]


def _sides(tree: Tree, node: int, so_far: _Allowed) -> tuple[_Allowed, _Allowed]:
    threshold = tree.threshold[node]
    missing_left = tree.missing_left[node]
    left = so_far._replace(missing=so_far.missing and missing_left)
    right = so_far._replace(missing=so_far.missing and not missing_left)
    if isnan(threshold):
        members = frozenset(tree.members[tree.member_starts[node] : tree.member_starts[node + 1]])
        left = left._replace(among=members)
        right = right._replace(barred=right.barred | members)
    else:
        left = left._replace(up_to=min(threshold, left.up_to))
        right = right._replace(above=threshold)
    return left, right


def _words(feature: Feature, allowed: _Allowed) -> str:
    if feature.is_nominal:
        held = sorted(allowed.barred if allowed.among is None else allowed.among - allowed.barred)
        values = tuple(feature.categories[int(value)] if feature.kind == "category" else value for value in held)
        return describe(Condition(feature.name, None, values, allowed.among is None, allowed.missing))
    if allowed.above is None:
        return describe(Condition(feature.name, (-inf, allowed.up_to), missing=allowed.missing))
    if allowed.above == inf:
        return describe(Condition(feature.name, missing=True))
    name, above = spell_name(feature.name), spell(allowed.above)
    text = f"{name} > {above}" if allowed.up_to == inf else f"{above} < {name} <= {spell(allowed.up_to)}"
    return f"({text} or missing)" if allowed.missing else text
