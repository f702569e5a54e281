"""The real Suricata, run on capture files, and captures made to order."""

import json
import shutil
import subprocess
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path
from tempfile import TemporaryDirectory

import dpkt
import yaml

from tests.export.machine import require

FIN, SYN, RST, PSH, ACK, URG = 1, 2, 4, 8, 16, 32
PROTOCOLS = {"TCP": 6, "UDP": 17}

# All else has Suricata's defaults, but for the timeouts, which are those of the file that it ships.
SETTINGS = {
    "outputs": [{"eve-log": {"enabled": True, "types": ["alert", {"drop": {"flows": "all"}}, "flow"]}}],
    "flow-timeouts": {"tcp": {"new": 60, "established": 600, "closed": 60}, "udp": {"new": 30, "established": 300}},
    "exception-policy": "auto",
    "stats": {"enabled": False},
    "unix-command": {"enabled": False},
    **dict.fromkeys(["classification-file", "reference-config-file", "threshold-file"], "/dev/null"),
}
# What the top of an export asks for.
ADVISED = {"exception-policy": "ignore", "stream": {"drop-invalid": "no"}}


def flow_key(protocol, *ends):
    """The same for both directions. Each end is an address and a port."""
    return protocol, frozenset((ip_address(address), port or 0) for address, port in ends)


@dataclass
class Outcome:
    events: list

    def of(self, kind):
        return [event for event in self.events if event["event_type"] == kind]

    def flows(self, kind):
        """The key of each "alert", or of each packet in a "drop"."""
        return [
            flow_key(e["proto"].lower(), (e["src_ip"], e.get("src_port")), (e["dest_ip"], e.get("dest_port")))
            for e in self.of(kind)
        ]

    def verdict(self, flow):
        if flow.key in self.flows("drop"):
            return "dropped"
        return "reported" if flow.key in self.flows("alert") else "passed"


def run(signatures, capture, in_line=True, as_advised=True):
    """Judge `capture`, which is a path or a list of `Flow`. Any signature that does not load cleanly fails the test."""
    require(shutil.which("suricata"), "Suricata 8", ".ci/suricata")
    with TemporaryDirectory() as name:
        folder = Path(name)
        settings = SETTINGS | ADVISED if as_advised else SETTINGS
        (folder / "suricata.yaml").write_text("%YAML 1.1\n---\n" + yaml.safe_dump(settings))
        (folder / "ringfence.rules").write_text(signatures)
        if not isinstance(capture, Path):
            capture = write_capture(capture, folder / "made.pcap")
        command = ["suricata", "-c", "suricata.yaml", "-S", "ringfence.rules", "-l", ".", "-r", capture]
        command += ["--runmode", "single", "-k", "none", "--init-errors-fatal", "-v"]
        command += ["--simulate-ips"] if in_line else []
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)
        said = done.stdout + done.stderr
        assert done.returncode == 0, said
        assert f" {signatures.count('sid:')} rules successfully loaded, 0 rules failed" in said, said
        assert "Warning: detect" not in said, said
        return Outcome([json.loads(line) for line in (folder / "eve.json").read_text().splitlines()])


def write_capture(flows, path):
    frames = sorted((frame for flow in flows for frame in flow.frames), key=lambda frame: frame[0])
    with path.open("wb") as file:
        writer = dpkt.pcap.Writer(file, snaplen=65535)
        for time, frame in frames:
            writer.writepkt(frame, 1_700_000_000 + time)
    return path


_client_ports = iter(range(20_000, 60_000))


class Flow:
    """Simulated packets between two ports. Each method adds some, and returns the flow."""

    def __init__(self, protocol, port, client="203.0.113.1", server="192.0.2.7", client_port=None):
        self.protocol = protocol
        self.ends = (client, client_port or next(_client_ports)), (server, port)
        self.key = flow_key(protocol, *self.ends)
        self.frames = []
        self.time = 0
        self.sequence = [1000, 5000]

    def open(self, flags=SYN):
        """TCP's handshake. UDP has none."""
        if self.protocol == "tcp":
            self._packet(0, 0, flags)
            self._packet(1, 0, SYN | ACK)
            self._packet(0, 0, ACK)
        return self

    def send(self, *sizes):
        """A packet with a payload of each size. The negative ones are the server's."""
        for size in sizes:
            self._packet(int(size < 0), abs(size), ACK)
        return self

    def wait(self, seconds):
        self.time += seconds
        return self

    def _packet(self, side, size, flags):
        (source, source_port), (destination, port) = self.ends[side], self.ends[1 - side]
        if self.protocol == "tcp":
            numbers = {"seq": self.sequence[side], "ack": self.sequence[1 - side] if flags & ACK else 0}
            body = dpkt.tcp.TCP(sport=source_port, dport=port, flags=flags, data=bytes(size), **numbers)
            self.sequence[side] += size + bool(flags & SYN)
        else:
            body = dpkt.udp.UDP(sport=source_port, dport=port, ulen=8 + size, data=bytes(size))
        self.add(source, destination, PROTOCOLS[self.protocol.upper()], bytes(body))

    def add(self, source, destination, protocol, body):
        """Any IP packet, in a frame that is padded as on the wire."""
        addresses = {"src": ip_address(source).packed, "dst": ip_address(destination).packed}
        if ip_address(source).version == 4:
            packet, kind = dpkt.ip.IP(p=protocol, data=body, **addresses), b"\x08\x00"
        else:
            packet, kind = dpkt.ip6.IP6(nxt=protocol, plen=len(body), hlim=64, data=body, **addresses), b"\x86\xdd"
        self.time += 0.001
        self.frames.append((self.time, (bytes(12) + kind + bytes(packet)).ljust(60, b"\0")))
        return self
