import json
import os
import queue
import shutil
import signal
import subprocess
import sys
import threading
import time

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ringfence.checking.watching import Watch
from ringfence.errors import InputError
from ringfence.io.live.logfile import follow
from ringfence.io.live.records import MAX_LINE, Records
from ringfence.io.live.streams import NEW_FILE, gathered
from ringfence.model import Model
from ringfence.network.meters import recognise
from ringfence.rules import RuleSet

RULES = json.dumps(
    {
        "features": [{"name": name, "kind": "whole"} for name in ("orig_bytes", "source_ports_60s")],
        "envelope": [{"feature": "orig_bytes", "max": 1000}, {"feature": "source_ports_60s", "max": 3}],
        "rules": [{"conditions": []}],
    }
)
MODEL = Model(RuleSet.from_json(RULES))
HEADER = b"ts,src_ip,dst_ip,dst_port,orig_bytes\n"
ZEEK_HEADER = b"#separator \\x09\n#fields\t" + HEADER.replace(b",", b"\t")


def as_csv(size, port=80):
    return f"1700000001.5,10.0.0.1,10.0.0.2,{port},{size}\n".encode()


def as_zeek(size):
    return as_csv(size).replace(b",", b"\t")


def as_json(size, port=80):
    record = {"ts": 1700000001.5, "src_ip": "10.0.0.1", "dst_ip": "10.0.0.2", "dst_port": port, "orig_bytes": size}
    return json.dumps(record).encode() + b"\n"


def sizes(*arrivals):
    records = Records("log", MODEL.rules.schema)
    return [size for chunks in arrivals for batch in records.feed(chunks) for size in batch.rows["orig_bytes"]]


FORMATS = [(HEADER, as_csv), (ZEEK_HEADER, as_zeek), (b"", as_json)]


@given(st.sampled_from(FORMATS), st.integers(20, 300))
def test_chunks_may_end_anywhere(form, size):
    header, line = form
    data = (header + b"".join(map(line, range(6)))).rstrip()
    assert sizes(*([data[at : at + size]] for at in range(0, len(data), size)), [NEW_FILE]) == list(range(6))


@pytest.mark.parametrize(("header", "line"), FORMATS)
@pytest.mark.parametrize("fault", ["word", "torn", "noise", "quote"])
def test_a_bad_line_is_reported_by_its_number_and_the_rest_are_read(header, line, fault, caplog):
    bad = {"word": line("many"), "torn": line(1)[:17] + b"\n", "noise": b"\xff\xfe\x00 x\n", "quote": b'"open\n'}[fault]
    lines = [*map(line, range(5)), bad, *map(line, range(5, 9)), bad, line(9)]
    assert sizes([header, *lines]) == list(range(10))
    offset = header.count(b"\n")
    skipped = [message.partition(", was skipped")[0] for message in caplog.messages if "was skipped" in message]
    assert skipped == [f"log, line {offset + 6}", f"log, line {offset + 11}"]


def test_json_may_start_in_the_middle_of_a_line(caplog):
    assert sizes([as_json(0)[20:], as_json(1)]) == [1]
    assert "line 1, was skipped" in caplog.text
    assert sizes([b"noise\n"], [as_json(1)]) == [1]
    assert sizes([as_json(0)[20:]], [as_json(1)]) == [1]


def test_an_endless_line_is_not_held(caplog):
    records = Records("log", MODEL.rules.schema)
    for chunk in [as_json(1), *[b"x" * MAX_LINE] * 5]:
        list(records.feed([chunk]))
    assert len(records._partial) <= 2 * MAX_LINE
    assert [len(batch.rows) for batch in records.feed([b"x\n" + as_json(2)])] == [1]
    assert "line 2, was skipped" in caplog.text


def test_a_rotated_log_may_have_other_columns_or_no_header():
    reordered = b"orig_bytes,ts\n2,1.5\n"
    assert sizes([HEADER, as_csv(1), NEW_FILE, reordered, NEW_FILE, b"3,2.5\n"]) == [1, 2, 3]


