"""The ways in which a flow can be outside a policy, in the units of Snort or Suricata."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ringfence.export.policy import PORTS, Allowance, Limits, Policy
from ringfence.export.scope import DHCP_PORTS, Scope
from ringfence.network.meters import Quantity, recognise

# The most that a frame adds to a packet: an empty UDP datagram of 28 bytes is padded to 60, and tagged for a VLAN.
FRAME_OVERHEAD = 36
_SMALLEST_PACKET = 28
# Once a sequence number wraps, Snort's `stream_size` is 2**32 less the true size. So it is trusted only below this.
LARGEST_STREAM = 2**31 - 1

_PACKETS_OF: dict[Quantity, Quantity] = {"orig_bytes": "orig_packets", "reply_bytes": "reply_packets"}


@dataclass(frozen=True, eq=False)
class Breach:
    """A flow from one of `client_ports` to one of `ports` that has exceeded all of `limits`.

    `ports` has a flag for each port. With no limits, they are barred. A breach that is `spared` is never dropped.
    """

    transport: str
    client_ports: str
    ports: np.ndarray
    limits: Limits
    spared: bool


def breaches(policy: Policy, scope: Scope) -> Iterator[Breach]:
    """Ports that the same allowances reach are judged together."""
    for transport in ("tcp", "udp"):
        allowances = [allowance for allowance in policy.allowances if allowance.transport == transport]
        judged = np.ones(PORTS, bool)
        for name, low, high in scope.exempt_ports:
            if name == transport:
                judged[low : high + 1] = False
        kinds = _kinds_of_port(allowances)
        for special, client_ports, spared in _special_ports(transport, scope):
            for kind in np.flatnonzero(np.bincount(kinds[judged & special])).tolist():
                group = judged & special & (kinds == kind)
                any_port = group.argmax()
                reaching = [_in_units(each.limits, policy) for each in allowances if each.ports[any_port]]
                yield from (Breach(transport, client_ports, group, limits, spared) for limits in _beyond(reaching))


def _kinds_of_port(allowances: Sequence[Allowance]) -> np.ndarray:
    """A number for each port, which it shares with those that the same allowances reach."""
    barred = np.array([np.zeros(PORTS, bool), *(~allowance.ports for allowance in allowances)])
    starts = np.flatnonzero(np.r_[True, np.diff(barred).any(axis=0)])
    kinds = np.unique(barred[:, starts].T, axis=0, return_inverse=True)[1].ravel()
    return np.repeat(kinds, np.diff(starts, append=PORTS))


def _special_ports(transport: str, scope: Scope) -> Iterator[tuple[np.ndarray, str, bool]]:
    """Classes of server ports, each with the client ports that are judged, and whether it is never dropped."""
    numbers = np.arange(PORTS)
    rest = np.ones(PORTS, bool)
    if transport == "udp":
        for low, high in DHCP_PORTS.values():
            rest[low : high + 1] = False
            yield (low <= numbers) & (numbers <= high), f"![{low}:{high}]", False
    elif scope.enforce and scope.admin_port:
        rest[scope.admin_port] = False
        yield ~rest, "any", True
    yield rest, "any", False


def _beyond(allowed: Sequence[Limits]) -> list[Limits]:
    """The least ways to be outside all of `allowed`: a flow is, once it exceeds all the limits of any one of them.

    >>> _beyond([{"orig_bytes": 10, "reply_bytes": 99}, {"orig_bytes": 50, "reply_bytes": 20}])
    [{'orig_bytes': 50}, {'orig_bytes': 10, 'reply_bytes': 20}, {'reply_bytes': 99}]
    """
    corners: list[Limits] = [{}]
    for limits in allowed:
        # To be outside this allowance too, a flow must also exceed one of its limits.
        grown = [
            corner | {counter: max(limit, corner.get(counter, limit))}
            for corner in corners
            for counter, limit in limits.items()
        ]
        corners = []
        for new in grown:
            if not any(_implies(new, old) for old in corners):
                corners = [*(old for old in corners if not _implies(old, new)), new]
    return corners


def _implies(one: Limits, other: Limits) -> bool:
    return all(one.get(counter, -1) >= limit for counter, limit in other.items())


def _in_units(limits: Limits, policy: Policy) -> Limits:
    """Limits that the engine's own counters exceed only if the rules' limits are exceeded."""
    if policy.target == "snort":
        return {counter: limit for counter, limit in limits.items() if limit < LARGEST_STREAM - 1}

    converted = dict(limits)
    meter = recognise(policy.rules.schema.names)
    is_own_count = meter is not None and meter.name == "suricata"
    for size, count in _PACKETS_OF.items():
        if size in limits and not is_own_count:
            most_packets = limits[size] // _SMALLEST_PACKET
            converted[size] += FRAME_OVERHEAD * min(most_packets, limits.get(count, most_packets))
    # Suricata counts packets in 32 bits, and bytes in 64.
    largest = {counter: 2**63 - 1 if counter in _PACKETS_OF else 2**32 - 1 for counter in converted}
    return {counter: limit for counter, limit in converted.items() if limit < largest[counter]}
