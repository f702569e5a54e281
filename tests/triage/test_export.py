"""An exported incident, in the engines that can run here."""

import sqlite3
from dataclasses import replace
from pathlib import Path

import duckdb
import numpy as np
import parsuricata
import polars as pl
import pytest
import yaml
from sigma.backends.sqlite import sqliteBackend
from sigma.collection import SigmaCollection

from ringfence.errors import InputError
from ringfence.export import incident_block
from ringfence.export.incident import sigma
from ringfence.rules.incidents import Block, IncidentFile
from ringfence.rules.signature import Signature, Term
from tests.export import lab, suricata
from tests.export.suricata import Flow
from tests.fitting.days import DAY, day, scan
from tests.triage.events import calls, with_planted


@pytest.fixture(scope="module")
def rows():
    crowd = day(7, 200).with_columns(pl.col("ts") - 6 * DAY, protocol=pl.lit("udp"), duration=50.0)
    return with_planted(scan(300, DAY + 500), calls(np.full(60, 120)), crowd)


@pytest.fixture(scope="module")
def triage(server, rows):
    return server.triage(rows)


@pytest.fixture
def numbers(triage, tmp_path):
    triage.save(tmp_path / "found.json")
    return {incident.kind: incident.incident for incident in reversed(triage.found.incidents)}


def test_the_file_holds_all(triage, numbers, tmp_path):
    assert IncidentFile.load(tmp_path / "found.json") == triage.found


@pytest.mark.parametrize("kind", ["source", "pair", "surge"])
def test_queries_select_the_incident(run, triage, rows, numbers, kind):
    export = f"export found.json --incident {numbers[kind]} --to"
    wanted = rows.filter(triage.membership == numbers[kind])["ts"].to_list()
    result = run(f"{export} sql --dialect duckdb --table rows")
    assert "would have hit 0 rows of the baseline" in result.stderr
    assert duckdb.sql(result.stdout).pl()["ts"].to_list() == wanted

    database = sqlite3.connect(":memory:")
    rows.to_pandas().to_sql("flows", database, index=False)
    (converted,) = sqliteBackend().convert(SigmaCollection.from_yaml(run(f"{export} sigma").stdout))
    for query in run(f"{export} sql").stdout, "SELECT * FROM flows WHERE " + converted.partition("WHERE")[2]:
        assert [row[0] for row in database.execute(query)] == wanted
    database.close()


def test_sigma_names_the_meters_own_log_if_that_has_the_columns(triage):
    def rule(*terms, **options):
        incident = replace(triage.found.incidents[0], meter="zeek", signature=Signature(terms))
        return yaml.safe_load(sigma(incident, **options))

    port, local = Term("id_resp_p", "code", (22,)), Term("local_orig", "whole", low=1)
    native = rule(port, local)
    assert native["logsource"] == {"product": "zeek", "service": "conn"}
    assert [*native["detection"].values()][:2] == [{"id.resp_p": [22]}, [{"local_orig": True}]]
    assert rule(port, table="conn")["logsource"] == {"product": "ringfence", "service": "conn"}
    assert rule(port, Term("source_flows_60s", "whole", low=9))["logsource"]["product"] == "ringfence"
    assert triage.found.incidents[0].meter == "unknown"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--incident 9 --to sql", "no incident 9"),
        ("--to sql", "give --incident"),
        ("--incident 1 --to nftables --host 10.0.0.1", "no use for --host"),
        ("--incident {surge} --to nftables", "would cut other traffic"),
    ],
)
def test_refusals(run, numbers, options, message):
    assert message in run(f"export found.json {options.format(**numbers)}", code=2).text


def blocking(triage, sources=(), destinations=(), ports=(), protocols=("tcp",), **changes):
    block = Block(sources, destinations, ports, protocols, names_protocol=False)
    return replace(triage.found.incidents[0], block=block, **changes)


@pytest.mark.parametrize("address", ["786", "10.0.0.1; flush ruleset", "fe80::1%$(reboot)"])
def test_only_addresses_reach_a_firewall(triage, address):
    with pytest.raises(InputError, match="needs IP addresses"):
        incident_block.write(blocking(triage, (address,)), "iptables")


def test_a_summary_stays_a_comment(run, triage, numbers):
    hostile = blocking(triage, ("10.0.0.1",), summary="a\nreboot\rreboot \\\n*/ reboot")
    replace(triage.found, incidents=(hostile,)).save("found.json")
    for target in "sql", "nftables", "iptables", "suricata":
        text = run(f"export found.json --incident 1 --to {target}").stdout
        assert all(line.startswith(("#", "--")) for line in text.splitlines() if "reboot" in line)


def test_signatures_parse_and_have_ids_of_their_own(triage):
    sources = (*(f"10.0.0.{n}" for n in range(30)), "2001:db8::1")
    text = incident_block.write(blocking(triage, sources, (), (53,), ("tcp", "udp", "icmp")), "suricata")
    signatures = parsuricata.parse_rules(text)
    assert len({str(signature).partition("sid")[2] for signature in signatures}) == len(signatures) == 9


@pytest.mark.parametrize("version", [4, 6])
@pytest.mark.parametrize("target", ["nftables", "iptables"])
def test_a_block_rule_stops_that_traffic_and_no_other(triage, target, version, tmp_path):
    with lab.hosts(3) as (attacker, server, other):

        def load(incident, **options):
            Path(tmp_path, "rule").write_text(incident_block.write(incident, target, **options))
            for _ in range(2):
                server.run(*(["nft", "-f"] if target == "nftables" else ["sh"]), str(tmp_path / "rule"))

        def gets_through(client, listener, port, exchange=lab.tcp):
            return exchange(client, listener, port, version=version, wait=lab.BRIEF)

        ends = (attacker.addresses[version],), (server.addresses[version],)
        assert lab.tcp(attacker, server, 8443, version=version)
        load(blocking(triage, *ends, (8443,), baseline_rows=5))
        assert lab.tcp(attacker, server, 8443, version=version)

        load(blocking(triage, *ends, (8443,), baseline_rows=0))
        assert not gets_through(attacker, server, 8443)
        assert lab.tcp(attacker, server, 8080, version=version)
        assert lab.udp(attacker, server, 8443, version=version)
        assert lab.tcp(other, server, 8443, version=version)
        assert lab.tcp(attacker, other, 8443, version=version)

        load(blocking(triage, ends[0], baseline_rows=5), enforce=True)
        assert not gets_through(attacker, server, 8080)
        assert not gets_through(attacker, other, 53, lab.udp)
        assert lab.tcp(other, attacker, 8080, version=version)


@pytest.mark.parametrize(("hits", "verdict"), [(0, "dropped"), (5, "reported")])
def test_suricata_stops_that_traffic_and_no_other(triage, hits, verdict):
    attacker, server, other = "203.0.113.1", "192.0.2.7", "198.51.100.9"
    incident = blocking(triage, (attacker,), (server,), (8443,), baseline_rows=hits)
    flows = [
        Flow("tcp", 8443, attacker, server),
        Flow("tcp", 8080, attacker, server),
        Flow("udp", 8443, attacker, server),
        Flow("tcp", 8443, other, server),
        Flow("tcp", 8443, attacker, other),
        Flow("tcp", 22, server, attacker),
    ]
    outcome = suricata.run(incident_block.write(incident, "suricata"), [flow.open().send(100, -100) for flow in flows])
    assert [outcome.verdict(flow) for flow in flows] == [verdict, *["passed"] * 5]
