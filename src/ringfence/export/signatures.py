"""A policy as signatures for Snort 3 or Suricata 8.

A `pass` rule would silence the user's other signatures. So these match the complement of what is allowed.
"""

from collections.abc import Iterator
from typing import NamedTuple
from zlib import crc32

from ringfence._support.arguments import argument
from ringfence.errors import InputError
from ringfence.export.breaches import LARGEST_STREAM, Breach, breaches
from ringfence.export.headers import address_list, port_lists
from ringfence.export.policy import OTHER_PROTOCOLS, Policy
from ringfence.export.scope import DEFAULT_NAME, EVERYWHERE, LOOPBACK, Scope
from ringfence.export.sight import UDP_SECONDS
from ringfence.export.statement import comment

FIRST_SID, MOST_SIGNATURES = 1_970_000, 30_000  # within the million that is set aside for local rules
# Exports with a name of their own get one of these blocks of SIDs, which all stay below 2**31.
_FIRST_NAMED_SID, _NAMED_BLOCKS = 1_000_000_000, 30_000
_LONGEST_LINE = 8190  # Suricata reads a line into 8,192 bytes

_IPV6_FRAGMENT = 44  # A fragment has this for its protocol. The whole packet is judged once it is put together.
_OPENING = "flags:S,CEPU"  # Linux accepts a SYN whatever these other flags are.

_ENGINES = {"snort": "Snort 3", "suricata": "Suricata 8"}
_DROP = {"snort": "block", "suricata": "drop"}
_EXCEEDS = {
    "snort": {
        "orig_bytes": f"stream_size:{{}}<>{LARGEST_STREAM},to_server",
        "reply_bytes": f"stream_size:{{}}<>{LARGEST_STREAM},to_client",
    },
    "suricata": {
        "orig_packets": "flow.pkts:toserver,>{}",
        "reply_packets": "flow.pkts:toclient,>{}",
        "orig_bytes": "flow.bytes:toserver,>{}",
        "reply_bytes": "flow.bytes:toclient,>{}",
    },
}
_ADVICE = {
    "snort": "Ringfence's tests parse and interpret such signatures, but have not run them in Snort. Try `snort -T`.",
    "suricata": (
        "In line, Suricata's own defaults drop connections that it meets midway and packets that it finds malformed, "
        "whatever these rules allow. To stop that, set `exception-policy: ignore` and `stream.drop-invalid: no`."
    ),
}


class _Signature(NamedTuple):
    header: str
    message: str
    options: list[str]


def write(policy: Policy, scope: Scope, statement: list[str]) -> str:
    signatures = list(_Signatures(policy, scope))
    if len(signatures) > MOST_SIGNATURES:
        raise InputError(
            f"These rules take over {MOST_SIGNATURES:,} signatures. Fit fewer rules, with {argument('max_rules')}."
        )
    first = first_sid(scope.name)
    lines = [
        f'{header} (msg:"{scope.name.upper()} {message}"; {"; ".join(options)}; sid:{sid}; rev:1;)\n'
        for sid, (header, message, options) in enumerate(signatures, first)
    ]
    if any(len(line) > _LONGEST_LINE for line in lines):
        raise InputError(
            f"So many addresses do not fit in a signature. Give {argument('hosts')} and {argument('exempt')} fewer "
            f"and wider networks, or export the hosts in groups, each with its own {argument('table')}."
        )
    sids = f"The SIDs start at {first}. To load another export beside this one, give it its own {argument('table')}."
    title = f"Ringfence rules for {_ENGINES[policy.target]}."
    return comment([title, *statement, sids, _ADVICE[policy.target]]) + "\n" + "".join(lines)


def first_sid(name: str) -> int:
    """The start of the block of SIDs for the export of this name."""
    if name == DEFAULT_NAME:
        return FIRST_SID
    return _FIRST_NAMED_SID + MOST_SIGNATURES * (crc32(name.encode()) % _NAMED_BLOCKS)


