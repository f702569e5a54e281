"""What the benchmarks share: where the public data is, and how a ratio is timed."""

import os
import time
from pathlib import Path

DATA = Path(os.environ.get("RINGFENCE_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))


def best_times(*jobs, repeats=3):
    """Each job's best time in seconds. The jobs take turns, so that a noisy spell hits them alike."""
    times = [[] for _ in jobs]
    for _ in range(repeats):
        for job, taken in zip(jobs, times, strict=True):
            start = time.perf_counter()
            job()
            taken.append(time.perf_counter() - start)
    return [min(taken) for taken in times]
