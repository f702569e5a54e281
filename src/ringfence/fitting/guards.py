"""The guards of a fit: relations, the calendar, and the entities' pasts."""

from ringfence.data.columns import IGNORED
from ringfence.fitting.baseline import Baseline
from ringfence.fitting.calendar import clock_of, find_calendar
from ringfence.fitting.entities import learn_entities
from ringfence.fitting.relations import find_relations
from ringfence.fitting.selection import Selection
from ringfence.fitting.timeline import Timeline
from ringfence.jobs.batches import Job
from ringfence.rules import RuleSet
from ringfence.rules.guards import Guard

# Shares of the false-alarm rate. Most baselines break these guards far less, so the boxes keep their whole rate.
_FOR_RELATIONS = 0.3
_FOR_CALENDAR = 0.25


def with_guards(
    rules: RuleSet,
    baseline: Baseline,
    timeline: Timeline | None,
    job: Job,
    selection: Selection,
    entities: list[str],
    rate: float,
    *,
    found: bool,
) -> tuple[RuleSet, float]:
    """The rules with their guards, and the share of rows that those flag. Only with `found` are any sought unasked."""
    clock = clock_of(baseline.rows, timeline)
    guards: list[Guard] = []
    if found:
        guards += find_relations(baseline.schema, baseline.schema.encode(baseline.rows), _FOR_RELATIONS * rate)
    if found and clock and timeline and baseline.left_out.get(clock.column) != IGNORED:
        guards += find_calendar(clock, timeline.times, _FOR_CALENDAR * rate)
    share = float(rules.changed(guards=guards).breaks_a_guard(baseline.rows).mean()) if guards else 0.0
    if not entities:
        return rules.changed(guards=guards), share
    learned = learn_entities(job, selection, entities, baseline.schema, clock, rate)
    return rules.changed(guards=[*guards, *learned.guards], lookups=learned.lookups), min(share + learned.flagged, 1)
