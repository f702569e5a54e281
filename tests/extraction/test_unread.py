import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import IsolationForest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

import ringfence as rf
from ringfence.data.schema import Schema, as_frame
from ringfence.extraction.decoding import decoder
from ringfence.extraction.unread import unread_columns


def payments(month, count=600):
    """Simulated payments of one month, whose dates and numbers never come again."""
    rng = np.random.default_rng(month)
    days = pd.to_timedelta(rng.integers(28, size=count), unit="D")
    columns = {
        "date": pd.Timestamp(2024, month, 1, tz="Europe/Paris") + days,
        "number": month * count + np.arange(count),
        "memo": [f"invoice {month}-{row}" for row in range(count)],
        "amount": rng.lognormal(4, 1, count),
        "shop": pd.Categorical(rng.choice(["books", "fuel"], count)),
        "currency": "EUR",
        "fee": 0,
    }
    return pd.DataFrame(columns, index=rng.permutation(count))


def forest():
    return IsolationForest(n_estimators=10, contamination=0.02, random_state=0)


@pytest.mark.parametrize("convert", [lambda table: table, pl.from_pandas], ids=["pandas", "Polars"])
def test_columns_that_a_pipeline_drops_get_no_bounds(convert):
    january, february = convert(payments(1)), convert(payments(2))
    choose = make_column_transformer(("passthrough", ["amount"]), (OneHotEncoder(), ["shop"]))
    rules = rf.extract_rules(make_pipeline(choose, forest()).fit(january), january, random_state=0)
    assert rules.schema.names == ("amount", "shop")
    assert rules.is_anomaly(february).mean() < 0.1


def test_columns_that_are_read_are_told_even_if_constant():
    table = payments(1).assign(tags=[["a", "b"]] * 600)
    encode = OneHotEncoder(handle_unknown="ignore")
    choose = make_column_transformer((encode, ["currency", "memo"]), ("passthrough", ["fee"])).fit(table)
    assert unread_columns(choose.transform, table, list(table)) == ["date", "number", "amount", "shop", "tags"]


def test_rules_for_an_array_keep_its_width():
    X = payments(1)[["number", "amount"]].to_numpy()
    pipeline = make_pipeline(FunctionTransformer(lambda rows: rows[:, 1:]), forest()).fit(X)
    rules = rf.RuleSet.from_json(rf.extract_rules(pipeline, X, random_state=0).to_json())
    assert rules.is_anomaly(np.array([[1e9, 50.0], [700.0, 1e9]])).tolist() == [False, True]


def test_a_function_that_ignores_the_date_leaves_it_free_and_the_other_columns_bounded():
    table = payments(1)[["date", "number", "amount"]]
    rules = rf.extract_rules(lambda rows: rows["amount"], table, threshold=500, random_state=0)
    assert rules.schema.names == ("number", "amount")


def test_times_that_are_read_come_back_as_they_were():
    table = payments(1)[["date"]].reset_index(drop=True)
    table["naive"] = table["date"].dt.tz_localize(None)
    table["wait"] = table["date"] - table["date"].min()
    for rows in table, as_frame(table).with_columns(day=pl.col("naive").dt.date()):
        schema = Schema.infer(rows)
        matrix = schema.encode(rows)
        assert decoder(schema, rows, matrix)(matrix).equals(rows)
