"""Packets into flows, by the rules of Linux's connection tracker, so that a firewall counts what the model learned.

It differs from conntrack in three ways. All ICMP between two hosts is one flow. Of fragmented datagrams, only UDP ones
count at their whole size. And NFStream, which decodes the packets, unwraps IP-in-IP tunnels.
"""

import heapq
import logging
import socket
from collections.abc import Iterable
from functools import lru_cache
from itertools import count
from math import inf

import polars as pl

from ringfence.network.meters import ICMP, TCP, UDP, protocol_name

log = logging.getLogger(__name__)

# Time in ms, source, source port, destination, destination port, protocol, TCP flags, IP length.
Packet = tuple[int, bytes, int, bytes, int, int, int, int]

FIN = 1
SYN = 2
RST = 4
ACK = 16
MAX_OPEN = 1 << 19  # twice the most that conntrack holds by default

# Milliseconds of silence that end a flow: the defaults of the nf_conntrack_*_timeout* settings.
_TCP_UNANSWERED = 120_000
_TCP_ESTABLISHED = 432_000_000
_TCP_CLOSING = 120_000
_TCP_RESET = 10_000
_UDP = 30_000
_UDP_STREAM = 120_000
_ICMP = 30_000
_GENERIC = 600_000
_UDP_STREAM_AGE = 2_000
_REWIND = 1_000  # a packet this much older than its flow's last is from another recording
_YEAR_10000 = 253_402_300_800_000  # a later time is a broken clock's, and is no date to Python

_COLUMNS = {
    "timestamp": pl.UInt64,
    "src_ip": pl.String,
    "src_port": pl.Int64,
    "dst_ip": pl.String,
    "dst_port": pl.Int64,
    "protocol": pl.String,
    "duration": pl.Float64,
    "orig_packets": pl.Int64,
    "reply_packets": pl.Int64,
    "orig_bytes": pl.Int64,
    "reply_bytes": pl.Int64,
}


class _Flow:
    __slots__ = ("bytes", "closed", "deadline", "first", "key", "last", "packets")

    def __init__(self, key: tuple[bytes, int, bytes, int, int], time: int) -> None:
        self.key = key
        self.first = time
        self.last = time
        self.packets = [0, 0]
        self.bytes = [0, 0]
        self.closed = 0  # the FIN and RST flags seen
        self.deadline: float = inf


class Tracker:
    """The open flows. A flow is both directions between two ports in one protocol, however long it runs."""

    def __init__(self) -> None:
        self._overflowed = False
        self._open: dict[tuple, _Flow] = {}
        # A heap. A deadline that moves later is only put right when its old entry comes to the top.
        self._deadlines: list[tuple[float, int, _Flow]] = []
        self._order = count()
        self._ended: list[tuple] = []

    def track(self, packets: Iterable[Packet]) -> None:
        flows, deadlines = self._open, self._deadlines
        for time, source, source_port, destination, port, protocol, flags, size in packets:
            if deadlines and deadlines[0][0] <= time:
                self.expire(time)
            key = (source, source_port, destination, port, protocol)
            reply = False
            if (flow := flows.get(key)) is None:
                flow = flows.get((destination, port, source, source_port, protocol))
                reply = True
            if flow and ((flow.closed and flags & (SYN | ACK) == SYN) or time < flow.last - _REWIND):
                self._end(flow)
                flow = None
            if flow is None:
                # Where the capture missed the start of a connection, the first packet may be the server's.
                reply = protocol == TCP and (bool(flags & ACK) if flags & SYN else source_port < 1024 <= port)
                flow = self._start((destination, port, source, source_port, protocol) if reply else key, time)
            flow.packets[reply] += 1
            flow.bytes[reply] += size
            flow.closed |= flags & (FIN | RST)
            if time > flow.last:
                flow.last = time
            deadline = flow.last + _timeout(flow, protocol, flags)
            if deadline < flow.deadline:
                heapq.heappush(deadlines, (deadline, next(self._order), flow))
            flow.deadline = deadline

    def expire(self, now: float) -> None:
        """End the flows that have been silent for too long at `now`, in ms."""
        while self._deadlines and self._deadlines[0][0] <= now:
            self._pop()
        if len(self._deadlines) > 2 * len(self._open) + 1024:
            self._deadlines[:] = [(flow.deadline, next(self._order), flow) for flow in self._open.values()]
            heapq.heapify(self._deadlines)

    def take(self) -> pl.DataFrame:
        """The flows that have ended since the last call, in the order in which they did."""
        flows = pl.DataFrame(self._ended, _COLUMNS, orient="row")
        self._ended = []
        if (flows["timestamp"] >= _YEAR_10000).any():
            log.warning("Some packets are dated after the year 9999, so their flows have no timestamp.")
        return flows.with_columns(
            pl.when(pl.col("timestamp") < _YEAR_10000).then(pl.col("timestamp") * 1000).cast(pl.Datetime("us", "UTC")),
            *(
                (pl.col(f"{way}_bytes") / pl.col(f"{way}_packets").clip(1)).round(2).alias(f"{way}_mean_size")
                for way in ("orig", "reply")
            ),
        )

    def _start(self, key: tuple[bytes, int, bytes, int, int], time: int) -> _Flow:
        while len(self._open) >= MAX_OPEN:
            if not self._overflowed:
                self._overflowed = True
                log.warning(f"Over {MAX_OPEN:,} flows are open at once, so those nearest their timeout end early.")
            self._pop()
        flow = self._open[key] = _Flow(key, time)
        return flow

    def _pop(self) -> None:
        deadline, _, flow = heapq.heappop(self._deadlines)
        if self._open.get(flow.key) is not flow:
            return
        if flow.deadline > deadline:
            heapq.heappush(self._deadlines, (flow.deadline, next(self._order), flow))
        else:
            self._end(flow)

    def _end(self, flow: _Flow) -> None:
        source, source_port, destination, port, protocol = flow.key
        del self._open[flow.key]
        ends = _address(source), source_port, _address(destination), port, protocol_name(protocol)
        self._ended.append((flow.first, *ends, (flow.last - flow.first) / 1000, *flow.packets, *flow.bytes))


def _timeout(flow: _Flow, protocol: int, flags: int) -> int:
    answered = flow.packets[0] and flow.packets[1]
    if protocol == TCP:
        if flow.closed:
            return _TCP_RESET if flow.closed & RST else _TCP_CLOSING
        return _TCP_ESTABLISHED if answered and not flags & SYN else _TCP_UNANSWERED
    if protocol == UDP:
        return _UDP_STREAM if answered and flow.last - flow.first > _UDP_STREAM_AGE else _UDP
    return _ICMP if protocol in ICMP else _GENERIC


@lru_cache(4096)
def _address(packed: bytes) -> str:
    return socket.inet_ntop(socket.AF_INET if len(packed) == 4 else socket.AF_INET6, packed)
