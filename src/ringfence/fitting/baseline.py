"""The training rows, made fit to learn from: without the columns that drift, and with likely faults set aside."""

from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
import polars as pl

from ringfence.data.schema import Schema
from ringfence.detectors.outliers import remote_rows
from ringfence.fitting.bursts import Burst, find_bursts
from ringfence.fitting.drift import drifting
from ringfence.fitting.features import Features
from ringfence.fitting.timeline import Timeline
from ringfence.model.summary import SetAside
from ringfence.network.meters import Meter
from ringfence.rules import RuleSet
from ringfence.rules.findings import merge_findings
from ringfence.rules.text import spell, spell_name

# A group is rare if it has less than this share of the false-alarm rate. It could then be flagged whole without
# breaking the rate, and so need not be learned as normal.
RARE = 0.5
_FEWEST_LEFT = 100  # With fewer rows outside the bursts, nothing says that those are the usual ones.


@dataclass(frozen=True)
class Baseline:
    """Sampled normal `rows`, as `schema` has them. The `bursts` are gone from them.

    The `doubtful` rows are still there, since later periods will have their like. But nothing is learned from them.
    Those that are `lonely` have no like among the others, and would be flagged anyway.
    """

    rows: pl.DataFrame
    schema: Schema
    left_out: dict[str, str]
    timeline: Timeline | None
    doubtful: np.ndarray
    lonely: np.ndarray
    bursts: tuple[SetAside, ...]

    def set_aside(self, rules: RuleSet) -> tuple[SetAside, ...]:
        """The bursts, and the doubtful rows that `rules` do flag, grouped by the reason."""
        findings = rules.findings(self.rows.filter(self.doubtful))
        # The rules' names are printed beside these, so their numbers are enough.
        group = pl.when(pl.col("rule") > 0).then(pl.format("rule {}", "rule")).otherwise("group")
        reasons = merge_findings([findings.with_columns(group=group)]).select("rows", "reason")
        return (*self.bursts, *(SetAside(rows, False, reason) for rows, reason in reasons.rows()))


def make_baseline(
    rows: pl.DataFrame,
    features: Features,
    spared: list[str],
    timeline: Timeline | None,
    meter: Meter | None,
    rate: float,
    rng: np.random.Generator,
) -> Baseline:
    """The columns in `spared` stay even if they drift. With a false-alarm `rate` of 0, no row is set aside."""
    schema = features.schema_of(rows)
    described: tuple[SetAside, ...] = ()
    if rate and timeline and timeline.column and meter and "source" in meter.columns:
        bursts = find_bursts(schema.conform(rows), schema, meter.columns["source"], timeline)
        kept = np.ones(rows.height, bool)
        for burst in bursts:
            kept[burst.rows] = False
        if bursts and kept.sum() >= _FEWEST_LEFT:
            described = tuple(_described(burst, schema.conform(rows[burst.rows]), timeline) for burst in bursts)
            rows, timeline = rows.filter(kept), timeline.filter(kept)
            schema = features.schema_of(rows)  # The ports of a scan are not among the categories.

    guarded = Schema(tuple(feature for feature in schema.features if feature.name not in spared))
    if guarded.features and (moving := drifting(schema.conform(rows), guarded, timeline)):
        features = features.without(moving)
        schema = features.schema_of(rows)

    left_out = {name: features.left_out[name] for name in rows.columns if name in features.left_out}
    rows = schema.conform(rows)
    matrix = schema.encode(rows)
    doubtful, lonely = remote_rows(matrix, schema, RARE * rate, rng)
    for feature, values in zip(schema.features, matrix.T, strict=True):
        if feature.name in features.ports and feature.is_nominal:
            levels = feature.levels(values)
            rare = _on_rare_ports(levels, len(feature.categories), RARE * rate)
            doubtful |= rare
            lonely |= rare & (np.bincount(levels)[levels] == 1)
    return Baseline(rows, schema, left_out, timeline, doubtful, lonely, described)


def _on_rare_ports(levels: np.ndarray, listed: int, share: float) -> np.ndarray:
    """The rows of the rarest ports, as long as they are together at most `share` of all. A backdoor is such a port."""
    counts = np.bincount(levels, minlength=listed)[:listed]
    sizes, how_many = np.unique(counts, return_counts=True)
    affordable = sizes[(sizes * how_many).cumsum() <= share * len(levels)]
    return np.isin(levels, np.flatnonzero(np.isin(counts, affordable)))


def _described(burst: Burst, rows: pl.DataFrame, timeline: Timeline) -> SetAside:
    values = rows[burst.feature.name]
    name = spell_name(burst.feature.name)
    if not burst.feature.is_nominal:
        what = f"{name} up to {spell(np.nanmax(values.cast(pl.Float64).to_numpy()))}"
    elif values.n_unique() == 1:
        what = f"{name} {'missing' if values[0] is None else spell(values[0])}, which no other source has"
    else:
        what = f"{values.n_unique():,} values of {name}"
    when = ""
    if timeline.has_dates:
        when = f" from {datetime.fromtimestamp(timeline.times[burst.rows].min(), UTC):%Y-%m-%d %H:%M}"
    return SetAside(len(burst.rows), True, f"{spell(burst.source)}{when}: {what}")
