"""The quick parts of the habits, against slow and obvious versions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ringfence.series.events import signal_spans
from ringfence.series.forecast import Forecaster
from ringfence.series.medians import medians
from ringfence.series.quantiles import quantiles
from ringfence.series.signals import Sight, Signal

pytestmark = pytest.mark.parametrize("seed", range(10))


def test_quantiles_are_numpys(seed):
    values = np.random.default_rng(seed).normal(size=seed * 7 + 1)
    shares = [0, 0.01, 0.5, 0.77, 1]
    assert_allclose(quantiles(values, shares), np.quantile(values, shares))


def test_medians_leave_each_cell_out(seed):
    random = np.random.default_rng(seed)
    table = np.where(random.random((7, 5)) < 0.3, np.nan, random.integers(5, size=(7, 5)))
    _, others = medians(table)
    for row, column in np.ndindex(table.shape):
        rest = np.delete(table[:, column], row)
        rest = rest[~np.isnan(rest)]
        assert_allclose(others[row, column], np.median(rest) if len(rest) else np.nan)


def test_the_forecast_does_not_believe_a_surprise(seed):
    random = np.random.default_rng(seed)
    values = random.normal(size=200) + 20 * (random.random(200) < 0.05)
    weights = random.normal(0, 0.2, 3)
    errors = Forecaster(weights, 0.5, believable=4).errors(values)
    believed = values.copy()
    for point in range(3, 200):
        plain, wary = (past[point - 3 : point] @ weights + 0.5 for past in (values, believed))
        assert errors.departure[point] == pytest.approx(values[point] - wary)
        assert errors.surprise[point] == pytest.approx(min(abs(values[point] - plain), abs(values[point] - wary)))
        if abs(values[point] - wary) > 4:
            believed[point] = wary


def test_a_span_is_the_run_past_half_its_peak(seed):
    random = np.random.default_rng(seed)
    start, end = np.sort(random.choice(101, 2, replace=False))
    departure = random.uniform(-1, 1, 100)
    departure[start:end] = random.choice([-1, 1]) * random.uniform(7, 10, end - start)
    spans = signal_spans(Signal(Sight("usual", 1, 0), departure, departure, 0), abs(departure) / 5, np.inf)
    assert spans[["start", "end"]][0].item() == (start, end)
