import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ringfence as rf
from tests.series.waves import PERIOD, dented, near, wave


@pytest.fixture(scope="module")
def fitted():
    return rf.WindowDetector().fit(wave())


@pytest.fixture(params=["trained", "alone"])
def default(request, fitted):
    return fitted if request.param == "trained" else rf.WindowDetector()


@pytest.mark.parametrize("spell", [str, lambda text: np.array([ord(letter) for letter in text])])
@pytest.mark.parametrize(
    ("hop", "odd_windows"), [(1, [0, 1, 1, 0, 0, 0, 0, 0]), (2, [0, 1, 0, 0]), (3, [0, 0, 0]), (4, [0, 0])]
)
def test_a_long_hop_misses_the_extra_symbol(spell, hop, odd_windows):
    detector, test = rf.WindowDetector(3, hop).fit(spell("abcabcabc")), spell("abccabcabc")
    assert (detector.window_scores(test) > 0).tolist() == odd_windows
    assert len(detector.find(test)) == any(odd_windows) == detector.anomaly_score(test).any()


def test_points_that_a_hop_leaves_out_are_reported(caplog):
    rf.WindowDetector(3, 4).fit("abcabcabc").anomaly_score("abccabcabc")
    assert "With hop=4, 4 points are in no window" in caplog.text


@pytest.mark.parametrize("fault", ["tall", "shift", "spike", "huge", "skipped", "noisy"])
def test_the_default_finds_each_kind_of_fault_once(default, fault):
    values, period = wave(seed=2), slice(1200, 1200 + PERIOD)
    match fault:
        case "tall":
            values[period] *= 3
        case "shift":
            values[1200:1500] += 1.5
        case "spike" | "huge":
            values[1225] += 1 if fault == "spike" else 1e9
        case "skipped":
            values[period] -= wave(PERIOD, noise=0)
        case "noisy":
            values[period] += np.random.default_rng(0).normal(0, 0.3, PERIOD)
    peaks = default.find(values)["peak"]
    assert 1 <= len(peaks) <= (3 if fault == "shift" else 1)
    assert all(near(peak, 1200, 1500 if fault == "shift" else None) for peak in peaks)


def test_a_huge_spike_does_not_hide_a_small_fault(default):
    values = dented()
    values[400] = 1e9
    first, second = default.find(values)["peak"]
    assert near(first, 400) and near(second, 1200)


@pytest.mark.parametrize("window", ["auto", PERIOD])
@pytest.mark.parametrize("second", [900, 1500])
def test_twins_do_not_excuse_each_other(window, second):
    values = wave()
    values[700:750] = values[second : second + 50] = values[700:750][::-1].copy()
    one, other = sorted(rf.WindowDetector(window).find(values)["peak"])
    assert near(one, 700) and near(other, second)


def test_many_anomalies_are_all_found(fitted):
    values, places = wave(4000, seed=3), range(300, 4000, 500)
    for place in places:
        values[place : place + PERIOD] /= 3
    peaks = sorted(fitted.find(values)["peak"])
    assert all(map(near, peaks, places, strict=True))


def test_clean_series_yield_no_span(default):
    assert sum(default.find(wave(seed=seed)).is_empty() for seed in range(10, 20)) >= 9
    spans = default.find(wave(seed=10), top=2)
    assert len(spans) == 2 and not spans["anomaly"].any()


@pytest.mark.parametrize("trained", [True, False])
def test_series_scores_single_out_a_skipped_cycle_and_a_series_odd_throughout(trained):
    many = [wave(400, seed) for seed in range(20)]
    many[4][-PERIOD:] -= wave(PERIOD, noise=0)
    many[13] = wave(400, 13, period=42)
    detector = rf.WindowDetector()
    if trained:
        detector.fit([wave(400, seed) for seed in range(20, 30)])
    for aggregate in ("max", "mean", "share"):
        assert set(np.argsort(detector.series_score(many, aggregate))[-2:]) == {4, 13}
    assert detector.series_score(many, "median").argmax() == 13


