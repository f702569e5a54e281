"""The records inside one JSON object, as web services and cloud logs wrap them."""

import logging
from collections.abc import Iterator
from typing import Any

from ringfence.data.names import listing
from ringfence.errors import InputError
from ringfence.io.pieces import Source

log = logging.getLogger(__name__)

Record = dict[str, Any]

# The fields of an Azure flow tuple. Version 1 of the logs of network security groups ends before `state`.
_ENDS = ("timestamp", "src_ip", "dst_ip", "src_port", "dst_port", "protocol", "direction")
_COUNTERS = ("packets_sent", "bytes_sent", "packets_received", "bytes_received")
_SECURITY_GROUP_FIELDS = (*_ENDS, "decision", "state", *_COUNTERS)
_VIRTUAL_NETWORK_FIELDS = (*_ENDS, "state", "encryption", *_COUNTERS)
_PROTOCOLS = {"T": "tcp", "U": "udp"}


def records_in(document: Record, source: Source) -> Iterator[Record] | None:
    """The rows of the longest table in `document`, or None if it holds none and is a record itself."""
    tables = dict(_tables(document, ""))
    if not tables:
        return None
    key = max(tables, key=lambda key: len(tables[key]))
    if others := [other for other in tables if other != key]:
        log.warning("%s: The records under %r are read, and not those under %s.", source.name, key, listing(others, 5))
    return (row for record in tables[key] for row in _rows(record))


def _tables(node: Record, path: str) -> Iterator[tuple[str, list[Record]]]:
    """Each list of objects, and each object whose values are all columns, with the keys that lead to it."""
    columns = list(node.values())
    if len(columns) > 1 and all(map(_is_column, columns)) and len(set(map(len, columns))) == 1:
        yield path.removesuffix("."), [dict(zip(node, row, strict=True)) for row in zip(*columns, strict=True)]
    for key, value in node.items():
        if isinstance(value, dict):
            yield from _tables(value, f"{path}{key}.")
        elif value and isinstance(value, list) and all(isinstance(item, dict) for item in value):
            yield path + key, value


def _is_column(value: Any) -> bool:
    return isinstance(value, list) and len(value) > 1 and not isinstance(value[0], dict | list)


def _rows(record: Record) -> Iterator[Record]:
    """The record itself; or its rows, for the services that put a whole series or many flows in one."""
    try:
        match record:
            case {"metric": dict(labels), "values": list(points)}:  # Prometheus, for a range of time
                yield from (labels | {"timestamp": time, "value": float(value)} for time, value in points)
            case {"metric": dict(labels), "value": [time, value]}:  # Prometheus, for an instant
                yield labels | {"timestamp": time, "value": float(value)}
            case {"Timestamps": list(times), "Values": list(values)}:  # CloudWatch's GetMetricData
                for time, value in zip(times, values, strict=True):
                    yield {"Label": record.get("Label"), "Timestamp": time, "Value": value}
            case {"name": {"value": name}, "timeseries": list(lines)}:  # Azure Monitor
                for line in lines:
                    labels = {label["name"]["value"]: label["value"] for label in line.get("metadatavalues", [])}
                    yield from ({"metric": name} | labels | point for point in line["data"])
            case {"properties": {"flows": list(rules)}}:  # Azure's flow logs of network security groups
                for rule in rules:
                    for group in rule["flows"]:
                        yield from _flows(group["flowTuples"], _SECURITY_GROUP_FIELDS, rule["rule"])
            case {"flowRecords": {"flows": list(lists)}}:  # Azure's flow logs of virtual networks
                for group in (group for access_list in lists for group in access_list["flowGroups"]):
                    yield from _flows(group["flowTuples"], _VIRTUAL_NETWORK_FIELDS, group["rule"])
            case _:
                yield record
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
        raise InputError(
            f"A record looks like Prometheus's, CloudWatch's or Azure's, but is not whole ({error}). Export it again."
        ) from None


def _flows(tuples: list[str], fields: tuple[str, ...], rule: str) -> Iterator[Record]:
    for text in tuples:
        values = (int(cell) if cell.isdecimal() else cell or None for cell in text.split(","))
        flow = dict(zip(fields, values, strict=False))
        yield flow | {"protocol": _PROTOCOLS.get(str(flow["protocol"]), flow["protocol"]), "rule": rule}
