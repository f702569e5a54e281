import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import ringfence as rf
from ringfence.detectors import default_detector
from ringfence.detectors.neighbours import Neighbours
from ringfence.detectors.outliers import _distance_at_rank

SHAPES = {
    "plain": lambda rows: rows,
    "ties": np.round,
    "offset": lambda rows: 1.7e9 + rows,
    "two far clusters": lambda rows: rows + 1e9 * (rows[:, :1] > 0),
    "tiny": lambda rows: rows * 1e-30,
    "huge": lambda rows: rows * 1e30,
    "heavy tails": lambda rows: np.exp(8 * rows),
}


@pytest.mark.parametrize("shape", SHAPES)
@given(count=st.integers(1, 700), width=st.integers(1, 40), k=st.integers(1, 70), seed=st.integers(0, 99))
def test_search_is_exact(shape, count, width, k, seed):
    rows = SHAPES[shape](np.random.default_rng(seed).normal(size=(count + 30, width)))
    distances, neighbours = Neighbours(rows[:count]).nearest(rows[-40:], k)
    every = cdist(rows[-40:], rows[:count])
    np.testing.assert_allclose(distances, np.sort(every)[:, :k], rtol=1e-12)
    np.testing.assert_allclose(distances, np.take_along_axis(every, neighbours, 1), rtol=1e-12)


def test_search_is_exact_over_many_tiles_and_blocks():
    rows = np.random.default_rng(0).normal(size=(5600, 3))
    distances = Neighbours(rows[:5000]).nearest(rows[5000:], 3)[0]
    np.testing.assert_allclose(distances, np.sort(cdist(rows[5000:], rows[:5000]))[:, :3], rtol=1e-12)


@pytest.mark.parametrize("width", [3, 20, 150])
def test_of_equally_near_points_the_earlier_comes_first(width):
    rng = np.random.default_rng(width)
    points = rng.integers(3, size=(1500, width)).astype(float)
    queries = rng.integers(3, size=(100, width)) + 0.5
    expected = cdist(queries, points, "sqeuclidean").argsort(kind="stable")[:, :7]
    np.testing.assert_array_equal(Neighbours(points).nearest(queries, 7)[1], expected)


def test_a_search_that_may_stop_early_is_exact_beyond_that_distance():
    rows = np.random.default_rng(0).normal(size=(3500, 6))
    exact = np.sort(cdist(rows[3000:], rows[:3000]))[:, 4]
    enough = np.quantile(exact, 0.8)
    found = Neighbours(rows[:3000]).nearest(rows[3000:], 5, enough)[0][:, 4]
    np.testing.assert_allclose(found[exact > enough], exact[exact > enough])
    assert (found[exact <= enough] <= enough).all()
    assert (found > exact + 1e-9).any()


@pytest.mark.parametrize("pilot_is_misled", [False, True])
def test_the_most_remote_rows_of_a_large_table_are_those_of_a_full_search(pilot_is_misled):
    rows = np.random.default_rng(0).normal(size=(10_240, 3))
    if pilot_is_misled:
        rows[::5] *= 10  # These are the very rows that suggest where a search may stop.
    sample = rows[1:600:2]
    exact = np.sort(cdist(rows, sample))[:, 3]
    found = _distance_at_rank(rows, sample, lambda rows: rows, 4, 0.03)
    np.testing.assert_allclose(np.sort(found)[-308:], np.sort(exact)[-308:])
    np.testing.assert_array_equal(found.argsort()[-308:], exact.argsort()[-308:])


def test_rows_that_were_not_kept_score_the_same_before_and_after_saving():
    rows = np.random.default_rng(0).normal(size=(600, 3))
    detector = rf.RelativeKNN(max_rows=200, random_state=0).fit(rows)
    restored = rf.RelativeKNN.from_state(detector.to_state())
    np.testing.assert_array_equal(detector.fresh_scores(rows), restored.fresh_scores(rows))


def test_scores_are_the_distance_to_the_kth_other_row_even_among_twins():
    rng = np.random.default_rng(0)
    rows, new = rng.normal(size=(400, 2)).round(), rng.normal(size=(50, 2))
    detector = rf.KNN(k=5, scale=None).fit(rows)
    np.testing.assert_allclose(detector.anomaly_score(new), np.sort(cdist(new, rows))[:, 4])
    np.testing.assert_allclose(detector.fresh_scores(rows), np.sort(cdist(rows, rows))[:, 5])
    assert len(detector.points_) < 200


def test_relative_scores_follow_their_formula():
    rng = np.random.default_rng(0)
    rows, new = rng.lognormal(size=(300, 3)), rng.lognormal(size=(20, 3))
    spacing = np.sort(cdist(rows, rows))[:, 1:4].mean(axis=1)
    leeway, weights, expected = (spacing / spacing.mean() + 0.3) ** 0.4, np.array([6, 3, 2]) / 11, []
    for row, distances in zip(new, cdist(new, rows), strict=True):
        near = distances.argsort()[:3]
        off_centre = np.linalg.norm(row - weights @ rows[near])
        expected.append((weights @ distances[near] + off_centre) / 2 / (weights @ leeway[near]))
    np.testing.assert_allclose(rf.KNN(k=3, method="relative", scale=None).fit(rows).anomaly_score(new), expected)


def test_a_bounded_reference_keeps_rare_kinds_and_the_rate():
    rng = np.random.default_rng(0)

    def rare(count):
        return 9 + rng.normal(size=(count, 3)) / 10

    detector = default_detector(max_rows=1000, random_state=0).fit(np.r_[rng.normal(size=(60_000, 3)), rare(20)])
    assert len(detector.points_) == 1000
    assert not detector.is_anomaly(rare(50)).any()
    assert detector.is_anomaly(rng.normal(size=(20_000, 3))).mean() == pytest.approx(0.01, abs=0.003)


def test_a_dirty_file_keeps_most_of_the_clean_detection_rate(public_data):
    table = rf.read_table(public_data / "flows/cicids2017/all_days_stratified_12k.csv")
    table = table[np.random.default_rng(0).permutation(len(table))]
    benign, attacks = (table.filter((table["Label"] == "BENIGN") == side).drop("Label") for side in (True, False))
    clean = default_detector(random_state=0).fit(benign)
    dirty = default_detector(contamination=0.02, random_state=0).fit(benign.vstack(attacks[:97]))
    assert dirty.is_anomaly(attacks[97:]).mean() >= 0.7 * clean.is_anomaly(attacks[97:]).mean()
