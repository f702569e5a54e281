"""The export in the real Suricata 8, on simulated and on real captures."""

import json
import struct
from bisect import bisect_left
from collections import Counter
from itertools import compress
from random import Random

import polars as pl
import pytest

import ringfence as rf
from ringfence.export import enforced_rules
from ringfence.export.sight import UDP_SECONDS
from tests.export import suricata
from tests.export.strategies import PORTS, flow_rules, random_flow_rules
from tests.export.suricata import PSH, SYN, URG, Flow, flow_key

pytest.importorskip("nfstream")

EVERYWHERE = ["0.0.0.0/0", "::/0"]
HOSTS = ["192.0.2.0/24", "192.0.2.7", "2001:db8::/64"]
V6 = {"client": "2001:db8:1::1", "server": "2001:db8::7"}
RULES = flow_rules(
    {},
    {"protocol": {"tcp"}, "dst_port": {443}, "orig_packets": (1, 50)},
    {"protocol": {"tcp"}, "dst_port": (1024, 65535), "orig_packets": (1, 3)},
    {"protocol": {"udp"}, "dst_port": {53, 123}, "orig_packets": (1, 2)},
)


def verdicts(flows, rules=RULES, **options):
    outcome = suricata.run(rules.export("suricata", **{"hosts": HOSTS, "enforce": True} | options), flows)
    return [outcome.verdict(flow) for flow in flows]


def keys(flows):
    ends = flows.select("protocol", "src_ip", "src_port", "dst_ip", "dst_port").rows()
    return [flow_key(protocol, (source, own), (destination, port)) for protocol, source, own, destination, port in ends]


def outside(rules, flows):
    return set(keys(flows.filter(enforced_rules(rules, "suricata").is_anomaly(flows))))


