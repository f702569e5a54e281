import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.tree import DecisionTreeRegressor

import ringfence as rf
from ringfence.detectors import contrast, from_state
from ringfence.detectors.contrast import Contrast, balanced_rate


def sides(count, seed, shift=2.0):
    """Simulated rows, which of them are in the class, and which have no label: the others, and half of the class."""
    rng = np.random.default_rng(seed)
    in_class = rng.random(count) < 0.5
    X = rng.normal(size=(count, 4))
    X[:, 0] += shift * in_class
    return X, in_class, ~in_class | (rng.random(count) < 0.5)


@pytest.fixture(scope="module")
def detector():
    X, _, unlabelled = sides(1000, seed=0)
    return Contrast(n_estimators=30, random_state=0).fit(X, unlabelled)


def test_scores_are_those_of_scikit_learns_own_trees(monkeypatch):
    trees = []

    def remembered(**params):
        trees.append(DecisionTreeRegressor(**params))
        return trees[-1]

    monkeypatch.setattr(contrast, "DecisionTreeRegressor", remembered)
    X, _, unlabelled = sides(400, seed=0)
    fitted = Contrast(n_estimators=5, random_state=0).fit(X, unlabelled)
    for count in 3, 300:  # Few rows and many go through different kernels.
        new = sides(count, seed=1)[0]
        expected = np.mean([tree.predict(fitted.encoding_.points(new)) for tree in trees], axis=0)
        assert fitted.anomaly_score(new) == pytest.approx(expected, abs=1e-6)


def test_members_among_the_unlabelled_rows_score_as_new_members_do(detector):
    X, in_class, unlabelled = sides(1000, seed=0)
    new, new_in_class, _ = sides(4000, seed=1)
    hidden = detector.anomaly_score(X[in_class & unlabelled]).mean()
    assert hidden == pytest.approx(detector.anomaly_score(new[new_in_class]).mean(), abs=0.03)
    assert roc_auc_score(~new_in_class, detector.anomaly_score(new)) > 0.85


def test_sides_that_do_not_differ_are_told(detector):
    X, _, unlabelled = sides(1000, seed=0, shift=0)
    assert not Contrast(n_estimators=30, random_state=0).fit(X, unlabelled).sides_differ_
    assert detector.sides_differ_


@pytest.mark.parametrize("hidden_share", [0.0, 0.3, 0.7])
def test_the_balanced_rate_does_not_depend_on_the_members_among_the_unlabelled_rows(hidden_share):
    rng = np.random.default_rng(0)
    others = rng.normal(size=200_000) + 2 * (rng.random(200_000) > hidden_share)
    # Halfway between the two means, 16% of the class is cut off.
    assert balanced_rate(rng.normal(size=200_000), others) == pytest.approx(0.16, abs=0.04)


def test_a_stored_detector_scores_alike_and_a_damaged_one_is_refused(detector):
    rows = np.vstack([sides(1000, seed=0)[0], sides(50, seed=1)[0]])
    assert (from_state(detector.to_state()).anomaly_score(rows) == detector.anomaly_score(rows)).all()
    state = detector.to_state()
    state["fitted"]["columns_"] = state["fitted"]["columns_"] + np.int32(4)
    with pytest.raises(rf.InputError, match="damaged"):
        from_state(state)


def test_it_needs_unlabelled_rows():
    with pytest.raises(rf.InputError, match="unlabelled rows"):
        Contrast().fit(sides(50, seed=0)[0])
