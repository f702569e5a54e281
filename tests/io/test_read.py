import bz2
import gzip
import io
import json
import lzma
import zipfile
from compression import zstd
from datetime import datetime
from math import inf

import numpy as np
import polars as pl
import pytest
import xlsxwriter

from ringfence import InputError, read_table
from ringfence.data.schema import AbsentColumnsError, Schema
from ringfence.io.read import Parser, read_batches

CLEAN = "proto,size,rate\ntcp,1200,0.5\nudp,60,-1234.25\ntcp,35000,2\nicmp,84,7.125\n"
TABLE = pl.read_csv(CLEAN.encode())
HEADER, BODY = CLEAN.split("\n", 1)
ZEEK = (
    "#separator \\x09\n#unset_field\t-\n#fields\tts\tid.orig_h\tservice\tduration\tlocal\n"
    "#types\ttime\taddr\tstring\tinterval\tbool\n1.5\t10.0.0.1\tdns\t0.25\tT\n2.5\t10.0.0.2\t-\t-\tF\n#close\t2024\n"
)


def zipped(**members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def parquet(table):
    buffer = io.BytesIO()
    table.write_parquet(buffer)
    return buffer.getvalue()


def workbook(**sheets):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"default_date_format": "dd/mm/yy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for place, row in enumerate(rows):
                sheet.write_row(place + 1, 1, row)
    return buffer.getvalue()


RESAVINGS = {
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "aligned": CLEAN.replace(",", "   ").replace("\n", " \n  "),
    "padded": CLEAN.replace(",", " , "),
    "padded quotes": CLEAN.replace(",", '", "').replace("\n", '"\n"').removesuffix('"').replace("proto", '"proto'),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands points": CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200").replace("1234", "1.234"),
    "thousands commas": CLEAN.replace("1200", '"1,200"').replace("-1234.25", '"($1,234.25)"'),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "empty rows": "\n" + CLEAN.replace("udp", "\n  \n,,\nudp") + ",,\n\n",
    "title": "Weekly report, all hosts\n\n" + CLEAN,
    "padded title": "Weekly report,,\nRows,4,\n,,\n" + CLEAN,
    "comments": "# Exported: 2024-01-31\n" + CLEAN + "# end\n",
    "commented header": "# " + CLEAN,
    "declared separator": "sep=;\n" + CLEAN.replace(",", ";"),
    "units": f"{HEADER}\n,bytes,1/s\n{BODY}",
    "totals": CLEAN + "Total,36344,-1224.625\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "repeated header": CLEAN.replace("udp", f"\ufeff{HEADER}\nudp"),
    "code fence": f"```csv\n{CLEAN}```\n",
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 without BOM": CLEAN.encode("utf-16-be"),
    "UTF-32": CLEAN.encode("utf-32"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zstd": zstd.compress(CLEAN.encode()),
    "zip": zipped(**{"a.csv": CLEAN, "README": "About", "__MACOSX/._a.csv": "\0"}),
    "Parquet": parquet(TABLE),
    "Parquet in a zip": zipped(a=parquet(TABLE)),
    "JSON Lines": TABLE.write_ndjson(),
    "JSON": json.dumps(TABLE.to_dicts(), indent=2),
    "JSON in UTF-16": json.dumps(TABLE.to_dicts(), indent=2).encode("utf-16"),
    "xlsx": workbook(cover=[["Read me"]], data=[["Report"], [], TABLE.columns, *TABLE.rows()]),
}


@pytest.mark.parametrize("name", RESAVINGS)
def test_a_resaved_file_reads_like_the_clean_one(saved, name):
    path = saved(RESAVINGS[name])
    for table in (read_table(path), read_table(path, Schema.infer(TABLE))):
        assert (table.schema, table.rows()) == (TABLE.schema, TABLE.rows())


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1252", ["Überweisung", "Gebühr für März", "café crème"]),
        ("cp1252", ["€ 5", "°C"]),
        ("utf-8", ["é\x1b[2J"]),
        ("cp1251", ["Перевод средств", "Оплата услуг", "Снятие наличных"]),
        ("shift_jis", ["振込手数料", "クレジットカード", "現金の引き出し"]),
        ("gbk", ["银行转账", "信用卡付款", "现金提款"]),
    ],
)
def test_older_encodings_even_after_blocks_of_ascii(saved, small_blocks, encoding, words):
    kinds = ["cash"] * 1000 + words * 20
    path = saved(("kind,n\n" + "".join(f"{kind},1\n" for kind in kinds)).encode(encoding))
    assert read_table(path)["kind"].to_list() == kinds


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ("1,tcp\n2,udp\n", {"column_1": [1, 2], "column_2": ["tcp", "udp"]}),
        ("0,1,2\n3,4,5\n", {"column_1": [0, 3], "column_2": [1, 4], "column_3": [2, 5]}),
        ("0,1,2\n.5,.1,.7\n", {"0": [0.5], "1": [0.1], "2": [0.7]}),
        (",kind\n0,a\n1,b\n", {"unnamed_1": [0, 1], "kind": ["a", "b"]}),
        (
            '"x" "y"\n"1" 2 "a b"\n"2" 3 "c"\n"3" 4 "d"\n"4" 5 "e"\n',
            {"unnamed_1": [1, 2, 3, 4], "x": [2, 3, 4, 5], "y": ["a b", "c", "d", "e"]},
        ),
        ("city\nNew York\nSan Jose\n", {"city": ["New York", "San Jose"]}),
        ("value\n1,5\n2,25\n3,5\n", {"value": [1.5, 2.25, 3.5]}),
        (" -2.2e-001\n  2.0e-002\n", {"column_1": [-0.22, 0.02]}),
        (" a, a,b\n1,2,3\n", {"a": [1], "a_2": [2], "b": [3]}),
        ("a,b\n1,Infinity\nn/a,\n#DIV/0!,-inf\n", {"a": [1, None, None], "b": [inf, None, -inf]}),
        ("zip,id\n01234,12345678901234567890\n", {"zip": ["01234"], "id": ["12345678901234567890"]}),
        ("a;b\n192.168.100.101;2,5\n", {"a": ["192.168.100.101"], "b": [2.5]}),
        ("a,b\nTRUE,none\nfalse,NA\n", {"a": [True, False], "b": ["none", "NA"]}),
        ('n,disk\n1,5" wide\n2,"x\ny"\n3,z\n', {"n": [1, 2, 3], "disk": ['5" wide', "x\ny", "z"]}),
        ("n,a,b\n1,x,y\n2,x\n3,x,y\n", {"n": [1, 2, 3], "a": ["x"] * 3, "b": ["y", None, "y"]}),
        ("^a$,*\n1,x\n", {"^a$_": [1], "*_": ["x"]}),
        ('{"a":{"b":1},"c":[1,2]}\n{"d":"x"}\n', {"a.b": [1, None], "c": ["[1,2]", None], "d": [None, "x"]}),
        ('{"a":Infinity}\n{"a":1}\n', {"a": [inf, 1]}),
    ],
)
def test_awkward_tables(saved, content, columns):
    assert read_table(saved(content)).to_dict(as_series=False) == columns


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        (HEADER, "no rows"),
        (CLEAN.replace("35000", "lots"), "'size' holds numbers, but data row 3 has 'lots'"),
        (CLEAN.replace("1200,0.5", "lots,many"), "'size' holds numbers, but data row 1 has 'lots'"),
        ("a,b\n" + "".join(f"1,{n} ms\n1,{n} s\n" for n in range(30)), "data row 1 has '0 ms'. A unit"),
        (CLEAN + "tcp,1,2,3\n", "Line 6 has 4 cells where the table has 3"),
        (CLEAN + "tcp,1", "Line 6 .* cut short"),
        (CLEAN + '"tcp,1,2\n', "Line 6 has a quote"),
        (CLEAN.encode("utf-16")[:-1], "UTF-16 only in part, or is cut short"),
        ("a;b\nx;1.234\ny;2.345\n", "'1.234', in which '.' could mark decimals or thousands"),
        ('{"a":1}\n{"a":\n', "Line 2 is not valid JSON"),
        (gzip.compress(CLEAN.encode())[:-9], "damaged or cut short"),
        (zstd.compress(CLEAN.encode())[:-9], "damaged or cut short"),
        (parquet(TABLE)[:-9], "damaged or cut short"),
        (gzip.compress(gzip.compress(gzip.compress(gzip.compress(b"1\n")))), "packed more than 3"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\1\0\0\0\1\0\x08\6", "not a table"),
        (b"%PDF-1.4\n%\xe2\xe3\n1 0 obj\n", "not a table"),
        (",".join("1" * 10_001), "10,001 columns, and the limit is 10,000"),
        ("".join(f'{{"k{n}":1}}\n' for n in range(100_000)), "100,000 columns"),
        ('{"a":' * 900 + "1" + "}" * 900, "nested hundreds"),
    ],
    ids=range(20),
)
def test_refusals_name_the_file_and_the_cause(saved, content, message):
    with pytest.raises(InputError, match=f"table.csv: .*{message}"):
        read_table(saved(content))


