"""Entities on real later months, with simulated faults; and their cost in time. See docs/finance.md."""

import argparse
import logging
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from harness import DATA, best_times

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


def payments(quarter, rows=1_000_000, cards=100_000):
    """Simulated. Each card has its own usual amount."""
    random, usual = np.random.default_rng(quarter + 1), np.random.default_rng(0).normal(4, 1, cards)
    card, merchant = random.integers(cards, size=rows), random.integers(300, size=rows)
    seconds = 1_700_000_000 + np.sort(random.integers(90 * 86_400, size=rows)) + quarter * 90 * 86_400
    return pl.select(
        posted=pl.from_epoch(pl.Series(seconds), "s"),
        card_id=pl.format("C{}", pl.Series(card)),
        merchant=pl.format("M{}", pl.Series(merchant)),
        category=pl.format("K{}", pl.Series(merchant % 9)),
        quantity=pl.Series(random.integers(1, 9, rows)),
        amount=pl.Series(random.lognormal(usual[card], 0.5).round(2)),
    )


def speed():
    past, later = payments(0), payments(1)
    with tempfile.TemporaryDirectory() as folder:
        past.write_csv(Path(folder, "past.csv"))
        later.write_csv(Path(folder, "later.csv"))

        def command(line):
            words = [sys.executable, "-m", "ringfence", *line.split()]
            return partial(subprocess.run, words, cwd=folder, check=True, capture_output=True)

        def report(name, plain, with_entity, repeats=2):
            without, within = best_times(plain, with_entity, repeats=repeats)
            print(f"{name}: {without:.2f} s, and {within:.2f} s with entities: {within / without:.1f}x", flush=True)

        report("fit", command("fit past.csv -o plain"), command("fit past.csv --entity card_id -o own"))
        report("check", *(command(f"check {model} later.csv -o out.csv") for model in ("plain", "own")))
        report("Model.check", *(partial(rf.load(Path(folder, model)).check, later) for model in ("plain", "own")), 3)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    jobs = {job.__name__: job for job in (quality, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    jobs[parser.parse_args().job]()
