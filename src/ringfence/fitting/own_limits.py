"""How high each entity's amounts may go.

Of an entity with n rows, the next is its highest once in n + 1. How far it then overshoots is learned from all the
entities together, as a Pareto tail. So one with little past leans on its peers, and gets a wide margin.
"""

from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import msgspec
import numpy as np
import polars as pl

from ringfence.rules.guards import OwnLimit
from ringfence.rules.guards.entities import steepness

# A limit is at least this many times the entity's highest amount. Less is a rise in price, and not worth a look.
_LEAST_MARGIN = 2.0
# A burst has at least this many rows more than the entity's busiest day.
_LEAST_BURST = 5
# An entity's few highest amounts may be faults, and set no limit, if they are this many times the next one.
_FAULT_GAP = 3.0
# Up to this share of its rows may be set aside in that way, or one row if it has at least `_FEWEST_ROWS`.
_FAULT_SHARE = 0.02
_FEWEST_ROWS = 10
# It takes this many new highs to measure how far they overshoot.
_FEWEST_RECORDS = 10
_TAILS = (0.25, 2.5)
_LIKELIEST = 0.05  # A value that comes more often than this is never flagged.


class _Tops(NamedTuple):
    """For each entity: its `rows` with a positive value, or its days; and the `most` of all but those set `aside`."""

    rows: np.ndarray
    most: np.ndarray
    aside: np.ndarray


@dataclass(frozen=True)
class Amounts:
    """The `values` of a guard's column, and the number of each row's entity among the `keys`, or -1."""

    guard: OwnLimit
    keys: pl.Series
    owners: np.ndarray
    values: np.ndarray

    @cached_property
    def usable(self) -> np.ndarray:
        """The rows with an entity and a positive amount. A refund says nothing of how much is paid."""
        return np.flatnonzero((self.owners >= 0) & (self.values > 0) & np.isfinite(self.values))

    @cached_property
    def _highest_first(self) -> np.ndarray:
        # No logarithm of a float reaches 1,000, so this orders by entity and then by value.
        return self.usable[np.argsort(2000.0 * self.owners[self.usable] - np.log(self.values[self.usable]))]

    def share_between_entities(self) -> float:
        """Of the variance of the logarithms, what knowing the entity takes away; NaN if that cannot be told."""
        owners = self.owners[self.usable]
        logs = np.log(self.values[self.usable])
        rows = np.bincount(owners)
        sums = np.bincount(owners, logs)
        freedom = len(logs) - np.count_nonzero(rows)
        if not freedom or not np.ptp(logs):
            return np.nan
        within = (logs @ logs - (sums**2 / np.maximum(rows, 1)).sum()) / freedom
        return float(1 - within / logs.var())

    def tops(self, is_used: np.ndarray) -> _Tops:
        order = self._highest_first[is_used[self._highest_first]]
        owners, values = self.owners[order], self.values[order]
        rows = np.bincount(owners, minlength=len(self.keys))
        starts = rows.cumsum() - rows
        place = np.arange(len(order)) - starts[owners]
        spare = np.maximum(_FAULT_SHARE * rows, rows >= _FEWEST_ROWS)
        is_under_gap = (place > 0) & (place <= spare[owners]) & (np.roll(values, 1) >= _FAULT_GAP * values)
        aside = np.zeros(len(rows), int)
        np.maximum.at(aside, owners[is_under_gap], place[is_under_gap])
        most = np.where(rows > 0, np.append(values, np.nan)[starts + aside], np.nan)
        # A daily count can reach a new high once a day, however many rows that has.
        return _Tops(np.bincount(owners[values == 1], minlength=len(rows)) if self.guard.clock else rows, most, aside)

    def least_limit(self, most: np.ndarray) -> np.ndarray:
        return np.maximum(_LEAST_MARGIN * most, most + _LEAST_BURST if self.guard.clock else 0)


def own_limits(
    candidates: list[Amounts], is_late: np.ndarray, share: float
) -> tuple[dict[OwnLimit, pl.DataFrame], np.ndarray]:
    """Each guard with its lookup table, and which late rows they flag: at most this `share` of them."""
    trials = [_tried(amounts, is_late) for amounts in candidates]
    quota = _quota([int((chances < _LIKELIEST).sum()) for _, chances in trials], int(share * is_late.sum()))
    tables = {}
    flagged = np.zeros(is_late.sum(), bool)
    for amounts, (tail, chances) in zip(candidates, trials, strict=True):
        bar = min(np.append(np.sort(chances), 1)[quota], _LIKELIEST)
        tables[msgspec.structs.replace(amounts.guard, tail=tail)] = _table(amounts, tail, bar)
        flagged |= chances < bar
    return tables, flagged


def _quota(wanted: list[int], alarms: int) -> int:
    """How many of the `alarms` each guard may have. What a quiet one does not need goes to the others.

    >>> _quota([0, 2, 50, 50], 12)
    5
    """
    return bisect_right(range(alarms + 1), alarms, key=lambda quota: sum(min(each, quota) for each in wanted)) - 1


def _tried(amounts: Amounts, is_late: np.ndarray) -> tuple[float, np.ndarray]:
    """The tail, and for each late row the chance of so high a value after the earlier ones."""
    tops = amounts.tops(~is_late)
    owners = amounts.owners[is_late]
    values = amounts.values[is_late]
    rows = np.append(tops.rows, 0)[owners]
    most = np.append(tops.most, np.nan)[owners]
    with np.errstate(all="ignore"):
        overshoots = np.log(values / most) * steepness(rows)
        records = overshoots[(overshoots > 0) & np.isfinite(overshoots)]
        tail = np.log(2) / np.median(records) if len(records) >= _FEWEST_RECORDS else 1.0
        tail = float(np.clip(tail, *_TAILS).round(2))
        chances = np.where(values > amounts.least_limit(most), np.exp(-tail * overshoots) / (rows + 1), 1)
    return tail, chances.clip(min=1e-30)


def _table(amounts: Amounts, tail: float, bar: float) -> pl.DataFrame:
    tops = amounts.tops(np.ones(len(amounts.values), bool))
    owners = amounts.owners[amounts.usable]
    sums = np.bincount(owners, np.log(amounts.values[amounts.usable]), len(amounts.keys))
    limit = np.maximum(
        tops.most * ((tops.rows + 1) * bar) ** (-1 / (tail * steepness(tops.rows))), amounts.least_limit(tops.most)
    )
    usual = np.minimum(np.exp(sums / np.bincount(owners, minlength=len(sums)).clip(min=1)), tops.most)
    table = pl.DataFrame({"key": amounts.keys, **tops._asdict(), "usual": usual, "limit": limit})
    return table.filter(pl.col("rows") > 0).with_columns(pl.col("limit").round_sig_figs(3))
