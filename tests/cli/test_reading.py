"""What the commands do with awkward files."""

from pathlib import Path

import polars as pl
import pytest

from ringfence import read_table


@pytest.fixture
def amounts(run):
    """A model of `amount`, in the folder as m.fence."""
    pl.DataFrame({"amount": [number * 7 % 50 + 0.5 for number in range(300)]}).write_csv("train.csv")
    run("fit train.csv -o m.fence")


def test_the_dialect_can_be_given(run, amounts):
    Path("today.csv").write_text("id;amount\na;1.234\n")
    assert "with --decimal" in run("check m.fence today.csv -o out.csv", code=2).text
    assert "0 of 1 row flagged" in run("check m.fence today.csv -o out.csv --decimal .").text
    assert "amount is 1234" in run("check m.fence today.csv -o out.csv --decimal ,").text
    Path("today.csv").write_text("x:y\nid:amount\na:7\n")
    assert "0 of 1 row flagged" in run("check m.fence today.csv -o out.csv --separator : --header 2").text


@pytest.mark.parametrize("output", ["out.csv", "out.parquet", "out.jsonl"])
def test_a_word_among_amounts_flags_its_row(run, amounts, output):
    Path("today.csv").write_text("id,amount\na,7.5\nb,TBC\nc,9000\nd,8.5\n")
    assert "2 of 4 rows flagged" in run(f"check m.fence today.csv -o {output}").text
    checked = read_table(output, text=["amount"])
    assert checked["anomaly"].to_list() == [False, True, True, False]
    assert checked.select("amount", "reason").row(1) == ("TBC", "amount is TBC, which is not a number")


def test_a_column_of_words_is_an_error(run, amounts):
    Path("today.csv").write_text("id,amount\n1,low\n2,high\n")
    assert "data row 1 has 'low'" in run("check m.fence today.csv -o out.csv", code=2).text


@pytest.mark.parametrize(("output", "read"), [("out.parquet", pl.read_parquet), ("out.jsonl", pl.read_ndjson)])
def test_cells_that_the_model_does_not_use_are_unchanged(run, amounts, output, read):
    unused = {
        "phone": ["+4912345", "+4954321"],
        "version": ["1.10", "1.1"],
        "reference": ["9007199254740993", "0.5"],
        "paid": ["TRUE", "false"],
        "count": ["n/a", "3"],
        "port": [53, 443],
        "share": [0.25, 2.5],
    }
    pl.DataFrame({"amount": 7.5, **unused}).write_csv("today.csv")
    run(f"check m.fence today.csv -o {output}")
    assert read(output).select(*unused).to_dict(as_series=False) == unused


def test_numbers_named_as_categories_pass_as_they_were_typed(run):
    Path("train.csv").write_text("size,grade\n" + "".join(f"{n % 7},{['1.10', '2.50'][n % 2]}\n" for n in range(200)))
    run("fit train.csv --category grade -o m.fence")
    assert "0 of 200 rows flagged" in run("check m.fence train.csv -o out.csv").text
