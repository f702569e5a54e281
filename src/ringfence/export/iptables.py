"""A policy as a shell script that loads chains into iptables and ip6tables.

A file for `iptables-restore` alone would either flush the user's rules or add its jumps again on every load.
"""

from collections.abc import Iterator

from ringfence.export.netfilter import (
    CONNTRACK_COUNTERS,
    DROPPABLE,
    LOG_BURST,
    LOG_GROUP,
    LOGS_A_SECOND,
    REPORTED,
    SERVER_PORT,
)
from ringfence.export.policy import Allowance, Limits, Policy, ranges
from ringfence.export.rows import plain_title
from ringfence.export.scope import DHCP_PORTS, Network, Scope, of_family
from ringfence.export.statement import comment
from ringfence.network.meters import ICMP

_RANGES_A_MATCH = 7  # multiport takes 15 numbers, and a range is two

_SCRIPT = """
set -eu
chains="{chains}"

remove() {{
    for hook in INPUT FORWARD OUTPUT; do
        while "$1" -w -C $hook -j {name} 2>/dev/null; do "$1" -w -D $hook -j {name}; done
    done
    {{ echo '*filter'; printf ':%s - [0:0]\\n' $chains; printf -- '-X %s\\n' $chains; echo COMMIT; }} |
        "$1-restore" -w --noflush
}}

load() {{
    {{ echo '*filter'; printf ':%s - [0:0]\\n' $chains; cat; echo COMMIT; }} | "$1-restore" -w --noflush
    for hook in INPUT FORWARD OUTPUT; do
        "$1" -w -C $hook -j {name} 2>/dev/null || "$1" -w -I $hook -j {name}
    done
}}

case "${{1:-load}}" in
    load) ;;
    remove) remove iptables; remove ip6tables; exit ;;
    *) echo "usage: sh $0 [load|remove]" >&2; exit 2 ;;
esac

load iptables <<'END'
{ipv4}END

load ip6tables <<'END'
{ipv6}END
"""


def write(policy: Policy, scope: Scope, statement: list[str]) -> str:
    usage = ["Load: sh FILE", f"Review: iptables -nvL {scope.name}-outside", "Remove: sh FILE remove"]
    families = {version: _chains(policy, scope, version) for version in (4, 6)}
    rules = {
        f"ipv{version}": "".join(f"-A {chain} {rule}\n" for chain, rules in chains.items() for rule in rules)
        for version, chains in families.items()
    }
    header = comment(["Ringfence rules for iptables and ip6tables.", *statement, *usage])
    return "#!/bin/sh\n" + header + _SCRIPT.format(name=scope.name, chains=" ".join(families[4]), **rules)


def _chains(policy: Policy, scope: Scope, version: int) -> dict[str, list[str]]:
    name = scope.name
    limit = f"-m limit --limit {LOGS_A_SECOND}/second --limit-burst {LOG_BURST}"
    interfaces = [f"{side} {scope.interface} " for side in ("-i", "-o")] if scope.interface else [""]
    ends = _either_end(scope.hosts, version) if scope.hosts else [""]
    return {
        name: [
            "-i lo -j RETURN",
            "-o lo -j RETURN",
            *(f"{interface}{hosts}-g {name}-judge" for interface in interfaces for hosts in ends),
        ],
        f"{name}-judge": list(_judge(policy, scope, version)),
        f"{name}-limits": list(_allowed(policy, scope, with_limits=True)),
        f"{name}-outside": list(_outside(scope)),
        f"{name}-report": [
            f"-m connlabel --label {REPORTED} --set",
            # A flow that cannot hold the label would be logged again for each of its packets.
            f"-m connlabel ! --label {REPORTED} -j RETURN",
            f'{limit} -j LOG --log-prefix "{name}: "',
            f'{limit} -j NFLOG --nflog-prefix "{name}: " --nflog-group {LOG_GROUP}',
        ],
    }


def _judge(policy: Policy, scope: Scope, version: int) -> Iterator[str]:
    yield from (f"-p {protocol} -j RETURN" for protocol in ICMP)
    dhcp = ":".join(map(str, DHCP_PORTS[version]))
    yield f"-p udp --sport {dhcp} --dport {dhcp} -j RETURN"
    yield from (f"{hosts}-j RETURN" for hosts in _either_end(scope.exempt_hosts, version))
    yield "-m conntrack --ctstate INVALID,UNTRACKED -j RETURN"
    for transport, low, high in scope.exempt_ports:
        ports = [f"{low}:{high}" if high > low else str(low)]
        yield from (f"{match} -j RETURN" for match in _to_ports(transport, ports))
    if scope.enforce:
        droppable = f"-m connlabel --label {DROPPABLE} --set"
        yield f"-p tcp --tcp-flags SYN,ACK SYN -m conntrack --ctdir ORIGINAL {droppable}"
        yield f"! -p tcp -m conntrack ! --ctstatus CONFIRMED {droppable}"
    # Every test of a counter fails, even under "!", for a flow that began while accounting was off.
    yield f"-m connbytes --connbytes 0: --connbytes-dir both --connbytes-mode packets -g {scope.name}-limits"
    yield '-m comment --comment "packets uncounted"'
    yield from _allowed(policy, scope, with_limits=False)


def _allowed(policy: Policy, scope: Scope, with_limits: bool) -> Iterator[str]:
    """Rules that return for what is allowed, and send the rest on."""
    for allowance in policy.allowances:
        title = plain_title(policy.rules, allowance.rule)
        limits = _within(allowance.limits) if with_limits else ""
        for match in _matches(allowance):
            yield f'{match}{limits} -m comment --comment "{title}" -j RETURN'
    yield f"-g {scope.name}-outside"


def _within(limits: Limits) -> str:
    matches = ""
    for counter, limit in limits.items():
        direction, unit = CONNTRACK_COUNTERS[counter]
        matches += f" -m connbytes ! --connbytes {limit + 1}: --connbytes-dir {direction} --connbytes-mode {unit}"
    return matches


def _outside(scope: Scope) -> Iterator[str]:
    yield '-m comment --comment "packets outside"'
    yield f"-m connlabel ! --label {REPORTED} -j {scope.name}-report"
    if not scope.enforce:
        return
    if scope.admin_port:
        yield f"-p tcp --dport {scope.admin_port} -m addrtype --dst-type LOCAL -j RETURN"
        yield f"-p tcp --sport {scope.admin_port} -m addrtype --src-type LOCAL -j RETURN"
    yield f"-m connlabel --label {DROPPABLE} -j DROP"


def _matches(allowance: Allowance) -> list[str]:
    if allowance.transport:
        return _to_ports(allowance.transport, ranges(allowance.ports, ":"))
    return [f"-p {protocol}" for protocol in sorted(allowance.protocols) if protocol]  # to iptables, 0 means all


def _to_ports(transport: str, ports: list[str]) -> list[str]:
    return [
        f"-p {transport} -m conntrack --ctdir {direction.upper()} -m multiport --{side}s "
        + ",".join(ports[start : start + _RANGES_A_MATCH])
        for start in range(0, len(ports), _RANGES_A_MATCH)
        for direction, side in SERVER_PORT.items()
    ]


def _either_end(networks: tuple[Network, ...], version: int) -> list[str]:
    return [f"{end} {address} " for address in of_family(networks, version) for end in ("-s", "-d")]
