import re
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import ringfence as rf
from ringfence._support.wording import percent
from ringfence.data.columns import IGNORED
from ringfence.evaluation import Evaluation
from ringfence.labels import Label
from ringfence.report import survey as surveys
from ringfence.report.quality import quality
from tests.fitting.days import day
from tests.report.test_survey import surveyed

LABEL = Label.of("label", "normal")


def test_the_measures_are_those_of_evaluate(web_model, traffic):
    ours = quality(web_model, surveyed(web_model, traffic, label=LABEL), LABEL, None)
    theirs = Evaluation.of(web_model, traffic, LABEL).measures()
    for name in "fidelity", "missed", "added":
        assert getattr(ours["agreement"], name) == pytest.approx(theirs[name])
    for judge in "rules", "detector":
        for name in "tpr", "tnr", "precision":
            assert ours["labelled"][judge][name] == pytest.approx(theirs[judge][name])
    assert ours["labelled"]["by_kind"] == theirs["by_kind"]
    scores, normal = web_model.detector.anomaly_score(traffic), (traffic["label"] == "normal").to_numpy()
    assert ours["labelled"]["roc"]["area"] == pytest.approx((scores[~normal, None] > scores[normal]).mean())


def test_a_sample_is_weighted_back(web_model, traffic, words, monkeypatch):
    monkeypatch.setattr(surveys, "SAMPLE_ROWS", 150)
    found = quality(web_model, surveyed(web_model, traffic, 300, label=LABEL), LABEL, None)["agreement"]
    assert found.detector_false_alarm_rate == pytest.approx(web_model.detector.is_anomaly(traffic).mean(), abs=0.03)
    text = words(web_model, traffic, label="label", normal="normal")
    assert "the detector a random 300" in text


def test_a_page_without_rows_has_every_rule_and_without_a_fit_no_test(web_model, words):
    text = words(web_model)
    assert "No rows were checked" in text and "held-out rows" in text
    for number, rule in enumerate(web_model.rules.rules, 1):
        assert f"Rule {number} {rule.name} · {percent(rule.share)} of normal rows" in text
    assert "held-out" not in words(rf.Model(web_model.rules))


@pytest.mark.parametrize("strip", [rf.Model.rules_only, lambda model: rf.Model(model.rules)])
def test_rules_alone_are_measured_without_a_curve(web_model, traffic, words, strip):
    text = words(strip(web_model), traffic, label="label", normal="normal")
    assert re.search(r"backdoor 50 100% ddos", text) and "ROC" not in text
    assert "Alerts are grouped by reason" in text and web_model.rules.findings(traffic)["reason"][0] in text


def test_no_alerts_and_only_alerts(web_model, traffic, words):
    flagged = web_model.check(traffic)["anomaly"]
    text = words(web_model, traffic.filter(~flagged), label="label", normal="normal")
    assert f"0 of {(~flagged).sum()} rows flagged" in text and "by reason" not in text
    assert "far above the fitted rate" in words(web_model, traffic.filter(flagged))


def test_gaps_and_extremes_are_drawn(web_model, traffic, words):
    rows = (
        traffic.filter(label="normal")
        .head(5)
        .with_columns(duration=pl.Series([None, np.inf, -1.7e308, 1.7e308, 5e-324]))
    )
    text = words(web_model, rows)
    assert "duration is missing" in text and "duration is inf" in text


def test_columns_that_the_rules_ignore_stay_out(web_model, traffic, tmp_path):
    path = tmp_path / "page.html"
    rf.write_report(web_model, path, traffic.with_columns(note=pl.lit("confidential")))
    assert "confidential" not in path.read_text("utf-8") and "198.51.100." in path.read_text("utf-8")
    rf.write_report(rf.Model(web_model.rules), path, traffic)
    assert "198.51.100." not in path.read_text("utf-8")
    loans = pl.DataFrame({"amount": np.arange(200.0) % 50, "card_number": [f"4111-{n}" for n in range(200)]})
    rf.write_report(rf.fit(loans), path, loans.with_columns(amount=1e6))
    assert "200 of 200 rows flagged" in path.read_text("utf-8") and "4111-" not in path.read_text("utf-8")


def test_a_class_to_match_and_an_array(words):
    X = np.random.default_rng(0).normal(size=(300, 2))
    table = pl.DataFrame({"a": X[:, 0], "b": X[:, 1], "risk": ["good", "good", "bad"] * 100})
    model = rf.fit(table, label="risk", like="good")
    assert f"{model.check(table)['matches'].sum()} of 300 rows match “good”" in words(model, table)
    assert "Against the labels" not in words(model, X)


@pytest.mark.parametrize("strip", [rf.Model.rules_only, lambda model: model])
def test_ignored_columns_are_nowhere_on_the_page(tmp_path, attacked, strip):
    extra = {"patient_id": pl.format("PID{}", pl.int_range(pl.len())), "flow_id": pl.lit("FLOW7")}
    model = rf.fit(day(0).with_columns(**extra).rename({"ts": "seen_at"}), ignore=["SRC_IP", "patient_id", "seen_at"])
    rows = attacked.with_columns(**extra).rename({"patient_id": "Patient ID", "ts": "seen_at"})
    rf.write_report(strip(model), tmp_path / "page.html", rows)
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "FLOW7" in page
    assert not re.search(r"(?i)PID\d|patient|src_ip|198\.51\.100\.|203\.0\.113\.9|seen_at", page)


def test_an_ignored_clock_dates_no_incident(server, attacked, tmp_path):
    model = replace(server, summary=replace(server.summary, left_out={"ts": IGNORED}))
    rf.write_report(model, tmp_path / "page.html", attacked)
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "tried 300 ports" in page and not re.search(r'2024-01-30|17065\d{5}|"ts"', page)


def test_false_alarms_and_missed_rows_are_counted(server, attacked, words):
    flagged, is_benign = server.check(attacked)["anomaly"], attacked["label"] == "BENIGN"
    missed = (~flagged & ~is_benign).sum()
    text = words(server, attacked, label="label", normal="BENIGN")
    assert f"{(flagged & is_benign).sum()} false alarms" in text
    assert missed > 0 and re.search(f"{missed} missed by the rules, [^;]*; incidents hold {missed} of them", text)


def test_training_rows_are_told_from_later_ones(server, web_model, traffic, words):
    said = "These are the training rows"
    assert said in words(server, day(0)) and said in words(server, day(0).head(500))
    assert said not in words(server, day(1)) and said not in words(web_model, traffic)


def test_an_incident_is_set_against_the_baseline(server, attacked, words):
    text = words(server.triage(attacked))
    assert "300 found 0 expected" in text and "src_ip 203.0.113.9 300" in text
    usual = server.past.sample["bytes_out"].sort()[server.past.sample.height // 2]
    assert f"bytes_out median 40, usually {usual:,.0f}" in text


def test_a_rule_says_what_traffic_it_stands_for(server, attacked, words):
    assert "Stands for rows with dst_port 53 (DNS" in words(server, attacked)
    assert "Stands for rows with dst_port 53 (DNS" in words(server)


def test_a_page_of_muted_rows_alone(server, attacked, words, tmp_path):
    (tmp_path / "mute.toml").write_text('[[mute]]\nwhere = "dst_port >= 0"\nnote = "all"')
    text = words(server, attacked, mute=tmp_path / "mute.toml", label="label", normal="BENIGN")
    assert "0 incidents in 3,360 rows" in text and "3,360 muted rows" in text
