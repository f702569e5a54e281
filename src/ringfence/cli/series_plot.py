"""A series drawn in the terminal."""

import shutil
import sys
from typing import Any

import numpy as np

from ringfence.cli.terminal import inline, say
from ringfence.series.grid import Series

_HEIGHT = 5  # lines


def plot(series: Series, name: str, spans: list[tuple[int, dict[str, Any]]]) -> None:
    """A channel's range of values in each column of the terminal, with the spans marked beneath."""
    values = series.values[:, series.channels.index(name)]
    if np.isnan(values).all():
        return
    width = min(max(shutil.get_terminal_size((110, 24)).columns - 14, 20), 96, len(values))
    edges = np.arange(width) * len(values) // width
    labels = [f"{np.nanmax(values):.4g}", *[""] * (_HEIGHT - 2), f"{np.nanmin(values):.4g}"]
    say(f"\n{inline(name)}")
    for label, line in zip(
        labels, _bands(np.fmin.reduceat(values, edges), np.fmax.reduceat(values, edges)), strict=True
    ):
        say(f"{label:>11} |{line}".rstrip())
    marks = [" "] * width
    columns = np.searchsorted(edges, series.sorted_points, "right") - 1
    for _, span in spans:
        first = columns[span["start"]]
        last = columns[span["end"] - 1]
        marks[first : last + 1] = "^" * (last + 1 - first)
    for number, span in reversed(spans[:9]):
        marks[columns[span["peak"]]] = str(number)
    if spans:
        say(" " * 13 + "".join(marks).rstrip(), "red")


def _bands(lows: np.ndarray, highs: np.ndarray) -> list[str]:
    """Lines of half blocks, filled in each column from its low to its high."""
    least = np.nanmin(lows)
    levels = 2 * _HEIGHT
    low, high = np.rint((np.array([lows, highs]) - least) / (np.nanmax(highs) - least or 1) * (levels - 1))
    filled = [(low <= level) & (level <= high) for level in range(levels)]
    blocks = " ▄▀█" if "utf" in (sys.stdout.encoding or "").lower() else " .'#"
    return ["".join(blocks[i] for i in filled[row] + 2 * filled[row + 1]) for row in range(levels - 2, -1, -2)]
