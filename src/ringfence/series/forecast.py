"""A forecast of each point from those just before it, which faults neither teach nor mislead."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ringfence._support.parallel import fast_kernel, kernel
from ringfence.series.gaps import bridge
from ringfence.series.quantiles import quantile, quantiles
from ringfence.series.sliding import sliding_all

LAGS = 24  # points that a forecast looks back on
POINTS_PER_LAG = 20  # that the history must have, or the weights would fit its noise
MOST_ROWS = 10_000  # that the weights are fitted on; more do not change them
RIDGE = 1e-9  # of the mean variance; it keeps a series without noise solvable
WILD_QUANTILES = (0.01, 0.99)  # a value further outside these than they are apart is left out of the first fit
USUAL_QUANTILE = 0.98  # of the errors; faults are taken to be rarer than the rest
SURPRISE = 2.0  # times that error: a point that is further off is not believed, and teaches nothing


class Errors(NamedTuple):
    """How far each point is from its forecast. Both are NaN where there is no forecast."""

    surprise: np.ndarray  # high only where something begins: not while it lasts, nor when it ends
    departure: np.ndarray  # from what would have come had no surprise happened, with its sign


@dataclass(frozen=True)
class Forecaster:
    weights: np.ndarray  # for the points before, oldest first
    constant: float
    believable: float  # the largest error that is no surprise

    def errors(self, values: np.ndarray) -> Errors:
        errors = Errors(np.full(len(values), np.nan), np.full(len(values), np.nan))
        bridged = bridge(values, LAGS)
        _forecast(bridged, bridged.copy(), self.weights, self.constant, self.believable, *errors)
        errors.surprise[~np.isfinite(values)] = np.nan
        return errors


def learn_forecaster(values: np.ndarray, wanders: bool) -> Forecaster | None:
    """Least squares, and again without the surprises. If the series `wanders`, its level must not matter."""
    lags = min(LAGS, int(np.isfinite(values).sum()) // POINTS_PER_LAG)
    if not lags:
        return None
    rows = _whole_windows(bridge(values, LAGS), lags + 1)
    if len(rows) < POINTS_PER_LAG * lags / 2:
        return None
    if wanders:
        rows = rows - rows[:, -2:-1]

    low, high = quantiles(rows[:, [0, -1]], WILD_QUANTILES)
    is_tame = _rows_within(rows, low - (high - low), high + (high - low))
    is_taught = is_tame if is_tame.mean() > 0.5 else np.full(len(rows), True)
    weights, constant = least_squares(rows, is_taught)
    forecasts = np.einsum("ij,j", rows[:, :-1], weights) + constant  # as `@`, without BLAS's threads
    errors = abs(rows[:, -1] - forecasts)
    believable = SURPRISE * quantile(errors, USUAL_QUANTILE)
    is_unsurprising = is_taught & (errors <= believable)
    if 0 < is_unsurprising.sum() < is_taught.sum():
        weights, constant = least_squares(rows, is_unsurprising)
    if wanders:
        weights[-1] += 1 - weights.sum()
    return Forecaster(weights, constant, believable)


def _whole_windows(values: np.ndarray, length: int) -> np.ndarray:
    """As rows, the windows that have no gap; of a long series, a sample of them."""
    windows = sliding_window_view(values, length)
    starts = np.arange(len(windows))
    if len(starts) > MOST_ROWS:  # they are drawn at random, as an even step could fall in with a period
        starts = np.random.default_rng(0).integers(len(starts), size=MOST_ROWS)
    is_whole = sliding_all(np.isfinite(values), length)
    return windows[starts[is_whole[starts]]]


@kernel
def _rows_within(rows: np.ndarray, low: float, high: float) -> np.ndarray:
    is_within = np.empty(len(rows), np.bool_)
    for row in range(len(rows)):
        outside = 0
        for column in range(rows.shape[1]):
            outside += (rows[row, column] < low) | (rows[row, column] > high)
        is_within[row] = outside == 0
    return is_within


def least_squares(rows: np.ndarray, is_used: np.ndarray) -> tuple[np.ndarray, float]:
    """The weights and the constant that best give the last column of the used `rows` from the other columns."""
    inputs = rows.shape[1] - 1
    means = np.zeros(inputs + 1)
    products = np.zeros((inputs + 1, inputs + 1))
    _add_moments(rows, is_used, means, products)
    among_inputs = products[:-1, :-1]
    ridge = RIDGE * among_inputs.trace() / inputs or 1.0
    weights = np.linalg.solve(among_inputs + ridge * np.eye(inputs), products[:-1, -1])
    return weights, float(means[-1] - means[:-1] @ weights)


@fast_kernel
def _add_moments(rows: np.ndarray, is_used: np.ndarray, means: np.ndarray, products: np.ndarray) -> None:
    """The columns' `means`, and the sums of their `products` about those means.

    A matrix product would start BLAS's threads. On a busy machine, waiting for them takes ten times as long as this.
    """
    width = len(means)
    columns = np.empty((width, len(rows)))
    count = 0
    for row in range(len(rows)):
        if is_used[row]:
            for column in range(width):
                columns[column, count] = rows[row, column]
            count += 1
    for column in range(width):
        total = 0.0
        for row in range(count):
            total += columns[column, row]
        mean = total / count
        means[column] = mean
        for row in range(count):
            columns[column, row] -= mean
        for other in range(column + 1):
            total = 0.0
            for row in range(count):
                total += columns[column, row] * columns[other, row]
            products[column, other] = total
            products[other, column] = total


@fast_kernel
def _forecast(
    values: np.ndarray,
    believed: np.ndarray,
    weights: np.ndarray,
    constant: float,
    believable: float,
    surprise: np.ndarray,
    departure: np.ndarray,
) -> None:
    """Each point is forecast twice: from the `values` as they are, and from those `believed`.

    In `believed`, which starts as a copy, a surprise gives way to its forecast. A point that suits either forecast is
    no surprise: it goes on as things now are, or is back to what they were.
    """
    lags = len(weights)
    unbroken = 0  # points since the last gap
    for point in range(len(values)):
        unbroken = 0 if np.isnan(values[point]) else unbroken + 1
        if unbroken <= lags:
            continue
        from_values = constant
        from_believed = constant
        for lag in range(lags):
            from_values += weights[lag] * values[point - lags + lag]
            from_believed += weights[lag] * believed[point - lags + lag]
        error = values[point] - from_believed
        if not np.isfinite(error):  # left to itself for long, a forecast can run away
            continue
        departure[point] = error
        surprise[point] = min(abs(error), abs(values[point] - from_values))
        if abs(error) > believable:
            believed[point] = from_believed
