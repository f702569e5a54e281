"""The new traffic beside the baseline's: what is usual for each source and pair, and how to select their flows.

The usual figure is the larger of a host's or pair's own peak in the baseline and that of its busier peers: the second
highest, or the 99.9th percentile of many. It rises with the regular hosts' median on a busy day, and where the baseline
is shorter than a day.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import polars as pl

from ringfence.data.times import DAY, HOUR
from ringfence.model.past import Hosts
from ringfence.network.meters import Meter
from ringfence.network.traffic import Traffic
from ringfence.rules.signature import Signature, Stretch, Term
from ringfence.triage.clock import stretch_of

type End = Literal["source", "destination", "port"]

MOST_CANDIDATES = 200  # of sources, and of pairs
_FEWEST_PEERS = 5
_FEWEST_IN_COMMON = 3
_MOSTLY_NEW = 0.2  # Where less than this share of some flows is expected, they are all taken as the incident.
_DOMINANT = 0.8


@dataclass(frozen=True)
class Measure:
    """A column of `Traffic.sources` or `Traffic.pairs`, counted over so many `seconds`.

    It is odd at `factor` times what is usual, if it also reaches `least`.
    """

    name: str
    seconds: int
    factor: float
    least: float


@dataclass(frozen=True)
class Comparison:
    """New `traffic` and the `past`. `sample` has some of the new rows, which are `rows_ratio` times as many."""

    traffic: Traffic
    past: Hosts
    meter: Meter
    sample: pl.DataFrame
    rows_ratio: float

    @cached_property
    def length_ratio(self) -> float:
        """How many times as long as the baseline the input is."""
        return self.traffic.seconds / self.past.seconds if self.has_times else self.rows_ratio

    @property
    def has_times(self) -> bool:
        return bool(self.traffic.seconds and self.past.seconds)

    def odd(self, new: pl.DataFrame, past: pl.DataFrame, key: list[str], measures: list[Measure]) -> pl.DataFrame:
        """The odd rows of `new`, oddest first: by which `measure`, its `value`, and how many `times` the usual.

        The usual is the larger of the `own` figure in the past and that of the busier `peers`, on the same port if
        `key` has one. The first of the `measures` that is odd counts. `before` is all the row's flows in the past.
        """
        both = new.join(past, on=key, how="left", suffix="_before", nulls_equal=True, maintain_order="left")
        busier = _busier(both)
        found = []
        for measure in measures:
            rows = both.filter(pl.col(measure.name) >= measure.least).with_columns(
                measure=pl.lit(measure.name),
                value=pl.col(measure.name).cast(pl.Float64),
                own=pl.col(f"{measure.name}_before").cast(pl.Float64),
                peers=_peers(past, measure.name, by_port="port" in key),
                before=pl.col("flows_before").fill_null(0),
            )
            usual = pl.max_horizontal("own", "peers", 1) * busier * self._longer(measure)
            rows = rows.with_columns(usual=usual, times=pl.col("value") / usual)
            found.append(rows.filter(pl.col("times") >= measure.factor))
        odd = pl.concat(found).unique(key, keep="first", maintain_order=True)
        return odd.sort("times", descending=True, maintain_order=True).head(MOST_CANDIDATES)

    def signature(self, ends: dict[End, list], stretch: Stretch | None = None) -> Signature:
        """Flows that have one of the given values at each of these `ends`. An end that the flows lack is not tested."""
        terms = []
        for end, values in ends.items():
            if (name := self.meter.columns.get(end)) not in self.sample.columns:
                continue
            is_number = end == "port" or self.sample.schema[name].is_numeric()
            present = tuple(int(value) if is_number else value for value in values if value is not None)
            terms.append(Term(str(name), "code" if is_number else "category", present, missing=None in values))
        return Signature(tuple(terms), stretch)

    def narrowed(self, entries: pl.DataFrame, odd: pl.DataFrame, before: float) -> tuple[Stretch | None, float]:
        """The hours of the `odd` ones among some `entries`, and the flows expected then from so many `before`.

        There is no stretch where the flows are mostly unexpected anyway, or where the odd hours are all of them.
        """
        expected = before * self.length_ratio
        hours = odd["hour"].drop_nulls().to_numpy()
        all_hours = entries["hour"].drop_nulls().to_numpy()
        if not (self.has_times and len(hours)) or expected <= _MOSTLY_NEW * int(entries["flows"].sum()):
            return None, expected
        if np.ptp(hours) == np.ptp(all_hours):
            return None, expected
        start = float(hours.min()) * HOUR
        end = float(hours.max() + 1) * HOUR
        stretch = stretch_of(self.sample[self.meter.columns["time"]], start, end)
        return stretch, min(expected, before * (end - start) / self.past.seconds) if stretch else expected

    def _longer(self, measure: Measure) -> float:
        """A baseline of three hours has not shown how much a host does in a day."""
        if not self.has_times:
            return max(1.0, self.rows_ratio)
        period = DAY * 1.5 if measure.seconds == DAY else measure.seconds
        new = self.traffic.seconds if self.traffic.seconds <= period else measure.seconds
        return max(1.0, new / min(self.past.seconds, period))


def dominant(entries: pl.DataFrame, column: str, weight: pl.Expr) -> list:
    """The value of `column` that has most of the `weight`, in a list that is empty if none has."""
    totals = entries.group_by(column).agg(total=weight)
    return totals.filter(pl.col("total") >= _DOMINANT * pl.col("total").sum())[column].drop_nulls().to_list()[:1]


def _busier(both: pl.DataFrame) -> float:
    """How much busier than in the past the regulars are, by their median, so that no flood counts."""
    regulars = both.filter(pl.max_horizontal("hourly", "hourly_before") >= 10).drop_nulls("hourly_before")
    if regulars.height < _FEWEST_IN_COMMON:
        return 1.0
    return max(1.0, regulars.select((pl.col("hourly") / pl.col("hourly_before")).quantile(0.5, "lower")).item())


def _peers(past: pl.DataFrame, name: str, by_port: bool) -> pl.Expr:
    """What the busier ones reached: all but the highest, and one in a thousand more, which may have been faults."""
    place = pl.min_horizontal(1 + pl.len() // 1000, pl.len() - 1)
    high = pl.col(name).cast(pl.Float64).sort(descending=True).get(place)
    overall = pl.lit(past.select(high).item() if past.height else 0.0)
    if not by_port:
        return overall
    ports = past.drop_nulls("port").filter(pl.len().over("port") >= _FEWEST_PEERS).group_by("port").agg(high)
    return pl.col("port").replace_strict(ports["port"], ports[name], default=overall, return_dtype=pl.Float64)
