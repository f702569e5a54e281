"""The time and peak memory of one job, in the process that calls for them. Linux only."""

import ctypes
import re
import resource
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

PATIENCE = 0.3  # seconds for which a quick call is repeated


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def measure_call(job, size, warm_up_size):
    """The cost of the call that `job` hands to `timed`, and what `job` returns. Its memory is what the call adds."""
    costs = []

    def timed(call):
        ctypes.CDLL(None).malloc_trim(0)  # or the call could reuse freed memory unseen
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        before, start = _peak(), time.perf_counter()
        result = call()
        times, added = [time.perf_counter() - start], max(_peak() - before, 0)
        while (turn := time.perf_counter()) - start < PATIENCE:
            call()
            times.append(time.perf_counter() - turn)
        costs.append(Cost(median(times), added))
        return result

    job(lambda call: call(), warm_up_size)
    result = job(timed, size)
    return costs[0], result


def _peak():
    return int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure_command(line):
    """The cost of a shell command. Its memory is that of its largest process.

    A process inherits its parent's peak, so the command is started by this small module, run as a script.
    """
    done = subprocess.run([sys.executable, __file__, line], capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if done.returncode:
        raise RuntimeError(f"{line}\n{done.stderr}")
    return Cost(*map(float, done.stdout.split()))


if __name__ == "__main__":
    start = time.perf_counter()
    status = subprocess.call(["bash", "-o", "pipefail", "-c", sys.argv[1]], stdout=subprocess.DEVNULL)
    print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
    sys.exit(status)
