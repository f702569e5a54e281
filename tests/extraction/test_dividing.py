import numpy as np
import polars as pl
import pytest

import ringfence as rf
from ringfence.data.schema import Schema
from ringfence.extraction.dividing import dividing_rules
from ringfence.extraction.settings import Settings


def table(count, seed):
    """Simulated rows. `shop` and `dst_port` keep bringing new values."""
    rng = np.random.default_rng(seed)
    is_rare = rng.random(count) < 0.3
    columns = {
        "amount": np.where(rng.random(count) < 0.2, np.nan, rng.lognormal(4, 1, count)),
        "ratio": rng.choice([-np.inf, 0, 0.3, np.inf], count),
        "months": rng.integers(1, 60, count),
        "shop": np.where(is_rare, rng.integers(10**6, size=count).astype(str), rng.choice(["books", "fuel"], count)),
        "dst_port": np.where(rng.random(count) < 0.3, rng.integers(1024, 65536, count), rng.choice([53, 443], count)),
    }
    return pl.DataFrame(columns).fill_nan(None)


def rules_for(wanted, **settings):
    rows = table(2000, seed=0)
    matches = rows.select(wanted.fill_null(False)).to_series().to_numpy()
    schema = Schema.infer(rows)
    rules = dividing_rules(schema, schema.encode(rows), matches, matches, Settings(**settings))
    return rf.RuleSet.from_json(rules.to_json())


TWO_BOXES = (pl.col("months").is_between(10, 20) & (pl.col("shop") == "fuel")) | (pl.col("amount") > 200)


@pytest.mark.parametrize(
    ("wanted", "conditions"),
    [
        (TWO_BOXES, 4),
        (pl.col("amount").is_null(), 1),
        (pl.col("amount").is_null() | (pl.col("amount") < 30), 1),
        (pl.col("ratio") > 0, 1),
        (pl.col("ratio") == np.inf, 1),
        (pl.col("ratio") == -np.inf, 1),
        (pl.col("shop") != "books", 1),
        (pl.col("dst_port") >= 1024, 2),
    ],
    ids=str,
)
def test_a_known_division_is_found_with_no_more_conditions(wanted, conditions):
    rules, new = rules_for(wanted), table(3000, seed=1)
    assert (rules.is_anomaly(new) != new.select(wanted.fill_null(False)).to_series().to_numpy()).mean() > 0.99
    assert rules.n_conditions <= conditions


def test_a_rule_lists_no_value_that_only_other_rows_have():
    # Each scanned port has one small flow, so the size alone keeps them all out, on whichever side a list puts them.
    ports = np.concatenate([np.arange(100, 300), np.tile([22, 443], 300)])
    sizes = np.concatenate([np.zeros(200), np.arange(600)])
    rows = pl.DataFrame({"dst_port": ports, "size": sizes})
    matches = (ports == 443) & (sizes > 400)
    schema = Schema.infer(rows)
    rules = dividing_rules(schema, schema.encode(rows), matches, matches, Settings())
    assert [condition.values for condition in rules.rules[0].conditions if condition.values] == [(443,)]


def test_the_limits_hold():
    assert len(rules_for(TWO_BOXES, max_rules=1)) == 1
    assert 0 < rules_for(TWO_BOXES, max_conditions=2).n_conditions <= 2
