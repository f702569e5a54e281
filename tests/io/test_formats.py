"""What particular tools write."""

import csv
import json
import subprocess
import sys

import polars as pl
import pytest
import xlsxwriter

from ringfence import InputError, read_table
from ringfence.data.schema import AbsentColumnsError, Feature, Schema
from ringfence.io import json_documents
from ringfence.io.live.records import Records
from ringfence.io.read import Parser
from tests.io.test_read import CLEAN, TABLE, workbook


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        (
            "Price,Close,Volume\nTicker,Z,Z\nDate,,\n2025-01-06,98.5,7\n2025-01-07,99.5,8\n2025-01-08,97.5,9\n",
            {"Date": ["2025-01-06", "2025-01-07", "2025-01-08"], "Close": [98.5, 99.5, 97.5], "Volume": [7, 8, 9]},
        ),
        (
            ("#group,false,true\n#datatype,long,string\n#default,,\n,_value,_field\n" + ",5,a\n" * 9 + "\n") * 2,
            {"unnamed_1": [None] * 18, "_value": [5] * 18, "_field": ["a"] * 18},
        ),
        (
            "ts,ipkt,ibyt\n1,2,90\nSummary\nflows,bytes,packets,avg_bps,avg_pps,avg_bpp\n1,90,2,0,0,45\n" * 2,
            {"ts": [1, 1], "ipkt": [2, 2], "ibyt": [90, 90]},
        ),
        ("n,Dport\n1,domain\n2,8080\n3,0x0008\n", {"n": [1, 2, 3], "Dport": [53, 8080, 8]}),
        ("n;heat\n" + "".join(f"1;{n},5 °C\n" for n in range(6)), {"n": [1] * 6, "heat": [n + 0.5 for n in range(6)]}),
        ("n,term\n1,36 h\n2,60 h\n", {"n": [1, 2], "term": ["36 h", "60 h"]}),
        ('n,amount\n1,"1,242.52 CR"\n2,7.00\n3,5 Dr\n', {"n": [1, 2, 3], "amount": [-1242.52, 7, 5]}),
        (
            '<189>a=1 msg="x \\"y\\" z=3" b=0.5\n<189>a=2 msg=two words c=on\n',
            {
                "prefix": ["<189>"] * 2,
                "a": [1, 2],
                "msg": ['x "y" z=3', "two words"],
                "b": [0.5, None],
                "c": [None, "on"],
            },
        ),
        ("n,query\n1,a=1 b=2 c=3\n", {"n": [1], "query": ["a=1 b=2 c=3"]}),
        (
            "% p\n@RELATION p\n@attribute 'in let' real\n@attribute mode{a,b}\n@data\n1.5, 'it\\'s, on'\n% x\n?,b\n",
            {"in let": [1.5, None], "mode": ["it's, on", "b"]},
        ),
    ],
    ids=["levels", "InfluxDB", "nfdump", "ports", "unit", "few units", "credits", "pairs", "pairs in a cell", "ARFF"],
)
def test_text_formats(saved, content, columns):
    assert read_table(saved(content)).to_dict(as_series=False) == columns


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("@relation r\n@attribute a real\n@data\n{0 1}\n", "Line 4 is a sparse row of ARFF"),
        ("a=1 b=2 c=3\n" * 20 + "oops\n", "Line 21 has no key=value pair"),
        ("proto  port  bytes\n" + "tcp    80    5\n" * 9 + "arp          6\n", "Line 11 .* Export it with commas"),
        ("n,balance\n1,5.00\n2,7.00\n3,9.00 DR\n", "data row 3 has '9.00 DR'"),
        ("#fields\tp\n#types\tport\n1.032\n", "'1.032', which Zeek does not write as a port"),
        ('[{"a":1},\n{"a":2}', "list is not closed"),
        ('[{"a":1},\n{"a":},\n{"a":3}]', "Line 2 is not valid JSON"),
        ('[{"a":1},2]', "something other than objects"),
        (b"\xd0\xcf\x11\xe0" + bytes(600), "damaged or cut short"),
    ],
    ids=range(9),
)
def test_refusals(saved, content, message):
    with pytest.raises(InputError, match=f"table.csv: .*{message}"):
        read_table(saved(content))


TUPLE = "1780000000,10.0.0.1,10.0.0.2,5000,53"
FLOW = (1780000000, "10.0.0.1", "10.0.0.2", 5000, 53)


