"""Each tool's flows, from its file to the verdicts."""

import json
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

import ringfence as rf
from ringfence.network.windows import SourceWindows

# Each has a first line, and a template for a flow. `serial` says nothing about a flow, and differs from day to day.
FORMATS = {
    "argus": (
        "StartTime,Dur,Proto,SrcAddr,Sport,Dir,DstAddr,Dport,TotPkts,TotBytes,SrcTCPBase",
        "{slashed},0.5,tcp,{source},{client},  ->,10.0.1.1,{port},{packets},{size},{serial}",
    ),
    "nfdump": (
        "ts,te,td,sa,da,sp,dp,pr,ipkt,ibyt,in",
        "{date},{date},0.5,{source},10.0.1.1,{client},{port},TCP,{packets},{size},{serial}",
    ),
    "netflow": (
        "IPV4_SRC_ADDR|IPV4_DST_ADDR|L4_SRC_PORT|L4_DST_PORT|PROTOCOL|IN_PKTS|IN_BYTES|FIRST_SWITCHED|INPUT_SNMP",
        "{source}|10.0.1.1|{client}|{port}|6|{packets}|{size}|{epoch}|{serial}",
    ),
    "ipfix": (
        "flowStartSeconds,sourceIPv4Address,destinationIPv4Address,sourceTransportPort,destinationTransportPort,"
        "packetDeltaCount,octetDeltaCount,ingressInterface",
        "{epoch},{source},10.0.1.1,{client},{port},{packets},{size},{serial}",
    ),
    "aws": (
        "version account-id interface-id srcaddr dstaddr srcport dstport protocol packets bytes start end action "
        "log-status\n2 123456789012 eni-1 - - - - - - - 1780000000 1780000060 - NODATA",
        "2 123456789012 eni-1 {source} 10.0.1.1 {client} {port} 6 {packets} {size} {epoch} {epoch} ACCEPT OK",
    ),
    "fortigate": (
        'date=2026-05-28 type="event" msg="Admin login"',
        'devname="fw{serial}" type="traffic" eventtime={epoch}000000000 srcip={source} srcport={client} dstip=10.0.1.1 '
        "dstport={port} proto=6 sentbyte={size} rcvdbyte={size} sentpkt={packets}",
    ),
    "suricata": (
        json.dumps({"timestamp": "2026-05-28T20:00:00+0000", "event_type": "dns", "dns": {"rrname": "a"}}),
        '{{"timestamp":"2026-05-28T20:00:00+0000","event_type":"flow","in_iface":"eth{serial}","src_ip":"{source}",'
        '"src_port":{client},"dest_ip":"10.0.1.1","dest_port":{port},"proto":"TCP",'
        '"flow":{{"pkts_toserver":{packets},"bytes_toserver":{size},"start":"{date}"}}}}',
    ),
}


def log(name, start, ordinary, burst=0):
    """Flows five seconds apart from many hosts, and then a `burst` of ten a second from one."""
    rng = np.random.default_rng(start)
    header, line = FORMATS[name]
    lines = [header]
    for number in range(ordinary + burst):
        epoch = start + 5 * min(number, ordinary) + max(number - ordinary, 0) // 10
        time = datetime.fromtimestamp(epoch, UTC)
        packets = rng.integers(2, 20)
        flow = {"epoch": epoch, "date": f"{time:%F %T}", "slashed": f"{time:%Y/%m/%d %T.%f}", "packets": packets}
        flow |= {"source": f"10.0.0.{rng.integers(1, 30) if number < ordinary else 99}", "size": packets * 100}
        flow |= {"client": rng.integers(32768, 60999), "port": rng.choice([22, 443]), "serial": start // 1000 % 1000}
        lines.append(line.format(**flow))
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize("name", FORMATS)
def test_a_later_day_passes_and_a_burst_is_caught(tmp_path, name):
    (tmp_path / "train").write_text(log(name, 1_780_000_000, 400))
    (tmp_path / "later").write_text(log(name, 1_780_086_400, 200, burst=100))
    model = rf.fit(tmp_path / "train")
    port = model.rules.schema.by_column([model.meter.columns["port"]]).popitem()[1]
    assert (model.meter.name, port.kind, port.categories) == (name, "code", (22, 443))
    rf.check_files(model, tmp_path / "later", tmp_path / "checked.parquet")
    flagged = pl.read_parquet(tmp_path / "checked.parquet")["anomaly"]
    assert len(flagged) == 300
    assert flagged[:200].sum() <= 10
    assert flagged[200:].sum() >= 90


def test_rules_that_name_no_clock_count_as_they_were_fitted():
    """Before their meters were known, these flows went by the commonly named clock, and by no duration."""
    argus = {"StartTime": [0.5, 1.5], "Dur": [0, 900], "SrcAddr": "10.0.0.1", "Dport": 22, "TotPkts": 1}
    suricata = {"timestamp": [0.5, 1.5], "flow.start": [0.5, 900.5], "src_ip": "10.0.0.1", "flow.pkts_toserver": 1}
    for flows in argus, suricata:
        assert SourceWindows(["source_flows_60s"]).add(pl.DataFrame(flows))["source_flows_60s"].to_list() == [1, 2]


def test_a_log_of_alerts_alone_is_learned_and_checked_as_it_is(tmp_path):
    alerts = log("suricata", 1_780_000_000, 200).replace('"event_type":"flow"', '"event_type":"alert"')
    (tmp_path / "alerts.json").write_text(alerts.partition("\n")[2])
    assert rf.check_files(rf.fit(tmp_path / "alerts.json"), tmp_path / "alerts.json").rows == 200
