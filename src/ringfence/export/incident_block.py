"""One incident as a rule that blocks its flows: those that its sources open, to its destinations and ports."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address
from itertools import batched, product

from ringfence._support.arguments import argument
from ringfence.errors import InputError
from ringfence.export.incident import heading
from ringfence.network.meters import ICMP, TCP, UDP, protocol_number
from ringfence.rules.incidents import Block, Incident

_TRANSPORTS = {TCP: "tcp", UDP: "udp"}
_ADDRESSES_A_LINE = 20  # Suricata refuses a long list.
# Signatures get their SIDs from this range, which lies far from those of published rule sets.
_FIRST_SID = 1_500_000_000
_SIDS = 500_000_000


@dataclass(frozen=True)
class _Match:
    """Flows of one IP `version`. No addresses stand for any, and so does no protocol or port."""

    version: int
    sources: tuple[str, ...]
    destinations: tuple[str, ...]
    protocol: int | None
    port: int | None


def write(incident: Incident, target: str, enforce: bool = False) -> str:
    """The rule drops what it matches, unless it would have hit the baseline: that takes `enforce`."""
    if incident.block is None:
        raise InputError(
            f"Incident {incident.incident} is told by {incident.signature}, which {target} cannot test when a flow "
            "opens. A rule on less would cut other traffic. Export it to sql or sigma."
        )
    matches = list(_matches(incident.block))
    drops = enforce or incident.baseline_rows == 0
    effect = (
        "It drops these flows, at any time." if drops else f"So it only counts; {argument('enforce')} makes it drop."
    )
    # The name follows from the flows, so that incidents of different days do not replace each other.
    key = zlib.crc32(repr(incident.block).encode())
    name = f"ringfence_{key:08x}"
    if target == "nftables":
        usage, rules = _nftables(matches, name, drops)
    elif target == "iptables":
        usage, rules = _iptables(matches, name, drops)
    else:
        usage = []
        rules = _signatures(matches, key, drops, incident.incident)
    comments = [f"# {line}" for line in [*heading(incident), effect, *usage]]
    return "\n".join([*comments, *rules, ""])


def _matches(block: Block) -> Iterator[_Match]:
    sources, destinations = (list(map(_address, texts)) for texts in (block.sources, block.destinations))
    found = False
    for version in 4, 6:
        ends = [[str(address) for address in side if address.version == version] for side in (sources, destinations)]
        if (sources and not ends[0]) or (destinations and not ends[1]):
            continue
        from_lists, to_lists = (list(batched(side, _ADDRESSES_A_LINE, strict=False)) or [()] for side in ends)
        services = _services(block, version)
        for some_sources, some_destinations, (protocol, port) in product(from_lists, to_lists, services):
            found = True
            yield _Match(version, some_sources, some_destinations, protocol, port)
    if not found:
        raise InputError("No IP flow can match this incident, so there is nothing to block.")


def _services(block: Block, version: int) -> list[tuple[int | None, int | None]]:
    if not block.ports and not block.names_protocol:
        return [(None, None)]
    protocols = {protocol_number(name) for name in block.protocols} if block.protocols else {TCP, UDP}
    if None in protocols or any(not 0 <= port <= 65535 for port in block.ports):
        raise InputError(f"A firewall cannot name this service: {', '.join(map(str, block.protocols + block.ports))}.")
    services: list[tuple[int | None, int | None]] = []
    for protocol in sorted(filter(None, protocols)):
        if protocol in _TRANSPORTS:
            services += [(protocol, port) for port in block.ports or [None]]
        elif block.sources:  # Other protocols have no ports, whatever a meter writes in that column.
            icmp = ICMP[0] if version == 4 else ICMP[1]
            services.append((icmp if protocol in ICMP else protocol, None))
        else:
            raise InputError(
                "This incident has flows without ports, such as ICMP, and names no source. A rule would cut all of "
                "that protocol, which a network needs. Export it to sql or sigma."
            )
    return list(dict.fromkeys(services))


def _address(text: str) -> IPv4Address | IPv6Address:
    try:
        if "%" not in text:  # A zone may hold any text.
            return ip_address(text)
    except ValueError:
        pass
    raise InputError(f"A firewall needs IP addresses, and this incident has {text!r}. Export it to sql or sigma.")


def _nftables(matches: list[_Match], name: str, drops: bool) -> tuple[list[str], list[str]]:
    table = f"table inet {name}"
    lines = [table, f"delete {table}", f"{table} {{", "\tchain incident {"]
    for match in matches:
        family = "ip" if match.version == 4 else "ip6"
        tests = [f"meta nfproto ipv{match.version}"]
        for side, addresses in ("saddr", match.sources), ("daddr", match.destinations):
            if addresses:
                tests.append(f"{family} {side} {{ {', '.join(addresses)} }}")
        if match.port is not None:
            tests.append(f"{_TRANSPORTS[match.protocol or TCP]} dport {match.port}")
        elif match.protocol:
            tests.append(f"meta l4proto {match.protocol}")
        lines.append(f"\t\t{' '.join(tests)} counter{' drop' if drops else ''}")
    lines.append("\t}")
    for hook, side in ("input", "iifname"), ("forward", "iifname"), ("output", "oifname"):
        lines += [f"\tchain {hook} {{", f"\t\ttype filter hook {hook} priority filter - 1; policy accept;"]
        # Replies pass, so that flows which others open to these hosts go on.
        lines += [f'\t\t{side} != "lo" ct direction original jump incident', "\t}"]
    return ["Load: nft -f FILE", f"Review: nft list {table}", f"Remove: nft delete {table}"], [*lines, "}"]


def _iptables(matches: list[_Match], name: str, drops: bool) -> tuple[list[str], list[str]]:
    """A shell script, as iptables and ip6tables each take their own rules."""
    lines = ["set -e"]
    for version in sorted({match.version for match in matches}):
        tool = "iptables -w" if version == 4 else "ip6tables -w"
        hooks = {"INPUT": "! -i lo", "FORWARD": "! -i lo", "OUTPUT": "! -o lo"}
        jumps = [f"{hook} {outer} -m conntrack --ctdir ORIGINAL -j {name}" for hook, outer in hooks.items()]
        lines += [f"{tool} -D {jump} 2>/dev/null || true" for jump in jumps]
        lines += [f"{tool} -F {name} 2>/dev/null && {tool} -X {name}", 'if [ "$1" != remove ]; then']
        lines.append(f"  {tool} -N {name}")
        lines += [f"  {tool} -A {name}{_iptables_tests(match, drops)}" for match in matches if match.version == version]
        lines += [*(f"  {tool} -I {jump}" for jump in jumps), "fi"]
    return ["Load: sh FILE", f"Review: iptables -nvL {name}", "Remove: sh FILE remove"], lines


def _iptables_tests(match: _Match, drops: bool) -> str:
    options = {
        "-s": ",".join(match.sources),
        "-d": ",".join(match.destinations),
        "-p": _TRANSPORTS.get(match.protocol or 0, match.protocol),
        "--dport": None if match.port is None else str(match.port),
        "-j": "DROP" if drops else "RETURN",
    }
    return "".join(f" {option} {value}" for option, value in options.items() if value)


def _signatures(matches: list[_Match], key: int, drops: bool, number: int) -> list[str]:
    lines = []
    for match in matches:
        sources, destinations = (
            f"[{','.join(side)}]" if side else "any" for side in (match.sources, match.destinations)
        )
        transport = _TRANSPORTS.get(match.protocol or 0, "ip")
        options = f'msg:"Ringfence incident {number}"; flow:to_server;'
        if match.protocol and transport == "ip":
            options += f" ip_proto:{match.protocol};"
        port = "any" if match.port is None else match.port
        lines.append(f"{transport} {sources} any -> {destinations} {port} ({options}")
    first_sid = _FIRST_SID + key % _SIDS
    action = "drop" if drops else "alert"
    return [f"{action} {line} sid:{first_sid + at}; rev:1;)" for at, line in enumerate(dict.fromkeys(lines))]
