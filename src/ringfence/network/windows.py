"""What each flow's source did in the last minute. One flow of a scan or of brute force is ordinary; their rate is not.

A row's counts cover itself and the rows *before it* that ended within a minute of it. No row waits for a later one,
so a live stream, batches and a whole table give the same values.

The window moves in steps of ten seconds, so in a log in time order it covers the last 50 to 60 seconds. A row that
comes late also counts the minute after it. The flows of Zeek, `ringfence flows`, CICFlowMeter and NFStream go by their
end, and others by the time that they give. When the counts' memory is full the oldest go first, so that at 11,600 new
connections a second, rows may be only a minute out of order.
"""

import logging
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from ringfence._support.arguments import argument
from ringfence._support.parallel import parallel_map
from ringfence.data.frames import Rows, as_frame, has_names
from ringfence.data.names import match_names
from ringfence.data.schema import Schema
from ringfence.data.times import to_seconds
from ringfence.errors import InputError
from ringfence.network.discovery import has_seconds, meter_of
from ringfence.network.domain_names import DOMAIN_NAMES, NAME_COLUMNS, hosts_and_domains, measured, raw_columns
from ringfence.network.meters import (
    UNKNOWN,
    WINDOW_COLUMNS,
    Meter,
    Quantity,
    named_quantities,
    recognise,
    require_same_meter,
)
from ringfence.network.sliding_counts import EVERY_STEP, MAX_COUNT, SlidingCounts

log = logging.getLogger(__name__)

WIDTH = 60  # seconds
STEP = 10  # seconds by which the window slides
LATENESS = 600  # seconds by which a row may trail the newest and still find its window remembered
# A call with fewer rows than this is likely a piece of a stream, and gets a warning.
_TOO_FEW_TO_COUNT = 20
# Times that all lie in this range may be a spreadsheet's days of the years 2000 to 2049, and not seconds.
_SPREADSHEET_DAYS = (36_526, 54_789)
ENDED = "\0step"  # no column has this name

FLOWS, HOSTS, PORTS, REPEATS, UNANSWERED = WINDOW_COLUMNS
_NEEDS: dict[str, set[Quantity]] = {
    FLOWS: {"time", "source"},
    HOSTS: {"time", "source", "destination"},
    PORTS: {"time", "source", "destination", "port"},
    REPEATS: {"time", "source", "destination", "port"},
    UNANSWERED: {"time", "source", "reply_packets"},
    DOMAIN_NAMES: {"time", "source"},
}
ADDED_COLUMNS = (*WINDOW_COLUMNS, *NAME_COLUMNS)  # No file has these; they are made from its rows.


