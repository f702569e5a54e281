"""The flows on a network interface, as they end."""

import logging
import socket
import time
from collections.abc import Callable, Iterator
from math import inf

import polars as pl

from ringfence.errors import InputError
from ringfence.io.live.streams import gathered
from ringfence.io.packets.conntrack import Tracker
from ringfence.io.packets.decoding import Packets

log = logging.getLogger(__name__)

_DELIVERY = 1.2  # seconds for which the kernel may hold packets back, to hand them over together
_BACKLOG = 1 << 20  # in fields of packets


def interfaces() -> list[str]:
    """The names that can be captured on."""
    return ["any", *(name for _, name in socket.if_nameindex())]


def interface_flows(name: str, stopped: Callable[[], bool]) -> Iterator[pl.DataFrame]:
    """Batches of ended flows. Capturing starts at once. When `stopped`, the flows that are still open come last."""
    try:
        packets = Packets(name, live=True)
    except OSError:
        raise InputError(
            f"Cannot capture on {name}. The interface must be up, and capturing needs root or CAP_NET_RAW."
        ) from None
    return _flows(name, packets, stopped)


def _flows(name: str, packets: Packets, stopped: Callable[[], bool]) -> Iterator[pl.DataFrame]:
    tracker = Tracker()
    end = inf

    def drained() -> bool:
        nonlocal end
        if stopped() or name not in interfaces():
            end = min(end, time.monotonic() + _DELIVERY)
        return time.monotonic() > end

    for arrived in gathered(packets, _BACKLOG, drained):
        tracker.track(arrived)
        if not arrived:  # otherwise the packets tell the time, even when we have fallen behind
            tracker.expire((time.time() - _DELIVERY) * 1000)
        if len(flows := tracker.take()):
            yield flows
    tracker.expire(inf)
    if len(flows := tracker.take()):
        yield flows
    packets.report(name)
    if dropped := packets.dropped():
        log.warning(f"{name}: {dropped:,} more packets came too fast to be read. Watch a Zeek log of this link.")
    if not stopped():
        raise InputError(f"{name} has gone away. Start watching again when it is back.")
