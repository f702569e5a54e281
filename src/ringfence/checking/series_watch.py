"""A model of time series applied to rows as they come."""

from collections.abc import Callable, Iterator
from pathlib import Path
from time import monotonic

import polars as pl

from ringfence.checking.source import Source, is_interface, source_name
from ringfence.errors import InputError
from ringfence.io.live.records import Records
from ringfence.io.sources import naming
from ringfence.series.detector import WindowDetector
from ringfence.series.fleet import Fleet
from ringfence.series.monitor import Monitor

SILENCE_CHECK = 1.0  # seconds between looks for series that have stopped


class SeriesWatch:
    """As `Watch`, with an alert for each event. While no row comes, time goes on from the last one's."""

    def __init__(
        self, model: WindowDetector | Fleet, source: str, stopped: Callable[[], bool], position: Path | None = None
    ) -> None:
        if is_interface(source):
            raise InputError(
                f"{source} is a network interface, and this is a model of a time series. Name a log, or -."
            )
        self._monitor = Monitor(model)
        self.source = Source(source, Records(source_name(source), self._monitor.schema), stopped, position)
        self.alerts = 0

    @property
    def bad_lines(self) -> int:
        return self.source.bad_lines + self._monitor.unjudged

    def __iter__(self) -> Iterator[pl.DataFrame]:
        with naming(self.source.name):
            for alerts in self._alerts():
                self.alerts += len(alerts)
                yield alerts

    def _alerts(self) -> Iterator[pl.DataFrame]:
        latest = None
        heard_at = checked_at = monotonic()
        for batch, old, _ in self.source:
            if batch is not None:
                alerts = self._monitor.add(batch.rows)
                if old:  # these were told before a restart, and only lead up to what follows
                    alerts = []
                yield from alerts
                if self._monitor.latest != latest:
                    latest = self._monitor.latest
                    heard_at = monotonic()
            if latest is not None and not old and monotonic() > checked_at + SILENCE_CHECK:
                yield from self._monitor.wait(latest + monotonic() - heard_at)
                checked_at = monotonic()
        if latest is not None:
            yield from self._monitor.wait(latest)