@pytest.mark.parametrize(
    ("document", "rows"),
    [
        ({"Label": "CPU", "Datapoints": [{"Average": 1.5}, {"Average": 2.5}]}, [(1.5,), (2.5,)]),
        (
            {"MetricDataResults": [{"Label": "CPU", "Timestamps": [8, 9], "Values": [1, 2]}]},
            [("CPU", 8, 1), ("CPU", 9, 2)],
        ),
        (
            {"data": {"result": [{"metric": {"job": "a"}, "values": [[8, "1.5"], [9, "2"]]}]}},
            [("a", 8, 1.5), ("a", 9, 2)],
        ),
        ({"value": [{"name": {"value": "CPU"}, "timeseries": [{"data": [{"average": 3}]}]}]}, [("CPU", 3)]),
        ({"hourly": {"time": [8, 9], "heat": [1.5, 2.5]}}, [(8, 1.5), (9, 2.5)]),
        (
            {"records": [{"properties": {"flows": [{"rule": "r", "flows": [{"flowTuples": [f"{TUPLE},U,O,A"]}]}]}}]},
            [(*FLOW, "udp", "O", "A", "r")],
        ),
        (
            {
                "records": [
                    {
                        "flowRecords": {
                            "flows": [{"flowGroups": [{"rule": "r", "flowTuples": [f"{TUPLE},17,O,E,NX,1,2,3,4"]}]}]
                        }
                    }
                ]
            },
            [(*FLOW, 17, "O", "E", "NX", 1, 2, 3, 4, "r")],
        ),
        ({"a": 1, "b": {"c": 2}}, [(1, 2)]),
    ],
)
@pytest.mark.parametrize("indent", [None, 1])
def test_records_inside_one_json_object(saved, document, rows, indent):
    assert read_table(saved(json.dumps(document, indent=indent))).rows() == rows


def test_a_json_list_is_streamed_and_an_object_has_a_limit(saved, small_blocks, monkeypatch):
    monkeypatch.setattr(json_documents, "MAX_JSON_OBJECT_BYTES", 5000)
    records = [{"n": n, "note": "a}, {\n]"} for n in range(9000)]
    for indent in None, 1:
        assert read_table(saved(json.dumps(records, indent=indent))).to_dicts() == records
    with pytest.raises(InputError, match="one JSON object of more than the limit"):
        read_table(saved(json.dumps({"records": records})))


def test_one_long_line_of_json_keeps_its_accents(saved):
    records = [{"name": "plain"}] * 100_000 + [{"name": "Café"}]
    assert read_table(saved(json.dumps(records, ensure_ascii=False)))["name"][-1] == "Café"


def test_a_key_that_no_record_has_is_absent(saved, caplog):
    schema = Schema.infer({"a": [1.5], "b": [2.5]})
    content = lines(*[{"a": 1, "renamed": 9, "note": None}] * 1000)
    with pytest.raises(AbsentColumnsError, match="absent: 'b'"):
        read_table(saved(content), schema)
    assert read_table([saved(content), saved(lines({"b": 2}), "more")], schema)["b"].count() == 1
    Parser("stream", schema).feed(content.encode())
    assert "No record so far has 'b'" in caplog.text


def test_zeek_s_escapes_sets_and_types_read_as_its_json_does(saved):
    text = (
        "#separator \\x7c\n#set_separator|;\n#fields|id.orig_h|query|version|answers|TTLs\n"
        "#types|addr|string|string|set[string]|vector[interval]\n"
        "10.0.0.1|a\\x7cb\\\\c|1.10|x;y|60.000000;2.500000\n10.0.0.1|\\x2d|1.1|(empty)|-\n"
    )
    records = [
        {"id.orig_h": "10.0.0.1", "query": "a|b\\c", "version": "1.10", "answers": ["x", "y"], "TTLs": [60.0, 2.5]},
        {"id.orig_h": "10.0.0.1", "query": "-", "version": "1.1", "answers": []},
    ]
    rows = [("10.0.0.1", "a|b\\c", "1.10", "x,y", "60.0,2.5"), ("10.0.0.1", "-", "1.1", None, None)]
    assert read_table(saved(text)).rows() == read_table(saved(lines(*records))).rows() == rows
    learned = Schema((Feature("answers", "category", ('["x","y"]', "[]")),))
    assert read_table(saved(lines(*records)), learned)["answers"].to_list() == ['["x","y"]', "[]"]


def test_a_row_of_zeek_s_is_no_header_for_starting_with_a_hash(saved):
    assert read_table(saved("#fields\tchannel\tn\n#linux\t1\n#close\t2024\n")).rows() == [("#linux", 1)]


