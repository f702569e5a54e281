import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import skew

from ringfence.data.schema import Feature, Schema
from ringfence.detectors.encoding import MOST_LEVELS, Encoding
from ringfence.detectors.ledger import row_keys


def fitted(rows, scaled=True):
    schema = Schema.infer(rows)
    return *Encoding.fit(schema.encode(rows), schema, scaled), schema.encode(rows)


@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
def test_compresses_only_heavy_tails_whatever_the_unit(unit):
    rng = np.random.default_rng(0)
    rows = np.c_[rng.normal(50, 3, 2000), rng.lognormal(5, 1, 2000)]
    encoding, _, matrix = fitted(rows * unit)
    points = encoding.points(matrix)
    np.testing.assert_allclose(points, fitted(rows)[0].points(rows), atol=1e-9)
    np.testing.assert_allclose(points.std(axis=0), 1, atol=0.03)
    assert np.corrcoef(points[:, 0], rows[:, 0])[0, 1] == pytest.approx(1)
    assert skew(points[:, 1]) < skew(rows[:, 1]) / 2


def test_without_scaling_numbers_stay_and_other_values_get_columns():
    rows = pl.DataFrame({"size": [1.0, 2.0, 9.0, None, np.inf], "kind": ["a", "a", "b", "a", "b"]})
    encoding, _, matrix = fitted(rows, scaled=False)
    expected = [[1, 1, 0, 0, 0], [2, 1, 0, 0, 0], [9, 0, 1, 0, 0], [2, 1, 0, 1, 0], [9, 0, 1, 0, 1]]
    assert encoding.points(matrix).tolist() == expected


def test_many_categories_get_few_columns_and_none_is_unseen():
    schema = Schema((Feature("user", "category", tuple(map(str, range(500)))),))
    matrix = np.arange(500.0).reshape(-1, 1)
    points, novelty = Encoding.fit(matrix, schema, True)[0].encode(matrix)
    assert points.shape == (500, MOST_LEVELS) and novelty is None


def test_a_new_ephemeral_port_is_no_surprise_but_a_new_service_is():
    schema = Schema((Feature("port", "code", (53, 80), (1024, 65535)),))
    encoding = Encoding.fit(np.array([[53.0], [80.0], [40000.0]]), schema, True)[0]
    assert encoding.encode(np.array([[50000.0], [139.0]]))[1][:, 1].tolist() == [0, 1]


@given(st.lists(st.sampled_from([0, 1, 2, 5, np.nan, np.inf]), max_size=8))
def test_the_twin_finds_novel_what_leaving_the_row_out_would(values):
    _, twin, matrix = fitted(np.array([1.0, 1.0, 2.0, *values]).reshape(-1, 1))
    for index, row in enumerate(matrix[:, None]):
        others = Encoding.fit(np.delete(matrix, index, axis=0), twin.schema, True)[0]
        assert (twin.encode(row)[1] is None) == (others.encode(row)[1] is None)


def test_equal_rows_and_only_they_share_a_key():
    grid = np.indices((40, 40, 40)).reshape(3, -1).T.astype(float, order="C")
    assert len(set(row_keys(grid))) == len(grid)
    assert len(set(row_keys(np.array([[0.0, np.nan], [-0.0, -np.nan]])))) == 1
