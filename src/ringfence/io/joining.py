"""Columns whose types differ from file to file."""

import polars as pl

from ringfence.errors import InputError


def joinable(table: pl.DataFrame, earlier: pl.Schema) -> pl.DataFrame:
    """`table` with columns that can follow those of the `earlier` types, and lose nothing by it."""
    clashing = [name for name, dtype in table.schema.items() if dtype != earlier.get(name, dtype)]
    if not clashing:
        return table
    return table.with_columns(_to_follow(table[name], earlier[name]) for name in clashing)


def _to_follow(column: pl.Series, earlier: pl.DataType) -> pl.Series:
    """Times in another zone are converted. Times that cannot be become text, which every type can join."""
    later = column.dtype
    zone, earlier_zone = (getattr(dtype, "time_zone", None) for dtype in (later, earlier))
    if zone and earlier_zone:
        return column.dt.convert_time_zone(earlier_zone)
    kinds = {later.base_type(), earlier.base_type()}
    is_alike = zone == earlier_zone and (kinds <= {pl.Date, pl.Datetime} or kinds == {pl.Duration})
    if is_alike or pl.Null in kinds:
        return column
    if later.is_temporal():
        return column.dt.to_string("iso")
    if earlier.is_temporal() and not later.is_nested():
        return column.cast(pl.String)
    try:
        pl.concat([pl.DataFrame(schema={"cells": dtype}) for dtype in (earlier, later)], how="vertical_relaxed")
    except pl.exceptions.PolarsError:
        raise InputError(
            f"Column {column.name!r} holds {later} values, but {earlier} in the first file. Save both with one type."
        ) from None
    return column
