"""Time every feature beside its peer, and print the table of docs/benchmarks.md a row at a time."""

import argparse
import multiprocessing
import os
import re
import shlex
import shutil
import sys
import traceback
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from cases import CASES
from inputs import FILES, SCRATCH
from meter import measure_call, measure_command

import ringfence

SIZES = "small", "usual", "large"
HEADER = "| Feature | Through | Sizes | Peer | Small | Usual | Ten times | Growth |\n" + "|---" * 8 + "|"
MEASURABLE = 5  # MB; the growth from less is the allocator's noise

# Each call gets a fork of a process that has only imported these, which saves it two seconds.
processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(["numba", "scipy.stats", "sklearn.tree", "sklearn.svm"])


def measure(case, side, size):
    """The cost and the result of `ours` or `theirs`. A job that had to compile bytecode or a kernel is run again."""
    before = compiled()
    first = run(case, side, size)
    return first if compiled() == before else run(case, side, size)


def compiled():
    """When each file of bytecode (.pyc) and of kernels (.nbc, .nbi) was written."""
    return {path: path.stat().st_mtime for path in Path(ringfence.__file__).parent.rglob("__pycache__/*.*[ci]")}


def run(case, side, size):
    if callable(job := getattr(case, side)):
        with ProcessPoolExecutor(1, processes) as process:
            return process.submit(run_call, CASES.index(case), side, size).result()
    names = FILES.keys() & re.findall(r"{(\w+)}", job)
    paths = {name: FILES[name]() if name.endswith("model") else FILES[name](size) for name in names}
    line = job.format(size=size, **{name: shlex.quote(str(path)) for name, path in paths.items()})
    for output in SCRATCH.glob("out*"):  # so that no command pays for replacing or flushing another's gigabytes
        output.unlink()
    os.sync()
    return sorted(measure_command(line) for _ in range(case.runs))[case.runs // 2], None


def run_call(index, side, size):
    return measure_call(getattr(CASES[index], side), size, CASES[index].sizes[0] or min(size, 1000))


def cell(case, size):
    """Our cost at one size, and its words. A failure does not stop the other cases."""
    try:
        cost, ours = measure(case, "ours", size)
        words = f"{duration(cost.seconds)}, {'+' * callable(case.ours)}{cost.megabytes:,.0f} MB"
        if case.theirs:
            their_cost, theirs = measure(case, "theirs", size)
            words += f", **{rounded(their_cost.seconds / cost.seconds)}x**"
            if case.agree and not case.agree(ours, theirs):
                words += ", FAILED to agree"
        return cost, words
    except Exception:
        traceback.print_exc()
        return None, "FAILED"


def row(case, chosen):
    sizes = [size if name in chosen else None for name, size in zip(SIZES, case.sizes, strict=True)]
    (_, usual, large), cells = zip(*((None, "") if size is None else cell(case, size) for size in sizes), strict=True)
    growth = ""
    if usual and large:
        memory = f"{rounded(large.megabytes / usual.megabytes)}x" if usual.megabytes >= MEASURABLE else "-"
        growth = f"{rounded(large.seconds / usual.seconds)}x, {memory}"
    counts = ", ".join(short(size) for size in case.sizes if size)
    columns = case.feature, case.interface, counts and f"{counts} {case.unit}", case.peer, *cells, growth
    return f"| {' | '.join(columns)} |"


def rounded(number):
    return f"{float(f'{number:.2g}'):g}"


def duration(seconds):
    unit, name = (1, "s") if seconds >= 0.1 else (1e-3, "ms") if seconds >= 1e-4 else (1e-6, "µs")
    return f"{rounded(seconds / unit)} {name}"


def short(count):
    return f"{count / 1e6:g}M" if count >= 1e6 else f"{count / 1e3:g}k" if count >= 1e3 else str(count)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only cases with one of these in 'feature interface', such as knn")
    parser.add_argument("--skip", nargs="+", default=[], metavar="NAME", help="but none with one of these")
    parser.add_argument("--sizes", nargs="+", default=SIZES, choices=SIZES)
    options = parser.parse_args()

    def named(case, names):
        return any(name.lower() in f"{case.feature} {case.interface}".replace("`", "").lower() for name in names)

    if unknown := [name for name in options.names + options.skip if not any(named(case, [name]) for case in CASES)]:
        parser.error(f"no case is named {', '.join(unknown)}; see cases.py")
    shutil.rmtree(SCRATCH, ignore_errors=True)
    SCRATCH.mkdir(parents=True)
    os.chdir(SCRATCH)
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

    print(HEADER, flush=True)
    failed = False
    for case in CASES:
        if named(case, options.names or [""]) and not named(case, options.skip):
            print(line := row(case, options.sizes), flush=True)
            failed |= "FAILED" in line
    sys.exit(failed)


if __name__ == "__main__":
    main()
