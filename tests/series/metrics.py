"""Simulated service metrics, with a reading every five minutes from a Monday."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl

DAY = 288
START = datetime(2024, 1, 1)
HISTORY = 21 * DAY
SIZE = HISTORY + 7 * DAY


def moment(point):
    return START + timedelta(minutes=5 * int(point))


def timed(size=None, **channels):
    size = size or len(next(iter(channels.values())))
    return pl.DataFrame({"time": pl.datetime_range(START, moment(size - 1), "5m", eager=True), **channels})


def traffic(seed=0, size=SIZE):
    """Busy by day, quiet by night and at weekends, with a job at two each night."""
    points = np.arange(size)
    hour = points % DAY / 12
    busy = np.where(points // DAY % 7 >= 5, 140, 400) * np.sin((hour - 6) / 16 * np.pi).clip(0) * (hour > 6)
    job = 200 * ((hour >= 2) & (hour < 2.5))
    return 100 + busy + job + np.random.default_rng(seed).normal(0, 8, size)


def at(day, hour, hours):
    """Some hours of the week after the history."""
    start = HISTORY + day * DAY + int(hour * 12)
    return slice(start, start + max(int(hours * 12), 1))


def hosts(size=5 * DAY):
    """A long table of an idle host and a busy one, which are read 17 seconds apart."""
    random = np.random.default_rng(0)
    tables = [
        timed(cpu=random.normal(level, 1, size)).with_columns(
            pl.col("time") + timedelta(seconds=late), host=pl.lit(name)
        )
        for name, level, late in (("idle", 10, 0), ("busy", 80, 17))
    ]
    return pl.concat(tables).sort("time")
