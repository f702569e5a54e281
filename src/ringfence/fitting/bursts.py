"""Rows that one source made in one stretch of time, and that most stretches have nothing like.

A scan or a large upload in the baseline would otherwise set the limits, and hide the next one.

A burst is told by numbers far beyond what the stretches usually reach, or by values, such as ports, that no other
source or time has.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from ringfence.data.schema import Feature, Schema
from ringfence.fitting.timeline import STRETCHES, Timeline
from ringfence.network.domain_names import DOMAIN_NAMES
from ringfence.network.meters import WINDOW_COLUMNS
from ringfence.network.windows import WIDTH

FEWEST_ROWS = 5  # Fewer are too few to earn a rule.
_USUAL_STRETCHES = 0.75  # What a quarter of the stretches reach is usual, such as a job that runs every night.
# A burst lies this many times as far from the median as the stretches usually reach.
_FAR = 4


class Burst(NamedTuple):
    """The `rows` of one source, by their index, and the feature in which they stand out the most."""

    source: str
    rows: np.ndarray
    feature: Feature


def find_bursts(rows: pl.DataFrame, schema: Schema, source: str, timeline: Timeline) -> list[Burst]:
    """The bursts, largest first. A baseline has none if its stretches are too short to hold one."""
    stretches = timeline.stretches()
    if timeline.stretch_length() < WIDTH or len(np.unique(stretches)) < STRETCHES // 2:
        return []
    places = pl.DataFrame({"source": rows[source].cast(pl.String), "stretch": stretches, "time": timeline.times})
    stands_out = np.column_stack(
        [
            _lonely(values, places) if feature.is_nominal else _far_above(values, stretches, feature)
            for feature, values in zip(schema.features, schema.encode(rows).T, strict=True)
        ]
    )
    is_count = np.array([name in (*WINDOW_COLUMNS, DOMAIN_NAMES) for name in schema.names])
    places = places.with_row_index("row").drop_nulls("source")
    odd = places.filter(np.asarray(stands_out.any(axis=1))[places["row"]])
    by_source = places.filter(pl.col("source").is_in(odd["source"].implode())).partition_by("source", as_dict=True)

    bursts = []
    for (name, _), episode in _episodes(odd).items():
        found = episode["row"].to_numpy()
        if len(found) < FEWEST_ROWS:
            continue
        odd_features = stands_out[found].sum(axis=0)
        counted = found[stands_out[found][:, is_count].any(axis=1)]
        if len(counted):
            found = np.union1d(found, _rows_behind_counts(by_source[name,], timeline.times[counted]))
        bursts.append(Burst(name, found, schema.features[odd_features.argmax()]))
    return sorted(bursts, key=lambda burst: -len(burst.rows))


def _episodes(odd: pl.DataFrame) -> dict[tuple, pl.DataFrame]:
    """Each source's odd rows, with those of neighbouring stretches together: a burst may straddle a border."""
    odd = odd.sort("source", "stretch", "row")
    episode = (pl.col("stretch").diff().fill_null(0) > 1).cum_sum().over("source")
    return odd.with_columns(episode=episode).partition_by("source", "episode", as_dict=True)


def _rows_behind_counts(own: pl.DataFrame, odd_times: np.ndarray) -> np.ndarray:
    """A source's rows in the minute before its odd counts. The first flows of a scan have counts that are still low."""
    odd_times = np.sort(odd_times)
    times = own["time"].to_numpy()
    near = np.searchsorted(odd_times, times + WIDTH, side="right") - np.searchsorted(odd_times, times)
    return own["row"].to_numpy()[near > 0]


def _far_above(values: np.ndarray, stretches: np.ndarray, feature: Feature) -> np.ndarray:
    """The values that lie far beyond what the stretches usually reach."""
    is_finite = np.isfinite(values)
    if not is_finite.any():
        return is_finite
    by_stretch = pl.DataFrame({"value": values, "stretch": stretches}).filter(is_finite).group_by("stretch")
    figures = by_stretch.agg(peak=pl.col("value").max(), median=pl.col("value").median())
    # Each stretch has one vote, as a flood may be most of the rows.
    median = np.median(figures["median"].to_numpy())
    usual_peak = np.quantile(figures["peak"].to_numpy(), _USUAL_STRETCHES, method="higher")
    with np.errstate(over="ignore"):
        usual_reach = max(usual_peak - median, 1 if feature.kind == "whole" else 0)
        return is_finite & (values > median + _FAR * usual_reach)


def _lonely(values: np.ndarray, places: pl.DataFrame) -> np.ndarray:
    """The rows whose category no other source or time has, where one source has far more such rows than is usual."""
    rows = places.with_columns(value=values)
    stretch = pl.col("stretch")
    is_alone = (pl.col("source").n_unique() == 1) & (stretch.max() - stretch.min() <= 1)
    rows = rows.with_columns(alone=is_alone.over("value"))
    rows = rows.with_columns(count=pl.col("alone").sum().over("source", "stretch"))
    peaks = rows.group_by("stretch").agg(pl.col("count").max())["count"].to_numpy()
    usual_peak = np.quantile(peaks, _USUAL_STRETCHES, method="higher")
    return (rows["alone"] & (rows["count"] > _FAR * usual_peak)).to_numpy()
