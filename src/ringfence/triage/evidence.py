"""The last pass: exactly which rows each candidate selects, when they came, and from and to whom."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import polars as pl

from ringfence.io.read import Batch
from ringfence.jobs.sample import compact
from ringfence.network.traffic import plain_flows
from ringfence.rules.signature import Signature
from ringfence.triage.survey import Reading

# At most this many sources, and as many targets, are counted for one candidate.
MOST_PARTIES = 10_000
_NEARLY_ALL = 0.8


@dataclass(frozen=True)
class Evidence:
    """What some signatures select. Candidates go by their index among those.

    Attributes:
        rows, flagged: how many rows are selected by each set of candidates, and by no other candidate.
        times: each `candidate`'s `first` and `last` second.
        parties: the `rows` of each `candidate`, `role` (source, destination, port or protocol) and `value`.
    """

    rows: Counter[frozenset[int]]
    flagged: Counter[frozenset[int]]
    times: pl.DataFrame
    parties: pl.DataFrame

    @classmethod
    def of(cls, reading: Reading, signatures: list[Signature], batch: Batch) -> Evidence:
        rows, _ = reading.rows(batch)
        selected = np.column_stack([signature.selects(rows) for signature in signatures])
        is_in_any = selected.any(axis=1)
        seconds = reading.seconds(rows).filter(is_in_any)  # A few dates may not show whether the day comes first.
        rows = rows.filter(is_in_any)
        selected = selected[is_in_any]
        is_flagged = reading.model.rules.is_anomaly(rows)

        row, candidate = np.nonzero(selected)
        facts = pl.DataFrame({"candidate": candidate, "time": seconds.gather(row)})
        roles = ["source", "destination", "port", "protocol"]
        if meter := reading.meter:
            facts = facts.hstack(plain_flows(rows, meter).select(pl.col(roles).cast(pl.String))[row])
        else:
            facts = facts.with_columns(pl.lit(None, pl.String).alias(role) for role in roles)
        times = facts.group_by("candidate").agg(first=pl.col("time").min(), last=pl.col("time").max())
        values = facts.unpivot(roles, index="candidate", variable_name="role").drop_nulls()
        parties = values.group_by("candidate", "role", "value").agg(rows=pl.len().cast(pl.Int64))
        return cls(_patterns(selected), _patterns(selected[is_flagged]), times, compact(parties))

    def merge(self, later: Evidence) -> Evidence:
        times = pl.concat([self.times, later.times]).group_by("candidate")
        parties = pl.concat([self.parties, later.parties]).group_by("candidate", "role", "value").sum()
        # Keeping the same values whatever has been merged so far makes the counts of those exact.
        is_kept = pl.col("value").rank("ordinal").over("candidate", "role") <= MOST_PARTIES
        return Evidence(
            self.rows + later.rows,
            self.flagged + later.flagged,
            times.agg(pl.col("first").min(), pl.col("last").max()),
            parties.filter(is_kept) if parties.height > MOST_PARTIES else parties,
        )

    def size(self, candidate: int) -> int:
        return self.shared(candidate, {candidate})

    def shared(self, candidate: int, others: set[int]) -> int:
        """How many of the candidate's rows any of the `others` selects."""
        return sum(rows for pattern, rows in self.rows.items() if candidate in pattern and others & pattern)

    def alerts_in(self, candidates: set[int]) -> int:
        return sum(rows for pattern, rows in self.flagged.items() if candidates & pattern)

    def span(self, candidate: int) -> tuple[float | None, float | None]:
        _, first, last = self.times.filter(candidate=candidate).row(0)
        return first, last

    def most_rows_have(self, candidate: int, role: str) -> list[str]:
        """The one or two values in this role that nearly all the rows have; none if there are no such."""
        own = self.parties.filter(candidate=candidate, role=role).sort("rows", "value", descending=True)
        for top in own.head(1), own.head(2):
            if top["rows"].sum() >= _NEARLY_ALL * self.size(candidate):
                return top["value"].to_list()
        return []

    def busiest(self, candidate: int, role: str) -> list[str]:
        """The values in this role, that with the most rows first."""
        own = self.parties.filter(candidate=candidate, role=role)
        return own.sort("rows", "value", descending=[True, False])["value"].head(MOST_PARTIES).to_list()


def _patterns(selected: np.ndarray) -> Counter[frozenset[int]]:
    packed = np.ascontiguousarray(np.packbits(selected, axis=1))
    _, firsts, counts = np.unique(packed.view(f"V{packed.shape[1]}"), return_index=True, return_counts=True)
    patterns = (frozenset(np.flatnonzero(selected[first]).tolist()) for first in firsts)
    return Counter(dict(zip(patterns, counts.tolist(), strict=True)))
