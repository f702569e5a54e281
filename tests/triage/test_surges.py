from itertools import combinations_with_replacement

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ringfence as rf
from ringfence.data.schema import Schema
from ringfence.model.past import Past
from ringfence.triage.bins import BINS, binned
from ringfence.triage.boxes import Search
from ringfence.triage.clumping import clumping
from ringfence.triage.options import best_runs
from ringfence.triage.surges import find_surges
from tests.triage.events import assert_conditions_select_their_rows


def table(count, seed):
    random = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "size": random.lognormal(6, 1, count).round(),
            "delay": random.lognormal(0, 1, count),
            "version": random.choice([640, 700, 900], count),
            "kind": random.choice(["web", "mail", "dns"], count),
        }
    )


def crowd(count, seed=9):
    """Rows of which each value is common, in a corner where few others lie."""
    random = np.random.default_rng(seed)
    return table(count, seed).with_columns(
        size=random.uniform(1500, 2500, count).round(), delay=random.uniform(0.2, 0.3, count), kind=pl.lit("dns")
    )


def surges(past, new, seconds=None, span=0):
    return find_surges(Schema.infer(past), Past.of(past.height, past, seconds, None), new, new.height, span)


@given(st.integers(0, 10**6))
def test_the_best_runs_are_those_of_brute_force(seed):
    gains = np.zeros((1, 1, BINS))
    places = np.r_[0:12, BINS - 12 : BINS]
    gains[..., places] = np.random.default_rng(seed).integers(-9, 9, len(places))
    sums = {
        (a, b): gains[0, 0, a : b + 1].sum() for a, b in combinations_with_replacement(np.r_[places, 12], 2) if a <= b
    }
    sums |= {(12, b): gains[0, 0, 12 : b + 1].sum() for b in places[12:]}
    starts, ends = (side[:, 0] for side in best_runs(gains))
    found = [gains[0, 0, start : end + 1].sum() for start, end in zip(starts, ends, strict=True)]
    from_first = max(total for (start, _), total in sums.items() if start == 0)
    to_last = max(total for (_, end), total in sums.items() if end == BINS - 1)
    assert found == [from_first, to_last, max(sums.values())]


@pytest.mark.parametrize("seed", range(3))
def test_a_box_holds_the_rows_that_it_counts_and_its_terms_select_them(seed):
    past, new = table(800, seed), pl.concat([table(800, seed + 10), crowd(150, seed)])
    new = new.with_columns(delay=pl.when(pl.int_range(pl.len()) % 7 > 0).then("delay"))
    schema = Schema.infer(past)
    columns = binned(schema.features, schema.encode(past), schema.encode(new))
    search = Search(columns, past.height)
    box = search.best_box()
    inside = search.inside(box.tests)
    assert (box.past, box.new) == (inside[:800].sum(), inside[800:].sum())
    conditions = [columns[test.column].term(test.allowed, inside).condition for test in box.tests]
    rows = pl.concat([past, new]).to_dicts()
    assert [all(c.passes(row[c.feature]) for c in conditions) for row in rows] == inside.tolist()


def test_a_crowd_of_ordinary_looking_rows_is_one_surge():
    new = pl.concat([table(3000, 1), crowd(300)])
    (surge,) = surges(table(3000, 0), new)
    selected = surge.signature.selects(new)
    assert selected[3000:].mean() > 0.95
    assert selected[:3000].mean() < 0.01
    assert surge.expected == pytest.approx(selected[:3000].sum(), abs=12)


def test_a_little_of_the_crowd_in_the_baseline_hides_nothing():
    new = pl.concat([table(3000, 1), crowd(900)])
    (surge,) = surges(pl.concat([table(3000, 0), crowd(30, seed=8)]), new)
    assert surge.signature.selects(new)[3000:].mean() > 0.9


@pytest.mark.parametrize(
    "change",
    [
        lambda: table(200, 1),
        lambda: table(30_000, 1),
        lambda: table(3000, 1).with_columns(pl.col("size", "delay") * 1.1),
        lambda: table(3000, 1).with_columns(pl.col("version") + 4),
    ],
    ids=["short", "busier", "slower", "new version"],
)
def test_a_day_that_is_only_a_little_different_has_none(change):
    assert surges(table(3000, 0), change()) == []


def test_a_narrow_column_is_not_widened_out_of_sight():
    random = np.random.default_rng(0)
    past, new = (pl.DataFrame({"kelvin": random.normal(300, 1, 2000)}) for _ in range(2))
    assert surges(past, pl.concat([new, new.head(200) + 8]))
    assert surges(past, new + 0.3) == []


def test_an_hour_with_the_nightly_job_is_no_surge_unless_the_job_is_new():
    seconds = np.arange(7 * 24 * 40) * 90.0
    week, hour = table(len(seconds), 0), pl.concat([table(40, 1), crowd(60)])
    nights = np.repeat(np.arange(7) * 86_400.0 + 100, 60)
    assert surges(pl.concat([week, crowd(len(nights))]), hour, np.r_[seconds, nights], 3500) == []
    assert surges(pl.concat([week, crowd(60)]), hour, np.r_[seconds, nights[:60]], 3500)


def test_products_that_come_and_go_are_no_surge():
    def month(number):
        return table(1000, number).with_columns(item=pl.format("item {}", pl.int_range(1000) % 30 + 10 * number))

    past = pl.concat(map(month, range(3)))
    assert surges(past, pl.concat([month(3)] * 3)) == []
    assert surges(past, pl.concat([month(3), table(300, 7).with_columns(item=pl.lit("gift card"))]))


def test_rows_that_come_in_clumps_count_for_less():
    def measured(rows):
        schema = Schema.infer(rows)
        matrix = schema.encode(rows)
        return clumping(binned(schema.features, matrix, matrix), np.arange(rows.height))

    assert measured(table(4000, 0)) < 1.2
    assert 5 < measured(table(400, 0)[np.repeat(np.arange(400), 10)]) < 15


@pytest.mark.parametrize("odd", [None, float("nan"), float("inf"), float("-inf")])
def test_conditions_select_the_same_rows_in_duckdb(odd):
    def typed(rows, seed):
        flags = np.random.default_rng(seed).random(rows.height) < 0.1
        return rows.with_columns(pl.col("delay").cast(pl.Float32), cached=flags).rename({"kind": 'it\'s "kind"'})

    model = rf.fit(typed(table(1500, 0), 0))
    gaps = table(100, 3).with_columns(delay=pl.lit(odd, pl.Float64))
    slow = table(200, 4).with_columns(pl.col("delay") + 30, kind=pl.lit("o'; --"))
    rows = pl.concat(
        [typed(pl.concat([table(1500, 1), gaps, slow]), 1), typed(crowd(200), 2).with_columns(cached=True)]
    )
    triage = model.triage(rows)
    assert_conditions_select_their_rows(triage, rows)
    assert (triage.membership[1500:] > 0).mean() > 0.95
