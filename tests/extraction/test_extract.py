import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pyod.models.knn import KNN
from sklearn.compose import make_column_transformer
from sklearn.ensemble import IsolationForest
from sklearn.neighbors import LocalOutlierFactor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import OneClassSVM

import ringfence as rf
from ringfence.extraction.extract import extract_at_rate
from ringfence.model.repair import repair

CENTRES = np.array([[0.0, 0.0, 0.0], [10.0, 10.0, 0.0], [0.0, 10.0, 10.0]])
BETWEEN = np.array([[5.0, 5.0, 0.0], [10.0, 0.0, 10.0], [0.0, 10.0, 0.0], [0.0, 0.0, 1e9]])


def clusters(count, seed=0):
    rng = np.random.default_rng(seed)
    return CENTRES[rng.choice(3, count, p=[0.6, 0.3, 0.1])] + rng.normal(size=(count, 3))


def from_centres(rows):
    return abs(np.asarray(rows)[:, None] - CENTRES).max(axis=2).min(axis=1)


def services(count, seed=0):
    """Simulated flows of two services. Only look-ups lack a duration, and they go to any ephemeral port as well."""
    rng = np.random.default_rng(seed)
    web = rng.random(count) < 0.6
    lookup = np.where(rng.random(count) < 0.7, 53, rng.integers(1024, 65536, count))
    return pl.DataFrame(
        {
            "dst_port": np.where(web, rng.choice([80, 443], count), lookup),
            "protocol": np.where(web, "tcp", "udp"),
            "bytes": np.rint(rng.lognormal(np.where(web, 10, 4.5), np.where(web, 0.8, 0.2))).astype(int),
            "duration": np.where(web, rng.lognormal(0, 0.5, count), np.nan),
        }
    ).fill_nan(None)


@pytest.fixture(scope="module")
def fitted():
    table = services(3000)
    detector = rf.KNN(random_state=0).fit(table)
    return detector, rf.extract_rules(detector, table, random_state=0)


def test_a_function_whose_boundary_is_three_boxes_gives_hardly_more_rules():
    rules = rf.extract_rules(from_centres, clusters(3000), threshold=2.7, random_state=0)
    fresh = clusters(5000, seed=1)
    shares = [rule.share for rule in rules.rules]
    assert len(shares) <= 4
    assert shares == sorted(shares, reverse=True)
    assert sum(shares) == pytest.approx(1 - rules.is_anomaly(clusters(3000)).mean(), abs=1e-5)
    assert (rules.is_anomaly(fresh) == (from_centres(fresh) > 2.7)).mean() > 0.99
    assert rules.is_anomaly(BETWEEN).all()


def test_a_small_cluster_that_the_detector_accepts_gets_a_rule():
    def rows(count, seed):
        rng = np.random.default_rng(seed)
        return rng.normal(size=(count, 8)) + 15 * (np.arange(count) % 140 == 0)[:, None]

    def distance(X):
        return np.minimum(abs(X).max(axis=1), abs(X - 15).max(axis=1))

    rules = rf.extract_rules(distance, rows(3000, 0), threshold=4, random_state=0)
    assert rules.is_anomaly(rows(14_000, 1)[::140]).mean() < 0.3
    assert rules.is_anomaly(np.full((1, 8), 7.5)).all()


def test_exploration_alone_reaches_past_the_rows_to_the_boundary():
    X = np.random.default_rng(0).uniform(-1, 1, (500, 2))
    rules = rf.extract_rules(lambda rows: abs(rows[:, 0]), X, threshold=2.0, refine=False, random_state=0)
    assert not rules.envelope
    assert not rules.is_anomaly(X).any()
    assert rules.is_anomaly(np.array([[1.8, 0], [-1.8, 0], [2.6, 0], [-2.6, 0]])).tolist() == [False] * 2 + [True] * 2


@pytest.mark.parametrize(
    "detector",
    [
        IsolationForest(contamination=0.02, n_estimators=30, random_state=0),
        make_pipeline(StandardScaler(), OneClassSVM(nu=0.02, gamma=1)),
        LocalOutlierFactor(novelty=True, contamination=0.02),
        KNN(contamination=0.02),
    ],
    ids=["scikit-learn", "pipeline", "neighbours", "PyOD"],
)
def test_outside_detectors_bring_their_own_threshold(detector):
    X, fresh = clusters(1500), clusters(3000, seed=1)
    said = rf.extract_rules(detector.fit(X), X, random_state=0).is_anomaly(fresh)
    flagged = detector.predict(fresh) == (1 if isinstance(detector, KNN) else -1)
    assert said[flagged].mean() > 0.5
    assert said[~flagged].mean() < 0.08


