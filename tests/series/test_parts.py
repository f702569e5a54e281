"""The quick parts of the habits, against slow and obvious versions."""

from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ringfence.series.events import signal_spans
from ringfence.series.forecast import Forecaster, least_squares
from ringfence.series.gaps import BREAK, bridge
from ringfence.series.medians import clipped_sums, medians, row_medians
from ringfence.series.profile import Metric
from ringfence.series.quantiles import quantiles
from ringfence.series.signals import Sight, Signal
from ringfence.series.sliding import covering_means, local_tops
from tests.series import naive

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


def with_gaps(seed, shape):
    random = np.random.default_rng(seed)
    return np.where(random.random(shape) < 0.3, np.nan, random.integers(9, size=shape))


def test_row_medians_and_clipped_sums_pass_over_gaps(seed):
    table = with_gaps(seed, (6, 11))
    for row, median, total in zip(table, row_medians(table), clipped_sums(table, 0.2), strict=True):
        known = np.sort(row[~np.isnan(row)])
        cut = int(0.2 * len(known))
        assert median == np.median(known)
        assert total == known.clip(known[cut], known[-1 - cut]).sum()


def test_only_short_gaps_within_one_series_are_bridged(seed):
    values = with_gaps(seed, 60)
    values[30] = BREAK
    present = np.flatnonzero(~np.isnan(values))
    expected = np.where(values == BREAK, np.nan, values)
    for before, after in pairwise(present):
        if after - before <= 3 and 30 not in (before, after):
            expected[before : after + 1] = np.linspace(values[before], values[after], after - before + 1)
    assert_allclose(bridge(values, 8), expected)


def test_least_squares_is_numpys_on_the_used_rows(seed):
    random = np.random.default_rng(seed)
    rows = random.normal(5, 1, (80, 4))
    is_used = random.random(80) < 0.7
    weights, constant = least_squares(rows, is_used)
    inputs = np.column_stack([rows[is_used, :-1], np.ones(is_used.sum())])
    assert_allclose([*weights, constant], np.linalg.lstsq(inputs, rows[is_used, -1])[0], atol=1e-6)


def test_a_point_scores_the_mean_of_its_windows(seed):
    scores = with_gaps(seed, 30)
    window = seed + 1
    means, counts = covering_means(scores, window)
    for point in range(30 + window - 1):
        own = scores[max(point - window + 1, 0) : point + 1]
        own = own[~np.isnan(own)]
        assert counts[point] == len(own)
        assert_allclose(means[point], own.mean() if len(own) else np.nan)


def test_a_top_is_the_highest_within_reach(seed):
    heights = np.nan_to_num(with_gaps(seed, 50))
    nearby = [heights[max(point - seed, 0) : point + seed + 1].max() for point in range(50)]
    assert local_tops(heights, seed).tolist() == np.flatnonzero((heights == nearby) & (heights > 0)).tolist()


@pytest.mark.parametrize("distance", ["znorm", "euclidean"])
def test_the_second_nearest_part_is_the_same_whether_pairs_are_met_once_or_twice(seed, distance):
    values = np.random.default_rng(seed).normal(size=120)
    values[seed * 10] = np.nan
    metric = Metric(distance, 6)
    windows = metric.windows(values)
    parts = [range(start, end) for start, end in pairwise([0, 20, 23, 70, windows.size])]
    table = naive.apart(naive.table(values, values, 6, distance), 5)
    expected = np.sort([table[:, part].min(axis=1) for part in parts], axis=0)[1]
    assert_allclose(metric.second_nearest_own_part(windows, parts, 5), expected)
    stretches = [[part] for part in parts]
    assert_allclose(metric.second_nearest_part(windows, [windows], range(windows.size), stretches, 5), expected)
