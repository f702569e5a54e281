"""`check` copies plain lines of CSV whole. That must give the bytes that joining their cells would."""

import csv

import numpy as np
import polars as pl
import pytest

import ringfence as rf
from ringfence.checking import check_files
from ringfence.io import read, text
from ringfence.io.delimited import Delimited
from ringfence.io.packed import is_packed

ODD_LINES = [
    "",
    "size,rate,note",
    "7,1.50,=1+1",
    "7,-0.5,-x",
    '7,0.5,"a, ""b"""',
    "007,,",
    "7,0.5",
    "TBC,0.5,x",
    "7, 0.5 , é ",
    "900,1e2,a\tb",
]


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(0)
    return rf.fit(pl.DataFrame({"size": rng.integers(1, 20, 500), "rate": rng.random(500)}))


@pytest.fixture(autouse=True)
def many_batches(monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 600)
    monkeypatch.setattr(read, "GROUP_BYTES", 600)


def lines_of(seed):
    rng = np.random.default_rng(seed)
    lines = [f"{rng.integers(1, 24)},{rng.random():.2f},note {number}" for number in range(200)]
    for odd in rng.choice(ODD_LINES, 3):
        lines.insert(rng.integers(100, 200), odd)
    return lines


def both_ways(monkeypatch, model, files, output, **options):
    check_files(model, files, output, **options)
    copied = output.read_bytes()
    monkeypatch.setattr(Delimited, "parse_packed", lambda *_: None)
    check_files(model, files, output, **options)
    return copied, output.read_bytes()


@pytest.mark.parametrize("seed", range(12))
def test_odd_lines_among_plain_ones(monkeypatch, tmp_path, model, seed):
    file = tmp_path / "rows.csv"
    file.write_text(("\n", "\r\n")[seed % 2].join(["size,rate,note", *lines_of(seed)]))
    output = tmp_path / ("out.tsv" if seed % 3 == 2 else "out.csv")
    copied, joined = both_ways(monkeypatch, model, file, output, alerts_only=seed % 4 == 3)
    assert copied == joined


@pytest.mark.parametrize("header", ["SIZE,Rate,note", "size,rate,other", "size,rate,Reason", "size,rate,=cmd"])
def test_a_second_file_with_other_names(monkeypatch, tmp_path, model, header):
    files = [tmp_path / "a.csv", tmp_path / "b.csv"]
    for file, names in zip(files, ["size,rate,note", header], strict=True):
        file.write_text("\n".join([names, *lines_of(0)[:100]]))
    copied, joined = both_ways(monkeypatch, model, files, tmp_path / "out.csv")
    assert copied == joined


def test_plain_lines_are_packed_and_a_reason_keeps_its_commas(tmp_path, capsys):
    model = rf.fit(pl.DataFrame({"kind": ["a", "b", "c"] * 100, "size": np.arange(300) % 7}))
    file = tmp_path / "rows.csv"
    file.write_text("kind,size\na,1.0\nz,2\n")
    assert is_packed(next(read.Reader(verbatim=True, packs=True).batches([file])).original)
    check_files(model, file, "-")
    header, allowed, flagged = csv.reader(capsys.readouterr().out.splitlines())
    assert header == ["kind", "size", "anomaly", "severity", "reason"]
    assert allowed[:3] == ["a", "1.0", "false"]
    assert flagged[4] == model.check({"kind": "z", "size": 2})["reason"].item()
    assert "," in flagged[4]
