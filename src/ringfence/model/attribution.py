"""The detector's own account: severities from its scores, and reasons for rows that it flags and the rules allow."""

from collections.abc import Callable, Sequence
from math import isfinite, log

import numpy as np
import polars as pl

from ringfence.data.schema import Feature, Schema
from ringfence.rules.text import shortest_decimal, spell, spell_name
from ringfence.rules.typical import typical_row

# A feature moves these shares of the way to its typical value. All the way may overshoot where features move together.
_STEPS = (0.3, 1.0)
# This many changed rows are scored at a time.
_PROBES = 50_000


def detector_severities(scores: np.ndarray, calibration: np.ndarray) -> np.ndarray:
    """As for the rules: 3 where one normal row in 1,000 scores as high. `calibration` has their scores, ascending.

    Beyond the highest of those, a row is ten times as rare for being ten times as far from the median.
    """
    levels, first_places = np.unique(calibration, return_index=True)
    shares_as_high = (len(calibration) - first_places) / len(calibration)
    severities = np.interp(scores, levels, -np.log10(shares_as_high))
    reach = (levels[-1] - np.median(calibration)) or 1.0
    severities += np.log1p((scores - levels[-1]).clip(min=0) / reach) / log(10)
    return np.ceil(severities * 1000).clip(min=1) / 1000


def typical_rows(schema: Schema, matrix: np.ndarray, rule: np.ndarray) -> np.ndarray:
    """For each rule, the medians of the rows that it allows, and their most frequent categories.

    A model keeps these with its detector, as the rules may be replaced by ones that have no typical rows.
    """
    groups = [matrix[rule == number] for number in np.unique(rule[rule > 0])] or [matrix]
    return np.array([typical_row(schema, group) for group in groups])


def detector_reasons(
    score: Callable[[np.ndarray], np.ndarray],
    schema: Schema,
    typical: np.ndarray,
    rows: pl.DataFrame,
    groups: Sequence[str],
) -> list[str]:
    """For each row, the feature whose move towards the nearest of the `typical` rows lowers `score` the most.

    `groups` says which rule allows each row.
    """
    matrix = schema.encode(rows)
    width = len(schema.features)
    nominal = np.array([feature.is_nominal for feature in schema.features])
    targets = typical[_nearest(matrix, typical, nominal)]
    lowest = np.full(matrix.shape, np.inf)
    movable = np.argwhere((matrix != targets) & ~(np.isnan(matrix) & np.isnan(targets)))
    for start in range(0, len(movable), _PROBES):
        row, column = movable[start : start + _PROBES].T
        value, target = matrix[row, column], targets[row, column]
        gradual = np.isfinite(value) & np.isfinite(target) & ~nominal[column]
        for step in _STEPS:
            probes = matrix[row]
            moved = target.copy()
            moved[gradual] = (1 - step) * value[gradual] + step * target[gradual]
            probes[np.arange(len(row)), column] = moved
            lowest[row, column] = np.minimum(lowest[row, column], score(probes))
    culprits = lowest.reshape(-1, width).argmin(axis=1).tolist()
    return [
        _reason(schema.features[column], rows[row, schema.names[column]], targets[row, column], groups[row])
        for row, column in enumerate(culprits)
    ]


def _nearest(matrix: np.ndarray, typical: np.ndarray, nominal: np.ndarray) -> np.ndarray:
    """By relative differences, each at most 1, so that no unit matters and no one feature decides."""

    def distance(row: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            relative = np.abs(matrix - row) / (np.abs(matrix) + np.abs(row))
        differs = (matrix != row) & ~(np.isnan(matrix) & np.isnan(row))
        return np.where(nominal | np.isnan(relative), differs, relative).sum(axis=1)

    return np.argmin([distance(row) for row in typical], axis=0)


def _reason(feature: Feature, value: float | str | None, typical: float, group: str) -> str:
    if np.isnan(typical):
        expected = "no value"
    elif feature.kind != "category":
        expected = f"nearer {spell(_rounded(feature, typical, 0.01))}"
    elif 0 <= typical < len(feature.categories):
        expected = spell(feature.categories[int(typical)])
    else:
        expected = "another value"
    given = "missing" if value is None or value != value else spell(_rounded(feature, value, 1e-6))
    name = spell_name(feature.name)
    return f"{name} is {given}; the detector expects {expected} in such a row, though {group} allows it"


def _rounded(feature: Feature, value: float | str, share: float) -> float | str:
    if isinstance(value, str) or feature.kind != "numeric" or not isfinite(value):
        return value
    return shortest_decimal(value - share * abs(value), value + share * abs(value), value)
