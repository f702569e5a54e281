"""What each packet filter can see of a flow that is still running."""

from collections.abc import Iterable
from dataclasses import dataclass

from ringfence.errors import InputError
from ringfence.network.meters import TCP, UDP, Quantity, recognise

COUNTERS: tuple[Quantity, ...] = ("orig_packets", "reply_packets", "orig_bytes", "reply_bytes")
# Conntrack ends a UDP flow after this much silence, and Suricata only after 300 s. An older flow may be several.
UDP_SECONDS = 30


@dataclass(frozen=True)
class Sight:
    """The counters that a filter keeps, for which IP protocols (None is all), and how its bytes differ from ours."""

    counters: tuple[Quantity, ...] = COUNTERS
    counted: tuple[int, ...] | None = None
    caveat: str = ""


FILTERS = {
    "nftables": Sight(),
    "iptables": Sight(),
    "snort": Sight(
        ("orig_bytes", "reply_bytes"),
        (TCP,),
        "Snort limits only TCP flows whose start it saw. It counts no headers, so a flow passes its limit later than "
        "in the rules. Limits of 2 GiB and more are left out, and a flow whose sequence number wraps escapes its own.",
    ),
    "suricata": Sight(
        COUNTERS,
        (TCP, UDP),
        f"Suricata limits only TCP flows whose start it saw, and UDP flows in their first {UDP_SECONDS} seconds: later "
        "it may have joined several. It counts whole frames, so a limit on IP lengths is raised by the most that "
        "Ethernet can add, and a flow passes it later than in the rules.",
    ),
}


def visible_columns(target: str, columns: Iterable[str]) -> list[str]:
    """Those of a table's `columns` that `target` can test. A database sees all, and a packet filter very few.

    >>> visible_columns("snort", ["ts", "id.resp_p", "proto", "duration", "orig_pkts", "orig_bytes", "orig_ip_bytes"])
    ['id.resp_p', 'proto', 'orig_ip_bytes']
    """
    columns = list(columns)
    if target not in FILTERS:
        return columns
    seen = quantities(columns, FILTERS[target].counters).values()
    if not seen:
        raise InputError(
            f"None of the columns is one that {target} can see: a protocol, a destination port, or a flow's packets "
            "and bytes. Fit on a capture or on Zeek's conn.log, or export to sql or sigma."
        )
    return [column for column in columns if column in seen]


def quantities(columns: Iterable[str], counters: tuple[Quantity, ...] = COUNTERS) -> dict[Quantity, str]:
    """The column of the protocol, of the port, and of each of `counters` that its meter counts as a filter does."""
    meter = recognise(columns)
    if meter is None:
        return {}
    # A meter that splits long flows, or leaves headers out, has smaller totals than a filter will see.
    comparable = meter.byte_unit in ("ip", "frame") and meter.cuts_after is None
    wanted: tuple[Quantity, ...] = ("protocol", "port", *(counters if comparable else ()))
    return {quantity: meter.columns[quantity] for quantity in wanted if quantity in meter.columns}