@pytest.mark.parametrize(
    ("data", "message"),
    [(b"a,b\n1,2\n", "orig_bytes"), (b'{"a": 1}\n{"a": 2}\n', "orig_bytes"), (b"PAR1\x15", "check")],
)
def test_a_log_of_another_kind_is_refused(data, message):
    with pytest.raises(InputError, match=message):
        sizes([data])


def test_a_log_is_followed_through_renaming_and_truncation(tmp_path):
    log, old = tmp_path / "conn.log", tmp_path / "conn.log.1"
    log.write_bytes(b"first\n")
    chunks = follow(log, lambda: False)
    assert next(chunks) == b"first\n"
    with log.open("ab", buffering=0) as writer:
        log.rename(old)
        log.touch()
        writer.write(b"still the old file\n")
        assert next(chunks) == b"still the old file\n"
        writer.write(b"its last\n")
    log.write_bytes(b"new\n")
    assert [next(chunks) for _ in range(3)] == [b"its last\n", NEW_FILE, b"new\n"]
    log.write_bytes(b"truncated, and already longer\n")
    assert [next(chunks) for _ in range(2)] == [NEW_FILE, b"truncated, and already longer\n"]


def test_reading_waits_for_a_slow_consumer_and_passes_errors_on():
    def chunks():
        yield from [b"12345"] * 100
        raise OSError("unplugged")

    batches = []
    with pytest.raises(OSError, match="unplugged"):
        for batch in gathered(chunks(), 20, lambda: False):
            batches.append(len(batch))
    assert (max(batches), sum(batches)) == (4, 100)


def watched(model, path, rows):
    watch = Watch(model, str(path), lambda: watch.rows >= rows)
    return pl.concat(watch, how="diagonal_relaxed")


def test_a_record_that_lacks_its_time_does_not_stop_the_stream(tmp_path):
    (log := tmp_path / "log").write_bytes(as_json(5000))
    watch = Watch(MODEL, str(log), lambda: watch.rows >= 2)
    alerts = iter(watch)
    next(alerts)
    with log.open("ab") as file:
        file.write(b'{"orig_bytes": 1}\n')
    assert "source_ports_60s is missing" in pl.concat(alerts)["reason"][0]


@pytest.mark.parametrize("flows", ['{"orig_bytes": 1, "orig_ip_bytes": 41}\n', "Flow Duration,Tot Fwd Pkts\n1,2\n"])
def test_flows_of_another_meter_are_refused(tmp_path, flows):
    (log := tmp_path / "log").write_text(flows)
    with pytest.raises(InputError, match=r"come from (Zeek|CICFlowMeter), .* on flows from \w+\.$"):
        watched(Model(MODEL.rules, meter=recognise(["orig_bytes", "reply_bytes"])), log, 1)


def test_a_source_that_does_not_exist_is_refused():
    with pytest.raises(InputError, match="neither a file nor a network interface"):
        Watch(MODEL, "no such source", lambda: False)


@pytest.fixture
def start(tmp_path):
    """Starts the command, and waits until it says that it is watching."""
    (model := tmp_path / "rules.json").write_text(RULES)
    started = []

    def start(source, *prefix):
        command = [*prefix, sys.executable, "-m", "ringfence", "watch", model, source]
        pipe = subprocess.PIPE
        started.append(process := subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0))
        assert any(note.startswith(b"Watching") for note in process.stderr)
        return process

    yield start
    for process in started:
        with process:
            process.kill()


def next_alert(process):
    lines = queue.SimpleQueue()
    threading.Thread(target=lambda: lines.put(process.stdout.readline()), daemon=True).start()
    return json.loads(lines.get(timeout=120))


