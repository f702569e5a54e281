"""Who was involved: the addresses, ports and entities in incidents and alerts. The counts of separate batches merge."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from ringfence.jobs.sample import compact
from ringfence.labels import as_text

_MOST_KEPT = 50_000
_KEYS = "column", "value", "incident"
_SCHEMA: dict[str, Any] = {"column": pl.String, "value": pl.String, "incident": pl.Int64}
_SCHEMA |= {"rows": pl.Int64, "own": pl.Int64}


@dataclass(frozen=True)
class Parties:
    """For each `column`, `value` and `incident`: its `rows`, and the `own` ones, which belong to no smaller incident.

    Incident 0 stands for the alerts that lie in none. If it `is_cut`, rare values were dropped, so counts may be low.
    """

    counts: pl.DataFrame
    is_cut: bool = False

    @classmethod
    def of(cls, rows: pl.DataFrame, columns: Sequence[str], members: pl.DataFrame) -> Parties:
        """Of one batch. `members` has each `index` of a row with its `incident`, and whether that is its `own`."""
        parts = [pl.DataFrame(schema=_SCHEMA)]
        for name in columns:
            values = as_text(rows[name].gather(members["index"]))
            named = members.with_columns(column=pl.lit(name), value=values, rows=1)
            parts.append(named.select(*_SCHEMA).cast(pl.Schema(_SCHEMA)).drop_nulls())
        return cls._summed(parts, is_cut=False)

    def merge(self, later: Parties) -> Parties:
        return self._summed([self.counts, later.counts], self.is_cut or later.is_cut)

    @classmethod
    def _summed(cls, parts: list[pl.DataFrame], is_cut: bool) -> Parties:
        counts = pl.concat(parts).group_by(_KEYS).sum()
        if counts.height > _MOST_KEPT:
            return cls(compact(counts.top_k(_MOST_KEPT, by=["rows", *_KEYS])), is_cut=True)
        return cls(compact(counts), is_cut)

    def busiest(self, columns: Sequence[str], most: int, incident: int | None = None) -> list[dict[str, Any]]:
        """For each column: how many `values` it has, and the `top` ones with their `rows` and `incidents`."""
        counts = self.counts if incident is None else self.counts.filter(incident=incident)
        totals = counts.group_by("column", "value").agg(
            rows=pl.col("own" if incident is None else "rows").sum(),
            incidents=pl.col("incident").filter(pl.col("incident") > 0).sort(),
        )
        ranked = totals.sort("rows", "value", descending=[True, False])
        return [
            {"name": name, "values": own.height, "top": own.head(most).to_dicts()}
            for name in columns
            if (own := ranked.filter(column=name)).height
        ]