def test_an_endless_line_is_refused(saved):
    with pytest.raises(InputError, match="longer than the limit"):
        read_table(saved(b"x" * (40 << 20)))


def test_what_is_skipped_is_counted(saved, caplog):
    read_table(saved(f"{CLEAN}{CLEAN}\n{CLEAN}"))
    assert "2 repeated headers skipped" in caplog.text
    assert "1 empty row skipped" in caplog.text


def test_late_fractions_and_late_words(saved, small_blocks):
    whole = "a,b\n" + "1,2\n" * 5000
    assert read_table(saved(whole + "0.5,2\n"))["a"].to_list() == [1] * 5000 + [0.5]
    with pytest.raises(InputError, match="data row 5001 has 'x'"):
        read_table(saved(whole + "x,2\n"))
    assert read_table(saved(whole + "x,2\n"), text=["A"])["a"].to_list() == ["1"] * 5000 + ["x"]


def test_the_schema_fixes_types_and_names(saved):
    schema = Schema.infer({"Door Count": ["2", "4", "5+", "many"], "size": [1, 2, 3, 4]})
    (batch,) = read_batches(saved("SIZE;door_count;note\n1.200;2;1,50\n7;4;x\n"), schema, verbatim=True)
    assert batch.rows.select(schema.names).rows() == [("2", 1200), ("4", 7)]
    assert batch.original.to_dicts()[0] == {"SIZE": "1.200", "door_count": "2", "note": "1,50"}
    with pytest.raises(InputError, match="data row 1 has 'big'"):
        read_table(saved("n,size,door count\n1,big,2\n2,huge,2\n"), schema)
    with pytest.raises(AbsentColumnsError, match=r"table\.csv: These columns are absent: 'Door Count'\."):
        read_table(saved("size\n1\n"), schema)


