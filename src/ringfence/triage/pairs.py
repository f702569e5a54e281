"""Pairs: one source, destination and port with far more flows or bytes than is usual, or that never fall quiet."""

from typing import Any

import polars as pl

from ringfence._support.wording import count, first_few
from ringfence.data.times import DAY, HOUR
from ringfence.network.traffic import MOMENT, PAIR
from ringfence.rules.text import spell
from ringfence.triage.candidate import Candidate
from ringfence.triage.clock import length
from ringfence.triage.comparison import Comparison, Measure

_MEASURES = [
    Measure("sent", DAY, factor=5, least=1e6),
    Measure("hourly", HOUR, factor=4, least=100),
    # An hour has only so many moments, and normal use fills them more evenly than it makes flows.
    Measure("moments", HOUR, factor=2, least=100),
]

type Row = dict[str, Any]


def find_pairs(comparison: Comparison) -> list[Candidate]:
    """Odd pairs that differ in their source alone, as in an attack by many, make one candidate."""
    if "destination" not in comparison.meter.columns:
        return []
    odd = comparison.odd(comparison.traffic.pairs(), comparison.past.pairs, [*PAIR], _MEASURES)
    entries = comparison.traffic.entries.join(odd, on=PAIR, how="semi", nulls_equal=True)
    is_upload = pl.col("measure") == "sent"
    groups = odd.group_by("destination", "port", is_upload, maintain_order=True)
    return [_candidate(comparison, group, entries) for _, group in groups]


def service(destination: str | None, port: int | None) -> str:
    """
    >>> service("10.0.0.7", 443), service("10.0.0.7", None)
    ('10.0.0.7 port 443', '10.0.0.7')
    """
    host = "no address" if destination is None else spell(destination)
    return host if port is None else f"{host} port {port}"


def _candidate(comparison: Comparison, group: pl.DataFrame, entries: pl.DataFrame) -> Candidate:
    lead = group.row(0, named=True)
    sources = group["source"].to_list()
    entries = entries.join(group.select(*PAIR, "usual"), on=PAIR, nulls_equal=True)
    figure = pl.col("flows" if lead["measure"] == "hourly" else lead["measure"])
    # A day's bytes are compared with a day's, so an hour with a fair part of them counts.
    bar = pl.col("usual") / (4 if lead["measure"] == "sent" else 1)
    before = float(group["before"].sum())
    stretch, expected = comparison.narrowed(entries, _with_their_edges(entries, figure, bar), before)
    ends = {"source": sources, "destination": [lead["destination"]], "port": [lead["port"]]}
    signature = comparison.signature(ends, stretch)  # type: ignore[arg-type]
    return Candidate("pair", signature, *_in_words(comparison, lead, sources), lead["times"], expected, round(before))


def _with_their_edges(entries: pl.DataFrame, figure: pl.Expr, bar: pl.Expr) -> pl.DataFrame:
    """The hours above the bar. An episode seldom starts on the hour, so a busy hour next to one of those joins it."""
    odd_hours = entries.filter(figure > bar)["hour"].drop_nulls()
    is_next = pl.col("hour").is_in(pl.concat([odd_hours - 1, odd_hours + 1]).implode())
    return entries.filter((figure > bar) | (is_next & (figure > bar / 2)))


def _in_words(comparison: Comparison, lead: Row, sources: list[str]) -> tuple[str, str]:
    who = spell(sources[0])
    target = service(lead["destination"], lead["port"])
    up_to = ""
    if len(sources) > 1:
        who = f"{len(sources)} sources ({first_few([*map(spell, sources)], 2)}) each"
        up_to = "up to "
    usual = max(lead["own"] or 0, lead["peers"])
    whose = "this pair had at most" if usual == lead["own"] else "the busier pairs had"
    hourly, daily = (" in an hour", " in a day") if comparison.has_times else ("", "")

    if lead["measure"] == "sent":
        period = daily if comparison.traffic.entries["day"].n_unique() > 1 else ""
        claim = f"{who} sent {up_to}{_size(lead['sent'])}{period} to {target}"
        return claim, f"in the baseline {whose} {_size(usual)}{daily}"
    claim = f"{who} made {up_to}{count(lead['hourly'], 'flow')}{hourly} to {target}"
    if lead["measure"] == "hourly":
        return claim, f"in the baseline {whose} {usual:,.0f}"
    claim += f", busy for {length(lead['moments'] * MOMENT)} of it and sending {_size(lead['sent'])} in all"
    return claim, f"in the baseline {whose} {length(usual * MOMENT)} of activity in an hour"


def _size(size: float) -> str:
    """
    >>> _size(950), _size(1_400_000), _size(133e6)
    ('950 bytes', '1.4 MB', '133 MB')
    """
    for unit, name in (1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB"):
        if size >= unit:
            return f"{size / unit:,.{1 if size < 10 * unit else 0}f} {name}"
    return f"{size:.0f} bytes"
