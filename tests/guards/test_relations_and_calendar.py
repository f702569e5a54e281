import json

import numpy as np
import polars as pl
import pytest

import ringfence as rf
from ringfence.data.schema import Schema
from ringfence.data.times import DAY
from ringfence.fitting.calendar import find_calendar
from ringfence.fitting.relations import find_relations
from ringfence.rules.guards.calendar import Clock
from tests.fitting.days import MONDAY
from tests.guards.ledgers import FAULTS, ledger


def amounts(count=2000, seed=0):
    random = np.random.default_rng(seed)
    return pl.DataFrame({name: random.lognormal(4, 1, count).round(2) for name in "ab"})


def relations(rows):
    schema = Schema.infer(rows)
    return find_relations(schema, schema.encode(rows), 0.003)


A, B = pl.col("a"), pl.col("b")


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        (A + B, "c = a + b"),
        (A - B, "a = b + c"),
        (A * B, "c = a * b"),
        (A * B / 100, "c = 0.01 * a * b"),
        (A * 1.19, "c = 1.19 * a"),
        (A, "c = a"),
        (pl.min_horizontal(A, A * B / 150), "c <= a"),
    ],
)
def test_a_relation_is_found_despite_rounding_and_a_few_faults(formula, words):
    rows = amounts().with_columns(c=formula.round(2))
    rows[[3, 700], "c"] = 77_777.0
    assert words in [str(relation).partition(",")[0] for relation in relations(rows)]


@pytest.mark.parametrize("seed", range(3))
def test_unrelated_columns_have_none_even_if_one_is_always_larger(seed):
    rows = amounts(seed=seed)
    assert relations(rows.with_columns(c=rows["a"].shuffle(seed) + 1e6, d=(A * B).sqrt())) == []


def test_a_relation_is_a_rule_like_the_others(tmp_path):
    model = rf.fit(amounts().with_columns(c=(A * B).round(2)))
    off = amounts(200, seed=1).with_columns(c=(A * B * 1.1).round(2))
    assert model.check(off)["reason"].str.contains(r"usually a \* b, which is").all()
    assert model.rules.is_anomaly(off.to_numpy()).all()
    assert model.rules.is_anomaly(off.to_numpy()[0]).all()
    assert off.select(model.export("polars")).to_series().all()
    assert set(model.rules.explain(off.head(1))["rule"]) >= {-1}
    assert not model.rules.breaks_a_guard(off.with_columns(a=None)).any()
    assert "always    c = a * b" in str(model.rules)
    assert rf.RuleSet.from_json(model.rules.to_json()) == model.rules

    with_tax = model.allow(off.head(1))
    assert not with_tax.rules.breaks_a_guard(off.head(1)).any()
    assert with_tax.rules.breaks_a_guard(off.with_columns(pl.col("c") * 1.05)).all()
    assert "+ c = a * b or 1.1 * a * b" in model.rules.diff(with_tax.rules)
    assert "1.1 * a * b" in rf.compare(model, with_tax).text()
    rf.write_report(model, tmp_path / "page.html", off)
    assert "a relation allows only a * b" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize(
    ("change", "message"),
    [({"terms": ["price", "kind"]}, "'kind' is not a number"), ({"slak": 1}, "slak"), ({"kind": "wish"}, "wish")],
)
def test_a_slip_in_an_edited_guard_is_named(model, change, message):
    document = json.loads(model.rules.to_json())
    document["always"][0] |= change
    with pytest.raises(rf.InputError, match=message):
        rf.RuleSet.from_json(json.dumps(document))


def calendar(days, hours):
    seconds = MONDAY + DAY * np.repeat(days, 100) + 3600 * np.resize(hours, 100 * len(days)) + 0.0
    return [str(guard) for guard in find_calendar(Clock("t"), seconds, 0.0025)]


def test_the_calendar_knows_only_what_the_baseline_can_show():
    weekdays = [day for day in range(28) if day % 7 < 5]
    assert calendar(weekdays, range(9, 17)) == ["t is on Monday to Friday, from 08:00 to 17:59"]
    assert calendar(weekdays, [0]) == calendar(weekdays, [2]) == ["t is on Monday to Friday"]
    assert calendar(weekdays[:10], range(9, 17)) == []
    assert calendar(range(28), np.arange(24) + 0.5) == []
    assert calendar(np.arange(0, 365, 91), [0]) == []


@pytest.mark.parametrize("layout", ["%m/%d/%Y %H:%M", "%d.%m.%Y %H:%M", "%s"])
def test_one_row_alone_has_its_true_weekday(layout):
    def written(rows):
        return rows.with_columns(pl.col("posted").dt.to_string(layout).cast(pl.Int64 if layout == "%s" else pl.String))

    rules = rf.fit(written(ledger(5))).rules
    week = ledger(1, first_week=5).gather_every(40)
    assert not any(rules.breaks_a_guard(row).item() for row in written(week).iter_slices(1))
    assert rules.breaks_a_guard(written(FAULTS["sunday"][0](week.head(1)))).item()


def test_rows_without_their_times_are_still_checked(caplog):
    model = rf.fit(ledger(4))
    assert model.check(ledger(1, 4).drop("posted"))["anomaly"].mean() < 0.05
    assert "weekdays and hours go unchecked" in caplog.text
    assert "Monday" not in str(rf.fit(ledger(4), ignore="posted").rules)
