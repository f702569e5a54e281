"""The export for Snort, in a parser and in an interpreter. Snort itself is not run."""

from collections import Counter
from random import Random

import pytest
from parsuricata import parse_rules

from ringfence import InputError
from tests.export import naive
from tests.export.interpreter import PROTOCOLS, Flow, Snort
from tests.export.strategies import COUNTERS, PORTS, flow_rules, random_flow_rules

HOSTS = ["192.0.2.0/24", "192.0.2.7", "2001:db8::7"]
WEB = flow_rules({"protocol": {"tcp", "esp"}}, {"dst_port": {0, 443}, "orig_bytes": (200, 5000)})


def first_packet(engine, client="203.0.113.1", server="192.0.2.7", port=139, protocol=6, client_port=50_000):
    alerts, dropped = engine.packet(Flow(protocol, (client, client_port), (server, port)), "server", 0)
    return "dropped" if dropped else "reported" if alerts else "passed"


def test_a_parser_accepts_them_and_none_passes():
    text = random_flow_rules(Random(0)).export("snort", hosts=HOSTS, exempt=["192.0.2.1", "udp/123"])
    parsed = parse_rules(text)
    assert len(parsed) == text.count("sid:") > 4
    assert {rule.action for rule in parsed} == {"alert"}


@pytest.mark.parametrize("enforce", [False, True])
def test_a_flow_is_reported_once_and_only_after_it_has_left_the_rules(enforce):
    random, outcomes = Random(1), Counter()
    for _ in range(12):
        rules = random_flow_rules(random)
        engine = Snort(rules.export("snort", hosts=HOSTS, enforce=enforce, admin_port=0))
        for _ in range(20):
            protocol, port = random.choice(list(PROTOCOLS)), random.choice(PORTS)
            ends = random.sample(random.choice([("203.0.113.1", "192.0.2.7"), ("2001:db8::1", "2001:db8::7")]), 2)
            flow = Flow(PROTOCOLS[protocol], (ends[0], 50_000), (ends[1], port))
            totals, alerts = dict.fromkeys(COUNTERS, 0), []
            handshake = [("orig", 0), ("reply", 0)]
            rest = [(random.choice(["orig", "reply"]), random.choice([0, 30, 1400])) for _ in range(18)]
            for side, payload in handshake + rest:
                length = payload + (40 if protocol == "tcp" else 28)
                totals[f"{side}_packets"] += 1
                totals[f"{side}_bytes"] += length
                raised, dropped = engine.packet(flow, "server" if side == "orig" else "client", payload)
                alerts += raised
                assert dropped == (enforce and bool(alerts))
                assert not (alerts and naive.may_continue(rules, protocol, port, totals))
                assert alerts or naive.may_continue(rules, protocol, port, at_least(protocol, totals))
            outcomes[len(alerts)] += 1
    assert outcomes.keys() == {0, 1}
    assert min(outcomes.values()) > 20


def at_least(protocol, totals):
    """The least that the engine must have noticed: its bytes differ from IP lengths by the headers, and no more."""
    sides = ("orig", "reply") if protocol == "tcp" else ()
    return {f"{side}_bytes": totals[f"{side}_bytes"] - 40 * totals[f"{side}_packets"] for side in sides}


def test_limits_that_snort_cannot_count_are_left_out_and_the_header_says_so():
    rules = flow_rules({"orig_packets": (1, 10)}, {"orig_bytes": (99, 5000), "reply_bytes": (0, 2**31)})
    text = rules.export("snort").replace("\n#  ", "")
    assert text.count("stream_size") == text.count("stream_size:5000<>2147483647,to_server;") == 1
    assert "packet counts, which snort does not keep" in text
    assert "Limits of 2 GiB and more are left out" in text


@pytest.mark.parametrize(
    ("how", "size", "is_cut"),
    [({}, 9000, True), ({"first_number": 2**32 - 100}, 1000, False), ({"saw_syn": False}, 9000, False)],
)
def test_neither_a_wrapped_sequence_number_nor_a_missed_start_cuts_a_flow(how, size, is_cut):
    engine = Snort(WEB.export("snort", hosts=HOSTS, enforce=True))
    flow = Flow(6, ("203.0.113.1", 50_000), ("192.0.2.7", 443), **how)
    engine.packet(flow, "server", 0)
    engine.packet(flow, "client", 0)
    assert engine.packet(flow, "server", size)[1] == is_cut


def test_scope_and_exemptions():
    engine = Snort(WEB.export("snort", hosts=HOSTS, exempt=["192.0.2.1", "tcp/2222"], enforce=True))
    expected = [
        ("dropped", {}),
        ("dropped", {"client": "2001:db8::7", "server": "2001:db8::1"}),
        ("passed", {"port": 443}),
        ("passed", {"server": "198.51.100.1"}),
        ("passed", {"server": "192.0.2.1"}),
        ("passed", {"client": "192.0.2.1"}),
        ("passed", {"port": 2222}),
        ("reported", {"port": 22}),
        ("reported", {"port": 22, "client": "192.0.2.8"}),
        ("dropped", {"port": 22, "client": "192.0.2.7", "server": "203.0.113.1"}),
        ("passed", {"protocol": 17, "port": 67, "client_port": 68}),
        ("dropped", {"protocol": 17, "port": 67}),
        ("passed", {"protocol": 1}),
        ("passed", {"protocol": 50}),
        ("dropped", {"protocol": 47}),
    ]
    assert [(first_packet(engine, **packet), packet) for _, packet in expected] == expected


def test_without_a_scope_everything_but_loopback_is_reported():
    engine = Snort(WEB.export("snort"))
    assert first_packet(engine) == "reported"
    assert first_packet(engine, "127.0.0.1", "127.0.0.1") == "passed"


def test_an_interface_is_no_scope_for_a_signature():
    with pytest.raises(InputError, match="no use for interface"):
        WEB.export("snort", interface="eth0", enforce=True)
