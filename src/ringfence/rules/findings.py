"""The reasons that many flagged rows share. Rows are grouped by the first column of their causes, and its bound."""

from collections.abc import Iterable

import polars as pl

from ringfence.rules.explain import reason, sentence, spelled

# The columns that say which condition was broken, and on which side.
FINDING = ["rule", "feature", "allowed"]
MANY_VALUES = "one of many values"
_FEWEST_VALUES = 10


def as_alerts(accounts: pl.DataFrame) -> pl.DataFrame:
    """A finding of its own for each of the `Explainer.accounts`. A number out of range gets no `value`."""
    # Where many different values break one condition, as in a port scan, the rare ones make one reason.
    is_rare = _FEWEST_VALUES * pl.len().over(*FINDING, "value").cast(pl.Int64) <= pl.len().over(FINDING)
    are_many = pl.col("value").n_unique().over(FINDING) >= _FEWEST_VALUES
    value = pl.when(is_rare & are_many).then(pl.lit(MANY_VALUES)).otherwise("value")
    return accounts.with_columns(
        reason=reason(),
        value=pl.when(pl.col("number").is_null()).then(value),
        rows=pl.lit(1, pl.Int64),
        lowest="number",
        highest="number",
    )


def merge_findings(parts: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """The findings of several batches as those of one: reason, rows, severity, and what the reason is made of."""
    low = pl.col("lowest")
    high = pl.col("highest")
    # The second column of the cause is named if it is the same in every row.
    shared = pl.when(pl.col("second").n_unique() == 1).then(pl.col("second").first())
    groups = pl.concat(parts).group_by(*FINDING, "name", "group", "value", maintain_order=True)
    merged = groups.agg(pl.col("rows").sum(), pl.col("severity").max(), low.min(), high.max(), shared)
    span = pl.when(low == high).then(spelled(low)).otherwise(pl.format("{} to {}", spelled(low), spelled(high)))
    worded = merged.select(sentence(pl.coalesce("value", span), pl.col("second")).alias("reason"), pl.all())
    return worded.sort("rows", "severity", descending=True, maintain_order=True)
