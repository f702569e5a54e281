"""The exports in real nftables and real iptables, between network namespaces."""

import socket
from collections import Counter, defaultdict
from contextlib import ExitStack
from random import Random

import polars as pl
import pytest
from typer.testing import CliRunner

import ringfence as rf
from ringfence.cli import app
from ringfence.export import enforced_rules
from ringfence.export.netfilter import LOG_BURST, LOG_GROUP
from tests.export import lab, naive
from tests.export.firewalls import WEB, logged_ports
from tests.export.lab import BRIEF, tcp, udp
from tests.export.strategies import COUNTERS, PORTS, flow_rules, random_flow_rules

# Logs each TCP and UDP packet before the exported rules, and again after them.
WITNESS = "table inet witness {\n%s}\n" % "".join(  # noqa: UP031
    f"chain {hook}_{when} {{ type filter hook {hook} priority {priority}; "
    f'meta l4proto {{ tcp, udp }} ct state new,established log prefix "{when}" group 1; }}\n'
    for hook in ("input", "output")
    for when, priority in (("before", -10), ("after", 10))
)


def ringfence(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)))
    assert result.exit_code == 0, result.output
    return result.stdout


def normal_traffic(client, server, random, count, wait=lab.PATIENT):
    """Web requests and name look-ups over both IP versions; whether each got through."""
    for _ in range(count):
        version = random.choice([4, 6])
        if random.random() < 0.6:
            sizes = random.randint(100, 900), int(random.lognormvariate(8, 0.8))
            yield tcp(client, server, random.choice([80, 443]), *sizes, version, wait)
        else:
            yield udp(client, server, 53, (random.randint(30, 60), -random.randint(60, 400)), version, wait)


def test_from_a_capture_to_enforcement(firewall, pair, tmp_path):
    pytest.importorskip("nfstream")
    client, server = pair
    model = tmp_path / "web.fence"
    with lab.capture(server, "left", tmp_path / "normal.pcap"):
        assert all(normal_traffic(client, server, Random(0), 800))
    ringfence("fit", tmp_path / "normal.pcap", "--for", firewall.target, "-o", model, "--seed", 0)
    export = ["export", model, "--to", firewall.target, "--host", server.addresses[4], "--host", server.addresses[6]]

    def intrusions(wait):
        return [
            tcp(client, server, 139, wait=wait),
            tcp(client, server, 4444, version=6, wait=wait),
            tcp(client, server, 80, up=300_000, wait=wait),
            tcp(client, server, 443, down=1_000_000, version=6, wait=wait),
            udp(client, server, 53, [1000] * 30, wait=wait),
        ]

    with lab.log(server, LOG_GROUP) as read:
        firewall.load(server, ringfence(*export))
        assert all(intrusions(lab.PATIENT))
        assert logged_ports(read) == [53, 80, 139, 443, 4444]

        # The same flows, as a capture measures them and as the kernel does. Nothing is dropped, so each is whole.
        with lab.capture(server, "left", tmp_path / "later.pcap"):
            assert all(normal_traffic(client, server, Random(1), 200))
        flows = rf.read_table(tmp_path / "later.pcap")
        allowed = flows.filter(~rf.load(model).rules.is_anomaly(flows))
        assert len(allowed) > 180
        assert not {max(lab.headers(packet)[1:3]) for _, packet in read()} & set(allowed["src_port"])

        enforcing = ringfence(*export, "--enforce")
        assert "would cut at most" in enforcing
        firewall.load(server, enforcing)
        assert not any(intrusions(BRIEF))
        assert set(logged_ports(read)) == {53, 80, 139, 443, 4444}
        assert sum(normal_traffic(client, server, Random(1), 200, wait=0.5)) > 180


