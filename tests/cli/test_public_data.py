"""The main job on real files, untouched as they are."""

import json
import re

import numpy as np
import polars as pl
import pytest

import ringfence as rf

REASON = r"^.+ is .+; ((for .+, )?(rule \d+ \(.+\)|the envelope) allows|it is usually at most .+, which is) .+$"
CIC = "flows/cicids2017/all_days_stratified_12k.csv"


@pytest.mark.parametrize(
    ("path", "options", "left_out"),
    [
        (CIC, "--label Label --normal BENIGN", {"Label"}),
        ("flows/toniot/all.parquet", "--label label --normal 0", {"label", "category"}),
        (
            "flows/nsl_kdd/KDDTrain+_20Percent.txt",
            "--label column_42 --normal normal --ignore column_43",
            {"column_43"},
        ),
        ("finance/creditcard_fraud_2k.csv", "--label Class --normal 0 --negatives", {"Time", "Class"}),
    ],
)
def test_fit_and_check(run, public_data, path, options, left_out):
    run(f"fit {options} -o model.fence", public_data / path)
    summary = rf.load("model.fence").summary
    assert left_out <= summary.left_out.keys()
    run("check model.fence -o alerts.csv", public_data / path)
    checked = pl.read_csv("alerts.csv", infer_schema=False)
    assert checked.height == summary.rows
    assert checked.filter(anomaly="true")["reason"].str.contains(REASON).all(ignore_nulls=False)
    flagged, normal = checked["anomaly"] == "true", summary.label.is_normal(checked)
    assert flagged.filter(normal).mean() < 0.02
    assert flagged.filter(~normal).mean() > 0.2


@pytest.mark.parametrize(
    ("path", "options", "main_rule"),
    [(CIC, "--label Label --normal BENIGN", "Destination Port (mostly )?53"), ("field/cards/train", "", "MERCH")],
)
def test_the_summary_fits_on_a_screen_and_names_the_rules(run, public_data, path, options, main_rule, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    lines = run(f"fit {options} -o model.fence", public_data / path).stdout.splitlines()
    assert len(lines) <= 45
    assert max(map(len, lines)) <= 120
    names = [rule.name for rule in rf.load("model.fence").rules.rules[:3]]
    assert any(re.search(main_rule, name) for name in names)
    assert all(name and any(name in line for line in lines) for name in names)


def test_rules_from_70_percent_of_cicids2017_hold_on_the_rest(run, public_data):
    header, *lines = (public_data / CIC).read_bytes().splitlines(keepends=True)
    training = np.random.default_rng(0).random(len(lines)) < 0.7
    for name, chosen in ("train.csv", training), ("test.csv", ~training):
        with open(name, "wb") as file:  # noqa: PTH123
            file.writelines([header, *(lines[row] for row in np.flatnonzero(chosen))])
    run("fit train.csv --label Label --normal BENIGN -o cic.fence")
    measures = json.loads(run("evaluate cic.fence test.csv --json").stdout)
    floods = [found for kind, found in measures["by_kind"].items() if "DoS" in kind]
    assert measures["rules"]["tnr"] >= 0.98
    by_rules, by_detector = (
        np.average([found[judge] for found in floods], weights=[found["rows"] for found in floods])
        for judge in ("rules", "detector")
    )
    # This is the first of the five splits in docs/rules.md.
    assert by_detector >= 0.54
    assert by_rules >= 0.5
    assert by_rules >= 0.75 * by_detector


@pytest.mark.parametrize(
    ("name", "label", "value"),
    [("german_credit_named.csv", "credit_risk", "good"), ("german.data", "CLASSIFICATION", 1)],
)
def test_german_credit_is_sorted_by_likeness_to_the_good_risks(run, public_data, name, label, value):
    path = public_data / "finance" / name
    assert "the detector rejects" in run(f"fit --label {label} --like {value} --nu 0.02 -o safe.fence", path).text
    run("check safe.fence -o ranked.parquet", path)
    ranked = pl.read_parquet("ranked.parquet")
    good = ranked[label] == value
    assert ranked.filter(good)["matches"].mean() > ranked.filter(~good)["matches"].mean()
