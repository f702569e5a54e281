"""Splitting the same rows over files, in any format, changes no value and no verdict."""

import csv
import gzip
import io
import json
from datetime import datetime
from itertools import pairwise

import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import ringfence as rf
from ringfence import InputError, read_table
from ringfence.data.schema import Schema
from ringfence.io.read import Reader
from tests.io.test_read import parquet, workbook

NAMES = ["size", "rate", "grade", "ok"]
records = st.tuples(
    st.none() | st.integers(-5, 3000),
    st.none() | st.sampled_from([0.5, 1.25, 2.0, 12.125, 1234.5]),
    st.sampled_from(["1.10", "2.50", "3", "007", "A", "B"]),
    st.booleans(),
)
# These rows come last, so the first files cannot tell the decimal mark, or that the grades are words.
TELLING = [(1, 0.5, "A", True), (2, 0.5, "B", False)]


def delimited(rows, separator=",", mark=".", names=NAMES):
    def cell(value):
        return f"{value:.3f}".replace(".", mark) if isinstance(value, float) else value

    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([names, *([cell(value) for value in row] for row in rows)])
    return text.getvalue().encode()


def objects(rows):
    return [{name: value for name, value in zip(NAMES, row, strict=True) if value is not None} for row in rows]


def frame(rows):
    return pl.DataFrame(
        rows, dict(zip(NAMES, [pl.Int64, pl.Float64, pl.String, pl.Boolean], strict=True)), orient="row"
    )


def key_values(rows):
    lines = (
        " ".join(f"{name}={'' if cell is None else cell}" for name, cell in zip(NAMES, row, strict=True))
        for row in rows
    )
    return "\n".join(lines).encode()


FORMATS = {
    "commas": delimited,
    "tabs": lambda rows: delimited(rows, "\t", names=[name.upper() for name in NAMES]),
    "semicolons": lambda rows: delimited(rows, ";", ","),
    "gzip": lambda rows: gzip.compress(delimited(rows)),
    "JSON Lines": lambda rows: "\n".join(map(json.dumps, objects(rows))).encode(),
    "JSON list": lambda rows: json.dumps(objects(rows), indent=1).encode(),
    "JSON object": lambda rows: json.dumps({"records": objects(rows)}).encode(),
    "Parquet": lambda rows: parquet(frame(rows)),
    "key=value": key_values,
    "xlsx": lambda rows: workbook(data=[NAMES, *rows]),
}
QUICK_FORMATS = [name for name in FORMATS if name != "xlsx"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("split")


@pytest.fixture(scope="module")
def model():
    rows = [(size, [0.5, 1.25, 2.0][size % 3], ["1.10", "3", "A", "B"][size % 4], size % 5 > 0) for size in range(400)]
    return rf.fit(frame(rows), keep=NAMES, set_aside=False)


def written(folder, rows, cuts, writers):
    bounds = sorted({0, len(rows), *(cut for cut in cuts if cut < len(rows))})
    paths = []
    for (start, end), write in zip(pairwise(bounds), writers, strict=False):
        paths.append(folder / f"part{start}")
        paths[-1].write_bytes(write(rows[start:end]))
    return paths


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    rows=st.lists(records, min_size=1, max_size=8),
    cuts=st.sets(st.integers(1, 9), min_size=1, max_size=3),
    formats=st.lists(st.sampled_from(QUICK_FORMATS), min_size=4, max_size=4),
)
@example(rows=[(7, 1.25, "1.10", True)] * 3, cuts={2}, formats=["xlsx", "semicolons"])
def test_any_mix_of_formats_gives_the_same_values_and_verdicts(folder, model, rows, cuts, formats):
    rows = rows + TELLING
    paths = written(folder, rows, cuts, [FORMATS[name] for name in formats])
    assert read_table(paths).rename(str.lower).select(NAMES).rows() == rows
    rf.check_files(model, paths, folder / "checked.parquet")
    verdicts = model.check(frame(rows))
    assert pl.read_parquet(folder / "checked.parquet").select(verdicts.columns).equals(verdicts)


