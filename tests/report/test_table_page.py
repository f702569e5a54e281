import re

import numpy as np
import polars as pl
import pytest

import ringfence as rf
from ringfence._support.wording import percent
from ringfence.evaluation import Evaluation
from ringfence.labels import Label
from ringfence.report import survey as surveys
from ringfence.report.quality import quality
from ringfence.report.reasons import reasons

LABEL = Label.of("label", "normal")


def test_batches_add_up_and_examples_are_the_rows_that_they_name(web_model, traffic):
    found = surveys.survey(web_model, traffic.iter_slices(170), LABEL, None)
    verdicts = web_model.check(traffic)
    assert (
        found.by_rule.tolist()
        == np.bincount(web_model.rules.first_rule(traffic), minlength=len(found.by_rule)).tolist()
    )
    listed = reasons(web_model.rules, found, surveys.identifying(web_model, traffic.columns))
    examples = [example for reason in listed for example in reason["examples"]]
    assert sorted(example["place"] for example in examples) == verdicts["anomaly"].arg_true().to_list()
    for reason in listed:
        assert len(reason["examples"]) == reason["rows"]
        for example in reason["examples"]:
            row, breach = traffic.row(example["place"], named=True), example["breaches"][0]
            assert (example["kind"], example["identity"]) == (row["label"], [("src_ip", row["src_ip"])])
            assert (breach["feature"], breach["allowed"]) == (reason["feature"], reason["allowed"])
            given = row[breach["feature"]]
            assert breach["value"] == given or float(breach["value"]) == pytest.approx(given, rel=1e-5)
            assert example["reason"] == verdicts["reason"][example["place"]]
            if breach["gauge"]:
                low, high, value, _ = breach["gauge"]
                assert not low < value < high


def test_the_measures_are_those_of_evaluate(web_model, traffic):
    ours = quality(web_model, surveys.survey(web_model, [traffic], LABEL, None), None)
    theirs = Evaluation.of(web_model, traffic, LABEL).measures()
    for name in "fidelity", "missed", "added":
        assert getattr(ours["agreement"], name) == pytest.approx(theirs[name])
    for judge in "rules", "detector":
        for name in "tpr", "tnr", "precision":
            assert ours["labelled"][judge][name] == pytest.approx(theirs[judge][name])
    assert ours["labelled"]["by_kind"] == theirs["by_kind"]
    scores, normal = web_model.detector.anomaly_score(traffic), (traffic["label"] == "normal").to_numpy()
    assert ours["labelled"]["roc"]["area"] == pytest.approx((scores[~normal, None] > scores[normal]).mean())


def test_a_sample_is_weighted_back_and_what_is_cut_is_said(web_model, traffic, words, monkeypatch):
    monkeypatch.setattr(surveys, "SAMPLE_ROWS", 150)
    monkeypatch.setattr(surveys, "MOST_EXAMPLES", 20)
    found = quality(web_model, surveys.survey(web_model, traffic.iter_slices(300), LABEL, None), None)["agreement"]
    assert found.detector_false_alarm_rate == pytest.approx(web_model.detector.is_anomaly(traffic).mean(), abs=0.03)
    text = words(web_model, traffic, label="label", normal="normal")
    assert "lists and searches 20 of the" in text and "the detector a random 300" in text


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


def test_columns_that_the_rules_ignore_stay_out(web_model, traffic, words):
    text = words(web_model, traffic.with_columns(note=pl.lit("confidential")))
    assert "confidential" not in text and "198.51.100." in text
    loans = pl.DataFrame({"amount": np.arange(200.0) % 50, "card_number": [f"4111-{n}" for n in range(200)]})
    text = words(rf.fit(loans), loans.with_columns(amount=1e6))
    assert "Row 1 " in text and "4111-" not in text


def test_a_class_to_match_and_an_array(words):
    X = np.random.default_rng(0).normal(size=(300, 2))
    table = pl.DataFrame({"a": X[:, 0], "b": X[:, 1], "risk": ["good", "good", "bad"] * 100})
    model = rf.fit(table, label="risk", like="good")
    assert f"{model.check(table)['matches'].sum()} of 300 rows match “good”" in words(model, table)
    assert "Against the labels" not in words(model, X)


def test_ignored_columns_are_nowhere_on_the_page(tmp_path, traffic):
    rows = traffic.with_columns(patient_id=pl.format("PID{}", pl.int_range(pl.len())), flow_id=pl.lit("FLOW7"))
    model = rf.fit(rows, label="label", normal="normal", ignore=["SRC_IP", "patient_id"])
    rf.write_report(model.rules_only(), tmp_path / "page.html", rows.rename({"patient_id": "Patient ID"}))
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "FLOW7" in page
    assert not re.search(r"(?i)PID\d|patient|src_ip|198\.51\.100\.", page)
