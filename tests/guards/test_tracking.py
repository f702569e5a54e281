import numpy as np
import polars as pl
import pytest

import ringfence as rf
from ringfence.data.schema import Schema
from ringfence.fitting.relations import find_relations
from tests.export.conftest import database  # noqa: F401


def pump(count, seed, factor=-2.5, offset=40.0):
    """Simulated sensors, of which one follows the other."""
    rng = np.random.default_rng(seed)
    flow = rng.normal(10, 1, count)
    return pl.DataFrame({"flow": flow, "pressure": factor * flow + offset + rng.normal(0, 0.05, count)})


def relations_in(rows):
    schema = Schema.infer(rows)
    return find_relations(schema, schema.encode(rows), 0.003)


@pytest.fixture(scope="module")
def model():
    return rf.fit(pump(2000, 0))


@pytest.fixture(scope="module")
def parted():
    return pump(300, 1).with_columns(pump(300, 2)["pressure"])


def test_sensors_that_part_are_flagged_and_others_are_not(model, parted):
    assert model.rules.breaks_a_guard(parted).mean() > 0.85
    assert not model.rules.breaks_a_guard(pump(5000, 3)).any()
    reason = model.check({"flow": 10.0, "pressure": 17.0})["reason"].item()
    assert reason.startswith("pressure is 17; it is usually -2.5 * flow + 40")


def test_the_line_survives_json_and_widens_when_rows_are_allowed(model, parted):
    assert rf.RuleSet.from_json(model.rules.to_json()).guards == model.rules.guards
    wider = model.allow(parted.head(3)).rules
    assert not wider.is_anomaly(parted.head(3)).any()
    assert wider.guards[0].factors == model.rules.guards[0].factors


def test_a_database_flags_the_same_rows(model, parted, database):  # noqa: F811
    rows = pl.concat([parted, pump(100, 4)]).select(pl.int_range(pl.len()).alias("n"), pl.all())
    flagged = database.run(rows, model.export("sql", dialect=database.name))
    assert sorted(row[0] for row in flagged) == np.flatnonzero(model.rules.is_anomaly(rows)).tolist()


@pytest.mark.parametrize("seed", range(3))
def test_no_line_is_kept_where_the_noise_has_heavy_tails_or_is_wide(seed):
    rng = np.random.default_rng(seed)
    flow = rng.normal(0, 1, 3000)
    for noise in 0.02 * rng.standard_t(3, 3000), rng.normal(0, 0.25, 3000):
        assert not relations_in(pl.DataFrame({"flow": flow, "pressure": flow + noise}))


def test_a_few_faults_in_the_past_do_not_hide_the_line(parted):
    (relation,) = relations_in(pl.concat([pump(3000, 5), parted.head(6)]))
    assert relation.factors[0] == pytest.approx(-2.5, abs=0.02)