class SourceWindows:
    """Adds the window columns among `features` to one batch of flows after another.

    `columns` says where the flows' time, addresses and port are; any that it leaves open are found from the rows.
    A column that the rows already have, as the output of `check` does, is kept as it is. To start in the middle of a
    log, first add the rows that ended up to `LATENESS` + `WIDTH` seconds before the newest one so far.

    >>> scan = pl.DataFrame({"ts": [0.1, 0.2, 0.3], "src_ip": "10.0.0.7", "dst_ip": "10.0.0.1", "dport": [22, 23, 23]})
    >>> windows = SourceWindows(window_columns(scan))
    >>> windows.add(scan[:2])["source_ports_60s"].to_list(), windows.add(scan[2:])["source_repeats_60s"].to_list()
    ([1, 2], [2])
    """

    def __init__(self, features: Collection[str], columns: Mapping[Quantity, str] | None = None) -> None:
        self.names = tuple(name for name in _NEEDS if name in features)
        self._measures = tuple(name for name in NAME_COLUMNS if name in features)
        self._has_read = False
        self.columns = dict(columns or {})
        self._tables: dict = {}
        self._meter: Meter | None = None
        self.rows_counted = 0
        self._warned = False

    def add(self, rows: pl.DataFrame) -> pl.DataFrame:
        """`rows` with the window columns at the end. They are missing in a row that has no source or no time."""
        if measures := [name for name in self._measures if name not in rows.columns]:
            rows = rows.hstack(measured(rows, measures, may_lack=self._has_read))
            self._has_read = True
        names = [name for name in self.names if name not in rows.columns]
        if not names:
            return rows
        events = self._events(rows, names)
        known = events["step"].is_not_null()
        counts = pl.DataFrame(self._count(events.filter(known))).select(names).cast(pl.Int64)
        if not known.all():
            counts = counts.select(pl.all().gather(pl.when(known).then(known.cum_sum() - 1)))
        return rows.hstack(counts)

    def essentials(self, rows: pl.DataFrame) -> pl.DataFrame:
        """What `add` would read of `rows`, and the step at which each `ENDED`: missing if it would not be counted."""
        names = [name for name in self.names if name not in rows.columns]
        if not names:
            return pl.select(pl.repeat(None, rows.height, dtype=pl.Int32).alias(ENDED))
        ended = self._events(rows, names)["step"].alias(ENDED)
        assert self._meter is not None
        with_names = raw_columns(rows.columns) if self._measures else []
        read = (column for column in rows if self._meter.quantity(column.name) or column.name in with_names)
        return pl.DataFrame([*read, ended])

    def _events(self, rows: pl.DataFrame, names: list[str]) -> pl.DataFrame:
        needed: set[Quantity] = set().union(*(_NEEDS[name] for name in names))
        meter = self._find_columns(rows, needed)
        if absent := needed - meter.columns.keys():
            if self._meter is None:
                lacking = (self.columns.get(quantity, quantity.replace("_", " ")) for quantity in sorted(absent))
                raise InputError(
                    f"The model uses {', '.join(names)}, which are counted from each flow's {', '.join(lacking)}. "
                    f"Keep those columns, or fit with {argument('windows=False')}."
                )
            meter = self._meter  # a few JSON records may all lack a key that the earlier ones had
            rows = rows.with_columns(pl.lit(None).alias(name) for name in meter.columns.values() if name not in rows)
        starts = to_seconds(rows[meter.columns["time"]], cell_by_cell=True)
        if self._meter is None and _clearly_lack_seconds(rows[meter.columns["time"]], starts):
            raise InputError(
                f"The model counts each source's flows in the last minute, but column {meter.columns['time']!r} has no "
                f"times with seconds. Use the flows as their meter wrote them, or fit with {argument('windows=False')}."
            )
        events = _hashed(rows, meter, starts)
        if DOMAIN_NAMES in names:
            hosts, domains = hosts_and_domains(rows, self._measures, may_lack=self._meter is not None)
            hashes = {"name": events["source"] ^ hosts.hash(4), "domain": events["source"] ^ domains.hash(5)}
            events = events.with_columns(**hashes, has_name=hosts.is_not_null())
        self._meter = meter
        return events

    def _find_columns(self, rows: pl.DataFrame, needed: set[Quantity]) -> Meter:
        """The columns that were given, then those with well-known names, and only then those known by their values."""
        meter = recognise(rows.columns) or UNKNOWN
        matched = match_names(self.columns.values(), rows.columns)
        given = {quantity: matched[name] for quantity, name in self.columns.items() if name in matched}
        if not (given or meter.counted_at_end):  # Rules that name no clock were fitted on the commonly named one.
            given = {quantity: name for quantity, name in named_quantities(rows.columns).items() if quantity == "time"}
        meter = replace(meter, columns={**meter.columns, **given})
        if self.columns or needed <= meter.columns.keys():
            return meter
        meter = meter_of(rows) or meter
        if needed <= meter.columns.keys():  # later batches may be too small to tell
            self.columns = dict(meter.columns)
        return meter

    def _count(self, events: pl.DataFrame) -> dict[str, np.ndarray]:
        self._tables = self._tables or defaultdict(lambda: SlidingCounts(LATENESS // STEP))
        steps, source, host, service = (
            events[name].to_numpy(writable=True) for name in ("step", "source", "host", "service")
        )
        always = np.full(len(steps), EVERY_STEP, np.uint16)

        def count(**keyed: tuple[np.ndarray, np.ndarray]) -> list[tuple[np.ndarray, np.ndarray]]:
            """Adds keys and their masks to each named table, and gives what `SlidingCounts.add` does."""
            return parallel_map(lambda name: self._tables[name].add(keyed[name][0], steps, keyed[name][1]), keyed)

        (repeats, new_service), (_, new_host), (flows, new_source), (unanswered, _) = count(
            services=(service, always),
            hosts=(host, always),
            sources=(source, always),
            unanswered=(source, always * events["unanswered"].to_numpy()),
        )
        # Every flow has one port and one host. So, to save memory, only further ones are counted, and one is added.
        further = count(further_ports=(host, new_service & ~new_host), further_hosts=(source, new_host & ~new_source))
        ports, hosts = (others.clip(max=MAX_COUNT - 1) + 1 for others, _ in further)
        self.rows_counted += len(steps)
        if not self._warned and any(table.incomplete > self.rows_counted / 100 for table in self._tables.values()):
            self._warned = True
            log.warning(
                f"Many flows come over {LATENESS // 60} minutes out of order, or among more connections than can be "
                "remembered, so the per-source counts of those flows are too low. Sort the flows by time."
            )
        counts = {FLOWS: flows, HOSTS: hosts, PORTS: ports, REPEATS: repeats, UNANSWERED: unanswered}
        if "domain" in events:
            name, domain = (events[key].to_numpy(writable=True) for key in ("name", "domain"))
            ((_, new_name),) = count(names=(name, always * events["has_name"].to_numpy()))
            ((counts[DOMAIN_NAMES], _),) = count(domains=(domain, new_name))
        return counts


def with_counts(schema: Schema, rows: Rows, columns: Mapping[Quantity, str] | None = None) -> Rows:
    """`rows` with the per-source counts that `schema` reads and they lack. The counts start from nothing."""
    if not has_names(rows):
        return rows
    frame = as_frame(rows)
    present = {feature.name for feature in schema.by_column(frame.columns).values()}
    absent = set(schema.names) - present
    if absent.issubset(ADDED_COLUMNS):
        counter = SourceWindows(absent, columns)
        frame = counter.add(frame)
        if 0 < counter.rows_counted < _TOO_FEW_TO_COUNT:
            log.warning(
                "Per-source counts start from nothing in each call, so a scan or a flood cannot show in so few rows. "
                "To check rows as they come, use model.checker()."
            )
        return frame
    # The schema will say which columns are absent. But to rename those of another meter would mix up their units.
    require_same_meter(recognise(schema.names), frame.columns)
    return frame


def window_columns(table: pl.DataFrame) -> tuple[str, ...]:
    """The window columns that can be computed for `table`: none unless it has sources, and times finer than minutes."""
    meter = meter_of(table)
    if meter is None or obstacle_to_counts(table, meter):
        return ()
    return countable(meter)


def countable(meter: Meter) -> tuple[str, ...]:
    """The window columns for which `meter` has all the quantities."""
    return tuple(name for name in WINDOW_COLUMNS if _NEEDS[name] <= meter.columns.keys())


def counted_columns(features: Collection[str], meter: Meter) -> dict[Quantity, str]:
    """The columns of `meter` from which the window columns among `features` are made."""
    needed: set[Quantity] = set().union(*(_NEEDS[name] for name in features if name in _NEEDS))
    return {quantity: name for quantity, name in meter.columns.items() if quantity in needed}


def obstacle_to_counts(flows: pl.DataFrame, meter: Meter) -> str | None:
    """Why these flows can have no per-source counts; None if they can."""
    if "source" not in meter.columns:
        return "no column holds the source's address"
    if "time" not in meter.columns:
        return "no column holds the time"
    seconds = to_seconds(flows[meter.columns["time"]], cell_by_cell=True)
    if not has_seconds(seconds):
        return f"{meter.columns['time']} has no times with seconds"
    if seconds.is_between(*_SPREADSHEET_DAYS).all():
        return f"{meter.columns['time']} may count seconds, or days as spreadsheets do; write it as dates"
    return None


def _hashed(rows: pl.DataFrame, meter: Meter, starts: pl.Series) -> pl.DataFrame:
    """For each row: its step; hashes of its source, of that with its host, and with its port; and if unanswered."""

    def column(quantity: Quantity, dtype: type[pl.DataType]) -> pl.Expr:
        name = meter.columns.get(quantity)
        return (pl.col(name) if name else pl.lit(None)).cast(dtype, strict=False)

    # Meters write a flow when it is over, so ends are nearly in order where starts are not.
    tick = (meter.tick or 0) if meter.counted_at_end else 0
    duration = column("duration", pl.Float64).fill_nan(0).fill_null(0).clip(0) * tick
    step = ((pl.lit(starts) + duration) / STEP).floor().cast(pl.Int32, strict=False)
    source = column("source", pl.String).hash(1)
    host = source ^ column("destination", pl.String).hash(2)
    return rows.select(
        step=pl.when(column("source", pl.String).is_not_null()).then(step),
        source=source,
        host=host,
        service=host ^ column("port", pl.Float64).hash(3),
        unanswered=pl.repeat(True, pl.len()) & (column("reply_packets", pl.Float64) == 0).fill_null(False),
    )


def _clearly_lack_seconds(written: pl.Series, seconds: pl.Series) -> bool:
    """A few times may all be whole minutes by chance, and a few cells may be damaged."""
    could_have_them = written.dtype != pl.String or written.str.contains(r":\d\d:\d\d|^\s*\d{9}").any()
    is_readable = seconds.count() * 2 >= len(seconds)
    evidence = seconds.n_unique() if could_have_them and is_readable else len(seconds)
    return evidence >= 20 and not has_seconds(seconds)
