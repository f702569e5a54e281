import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ringfence.report.axis import Axis, bars, line
from ringfence.report.traces import extremes


@given(st.lists(st.floats(), max_size=12))
def test_any_values_are_placed_in_order(values):
    axis = Axis.over(values)
    places = axis.place(np.sort([value for value in values if not np.isnan(value)]))
    assert (np.diff(places) >= 0).all() and ((places >= 0) & (places <= 100)).all()
    assert all(0 <= place <= 100 for place, _ in axis.ticks())


def test_thinning_keeps_a_spike_where_it_is():
    values = np.zeros(100_000)
    values[[31_415, 70_000]] = 9, -4
    kept = extremes(values, 200)
    assert len(kept) <= 200 and {31_415, 70_000} <= set(kept)


def test_a_gap_breaks_a_line_and_one_row_shows_beside_a_million():
    assert line(np.arange(4.0), np.array([10, np.nan, 20, 30])) == "M0 90M2 80L3 70"
    assert bars(np.array([10**6, 0, 0, 1]), 10**6) == "M0 100V0H25V100H75V95H100V100Z"
