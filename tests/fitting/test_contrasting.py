import logging
import re

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import ringfence as rf
from ringfence.cli import app

LIKE = {"label": "status", "like": "safe"}


def loans(count, seed):
    """Simulated loans, and which are safe: the short ones that are not for a boat. Half of those have a label."""
    rng = np.random.default_rng(seed)
    months, purpose = rng.integers(6, 60, count), rng.choice(["car", "house", "boat"], count)
    is_safe = (months <= 36) & (purpose != "boat")
    status = ["safe" if is_known else None for is_known in is_safe & (rng.random(count) < 0.5)]
    columns = {"months": months, "purpose": purpose, "income": rng.lognormal(8, 0.5, count), "status": status}
    return pl.DataFrame(columns), is_safe


@pytest.fixture(scope="module")
def model():
    return rf.fit(loans(800, seed=0)[0], **LIKE)


@pytest.mark.parametrize("by", ["rules", "detector"])
@pytest.mark.parametrize("seed", [0, 1], ids=["the rows of the fit", "new rows"])
def test_matches_tell_the_class_from_the_rest(model, by, seed):
    rows, is_safe = loans(800, seed)
    checked = model.check(rows, by=by)
    matches = checked["matches"].to_numpy()
    assert matches[is_safe].mean() > 0.9
    assert matches[~is_safe].mean() < 0.1
    assert checked["reason"].null_count() == 0


def test_a_reason_gives_the_rule_and_the_rows_own_values(model):
    rows = pl.DataFrame({"months": [12, 12], "purpose": ["car", "boat"], "income": [3000.0, 3000.0]})
    match, other = model.check(rows)["reason"]
    assert re.match(r"meets rule 1 \([\d.]+% of the class\): ", match)
    assert re.search(r"months is 12 \(at most 3[5-8]\)", match)
    assert "purpose is car" in match
    assert other.startswith("purpose is boat")
    assert model.check(rows[:0]).columns == ["matches", "similarity", "severity", "reason"]


def test_a_match_by_the_detector_alone_says_so(model):
    strict = rf.RuleSet(model.rules.schema, [], [rf.rules.Rule((rf.rules.Condition("months", (0, 10)),))])
    rows = pl.DataFrame({"months": [12], "purpose": ["car"], "income": [3000.0]})
    reason = model.with_rules(strict).check(rows, by="detector")["reason"][0]
    assert reason.startswith("the detector finds it like the class, though months is 12")


def test_a_saved_model_gives_the_same_results_and_prints_both_shares(model, tmp_path):
    rows = pl.concat([loans(800, seed)[0] for seed in range(2)])
    model.save(tmp_path / "safe.fence")
    assert rf.load(tmp_path / "safe.fence").check(rows).equals(model.check(rows))
    assert model.rules_only().check(rows).equals(model.check(rows).drop("similarity"))
    printed = CliRunner().invoke(app, ["rules", str(tmp_path / "safe.fence")]).output
    assert re.search(r"of the class, held out .*\n +with no label", printed)


def test_a_rate_sets_the_share_of_the_class_that_fails():
    def blurred(count, seed):
        rng = np.random.default_rng(seed)
        return pl.DataFrame(rng.normal(size=(count, 2)) + (np.arange(count) % 2)[:, None])

    rows = blurred(2000, seed=0).with_columns(status=pl.Series(["safe", None] * 1000))
    matches = rf.fit(rows, **LIKE, false_alarm_rate=0.05).check(blurred(4000, seed=1))["matches"].to_numpy()
    assert 0.92 < matches[::2].mean() < 0.99
    assert matches[1::2].mean() < 0.8


def test_a_class_that_does_not_differ_brings_a_warning(caplog):
    rows = loans(300, seed=0)[0].with_columns(status=pl.Series(["safe", None] * 150))
    with caplog.at_level(logging.WARNING, "ringfence"):
        rf.fit(rows, **LIKE)
    assert "no more than chance" in caplog.text


def test_a_chosen_detector_or_too_few_blanks_leave_the_class_alone():
    rows = loans(200, seed=0)[0]
    assert rf.fit(rows, **LIKE, nu=0.1).summary.detector == "svdd"
    few_blanks = rows.filter(pl.col("status").is_not_null() | (pl.int_range(pl.len()) < 10))
    assert rf.fit(few_blanks, **LIKE).summary.detector == "relative-knn"
