"""The first pass of a fit: a sample to learn from, and the past that triage compares with."""

from typing import NamedTuple

import numpy as np

from ringfence.errors import InputError
from ringfence.fitting.baseline import Baseline
from ringfence.fitting.features import Named
from ringfence.fitting.selection import Selection
from ringfence.fitting.source import Flows
from ringfence.io.read import Batch
from ringfence.jobs.batches import Job, Place
from ringfence.jobs.sample import NORMAL, Sample, keys_at
from ringfence.model.past import Past
from ringfence.model.summary import Summary
from ringfence.network.meters import Meter
from ringfence.network.traffic import Traffic, plain_flows, shown

FEWEST_ROWS = 5
# The least and the greatest size of the sample. A lower false-alarm rate needs more rows.
SAMPLE_ROWS = (50_000, 200_000)
# To place the threshold well, a sample should have this many rows beyond it.
_ROWS_BEYOND_THRESHOLD = 50


class Drawn(NamedTuple):
    """What the first pass keeps. Flows with sources also have their `traffic`."""

    sample: Sample
    traffic: Traffic | None

    def merge(self, later: Drawn) -> Drawn:
        traffic = self.traffic and later.traffic and self.traffic.merge(later.traffic)
        return Drawn(self.sample.merge(later.sample), traffic)


def draw(job: Job, selection: Selection, flows: Flows, named: Named, rate: float, random_state: int | None) -> Drawn:
    size = int(np.clip(_ROWS_BEYOND_THRESHOLD / max(rate, 1e-9), *SAMPLE_ROWS))
    seed = np.random.SeedSequence(random_state)

    def sampled(batch: Batch, place: Place) -> Drawn:
        sample = Sample.of(batch.rows, selection.label, size, keys_at(seed, place), selection.chosen(batch.rows))
        meter = shown(flows.meter, named.ignore)
        if not (meter and "source" in meter.columns):
            return Drawn(sample, None)
        return Drawn(sample, Traffic.of(plain_flows(selection.normal(batch.rows), meter)))

    drawn = job.merged(sampled)
    sample = drawn.sample
    if selection.where and not sample.totals.any():
        raise InputError(f"None of the {sample.rows_seen:,} rows meets the condition {selection.where.text!r}.")
    if selection.label:
        selection.label.require(name for name, _ in sample.labels.most_common())
    if (count := sample.totals[NORMAL]) < FEWEST_ROWS:
        raise InputError(
            f"Too few rows to learn from: {count}. Give at least {FEWEST_ROWS}, and hundreds for useful rules."
        )
    return drawn


def past_of(baseline: Baseline, summary: Summary, meter: Meter | None, traffic: Traffic | None) -> Past:
    """It keeps no column but the features, the addresses and the entities."""
    ends = [meter.columns.get(end) for end in ("source", "destination")] if meter else []
    kept = {*baseline.schema.names, *ends, *summary.entities}
    rows = baseline.rows.select(name for name in baseline.rows.columns if name in kept)
    seconds = baseline.timeline.times if baseline.timeline and baseline.timeline.column else None
    total = round(summary.normal_rows * rows.height / summary.sampled_rows)  # Bursts are gone from the rows.
    return Past.of(total, rows, seconds, traffic)
