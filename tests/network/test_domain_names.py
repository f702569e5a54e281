"""Names in simulated dns and http logs of Zeek."""

from collections import Counter
from math import log2

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ringfence as rf
from ringfence.network.domain_names import DOMAIN_NAMES, entropy, name_columns
from ringfence.network.windows import SourceWindows
from tests.fitting.days import DAY, MONDAY, together
from tests.triage.events import the_incident


def lookups(names, times, source):
    count = len(names)
    return pl.DataFrame(
        {
            "ts": MONDAY + np.asarray(times, float),
            "id.orig_h": source,
            "id.resp_h": "10.0.0.53",
            "id.resp_p": 53,
            "trans_id": np.random.default_rng(count).integers(65_536, size=count),
            "query": names,
            "qtype_name": np.resize(["A", "A", "AAAA"], count),
            "answers": [f"192.0.2.{hash(name) % 200},cdn.{name}" for name in names],
        }
    )


def dns_day(number, count=3000):
    """A few sites are popular, and most names have not been seen before."""
    random = np.random.default_rng(number)
    sites = random.zipf(1.2, count) % 100_000
    names = [f"{random.choice(['www', 'api', 'static.img'])}.site{site}.co.uk" for site in sites]
    sources = [f"10.0.0.{host}" for host in random.integers(1, 20, count)]
    return lookups(names, number * DAY + np.sort(random.uniform(0, DAY, count)), sources)


@pytest.fixture(scope="module")
def model():
    return rf.fit(dns_day(0))


@given(st.lists(st.none() | st.text("abcXY.-é\n", max_size=12), max_size=6))
def test_entropy_is_that_of_the_formula(texts):
    def slow(text):
        data = text.lower().encode()
        return -sum(count / len(data) * log2(count / len(data)) for count in Counter(data).values())

    expected = [None if text is None else pytest.approx(slow(text), abs=1e-3) for text in texts]
    assert entropy(pl.Series(texts, dtype=pl.String)).to_list() == expected


def test_names_are_counted_under_their_registered_domain_for_each_source():
    names = ["a.one.co.uk", "b.two.co.uk", "c.d.one.co.uk", "A.One.co.uk.", None, "e.one.co.uk", "f.one.co.uk"]
    rows = lookups(names, [1, 2, 3, 4, 5, 6, 500], ["10.0.0.1"] * 5 + ["10.0.0.2", "10.0.0.1"])
    counter = SourceWindows(name_columns(rows))
    counts = pl.concat([counter.add(rows[:3]), counter.add(rows[3:])])[DOMAIN_NAMES]
    assert counts.to_list() == [1, 1, 2, 2, 0, 1, 1]


def test_new_names_pass_and_a_long_one_does_not(model):
    assert {"query", "answers", "trans_id"} <= model.summary.left_out.keys()
    assert model.check(dns_day(1))["anomaly"].mean() < 0.025
    rows = together(dns_day(1, 50), lookups(["x" * 170 + ".site.com"], [2 * DAY], "10.0.0.1"))
    assert "query_length is 179" in model.check(rows)["reason"][-1]


def test_a_tunnel_of_short_names_is_one_incident(model, tmp_path):
    names = [f"{number:05x}.site77.co.uk" for number in range(400)]
    rows = together(dns_day(1), lookups(names, DAY + 7300 + np.arange(400) * 2, "10.0.0.7"))
    rows.write_ndjson(tmp_path / "dns.log")
    assert the_incident(model.triage(tmp_path / "dns.log"), rows["query"].is_in(names))["sources"] == ["10.0.0.7"]
    assert model.check(rows).filter(rows["query"].is_in(names))["anomaly"].mean() > 0.95


def test_a_log_without_the_names_is_refused(model):
    with pytest.raises(rf.InputError, match="query"):
        model.check(dns_day(1).drop("query"))


def test_http_has_its_host_and_uri_measured_and_no_password_learned():
    rows = dns_day(0, 500).rename({"query": "host"}).with_columns(uri="/" + pl.col("host"), password=pl.lit("hunter2"))
    model = rf.fit(rows)
    assert {"host_entropy", "uri_length", DOMAIN_NAMES} <= set(model.rules.schema.names)
    assert "hunter2" not in model.rules.to_json()
    assert name_columns(rows.drop("uri")) == ()
