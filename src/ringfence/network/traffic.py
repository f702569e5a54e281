"""Who talked to whom, hour by hour, in bounded memory. The counts of separate batches merge."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from ringfence.data.names import match_names
from ringfence.data.times import DAY, HOUR, are_plausible, to_seconds
from ringfence.network.meters import Meter, Quantity

# A *moment* lasts this many seconds. A page that loads makes many flows in few moments, but a tunnel fills every one.
MOMENT = 5
PAIR = ("source", "destination", "port")
MOST_ENTRIES = 500_000
MOST_DESTINATIONS = 500_000

_ONE_DAY = 1.5 * DAY  # A shorter input is not cut at midnight, which would halve its daily figures.
# For meters that are not known. Of `bytes_in` and `bytes_out`, either may be the source's.
_NAMED_AS_SENT = re.compile(r"(?i)(src|source|orig|client|fwd|sent|upload|request)[ ._]?bytes|bytes[ ._]?(sent|up)")
_SUMS = ("flows", "moments", "sent", "answered", "flagged")


def shown(meter: Meter | None, ignored: Collection[str]) -> Meter | None:
    """`meter` without the `ignored` columns, which no incident may show. Its clock stays."""
    if meter is None:
        return None
    hidden = match_names(ignored, list(meter.columns.values())).values()
    kept = {quantity: name for quantity, name in meter.columns.items() if name not in hidden or quantity == "time"}
    return replace(meter, columns=kept)


def plain_flows(rows: pl.DataFrame, meter: Meter) -> pl.DataFrame:
    """Each row's source, destination, port, protocol, time in seconds, bytes sent, and whether it was answered.

    What the meter or the rows lack is missing.
    """

    named: dict[Quantity, str] = {
        "orig_bytes": next(filter(_NAMED_AS_SENT.fullmatch, rows.columns), ""),
        **meter.columns,
    }

    def column(*quantities: Quantity) -> pl.Series:
        names = [name for quantity in quantities if (name := named.get(quantity, "")) in rows.columns]
        return rows[names[0]] if names else pl.repeat(None, rows.height, dtype=pl.Float64, eager=True)

    return pl.DataFrame(
        {
            "source": _as_name(column("source")),
            "destination": _as_name(column("destination")),
            "port": column("port").cast(pl.Float64, strict=False).cast(pl.Int32, strict=False),
            "protocol": _as_name(column("protocol")),
            "time": seconds_of(column("time")),
            "sent": column("orig_payload", "orig_bytes").cast(pl.Float64, strict=False).fill_nan(None),
            "answered": column("reply_packets").cast(pl.Float64, strict=False).ne_missing(0),
        }
    )


def seconds_of(times: pl.Series) -> pl.Series:
    """As `to_seconds`. Among true dates, one in an unlikely year is damaged, and is missing."""
    if not times.count():
        return times.cast(pl.Float64, strict=False)
    seconds = to_seconds(times).fill_nan(None)
    is_plausible = are_plausible(seconds)
    return seconds.set(~is_plausible.fill_null(True), None) if is_plausible.sum() * 2 > seconds.count() else seconds


def ticks_of(times: pl.Series) -> int | None:
    """By how much a column of numeric times rises in a second; None for dates such as 20240131103000."""
    ratio = pl.select((times / to_seconds(times)).fill_nan(None).median()).item() or 1
    return next((ticks for ticks in (1, 10**3, 10**6, 10**9) if abs(ratio / ticks - 1) < 1e-6), None)


@dataclass(frozen=True)
class Traffic:
    """An entry for each pair (source, destination, port) and hour, in `parts` that are added up when they are many.

    Beyond `MOST_ENTRIES`, entries of fewer flows than `floor` are sampled, and each that stays stands for several.
    That is priority sampling (Duffield, Lund and Thorup): heavy pairs stay, and light ones can still be counted.
    """

    parts: tuple[pl.DataFrame, ...]
    destinations: tuple[pl.DataFrame, ...]
    floor: float = 0.0

    @classmethod
    def of(cls, flows: pl.DataFrame) -> Traffic:
        """The traffic of `plain_flows`, which may have a column that says which are `flagged`."""
        time = pl.col("time")
        entries = (
            flows.drop_nulls("source")
            .group_by(*PAIR, hour=(time // HOUR).cast(pl.Int32, strict=False))
            .agg(
                flows=pl.len().cast(pl.Int64),
                moments=(time // MOMENT).n_unique().cast(pl.Int64),
                sent=pl.col("sent").sum(),
                answered=pl.col("answered").sum().cast(pl.Int64),
                flagged=(pl.col("flagged").sum() if "flagged" in flows else pl.lit(0)).cast(pl.Int64),
                first=time.min(),
                last=time.max(),
            )
            .with_columns(pl.col(pl.String) + "")  # a copy, which lets go of the batch's text
        )
        return cls((entries,), (entries.group_by("destination").agg(pl.col("flows").sum()),))

    def merge(self, later: Traffic) -> Traffic:
        merged = Traffic(self.parts + later.parts, self.destinations + later.destinations, max(self.floor, later.floor))
        return merged._thinned() if sum(part.height for part in merged.parts) > 2 * MOST_ENTRIES else merged

    @cached_property
    def entries(self) -> pl.DataFrame:
        """In a fixed order, each with its `day` and with the `weight` of entries that it stands for."""
        entries = self._added_up()
        is_one_day = _seconds_covered(entries) <= _ONE_DAY
        return entries.sort(*PAIR, "hour").with_columns(
            pl.col("moments").clip(upper_bound=HOUR // MOMENT),
            day=pl.lit(0) if is_one_day else pl.col("hour") // 24,
            weight=(self.floor / pl.col("flows")).clip(lower_bound=1),
        )

    @property
    def seconds(self) -> float:
        """How long the traffic lasted, without hours in which there was none; 0 if it has no times."""
        return _seconds_covered(self.entries)

    def known_destinations(self) -> pl.DataFrame:
        """The busiest, with their flows. Sampling loses none of these."""
        totals = pl.concat(self.destinations).drop_nulls().group_by("destination").agg(pl.col("flows").sum())
        return totals.sort("flows", "destination", descending=[True, False]).head(MOST_DESTINATIONS)

    def pairs(self) -> pl.DataFrame:
        """For each pair: all its `flows`, the most flows and moments of an hour, and the most bytes sent in a day."""
        days = self.entries.group_by(*PAIR, "day", maintain_order=True).agg(
            pl.col("flows", "sent").sum(), pl.col("moments").max(), hourly=pl.col("flows").max()
        )
        peaks = pl.col("hourly", "moments", "sent").max()
        return days.group_by(PAIR, maintain_order=True).agg(pl.col("flows").sum(), peaks)

    def sources(self) -> pl.DataFrame:
        """For each source: all its `flows`, the most in an hour, and the most ports, hosts and silent hosts a day."""
        entries = self.entries.with_columns(pl.col("flows", "flagged") * pl.col("weight"))
        hours = entries.group_by("source", "hour", maintain_order=True).agg(pl.col("flows", "flagged").sum())
        totals = hours.group_by("source", maintain_order=True).agg(
            pl.col("flows", "flagged").sum(), hourly=pl.col("flows").max()
        )

        def most_in_a_day(column: str, name: str, which: pl.Expr) -> pl.DataFrame:
            distinct = entries.group_by("source", "day", column).agg(pl.col("weight").min(), pl.col("answered").sum())
            days = distinct.drop_nulls(column).filter(which).group_by("source", "day").agg(pl.col("weight").sum())
            return days.group_by("source").agg(pl.col("weight").max().round().alias(name))

        for breadth in (
            most_in_a_day("port", "ports", pl.lit(True)),
            most_in_a_day("destination", "hosts", pl.lit(True)),
            most_in_a_day("destination", "silent", pl.col("answered") == 0),
        ):
            totals = totals.join(breadth, on="source", how="left", maintain_order="left")
        return totals.fill_null(0)

    def _added_up(self) -> pl.DataFrame:
        if len(self.parts) == 1:
            return self.parts[0]
        groups = pl.concat(self.parts).group_by(*PAIR, "hour")
        return groups.agg(pl.col(_SUMS).sum(), pl.col("first").min(), pl.col("last").max())

    def _thinned(self) -> Traffic:
        entries = self._added_up()
        # A pair draws the same lot in every hour, so that it is kept or lost as a whole.
        lot = (pl.struct(PAIR).hash(0).cast(pl.Float64) + 1) / 2.0**64
        priority = entries.select(pl.col("flows") / lot).to_series()
        floor = self.floor
        if entries.height > MOST_ENTRIES:
            floor = max(floor, priority.sort(descending=True)[MOST_ENTRIES])
        kept = entries.filter(priority > floor).with_columns(pl.col(pl.String) + "")
        return Traffic((kept,), (self.known_destinations(),), floor)


def _seconds_covered(entries: pl.DataFrame) -> float:
    span = entries.select(pl.col("last").max() - pl.col("first").min()).item() or 0.0
    return float(min(span, HOUR * entries["hour"].drop_nulls().n_unique()))


def _as_name(column: pl.Series) -> pl.Series:
    """A gap in a pandas column turns its whole numbers, such as those of networks, into floats."""
    return (column.cast(pl.Int64, strict=False) if column.dtype.is_float() else column).cast(pl.String)