def with_fewer_bytes(flows):
    """Flows that are still outside the rules with these bytes are past the allowance for Ethernet's headers too."""
    return flows.with_columns(pl.col("orig_bytes", "reply_bytes") * 28 // 64)


def random_flows(random, count):
    for _ in range(count):
        client, server = random.sample(random.choice([("203.0.113.1", "192.0.2.7"), tuple(V6.values())]), 2)
        sizes = [random.choice([-1, 1]) * random.choice([1, 30, 1400]) for _ in range(random.randint(0, 16))]
        yield Flow(random.choice(["tcp", "udp"]), random.choice(PORTS), client, server).open().send(9, *sizes)


@pytest.mark.parametrize("enforce", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_alerts_and_drops_are_the_enforced_rules(seed, enforce, tmp_path):
    random = Random(seed)
    capture = suricata.write_capture(list(random_flows(random, 300)), tmp_path / "flows.pcap")
    flows = rf.read_table(capture)
    rules = random_flow_rules(random)
    signatures = rules.export("suricata", hosts=HOSTS, enforce=enforce, admin_port=0)
    outcome = suricata.run(signatures, capture, in_line=enforce)

    alerts = Counter(outcome.flows("alert"))
    assert set(alerts.values()) == {1}
    assert set(outcome.flows("drop")) == (set(alerts) if enforce else set())
    assert outside(rules, with_fewer_bytes(flows)) <= set(alerts) <= outside(rules, flows)
    assert 20 < len(alerts) < 280


@pytest.fixture(scope="module")
def captured(public_data):
    """The flows of each real capture, and rules fitted on those of two."""
    paths = sorted((public_data / "pcap").glob("*.pcap*"))
    flows = {path: rf.read_table(path) for path in paths}
    learned = [table for path, table in flows.items() if path.stem in ("alexa-app", "1kxun", "dns_fragmented")]
    return flows, rf.fit(pl.concat(learned), target="suricata", random_state=0).rules


def test_on_real_captures_no_allowed_flow_is_dropped_and_the_others_are(captured):
    tables, rules = captured
    signatures = rules.export("suricata", hosts=EVERYWHERE, enforce=True, admin_port=0)
    totals = Counter()
    for path, flows in tables.items():
        outcome = suricata.run(signatures, path)
        dropped = {key for key in outcome.flows("drop") if key[0] in ("tcp", "udp")}
        assert dropped == {key for key in outcome.flows("alert") if key[0] in ("tcp", "udp")}, path.name
        assert dropped <= outside(rules, flows), path.name

        # What is left out on purpose: loopback, DHCP, connections met midway, and the later life of a UDP flow.
        opened = {key for key, event in zip(outcome.flows("flow"), outcome.of("flow"), strict=True) if has_syn(event)}
        is_short_udp = (pl.col("protocol") == "udp") & (pl.col("duration") < UDP_SECONDS - 1)
        judged = flows.filter(
            is_short_udp | pl.Series([key in opened for key in keys(flows)]),
            ~pl.col("src_ip").is_in(["127.0.0.1", "::1"]),
            ~pl.col("dst_port").is_in([67, 68, 546, 547]),
        )
        assert outside(rules, with_fewer_bytes(judged)) <= dropped, path.name
        totals.update(flows=len(flows), dropped=len(dropped))
    assert 500 < totals["dropped"] < totals["flows"] - 300


def has_syn(event):
    return int(event.get("tcp", {}).get("tcp_flags_ts", "0"), 16) & SYN


def test_fragments_of_an_allowed_datagram_pass():
    flows = [Flow("udp", port, **V6) for port in (53, 54)]
    for flow in flows:
        datagram = struct.pack("!4H", flow.ends[0][1], flow.ends[1][1], 2008, 1) + bytes(2000)
        for start, has_more in ((0, True), (1200, False)):
            header = struct.pack("!BxHI", 17, start | has_more, flow.ends[0][1])
            flow.add(*V6.values(), 44, header + datagram[start : start + 1200])
    outcome = suricata.run(RULES.export("suricata", hosts=HOSTS, enforce=True), flows[:1])
    assert outcome.of("drop") == outcome.of("alert") == []
    assert verdicts(flows[1:]) == ["dropped"]


def test_a_connection_met_midway_or_after_a_long_silence_goes_on():
    talk = [-50, 50] * 8
    flows = [
        Flow("tcp", 443).send(*talk),
        Flow("tcp", 22).send(*talk),
        Flow("tcp", 443).open().send(50, -50).wait(900).send(*talk),
        Flow("tcp", 2000).open().send(*talk),
    ]
    assert verdicts(flows) == ["passed", "passed", "passed", "dropped"]


def test_suricatas_own_default_drops_a_connection_met_midway_and_the_header_says_so():
    flow = Flow("tcp", 443).send(50, -50)
    signatures = RULES.export("suricata")
    assert suricata.run(signatures, [flow], as_advised=False).verdict(flow) == "dropped"
    assert "`exception-policy: ignore` and `stream.drop-invalid: no`" in signatures.replace("\n#  ", "")


def test_udp_exchanges_that_suricata_joins_are_not_limited_as_one():
    clock = Flow("udp", 123, client_port=123)
    for _ in range(20):
        clock.send(48, -48).wait(64)
    assert verdicts([clock, Flow("udp", 123).send(48, 48, 48)]) == ["passed", "dropped"]


def test_a_server_that_speaks_first_over_udp_is_heard_once_its_client_has_spoken():
    allowed, barred = Flow("udp", 53).send(-50, 50, -50, -50), Flow("udp", 54).send(50, 50, 50)
    outcome = suricata.run(RULES.export("suricata", hosts=HOSTS, enforce=True), [allowed, barred])
    assert Counter(outcome.flows("drop")) == {allowed.key: 1, barred.key: 3}


def test_a_connection_over_its_limit_stays_dropped_in_both_directions():
    flow = Flow("tcp", 2000).open().send(1, 1, -1, 1, -1)
    outcome = suricata.run(RULES.export("suricata", hosts=HOSTS, enforce=True), [flow])
    assert (len(outcome.of("alert")), len(outcome.of("drop"))) == (1, 4)


def test_other_flags_do_not_take_a_syn_past_the_port_rule():
    flows = [Flow("tcp", 139).open(SYN | flags) for flags in (0, PSH, URG, PSH | URG, 0xC0)]
    assert set(verdicts(flows)) == {"dropped"}


def test_scope_and_exemptions():
    cases = [
        ("dropped", Flow("tcp", 139)),
        ("dropped", Flow("tcp", 139, **V6)),
        ("dropped", Flow("tcp", 139, client="2001:db8::7", server="2001:db8:1::1")),
        ("passed", Flow("tcp", 139, server="198.51.100.1")),
        ("passed", Flow("tcp", 139, client="2001:db8:1::1", server="2001:db8:1::2")),
        ("passed", Flow("tcp", 139, server="192.0.2.1")),
        ("passed", Flow("tcp", 139, client="192.0.2.1")),
        ("passed", Flow("tcp", 139, client="2001:db8:1::1", server="2001:db8::a:2")),
        ("passed", Flow("tcp", 139, client="2001:db8::ffff:0:3", server="2001:db8::7")),
        ("passed", Flow("tcp", 222)),
        ("reported", Flow("tcp", 22)),
        ("reported", Flow("tcp", 22, client="192.0.2.8")),
        ("dropped", Flow("tcp", 22, client="192.0.2.7", server="203.0.113.1")),
        ("passed", Flow("udp", 67, client_port=68)),
        ("dropped", Flow("udp", 67)),
    ]
    exempt = ["192.0.2.1", "2001:db8::1", "2001:db8::a:2", "2001:db8::ffff:0:3", "tcp/222"]
    assert verdicts([flow.open().send(9) for _, flow in cases], exempt=exempt) == [verdict for verdict, _ in cases]


def test_other_protocols_are_judged_by_number_and_icmp_never():
    packets = Flow("udp", 0)
    for client, server in (("203.0.113.1", "192.0.2.7"), ("192.0.2.1", "192.0.2.7"), ("203.0.113.1", "203.0.113.2")):
        for protocol in (1, 89, 89, 112):
            packets.add(client, server, protocol, bytes(20))
    rules = flow_rules({}, {"protocol": {"tcp", "ip-112"}})
    outcome = suricata.run(rules.export("suricata", hosts=HOSTS, exempt="192.0.2.1", enforce=True), [packets])
    assert [(event["src_ip"], event["dest_ip"]) for event in outcome.of("drop")] == [("203.0.113.1", "192.0.2.7")] * 2


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"hosts": ["0.0.0.0/0"]}, ["dropped", "passed", "passed"]),
        ({"hosts": ["::/0"]}, ["passed", "dropped", "passed"]),
        ({"hosts": EVERYWHERE}, ["dropped", "dropped", "passed"]),
        ({"exempt": ["0.0.0.0/0"]}, ["passed", "dropped", "passed"]),
        ({"exempt": ["::/0"]}, ["dropped", "passed", "passed"]),
        ({"hosts": [], "enforce": False}, ["reported", "reported", "passed"]),
    ],
)
def test_all_addresses_can_be_in_scope_or_exempt(options, expected):
    flows = [Flow("tcp", 139), Flow("tcp", 139, **V6), Flow("tcp", 139, "127.0.0.1", "127.0.0.1")]
    assert verdicts([flow.open() for flow in flows], **options) == expected


