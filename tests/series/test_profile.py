import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import ringfence as rf
from ringfence._support import parallel
from ringfence.series.profile import DISTANCES
from ringfence.series.sliding import HIGHEST, LOWEST, SUM, moments, sliding
from tests.series import naive
from tests.series.waves import wave

small_series = st.lists(st.sampled_from([0.0, 0.0, 0.0, 1.0, 2.0, -7.0, 1e6, np.nan]), min_size=12, max_size=60)


@given(st.lists(st.integers(-99, 99), min_size=9, max_size=40), st.integers(1, 9))
def test_sliding_statistics(values, window):
    values = np.array(values, float)
    windows = sliding_window_view(values, window)
    for operation, plain in (SUM, np.add), (HIGHEST, np.maximum), (LOWEST, np.minimum):
        assert_array_equal(sliding(operation, values, window), plain.reduce(windows, axis=1))
    lead, norm = moments(values + 1e12, window)
    assert_allclose(lead, windows.mean(axis=1) - windows[:, 0], atol=1e-10)
    assert_allclose(norm, windows.std(axis=1) * window**0.5, atol=1e-10)


@given(small_series, st.integers(2, 9))
def test_matrix_profile_with_flat_windows_spikes_and_gaps(values, window):
    assert_allclose(rf.matrix_profile(values, window), naive.matrix_profile(values, window), atol=2e-5)


def test_matrix_profile_across_bands_and_threads(monkeypatch):
    walk = np.random.default_rng(0).normal(size=2100).cumsum()
    profile = rf.matrix_profile(walk, 21)
    assert_allclose(profile, naive.matrix_profile(walk, 21), atol=1e-8)
    monkeypatch.setattr(parallel, "THREADS", 1)
    assert_array_equal(rf.matrix_profile(walk, 21), profile)


@pytest.mark.parametrize("distance", DISTANCES)
@pytest.mark.parametrize("k", [1, 3])
def test_every_distance_agrees_with_the_naive_one(distance, k):
    rng = np.random.default_rng(1)
    first, second, test = (rng.integers(-3, 4, size).cumsum().astype(float) for size in (500, 90, 2200))
    first[100:130], test[40:70], test[300], first[400] = 5, 5, 1e9, -1e9
    found = rf.WindowDetector(11, distance=distance, k=k).fit([first, second]).window_scores(test)
    pairs = np.hstack([naive.table(test, series, 11, distance) for series in (first, second)])
    assert_allclose(found, np.sort(pairs, axis=1)[:, k - 1], rtol=1e-9, atol=2e-5)


@pytest.mark.parametrize("distance", ["euclidean", "znorm", "manhattan"])
def test_a_series_meets_itself_only_where_windows_do_not_overlap(distance):
    values = wave(500)
    pairs = naive.apart(naive.table(values, values, 20, distance), 19)
    found = rf.WindowDetector(20, distance=distance, k=2).window_scores(values)
    assert_allclose(found, np.sort(pairs, axis=1)[:, 1], atol=1e-8)


def test_flat_windows():
    values = np.concatenate([np.full(30, 0.1), wave(60), np.full(30, 7.3)])
    profile = rf.matrix_profile(values, 10)
    assert not profile[:21].any() and not profile[-21:].any() and np.isfinite(profile).all()


@pytest.mark.parametrize("change", ["spike", "offset", "step"])
def test_huge_values_leave_clean_windows_alone(change):
    values = np.round(wave(1500) * 1024) / 1024  # so that adding 1e9 rounds nothing
    changed, gapped = values.copy(), values.copy()
    changed[{"spike": slice(700, 701), "offset": slice(None), "step": slice(700, None)}[change]] += 1e9
    if change != "offset":
        changed[700] += 3e9
        gapped[700] = np.nan
    expected = rf.matrix_profile(gapped, 40)
    clean = np.isfinite(expected)
    assert_allclose(rf.matrix_profile(changed, 40)[clean], expected[clean], atol=1e-9)


@pytest.mark.parametrize(("values", "window"), [(np.ones(10), 11), (np.ones(10), 1), (np.ones((9, 2)), 3), (["a"], 2)])
def test_matrix_profile_refuses(values, window):
    with pytest.raises(rf.InputError):
        rf.matrix_profile(values, window)
