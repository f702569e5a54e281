from math import inf
from random import Random

import numpy as np
import polars as pl

import ringfence as rf
from ringfence.export import enforced_rules
from ringfence.fitting.ceilings import with_ceilings
from ringfence.rules import Condition, RuleSet
from tests.export.strategies import COUNTERS, FLOW_SCHEMA, PORTS, flow_rules, random_flow_rules


def flows(ports, sizes):
    return pl.DataFrame({"dst_port": ports, "protocol": "udp", **dict.fromkeys(COUNTERS, 1), "reply_bytes": sizes})


def test_a_look_up_may_not_grow_as_large_as_a_download():
    loose = flow_rules({"dst_port": {53, 123, 443}, "reply_bytes": (0, 10**8)}, {"orig_packets": (1, inf)})
    normal = flows([53] * 40 + [443] * 40 + [123] * 2, [300] * 40 + [9 * 10**7] * 40 + [90] * 2)
    later = flows([53, 53, 443, 123], [3000, 10**6, 10**8, 10**6])
    assert not enforced_rules(loose, "nftables").is_anomaly(later).any()
    rules = with_ceilings(loose, normal)
    assert enforced_rules(rules, "nftables").is_anomaly(later).tolist() == [False, True, False, False]
    assert sum(rule.share for rule in rules.rules) == 1


def test_fitting_for_a_filter_sets_the_ceilings():
    sizes = np.random.default_rng(0).lognormal([5] * 300 + [12] * 300, [0.3] * 300 + [2] * 300).round()
    model = rf.fit(flows([53] * 300 + [443] * 300, sizes), target="nftables", random_state=0)
    later = flows([53, 53, 443], [150.0, 20 * sizes[:300].max(), np.median(sizes[300:])])
    assert enforced_rules(model.rules, "nftables").is_anomaly(later).tolist() == [False, True, False]


def test_allows_nothing_new_and_every_normal_flow_as_before():
    random, numbers, changed = Random(0), np.random.default_rng(0), 0

    def sample(most):
        counters = {name: numbers.integers(0, most if "bytes" in name else 6, 3000) for name in COUNTERS}
        return pl.DataFrame({"dst_port": numbers.choice(PORTS, 3000), "protocol": "tcp", **counters})

    for _ in range(30):
        normal, later = sample(150), sample(9000)
        given = RuleSet(FLOW_SCHEMA, [Condition("dst_port", values=tuple(PORTS))], random_flow_rules(random).rules)
        rules = with_ceilings(given, normal)
        assert (rules.is_anomaly(normal) == given.is_anomaly(normal)).all()
        assert (rules.is_anomaly(later) >= given.is_anomaly(later)).all()
        changed += (rules.is_anomaly(later) > given.is_anomaly(later)).any()
    assert changed > 5


def test_an_icmp_code_opens_no_tcp_or_udp_port():
    loose = flow_rules({"dst_port": {3, 53, 443}, "protocol": {"icmp", "tcp", "udp"}}, {"orig_packets": (1, 9)})
    normal = flows([3, 53, 443], [90] * 3).with_columns(protocol=pl.Series(["icmp", "udp", "tcp"]))
    later = flows([3, 3], [90] * 2).with_columns(protocol=pl.Series(["tcp", "udp"]))
    assert not enforced_rules(loose, "nftables").is_anomaly(later).any()
    rules = with_ceilings(loose, normal)
    assert enforced_rules(rules, "nftables").is_anomaly(later).all()
    assert not rules.is_anomaly(normal).any()
