"""An incident that one kind of search proposes, before its rows are counted and its like are merged."""

from dataclasses import dataclass, replace

import polars as pl

from ringfence.data.schema import Feature, Schema
from ringfence.rules.incidents import IncidentKind
from ringfence.rules.signature import Signature


@dataclass(frozen=True)
class Candidate:
    """What happened is said by `claim`, and what is `usual` follows it. Its measure is so many `times` the usual one.

    A surge has no claim, since its count is not known yet. Rows have their worst reason for it, and an entity is
    named in the place of what is usual. `is_scan` marks a source that stands out by its breadth.
    """

    kind: IncidentKind
    signature: Signature
    claim: str
    usual: str
    times: float
    expected: float
    baseline_rows: int | None
    is_scan: bool = False


def knowing_values(features: list[Feature], *tables: pl.DataFrame) -> Schema:
    """These features with the categories that the `tables` have, so that a matrix tells their new values apart."""

    def with_values(feature: Feature) -> Feature:
        if feature.kind != "category":
            return feature
        values = pl.concat([table[feature.name].cast(pl.String).unique() for table in tables])
        return replace(feature, categories=tuple(values.drop_nulls().unique().sort()))

    return Schema(tuple(map(with_values, features)))
