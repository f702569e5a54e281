"""The speed of the default for time series, each time beside a plain peer: python benchmarks/series.py

The peer forecasts each point by least squares on 24 lags, and does nothing else. All the series are simulated.
"""

import logging
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from harness import best_times
from numpy.lib.stride_tricks import sliding_window_view

import ringfence as rf

LAGS = 24
DAY = 288  # points
START = np.datetime64("2024-01-01", "ms")
STEP = np.timedelta64(5, "m")


def peer(values):
    rows = sliding_window_view(values, LAGS + 1)
    lags = np.column_stack([rows[:, :-1], np.ones(len(rows))])
    return abs(rows[:, -1] - lags @ np.linalg.lstsq(lags, rows[:, -1])[0])


def table(hosts, size, period):
    """Noisy waves in time order, each with a spike near its end. A `period` of a day brings in the calendar."""
    phase = np.arange(size)[:, None] * 2 * np.pi / period
    values = 5 + np.sin(phase) + 0.4 * np.sin(3 * phase) + np.random.default_rng(0).normal(0, 0.1, (size, hosts))
    values[-100] += 5
    times = np.repeat(START + STEP * np.arange(size), hosts)
    return pl.DataFrame({"time": times, "host": np.tile(np.arange(hosts), size), "value": values.ravel()})


def report(name, goal, rows, hosts, job, repeats):
    by_host = rows["value"].to_numpy().reshape(-1, hosts).T
    ours, theirs = best_times(job, lambda: [peer(values) for values in by_host], repeats=repeats)
    print(f"| {name} | {ours:.2f} s | {len(rows) / ours:,.0f} | {ours / theirs:.0f}x | {goal} |", flush=True)


def scan(name, hosts, size, period, goal, repeats):
    rows = table(hosts, size, period)

    def job():
        assert rf.Fleet("host").scan(rows).alarms >= hosts

    def job_alone():
        assert rf.WindowDetector().scan(rows.drop("host")).alarms

    report(name, goal, rows, hosts, job if hosts > 1 else job_alone, repeats)


def watch(name, hosts, size, period):
    """The whole command, with its start and the loading of the model."""
    history = 14 * DAY
    rows = table(hosts, history + size, period)
    later = rows[history * hosts :]
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "fleet.fence")
        rf.Fleet("host").fit(rows[: history * hosts]).save(model)
        command = [sys.executable, "-m", "ringfence", "watch", model, "-"]
        lines = later.write_csv().encode()

        def job():
            assert subprocess.run(command, input=lines, capture_output=True, check=True).stdout.count(b"\n") >= hosts

        report(name, "50,000 a second", later, hosts, job, repeats=1)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    rf.WindowDetector().scan(table(1, 20_000, 50).drop("host"))  # loads the kernels
    print("| Job | Time | Points a second | Against the peer | Goal |\n|---|---|---|---|---|")
    for kind, period in ("metric", DAY), ("wave", 50.3):
        scan(f"One {kind} of 100,000 points", 1, 100_000, period, "1 s", repeats=3)
        scan(f"1,000 {kind}s of 2,000 points", 1000, 2000, period, "30 s", repeats=1)
        watch(f"`watch`, 100 {kind}s", 100, 5000, period)
