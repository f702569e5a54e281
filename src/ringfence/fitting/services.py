"""Rare services: a port or another category that recurs in normal rows, too seldom for rules to be learned from it.

A nightly backup may be one flow in 100,000, and would bring a false alarm every night. But a backdoor that was already
open looks the same. So each gets a rule that is only proposed, for a person to accept.

A value of a category or port column is a rare service if all of these hold:

- It has `FEWEST_ROWS`, but under half the false-alarm rate or too few to be learned from the sample.
- The rules flag at least half of its rows, and more than chance explains.
- The flagged rows lie in several stretches of the input.

Its rule bounds every column, by what at least two of its rows reach.
"""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import polars as pl

from ringfence.data.schema import Feature
from ringfence.fitting.selection import Selection
from ringfence.io.read import Batch
from ringfence.jobs.batches import Job, Place
from ringfence.jobs.sample import NORMAL, Sample, compact
from ringfence.model.summary import Service
from ringfence.rules import RuleSet
from ringfence.rules.condition import Rule
from ringfence.rules.neighbourhood import MARGIN, rule_around
from ringfence.rules.text import spell, spell_name

FEWEST_ROWS = 5
STRETCHES, FEWEST_STRETCHES = 20, 3  # a service is spread over the input, where an attack or a fault is a burst
LEARNABLE = 20  # with this many rows in the sample, a value is left to the detector
_MARGIN = 2 * MARGIN  # A service's few rows say little of how far its others will reach.
_EXAMPLES = 50  # kept for each value
_MOST_PROPOSED = 50  # for each column; nobody reviews more
_MOST_VALUES = 100_000  # counted for each column
_VALUE = "\0value"  # no column has this name


@dataclass(frozen=True)
class Sightings:
    """For each value of one column: its `rows`, how many are `flagged`, the `stretches` with those, and examples."""

    counts: pl.DataFrame
    examples: pl.DataFrame

    @classmethod
    def of(cls, rows: pl.DataFrame, feature: Feature, flagged: np.ndarray, stretch: np.ndarray) -> Sightings:
        """The sightings in one batch. `stretch` says in which part of the whole input each row lies."""
        value = rows[feature.name].cast(pl.String if feature.kind == "category" else pl.Float64).alias(_VALUE)
        counts = pl.DataFrame({_VALUE: value, "rows": 1, "flagged": flagged, "stretches": flagged << stretch})
        examples = rows.with_columns(value).filter(flagged)
        return cls._summed(counts.drop_nulls().cast({"rows": pl.Int64, "flagged": pl.Int64}), examples)

    def merge(self, later: Sightings) -> Sightings:
        examples = pl.concat([self.examples, later.examples], how="vertical_relaxed")
        return self._summed(pl.concat([self.counts, later.counts]), examples)

    @classmethod
    def _summed(cls, counts: pl.DataFrame, examples: pl.DataFrame) -> Sightings:
        counts = counts.group_by(_VALUE).agg(pl.col("rows", "flagged").sum(), pl.col("stretches").bitwise_or())
        counts = counts.sort("flagged", "rows", _VALUE, descending=True).head(_MOST_VALUES)
        likely = counts.filter(4 * pl.col("flagged") >= pl.col("rows"))[_VALUE]
        is_early = pl.int_range(pl.len()).over(_VALUE) < _EXAMPLES
        return cls(counts, compact(examples.filter(pl.col(_VALUE).is_in(likely.implode()), is_early)))

    def recurring(self, fewer_than: float) -> pl.DataFrame:
        """The rare values that recur and are mostly flagged, beyond what chance gives among thousands of ports."""
        rare = self.counts.filter(pl.col("rows") < fewer_than)
        chance = min(0.25, (int(rare["flagged"].sum()) + 1) / (int(rare["rows"].sum()) + 1000))
        tried = rare.filter(pl.col("rows") >= FEWEST_ROWS)
        if tried.is_empty():
            return tried
        from scipy.special import bdtrc

        by_chance = bdtrc(tried["flagged"].to_numpy() - 1, tried["rows"].to_numpy(), chance) * tried.height
        return tried.filter(
            by_chance < 0.01,
            2 * pl.col("flagged") >= pl.col("rows"),
            pl.col("stretches").bitwise_count_ones() >= FEWEST_STRETCHES,
        )