def test_zeek_logs_read_alike_as_text_and_as_json(saved):
    records = [
        {"ts": 1.5, "id.orig_h": "10.0.0.1", "service": "dns", "duration": 0.25, "local": True},
        {"ts": 2.5, "id.orig_h": "10.0.0.2", "local": False},
    ]
    table = read_table(saved(gzip.compress(ZEEK.encode())))
    assert table.equals(read_table(saved("\n".join(map(json.dumps, records)))))
    assert read_table(saved(ZEEK + ZEEK)).rows() == table.rows() * 2
    schema = Schema.infer(table.select("service", "duration", "local"))
    assert read_table(saved(json.dumps(records[1])), schema).select(schema.names).rows() == [(None, None, 0)]


def test_several_files_and_folders(saved, tmp_path):
    saved(CLEAN, "in/a [1].csv"), saved("About", "in/README.md"), saved("x", "in/.hidden")
    saved(parquet(TABLE.select(pl.all().reverse()).rename(str.upper)[:, ::-1]), "in/b [2].parquet")
    assert read_table(tmp_path / "in").rows() == TABLE.rows() + TABLE.rows()[::-1]
    with pytest.raises(InputError, match=r"other\.csv: Its columns differ .* 'rate'"):
        read_table([tmp_path / "in", saved("proto,size\ntcp,1\n", "other.csv")])
    with pytest.raises(InputError, match="nothing: There is no such file"):
        read_table(tmp_path / "nothing")


@pytest.mark.parametrize("name", ["gzip", "Parquet", "xlsx", "UTF-16"])
def test_standard_input(monkeypatch, name):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(RESAVINGS[name])))
    assert read_table("-").equals(TABLE)


def test_arrays_are_read_but_never_unpickled(tmp_path):
    np.save(tmp_path / "a.npy", np.arange(6.0).reshape(3, 2).astype(">f4"))
    assert read_table(tmp_path / "a.npy").to_dict(as_series=False) == {"column_1": [0, 2, 4], "column_2": [1, 3, 5]}
    np.save(tmp_path / "a.npy", np.array([{}]))
    with pytest.raises(InputError, match="no whole array"):
        read_table(tmp_path / "a.npy")


def test_a_workbook_keeps_every_digit_and_its_dates(saved):
    rows = [["when", "x"], [datetime(2024, 2, 1, 12), 1.23456789012e-9], [datetime(2024, 2, 2), "n/a"]]
    assert read_table(saved(workbook(a=rows))).rows() == [
        ("2024-02-01 12:00:00", 1.23456789012e-9),
        ("2024-02-02 00:00:00", None),
    ]


def test_a_stream_goes_on_after_a_bad_line():
    parser = Parser("stream", Schema.infer(TABLE), strict=True)
    assert parser.feed(f"{HEADER}\n".encode()) is None
    for line in (b"tcp,lots,1\n", b"tcp,1\n"):
        with pytest.raises(InputError, match="stream: "):
            parser.feed(line)
    assert parser.feed(b"UDP,5,1.5\n").rows.rows() == [("udp", 5, 1.5)]


@pytest.mark.parametrize("late", [{"a": 0.5}, {"a": "x"}, {"a": 1, "b": None, "c": 2}, {"a": 1, "b": 3}])
def test_json_keys_and_types_that_come_late_are_kept(late):
    parser = Parser("stream")
    parser.feed(b'{"a":1,"b":null}\n' * 2)
    (row,) = parser.feed(json.dumps(late).encode()).rows.to_dicts()
    assert row.items() >= late.items()
