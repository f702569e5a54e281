import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import yaml
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from sigma.backends.elasticsearch import EqlBackend, ESQLBackend, LuceneBackend
from sigma.backends.kusto import KustoBackend
from sigma.backends.splunk import SplunkBackend
from sigma.backends.sqlite import sqliteBackend
from sigma.collection import SigmaCollection

import ringfence as rf
from ringfence import InputError, RuleSet
from ringfence.data.schema import Feature, Schema
from ringfence.network.meters import WINDOW_COLUMNS
from ringfence.rules import Condition, Rule
from tests.export.databases import in_sqlite
from tests.export.strategies import AWKWARD, rules_and_rows

SIEMS = [SplunkBackend, LuceneBackend, ESQLBackend, EqlBackend, KustoBackend]


class Backend(sqliteBackend):
    null_safe_expression = "{expr}"  # like most backends: the rule itself must keep NULL from slipping through


def convert(rule, backend):
    (query,) = backend.convert(SigmaCollection.from_yaml(rule))
    return query


def matched(rule, rows, backend=sqliteBackend):
    return sorted(row[0] for row in in_sqlite(rows, convert(rule, backend(table="flows"))))


def flagged(rules, rows):
    return np.flatnonzero(rules.is_anomaly(rows)).tolist()


def assert_agrees(rules, rows):
    for backend in (sqliteBackend, Backend):
        assert matched(rules.export("sigma"), rows, backend) == flagged(rules, rows)


def without(text, rules, rows):
    """The rules and the rows, with another value in the place of `text`."""

    def group(conditions):
        return [replace(c, values=tuple("other" if v == text else v for v in c.values)) for c in conditions]

    changed = RuleSet(rules.schema, group(rules.envelope), [Rule(tuple(group(r.conditions))) for r in rules.rules])
    return changed, rows.with_columns(pl.col(pl.String).replace(text, "other"))


# The backend writes plain decimals, and SQLite reads the longest and largest of those a bit off.
NUMBERS = st.sampled_from([n for n in AWKWARD if n < 1e99]) | st.integers(-9999, 9999).map(lambda n: n / 100)


@given(rules_and_rows(NUMBERS))
def test_gives_the_librarys_verdict_where_case_tells_no_values_apart(case):
    rules, rows = without("TCP", *case)
    assume(flagged(rules, rows))
    assert_agrees(rules, rows)


def test_gives_the_librarys_verdict_on_a_real_table(real_table):
    assert_agrees(*real_table)


def test_values_that_differ_only_in_case_match_no_allowed_row(caplog):
    schema = Schema((Feature("history", "category"), Feature("size", "whole")))
    small = Rule((Condition("history", values=("Dd", "S")), Condition("size", (0, 9))))
    others = Rule((Condition("history", values=("Dd", "S"), negated=True),))
    rules = RuleSet(schema, [Condition("history", values=("Dd", "dD", "S"))], [small, others])
    rows = pl.DataFrame({"id": range(4), "history": ["dD", "Dd", "S", "R"], "size": 99})
    assert flagged(rules, rows) == [1, 2, 3]
    assert matched(rules.export("sigma"), rows) == [3]
    assert "tells the values of 'history' apart" in caplog.text


@pytest.mark.parametrize("siem", SIEMS)
def test_the_siems_back_ends_convert_a_fitted_model(real_table, siem):
    rules, _ = real_table
    query = convert(rules.export("sigma"), siem())
    assert rules.envelope[0].feature.split()[0] in query


@pytest.mark.parametrize("siem", SIEMS)
@given(case=rules_and_rows(NUMBERS, names=["Flow Bytes/s", "id.resp_p", "金额"]))
@settings(max_examples=15)
def test_the_siems_back_ends_convert_every_kind_of_condition(siem, case):
    rules, rows = without("TCP", *case)
    assume(flagged(rules, rows))
    assert convert(rules.export("sigma"), siem())


@pytest.fixture(scope="module")
def zeek(public_data):
    log = public_data / "flows/zeek/slips_mixed_conn.json.log"
    return rf.fit(log, random_state=0), log


def test_a_model_of_zeeks_log_matches_that_log_as_zeek_wrote_it(zeek, caplog):
    model, log = zeek
    rule = model.export("sigma")
    assert yaml.safe_load(rule)["logsource"] == {"product": "zeek", "service": "conn"}
    assert "per-source counts are left out" in caplog.text

    records = pl.DataFrame([json.loads(line) for line in log.read_text().splitlines()], infer_schema_length=None)
    fields = [name for name in model.rules.schema.names if name not in WINDOW_COLUMNS]
    found = matched(rule, records.select(fields).with_row_index("row"))
    assert set() < set(found) <= set(np.flatnonzero(model.check(rf.read_table(log))["anomaly"]))


def test_a_named_table_keeps_the_per_source_counts(zeek):
    rule = yaml.safe_load(zeek[0].export("sigma", table="checked"))
    assert rule["logsource"] == {"product": "ringfence", "service": "checked"}
    assert "source_flows_60s|lte" in str(rule["detection"])


def test_zeeks_fields_get_their_own_names_and_types():
    conditions = [Condition("id_resp_p", (0, 80)), Condition("local_orig", (1, 1)), Condition("orig_ip_bytes", (0, 9))]
    rules = RuleSet(Schema(tuple(Feature(c.feature, "whole") for c in conditions)), conditions, [Rule(())])
    detection = yaml.safe_load(rules.export("sigma"))["detection"]
    assert detection["always_1"] == {"id.resp_p|gte": 0, "id.resp_p|lte": 80}
    assert detection["always_2"]["local_orig"] is True


def test_refuses_a_name_that_sigma_would_read_as_a_modifier():
    rules = RuleSet(Schema((Feature("a|re", "numeric"),)), [Condition("a|re", (0, 1))], [Rule(())])
    with pytest.raises(InputError, match="Rename"):
        rules.export("sigma")
