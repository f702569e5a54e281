"""Rules as a Polars expression."""

from collections.abc import Sequence
from math import inf

import polars as pl
import polars.selectors as cs

from ringfence.data.schema import Feature
from ringfence.rules import Condition, RuleSet


def write(rules: RuleSet) -> pl.Expr:
    """True for anomalous rows, and never null."""
    features = {feature.name: feature for feature in rules.schema.features}

    def meets(conditions: Sequence[Condition]) -> pl.Expr:
        return pl.all_horizontal(True, *(passes(condition, features[condition.feature]) for condition in conditions))

    normal = meets(rules.envelope) & pl.any_horizontal(meets(rule.conditions) for rule in rules.rules)
    if rules.guards:
        normal &= ~pl.struct(pl.all()).map_batches(
            lambda rows: pl.Series(rules.breaks_a_guard(rows.struct.unnest())), pl.Boolean
        )
    return (~normal).alias("anomaly")


def passes(condition: Condition, feature: Feature) -> pl.Expr:
    """Whether each row meets `condition`."""
    column = cs.by_name(feature.name)
    if feature.kind == "category":
        test = column.cast(pl.String).is_in(list(condition.values)) != condition.negated
    else:
        number = _number(column)
        low, high = condition.span or (inf, -inf)
        test = number.is_between(float(low), float(high))
        if condition.values:
            test |= number.is_in([float(value) for value in condition.values])
        if condition.missing:
            test |= number.is_nan()
    return test.fill_null(condition.missing)


def _number(column: cs.Selector) -> pl.Expr:
    """Times count seconds, as they do in the library. Just one of these selectors finds the column."""
    moment = column & (cs.date() | cs.datetime())
    length = column & (cs.duration() | cs.time())
    return pl.coalesce(
        (column - cs.temporal()).cast(pl.Float64),
        moment.dt.epoch("us") / 1e6,
        length.cast(pl.Duration("us")).dt.total_microseconds() / 1e6,
    )
