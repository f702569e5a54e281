from collections import Counter
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ringfence as rf
from ringfence.fitting.own_limits import Amounts
from ringfence.rules.guards import OwnLimit
from ringfence.rules.guards.day_counts import DayCounts
from tests.guards.ledgers import FAULTS, ledger, totalled
from tests.triage.events import assert_conditions_select_their_rows, the_incident


def test_later_rows_keep_to_the_rate(model, later):
    assert model.check(later)["anomaly"].mean() <= 0.015


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_caught_and_named(model, later, fault):
    change, words = FAULTS[fault]
    reasons = model.check(change(later.gather_every(40)))["reason"]
    assert reasons.str.contains(words, literal=True).sum() >= 0.9 * len(reasons)


def test_the_figures_in_a_reason_are_those_of_the_entitys_past(model, later):
    row = later.filter(merchant="shop 3").head(1)
    past = ledger(12).filter(merchant="shop 3")["price"]
    reason = model.check(FAULTS["price"][0](row))["reason"].item()
    assert reason.endswith(f"and at most {past.max():g} in {len(past)} rows")
    assert float(reason.split("about ")[1].partition(",")[0]) == pytest.approx(past.median(), rel=0.1)


def test_a_new_customer_is_no_alarm_and_an_id_may_be_written_otherwise(model, later):
    assert model.check(later.with_columns(pl.col("customer_id") + 5000))["anomaly"].mean() <= 0.015
    odd = FAULTS["quantity"][0](later.head(20))
    for written in pl.format(" 00{}", "customer_id"), pl.col("customer_id").cast(pl.Float64):
        assert model.rules.breaks_a_guard(
            odd.with_columns(customer_id=written).rename({"customer_id": "Customer ID"})
        ).all()
    with pytest.raises(rf.InputError, match="judges each row by its 'customer_id'"):
        model.check(later.drop("customer_id"))


def test_a_fault_in_an_entitys_past_does_not_hide_the_next(later):
    past = ledger(12)
    faulty = pl.concat([past, FAULTS["price"][0](past.filter(merchant="shop 3").head(1))]).sort("posted")
    verdict = rf.fit(faulty, entity="merchant").check(FAULTS["price"][0](later.filter(merchant="shop 3").head(1)))
    assert "in all but 1 of" in verdict["reason"].item()


def test_little_past_gives_a_wider_margin():
    random = np.random.default_rng(0)
    card = random.zipf(1.3, 8000) % 1500
    amounts = random.lognormal(random.normal(4, 1, 1500)[card], 0.8).round(2)
    rules = rf.fit(pl.DataFrame({"card": card, "amount": amounts}), entity="card").rules
    (table,) = (lookup.table.with_columns(margin=pl.col("limit") / pl.col("most")) for lookup in rules.lookups.values())
    assert table.filter(rows=1)["margin"].median() > 3 * table.filter(pl.col("rows") > 30)["margin"].median()


@given(st.lists(st.tuples(st.integers(-1, 2), st.sampled_from([-5, 0, 1, 2, 3, 20, 100])), min_size=1, max_size=60))
def test_tops_are_those_found_entity_by_entity(rows):
    owners, values = np.array(rows).T
    tops = Amounts(OwnLimit("e", "v", 1), pl.Series([*"abc"]), owners, values.astype(float)).tops(
        np.ones(len(rows), bool)
    )
    for entity in range(3):
        own = sorted((value for owner, value in rows if owner == entity and value > 0), reverse=True)
        aside = int(len(own) >= 10 and own[0] >= 3 * own[1])
        assert (tops.rows[entity], tops.aside[entity]) == (len(own), aside)
        assert tops.most[entity] == own[aside] if own else np.isnan(tops.most[entity])


@given(st.integers(0, 5), st.lists(st.lists(st.tuples(st.integers(0, 3), st.integers(-8, 8)), max_size=12), max_size=5))
def test_day_counts_are_those_of_brute_force(reach, batches):
    counter, seen = DayCounts(reach), []
    for batch in batches:
        keys, days = np.array(batch, int).reshape(-1, 2).T
        slow = []
        for key, day in batch:
            seen.append((key, day))
            slow.append(sum(other == key and abs(then - day) <= reach for other, then in seen))
        assert counter.add(pl.Series(keys).hash().to_numpy(), days).tolist() == slow


def with_repeat_and_burst(later):
    repeat = later[100].with_columns(pl.col("posted") + timedelta(days=2))
    own = later.filter(customer_id=1007).head(25)
    burst = own.with_columns(posted=later["posted"][900] + pl.duration(seconds=pl.int_range(pl.len())))
    parts = later, repeat, totalled(burst.with_columns(pl.col("price") + 0.01))
    return pl.concat(part.with_columns(planted=number) for number, part in enumerate(parts)).sort("posted")


