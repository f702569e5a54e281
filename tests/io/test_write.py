import csv
import json
from datetime import datetime, timedelta
from math import inf

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from ringfence import InputError, read_table
from ringfence.io.write import write_batches

SUFFIXES = [".csv", ".tsv", ".parquet", ".jsonl"]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_later_batches_may_be_wider(tmp_path, suffix):
    batches = [{"a": [1], "b": [None]}, {"a": [0.5], "b": ["=x"]}, {"b": ["y"], "a": [2], "c": [3]}]
    write_batches(map(pl.DataFrame, batches), path := tmp_path / f"out [1]{suffix}")
    assert read_table(path)["a", "b", "c"].rows() == [(1, None, None), (0.5, "=x", None), (2, "y", 3)]
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("error", [KeyboardInterrupt, InputError])
def test_a_failure_leaves_the_earlier_file(tmp_path, suffix, error):
    def batches():
        yield from [pl.DataFrame({"a": [1]})] * 3
        raise error

    (path := tmp_path / f"out{suffix}").write_text("earlier")
    with pytest.raises(error):
        write_batches(batches(), path)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "earlier")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_full_disk_is_a_clear_error(tmp_path, suffix):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
    try:
        with pytest.raises(InputError, match="Cannot write"):
            write_batches([pl.DataFrame({"a": range(300_000)})] * 5, tmp_path / f"out{suffix}")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(tmp_path.iterdir())


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    formulas = ["=1+1", "+A1", "-1-1", "@x", "\tx", " =x", "-cmd|x"]
    harmless = ["-1", "-1.5e-3", "-1.234,5", "+7", "-Infinity", "-", "a=b", "x\ny"]
    write_batches([pl.DataFrame({"=name": formulas + harmless})], path := tmp_path / "out.csv")
    with path.open(newline="") as file:
        assert [cell for (cell,) in csv.reader(file)] == ["'=name", *(f"'{cell}" for cell in formulas), *harmless]


def test_every_type_can_go_to_csv(capsys):
    row = {"list": [[1, 2]], "bytes": [b"\1"], "when": [datetime(2024, 1, 31)], "span": [timedelta(seconds=5)]}
    write_batches([pl.DataFrame(row)] * 2, "-")
    assert capsys.readouterr().out == "list,bytes,when,span\n" + '"[1,2]",01,2024-01-31T00:00:00.000000,PT5S\n' * 2


def test_a_terminal_gets_no_control_characters(capsys, monkeypatch):
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    write_batches([pl.DataFrame({"a": ["\x1b[2J\u202e"]})], None)
    assert capsys.readouterr().out == "a\n\\x1b[2J\\u202e\n"


def test_json_keeps_infinity(tmp_path):
    write_batches([pl.DataFrame({"a": [1.5, -inf, None]})], path := tmp_path / "out.jsonl")
    assert [json.loads(line)["a"] for line in path.read_text().splitlines()] == [1.5, "-inf", None]


def test_an_unknown_suffix_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"must end in \.csv"):
        write_batches([], tmp_path / "out.xlsx")


def test_parquet_keeps_every_type_and_the_digits_of_a_huge_integer(tmp_path):
    row = pl.DataFrame({"list": [[1, 2]], "when": [datetime(2024, 1, 31)], "none": [None], "record": [{"a": 0.5}]})
    row = row.with_columns(kind=pl.lit("a", pl.Categorical), huge=pl.lit(2**70, pl.Int128))
    write_batches([row, row.clear(), row], path := tmp_path / "out.parquet")
    assert_frame_equal(pl.read_parquet(path), pl.concat([row, row]).with_columns(huge=pl.lit(str(2**70))))


def test_a_column_that_parquet_cannot_hold_is_a_clear_error(tmp_path):
    with pytest.raises(InputError, match="Parquet cannot hold"):
        write_batches([pl.DataFrame({"a": [[1]]}, {"a": pl.List(pl.Int128)})], tmp_path / "out.parquet")


@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
def test_a_time_beyond_any_calendar_is_a_clear_error(tmp_path, suffix):
    never = pl.DataFrame({"until": [2**63 - 1]}).cast(pl.Datetime("us"))
    with pytest.raises(InputError, match="'until' has a time"):
        write_batches([never], tmp_path / f"out{suffix}")