def test_only_suricata_s_flows_are_read_if_there_are_any(saved, caplog):
    flow = {"timestamp": "t", "event_type": "flow", "flow": {"pkts_toserver": 2}}
    alert = {"timestamp": "t", "event_type": "alert", "flow": {"pkts_toserver": 1}, "alert": {"gid": 1}}
    statistics = {"timestamp": "t", "event_type": "stats", "stats": {"uptime": 8}}
    path = saved(lines(alert, flow, statistics, flow))
    assert read_table(path).to_dicts() == [{"timestamp": "t", "event_type": "flow", "flow.pkts_toserver": 2}] * 2
    assert "2 records skipped whose event_type is not flow" in caplog.text
    assert len(read_table(saved(lines(alert, alert), "alerts.json"))) == 2
    of_all_events = Schema.infer({"event_type": ["flow", "alert"], "flow.pkts_toserver": [2, 1]})
    assert len(read_table(path, of_all_events)) == 4


def test_a_unit_may_not_change_from_file_to_file(saved, small_blocks):
    paths = [saved("a,b\n" + "".join(f"1,{n} {unit}\n" for n in range(1, 9)), unit) for unit in ("ms", "s")]
    with pytest.raises(InputError, match="has '1 s'"):
        read_table(paths)


def test_the_separator_header_and_decimal_mark_can_be_given(saved):
    assert read_table(saved("a:b\n1:2\n"), separator=":").to_dicts() == [{"a": 1, "b": 2}]
    assert read_table(saved("7,9\n1,2\n"), header=1).to_dicts() == [{"7": 1, "9": 2}]
    assert read_table(saved("a,b\nc,d\n"), header=0).rows() == [("a", "b"), ("c", "d")]
    assert read_table(saved("x;y;z;w\n" * 9 + CLEAN), header=10).equals(TABLE)
    assert read_table(saved(workbook(a=[["a", "b"], [7, 9], [1, 2]])), header=3).to_dicts() == [{"7": 1, "9": 2}]
    ambiguous = saved("a;b\nx;1.234\n")
    assert [read_table(ambiguous, decimal=mark)["b"][0] for mark in ".,"] == [1.234, 1234]
    for wrong in {"separator": ";;"}, {"header": -1}, {"header": 5}, {"decimal": "'"}:
        with pytest.raises(InputError, match=f"`{min(wrong)}`"):
            read_table(ambiguous, **wrong)


@pytest.mark.parametrize("corner", ["XFD1048576", "Z1000000"])
def test_a_far_cell_in_a_workbook_is_named(tmp_path, corner):
    with xlsxwriter.Workbook(tmp_path / "far.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "a")
        sheet.write(corner, "x")
    with pytest.raises(InputError, match=f"reaches to cell {corner}"):
        read_table(tmp_path / "far.xlsx")


def test_a_folder_s_other_files_are_named(saved, tmp_path, caplog):
    saved("a\n1\n", "in/day.csv"), saved("a\n2\n", "in/license.csv"), saved("About", "in/notes.md")
    checked = pl.DataFrame({"a": [3], "anomaly": False, "severity": 0.0, "reason": None})
    saved(checked.write_csv(), "in/alerts.csv"), saved(checked.write_ndjson(), "in/alerts.jsonl")
    checked.write_parquet(tmp_path / "in/alerts.parquet")
    assert read_table(tmp_path / "in").rows() == [(1,), (2,)]
    assert "as no table: notes.md" in caplog.text
    assert "earlier output of `check`: alerts.csv, alerts.jsonl, alerts.parquet" in caplog.text
    saved(checked.write_csv(), "out/alerts.csv")
    assert len(read_table(tmp_path / "out")) == 1


def test_a_day_of_zeek_s_logs_stands_for_its_connections(saved, tmp_path, caplog):
    for name in "conn.00.log", "older.log":
        saved("#fields\tts\tconn_state\n1.5\tSF\n", f"day/{name}")
    saved("#fields\tts\tquery\n1.5\ta\n", "day/dns.00.log"), saved("== Total ==", "day/conn-summary.00.log")
    assert read_table(tmp_path / "day").rows() == [(1.5, "SF")] * 2
    assert "conn-summary.00.log, dns.00.log" in caplog.text


def test_bad_lines_in_a_stream_make_no_repeated_header(caplog):
    records = Records("stream", Schema.infer({"a": [1], "b": [2]}))
    batches = list(records.feed([b"a,b\n1,2\n1,x\n2,2\n3,y\n1,1\n", b""]))
    assert (sum(len(batch.rows) for batch in batches), records.bad) == (3, 2)
    assert "repeated" not in caplog.text


def test_the_process_s_limit_on_csv_cells_is_left_alone(saved):
    program = "import csv; a = csv.field_size_limit(); import ringfence.io.read; assert csv.field_size_limit() == a"
    subprocess.run([sys.executable, "-c", program], check=True)
    limit = csv.field_size_limit()
    assert len(read_table(saved("n,note\n1," + "x" * (limit + 1) + "\n"))["note"][0]) > limit == csv.field_size_limit()