def test_repeats_and_bursts_are_counted_across_batches(model, later):
    rows = with_repeat_and_burst(later)
    checker = model.checker()
    verdicts = pl.concat(checker.check(part) for part in rows.iter_slices(333))
    assert verdicts.equals(model.check(rows))
    assert "repeats an earlier one" in verdicts.filter(rows["planted"] == 1)["reason"].item()
    assert "customer_id 1007 had at most" in verdicts.filter(rows["planted"] == 2)["reason"][-1]

    seen, slow = Counter(), []
    for customer, posted in rows.select("customer_id", "posted").rows():
        seen[customer, posted.date()] += 1
        slow.append(seen[customer, posted.date()])
    assert model.prepare(rows)["customer_id_rows_that_day"].to_list() == slow


def test_allowing_a_row_widens_only_its_own_entity(model, later):
    odd = FAULTS["kind"][0](FAULTS["price"][0](later.unique("merchant", keep="first", maintain_order=True)))
    wider = model.allow(odd.head(1))
    assert wider.check(odd)["anomaly"].to_list() == [False] + [True] * (odd.height - 1)
    assert "some entities' pasts differ" in model.rules.diff(wider.rules)


def test_pasts_live_in_the_baseline_file(model, later, tmp_path):
    odd = FAULTS["quantity"][0](later.head(50))
    model.save(tmp_path / "m.fence")
    loaded = rf.load(tmp_path / "m.fence")
    assert loaded.check(odd).equals(model.check(odd))
    assert "1007" not in loaded.rules.to_json()
    assert loaded.with_rules(rf.RuleSet.from_json(loaded.rules.to_json())).check(odd).equals(model.check(odd))
    assert "within the limit" not in str(model.rules_only().rules)
    (tmp_path / "m.fence.baseline").unlink()
    with pytest.raises(rf.InputError, match="baseline file"):
        rf.load(tmp_path / "m.fence").check(odd)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"entity": "client"}, "client"),
        ({"entity": "posted"}, "comes twice"),
        ({"entity": "merchant", "ignore": "merchant"}, "both an entity and ignored"),
        ({"entity": "merchant", "target": "sql"}, "goes with neither"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(rf.InputError, match=message):
        rf.fit(ledger(1).unique("posted"), **options)


def test_triage_groups_by_entity_and_by_relation(model, later):
    card = FAULTS["quantity"][0](later.filter(customer_id=1003).head(4))
    parts = later, card, FAULTS["total"][0](later.gather_every(100))
    rows = pl.concat(part.with_columns(planted=number) for number, part in enumerate(parts)).sort("posted")
    triage = model.triage(rows)
    incident = the_incident(triage, rows["planted"] == 1)
    assert incident["kind"] == "entity"
    assert incident["summary"].startswith("4 rows of customer_id 1003, from 2024-")
    assert "price * quantity" in the_incident(triage, rows["planted"] == 2)["summary"]
    assert_conditions_select_their_rows(triage, rows)


def test_the_commands(run, later):
    ledger(4).write_csv("past.csv")
    assert "add --entity customer_id --entity merchant" in run("fit past.csv -o plain.fence").text
    assert "Always: total = price * quantity" in run("fit past.csv --entity merchant -o m.fence").text
    odd = FAULTS["price"][0](later.head(30))
    odd.write_csv("odd.csv")
    assert "its merchant's past allows far less" in run("check m.fence odd.csv -o out.csv --repair").text
    run("allow m.fence out.csv -o wider.fence")
    assert "0 of 30 rows flagged" in run("check wider.fence odd.csv -o again.csv").text
    assert "cannot go with --rules-only" in run("fit past.csv --entity merchant --rules-only -o x", code=2).text


def test_one_dirty_file_in_one_command(run):
    clean = ledger(8)
    faults = [FAULTS[name][0](ledger(1, week).head(5)) for name, week in (("sunday", 2), ("total", 5))]
    rows = pl.concat([clean, *faults]).sort("posted")
    rows.write_csv("ledger.csv")
    result = run("triage ledger.csv --rows odd.csv")
    assert "posted is Sunday 23:30" in result.text
    assert "usually price * quantity" in result.text
    listed = pl.read_csv("odd.csv")
    for words in "Sunday", "price * quantity":
        (number,) = listed.filter(pl.col("reason").str.contains(words, literal=True))["incident"].unique()
        assert listed.filter(incident=number).height == 5
    assert run("triage -", stdin=Path("ledger.csv").read_text()).stdout.splitlines()[0] == result.stdout.splitlines()[0]
    assert "Name the new rows" in run("triage m.fence", code=2).text