def test_results_agree_across_levels(fitted):
    values = dented()
    scan = fitted.scan(values)
    assert_array_equal(scan.scores, fitted.anomaly_score(values))
    assert_array_equal(fitted.is_anomaly(values), scan.scores > fitted.threshold_)
    assert scan.spans["score"][0] == scan.scores[scan.spans["peak"][0]] == fitted.series_score(values)


def test_the_threshold_follows_the_rate_without_refitting():
    detector, thresholds = rf.WindowDetector(20).fit(wave(600)), []
    for detector.false_alarm_rate in (0.5, 0.01, 0):
        thresholds.append(detector.threshold_)
    assert thresholds[0] < thresholds[1] < thresholds[2] < np.inf


@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1e9, 0), (1, 1e9)])
def test_units_do_not_matter(scale, offset):
    scores = rf.WindowDetector().anomaly_score(dented() * scale + offset)
    assert_allclose(scores, rf.WindowDetector().anomaly_score(dented()), atol=1e-3)


def test_constant_series():
    flat, bumped = np.full(400, 0.1), np.where(np.arange(400) == 250, 0.2, 0.1)
    for detector in (rf.WindowDetector(), rf.WindowDetector().fit(flat), rf.WindowDetector(10).fit(flat)):
        assert detector.find(flat).is_empty()
        assert abs(detector.find(bumped)["peak"].item() - 250) <= 4


def test_a_span_is_explained(fitted):
    values = wave(seed=4)
    values[1200:1250] *= 3
    span = fitted.find(values).row(0, named=True)
    assert span["start"] <= span["peak"] < span["end"] and span["nearest_series"] == 0
    broken = {rule["feature"]: rule for rule in span["rules"]}
    low, high = map(float, broken["range"]["allowed"].split(" <= range <= "))
    assert low < high < 2.6 < broken["range"]["value"] == np.ptp(values[span["start"] : span["end"]])


def test_the_nearest_normal_stretch_is_the_nearest_outside_all_spans():
    values = dented()
    values[400:450] = values[1200:1250]
    span = rf.WindowDetector(PERIOD).find(values, top=1).row(0, named=True)
    width = span["nearest_end"] - span["nearest_start"]
    assert width == span["end"] - span["start"]
    distances = [np.linalg.norm(values[span["start"] : span["end"]] - values[i : i + width]) for i in range(500, 1100)]
    found = np.linalg.norm(values[span["start"] : span["end"]] - values[span["nearest_start"] : span["nearest_end"]])
    assert found <= min(distances) and all(abs(span["nearest_start"] - twin) > PERIOD for twin in (400, 1200))


def test_channels_are_named_and_matched_by_name():
    normal = pl.DataFrame({"flow": wave(1000) * 1e4, "heat": wave(1000, 5)})
    new = pl.DataFrame({"extra": np.ones(1000), "heat": dented(1000, at=600), "flow": wave(1000, 6) * 1e4})
    for window in ("auto", PERIOD):
        detector = rf.WindowDetector(window).fit(normal)
        assert detector.find(new)["channel"].to_list() == ["heat"]
    with pytest.raises(rf.InputError, match="'flow', 'heat'"):
        detector.find(new.drop("heat"))


def test_sequences_of_words():
    normal = np.array(["open", "read", "read", "close"] * 60)
    new = np.concatenate([normal[:101], ["exec"], normal[102:]])
    for detector in (rf.WindowDetector().fit(normal), rf.WindowDetector()):
        span = detector.find(new).row(0, named=True)
        assert span["peak"] == 101 and "exec" in span["reason"]