def test_the_kernels_verdict_on_each_packet_is_that_of_the_enforced_rules(firewall, pair):
    client, server = pair
    server.run("nft", "-f", "-", text=WITNESS)
    random, verdicts = Random(2), Counter()
    for _ in range(8):
        rules = random_flow_rules(random)
        firewall.load(server, rules, interface="left", enforce=True, admin_port=0)
        with lab.log(server, 1) as read:
            for _ in range(20):
                port, version = random.choice(PORTS), random.choice([4, 6])
                sizes = [random.randint(1, 900), *(random.choice([-1, 1]) * random.randint(1, 1200) for _ in range(9))]
                udp(client, server, port, sizes, version, wait=0.002)
                tcp(client, server, port, random.randint(1, 9000), random.randint(1, 9000), version, wait=0.005)
            records = read()

        packets = [packet for when, packet in records if when == "before"]
        running = running_totals(packets)
        passes = ~enforced_rules(rules, firewall.target).is_anomaly(pl.DataFrame(running))
        assert passes.tolist() == [naive.may_continue(rules, r.pop("protocol"), r.pop("dst_port"), r) for r in running]
        expected = Counter(packet for packet, passed in zip(packets, passes, strict=True) if passed)
        assert Counter(packet for when, packet in records if when == "after") == expected
        verdicts.update(passes.tolist())
    assert min(verdicts[True], verdicts[False]) > 100


def running_totals(packets):
    flows, rows = defaultdict(lambda: dict.fromkeys(COUNTERS, 0)), []
    for protocol, source, destination, length in map(lab.headers, packets):
        side, totals = "orig" if destination in PORTS else "reply", flows[max(source, destination)]
        totals[f"{side}_packets"] += 1
        totals[f"{side}_bytes"] += length
        rows.append({"protocol": {6: "tcp", 17: "udp"}[protocol], "dst_port": min(source, destination), **totals})
    return rows


@pytest.mark.parametrize(("version", "header"), [(4, 28), (6, 48)])
def test_a_limit_is_inclusive_and_counts_ip_lengths(firewall, pair, version, header):
    firewall.load(pair[1], flow_rules({}, {"reply_bytes": (0, 1000)}), interface="left", enforce=True)
    assert udp(*pair, 53, (10, -500 + header, -500 + header), version)
    assert not udp(*pair, 53, (10, -500 + header, -501 + header), version, BRIEF)


def test_loads_twice_and_is_removed_without_a_trace(firewall, pair):
    client, server = pair
    server.run("iptables", "-A", "INPUT", "-p", "tcp", "--dport", "443", "-j", "DROP")
    before = firewall.listing(server)
    firewall.load(server, WEB, interface="left", enforce=True)
    once = firewall.listing(server)
    firewall.load(server, WEB, interface="left", enforce=True)
    assert firewall.listing(server) == once != before
    assert not tcp(client, server, 443, wait=BRIEF), "the user's own rules still decide on what ours allow"
    firewall.remove(server)
    assert firewall.listing(server) == before


def test_a_saved_ruleset_loads_again(firewall, pair):
    client, server = pair
    many = flow_rules({"orig_bytes": (0, 2**40)}, {"dst_port": set(range(2, 99, 2))}, {"protocol": {"gre", "esp"}})
    firewall.load(server, many, hosts=["198.18.0.0/24", "fd00::/8"], exempt=["udp/600-700", "::2"], enforce=True)
    if firewall.target == "nftables":
        client.run("nft", "-f", "-", text=server.run("nft", "list", "ruleset"))
    else:
        for tool in ("iptables", "ip6tables"):
            client.run(f"{tool}-restore", text=server.run(f"{tool}-save"))
    assert firewall.listing(client) == firewall.listing(server)
    assert tcp(client, server, 98)
    assert not tcp(client, server, 97, wait=BRIEF)


def test_two_models_stand_side_by_side(firewall, pair):
    client, server = pair
    firewall.load(server, WEB, hosts=server.addresses[4], enforce=True, table="web_4")
    firewall.load(server, flow_rules({}, {"dst_port": {25}}), hosts=server.addresses[6], enforce=True, table="mail")
    assert tcp(client, server, 80)
    assert tcp(client, server, 25, version=6)
    assert not tcp(client, server, 25, wait=BRIEF)
    assert not tcp(client, server, 80, version=6, wait=BRIEF)


