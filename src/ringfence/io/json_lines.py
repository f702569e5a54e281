"""Zeek's tab-separated logs, and JSON Lines."""

import json
import re
from collections import Counter
from contextlib import suppress
from typing import Any

import polars as pl

from ringfence.data.frames import as_frame, nested_as_text
from ringfence.data.limits import require_width
from ringfence.data.names import distinct_names
from ringfence.errors import InputError
from ringfence.io.delimited import Delimited, Types
from ringfence.io.layout import Layout

_KEY = re.compile(rb'"[^"]*":')
_POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)


class Zeek:
    """A log's `#` lines name and type its columns. They may come again, where logs were joined."""

    def __init__(self) -> None:
        self.header: dict[str, list[str]] = {}
        self.lines = 0

    def parse(self, data: bytes, types: Types, last: bool) -> pl.DataFrame:
        parts = []
        for piece in re.split(rb"(?m)^(#.*)\n?", data) if b"#" in data else [data]:
            if piece.startswith(b"#"):
                key, *values = piece[1:].decode().strip().split("\t")
                self.header[key] = values
                self.lines += 1
            elif piece.strip():
                parts.append(self._rows(piece, types))
        return pl.concat(parts, how="diagonal_relaxed") if parts else pl.DataFrame()

    def meant(self, cells: pl.DataFrame) -> pl.DataFrame:
        """`cells` with Zeek's marks for unset, empty, true and false put as other formats have them."""
        blanks = [*self.header.get("unset_field", ["-"]), *self.header.get("empty_field", ["(empty)"])]
        kinds = dict(zip(self.header.get("fields", []), self.header.get("types", []), strict=False))
        truths = [pl.nth(at) for at, name in enumerate(cells.columns) if kinds.get(name) == "bool"]
        cells = cells.with_columns(pl.col(pl.String).replace(dict.fromkeys(blanks)))
        return cells.with_columns(truth.cast(pl.String).replace({"T": "true", "F": "false"}) for truth in truths)

    def _rows(self, data: bytes, types: Types) -> pl.DataFrame:
        if not self.header.get("fields"):
            raise InputError(
                f"Line {self.lines + 1} comes before the #fields line of this Zeek log. Restore that line."
            )
        fields = "\t".join(self.header["fields"])
        if "   " in fields:  # label columns, as some published logs append them
            fields, data = fields.replace("   ", "\t"), data.replace(b"   ", b"\t")
        require_width(fields.count("\t") + 1)
        parser = Delimited(
            "\t", Layout(distinct_names(fields.split("\t")), None, self.lines), Counter(), strict=True, quoted=False
        )
        rows = parser.parse(data, types, last=False)
        self.lines = parser.lines
        return rows


class JsonLines:
    """One object a line. The keys of inner objects become columns such as `flow.bytes`, and lists become text."""

    def __init__(self) -> None:
        self.lines = 0
        self.keys = pl.Schema()  # the type of each so far

    def parse(self, data: bytes, types: Types, last: bool) -> pl.DataFrame:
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


def json_array(data: bytes) -> pl.DataFrame:
    """A file that is one JSON list of objects."""
    return _from_records(_decoded(data, "The file", list))


def _flattened(table: pl.DataFrame) -> pl.DataFrame:
    columns, pending = [], table.get_columns()[::-1]
    while pending:
        column = pending.pop()
        if column.dtype == pl.Struct:
            pending += [field.alias(f"{column.name}.{field.name}") for field in column.struct.unnest()][::-1]
        else:
            columns.append(nested_as_text(column.alias("cells")).alias(column.name))
        require_width(len(columns) + len(pending))
    return pl.DataFrame(dict(zip(distinct_names(column.name for column in columns), columns, strict=True)))


def _decoded(data: bytes, where: str, kind: type = dict) -> Any:
    try:
        value = json.loads(data)
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", error)
        raise InputError(f"{where} is not valid JSON ({cause}). Write one whole object on each line.") from None
    if not isinstance(value, kind) or (isinstance(value, list) and not all(isinstance(item, dict) for item in value)):
        raise InputError(f"{where} holds something other than JSON objects. Write one object on each line.")
    return value


def _from_records(records: list[dict[str, Any]]) -> pl.DataFrame:
    rows = [_flat_record(record) for record in records]
    require_width(len({key for row in rows for key in row}))
    if not any(rows):
        return pl.DataFrame()
    try:
        return _flattened(as_frame(rows))
    except UnicodeError:
        raise InputError("It has a \\u escape that stands for no character. Remove it.") from None


def _flat_record(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flat |= _flat_record(value, f"{prefix}{key}.")
        else:
            is_list = isinstance(value, list)
            flat[prefix + key] = json.dumps(value, separators=(",", ":"), ensure_ascii=False) if is_list else value
    return flat