cells = st.sampled_from(["", "1", "950", "1{0}250", "1{0}200", "0{0}5", "1{0}10", "007", "n/a", "A", "true", "5 kg"])


@settings(max_examples=120, deadline=None, derandomize=True)
@given(
    rows=st.lists(st.tuples(cells, cells), min_size=2, max_size=6),
    cuts=st.sets(st.integers(1, 5), min_size=1, max_size=3),
    separator=st.sampled_from(",;\t"),
    mark=st.sampled_from(".,"),
)
def test_awkward_cells_read_or_fail_alike_in_one_file_and_in_several(folder, rows, cuts, separator, mark):
    def outcome(cuts):
        paths = written(folder, rows, cuts, [lambda part: delimited(part, separator, names=list("nab"))] * 4)
        try:
            return read_table(paths, header=1).rows()
        except InputError:
            return "refused"

    rows = [(number, *(cell.format(mark) for cell in row)) for number, row in enumerate(rows)]
    assert outcome(cuts) == outcome(set())


def test_a_stray_word_is_named_by_its_own_file_and_row(saved):
    paths = [saved("a,b\n1,2\n3,4\n", "one.csv"), saved("a,b\n5,6\nx,8\n", "two.csv")]
    with pytest.raises(InputError, match=r"two\.csv: Column 'a' holds numbers, but data row 2 has 'x'"):
        read_table(paths)


def test_a_file_that_is_read_apart_keeps_to_what_the_start_settled(saved):
    paths = [saved("a;b\n0,5;A\n", "one.csv"), saved("a;b\n1,250;1.10\n7;3\n", "two.csv")]
    reader = Reader()
    next(reader.batches(paths[:1]))
    assert next(reader.batches(paths[1:])).rows.rows() == [(1.25, "1.10"), (7, "3")]


def test_a_mark_that_was_assumed_is_not_changed_in_silence(saved, small_blocks):
    paths = [saved("a\tb\n1.250\t1\n", "one.csv"), saved("a\tb\n1.250,5\t1\n", "two.csv")]
    with pytest.raises(InputError, match=r"two\.csv: .* '1\.250,5'"):
        read_table(paths)


def test_files_may_differ_in_columns_that_are_no_features(saved, caplog):
    paths = [saved("invoice no,amount,memo\nA1,5,x\n", "jan.csv"), saved("amount\n7\n", "feb.csv")]
    with pytest.raises(InputError, match="only one of them has 'memo'"):
        read_table(paths)
    assert read_table(paths, text=["memo"]).rows() == [("A1", 5, "x"), (None, 7, None)]
    assert "'invoice no', 'memo'" in caplog.text


@pytest.mark.parametrize(
    ("zone", "later"), [("Europe/Paris", "2024-01-01 11:00:00.000000+00:00"), (None, "2024-01-01 12:00:00.000000")]
)
def test_times_in_different_zones_are_joined(saved, zone, later):
    noon = pl.DataFrame({"when": [datetime(2024, 1, 1, 12)]})
    tables = (noon.select(pl.all().dt.replace_time_zone(name)) for name in ("UTC", zone))
    paths = [saved(parquet(table), f"{number}.parquet") for number, table in enumerate(tables)]
    assert read_table(paths)["when"].cast(pl.String).to_list() == ["2024-01-01 12:00:00.000000+00:00", later]


def test_text_that_one_format_declares_is_written_back_as_text(saved):
    paths = [saved('{"a":1,"version":"1.10"}\n', "one.jsonl"), saved("a,version\n1,2.50\n", "two.csv")]
    batches = Reader(Schema.infer({"a": [1]})).batches(paths)
    assert [batch.original["version"].item() for batch in batches] == ["1.10", "2.50"]