def _sightings(rules: RuleSet, job: Job, sample: Sample, selection: Selection) -> dict[Feature, Sightings]:
    """For each nominal feature, what is seen in all the normal rows."""
    features = [feature for feature in rules.schema.features if feature.is_nominal]
    starts = np.cumsum([0, *sample.normal_by_batch])
    total = sample.totals[NORMAL]

    def among(rows: pl.DataFrame, start: int) -> dict[Feature, Sightings]:
        rows = rules.schema.conform(rows).select(rules.schema.names)
        flagged = rules.is_anomaly(rows)
        stretch = (np.arange(start, start + rows.height) * STRETCHES // total).clip(max=STRETCHES)
        return {feature: Sightings.of(rows, feature, flagged, stretch) for feature in features}

    def in_batch(batch: Batch, place: Place) -> dict[Feature, Sightings]:
        rows = selection.normal(batch.rows)
        return among(rows, starts[min(place.batch, len(starts) - 1)])  # a log may have grown since it was sampled

    if not features:
        return {}
    if total <= sample.size:
        return among(sample.group(NORMAL), 0)
    # Merged in turn, and not by `job.merged`: which examples are kept depends on what came before.
    return reduce(lambda seen, found: {name: seen[name].merge(found[name]) for name in features}, job.map(in_batch))


def propose_services(
    rules: RuleSet, job: Job, sample: Sample, selection: Selection, rare_share: float
) -> tuple[Service, ...]:
    """The rare services among the normal rows of `job`, each with a rule. Up to `rare_share` of the rows is rare."""
    seen = _sightings(rules, job, sample, selection)
    total = int(sample.totals[NORMAL])
    fewer_than = max(LEARNABLE * total / min(total, sample.size), rare_share * total + 1)
    services: list[Service] = []
    proposed: list[Rule] = []
    # Ports come first, as they name a service more narrowly than its protocol does.
    for feature, found in sorted(seen.items(), key=lambda item: (-item[1].counts.height, item[0].name)):
        with_earlier = rules.with_added(proposed)
        for value, count in found.recurring(fewer_than).select(_VALUE, "rows").head(_MOST_PROPOSED).rows():
            rows = found.examples.filter(pl.col(_VALUE) == value).drop(_VALUE)
            if rows.height >= 3 and with_earlier.is_anomaly(rows).mean() > 0.5:
                rule = rule_around(rules, _without_strays(rows, rules), _MARGIN)
                proposed.append(replace(rule, name=f"accepted {spell_name(feature.name)} {spell(value)}"))
                proposal = RuleSet(rules.schema, (), proposed[-1:]).to_json()
                text = value if isinstance(value, str) else spell(value)
                services.append(Service(feature.name, text, count, False, proposal))
    return tuple(services)


def _without_strays(rows: pl.DataFrame, rules: RuleSet) -> pl.DataFrame:
    """A service's rows, with the values that one row alone has, or reaches far, replaced by ones that others back."""
    columns = []
    for feature in rules.schema.features:
        column = rows[feature.name]
        if not feature.is_nominal:
            columns.append(pl.Series(feature.name, _backed(column.cast(pl.Float64).to_numpy())))
        elif column.is_duplicated().any():
            columns.append(column.zip_with(column.is_duplicated(), column.mode().sort().head(1)))
        else:
            columns.append(column)
    return pl.DataFrame(columns)


def _backed(values: np.ndarray) -> np.ndarray:
    """The second lowest and second highest value, and the gaps and infinities that recur, repeated to fill the rows."""
    finite = np.sort(values[np.isfinite(values)])
    special, counts = np.unique(values[~np.isfinite(values)], return_counts=True)
    backed = [*special[counts > 1], *(finite[[1, -2]] if len(finite) > 2 else [])]
    return np.resize(backed or finite[:1], len(values))
