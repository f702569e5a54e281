"""JSON Lines."""

import json
import re
from contextlib import suppress
from typing import Any

import polars as pl

from ringfence.data.frames import as_frame, nested_as_text
from ringfence.data.limits import require_width
from ringfence.data.names import distinct_names
from ringfence.data.schema import Schema
from ringfence.errors import InputError
from ringfence.io.pieces import Piece, Source
from ringfence.io.zeek import with_joined_sets

_KEY = re.compile(rb'"[^"]*":')
_SURICATA_FLOW = re.compile(rb'"event_type": ?"flow"')
_SURICATA_STATISTICS = re.compile(rb'(?m)^\{"timestamp": ?"[^"]*", ?"event_type": ?"stats".*')
_POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)


class JsonLines:
    """One object a line. The keys of inner objects become columns such as `flow.bytes`, and lists become text."""

    def __init__(self, source: Source, schema: Schema | None) -> None:
        self.source = source
        self.schema = schema
        self.lines = 0
        self.keys = pl.Schema()  # the type of each so far

    def parse(self, data: bytes, last: bool) -> Piece:
        records = self._records(self._without_statistics(data))
        meant = with_joined_sets(records, self.schema) if "id.orig_h" in records else records
        return Piece(self.source, meant, records, omits_keys=True)

    def _without_statistics(self, data: bytes) -> bytes:
        """Suricata's other events are left out later. But these would first give every flow a thousand empty cells."""
        is_wanted = self.schema is not None and "event_type" in self.schema.names
        if is_wanted or b'"stats"' not in data or not _SURICATA_FLOW.search(data):
            return data
        data, skipped = _SURICATA_STATISTICS.subn(b"", data)
        self.source.notes["record(s) skipped whose event_type is not flow"] += skipped
        return data

    def _records(self, data: bytes) -> pl.DataFrame:
        if not data.strip():
            return pl.DataFrame()
        table = self._parse_regular(data)
        if table is None:  # NaN, keys whose type varies, or a mistake to be pointed out
            lines = enumerate(data.splitlines(), self.lines + 1)
            table = _from_records([_decoded(line, f"Line {number}") for number, line in lines if line.strip()])
        self.lines += data.count(b"\n")
        return table

    def _parse_regular(self, data: bytes) -> pl.DataFrame | None:
        """Finding the keys costs more than reading, so the known ones are tried first."""
        data = b"\n" + data  # or Polars may take the first bytes for compression
        if self.keys and pl.Struct not in self.keys.dtypes():
            with suppress(*_POLARS_ERRORS):
                table = pl.read_ndjson(data, schema=self.keys)
                unread = data.count(b'":') - sum(column.count() for column in table)
                if not unread or unread == data.count(b'":null') + data.count(b'": null'):
                    return _flattened(table)
        if len(set(_KEY.findall(data, 0, 1 << 18))) > 200:  # Polars takes quadratic time over ever new keys
            require_width(len(set(_KEY.findall(data))))
        with suppress(*_POLARS_ERRORS):
            keys = pl.scan_ndjson(data, infer_schema_length=None).collect_schema()
            if _flattened(keys.to_frame()).width:
                require_width(len(known := pl.Schema({**self.keys, **keys})))
                self.keys = known
                return _flattened(pl.read_ndjson(data, schema=keys))
        return None


def _flattened(table: pl.DataFrame) -> pl.DataFrame:
    columns = []
    pending = table.get_columns()[::-1]
    while pending:
        column = pending.pop()
        if column.dtype == pl.Struct:
            pending += [field.alias(f"{column.name}.{field.name}") for field in column.struct.unnest()][::-1]
        else:
            columns.append(nested_as_text(column.alias("cells")).alias(column.name))
        require_width(len(columns) + len(pending))
    return pl.DataFrame(dict(zip(distinct_names(column.name for column in columns), columns, strict=True)))


def _decoded(data: bytes, where: str) -> dict[str, Any]:
    try:
        value = json.loads(data)
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", error)
        raise InputError(f"{where} is not valid JSON ({cause}). Write one whole object on each line.") from None
    if not isinstance(value, dict):
        raise InputError(f"{where} holds something other than JSON objects. Write one object on each line.")
    return value


def _from_records(records: list[dict[str, Any]]) -> pl.DataFrame:
    rows = [flat_record(record) for record in records]
    require_width(len({key for row in rows for key in row}))
    if not any(rows):
        return pl.DataFrame()
    try:
        return _flattened(as_frame(rows))
    except UnicodeError:
        raise InputError("It has a \\u escape that stands for no character. Remove it.") from None


def flat_record(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """A record's values under the names of their columns."""
    flat: dict[str, Any] = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flat |= flat_record(value, f"{prefix}{key}.")
        else:
            is_list = isinstance(value, list)
            flat[prefix + key] = json.dumps(value, separators=(",", ":"), ensure_ascii=False) if is_list else value
    return flat
