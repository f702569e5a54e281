"""Columns that move on as time passes. Any bound on them would flag nearly every later row.

The rows are cut into five periods. A column drifts if a steady share of each of the last three lies beyond all earlier
periods, on the same side; or if from some period on nearly all of its values do. Without a clock, the order of the rows
stands in, and only the first test applies. Ports, per-source counts and fits for a packet filter are exempt.
"""

from itertools import pairwise

import numpy as np
import polars as pl

from ringfence.data.names import role
from ringfence.data.roles import is_sorted_measure
from ringfence.data.schema import Feature, Schema
from ringfence.fitting.timeline import PERIODS, Timeline

_FEWEST_ROWS = 50  # With fewer, chance alone puts a period's rows outside the range of the others.
_NEARLY_ALL = 0.9
_STEADY_IN_TIME = 0.05  # of each period's rows; margins do not make up for more
_STEADY_IN_FILE_ORDER = 0.5  # A table may also be grouped by kind, so its order is weaker evidence.


def drifting(rows: pl.DataFrame, schema: Schema, timeline: Timeline | None) -> dict[str, str]:
    """The features that move on in `rows`, each with the reason. Without a timeline, the rows' order counts."""
    if rows.height < _FEWEST_ROWS:
        return {}
    is_timed = timeline is not None and len(np.unique(timeline.times)) > 1
    times = timeline.times if timeline and is_timed else np.arange(rows.height, dtype=float)
    periods = Timeline(None, times).periods()
    in_order = np.argsort(periods, kind="stable")
    periods = periods[in_order]
    order_tells_time = is_timed or not any(is_sorted_measure(rows[name]) for name in schema.names)
    found = {}
    for feature, values in zip(schema.features, schema.encode(rows).T, strict=True):
        if _is_part_of_the_date(feature, values, times, timeline):
            found[feature.name] = "a part of the date"
            continue
        may_drift = order_tells_time and feature.pool is None
        if may_drift and _leaves_its_range(feature, values[in_order], periods, is_timed):
            found[feature.name] = "drifting: later rows leave the range of earlier ones"
    return found


def _leaves_its_range(feature: Feature, values: np.ndarray, periods: np.ndarray, is_timed: bool) -> bool:
    """The rows come in order of their `periods`. A number must keep leaving on one side: bursts do so on either."""
    is_known = np.isfinite(values)
    values = values[is_known]
    sizes = np.bincount(periods[is_known])
    ends = sizes[sizes > 0].cumsum()
    signs = (1,) if feature.is_nominal else (1, -1)
    return any(_keeps_leaving(feature, sign * values, ends, is_timed) for sign in signs)


def _keeps_leaving(feature: Feature, values: np.ndarray, ends: np.ndarray, is_timed: bool) -> bool:
    """Either some rows are new in each of the last periods, or from some moment on nearly all are."""
    next_period, ever_after = [], []
    for start, stop in pairwise(ends):
        is_new = _is_new(feature, values[start:], values[:start])
        next_period.append(_share(is_new[: stop - start]))
        ever_after.append(_share(is_new))
    least = _STEADY_IN_TIME if is_timed else _STEADY_IN_FILE_ORDER
    is_steady = len(next_period) == PERIODS - 1 and min(next_period[1:]) >= least
    return bool(is_steady or (is_timed and max(ever_after, default=0) >= _NEARLY_ALL))


def _share(is_new: np.ndarray) -> float:
    """The share of rows that are new. A few are so by chance, and count as none."""
    count = np.count_nonzero(is_new)
    return count / len(is_new) if count >= 5 else 0.0


def _is_new(feature: Feature, later: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    """Which `later` values are unseen categories, or numbers above the `earlier` ones."""
    if feature.is_nominal:
        return ~np.isin(later, earlier)
    # A counter that runs mostly one way has a few strays far ahead, and they must not hide its drift.
    place = -1 - len(earlier) // 200
    return later > np.partition(earlier, place)[place]


def _is_part_of_the_date(feature: Feature, values: np.ndarray, times: np.ndarray, timeline: Timeline | None) -> bool:
    """A month or a year that never comes round again. One month of rows shows no drift, and the next has another."""
    is_named = role(feature.name) == "calendar"
    repeats_the_clock = timeline is not None and timeline.has_dates and _repeats(values, timeline.times)
    if not (is_named or repeats_the_clock):
        return False
    places = np.argsort(np.argsort(times, kind="stable"))
    rows = pl.DataFrame({"value": values, "place": places})
    spans = rows.group_by("value").agg(pl.col("place").quantile(0.99) - pl.col("place").quantile(0.01))
    return bool(spans["place"].sum() < 1.2 * len(values))


def _repeats(values: np.ndarray, seconds: np.ndarray) -> bool:
    """Whether the values are the year or the month of each row's time. A constant is only by chance its month."""
    dates = pl.from_epoch(pl.Series(seconds[:: len(seconds) // 1000 + 1]).clip(0, 1e11).cast(pl.Int64))
    values = values[:: len(seconds) // 1000 + 1]
    is_year = (values == dates.dt.year().to_numpy()).mean() > 0.95
    is_month = (values == dates.dt.month().to_numpy()).mean() > 0.95 and len(np.unique(values)) > 1
    return bool(is_year or is_month)
