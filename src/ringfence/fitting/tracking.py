"""Pairs of columns that keep close to a straight line, as two sensors on one pipe do.

Boxes cannot follow a thin diagonal, and the rules use only one of two such columns. So without a relation, nothing
would notice when the two part.
"""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from ringfence.rules.guards import Relation
from ringfence.rules.guards.view import View
from ringfence.rules.severity import two_digits
from ringfence.rules.text import shortest_decimal

_LEAST_CORRELATION = 0.95  # This only spares the other pairs a closer look. Faults in the rows lower it.
_CORE = 0.99  # The line is fitted to this share of the rows, so that a few faults do not tilt it.
# The slack, in median distances from the line. That is 5.4 standard deviations of Gaussian noise. Where the noise
# has heavier tails, too many rows lie beyond it, and the relation is not kept.
_SLACK = 8.0


def tracking_pairs(view: View, names: list[str]) -> Iterator[Relation]:
    """The closest pairs first."""
    columns = np.array([view.number(name) for name in names])
    columns = columns[:, (abs(columns) < 1e100).all(axis=0)]
    if columns.shape[1] * 2 < len(view.matrix):
        return
    with np.errstate(all="ignore"):
        closeness = abs(np.corrcoef(columns))
    pairs = [pair for pair in combinations(range(len(names)), 2) if closeness[pair] >= _LEAST_CORRELATION]
    for term, result in sorted(pairs, key=lambda pair: -closeness[pair])[: len(names)]:
        if line := _line(columns[term], columns[result]):
            factor, offset, slack = line
            yield Relation(names[result], "=", "*", (names[term],), (factor,), slack, offset=offset)


def _line(term: np.ndarray, result: np.ndarray) -> tuple[float, float, float] | None:
    """The factor, the offset and the slack, in few digits. None unless the rows scatter around the line."""
    is_core = np.ones(len(term), bool)
    for _ in range(2):
        centred = term[is_core] - term[is_core].mean()
        if not centred.any():
            return None
        factor = float(centred @ result[is_core] / (centred @ centred))
        offsets = result - factor * term
        distances = abs(offsets - np.median(offsets))
        is_core = distances <= np.quantile(distances, _CORE)

    scatter = float(np.median(distances))
    if scatter <= 1e-9 * abs(result).max():
        return None
    # Rounding may move the line by a tenth of the scatter.
    leeway = scatter / 10
    tilt = leeway / float(centred.std())
    factor = shortest_decimal(factor - tilt, factor + tilt, factor)
    offset = float(np.median(result - factor * term))
    return factor, shortest_decimal(offset - leeway, offset + leeway, offset), two_digits(_SLACK * scatter)
