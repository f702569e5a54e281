"""The report of a time series, or of a fleet of them. Its script draws the charts, so that they can be zoomed."""

from math import isfinite
from typing import Any

import numpy as np

from ringfence.report.page import render_page
from ringfence.report.traces import Traces, channel, channels_to_draw, extremes
from ringfence.series.detector import Scan
from ringfence.series.fleet import FleetScan
from ringfence.series.stretches import matched_start

_MOST_SPANS = 50
_MOST_SERIES = 10  # of a fleet
_MOST_VALUES = 300_000  # in a page, beside those around the spans
_MOST_NEAR_A_SPAN = 1000  # points

type Span = dict[str, Any]


def series_page(found: Scan | FleetScan, title: str | None) -> str:
    """The page for `write_report`."""
    members = _members(found)
    series = []
    views: list[dict[str, Any]] = []
    for index, (name, scan, spans) in enumerate(members):
        channels = channels_to_draw(scan)
        if isinstance(found, FleetScan):
            channels = list(dict.fromkeys(span["channel"] for span in spans))[: len(channels)]
        stretches = [_surroundings(scan, span) for span in spans]
        close_ups = [(span["channel"], stretch) for span, stretch in zip(spans, stretches, strict=True)]
        traces = Traces(scan, channels, close_ups, _MOST_VALUES // len(members), _MOST_NEAR_A_SPAN)
        drawn = [_drawn(scan, traces, span, stretch) for span, stretch in zip(spans, stretches, strict=True)]
        threshold = scan.threshold if isfinite(scan.threshold) else None
        series.append(traces.as_data() | {"spans": drawn, "threshold": threshold})
        view = {"name": name, "scan": scan, "spans": spans, "channels": channels, "threshold": threshold}
        views.append(view | {"index": index, "points": len(traces.kept), "traces": traces.names})
    spans = [span | {"series": view} for view in views for span in view["spans"]]
    return render_page(
        "series.html",
        ("ticks", "plot", "zoom"),
        series,
        title=title,
        found=found,
        fleet=len(found.scans) if isinstance(found, FleetScan) else None,
        views=views,
        spans=sorted(spans, key=lambda span: span["number"]),
    )


def _members(found: Scan | FleetScan) -> list[tuple[str, Scan, list[Span]]]:
    """Each series to draw, with its name and its numbered spans. Of a fleet, those with the highest spans."""
    spans = [span | {"number": number} for number, span in enumerate(found.spans.head(_MOST_SPANS).to_dicts(), 1)]
    if isinstance(found, Scan):
        return [("", found, spans)]
    names = found.spans.columns[: len(next(iter(found.scans)))]
    by_key: dict[tuple[str, ...], list[Span]] = {}
    for span in spans:
        key = tuple(str(span[name]) for name in names)
        if key not in by_key and len(by_key) == _MOST_SERIES:
            break
        by_key.setdefault(key, []).append(span)
    return [
        (" ".join(f"{name}={value}" for name, value in zip(names, key, strict=True)), found.scans[key], own)
        for key, own in by_key.items()
    ]


def _normal_stretch(scan: Scan, span: Span) -> tuple[int, np.ndarray]:
    """The nearest normal stretch, after the position at which it was matched with the span."""
    if span["nearest_start"] is None:
        return span["start"], np.empty(0)
    source = channel(scan.sources[span["nearest_series"] or 0], span["channel"])
    normal = source[span["nearest_start"] : span["nearest_end"]]
    size = len(scan.series.points)
    start = max(matched_start(span["start"], span["end"], span["peak"], len(normal), size), 0)
    return start, normal[: size - start]


def _surroundings(scan: Scan, span: Span) -> range:
    """The positions of a span and its normal stretch, with some room on each side."""
    start, normal = _normal_stretch(scan, span)
    first = min(start, span["start"])
    stop = max(start + len(normal), span["end"])
    room = max((stop - first) // 4, 5)
    return range(max(first - room, 0), min(stop + room, len(scan.series.points)))


def _drawn(scan: Scan, traces: Traces, span: Span, surroundings: range) -> dict[str, Any]:
    start, normal = _normal_stretch(scan, span)
    kept = extremes(normal, _MOST_NEAR_A_SPAN)
    # A silence has no rows of its own, and so lies between its neighbours.
    ends = np.sort(np.clip([span["start"], span["end"] - 1], 0, len(traces.x) - 1))
    return {
        "number": span["number"],
        "trace": traces.names.index(span["channel"]),
        "isAnomaly": span["anomaly"],
        "ends": traces.x[ends].tolist(),
        "view": traces.x[[surroundings[0], surroundings[-1]]].tolist(),
        "normal": {"x": traces.x[start + kept].tolist(), "y": normal[kept].tolist(), "gaps": []},
    }
