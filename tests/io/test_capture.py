import gzip
import logging
import lzma
import re
import struct

import polars as pl
import pytest

from ringfence.errors import InputError
from ringfence.io.packets import capture, conntrack
from ringfence.io.packets.capture import capture_batches
from ringfence.io.sources import holds_captures
from ringfence.network.meters import recognise
from tests.network.naive import ACK, FIN, RST, SYN, ip, pcap, tcp, udp

pytest.importorskip("nfstream")

CLIENT, SERVER = ("10.0.0.1", 40000), ("10.0.0.2", 443)
COUNTERS = ["orig_packets", "reply_packets", "orig_bytes", "reply_bytes"]
OPENING = [(0, tcp(CLIENT, SERVER, SYN)), (0.1, tcp(SERVER, CLIENT, SYN | ACK)), (0.2, tcp(CLIENT, SERVER, ACK, 100))]


@pytest.fixture
def read(tmp_path, caplog):
    caplog.set_level(logging.INFO)

    def read(*contents):
        paths = [tmp_path / f"{number}.dump" for number in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content if isinstance(content, bytes) else pcap(content))
        return pl.concat(capture_batches(*paths))

    return read


def test_a_flow_counts_ip_lengths_each_way(read):
    flows = read(OPENING)
    assert flows.drop("timestamp").rows() == [(*CLIENT, *SERVER, "tcp", 0.2, 2, 1, 180, 40, 90.0, 40.0)]
    assert flows["timestamp"][0].timestamp() == 1_700_000_000
    assert recognise(flows.columns).name == "ringfence"


@pytest.mark.parametrize(
    ("later", "packets"),
    [
        ([(7200, tcp(CLIENT, SERVER, ACK))], [4]),  # an established connection may idle for days
        ([(1, tcp(CLIENT, SERVER, FIN | ACK)), (100, tcp(SERVER, CLIENT, ACK))], [5]),
        ([(1, tcp(CLIENT, SERVER, FIN | ACK)), (2, tcp(CLIENT, SERVER, SYN))], [4, 1]),
        ([(1, tcp(SERVER, CLIENT, RST)), (10, tcp(CLIENT, SERVER, ACK))], [5]),
        ([(1, tcp(SERVER, CLIENT, RST)), (12, tcp(CLIENT, SERVER, ACK))], [4, 1]),
    ],
)
def test_tcp_flows_end_where_conntrack_ends_them(read, later, packets):
    flows = read(OPENING + later)
    assert (flows["orig_packets"] + flows["reply_packets"]).to_list() == packets


def test_udp_waits_longer_once_it_is_a_stream(read):
    query, answer = udp(CLIENT, SERVER), udp(SERVER, CLIENT)
    assert len(read([(0, query), (1, answer), (40, query)])) == 2
    assert len(read([(0, query), (1, answer), (3, query), (100, query)])) == 1
    assert len(read([(20 * n, query) for n in range(200)])) == 1


def test_a_connection_joined_late_still_goes_to_the_server(read):
    assert read([(0, tcp(SERVER, CLIENT, ACK))]).select("dst_port", *COUNTERS).rows() == [(443, 0, 1, 0, 40)]
    assert read([(0, tcp(SERVER, CLIENT, SYN))])["dst_port"].to_list() == [40000]


def test_a_fragmented_datagram_is_one_packet_of_its_whole_size(read, caplog):
    datagram = udp(CLIENT, SERVER, 2000)[20:]
    four = [
        ip("10.0.0.1", "10.0.0.2", 17, datagram[:1200], 0x2000),
        ip("10.0.0.1", "10.0.0.2", 17, datagram[1200:], 150),
    ]
    six = [
        ip("fd00::1", "fd00::2", 44, struct.pack("!BBHI", 17, 0, place, 7) + part)
        for place, part in ((1, datagram[:1200]), (1200, datagram[1200:]))
    ]
    flows = read(enumerate(four + six))
    assert flows.select("src_ip", *COUNTERS).rows() == [("10.0.0.1", 1, 0, 2028, 0), ("fd00::1", 1, 0, 2048, 0)]
    assert "4 packets, 2 skipped" in caplog.text


