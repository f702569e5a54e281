"""Packet headers from a file or an interface, decoded by NFStream's engine.

NFStream's own flow table is not used: it ends flows by other rules than a firewall, does not say what it skipped, and
forks, which a process with running threads must not do.
"""

import logging
import os
import struct
import time
from collections.abc import Iterator
from typing import Any

from ringfence._support.wording import count
from ringfence.errors import InputError
from ringfence.io.packets.conntrack import Packet
from ringfence.network.meters import UDP

log = logging.getLogger(__name__)

_SKIPPED = 0
_FAILED = -1
_END = -2
_FILE, _INTERFACE = 0, 1
_IPV6_FRAGMENT = 44
_LIVE_BUFFER = 32 << 20
_ETHERNET_HEADER = 14
_LONGEST_FRAME = 65_000  # Near 65,535, the engine's count of a frame's bytes overflows.
_PROVIDER_TAGS = (0x88A8, 0x9100)  # 802.1ad, and what switches used before it
_AFTER_A_TAG = frozenset((0x0800, 0x86DD, 0x8100, *_PROVIDER_TAGS))


class Packets:
    """The IP packets of a capture file, or of an interface if `live`. Iterate once."""

    def __init__(self, source: str | os.PathLike, *, live: bool = False) -> None:
        try:
            from nfstream.engine import create_engine
        except ImportError:
            raise InputError("Reading packets needs NFStream: pip install 'ringfence[pcap]'") from None
        self.read = self.skipped = 0
        self.cut_off = self.damaged = False
        self._ffi, self._engine = ffi, engine = create_engine()
        self._mode = mode = _INTERFACE if live else _FILE
        error = ffi.new("char[256]")
        self._handle = handle = engine.capture_open(os.fsencode(source), mode, error, _LIVE_BUFFER)
        if (
            handle == ffi.NULL
            or engine.capture_set_timeout(handle, mode, error)
            or engine.capture_set_promisc(handle, mode, error, source != "any")
            or engine.capture_activate(handle, mode, error)
        ):
            raise OSError(ffi.string(error).decode(errors="replace"))

    def report(self, name: str) -> None:
        """Account for the packets that are in no flow."""
        log.log(
            logging.WARNING if self.skipped > self.read / 2 else logging.INFO,
            f"{name}: {count(self.read, 'packet')}, {self.skipped:,} skipped"
            + (" (not IP, under an 802.1ad tag, a later fragment, or cut short)." if self.skipped else "."),
        )
        if self.cut_off:
            log.warning(f"{name} is cut off in the middle of its last packet, which was left out.")

    def dropped(self) -> int:
        """Packets that an interface has received faster than they were read."""
        statistics = self._ffi.new("struct nf_stat *")
        self._engine.capture_stats(self._handle, statistics, self._mode)
        return statistics.dropped

    def __iter__(self) -> Iterator[Packet]:
        handle = self._handle
        mode = self._mode
        advance = self._engine.capture_next
        packet = self._ffi.new("struct nf_packet *")
        memory = self._ffi.buffer(packet)
        unpack = _layout(self._ffi).unpack_from
        try:
            while (status := advance(handle, packet, 0, 1, 0, mode)) != _END:
                if status == _FAILED:
                    # On an interface this is a pause. In a file it is a broken record: the last, or one in the middle.
                    if mode == _INTERFACE:
                        time.sleep(0.01)
                        continue
                    self.cut_off = advance(handle, packet, 0, 1, 0, mode) == _END
                    self.damaged = not self.cut_off
                    return
                self.read += 1
                if status == _SKIPPED:
                    self.skipped += 1
                    continue
                when, source, destination, source_port, port, version, protocol, flags, frame, size = unpack(memory)
                # The engine takes any frame for IP if its payload starts as a header of IP would.
                if frame < size < _LONGEST_FRAME or ((version == 6 or size in _AFTER_A_TAG) and _is_tag(packet)):
                    self.skipped += 1
                    continue
                if version == 4:
                    source, destination = source[:4], destination[:4]
                if (protocol == UDP or version == 6) and not (size := _whole_size(packet, version, protocol, size)):
                    self.skipped += 1
                    continue
                yield when, source, source_port, destination, port, protocol, flags, size
        finally:
            self._engine.capture_close(handle)


def _layout(ffi: Any) -> struct.Struct:
    """The fields of the engine's packet that we use. Unpacking them at once is several times faster than one by one."""
    offsets = {name: field.offset for name, field in ffi.typeof("struct nf_packet").fields}
    fields = {"time": "Q", "src_ip": "16s", "dst_ip": "16s", "src_port": "H", "dst_port": "H"}
    fields |= {"ip_version": "B", "protocol": "B", "fin": "B"}  # `fin` starts the byte of TCP flags
    fields |= {"raw_size": "H", "ip_size": "H"}
    layout = "="
    for name, code in fields.items():
        layout += f"{offsets[name] - struct.calcsize(layout)}x{code}"
    return struct.Struct(layout)


def _is_tag(packet: Any) -> bool:
    """Whether the supposed IP header is a provider's VLAN tag, which the engine does not know."""
    if packet.raw_size - packet.ip_content_len < _ETHERNET_HEADER:
        return False
    ether_type = packet.ip_content[-2] << 8 | packet.ip_content[-1]
    return ether_type in _PROVIDER_TAGS


def _whole_size(packet: Any, version: int, protocol: int, size: int) -> int:
    """Conntrack reassembles fragments. So a UDP datagram's first has the whole size, and a later one has none."""
    ip = packet.ip_content
    if version == 4:
        if not ip[6] & 0x20:
            return size
        header = udp = (ip[0] & 0xF) * 4
    elif ip[6] != _IPV6_FRAGMENT or packet.ip_content_len < 48:
        return size
    elif ip[42] or ip[43] & 0xF8:
        return 0
    else:
        header, udp = 40, 48
    return header + (ip[udp + 4] << 8 | ip[udp + 5]) if protocol == UDP and packet.ip_content_len >= udp + 8 else size