class _Signatures:
    """Flowbits say that a flow was seen `opened`, that it had its `alert` or `drop`, and that its port is `barred`."""

    def __init__(self, policy: Policy, scope: Scope) -> None:
        self.policy = policy
        self.scope = scope
        self.action = _DROP[policy.target] if scope.enforce else "alert"
        holes = (*LOOPBACK, *scope.exempt_hosts)
        anyone = address_list(EVERYWHERE, holes)
        self.hosts = address_list(scope.hosts or EVERYWHERE, holes)
        self.strangers = address_list(EVERYWHERE, (*holes, *scope.hosts))
        self.ends = list(dict.fromkeys([(anyone, self.hosts), (self.hosts, anyone)]))

    def __iter__(self) -> Iterator[_Signature]:
        judging = [signature for breach in breaches(self.policy, self.scope) for signature in self._in_scope(breach)]
        yield from judging
        yield from self._other_protocols()

        options = {option for signature in judging for option in signature.options}
        quiet = "flowbits:noalert"
        if self._bit("isset", "opened") in options:
            opening = ["flow:to_server", _OPENING, self._bit("set", "opened"), quiet]
            yield _Signature("alert tcp any any -> any any", "connection opened", opening)
        # Snort's "block" stops the whole flow, but Suricata's "drop" stops one packet.
        if self._bit("set", "drop") in options:
            yield _Signature("drop ip any any -> any any", "flow already reported", [self._bit("isset", "drop"), quiet])
        if self._bit("set", "barred") in options:
            unanswered = ["flow:to_server,not_established", self._bit("isset", "barred"), quiet]
            yield _Signature("drop udp any any -> any any", "port already reported", unanswered)

    def _in_scope(self, breach: Breach) -> Iterator[_Signature]:
        for client, server in self.ends:
            if not breach.spared:
                yield from self._report(self.action, breach, client, server)
            elif server == self.hosts:
                yield from self._report("alert", breach, client, server)
            elif self.strangers:  # Only logins to the hosts are spared.
                yield from self._report(self.action, breach, client, self.strangers)

    def _report(self, action: str, breach: Breach, client: str | None, server: str | None) -> Iterator[_Signature]:
        exceeded = " and ".join(f"{counter} over {limit}" for counter, limit in breach.limits.items())
        message = f"{breach.transport} {exceeded or 'port not allowed'}"
        ways = list(self._over_limits(action, breach) if breach.limits else self._to_barred_port(action, breach))
        for ports in port_lists(breach.ports):
            ends = f"{client} {breach.client_ports}", f"{server} {ports}"
            for direction, options in ways:
                source, destination = ends if direction == "to_server" else ends[::-1]
                yield _Signature(f"{action} {breach.transport} {source} -> {destination}", message, options)

    def _to_barred_port(self, action: str, breach: Breach) -> Iterator[tuple[str, list[str]]]:
        """Of a flow that it meets midway, the engine may take the client's port for the server's."""
        if breach.transport == "tcp":
            yield "to_server", ["flow:to_server", _OPENING, *self._once(action)]
        else:
            # Nothing answers datagrams that are dropped. So a flow with an answer was met midway, and may go on.
            bit = "barred" if action == "drop" else action
            yield "to_server", ["flow:to_server,not_established", *self._once(bit)]

    def _over_limits(self, action: str, breach: Breach) -> Iterator[tuple[str, list[str]]]:
        target = self.policy.target
        tests = [_EXCEEDS[target][counter].format(limit) for counter, limit in breach.limits.items()]
        tests.append(self._bit("isset", "opened") if breach.transport == "tcp" else f"flow.age:<{UDP_SECONDS}")
        # Snort's sizes come from the sequence numbers of a finished handshake.
        state = ",established" if target == "snort" else ""
        # A counter can only pass its limit on a packet in its own direction.
        for direction, side in (("to_server", "orig"), ("to_client", "reply")):
            if any(counter.startswith(side) for counter in breach.limits):
                yield direction, [f"flow:{direction}{state}", *tests, *self._once(action)]

    def _other_protocols(self) -> Iterator[_Signature]:
        barred = OTHER_PROTOCOLS.difference([_IPV6_FRAGMENT], *(each.protocols for each in self.policy.allowances))
        if not barred:
            return
        options = [f"ip_proto:!{number}" for number in range(256) if number not in barred]
        # Suricata keeps no flow for most protocols, and Snort has no threshold in a rule.
        if self.policy.target == "suricata":
            options.append("threshold:type limit,track by_src,count 1,seconds 60")
        else:
            options += self._once(self.action)
        for client, server in self.ends:
            yield _Signature(f"{self.action} ip {client} any -> {server} any", "protocol not allowed", options)

    def _once(self, bit: str) -> list[str]:
        return [self._bit("isnotset", bit), self._bit("set", bit)]

    def _bit(self, verb: str, bit: str) -> str:
        return f"flowbits:{verb},{self.scope.name}.{bit}"
