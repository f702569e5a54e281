"""Guards in SQL. Each is written once, in DuckDB's words, and SQLGlot puts it into another database's."""

import polars as pl

from ringfence.rules import RuleSet
from ringfence.rules.guards import FirstUse, OwnLimit

LOOKUP = "ringfence_lookup"


def lookup_table(rules: RuleSet) -> pl.DataFrame:
    """What the entities' guards look up: by `guard` and `entity`, the `highest` amount or each `known` value."""
    parts = [pl.DataFrame(schema={"guard": pl.Int64, "entity": pl.String, "known": pl.String, "highest": pl.Float64})]
    for number, guard in enumerate(rules.guards, 1):
        if isinstance(guard, OwnLimit | FirstUse):
            table = rules.lookups[guard.key].table.rename(
                {"key": "entity", "value": "known", "limit": "highest"}, strict=False
            )
            parts.append(
                table.with_columns(guard=number).select(
                    name for name in parts[0].columns if name in (*table.columns, "guard")
                )
            )
    return pl.concat(parts, how="diagonal_relaxed")
