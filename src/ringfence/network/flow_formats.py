"""The tools that measure flows, and what each calls its columns. To add a tool, add an entry to `KNOWN`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any, Literal

from ringfence.errors import InputError

# "orig" is from the host that opened the flow, and "reply" is back to it.
Quantity = Literal[
    "time",
    "source",
    "destination",
    "source_port",
    "port",
    "protocol",
    "duration",
    "orig_packets",
    "reply_packets",
    "orig_bytes",
    "reply_bytes",
    "orig_payload",
    "reply_payload",
]


@dataclass(frozen=True)
class Meter:
    """A tool that measures flows. Names match despite case and punctuation, and other spellings follow a "|".

    Attributes:
        columns: the column that holds each quantity. `orig_payload` and `reply_payload` leave headers out.
        byte_unit: what `orig_bytes` and `reply_bytes` count. "ip" is the IP length, as Linux's conntrack counts it,
            "frame" includes the link's header, and None is unknown.
        tick: the unit of `duration`, in seconds.
        cuts_after: the age in seconds at which the tool usually splits a flow that is still running, if it does.
        signs: the columns that a table must all have to be this tool's.
        bookkeeping: the columns that are about the record or the sensor, and so are no features. `*` is any text,
            and `?` any letter.
        flow_mark: a column, and the value that it has in flows, if the tool writes other records among them.
        omits_keys: whether a record leaves out what does not apply to it, so that a whole file may lack a column.
        counted_at_end: whether per-source counts go by a flow's end, and not by its start.
    """

    name: str
    title: str
    columns: Mapping[Quantity, str]
    byte_unit: Literal["ip", "frame"] | None = None
    tick: float | None = None
    cuts_after: float | None = None
    signs: tuple[str, ...] = ()
    bookkeeping: tuple[str, ...] = ()
    flow_mark: tuple[str, str] | None = None
    omits_keys: bool = False
    counted_at_end: bool = False

    def quantity(self, column: str) -> Quantity | None:
        """What `column` measures, if it is one of the known quantities."""
        wanted = plain_name(column)
        return next((quantity for quantity, name in self.columns.items() if plain_name(name) == wanted), None)

    def is_bookkeeping(self, column: str) -> bool:
        """Whether `column` says nothing about how a flow behaved."""
        return any(fnmatchcase(plain_name(column), plain_name(pattern)) for pattern in self.bookkeeping)

    def to_state(self) -> dict[str, Any]:
        return {"name": self.name, "columns": dict(self.columns)}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Meter:
        meter = next((meter for meter in (UNKNOWN, *KNOWN) if meter.name == state["name"]), None)
        if meter is None:
            raise InputError(f"The model names an unknown flow meter, {state['name']!r}. Upgrade Ringfence.")
        return replace(meter, columns={quantity: str(name) for quantity, name in state["columns"].items()})


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """A column's name without what databases and spreadsheets change in it."""
    return re.sub(r"[\s._-]", "", name).lower()


UNKNOWN = Meter("unknown", "an unknown meter", {})

