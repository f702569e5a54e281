"""A policy as an nftables table."""

from collections.abc import Iterable, Iterator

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

_HOOKS = {"input": ("iifname",), "forward": ("iifname", "oifname"), "output": ("oifname",)}


def write(policy: Policy, scope: Scope, statement: list[str]) -> str:
    table = f"table inet {scope.name}"
    usage = ["Load: nft -f FILE", f"Review: nft list counters {table}", f"Remove: nft delete {table}"]
    limit = f"limit rate {LOGS_A_SECOND}/second burst {LOG_BURST} packets"
    chains = {
        "report": [
            f"ct label set {REPORTED}",
            # A flow that cannot hold the label would be logged again for each of its packets.
            f"ct label & {REPORTED} != {REPORTED} return",
            "counter name flows_outside",
            f'{limit} log prefix "{scope.name}: "',
            f'{limit} log prefix "{scope.name}: " group {LOG_GROUP}',
        ],
        "outside": _outside(scope),
        "judge": _judge(policy, scope),
        **{hook: _hook(hook, scope) for hook in _HOOKS},
    }
    counters = ("flows_outside", "packets_outside", "packets_untracked", "packets_uncounted")
    return (
        comment(["Ringfence rules for nftables.", *statement, *usage])
        # Declaring the table lets it be deleted on the first load too. The whole file is one transaction.
        + f"\n{table}\ndelete {table}\n\n{table} {{\n"
        + "".join(f"\tcounter {name} {{}}\n" for name in counters)
        + "".join(f"\n\tchain {name} {{\n{_indented(rules)}\t}}\n" for name, rules in chains.items())
        + "}\n"
    )


def _hook(hook: str, scope: Scope) -> Iterator[str]:
    yield f"type filter hook {hook} priority filter - 1; policy accept;"
    if hook != "forward":
        yield f'{_HOOKS[hook][0]} "lo" return'
    interfaces = [f'{side} "{scope.interface}" ' for side in _HOOKS[hook]] if scope.interface else [""]
    for interface in interfaces:
        for hosts in _either_end(scope.hosts) or [""]:
            yield f"{interface}{hosts}goto judge"


def _judge(policy: Policy, scope: Scope) -> Iterator[str]:
    yield f"meta l4proto {_set(ICMP)} return"
    for version, ports in DHCP_PORTS.items():
        yield f"meta nfproto ipv{version} udp sport {_set(ports)} udp dport {_set(ports)} return"
    yield from (f"{hosts}return" for hosts in _either_end(scope.exempt_hosts))
    yield "ct state invalid,untracked counter name packets_untracked return"
    for transport, low, high in scope.exempt_ports:
        yield from (f"{match} return" for match in _to_ports(transport, [f"{low}-{high}" if high > low else low]))
    if scope.enforce:
        yield f"ct direction original tcp flags & (syn | ack) == syn ct label set {DROPPABLE}"
        yield f"meta l4proto != tcp ct status & confirmed == 0 ct label set {DROPPABLE}"
    yield "ct packets 0 counter name packets_uncounted"
    for allowance in policy.allowances:
        title = plain_title(policy.rules, allowance.rule)
        limits = _within(allowance.limits)
        yield from (f'{match}{limits} return comment "{title}"' for match in _matches(allowance))
    yield "goto outside"


def _within(limits: Limits) -> str:
    matches = ""
    for counter, limit in limits.items():
        direction, unit = CONNTRACK_COUNTERS[counter]
        matches += f" ct {direction} {unit} <= {limit}"
    return matches


def _outside(scope: Scope) -> Iterator[str]:
    yield "counter name packets_outside"
    yield f"ct label & {REPORTED} != {REPORTED} jump report"
    if not scope.enforce:
        return
    if scope.admin_port:
        yield f"tcp dport {scope.admin_port} fib daddr type local return"
        yield f"tcp sport {scope.admin_port} fib saddr type local return"
    yield f"ct label {DROPPABLE} drop"


def _matches(allowance: Allowance) -> list[str]:
    if allowance.transport:
        return _to_ports(allowance.transport, ranges(allowance.ports, "-"))
    return [f"meta l4proto {_set(sorted(allowance.protocols))}"]


def _to_ports(transport: str, ports: Iterable[object]) -> list[str]:
    # `ct original proto-dst` would take one rule, but nft 1.0 lists a set of those in a form that it cannot load again.
    return [f"ct direction {direction} {transport} {side} {_set(ports)}" for direction, side in SERVER_PORT.items()]


def _either_end(networks: tuple[Network, ...]) -> list[str]:
    return [
        f"{family} {end} {address} "
        for version, family in ((4, "ip"), (6, "ip6"))
        for address in of_family(networks, version)
        for end in ("saddr", "daddr")
    ]


def _set(members: Iterable[object]) -> str:
    return f"{{ {', '.join(map(str, members))} }}"


def _indented(rules: Iterable[str]) -> str:
    return "".join(f"\t\t{rule}\n" for rule in rules)
