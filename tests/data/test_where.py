import polars as pl
import pytest

from ringfence.data.where import Where
from ringfence.errors import InputError

ROWS = pl.DataFrame({"card": [2**60, 2**60 + 1], "memo": ["01/07/2010", "soon"]})


@pytest.mark.parametrize("text", [f"card = '{2**60}'", f"card IN ('{2**60}', '5')", "memo = '01/07/2010'"])
def test_what_an_incident_quotes_selects_its_row(text):
    assert Where(text).holds(ROWS).tolist() == [True, False]


def test_a_bound_must_not_leave_the_month_in_doubt():
    with pytest.raises(InputError, match="year-month-day"):
        Where("memo >= '01/07/2010'").holds(ROWS)
