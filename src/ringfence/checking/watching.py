"""A model applied to rows as they come."""

from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl

from ringfence.checking import with_verdicts
from ringfence.checking.mute import Mutes
from ringfence.checking.source import Arrival, Source, is_interface, source_name
from ringfence.io.live.records import Records
from ringfence.io.packets.conntrack import Tracker
from ringfence.io.sources import naming
from ringfence.jobs.batches import counted
from ringfence.model import Model
from ringfence.network.windows import SourceWindows


class Watch:
    """Iterates over batches of alerts, until `source` ends or `stopped()` is true.

    `source` is "-" for standard input, a log, or a network interface. An alert is a row as `check` writes it.
    The place in a log is kept in the file `position`, if one is named.
    """

    def __init__(
        self,
        model: Model,
        source: str,
        stopped: Callable[[], bool],
        mutes: Mutes | None = None,
        position: Path | None = None,
    ) -> None:
        if is_interface(source):
            # Find out now, and not when the first flow ends, whether the model can read what we measure.
            with naming(source):
                model.prepare(Tracker().take())
        self.model = model
        self.source = Source(source, Records(source_name(source), model.rules.schema, model.meter), stopped, position)
        self.alerts = self.muted = 0
        self._mutes = mutes or Mutes()
        self._windows = model.rules.new_counter()
        self._warm_up()

    @property
    def rows(self) -> int:
        return self.source.rows

    @property
    def bad_lines(self) -> int:
        return self.source.bad_lines

    def __iter__(self) -> Iterator[pl.DataFrame]:
        for batch, old, _ in self.arrivals():
            if old or batch is None:
                continue
            # Only the few rows that alert need to be put in words.
            alerting = self.model.rules.is_anomaly(batch.rows) != self.model.like
            if not alerting.any():
                continue
            rows = batch.rows.filter(alerting)
            original = batch.original.filter(alerting)
            is_heard = self._mutes.notes(rows).is_null()
            self.muted += int((~is_heard).sum())
            self.alerts += int(is_heard.sum())
            if is_heard.any():
                yield with_verdicts(original.filter(is_heard), self.model.check(rows.filter(is_heard)))

    def arrivals(self) -> Iterator[Arrival]:
        """All the rows, with their per-source counts."""
        with naming(self.source.name), closing(iter(self.source)) as arrivals:
            for batch, old, _ in arrivals:
                yield Arrival(batch and counted(batch, self._windows), old)

    def _warm_up(self) -> None:
        """Load the compiled kernels, or the first alert would wait for them."""
        names = self.model.rules.schema.names
        SourceWindows(names).add(pl.DataFrame({"ts": 1, "saddr": "", "daddr": "", "dport": 0, "dpkts": 0}))
        self.model.rules.boxes.check(pl.DataFrame(np.full((1, len(names)), np.nan), names, orient="row").fill_nan(None))