def test_what_is_out_of_scope_or_exempt_is_left_alone(firewall, pair):
    client, server = pair
    for options in (
        {"hosts": ["198.18.9.9"]},
        {"interface": "other0"},
        {"hosts": [server.addresses[4]], "interface": "other0"},
        {"interface": "left", "exempt": client.addresses.values()},
        {"interface": "left", "exempt": "tcp/130-139"},
    ):
        firewall.load(server, WEB, enforce=True, **options)
        assert tcp(client, server, 139), options
        assert tcp(client, server, 139, version=6), options

    firewall.load(server, WEB, enforce=True, hosts=server.addresses.values())
    assert tcp(server, server, 139), "loopback"
    assert not tcp(server, client, 139, wait=BRIEF), "flows that the host opens are judged too"
    with client.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP) as ping:
        ping.settimeout(lab.PATIENT)
        ping.sendto(b"\x08\x00\xf7\xff\0\0\0\0", (server.addresses[4], 0))
        assert ping.recv(99)[20] == 0  # an echo reply
    with (
        client.socket(socket.AF_INET, socket.SOCK_DGRAM) as asking,
        server.socket(socket.AF_INET, socket.SOCK_DGRAM) as dhcp,
    ):
        asking.bind(("", 68))
        dhcp.bind(("", 67))
        dhcp.settimeout(lab.PATIENT)
        asking.sendto(b"renew", (server.addresses[4], 67))
        assert dhcp.recv(9) == b"renew"


def test_the_administrator_is_logged_but_not_locked_out(firewall, pair):
    client, server = pair
    firewall.load(server, WEB, interface="left", enforce=True)
    with lab.log(server, LOG_GROUP) as read:
        assert tcp(client, server, 22)
        assert logged_ports(read) == [22]
    assert not tcp(server, client, 22, wait=BRIEF), "port 22 is no way out"


def test_a_connection_from_before_the_load_is_not_cut(firewall, pair):
    client, server = pair
    with lab.connection(client, server, 443) as (near, far):
        firewall.load(server, WEB, interface="left", enforce=True)
        far.send(b"first")  # so conntrack takes the client's port for the service
        assert near.recv(9) == b"first"
        near.send(b"second")
        assert far.recv(9) == b"second"


@pytest.mark.parametrize("version", [4, 6])
def test_a_router_judges_what_it_forwards(firewall, version):
    with lab.hosts(3) as (client, router, server):
        firewall.load(router, WEB, hosts=server.addresses.values(), interface="right", enforce=True)
        assert tcp(client, server, 443, 1000, 20_000, version)
        assert not tcp(client, server, 443, 20_000, 1000, version, BRIEF)
        assert not tcp(client, server, 22, version=version, wait=BRIEF)


def test_behind_destination_nat_the_port_is_the_one_on_which_the_server_listens(firewall, pair):
    client, server = pair
    redirects = "tcp dport 8443 redirect to :443; tcp dport 80 redirect to :139"
    nat = f"table inet nat {{\nchain early {{ type nat hook prerouting priority -100; {redirects}; }}\n}}\n"
    server.run("nft", "-f", "-", text=nat)
    firewall.load(server, WEB, interface="left", enforce=True)

    def connects(asked, listening, wait):
        with ExitStack() as stack:
            near, listener = lab.sockets(stack, client, server, listening, socket.SOCK_STREAM, 4)
            listener.listen()
            near.settimeout(wait)
            return near.connect_ex((server.addresses[4], asked)) == 0

    assert connects(8443, 443, lab.PATIENT)
    assert not connects(80, 139, BRIEF)


def test_a_flood_is_counted_whole_and_logged_in_part(firewall, pair):
    client, server = pair
    firewall.load(server, WEB, interface="left")
    with lab.log(server, LOG_GROUP) as read:
        assert all(udp(client, server, 139, [9]) for _ in range(400))
        assert LOG_BURST <= len(read()) < 400
    assert firewall.packets(server, "outside") == 400
