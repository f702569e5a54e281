"""The table of spans: when each is, in which channel, the nearest normal stretch, and what differs from normal."""

from typing import Any

import numpy as np
import polars as pl

from ringfence.series.accounts import Witness
from ringfence.series.gaps import BREAK
from ringfence.series.grid import Series
from ringfence.series.judge import Judge, Verdict
from ringfence.series.stretches import Matcher

COLUMNS: dict[str, Any] = {
    "start": pl.Int64,
    "end": pl.Int64,
    "peak": pl.Int64,
    "score": pl.Float64,
    "anomaly": pl.Boolean,
    "channel": pl.String,
    "view": pl.String,
    "window": pl.Int64,
    "nearest_series": pl.Int64,
    "nearest_start": pl.Int64,
    "nearest_end": pl.Int64,
    "nearest_time": pl.String,
    "reason": pl.String,
    "rules": pl.List(pl.Struct({"feature": pl.String, "value": pl.Float64, "allowed": pl.String})),
}


def explain(verdict: Verdict, top: int | None, series: Series, judge: Judge) -> pl.DataFrame:
    """A row for each of the `top` spans of `series`."""
    rows = []
    if len(verdict.spans):
        matcher = Matcher(series, verdict.values, judge.sources, _normal_values(verdict, judge))
        witness = Witness(verdict, judge, matcher)
        for span in verdict.spans[:top]:
            outcome = {"score": span["score"], "anomaly": span["score"] > verdict.threshold}
            rows.append(_positions(span, series) | outcome | witness.account(span))
    if not judge.is_trained:  # there are no training series to number
        rows = [row | {"nearest_series": None} for row in rows]
    table = pl.DataFrame(rows, schema=COLUMNS)
    if series.times is None:
        return table
    starts, ends, peaks = (table[name].to_numpy() for name in ("start", "end", "peak"))
    positions = {"start_time": starts, "end_time": ends - 1, "peak_time": peaks}
    return table.hstack([series.times[chosen].alias(name) for name, chosen in positions.items()])


def _normal_values(verdict: Verdict, judge: Judge) -> np.ndarray:
    """The history less its faults. If it is the series itself, every alarm is cut out, with half a window around it."""
    normal = judge.history
    if judge.is_fault is not None:
        normal[judge.is_fault] = BREAK
    if not judge.is_trained:
        for span in verdict.spans[verdict.spans["score"] > verdict.threshold]:
            margin = span["window"] // 2
            normal[max(span["start"] - margin, 0) : span["end"] + margin] = BREAK
    return normal


def _positions(span: np.void, series: Series) -> dict[str, Any]:
    """A span in the user's rows. It has at least one, even if it lies in a gap."""
    start, end, peak = series.positions([span["start"], span["end"], span["peak"]]).tolist()
    start = min(start, len(series.points) - 1)
    end = max(end, start + 1)
    peak = min(max(peak, start), end - 1)
    return {"start": start, "end": end, "peak": peak}
