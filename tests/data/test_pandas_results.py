import pandas as pd
import pytest

import ringfence as rf

RULES = rf.RuleSet.from_json("""{
    "features": [{"name": "amount", "kind": "whole"}, {"name": "items", "kind": "whole"}],
    "envelope": [{"feature": "amount", "max": 100}, {"feature": "items", "max": 5}],
    "rules": [{"conditions": []}]}""")
ORDERS = pd.DataFrame({"amount": [900, 70, 500], "items": [1, 1, 9]}, index=pd.Index([2, 0, 1], name="order"))


def test_results_join_by_the_index_and_not_by_position():
    joined = ORDERS.sort_index().join(rf.to_pandas(RULES.check(ORDERS), ORDERS.index))
    assert joined["anomaly"].to_dict() == {0: False, 1: True, 2: True}
    assert joined.loc[2, "reason"].startswith("amount is 900")
    assert rf.to_pandas(RULES.is_anomaly(ORDERS), ORDERS.index).to_dict() == joined["anomaly"].to_dict()


def test_explanations_get_the_labels_of_their_rows():
    explained = rf.to_pandas(RULES.explain(ORDERS), ORDERS.index)
    assert sorted(explained["feature"].items()) == [(1, "amount"), (1, "items"), (2, "amount")]


@pytest.mark.parametrize(
    ("results", "index", "message"),
    [
        (RULES.check(ORDERS).filter("anomaly"), ORDERS.index, "results for 2 rows, but the index has 3"),
        (RULES.explain(ORDERS), ORDERS.index[:2], "name row 2"),
        (RULES.check(ORDERS), ORDERS, "such as frame.index"),
    ],
)
def test_an_index_that_does_not_fit_is_refused(results, index, message):
    with pytest.raises(rf.InputError, match=message):
        rf.to_pandas(results, index)
