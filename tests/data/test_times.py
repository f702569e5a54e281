from datetime import datetime, timedelta

import polars as pl
import pytest

from ringfence import InputError
from ringfence.data.times import parse_times, to_seconds

# No day is past the 12th, so only the even spacing tells day from month.
TIMES = [datetime(2024, 3, 1) + timedelta(minutes=90 * step) for step in range(60)]


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S.%fZ", "%Y/%m/%d %H:%M", "%d/%m/%Y %H:%M", "%m/%d/%y %I:%M %p"),
        *("%d.%m.%Y %H:%M", "%d %b %Y %H:%M", "%a, %B %d, %Y %H:%M", "%d/%b/%Y:%H:%M:%S +0000"),
    ],
)
def test_spellings(spelling):
    assert parse_times(pl.Series([time.strftime(spelling) for time in TIMES])).to_list() == TIMES


def test_offsets_and_gaps():
    times = parse_times(pl.Series(["2024-01-01T00:30:00.25+01:00", "n/a", "2024-01-01 00:00-0530"]))
    assert times.to_list() == [datetime(2023, 12, 31, 23, 30, 0, 250000), None, datetime(2024, 1, 1, 5, 30)]


@pytest.mark.parametrize("values", [[1.7e9], ["tcp"], ["10.0.0.1"], ["1.2.3"]])
def test_other_columns_are_no_times(values):
    assert parse_times(pl.Series(values)) is None


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["01/02/2024", "01/03/2024"], "whether the day or the month comes first"),
        (["2024-02-28", "2024-02-29", "2024-02-30"], "data row 3 has '2024-02-30'"),
    ],
)
def test_refusals(values, message):
    with pytest.raises(InputError, match=message):
        parse_times(pl.Series(values))


def test_a_spreadsheet_s_day_numbers_are_dates_in_a_column_of_dates():
    days, written = pl.Series("Posting Date", [45292.0, 45292.5]), ["2024-01-01 00:00", "2024-01-01 12:00"]
    assert parse_times(days).dt.to_string("%F %R").to_list() == written
    assert to_seconds(days, cell_by_cell=True).to_list() == [1_704_067_200, 1_704_110_400]
    assert parse_times(pl.Series("when", [*written, "45292.5"])).dt.to_string("%F %R")[-1] == written[-1]
    assert parse_times(days.alias("amount")) is None
    assert to_seconds(days.alias("ts"), cell_by_cell=True).to_list() == [45292, 45292.5]
