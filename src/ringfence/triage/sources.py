"""Sources: hosts that reach far more ports or hosts than is usual, flood, or raise alert after alert."""

from typing import Any

import polars as pl

from ringfence._support.wording import first_few
from ringfence.data.times import DAY, HOUR
from ringfence.rules.text import spell
from ringfence.triage.candidate import Candidate
from ringfence.triage.comparison import MOST_CANDIDATES, Comparison, End, Measure, dominant

_MEASURES = [
    Measure("ports", DAY, factor=3, least=20),
    Measure("silent", DAY, factor=3, least=20),
    Measure("hosts", DAY, factor=3, least=50),
    Measure("hourly", HOUR, factor=4, least=200),
]
_SCANS = ("ports", "silent", "hosts")
_WORDS = {
    "ports": ("tried {} ports", " in a day"),
    "silent": ("tried {} hosts that never answered", " in a day"),
    "hosts": ("reached {} hosts", " in a day"),
    "hourly": ("made {} flows", " in an hour"),
}
_FEWEST_ALERTS = 20
_TIMES_THE_ALERTS = 10
_ALIKE = 0.1  # Sources act together if their figures, and the times at which they start and end, differ by this share.
_FEWEST_ALIKE = 3

type Row = dict[str, Any]


def find_sources(comparison: Comparison, past_alerts: pl.DataFrame, rate: float) -> list[Candidate]:
    """`past_alerts` has the `alerts` of each `source` in the baseline. Otherwise a share `rate` of flows is flagged."""
    new = comparison.traffic.sources()
    odd = comparison.odd(new, comparison.past.sources, ["source"], _MEASURES)
    alarming = _alarming(comparison, new.join(odd, on="source", how="anti"), past_alerts, rate)
    found = pl.concat([odd, alarming], how="diagonal_relaxed")

    entries = comparison.traffic.entries.filter(pl.col("source").is_in(found["source"].implode()))
    spans = entries.group_by("source").agg(pl.col("first").min(), pl.col("last").max())
    groups = _acting_together(found.join(spans, on="source", maintain_order="left").to_dicts())
    return [_candidate(comparison, group, entries) for group in groups]


def _alarming(comparison: Comparison, new: pl.DataFrame, past_alerts: pl.DataFrame, rate: float) -> pl.DataFrame:
    """The sources with far more alerts than their number of flows, or their own past, explains."""
    before = comparison.past.sources.select("source", before="flows").join(past_alerts, on="source", how="left")
    rows = new.filter(pl.col("flagged") >= _FEWEST_ALERTS).join(before, on="source", how="left")
    own_rate = (pl.col("alerts") / pl.col("before")).fill_null(0).clip(upper_bound=1)
    own_alerts = pl.col("alerts").fill_null(0) * max(1, comparison.length_ratio)
    habit = pl.min_horizontal(own_rate * pl.col("flows"), own_alerts)
    rows = rows.with_columns(
        pl.col("before").fill_null(0),
        measure=pl.lit("flagged"),
        value=pl.col("flagged").round(),
        usual=pl.max_horizontal(habit, rate * pl.col("flows")),
    ).with_columns(times=pl.col("value") / pl.col("usual").clip(lower_bound=1))
    alarming = rows.filter(pl.col("times") >= _TIMES_THE_ALERTS)
    return alarming.sort("value", "source", descending=True).head(MOST_CANDIDATES)


def _acting_together(rows: list[Row]) -> list[list[Row]]:
    """Sources that do the same at the same time, as the machines of one scanner do, make one group."""

    def are_alike(one: Row, other: Row) -> bool:
        if one["measure"] != other["measure"] or abs(one["value"] - other["value"]) > _ALIKE * one["value"]:
            return False
        if one["first"] is None or other["first"] is None:
            return True
        slack = max(_ALIKE * (one["last"] - one["first"]), 60)
        return abs(one["first"] - other["first"]) <= slack and abs(one["last"] - other["last"]) <= slack

    groups = []
    while rows:
        group = max(([other for other in rows if are_alike(one, other)] for one in rows[:_FEWEST_ALIKE]), key=len)
        group = group if len(group) >= _FEWEST_ALIKE else rows[:1]
        groups.append(group)
        members = {row["source"] for row in group}
        rows = [row for row in rows if row["source"] not in members]
    return groups


def _candidate(comparison: Comparison, group: list[Row], entries: pl.DataFrame) -> Candidate:
    lead = max(group, key=lambda row: row["value"])
    sources = [row["source"] for row in group]
    entries = entries.filter(pl.col("source").is_in(sources))
    ends: dict[End, list] = {"source": sources}
    before = sum(row["before"] for row in group)
    odd = _odd_entries(comparison, entries, lead)
    if before and len(group) == 1 and odd.height:
        # A known host has its ordinary flows too, which one port or one destination may tell from the others.
        weight = {"flagged": pl.col("flagged").sum(), "hourly": pl.col("flows").sum()}.get(lead["measure"], pl.len())
        other_ends: tuple[End, ...] = ("destination", "port")
        ends |= {end: values for end in other_ends if (values := dominant(odd, end, weight))}
        is_selected = pl.all_horizontal(pl.col(end).is_in(values) for end, values in ends.items())
        entries = entries.filter(is_selected)
        odd = odd.filter(is_selected)
        before = comparison.past.pairs.filter(is_selected)["flows"].sum() if len(ends) > 1 else before
    stretch, expected = comparison.narrowed(entries, odd, before)
    claim, usual = _in_words(comparison, group, lead)
    signature = comparison.signature(ends, stretch)
    is_scan = lead["measure"] in _SCANS
    return Candidate("source", signature, claim, usual, lead["times"], expected, round(before), is_scan)


def _odd_entries(comparison: Comparison, entries: pl.DataFrame, lead: Row) -> pl.DataFrame:
    """Those that make the source odd: pairs that are new, in the hours that have a fair part of them."""
    if lead["measure"] in _SCANS:
        own_past = comparison.past.pairs.filter(pl.col("source") == lead["source"])
        entries = entries.join(own_past, on=["source", "destination", "port"], how="anti", nulls_equal=True)
        size = pl.len()
    else:
        size = pl.col("flagged" if lead["measure"] == "flagged" else "flows").sum()
    return entries.filter(size.over("hour") >= size.over("hour").max() / 10)


def _in_words(comparison: Comparison, group: list[Row], lead: Row) -> tuple[str, str]:
    values = sorted(round(row["value"]) for row in group)
    amount = f"{values[0]:,}" if values[0] == values[-1] else f"{values[0]:,} to {values[-1]:,}"
    who = spell(lead["source"])
    if len(group) > 1:
        who = f"{len(group)} sources ({first_few(sorted(spell(row['source']) for row in group), 2)}) each"
    if lead["measure"] == "flagged":
        return f"{who} raised {amount} alerts", f"about {max(lead['usual'], 1):,.0f} would be usual"

    deed, period = _WORDS[lead["measure"]]
    period = period if comparison.has_times else ""
    claim = f"{who} {deed.format(amount)}"
    if lead["measure"] == "hourly" or comparison.traffic.entries["day"].n_unique() > 1:
        claim += period
    if (lead["own"] or 0) >= lead["peers"]:
        return claim, f"in the baseline it had at most {lead['own'] or 0:,.0f}{period}"
    return claim, f"the baseline's busier sources had {lead['peers']:,.0f}{period}"