def test_alerts_come_while_the_pipe_is_open_and_ctrl_c_stops_cleanly(start):
    process = start("-")
    process.stdin.write(as_json(10) + b"{oops\n" + as_json(5000))
    alert = next_alert(process)
    assert (alert["orig_bytes"], alert["anomaly"], alert["source_ports_60s"]) == (5000, True, 1)
    for port in (21, 22, 23):
        process.stdin.write(as_json(10, port))
    assert next_alert(process)["reason"].startswith("source_ports_60s is 4")
    process.send_signal(signal.SIGINT)
    assert process.wait(120) == 0
    notes = process.stderr.read().decode().splitlines()
    assert "line 2, was skipped" in notes[0]
    assert notes[1:] == ["5 records, 2 alerts, 1 bad line."]


def test_an_alert_keeps_an_infinite_value(start):
    process = start("-")
    process.stdin.write(HEADER + as_csv("inf"))
    assert next_alert(process)["orig_bytes"] == "inf"


@pytest.mark.parametrize("busy", [False, True])
def test_a_closed_output_stops_it_cleanly(start, tmp_path, busy):
    (log := tmp_path / "log").write_bytes(HEADER + as_csv(5000) * (50_000 if busy else 1))
    process = start(log)
    next_alert(process)
    process.stdout.close()
    assert process.wait(120) == 0
    assert process.stderr.read().count(b"\n") == 1


@pytest.fixture
def namespace():
    """The prefix that runs a command in a network namespace of its own, with only loopback."""
    pytest.importorskip("nfstream")
    name = f"ringfence-watch-{os.getpid()}-{time.monotonic_ns()}"
    if not shutil.which("ip") or subprocess.run(["ip", "netns", "add", name], capture_output=True).returncode:
        pytest.skip("making a network namespace needs iproute2 and root")
    try:
        subprocess.run(["ip", "-n", name, "link", "set", "lo", "up"], check=True)
        yield ["ip", "netns", "exec", name]
    finally:
        subprocess.run(["ip", "netns", "delete", name], check=True)


def test_an_interface_gives_flows_as_they_end_and_the_open_ones_at_the_stop(start, namespace):
    process = start("lo", *namespace)
    traffic = """
import socket
for port in range(7001, 7005):
    socket.socket().connect_ex(("127.0.0.1", port))
datagrams = socket.socket(type=socket.SOCK_DGRAM)
datagrams.bind(("127.0.0.2", 7000))
datagrams.sendto(bytes(1200), ("127.0.0.2", 7000))
"""
    subprocess.run([*namespace, sys.executable, "-c", traffic], check=True)
    assert next_alert(process)["reason"].startswith("source_ports_60s is 4")  # ten seconds after the resets
    process.terminate()
    assert next_alert(process)["orig_bytes"] == 1228
    assert process.wait(120) == 0
    assert b"9 packets, 0 skipped" in process.stderr.read()


def test_an_interface_that_goes_away_is_an_error(start, namespace):
    subprocess.run([*namespace, "ip", "link", "add", "near", "up", "type", "veth", "peer", "far"], check=True)
    process = start("near", *namespace)
    subprocess.run([*namespace, "ip", "link", "delete", "near"], check=True)
    assert process.wait(120) == 2
    assert b"near has gone away" in process.stderr.read()


def test_lines_that_reach_a_rotated_log_late_are_not_lost(tmp_path):
    log, old = tmp_path / "conn.log", tmp_path / "conn.log.1"
    log.write_bytes(b"first\n")
    chunks = follow(log, lambda: False)
    assert next(chunks) == b"first\n"
    log.rename(old)
    log.write_bytes(b"new\n")
    assert [next(chunks), next(chunks)] == [NEW_FILE, b"new\n"]
    with old.open("ab") as file:
        file.write(b"late\nhalf a li")
    assert next(chunks) == b"late\n"


def test_a_log_that_is_not_there_yet_is_waited_for(tmp_path, caplog):
    watch = Watch(MODEL, str(tmp_path / "conn.log"), lambda: watch.rows == 1)
    assert "Waiting for it" in caplog.text
    threading.Timer(0.2, (tmp_path / "conn.log").write_bytes, [HEADER + as_csv(5000)]).start()
    assert [alerts["orig_bytes"].item() for alerts in watch] == [5000]
