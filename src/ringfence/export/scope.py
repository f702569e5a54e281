"""Which traffic a packet filter judges, and whether it may drop any. What a user typed is parsed, never copied."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_interface, ip_network
from typing import Any

from ringfence._support.arguments import argument
from ringfence.errors import InputError

Network = IPv4Network | IPv6Network

DEFAULT_NAME = "ringfence"
EVERYWHERE = (ip_network("0.0.0.0/0"), ip_network("::/0"))
LOOPBACK = (ip_network("127.0.0.0/8"), ip_network("::1"))
# Per address family: DHCP runs from one of these ports to the other. A short capture holds no renewal of a lease.
DHCP_PORTS = {4: (67, 68), 6: (546, 547)}


@dataclass(frozen=True)
class Scope:
    """Flows of `hosts` on `interface` are judged, or all flows if there are neither, but for those that are exempt.

    Flows to TCP port `admin_port` of the protected machine are reported like any other, and never dropped.
    """

    hosts: tuple[Network, ...]
    interface: str | None
    exempt_hosts: tuple[Network, ...]
    exempt_ports: tuple[tuple[str, int, int], ...]
    admin_port: int
    enforce: bool
    name: str

    @classmethod
    def parse(
        cls,
        hosts: str | Iterable[str] = (),
        interface: str | None = None,
        exempt: str | Iterable[str] = (),
        admin_port: int = 22,
        enforce: bool = False,
        table: str | None = None,
    ) -> Scope:
        networks = tuple(_network(text, "hosts") for text in _items(hosts))
        if interface is not None and not re.fullmatch(r"\w[\w.-]{0,14}", interface, re.ASCII):
            raise InputError(f"{argument('interface')} must be one interface's name, such as eth0, not {interface!r}.")
        if interface == "lo":
            raise InputError(f"Loopback traffic is never judged. Give {argument('interface')} another interface.")
        if table is not None and not re.fullmatch(r"\w{1,10}", table, re.ASCII):
            raise InputError(
                f"For a filter, {argument('table')} must be at most 10 letters, digits or underscores, not {table!r}."
            )
        if not isinstance(admin_port, int) or not 0 <= admin_port <= 65535:
            raise InputError(f"{argument('admin_port')} must be a port, or 0 for none, not {admin_port!r}.")
        if enforce and not networks and not interface:
            raise InputError(
                f"{argument('enforce')} drops whatever the rules do not allow, so it needs a scope. Name the machines "
                f"whose traffic was learned with {argument('hosts')} or, for a firewall, their interface with "
                f"{argument('interface')}."
            )
        exemptions = _items(exempt)
        services = [text for text in exemptions if text.lower().startswith(("tcp", "udp"))]
        exempt_hosts = tuple(_network(text, "exempt") for text in exemptions if text not in services)
        if not without(networks or EVERYWHERE, (*LOOPBACK, *exempt_hosts)):
            raise InputError("Every host in scope is exempt or loopback, so nothing would be judged. Name other hosts.")
        name = f"{DEFAULT_NAME}_{table}" if table else DEFAULT_NAME  # never the name of someone else's table
        return cls(networks, interface, exempt_hosts, tuple(map(_service, services)), admin_port, enforce, name)


def of_family(networks: Iterable[Network], version: int) -> list[str]:
    """The IPv4 or IPv6 ones among `networks`, as text."""
    return [spell(network) for network in networks if network.version == version]


def spell(network: Network) -> str:
    return str(network.network_address if network.num_addresses == 1 else network)


def without(networks: Sequence[Network], holes: Sequence[Network]) -> list[Network]:
    """The addresses of `networks` that are in none of `holes`."""
    left = list(networks)
    for hole in holes:
        left = [part for network in left for part in _around(network, hole)]
    return left


def _around(network: Any, hole: Network) -> Iterable[Network]:
    """The parts of `network` that lie outside `hole`."""
    if network.version == hole.version and network.subnet_of(hole):
        return []
    return network.address_exclude(hole) if hole.network_address in network else [network]


def _items(given: str | Iterable[str]) -> list[str]:
    texts = [given] if isinstance(given, str) else given
    return [item.strip() for text in texts for item in str(text).split(",")]


def _network(text: str, name: str) -> Network:
    option = argument(name)
    try:
        address = ip_interface(text)
    except ValueError:
        example = ", or a port such as tcp/2222" if name == "exempt" else ""
        raise InputError(
            f"{option} must be an address or a network, such as 192.0.2.7 or 2001:db8::/32{example}, not {text!r}."
        ) from None
    if "%" in text:
        raise InputError(f"{option} takes no zone, as in {text!r}. Give the address alone.")
    if ip_address(text.partition("/")[0]) != address.network.network_address:
        raise InputError(f"{option} {text} is ambiguous. Give {address.ip} for one host, or {address.network} for all.")
    return address.network


def _service(text: str) -> tuple[str, int, int]:
    found = re.fullmatch(r"(tcp|udp)[/:]([0-9]{1,5})(?:-([0-9]{1,5}))?", text.lower())
    if found:
        low = int(found[2])
        high = int(found[3] or low)
        if low <= high <= 65535:
            return found[1], low, high
    raise InputError(f"{argument('exempt')} takes ports as tcp/2222 or udp/60000-61000, not {text!r}.")
