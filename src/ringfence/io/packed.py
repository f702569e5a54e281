"""Rows whose cells are still lines of CSV, as they were read. Copying a line is far quicker than joining its cells.

The first column of a *packed* table holds the lines, and its name lists the columns that they stand for. The lines
have commas between their cells, and neither quotes nor formulas. Any other columns follow as usual.
"""

import json
from collections.abc import Sequence

import polars as pl

_MARK = "\0packed"  # No file has a column whose name starts so.


def packed(lines: pl.Series, names: Sequence[str]) -> pl.DataFrame:
    return lines.to_frame(_MARK + json.dumps(names))


def is_packed(table: pl.DataFrame) -> bool:
    return table.width > 0 and table.columns[0].startswith(_MARK)


def column_names(table: pl.DataFrame) -> list[str]:
    """The columns that `unpacked` gives."""
    if not is_packed(table):
        return table.columns
    return [*json.loads(table.columns[0].removeprefix(_MARK)), *table.columns[1:]]


def unpacked(table: pl.DataFrame) -> pl.DataFrame:
    """Any table, with a column for each cell.

    >>> unpacked(packed(pl.Series(["53,", "80,web"]), ["port", "note"])).to_dicts()
    [{'port': '53', 'note': None}, {'port': '80', 'note': 'web'}]
    """
    if not is_packed(table):
        return table
    lines, *others = table.get_columns()
    names = column_names(table)
    cells = lines.str.splitn(",", len(names) - len(others)).struct.unnest()
    cells = cells.select(pl.when(pl.all() != "").then(pl.all()))
    return pl.DataFrame(dict(zip(names, [*cells, *others], strict=True)))
