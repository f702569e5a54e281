"""The spans of a series or of a fleet, as `ringfence series` prints them."""

import math
from typing import Any

from ringfence.cli.series_plot import plot
from ringfence.cli.terminal import inline, say
from ringfence.cli.wording import count, paragraph
from ringfence.series.detector import Scan
from ringfence.series.fleet import Fleet, FleetScan

_SPANS_SHOWN = 20
_CHANNELS_SHOWN = 3


def scan_document(scan: Scan) -> dict[str, Any]:
    return {"points": len(scan.scores), "threshold": _finite(scan.threshold), "spans": scan.spans.to_dicts()}


def fleet_document(found: FleetScan) -> dict[str, Any]:
    spans = [span | {"threshold": _finite(span["threshold"])} for span in found.spans.to_dicts()]
    return {"points": len(found.scores), "series": len(found.scans), "spans": spans}


def show_scan(scan: Scan, top: int | None) -> None:
    series = scan.series
    spans = scan.spans.head(top or _SPANS_SHOWN).to_dicts()
    say(
        f"{_outcome(scan.alarms)} the threshold of {scan.threshold:.3g}, in {count(len(scan.scores), 'point')}.", "bold"
    )
    if series.symbols is None:
        for name in list(dict.fromkeys([span["channel"] for span in spans] or series.channels))[:_CHANNELS_SHOWN]:
            plot(series, name, [(number, span) for number, span in enumerate(spans, 1) if span["channel"] == name])
    for number, span in enumerate(spans, 1):
        place = f"points {span['start']:,} to {span['end'] - 1:,}"
        when = f"{span['start_time']} to {span['end_time']} ({place})" if "start_time" in span else place
        _show_span(f"{number}. {when}", span, names_source=len(scan.sources) > 1)
    _show_rest(scan.alarms, len(spans))


def show_fleet(fleet: Fleet, found: FleetScan, top: int | None) -> None:
    spans = found.spans.head(top or _SPANS_SHOWN)
    size = f"{len(found.scans):,} series and {count(len(found.scores), 'point')}"
    say(f"{_outcome(found.alarms)} the threshold, in {size}.", "bold")
    for number, span in enumerate(spans.to_dicts(), 1):
        key = tuple(span.values())[: len(fleet.names)]
        _show_span(f"{number}. {fleet.label(key)}", span, names_source=False)
    _show_rest(found.alarms, len(spans))


def _finite(threshold: float) -> float | None:
    """JSON has no infinity."""
    return threshold if math.isfinite(threshold) else None


def _outcome(alarms: int) -> str:
    return f"{count(alarms, 'span')} above" if alarms else "No span above"


def _show_span(title: str, span: dict[str, Any], names_source: bool) -> None:
    say()
    say(inline(f"{title}, score {span['score']:.3g}{'' if span['anomaly'] else ', below the threshold'}"), "bold")
    paragraph(f"{span['reason']}.", indent="   ")
    if span["nearest_start"] is not None:
        start = span["nearest_time"] or f"point {span['nearest_start']:,}"
        source = f" of training series {span['nearest_series'] + 1}" if names_source else ""
        if not names_source and span["nearest_series"] is not None:
            source = " of the training series"
        paragraph(f"The nearest normal stretch starts at {start}{source}.", "dim", indent="   ")


def _show_rest(alarms: int, shown: int) -> None:
    if alarms > shown:
        say(f"\nAnd {count(alarms - shown, 'lower span')}: see them with --top or --json.", "dim")
    if not shown:
        say("\nFor the highest spans all the same, add --top 3.", "dim")
