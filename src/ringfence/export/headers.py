"""The lists of addresses and ports in a signature's header, in forms that Snort and Suricata load."""

from collections.abc import Iterable, Sequence
from ipaddress import collapse_addresses
from typing import Any

import numpy as np

from ringfence.export.policy import ranges
from ringfence.export.scope import Network

# Suricata reads at most 1,024 characters of ports, and a range with its comma takes up to 12.
_RANGES_A_LIST = 80


def address_list(networks: Sequence[Network], holes: Sequence[Network] = ()) -> str | None:
    """The addresses of `networks` that are in none of `holes`, or None if there are none.

    >>> from ipaddress import ip_network
    >>> address_list([ip_network("192.0.2.0/24")], [ip_network("192.0.2.1"), ip_network("10.0.0.0/8")])
    '[192.0.2.0/24,!192.0.2.1]'
    """
    members = []
    for version in (4, 6):
        own_holes = _merged(holes, version)
        for network in _merged(networks, version):
            if not any(network.subnet_of(hole) for hole in own_holes):
                members.append(_spelled(network))
                members += [f"!{_spelled(hole)}" for hole in own_holes if hole.subnet_of(network)]
    return _list(members) if members else None


def port_lists(ports: np.ndarray) -> list[str]:
    """The ports whose flag is set, in as many lists as they take."""
    if ports.all():
        return ["any"]
    members = ranges(ports, ":")
    return [_list(members[start : start + _RANGES_A_LIST]) for start in range(0, len(members), _RANGES_A_LIST)]


def _merged(networks: Sequence[Any], version: int) -> list[Any]:
    """One family's networks without overlaps. All addresses are given as two halves, as Suricata refuses a /0."""
    merged = list(collapse_addresses(network for network in networks if network.version == version))
    return list(merged[0].subnets()) if merged and merged[0].prefixlen == 0 else merged


def _spelled(network: Network) -> str:
    """An IPv6 address is written in full: not every parser of rules reads the short form."""
    return network.exploded.removesuffix(f"/{network.max_prefixlen}")


def _list(members: Iterable[str]) -> str:
    return f"[{','.join(members)}]"
