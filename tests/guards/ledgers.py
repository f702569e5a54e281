"""A simulated ledger: customers who each buy about their own quantity, from merchants who each have their own price."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl

_FIXED = np.random.default_rng(0)
_QUANTITIES, _PRICES = _FIXED.lognormal(1.5, 0.9, 60), _FIXED.lognormal(3, 1, 40)
_KINDS = np.array(["travel", "office", "food", "fuel"])


def ledger(weeks, first_week=0):
    """400 purchases a week, on weekdays from 08:00 to 18:00."""
    random, count = np.random.default_rng(first_week), 400 * weeks
    customer, merchant = random.integers(60, size=count), random.integers(40, size=count)
    days = 7 * (first_week + random.integers(weeks, size=count)) + random.integers(5, size=count)
    seconds = np.sort(86_400 * days + random.integers(8 * 3600, 18 * 3600, count))
    return pl.DataFrame(
        {
            "posted": [datetime(2024, 1, 1) + timedelta(seconds=int(each)) for each in seconds],
            "customer_id": 1000 + customer,
            "merchant": [f"shop {number}" for number in merchant],
            "kind": _KINDS[merchant % 4],
            "price": (_PRICES[merchant] * random.lognormal(0, 0.1, count)).round(2),
            "quantity": (_QUANTITIES[customer] * random.lognormal(0, 0.15, count)).round().clip(1).astype(int),
        }
    ).pipe(totalled)


def totalled(rows):
    return rows.with_columns(total=(pl.col("price") * pl.col("quantity")).round(2))


def on_sunday(rows):
    return rows.with_columns(posted=pl.col("posted").dt.truncate("1w") + timedelta(days=6, hours=23, minutes=30))


# Each fault, and words that its reason has.
FAULTS = {
    "quantity": (lambda rows: totalled(rows.with_columns(pl.col("quantity") * 8)), "customer_id"),
    "price": (lambda rows: totalled(rows.with_columns(pl.col("price") * 6)), "usually has about"),
    "total": (lambda rows: rows.with_columns((pl.col("total") * 1.1).round(2)), "usually price * quantity"),
    "sunday": (on_sunday, "posted is Sunday 23:30"),
    "night": (lambda rows: rows.with_columns(pl.col("posted").dt.replace(hour=3)), "from 07:00 to 18:59"),
    "kind": (
        lambda rows: rows.with_columns(pl.col("kind").replace(list(_KINDS), list(np.roll(_KINDS, 1)))),
        "which is new for merchant",
    ),
}
