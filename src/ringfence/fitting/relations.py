"""The relations that hold in nearly every training row, and that would not hold by chance.

A relation is a sum, product, ratio or ordering of two or three numbers. It may be off by rounding or by 1%, and must
fail often once any of its columns is shuffled. `tracking` adds pairs of columns that scatter around a line.
"""

from collections.abc import Iterator
from itertools import combinations, permutations
from statistics import median

import msgspec
import numpy as np

from ringfence.data.schema import Schema
from ringfence.fitting.tracking import tracking_pairs
from ringfence.network.windows import ADDED_COLUMNS
from ringfence.rules.guards import Relation
from ringfence.rules.guards.view import View
from ringfence.rules.severity import two_digits
from ringfence.rules.text import shortest_decimal

MOST_RELATIONS = 6
FEWEST_ROWS = 500  # With fewer, too many later rows would break a relation that none of these does.
_MOST_COLUMNS = 60
_MOST_ROWS = 20_000
# Every formula is first tried on this many rows.
_TRIAL_ROWS = 48
# It is looked at further if it comes within this share of the result on most of them.
_NEAR = 0.02
# A relation may be off by one of these shares, which allow for rounding in a rate or a price.
_RELATIVE = (1e-9, 1e-5, 1e-3, 1e-2)
# It may also be off by this many units of the result's last decimal, as rounded parts need not add up to the rounded
# whole.
_UNITS_OF_SLACK = 1.5
_BY_CHANCE = {"=": 0.5, "<=": 0.2}  # With its columns shuffled apart, so many rows must break it.


def find_relations(schema: Schema, matrix: np.ndarray, share: float) -> list[Relation]:
    """Together they flag at most this `share` of the rows. Each says something of a column that none before it does."""
    rng = np.random.default_rng(0)
    matrix = matrix[rng.permutation(len(matrix))[:_MOST_ROWS]]
    view = View(schema, np.asfortranarray(matrix), None, {})
    amounts = [feature.name for feature in schema.features if not feature.is_nominal]
    names = [name for name in amounts if name not in ADDED_COLUMNS and _varies(view.number(name))][:_MOST_COLUMNS]
    if len(matrix) < FEWEST_ROWS or len(names) < 2:
        return []

    found: list[Relation] = []
    flagged = np.zeros(len(matrix), bool)
    for proposal in _proposals(view, names):
        if len(found) == MOST_RELATIONS:
            break
        if _adds_nothing(proposal, found):
            continue
        for relation in _with_tolerances(proposal, view):
            broken = relation.broken(view)
            if (flagged | broken).mean() <= share:
                if _is_telling(relation, view):
                    breached = two_digits((broken.sum() + 0.5) / len(matrix))
                    found.append(msgspec.structs.replace(relation, breached=breached))
                    flagged |= broken
                break
    return found


def _proposals(view: View, names: list[str]) -> Iterator[Relation]:
    """Those that nearly hold on a few rows, the simplest first."""
    trial = np.array([view.number(name)[:_TRIAL_ROWS] for name in names])
    for (later, result), (earlier, term) in (pair[::-1] for pair in combinations(enumerate(names), 2)):
        if factor := _steady_ratio(trial[later], trial[earlier]):
            yield Relation(result, "=", "*", (term,), (factor,))
    # Rates are often written as percentages.
    forms = [("+", 1.0), ("*", 1.0), ("*", 0.01)]
    allowed = _NEAR * abs(trial) + 0.02
    for (a, first), (b, second) in combinations(enumerate(names), 2):
        with np.errstate(all="ignore"):
            plain = {"+": trial[a] + trial[b], "*": trial[a] * trial[b]}
            formed = np.array([factor * plain[sign] for sign, factor in forms])
            misses = (abs(trial - formed[:, None]) > allowed).sum(axis=2)
        for form, result in zip(*np.nonzero(misses <= 0.1 * _TRIAL_ROWS), strict=True):
            if result not in (a, b):
                yield Relation(names[result], "=", forms[form][0], (first, second), (forms[form][1],))
    yield from tracking_pairs(view, names)
    for (a, lower), (b, higher) in permutations(enumerate(names), 2):
        if (trial[a] > trial[b]).sum() <= 1:
            yield Relation(lower, "<=", "*", (higher,))


def _steady_ratio(result: np.ndarray, term: np.ndarray) -> float | None:
    with np.errstate(all="ignore"):
        ratios = result / term
    is_usable = np.isfinite(ratios) & (ratios != 0)
    if is_usable.sum() < _TRIAL_ROWS // 4:
        return None
    ratios = ratios[is_usable]
    # The largest numbers have lost least to rounding.
    middle = median(ratios[np.argsort(-abs(result[is_usable]))[:7]].tolist())
    if np.count_nonzero(abs(ratios / middle - 1) <= _NEAR) < 0.8 * len(ratios):
        return None
    return shortest_decimal(middle - abs(middle) * 2e-4, middle + abs(middle) * 2e-4, middle)


def _adds_nothing(proposal: Relation, found: list[Relation]) -> bool:
    """A part is at most its sum, and a copy of a column has all that column's relations."""
    equated = {name for relation in found if relation.test == "=" for name in relation.numbers}
    covered = {name for relation in found for name in relation.numbers}
    return set(proposal.numbers) <= covered or (proposal.test == "<=" and proposal.result in equated)


def _with_tolerances(relation: Relation, view: View) -> Iterator[Relation]:
    """The tightest first."""
    if relation.test == "<=" or relation.slack:
        yield relation
        return
    unit = _last_decimal(view.number(relation.result))
    is_whole = all(_last_decimal(view.number(name)) == 1 for name in relation.numbers) and relation.factors == (1,)
    slack = 0.0 if is_whole else two_digits(_UNITS_OF_SLACK * unit)
    for relative in _RELATIVE:
        yield msgspec.structs.replace(relation, slack=slack, relative=relative)


def _is_telling(relation: Relation, view: View) -> bool:
    """Each of its columns must matter: with any one moved to other rows, it must often fail."""
    schema = Schema(tuple(feature for feature in view.schema.features if feature.name in relation.numbers))
    own = np.column_stack([view.number(name)[:2000] for name in schema.names])
    for column in range(own.shape[1]):
        moved = own.copy()
        moved[:, column] = np.roll(own[:, column], 1)
        if relation.broken(View(schema, moved, None, {})).mean() < _BY_CHANCE[relation.test]:
            return False
    return True


def _varies(values: np.ndarray) -> bool:
    finite = values[np.isfinite(values)]
    return len(finite) * 2 > len(values) and len(np.unique(finite[:2000])) > 2


def _last_decimal(values: np.ndarray) -> float:
    """The unit to which nearly all values are rounded, such as 0.01; 0 if they are not."""
    values = values[np.isfinite(values)][:2000]
    for digits in range(7):
        if np.isclose(values, values.round(digits), rtol=1e-12, atol=0).mean() > 0.98:
            return 10.0**-digits
    return 0.0
