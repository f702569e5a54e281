"""Which columns of a table hold each flow's addresses, ports and time, whatever they are called."""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from ringfence.data.names import is_measure, role
from ringfence.data.roles import ENOUGH_ROWS, HIGHEST_PORT, holds_ip_addresses, is_whole, present, role_of
from ringfence.data.times import to_seconds
from ringfence.network.meters import UNKNOWN, Meter, Quantity, named_quantities, recognise

_COMMON_SERVICES = (22, 25, 53, 80, 123, 443, 445, 993, 3389, 8080)
_ROWS_LOOKED_AT = 5000


def meter_of(table: pl.DataFrame, time: str | None = None) -> Meter | None:
    """As `recognise`, and what the names leave open is found from the values. `time` is the user's choice of clock.

    >>> flows = pl.DataFrame({"a": "10.0.0.7", "b": "10.0.0.1", "c": ["31 Jan 2024 10:00:07"], "d": 61})
    >>> meter_of(flows).columns
    {'source': 'a', 'destination': 'b', 'time': 'c'}
    """
    table = table.gather_every(table.height // _ROWS_LOOKED_AT + 1)
    meter = recognise(table.columns)
    if meter and _holds_other_events(table, meter):
        meter = replace(UNKNOWN, columns=named_quantities(table.columns))
    found = dict(meter.columns) if meter else named_quantities(table.columns)
    found |= _addresses(table, found)
    has_both_ends = {"source", "destination"} <= found.keys()
    if not (meter or has_both_ends):
        return None
    if has_both_ends:
        found |= _ports(table, found)
    meter = meter or UNKNOWN
    if time is None and (meter.name == UNKNOWN.name or "time" not in found):
        time = _clock(table)
    if time is not None:
        found["time"] = time
    return replace(meter, columns=found)


def has_seconds(seconds: pl.Series) -> bool:
    """Whether most times can be read, and are finer than whole minutes."""
    return seconds.count() * 2 >= len(seconds) and (seconds % 60 != 0).any()


def _holds_other_events(table: pl.DataFrame, meter: Meter) -> bool:
    """Whether none of the records is one of the meter's flows. Suricata's alerts have a flow's counters too."""
    if meter.flow_mark is None or meter.flow_mark[0] not in table:
        return False
    name, value = meter.flow_mark
    return not (table[name].cast(pl.String).str.to_lowercase() == value.lower()).any()


def _addresses(table: pl.DataFrame, found: dict[Quantity, str]) -> dict[Quantity, str]:
    """Meters write the source before the destination."""
    ends: list[Quantity] = ["source", "destination"]
    spare = (column.name for column in table if column.name not in found.values() and holds_ip_addresses(column))
    return dict(zip([end for end in ends if end not in found], spare, strict=False))


def _ports(table: pl.DataFrame, found: dict[Quantity, str]) -> dict[Quantity, str]:
    if table.height < ENOUGH_ROWS:
        return {}
    candidates = {
        column.name: present(column).cast(pl.Int64).to_numpy()
        for column in table
        if column.name not in found.values() and _could_be_ports(column)
    }
    place = table.columns.index
    ports: dict[Quantity, str] = {}
    if "port" not in found and (services := [name for name, values in candidates.items() if _are_services(values)]):
        ports["port"] = min(services, key=lambda name: abs(place(name) - place(found["destination"])))
    clients = [name for name, values in candidates.items() if name not in ports.values() and _are_ephemeral(values)]
    if "source_port" not in found and clients:
        ports["source_port"] = min(clients, key=lambda name: abs(place(name) - place(found["source"])))
    known = found | ports
    if "port" not in known and (source_port := known.get("source_port")):
        # Unusual services are known by their place: the port stands to its address as the source port does to its own.
        mirrored = place(found["destination"]) + place(source_port) - place(found["source"])
        for name in candidates:
            if place(name) == mirrored:
                ports["port"] = name
    return ports


def _could_be_ports(column: pl.Series) -> bool:
    values = present(column)
    if values.is_empty() or is_measure(column.name) or not is_whole(values):
        return False
    return values.is_between(0, HIGHEST_PORT).all()


def _are_services(values: np.ndarray) -> bool:
    """Many are well-known ports. A count of packets is 22 or 25 too, but then about as often 21 or 26."""
    common = np.isin(values, _COMMON_SERVICES).mean()
    beside = (np.isin(values + 1, _COMMON_SERVICES) | np.isin(values - 1, _COMMON_SERVICES)).mean()
    return bool(common > max(0.2, 5 * beside))


def _are_ephemeral(values: np.ndarray) -> bool:
    """Clients draw their ports at random from the upper half of the range."""
    return bool((values > HIGHEST_PORT // 2).mean() > 0.3 and len(np.unique(values)) > 0.2 * len(values))


def _clock(table: pl.DataFrame) -> str | None:
    """Of the times with seconds, that at which the flow began, or else the first."""
    times = [column for column in table if role_of(column) in ("time", "elapsed") or role(column.name) == "clock"]
    fine = [column.name for column in times if has_seconds(to_seconds(column))]
    starts = [name for name in fine if re.search(r"(?i)start|first|begin", name)]
    return next(iter([*starts, *fine, *(column.name for column in times)]), None)
