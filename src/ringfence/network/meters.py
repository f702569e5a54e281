"""Which tool measured a table of flows, and what its columns mean.

Meters disagree on where a flow ends and on what a byte is, so rules fitted on one's flows are wrong for another's.
"""

import re
from collections.abc import Iterable
from dataclasses import replace

from ringfence.data.names import role, side
from ringfence.errors import InputError
from ringfence.network.flow_formats import KNOWN, plain_name
from ringfence.network.flow_formats import UNKNOWN as UNKNOWN
from ringfence.network.flow_formats import Meter as Meter
from ringfence.network.flow_formats import Quantity as Quantity

# What `windows.SourceWindows` adds. The names are here for those who need to know them without computing them.
WINDOW_COLUMNS = (
    "source_flows_60s",
    "source_hosts_60s",
    "source_ports_60s",
    "source_repeats_60s",
    "source_unanswered_60s",
)

TCP, UDP = 6, 17
ICMP = (1, 58)  # of IPv4 and of IPv6
_PROTOCOL_NAMES = {1: "icmp", 2: "igmp", 6: "tcp", 17: "udp", 47: "gre", 50: "esp", 51: "ah", 58: "icmpv6", 132: "sctp"}
_PROTOCOL_NUMBERS = {name: number for number, name in _PROTOCOL_NAMES.items()}


class OtherMeterError(InputError):
    """Flows come from another meter than the model's."""


_ROLES: dict[str, Quantity] = {
    "source port": "source_port",
    "port": "port",
    "protocol": "protocol",
    "replies": "reply_packets",
    "time": "time",
}


def recognise(columns: Iterable[str]) -> Meter | None:
    """The meter that writes these columns, with each quantity under the name it has here. None if they are not flows.

    >>> meter = recognise(["ts", "id.resp_p", "orig_pkts", "orig_ip_bytes", "orig_bytes"])
    >>> meter.name, meter.columns["port"], meter.quantity("orig_bytes")
    ('zeek', 'id.resp_p', 'orig_payload')
    """
    columns = list(columns)
    present = {plain_name(column): column for column in reversed(columns)}

    def column_for(spellings: str) -> str | None:
        return next((present[name] for name in map(plain_name, spellings.split("|")) if name in present), None)

    for meter in KNOWN:
        if all(map(column_for, meter.signs)):
            named = {quantity: column_for(spellings) for quantity, spellings in meter.columns.items()}
            return replace(meter, columns={quantity: name for quantity, name in named.items() if name})
    found = named_quantities(columns)
    are_flows = "port" in found or {"source", "destination"} <= found.keys()
    return replace(UNKNOWN, columns=found) if are_flows else None


def named_quantities(columns: Iterable[str]) -> dict[Quantity, str]:
    """The column of each quantity, going by the names that are common to many tools.

    >>> named_quantities(["event_time", "client_ip", "size"])
    {'time': 'event_time', 'source': 'client_ip'}
    """
    found: dict[Quantity, str] = {}
    for column in columns:
        if plain_name(column) in ("ts", "timestamp", "time"):
            found.setdefault("time", column)
    for column in columns:
        if quantity := _quantity_named(column):
            found.setdefault(quantity, column)
    return found


def _quantity_named(column: str) -> Quantity | None:
    if role(column) != "address":
        return "time" if plain_name(column) == "start" else _ROLES.get(role(column) or "")
    if "mac" in column.lower() or side(column) is None:
        return None
    return "source" if side(column) == "source" else "destination"


def require_same_meter(fitted: Meter | None, columns: Iterable[str]) -> None:
    """Refuse flows that come from another known meter than the one that a model was fitted on."""
    given = recognise(columns) if fitted else None
    if fitted and given and fitted.name != given.name and UNKNOWN.name not in (fitted.name, given.name):
        raise OtherMeterError(
            f"The model was fitted on flows from {fitted.title}, but these come from {given.title}, which measures "
            f"flows differently. Check flows from {fitted.title}, or fit a model on flows from {given.title}."
        )


def protocol_name(number: int) -> str:
    """How `ringfence flows` writes an IP protocol."""
    return _PROTOCOL_NAMES.get(number, f"ip-{number}")


def protocol_number(value: str | float) -> int | None:
    """The IP protocol that a cell names, or None. Zeek's "icmp" also stands for ICMPv6, which is 58.

    >>> protocol_number("TCP"), protocol_number(17), protocol_number("ip-89"), protocol_number("unknown_transport")
    (6, 17, 89, None)
    """
    text = str(value).strip().lower()
    digits = re.fullmatch(r"(?:ip-)?([0-9]{1,3})(?:\.0)?", text)
    return int(digits[1]) if digits and int(digits[1]) < 256 else _PROTOCOL_NUMBERS.get(text)