def test_our_detector_gives_the_same_rules_however_it_is_passed(fitted):
    detector, rules = fitted
    table = services(3000)
    ways = [
        rf.extract_rules(make_pipeline(detector), table, random_state=0),
        rf.extract_rules(detector, table, threshold=detector.threshold_, random_state=0),
        rf.extract_rules(detector, table, false_alarm_rate=detector.false_alarm_rate, random_state=0),
    ]
    assert [way.to_json() for way in ways] == [rules.to_json()] * 3


def test_our_detector_keeps_its_rate_behind_a_transformer():
    X = clusters(1500)
    pipeline = make_pipeline(StandardScaler(), rf.KNN(false_alarm_rate=0.02, random_state=0)).fit(X)
    rules = rf.extract_rules(pipeline, X, random_state=0)
    assert 0.01 < rules.is_anomaly(clusters(20_000, seed=1)).mean() < 0.03
    assert rules.is_anomaly(BETWEEN).all()


@pytest.mark.parametrize("rate", [0.01, 0.05])
def test_a_function_can_be_given_a_rate_in_place_of_a_threshold(rate):
    rules = rf.extract_rules(from_centres, clusters(3000), false_alarm_rate=rate, random_state=0)
    assert rate / 2 < rules.is_anomaly(clusters(20_000, seed=1)).mean() < 1.5 * rate
    assert rules.is_anomaly(BETWEEN).all()


@pytest.mark.parametrize("limit", [{"max_conditions": 9}, {"false_alarm_rate": 0.01}])
def test_the_published_method_refuses_what_it_cannot_hold(limit):
    with pytest.raises(rf.InputError, match="needs refinement"):
        rf.extract_rules(from_centres, clusters(300), threshold=2.7, refine=False, **limit)


@pytest.mark.parametrize("make", [pl.DataFrame, pd.DataFrame])
def test_a_function_gets_rows_of_the_type_that_it_was_given(make):
    table = make(services(800).drop("duration").to_dict(as_series=False))

    def score(rows):
        assert type(rows) is type(table)
        assert list(rows.dtypes) == list(table.dtypes)
        return rows["bytes"].to_numpy() / np.where(rows["protocol"].to_numpy() == "udp", 150, 200_000)

    rules = rf.extract_rules(score, table, threshold=1, random_state=0)
    new = make({"dst_port": [53, 443], "protocol": ["udp", "tcp"], "bytes": [20_000, 20_000]})
    assert rules.is_anomaly(new).tolist() == [True, False]


def test_a_pipeline_that_encodes_categories_itself():
    table = services(800).drop("duration", "dst_port").to_pandas()
    encode = make_column_transformer((OneHotEncoder(), ["protocol"]), remainder=StandardScaler())
    rules = rf.extract_rules(make_pipeline(encode, OneClassSVM(nu=0.02)).fit(table), table, random_state=0)
    assert rules.is_anomaly(pd.DataFrame({"protocol": ["tcp", "gre"], "bytes": 20_000})).tolist() == [False, True]


@pytest.mark.parametrize(
    ("detector", "threshold", "message"),
    [
        (lambda rows: -from_centres(rows), -0.4, "wrong sign"),
        (lambda rows: -from_centres(rows), -2.7, "sign"),
        (from_centres, 0.1, "flags 100% of the rows"),
        (from_centres, None, "Give `threshold`"),
        (lambda rows: np.where(rows[:, 0] > 11, np.nan, 0), 1, "NaN for"),
        (lambda rows: rows, 1, r"one score for each row, but gave shape \(300, 3\)"),
        (lambda rows: "high", 1, "one number for each row"),
        (lambda rows: from_centres(rows) + np.random.default_rng().random(len(rows)), 4, "is random"),
        (lambda rows: from_centres(rows) / from_centres(rows).max(), 0.9, "alone and in a batch"),
        (IsolationForest(), None, "not fitted"),
        (rf.KNN(), None, "not fitted"),
        (LocalOutlierFactor().fit(clusters(300)), None, "novelty=True"),
    ],
)
def test_a_detector_that_rules_cannot_follow_is_refused(detector, threshold, message):
    with pytest.raises(rf.InputError, match=message):
        rf.extract_rules(detector, clusters(300), threshold=threshold)


