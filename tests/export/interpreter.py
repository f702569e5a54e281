"""A strict reader of the part of Snort 3's language that the export writes. Anything else is an error.

Snort is in none of the package sources that CI has, so this follows its manual and its source.
"""

import re
from dataclasses import dataclass, field
from functools import cache
from ipaddress import ip_address, ip_network

PROTOCOLS = {"tcp": 6, "udp": 17}
_RULE = re.compile(r"(alert|block) (tcp|udp|ip) (\S+) (\S+) -> (\S+) (\S+) \(((?:[^;]+; ?)+)\)")


@dataclass
class Flow:
    protocol: int
    client: tuple
    server: tuple
    first_number: int = 1000  # of TCP's sequence, in both directions
    saw_syn: bool = True
    bits: set = field(default_factory=set)
    blocked: bool = False
    # By direction: packets, and bytes of TCP's sequence space.
    packets: dict = field(default_factory=lambda: {"server": 0, "client": 0})
    stream: dict = field(default_factory=lambda: {"server": 0, "client": 0})

    def stream_size(self, to):
        """As in ips_stream_size.cc, which takes the distance between the two numbers even after a wrap."""
        return abs((self.first_number + self.stream[to]) % 2**32 - self.first_number)


class Snort:
    def __init__(self, text):
        self.rules = [_parse(line) for line in text.splitlines() if line and not line.startswith("#")]
        assert len({rule["sid"] for rule in self.rules}) == len(self.rules)

    def packet(self, flow, to, payload):
        """Pass a packet to the "server" or the "client". Gives its alerts, and whether it is dropped."""
        flow.packets[to] += 1
        flow.stream[to] += payload + (flow.packets[to] == 1)  # SYN takes a number
        ends = (*flow.client, *flow.server) if to == "server" else (*flow.server, *flow.client)
        alerts = []
        for rule in self.rules:
            header = zip(rule["ends"], ends, strict=True)
            if all(test(flow, to) for test in rule["tests"]) and all(matches(end) for matches, end in header):
                flow.bits |= rule["sets"]
                alerts += [] if rule["quiet"] else [rule["msg"]]
                flow.blocked |= rule["action"] == "block"
        return alerts, flow.blocked


def _parse(line):
    action, protocol, source, source_ports, destination, ports, options = _RULE.fullmatch(line).groups()
    assert protocol != "ip" or source_ports == ports == "any"
    rule = {"action": action, "sets": set(), "quiet": False}
    rule["ends"] = _addresses(source), _ports(source_ports), _addresses(destination), _ports(ports)
    rule["tests"] = [lambda flow, to: protocol == "ip" or flow.protocol == PROTOCOLS[protocol]]
    for option in options.rstrip(";").split("; "):
        _option(option, protocol, rule)
    return rule


def _option(option, protocol, rule):
    def written(pattern, allowed=True):
        return allowed and re.fullmatch(pattern, option)

    test = rule["tests"].append
    if found := written(r'msg:"([\w ]+)"|sid:([0-9]{7,10})'):
        rule[option[:3]] = found[found.lastindex]
    elif found := written(r"flow:to_(server|client)(?:,(established|not_established))?", protocol != "ip"):
        test(lambda flow, to: to == found[1])
        test(lambda flow, to: not found[2] or all(flow.packets.values()) == (found[2] == "established"))
    elif written(r"flags:S,CEPU", protocol == "tcp"):
        test(lambda flow, to: flow.saw_syn and sum(flow.packets.values()) == 1)
    elif found := written(r"ip_proto:!([0-9]{1,3})", protocol == "ip"):
        test(lambda flow, to: flow.protocol != int(found[1]))
    elif found := written(r"flowbits:(isset|isnotset),([\w.]+)"):
        test(lambda flow, to: (found[2] in flow.bits) == (found[1] == "isset"))
    elif found := written(r"flowbits:set,([\w.]+)"):
        rule["sets"].add(found[1])
    elif found := written(r"stream_size:([0-9]+)<>([0-9]+),to_(server|client)", protocol == "tcp"):
        assert int(found[1]) < int(found[2]) < 2**31
        test(lambda flow, to: int(found[1]) < flow.stream_size(found[3]) < int(found[2]))
    elif written(r"flowbits:noalert"):
        rule["quiet"] = True
    else:
        assert written(r"rev:1"), option


@cache
def _addresses(text):
    if text == "any":
        return lambda address: True
    members = re.fullmatch(r"\[([^][]+)]", text)[1].split(",")
    networks = [ip_network(member) for member in members if not member.startswith("!")]
    holes = [ip_network(member[1:]) for member in members if member.startswith("!")]
    # Snort refuses a negated range that is as wide as one that is not negated.
    assert not any(
        hole.version == network.version and network.subnet_of(hole) for hole in holes for network in networks
    )

    def within(address, group):
        return any(ip_address(address) in network for network in group)

    return lambda address: within(address, networks) and not within(address, holes)


@cache
def _ports(text):
    if text == "any":
        return lambda port: True
    negated, members = re.fullmatch(r"(!?)\[([^][!]+)]", text).groups()
    spans = [(int(member.partition(":")[0]), int(member.rpartition(":")[2])) for member in members.split(",")]
    assert all(0 <= low <= high <= 65535 for low, high in spans)
    return lambda port: any(low <= port <= high for low, high in spans) != bool(negated)
