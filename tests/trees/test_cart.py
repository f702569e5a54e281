import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import tree as peer
from sklearn.utils.estimator_checks import parametrize_with_checks

from ringfence import DecisionTreeClassifier, DecisionTreeRegressor, InputError


@parametrize_with_checks([DecisionTreeClassifier(), DecisionTreeRegressor()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("limits", [{"max_depth": 4}, {"max_leaf_nodes": 20}])
@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error"])
def test_it_predicts_as_scikit_learn_does(criterion, limits):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 200, (12_000, 10)).astype(float)  # enough cells to use threads
    y = X[:, 0] * X[:, 1] / 100 + X[:, 2] + rng.normal(0, 60, len(X))
    X[rng.random(X.shape) < 0.05] = np.nan
    limits = limits | {"min_samples_leaf": 30}
    if criterion == "squared_error":
        ours, theirs = (
            kind(**limits).fit(X, y).predict(X) for kind in (DecisionTreeRegressor, peer.DecisionTreeRegressor)
        )
    else:
        kinds, y = (DecisionTreeClassifier, peer.DecisionTreeClassifier), np.digitize(y, [150, 250])
        ours, theirs = (kind(criterion=criterion, **limits).fit(X, y).predict_proba(X) for kind in kinds)
    np.testing.assert_allclose(ours, theirs)


def test_a_full_tree_learns_what_no_first_split_gains_on():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    tree = DecisionTreeClassifier().fit(X, y)
    assert (tree.predict(X).tolist(), tree.get_depth(), tree.get_n_leaves()) == (y, 2, 4)


@pytest.mark.parametrize("frame", [pl.DataFrame, pd.DataFrame])
def test_categories_and_missing_values(frame):
    rows = {"job": ["a", "c", None, "b", "d", "e", "b", "b"], "age": [30, 30, 30, 30, 30, 30, 30, None]}
    tree = DecisionTreeClassifier().fit(frame(rows), ["bad"] * 3 + ["good"] * 4 + ["bad"])
    assert str(tree).splitlines() == [
        "if (job in {a, c} or missing) then bad (100% of 3 rows)",
        "if job not in {a, c} and age is present then good (100% of 4 rows)",
        "if job not in {a, c} and age is missing then bad (100% of 1 row)",
    ]
    fresh = frame({"extra": [0, 0, 0, 0], "age": [1, 99, None, 30], "job": ["c", "never seen", "d", None]})
    assert tree.predict(fresh).tolist() == ["bad", "good", "bad", "bad"]
    with pytest.raises(InputError, match="age"):
        tree.predict(frame({"job": ["a"]}))


def test_rules_give_each_feature_once_and_keep_text_on_its_line():
    rows = pl.DataFrame({"x\n": [0.1, 0.2, 0.3, None]})
    assert DecisionTreeRegressor().fit(rows, [1, 5, 20, 20]).rules().splitlines() == [
        r'if "x\n" <= 0.15 then 1 (mean of 1 row)',
        r'if 0.15 < "x\n" <= 0.25 then 5 (mean of 1 row)',
        r'if ("x\n" > 0.25 or missing) then 20 (mean of 2 rows)',
    ]
    assert str(DecisionTreeRegressor().fit(rows, [2, 2, 2, 2])) == "always 2 (mean of 4 rows)"
    assert str(DecisionTreeRegressor(max_depth=2)) == "DecisionTreeRegressor(max_depth=2)"


def test_splits_on_one_category_merge():
    tree = DecisionTreeRegressor().fit(pl.DataFrame({"c": list("abccddd")}), [0, 1, 100, 100, 101, 101, 101])
    premises = [line.split(" then")[0] for line in tree.rules().splitlines()]
    assert premises == ["if c in {a}", "if c in {b}", "if c in {c}", "if c not in {a, b, c}"]


@pytest.mark.parametrize(
    ("params", "y", "cause"),
    [
        ({"criterion": "gain"}, [0, 1], "'gini', 'entropy'"),
        ({"max_depth": 0}, [0, 1], "max_depth"),
        ({"min_samples_leaf": None}, [0, 1], "min_samples_leaf"),
        ({}, ["a", None], "index 1"),
        ({}, pd.Series([pd.NA, "a"], dtype="string"), "index 0"),
    ],
)
def test_bad_input_is_named(params, y, cause):
    with pytest.raises(InputError, match=cause):
        DecisionTreeClassifier(**params).fit([[0], [1]], y)