def test_rules_keep_the_rate_and_flag_what_normal_rows_never_had(fitted):
    _, rules = fitted
    assert 0.002 < rules.is_anomaly(services(20_000, seed=1)).mean() < 0.018
    rows = [
        (443, "tcp", 20_000, 1.0, None),
        (61_001, "udp", 90, None, None),
        (139, "tcp", 20_000, 1.0, "dst_port is 139"),
        (443, "sctp", 20_000, 1.0, "protocol is sctp"),
        (443, "tcp", None, 1.0, "bytes is missing"),
        (443, "tcp", 20_000, float("inf"), "duration is inf"),
        (53, "udp", 20_000, None, " allows "),
    ]
    table = pl.DataFrame(rows, schema=[*services(1).columns, "expected"], orient="row")
    for reason, expected in zip(rules.check(table)["reason"], table["expected"], strict=True):
        assert reason is None if expected is None else expected in reason


def test_a_repair_is_small_and_satisfies_rules_and_detector(fitted):
    detector, _ = fitted
    # With one rule for each service, there is no doubt which rule a repair should aim at.
    rules = rf.extract_rules(detector, services(3000), max_rules=2, random_state=0)
    rows = [(443, "tcp", 20_000, 1.0), (443, "tcp", 10**9, 1.0), (443, "sctp", 20_000, 1.0)]
    repairs = repair(rules, detector.is_anomaly, pl.DataFrame(rows, schema=services(1).columns, orient="row"))
    assert repairs["repair_confirmed"].to_list() == [None, True, True]
    assert repairs["repair"][0] is None
    assert repairs["repair"][1].startswith("bytes from 1000000000 to ")
    assert repairs["repair"][2] == "protocol from sctp to tcp"
    repaired = repairs["repaired"].struct.unnest()
    assert not rules.is_anomaly(repaired).any()
    assert not detector.is_anomaly(repaired).any()


def test_a_rate_of_zero_flags_no_training_row():
    table = services(600)
    rules = rf.extract_rules(rf.KNN(false_alarm_rate=0).fit(table), table, random_state=0)
    assert not rules.is_anomaly(table).any()


def test_rows_that_the_detector_flags_do_not_widen_the_envelope():
    X = np.vstack([clusters(2000), [[1e6, 0, 0]] * 2, [[0, -1e6, 0]]])
    rules = rf.extract_rules(from_centres, X, threshold=3.5, random_state=0)
    assert all(-10 < condition.span[0] < condition.span[1] < 20 for condition in rules.envelope)


def test_the_limits_hold_and_cost_agreement():
    def limited(**limits):
        return rf.extract_rules(from_centres, clusters(2000), threshold=2.7, random_state=0, **limits)

    def disagreement(rules):
        anywhere = np.random.default_rng(0).uniform(-2, 12, (5000, 3))
        fresh = clusters(5000, seed=1)
        missed = ~rules.is_anomaly(anywhere[from_centres(anywhere) > 2.7])
        added = rules.is_anomaly(fresh[from_centres(fresh) <= 2.7])
        return (missed.mean() + added.mean()) / 2

    full = limited()
    few = limited(max_rules=2)
    short = limited(max_conditions=9)
    assert len(few) == 2 < len(full)
    assert 6 < short.n_conditions <= 9 < full.n_conditions
    assert disagreement(full) < 0.02
    assert 0.04 < disagreement(few) < 0.2
    assert 0.04 < disagreement(short) < 0.3
    assert limited(max_conditions=full.n_conditions).to_json() == full.to_json()


@pytest.mark.parametrize(
    ("limit", "message"), [({"max_conditions": 5}, "envelope alone needs 6"), ({"max_rules": 0}, "`max_rules` must be")]
)
def test_a_limit_that_cannot_hold_is_refused(limit, message):
    with pytest.raises(rf.InputError, match=message):
        rf.extract_rules(from_centres, clusters(300), threshold=2.7, **limit)


def test_a_long_list_of_categories_is_one_condition_and_only_the_envelope_spells_it_out():
    rng = np.random.default_rng(0)
    shop = rng.integers(300, size=6000)
    amount = rng.lognormal(np.where(shop == 0, 8, 3), 0.3)
    table = pl.DataFrame({"shop": [f"shop {number}" for number in shop], "amount": amount})

    def score(rows):
        return abs(np.log(rows["amount"].to_numpy().clip(min=1)) - np.where(rows["shop"] == "shop 0", 8, 3))

    rules = rf.extract_rules(score, table, threshold=1.5, max_conditions=10, random_state=0)
    assert len(rules.envelope[0].values) == 300
    assert rules.n_conditions <= 10
    assert all(len(condition.values) <= 3 for rule in rules.rules for condition in rule.conditions)
    new = pl.DataFrame({"shop": ["shop 7", "shop 7", "new shop"], "amount": [20.0, 3000.0, 20.0]})
    assert rules.is_anomaly(new).tolist() == [False, True, True]