# The first entry whose signs a table has is its meter.
KNOWN = (
    Meter(
        "zeek",
        "Zeek",
        {
            "time": "ts",
            "source": "id.orig_h",
            "destination": "id.resp_h",
            "source_port": "id.orig_p",
            "port": "id.resp_p",
            "protocol": "proto",
            "duration": "duration",
            "orig_packets": "orig_pkts",
            "reply_packets": "resp_pkts",
            "orig_bytes": "orig_ip_bytes",
            "reply_bytes": "resp_ip_bytes",
            "orig_payload": "orig_bytes",
            "reply_payload": "resp_bytes",
        },
        byte_unit="ip",
        tick=1.0,
        signs=("orig_ip_bytes",),
        bookkeeping=("uid", "community_id", "_path", "_write_ts"),
        omits_keys=True,
        counted_at_end=True,
    ),
    Meter(
        "ringfence",
        "`ringfence flows`",
        {
            "time": "timestamp",
            "source": "src_ip",
            "destination": "dst_ip",
            "source_port": "src_port",
            "port": "dst_port",
            "protocol": "protocol",
            "duration": "duration",
            "orig_packets": "orig_packets",
            "reply_packets": "reply_packets",
            "orig_bytes": "orig_bytes",
            "reply_bytes": "reply_bytes",
        },
        byte_unit="ip",
        tick=1.0,
        signs=("orig_bytes", "reply_bytes"),
        counted_at_end=True,
    ),
    Meter(
        "cicflowmeter",
        "CICFlowMeter",
        {
            "time": "Timestamp",
            "source": "Source IP|Src IP",
            "destination": "Destination IP|Dst IP",
            "source_port": "Source Port|Src Port",
            "port": "Destination Port|Dst Port",
            "protocol": "Protocol",
            "duration": "Flow Duration",
            "orig_packets": "Total Fwd Packets|Total Fwd Packet|Tot Fwd Pkts",
            "reply_packets": "Total Backward Packets|Total Bwd Packets|Tot Bwd Pkts",
            "orig_payload": "Total Length of Fwd Packets|Total Length of Fwd Packet|TotLen Fwd Pkts",
            "reply_payload": "Total Length of Bwd Packets|Total Length of Bwd Packet|TotLen Bwd Pkts",
        },
        tick=1e-6,
        cuts_after=120.0,
        signs=("Flow Duration", "Total Fwd Packets|Total Fwd Packet|Tot Fwd Pkts"),
        bookkeeping=("Flow ID",),
        counted_at_end=True,
    ),
    # NFStream's own tables do not say which of its four kinds of byte they count.
    Meter(
        "nfstream",
        "NFStream",
        {
            "time": "bidirectional_first_seen_ms",
            "source": "src_ip",
            "destination": "dst_ip",
            "source_port": "src_port",
            "port": "dst_port",
            "protocol": "protocol",
            "duration": "bidirectional_duration_ms",
            "orig_packets": "src2dst_packets",
            "reply_packets": "dst2src_packets",
            "orig_bytes": "src2dst_bytes",
            "reply_bytes": "dst2src_bytes",
        },
        tick=1e-3,
        cuts_after=1800.0,
        signs=("src2dst_packets", "dst2src_packets"),
        bookkeeping=("id", "expiration_id"),
        counted_at_end=True,
    ),
    # In eve.json, `timestamp` is when the record was written. Each true flag, such as `tcp.syn`, repeats `tcp_flags`.
    Meter(
        "suricata",
        "Suricata",
        {
            "time": "flow.start",
            "source": "src_ip",
            "destination": "dest_ip",
            "source_port": "src_port",
            "port": "dest_port",
            "protocol": "proto",
            "duration": "flow.age",
            "orig_packets": "flow.pkts_toserver",
            "reply_packets": "flow.pkts_toclient",
            "orig_bytes": "flow.bytes_toserver",
            "reply_bytes": "flow.bytes_toclient",
        },
        byte_unit="frame",
        tick=1.0,
        signs=("flow.pkts_toserver|flow.bytes_toserver",),
        bookkeeping=(
            *("timestamp", "flow.end", "event_type", "flow_id", "parent_id", "community_id", "flow.reason"),
            *("flow.emergency", "host", "in_iface", "pcap_*", "suricata_version", "ether.*"),
            *(f"tcp.{flag}" for flag in ("syn", "fin", "rst", "psh", "ack", "urg", "ecn", "cwr")),
        ),
        flow_mark=("event_type", "flow"),
        omits_keys=True,
    ),
    # These are the labels that `ra` prints. For ICMP, its ports hold the type and the id, in hexadecimal.
    Meter(
        "argus",
        "Argus",
        {
            "time": "StartTime",
            "source": "SrcAddr",
            "destination": "DstAddr",
            "source_port": "Sport",
            "port": "Dport",
            "protocol": "Proto",
            "duration": "Dur",
            "orig_packets": "SrcPkts",
            "reply_packets": "DstPkts",
            "orig_bytes": "SrcBytes",
            "reply_bytes": "DstBytes",
            "orig_payload": "SAppBytes",
            "reply_payload": "DAppBytes",
        },
        byte_unit="frame",
        tick=1.0,
        cuts_after=60.0,
        signs=("Dport", "TotPkts|TotBytes|SrcPkts"),
        bookkeeping=("LastTime", "SrcId", "Rank", "Seq", "Offset", "SrcTCPBase", "DstTCPBase", "sIpId", "dIpId"),
    ),
    # The spellings are those of its older CSV, its newer CSV and its JSON. The exporter sets when flows are split.
    Meter(
        "nfdump",
        "nfdump",
        {
            "time": "ts|firstSeen|first|t_first",
            "source": "sa|srcAddr|src4_addr|src6_addr",
            "destination": "da|dstAddr|dst4_addr|dst6_addr",
            "source_port": "sp|srcPort",
            "port": "dp|dstPort",
            "protocol": "pr|proto",
            "duration": "td|duration",
            "orig_packets": "ipkt|packets|in_packets",
            "reply_packets": "opkt|out_packets",
            "orig_bytes": "ibyt|bytes|in_bytes",
            "reply_bytes": "obyt|out_bytes",
        },
        byte_unit="ip",
        tick=1.0,
        cuts_after=1800.0,
        signs=("ipkt|firstSeen|export_sysid", "ibyt|flows|in_bytes"),
        bookkeeping=(
            *("te", "tr", "last", "t_last", "received", "type", "sampled", "cnt", "ra", "eng", "exid", "export_sysid"),
            *("in", "out", "input_snmp", "output_snmp", "nh", "nhb", "sas", "das", "svln", "dvln", "mpls*", "??mc"),
        ),
        omits_keys=True,
    ),
    # These are the field types of RFC 3954, and the two clocks and the duration that nProbe adds.
    Meter(
        "netflow",
        "NetFlow",
        {
            "time": "FLOW_START_MILLISECONDS|FLOW_START_SEC|FIRST_SWITCHED",
            "source": "IPV4_SRC_ADDR|IPV6_SRC_ADDR",
            "destination": "IPV4_DST_ADDR|IPV6_DST_ADDR",
            "source_port": "L4_SRC_PORT",
            "port": "L4_DST_PORT",
            "protocol": "PROTOCOL",
            "duration": "FLOW_DURATION_MILLISECONDS",
            "orig_packets": "IN_PKTS",
            "reply_packets": "OUT_PKTS",
            "orig_bytes": "IN_BYTES",
            "reply_bytes": "OUT_BYTES",
        },
        byte_unit="ip",
        tick=1e-3,
        cuts_after=1800.0,
        signs=("L4_DST_PORT", "IN_BYTES|IN_PKTS"),
        bookkeeping=("*_SWITCHED", "FLOW_END_*", "*_SNMP", "*_NEXT_HOP", "ENGINE_*", "SAMPLING_*", "TOTAL_*_EXP"),
        omits_keys=True,
    ),
    # These are IANA's information elements, and their reverse as RFC 5103 names it.
    Meter(
        "ipfix",
        "IPFIX",
        {
            "time": "flowStartMilliseconds|flowStartMicroseconds|flowStartNanoseconds|flowStartSeconds",
            "source": "sourceIPv4Address|sourceIPv6Address",
            "destination": "destinationIPv4Address|destinationIPv6Address",
            "source_port": "sourceTransportPort",
            "port": "destinationTransportPort",
            "protocol": "protocolIdentifier",
            "duration": "flowDurationMilliseconds",
            "orig_packets": "packetDeltaCount|packetTotalCount",
            "reply_packets": "reversePacketDeltaCount|reversePacketTotalCount",
            "orig_bytes": "octetDeltaCount|octetTotalCount",
            "reply_bytes": "reverseOctetDeltaCount|reverseOctetTotalCount",
        },
        byte_unit="ip",
        tick=1e-3,
        cuts_after=1800.0,
        signs=("destinationTransportPort", "octetDeltaCount|octetTotalCount"),
        bookkeeping=(
            *("flowStart*", "flowEnd*", "systemInitTime*", "flowId", "templateId", "observation*", "export*"),
            *("ingressInterface", "egressInterface", "*NextHop*", "sampling*", "*tcpSequenceNumber"),
        ),
        omits_keys=True,
    ),
    # A record is one direction of a flow. Those marked NODATA or SKIPDATA are about an interval, and hold no flow.
    Meter(
        "aws",
        "AWS VPC flow logs",
        {
            "time": "start",
            "source": "srcaddr",
            "destination": "dstaddr",
            "source_port": "srcport",
            "port": "dstport",
            "protocol": "protocol",
            "orig_packets": "packets",
            "orig_bytes": "bytes",
        },
        cuts_after=600.0,
        signs=("srcaddr", "log-status|interface-id"),
        bookkeeping=("end", "version", "log-status", "region", "*-id", "sublocation-type"),
        flow_mark=("log-status", "OK"),
    ),
    Meter(
        "fortigate",
        "FortiGate",
        {
            "time": "eventtime",
            "source": "srcip",
            "destination": "dstip",
            "source_port": "srcport",
            "port": "dstport",
            "protocol": "proto",
            "duration": "duration",
            "orig_packets": "sentpkt",
            "reply_packets": "rcvdpkt",
            "orig_bytes": "sentbyte",
            "reply_bytes": "rcvdbyte",
        },
        tick=1.0,
        signs=("sentbyte", "rcvdbyte"),
        bookkeeping=(
            *("date", "time", "tz", "type", "prefix", "devname", "devid", "logid", "logver"),
            *("sessionid", "transport", "*uuid"),
        ),
        flow_mark=("type", "traffic"),
        omits_keys=True,
    ),
)
