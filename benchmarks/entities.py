"""Entities on real later months, with simulated faults. See docs/finance.md."""

import logging

import polars as pl
from harness import DATA

import ringfence as rf

CASES = [
    ("cards", "CARDNUM", "AMOUNT"),
    ("cards", "MERCHNUM", "AMOUNT"),
    ("shop", "StockCode", "UnitPrice"),
    ("shop", "CustomerID", "Quantity"),
]


def quality():
    """A fault is five times the most of an entity with 20 rows or more, yet below the top 1% of the table."""
    print("| Data | Entity | Faults | Caught | Without `--entity` | Real rows flagged |")
    for case, entity, amount in CASES:
        past, later = (rf.read_table(DATA / "field" / case / part, text=[entity]) for part in ("train", "later"))
        tops = past.group_by(entity).agg(fault=5 * pl.col(amount).max(), seen=pl.len())
        tops = tops.filter(pl.col("seen") >= 20, pl.col("fault").is_between(0.05, past[amount].quantile(0.99)))
        faults = later.join(tops, on=entity, maintain_order="left").unique(entity, keep="first")
        faults = faults.with_columns(pl.col("fault").alias(amount))
        model = rf.fit(past, entity=entity)
        caught, plain = (each.check(faults)["anomaly"].mean() for each in (model, rf.fit(past)))
        flagged = model.check(later)["anomaly"].mean()
        print(f"| {case} | {entity} | {faults.height} | {caught:.0%} | {plain:.0%} | {flagged:.1%} |", flush=True)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    quality()
