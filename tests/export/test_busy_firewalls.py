"""The firewall exports on a host that had connections, and rules of its own, before they were loaded."""

import socket
from contextlib import ExitStack, suppress
from dataclasses import replace

import pytest

from ringfence import RuleSet
from ringfence.data.schema import Schema
from ringfence.export.netfilter import LOG_GROUP
from tests.export import lab
from tests.export.firewalls import WEB, logged_ports
from tests.export.lab import BRIEF, tcp, udp
from tests.export.strategies import flow_rules

pytestmark = pytest.mark.parametrize("version", [4, 6])

ENFORCING = {"interface": "left", "enforce": True}
DNS = flow_rules({}, {"protocol": {"udp"}, "dst_port": {53}, "orig_packets": (1, 50)})


def start_conntrack(host):
    """As ufw and Docker do: with no counters and no labels."""
    set_accounting(host, 0)
    for tool in ("iptables", "ip6tables"):
        host.run(tool, "-A", "INPUT", "-m", "conntrack", "--ctstate", "RELATED,ESTABLISHED", "-j", "ACCEPT")


def set_accounting(host, value):
    host.run("sh", "-c", f"echo {value} > /proc/sys/net/netfilter/nf_conntrack_acct")


def talk(first, second):
    """Three times there and back. A lost packet raises an error."""
    for _ in range(3):
        lab.send(first, second, 50)
        lab.send(second, first, 50)


def datagram_pair(stack, client, server, port, version):
    near, far = lab.sockets(stack, client, server, port, socket.SOCK_DGRAM, version)
    for end, other in ((near, far), (far, near)):
        end.connect(other.getsockname())
        end.settimeout(lab.PATIENT)
    return near, far


def test_allowed_connections_that_conntrack_already_knew_go_on(firewall, pair, version):
    start_conntrack(pair[1])
    with lab.connection(*pair, 443, version) as ends, lab.log(pair[1], LOG_GROUP) as read:
        firewall.load(pair[1], WEB, **ENFORCING)
        talk(*ends)
        assert read() == []
        assert firewall.packets(pair[1], "outside") == 0
    assert tcp(*pair, 443, version=version)
    assert not tcp(*pair, 443, up=20_000, version=version, wait=BRIEF)
    assert not tcp(*pair, 139, version=version, wait=BRIEF)


def test_a_connection_that_conntrack_knew_the_wrong_way_round_goes_on(firewall, pair, version):
    with lab.connection(*pair, 443, version) as (near, far):
        start_conntrack(pair[1])
        talk(far, near)
        firewall.load(pair[1], WEB, **ENFORCING)
        talk(near, far)


def test_an_older_barred_connection_is_counted_but_not_cut_or_logged_over_and_over(firewall, pair, version):
    start_conntrack(pair[1])
    with lab.connection(*pair, 139, version) as ends, lab.log(pair[1], LOG_GROUP) as read:
        firewall.load(pair[1], WEB, **ENFORCING)
        talk(*ends)
        assert len(read()) <= 1
        assert firewall.packets(pair[1], "outside") >= 6


def test_with_accounting_off_ports_are_judged_and_sizes_are_not(firewall, pair, version):
    firewall.load(pair[1], WEB, **ENFORCING)
    assert tcp(*pair, 443, version=version)
    assert firewall.packets(pair[1], "uncounted") == 0
    set_accounting(pair[1], 0)
    assert tcp(*pair, 443, up=20_000, version=version)
    assert udp(*pair, 53, version=version)
    assert not tcp(*pair, 139, version=version, wait=BRIEF)
    assert firewall.packets(pair[1], "uncounted") > 0


def test_datagrams_met_the_wrong_way_round_while_logging_are_not_cut_later(firewall, pair, version):
    with ExitStack() as stack:
        near, far = datagram_pair(stack, *pair, 53, version)
        firewall.load(pair[1], DNS, interface="left")
        talk(far, near)
        firewall.load(pair[1], DNS, **ENFORCING)
        talk(far, near)


def test_a_server_that_speaks_first_over_udp_is_heard_once_its_client_has_spoken(firewall, pair, version):
    with ExitStack() as stack:
        near, far = datagram_pair(stack, *pair, 53, version)
        firewall.load(pair[1], DNS, **ENFORCING)
        with suppress(PermissionError):
            far.send(b"early")
        assert not list(lab.drain(near))
        near.settimeout(lab.PATIENT)
        talk(near, far)


def test_a_flow_is_still_limited_after_the_rules_are_loaded_again(firewall, pair, version):
    firewall.load(pair[1], WEB, **ENFORCING)
    with lab.connection(*pair, 443, version) as (near, far):
        firewall.load(pair[1], WEB, **ENFORCING)
        far.settimeout(BRIEF)
        with pytest.raises(TimeoutError):
            lab.send(near, far, 20_000)


def test_names_and_values_from_a_file_stay_text(firewall, pair, version, tmp_path):
    trace = tmp_path / "trace"
    text = f"\" accept\nEND\ntouch {trace}\n$(touch {trace}) `touch {trace}` \\ '; flush ruleset # {'金' * 200}"
    # Spaces, dots and line breaks do not keep a column from being recognised.
    column = "dst\n\n port."
    plain = flow_rules({}, {"dst_port": {443}, "protocol": {"tcp", text}})
    port, *other_features = plain.schema.features
    on_port, on_protocol = plain.rules[0].conditions
    rule = replace(plain.rules[0], conditions=(replace(on_port, feature=column), on_protocol), name=text)
    rules = RuleSet(Schema((replace(port, name=column), *other_features)), [], [rule])

    with lab.log(pair[1], LOG_GROUP) as read:
        firewall.load(pair[1], rules, **ENFORCING)
        assert tcp(*pair, 443, version=version)
        assert not tcp(*pair, 139, version=version, wait=BRIEF)
        assert logged_ports(read) == [139]
    assert not trace.exists()