def test_rotated_files_join_and_separate_recordings_do_not(read):
    assert read(OPENING[:2], OPENING[2:]).equals(read(OPENING))
    assert len(read([(900, udp(CLIENT, SERVER))], [(0, udp(CLIENT, SERVER))])) == 2


def test_batches_do_not_change_the_flows(read, monkeypatch):
    packets = [(n, udp(("10.0.0.1", 2000 + n % 37), SERVER, n)) for n in range(300)]
    whole = read(packets)
    monkeypatch.setattr(capture, "_BATCH", 7)
    assert read(packets).equals(whole)


def test_a_full_table_ends_flows_early_and_loses_no_packet(read, monkeypatch, caplog):
    monkeypatch.setattr(conntrack, "MAX_OPEN", 5)
    flows = read([(n / 100, udp(("10.0.0.1", 2000 + n % 20), SERVER)) for n in range(100)])
    assert flows["orig_packets"].sum() == 100
    assert caplog.text.count("end early") == 1


def test_packed_and_cooked_v2_read_like_plain(read):
    cooked = pcap([(time, b"\x08\x00" + bytes(18) + packet) for time, packet in OPENING], link=276)
    assert read(gzip.compress(pcap(OPENING))).equals(read(OPENING))
    assert read(lzma.compress(pcap(OPENING))).equals(read(OPENING))
    assert read(cooked).equals(read(OPENING))
    assert read(cooked[:-110]).select(COUNTERS).rows() == [(1, 1, 40, 40)]


def test_a_capture_that_was_cut_off_keeps_its_whole_packets(read, caplog):
    assert read(pcap(OPENING)[:-10]).select(COUNTERS).rows() == [(1, 1, 40, 40)]
    assert "cut off" in caplog.text


def test_a_capture_without_packets_has_no_flows(read):
    assert read([]).schema == read(OPENING).schema


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (pcap(OPENING, link=105), r"link type IEEE802_11 \(105\)"),
        (pcap(OPENING[:1]) + b"\xff" * 200, "past packet 1"),
        (pcap(OPENING)[:10], "cannot be read as a capture"),
        (gzip.compress(pcap(OPENING * 50))[:-12], "damaged or cut short"),
        (b"a,b\n1,2\n", "not a pcap"),
    ],
)
def test_what_cannot_be_read_is_refused_with_the_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_every_public_capture_reads_and_accounts_for_each_packet(public_data, caplog):
    caplog.set_level(logging.INFO)
    paths = sorted((public_data / "pcap").glob("*.pcap*"))
    assert len(paths) == 17
    not_from_nfstream = {"sll2.pcap", "syn_flood_small.pcap"}  # which has counted the packets of the others
    for path in paths:
        assert holds_captures(path)
        flows = pl.concat(capture_batches(path))
        (notes,) = (message for message in caplog.messages if message.startswith(f"{path}:"))
        read, skipped = (int(n.replace(",", "")) for n in re.findall(r"([\d,]+) (?:packet|skipped)", notes))
        assert 0 < (flows["orig_packets"] + flows["reply_packets"]).sum() == read - skipped
        if path.name not in not_from_nfstream:
            expected = pl.read_csv(path.parent / "expected" / f"{path.name}.csv")
            assert read - skipped == expected["bidirectional_packets"].sum()


@pytest.mark.parametrize("inner", [b"\x08\0", b"\x81\0\0\6\x08\0"])
def test_frames_that_only_look_like_ip_make_no_flow(read, caplog, inner):
    packet = tcp(CLIENT, SERVER, SYN, 3000)
    tagged = [bytes(12) + b"\x88\xa8" + bytes([first, 5]) + inner + packet for first in range(256)]
    without_length = bytes(12) + b"\x08\0" + packet[:2] + bytes(2) + packet[4:]
    frames = [*tagged, without_length, bytes(12) + b"\x08\0" + packet]
    assert read(pcap([(0, frame) for frame in frames], link=1))["src_ip"].to_list() == [CLIENT[0]]
    assert "258 packets, 257 skipped" in caplog.text
