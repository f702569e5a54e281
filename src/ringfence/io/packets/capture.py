"""Capture files as tables of flows.

It reads pcap and pcapng on Ethernet (with VLAN tags), Linux cooked v1 and v2, loopback, raw IP, PPP and 802.11 with
radiotap. Another link type is refused, and so is a pcapng that mixes link types. Packets are skipped and counted if
they are not IP, lie under an 802.1ad tag, give their length as 0, are cut short or are later fragments.
"""

import os
from collections.abc import Generator, Iterator
from itertools import islice
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from ringfence._support.progress import task
from ringfence.errors import InputError
from ringfence.io.packets.conntrack import Tracker
from ringfence.io.packets.decoding import Packets
from ringfence.io.unpacking import on_disk, open_file, unpack

_BATCH = 200_000  # packets
_COOKED_V1, _COOKED_V2 = 113, 276
_DECODED_LINKS = {0, 1, 9, 12, 50, 101, 104, _COOKED_V1, 127, 228, 229}


def capture_batches(*paths: str | os.PathLike) -> Iterator[pl.DataFrame]:
    """One row a flow, in the order in which the flows ended. Bytes are IP lengths, as in Linux's conntrack.

    A flow may run on from one file into the next, as it does when a capture is rotated. There is at least one batch,
    and only the flows that are open are held in memory.
    """
    tracker = Tracker()
    for path in map(Path, paths):
        with open_file(path) as packed:
            for file in unpack(packed):
                if not file.is_capture:
                    raise InputError(
                        f"{file.name} is not a pcap or pcapng capture. Record one with: tcpdump -i INTERFACE -w FILE"
                    )
                with on_disk(file) as plain, task(f"Reading {path.name}"):
                    yield from _track_any_link(plain, file.name, tracker)
    tracker.expire(inf)
    yield tracker.take()


def _track_any_link(file: Path, name: str, tracker: Tracker) -> Iterator[pl.DataFrame]:
    packets = yield from _track(file, name, tracker)
    if packets.skipped == packets.read > 0 and (link := _link_type(file)) not in _DECODED_LINKS:
        if link != _COOKED_V2:
            raise InputError(
                f"{name} has link type {_link_name(link)}, which cannot be read. Capture on an Ethernet, "
                "loopback or raw IP interface, or on `any`."
            )
        with TemporaryDirectory() as folder:
            cooked = _as_cooked_v1(file, packets.read, Path(folder, "cooked"))
            packets.skipped = (yield from _track(cooked, name, tracker)).skipped
    packets.report(name)


def _track(file: Path, name: str, tracker: Tracker) -> Generator[pl.DataFrame, None, Packets]:
    try:
        packets = Packets(file)
    except OSError as error:
        raise InputError(f"{name} cannot be read as a capture: {error}. Copy or record it again.") from None
    stream = iter(packets)
    read = -1
    while packets.read > read:
        read = packets.read
        tracker.track(islice(stream, _BATCH))
        if len(flows := tracker.take()):
            yield flows
    if packets.damaged:
        raise InputError(
            f"{name} cannot be read past packet {packets.read:,}: it is damaged, or mixes interfaces of different link "
            "types or snapshot lengths. Save each interface's packets as a file of their own."
        )
    return packets


def _link_type(path: Path) -> int:
    from dpkt.pcap import UniversalReader

    with path.open("rb") as file:
        return UniversalReader(file).datalink()


def _link_name(link: int) -> str:
    from dpkt import pcap

    names = [name.removeprefix("DLT_") for name, value in vars(pcap).items() if name[:4] == "DLT_" and value == link]
    return f"{names[0]} ({link})" if names else str(link)


def _as_cooked_v1(path: Path, count: int, converted: Path) -> Path:
    """`tcpdump -i any` writes Linux cooked v2, and NFStream decodes only v1. It reads just the header's protocol."""
    from dpkt.pcap import UniversalReader, Writer

    with path.open("rb") as old, converted.open("wb") as new:
        frames = ((time, bytes(14) + frame[:2] + frame[20:]) for time, frame in islice(UniversalReader(old), count))
        Writer(new, snaplen=1 << 18, linktype=_COOKED_V1).writepkts(frames)
    return converted