def test_hundreds_of_scattered_ports_load():
    allowed = set(range(10_000, 13_000, 10))
    ports = [10_000, 10_001, 11_505, 12_990, 12_999]
    found = verdicts([Flow("tcp", port).open() for port in ports], flow_rules({}, {"dst_port": allowed}))
    assert found == ["passed" if port in allowed else "dropped" for port in ports]


def test_as_many_hosts_load_as_are_written():
    def hosts(count):
        return [f"192.0.{2 + number // 100}.{7 + 2 * (number % 100)}" for number in range(count)]

    def is_written(count):
        try:
            return bool(RULES.export("suricata", hosts=hosts(count), enforce=True))
        except rf.InputError as error:
            return "do not fit in a signature" not in str(error)

    most = bisect_left(range(1, 1000), True, key=lambda count: not is_written(count))
    assert 200 < most < 999
    flows = [Flow("tcp", 139, server=host).open() for host in (hosts(most)[-1], "192.0.2.8")]
    assert verdicts(flows, hosts=hosts(most)) == ["dropped", "passed"]


def test_two_models_stand_side_by_side():
    web = RULES.export("suricata", hosts="192.0.2.7", enforce=True)
    mail = flow_rules({}, {"dst_port": {25}}).export("suricata", hosts="192.0.2.8", enforce=True, table="mail")
    flows = [Flow("tcp", port, server=host).open() for host in ("192.0.2.7", "192.0.2.8") for port in (443, 25)]
    outcome = suricata.run(web + mail, flows)
    assert [outcome.verdict(flow) for flow in flows] == ["passed", "dropped", "dropped", "passed"]


def test_the_users_own_signatures_still_see_allowed_flows():
    own = 'alert tcp any any -> any 443 (msg:"own"; flow:to_server; flags:S; sid:1;)\n'
    flow = Flow("tcp", 443).open()
    assert suricata.run(RULES.export("suricata", hosts=HOSTS, enforce=True) + own, [flow]).verdict(flow) == "reported"


def test_rules_from_suricatas_own_log_limit_its_counters_as_they_are(tmp_path):
    random = Random(0)
    normal = [Flow("tcp", 443).open().send(random.randint(100, 900), -500) for _ in range(300)]
    records = suricata.run(RULES.export("suricata"), normal, in_line=False).of("flow")
    (tmp_path / "eve.json").write_text("".join(json.dumps(record) + "\n" for record in records))
    rules = rf.fit(tmp_path / "eve.json", target="suricata", random_state=0).rules

    later = [Flow("tcp", 443).open().send(size, -500) for size in range(100, 1400, 5)]
    outcome = suricata.run(rules.export("suricata", hosts=HOSTS), later, in_line=False)
    (tmp_path / "eve.json").write_text("".join(json.dumps(record) + "\n" for record in outcome.of("flow")))
    flagged = enforced_rules(rules, "suricata").is_anomaly(rf.read_table(tmp_path / "eve.json"))
    assert set(outcome.flows("alert")) == set(compress(outcome.flows("flow"), flagged)) != set()
