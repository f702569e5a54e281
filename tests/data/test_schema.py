import json
from math import inf, nan

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from ringfence import InputError
from ringfence.data.frames import as_frame
from ringfence.data.schema import EPHEMERAL_PORTS, UNLISTED, Feature, Schema
from ringfence.data.spelling import unify_spellings

ROWS = {"proto": ["tcp", "udp", None], "Flow Bytes/s": [0.5, inf, None], "n": [16777217, 2, 3]}
SCHEMA = Schema.infer(ROWS)
MATRIX = [[0, 0.5, 16777217], [1, inf, 2], [nan, nan, 3]]


def feature(name, values, **options):
    return Schema.infer({name: values}, **options).features[0]


@pytest.mark.parametrize(
    "rows",
    [
        pl.DataFrame(ROWS).with_columns(extra=1)[:, ::-1],
        pl.DataFrame(ROWS).rename({"Flow Bytes/s": " flow_bytes/S"}),
        pl.DataFrame(ROWS).cast(pl.String),
        pl.DataFrame(ROWS).cast({"proto": pl.Categorical}).lazy(),
        pl.DataFrame(ROWS).to_arrow(),
        pl.DataFrame(ROWS).to_dicts(),
        pl.DataFrame(ROWS).rows(),
        pd.DataFrame(ROWS),
        pd.DataFrame(ROWS).convert_dtypes(),
        pd.DataFrame(ROWS).to_numpy(),
        np.array(MATRIX),
    ],
)
def test_any_table_gives_the_same_matrix(rows):
    matrix = SCHEMA.encode(rows)
    assert_array_equal(matrix, MATRIX)
    assert matrix.flags.c_contiguous


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"n": [1]}, "absent: 'proto', 'Flow Bytes/s'"),
        (ROWS | {"n": ["1", "two", "3"]}, "'n' holds numbers, but data row 2 has 'two'"),
        (np.zeros((2, 4)), r"3 features, but got shape \(2, 4\)"),
        ("flows.csv", "Expected a table"),
        (pl.DataFrame(ROWS | {"n": [[1]] * 3}), "not numbers or text"),
    ],
)
def test_wrong_tables(rows, message):
    with pytest.raises(InputError, match=message):
        SCHEMA.encode(rows)


def test_categories_are_exact_until_conformed():
    rows = ROWS | {"proto": ["TCP", " udp", "sctp"]}
    assert_array_equal(SCHEMA.encode(rows)[:, 0], [UNLISTED] * 3)
    assert SCHEMA.conform(rows)["proto"].to_list() == ["tcp", "udp", "sctp"]


def test_letter_case_is_kept_where_it_carries_meaning():
    assert Schema.infer({"h": ["ShAD", "Sr"]}).conform({"h": ["ShAd"]}).item() == "ShAd"
    assert Schema.infer({"h": ["S", "s", "Dd"]}).conform({"h": ["dd"]}).item() == "dd"
    table = pl.DataFrame({"proto": ["tcp", "TCP", "tcp"], "history": ["S", "s", "S"]})
    assert unify_spellings(table).rows() == [("tcp", "S"), ("tcp", "s"), ("tcp", "S")]


def test_ports_pool_only_where_new_ones_keep_coming():
    services = [53, 80, 443, 8443] * 1500
    port = feature("Destination Port", services + list(range(40000, 41600)))
    assert (port.kind, port.categories, port.pool) == ("code", (53, 80, 443, 8443), EPHEMERAL_PORTS)
    assert port.levels(np.array([80, 55555, 139, nan])).tolist() == [1, 4, 5, 6]
    assert feature("dport", services + [8080] * 3) == Feature("dport", "code", (53, 80, 443, 8080, 8443))


def test_text_pools_only_where_new_values_keep_coming():
    common = ["a", "b"] * 500
    assert feature("x", common + [f"v{n}" for n in range(50)]) == Feature("x", "category", ("a", "b"), (-inf, inf))
    assert feature("x", [*common, "c"]) == Feature("x", "category", ("a", "b", "c"))


@pytest.mark.parametrize(
    ("name", "values", "categories", "kind"),
    [
        ("Protocol", [6.0, 17.0], [], "code"),
        ("dst_port", [0.1, 0.7], [], "numeric"),
        ("dst_host_same_src_port_rate", [0, 1], [], "whole"),
        ("x", [1.0, nan, inf], [], "whole"),
        ("x", [1, 2], ["X"], "code"),
        ("x", [0.5, 0.7], ["x"], "category"),
        ("x", ["1", "n/a", "2.5"], [], "numeric"),
        ("x", ["1", "2", "x"], ["x"], "category"),
    ],
)
def test_kinds(name, values, categories, kind):
    assert feature(name, values, categories=categories).kind == kind


def test_refusals_when_inferring():
    with pytest.raises(InputError, match="data row 3 has 'x'"):
        feature("a", ["1", "2", "x", "4"])
    with pytest.raises(InputError, match="10,001 categories"):
        feature("a", [f"v{n}" for n in range(10_001)] * 2)


def test_state_round_trip():
    schema = Schema((*SCHEMA.features, Feature("port", "code", (53,), EPHEMERAL_PORTS)))
    assert Schema.from_state(json.loads(json.dumps(schema.to_state()))) == schema


@pytest.mark.parametrize(
    "damage",
    [{"name": "n"}, {"name": 1}, {"kind": "x"}, {"categories": [1]}, {"categories": ["a", "a"]}, {"pool": [2, "x"]}],
)
def test_a_damaged_state_is_refused(damage):
    first, *others = SCHEMA.to_state()
    with pytest.raises(InputError, match="damaged"):
        Schema.from_state([first | damage, *others])


def test_a_new_category_is_one_value_in_either_unicode_form():
    conformed = Schema.infer({"shop": ["bar"]}).conform({"shop": ["caf\u00e9", "cafe\u0301"]})
    assert conformed["shop"].to_list() == ["caf\u00e9"] * 2


@pytest.mark.parametrize("dtype", [float, np.float32, np.float16])
def test_an_array_has_the_features_of_the_same_frame(dtype):
    array = np.ones((3000, 5), dtype)
    array[2999, 0] = -0.5
    array[7, 1] = np.nan
    array[7, 2] = -np.inf
    array[:, 3] = np.nan
    kinds = [feature.kind for feature in Schema.infer(array).features]
    assert kinds == ["numeric", "whole", "whole", "whole", "whole"]
    assert Schema.infer(array) == Schema.infer(as_frame(array))