@pytest.mark.parametrize("name", ["forest", "svdd", "ocsvm", "knn", "autoencoder"])
def test_table_detectors_judge_windows(name, tmp_path):
    if name == "autoencoder":
        pytest.importorskip("jax")
    values = wave(600, 1)
    values[300:350] *= 3
    detector = rf.WindowDetector(16, detector=name).fit(wave(600))
    assert near(detector.find(values)["peak"][0], 300)
    detector.save(tmp_path / "pump.fence")
    assert_allclose(rf.load(tmp_path / "pump.fence").anomaly_score(values), detector.anomaly_score(values))


def test_a_one_class_svm_gives_verdicts():
    detector = rf.WindowDetector(detector=rf.OneClassSVM(nu=0.02), verdict=True).fit(wave(800))
    assert near(detector.find(dented(800, at=400))["peak"][0], 400)
    detector = rf.WindowDetector(20, 5, detector="ocsvm", verdict=True).fit(wave(800))
    verdicts = detector.window_scores(dented(800, at=400))
    assert len(verdicts) == 157 and set(verdicts) == {0, 1} and verdicts[80:86].all()


def test_a_table_detector_needs_no_training_series():
    assert near(rf.WindowDetector(25, detector="knn").find(dented(), top=1)["peak"][0], 1200)


def test_a_table_detector_takes_a_short_window_where_there_is_no_period():
    slow_noise = np.convolve(np.random.default_rng(0).normal(size=5049), np.ones(50), "valid")
    assert rf.WindowDetector(detector="knn").fit(slow_noise).find(slow_noise[:300], top=1)["window"].item() == 8


def test_a_stored_table_detector_keeps_the_window_that_was_chosen_for_it(tmp_path, monkeypatch):
    detector = rf.WindowDetector(detector="knn").fit(wave(600))
    detector.save(tmp_path / "pump.fence")
    monkeypatch.setattr("ringfence.series.tabular.LEAST_LIKENESS", 2)
    assert rf.load(tmp_path / "pump.fence").find(dented(), top=1).equals(detector.find(dented(), top=1))


def test_saving_and_loading(fitted, tmp_path):
    fitted.save(tmp_path / "pump.fence")
    loaded = rf.load(tmp_path / "pump.fence")
    assert loaded.threshold_ == fitted.threshold_ and loaded.find(dented()).equals(fitted.find(dented()))
    with pytest.raises(rf.InputError, match="fit first"):
        rf.WindowDetector().save(tmp_path / "none.fence")


@pytest.mark.parametrize(
    "damage",
    [
        lambda state: state["calibrations"].pop(),
        lambda state: state["calibrations"][0].update(scale=0),
        lambda state: state["training"][0].update(values=np.ones((5, 1))),
        lambda state: state["parameters"].update(window=10**9),
    ],
)
def test_a_damaged_state_is_refused(damage):
    state = rf.WindowDetector().fit(wave(300)).to_state()
    damage(state)
    with pytest.raises(rf.InputError):
        rf.WindowDetector.from_state(state)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": 500}, "500 points is longer than the series, which has 300"),
        ({"window": 200}, "shorter window"),
        ({"window": 2.5}, "whole number"),
        ({"hop": 0}, "hop"),
        ({"k": True}, "whole number"),
        ({"distance": "cosine"}, "manhattan"),
        ({"detector": "oracle"}, "forest"),
        ({"detector": "knn", "k": 2}, "one or the other"),
        ({"verdict": True}, "table detector"),
        ({"false_alarm_rate": 1}, "below 1"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(rf.InputError, match=message):
        rf.WindowDetector(**options).find(wave(300))


@pytest.mark.parametrize("seed", range(3))
def test_faults_in_a_third_of_the_blocks_do_not_hide_each_other(seed):
    values = wave(1600, seed)
    starts = [275, 875, 1375]  # Each lies across two of the 16 blocks.
    values[275:325] /= 3
    values[875:925] += np.random.default_rng(seed + 9).normal(0, 0.25, PERIOD)
    values[1375:1425] = values[1375:1425][::-1].copy()
    peaks = rf.WindowDetector().find(values)["peak"]
    assert [any(near(peak, start) for peak in peaks) for start in starts] == [True] * 3