def test_rules_use_one_of_the_columns_that_repeat_each_other_and_the_envelope_guards_all():
    def with_copies(X):
        return np.column_stack([X, np.exp(X[:, 0] / 5), -X[:, 0]])

    def score(rows):
        return from_centres(rows[:, :3]) + abs(rows[:, 0] + rows[:, 4])

    rules = rf.extract_rules(score, with_copies(clusters(2000)), threshold=3, random_state=0)
    used = {condition.feature for rule in rules.rules for condition in rule.conditions}
    assert len(used & {"column_1", "column_4", "column_5"}) == 1
    assert rules.is_anomaly(with_copies(BETWEEN)).all()
    assert rules.is_anomaly(with_copies(CENTRES[:1]) + 1000 * np.eye(5)).all()


def test_bounds_have_no_float_noise():
    rng = np.random.default_rng(0)
    tenths = rng.integers(1, 4, 3000) * 0.1
    timeouts = rng.lognormal(3, 1, 3000).clip(max=30.030001)
    X = np.column_stack([tenths, timeouts, rng.normal(30 * tenths, 0.3)])
    rules = rf.extract_rules(rf.KNN(random_state=0).fit(X), X, random_state=0)
    bounds = [bound for group in rules.groups for condition in group for bound in condition.span]
    assert [bound for bound in bounds if float(f"{bound:.4g}") != bound] == []


def test_a_limit_on_conditions_holds_for_our_own_detector_and_so_does_the_rate(fitted):
    detector, full = fitted
    limit = sum(condition.size for condition in full.envelope) + 8
    short = rf.extract_rules(detector, services(3000), max_conditions=limit, random_state=0)
    assert short.n_conditions <= limit < full.n_conditions
    assert short.is_anomaly(services(5000, seed=1)).mean() < 0.02


def test_close_and_tiny_values_are_told_apart():
    steps = np.arange(500) % 10
    X = np.stack([1.7e9 + steps, 1e-9 * (1 + steps / 10), np.full(500, 16777216.0)], axis=1)
    rules = rf.extract_rules(lambda rows: np.zeros(len(rows)), X, threshold=1, random_state=0)
    odd = X[:3] + np.diag([400, 1e-8, 1])
    assert not rules.is_anomaly(X).any()
    assert rules.explain(odd)["feature"].to_list() == ["column_1", "column_2", "column_3"]


def test_margins_allow_for_rows_that_come_in_bursts():
    def bursts(count, seed):
        """Each burst of 200 rows stays near a height of its own, as a busy source's counts do."""
        random = np.random.default_rng(seed)
        counts = (random.lognormal(4, 0.5, (count, 1)) + random.normal(0, 3, (count, 200))).ravel()
        return np.column_stack([counts, random.normal(size=len(counts))])

    later, flagged = bursts(500, seed=99), []
    for seed in range(8):
        rows = bursts(20, seed)
        detector = rf.KNN(random_state=0).fit(rows)
        choices = None, np.arange(len(rows)) // 200
        rules = [extract_at_rate(detector, rows, rate=0.01, stretches=each, random_state=0) for each in choices]
        flagged.append([each.is_anomaly(later).mean() for each in rules])
    by_rows, by_stretches = np.mean(flagged, axis=0)
    assert by_stretches < 0.8 * by_rows


@settings(max_examples=25)
@given(
    arrays(
        float,
        st.tuples(st.integers(2, 30), st.integers(1, 3)),
        elements=st.sampled_from([0, 1, 2, -0.5, 1e-300, 1e300, -1e308, np.nan, np.inf, -np.inf]),
    ),
    st.booleans(),
)
def test_a_detector_that_accepts_all_gives_rules_that_accept_any_odd_table(X, refine):
    rules = rf.extract_rules(lambda rows: np.zeros(len(rows)), X, threshold=1, refine=refine, random_state=0)
    assert not rf.RuleSet.from_json(rules.to_json()).is_anomaly(X).any()


def test_the_published_method_explores_a_wide_table_of_grades_on_their_steps():
    grades = np.random.default_rng(0).choice([0.0, 0.25, 1.0], (500, 60))
    asked = []

    def score(rows):
        asked.append(rows[(rows >= 0) & (rows <= 1)])
        return rows.sum(axis=1)

    rf.extract_rules(score, grades, threshold=35, refine=False, max_rules=2, random_state=0)
    assert set(np.unique(max(asked, key=len))) == {0.0, 0.25, 1.0}
