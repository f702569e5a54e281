"""From a table to a model: sample the rows, choose the columns, fit a detector, and draw rules from it."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from ringfence import export
from ringfence._support.arguments import argument
from ringfence._support.files import FilePath
from ringfence.data.frames import has_names
from ringfence.data.schema import Schema
from ringfence.detectors.base import Detector
from ringfence.errors import InputError
from ringfence.extraction.extract import rate_of
from ringfence.fitting.baseline import RARE, make_baseline
from ringfence.fitting.calibration import calibrate, fit_detector
from ringfence.fitting.contrasting import ContrastTrial, can_contrast, without_names
from ringfence.fitting.drawing import draw, past_of
from ringfence.fitting.entities import FOR_BOXES, likely_entities, only_judges, require_entities
from ringfence.fitting.features import Named, choose_features, keeping_all_numbers, warn_of_labels
from ringfence.fitting.guards import with_guards
from ringfence.fitting.options import choose_detector, choose_label
from ringfence.fitting.selection import Selection
from ringfence.fitting.services import propose_services
from ringfence.fitting.source import Flows, training_job
from ringfence.fitting.timeline import Timeline, find_timeline
from ringfence.fitting.trial import Outcome, Trial
from ringfence.io.sources import list_files, paths_in
from ringfence.jobs.cluster import Client
from ringfence.jobs.sample import NORMAL, OTHER, UNLABELLED, Sample
from ringfence.model import Model
from ringfence.model.attribution import typical_rows
from ringfence.model.summary import Flagged, Period, Summary
from ringfence.network.traffic import shown
from ringfence.network.windows import ADDED_COLUMNS
from ringfence.rules import RuleSet
from ringfence.rules.annotation import annotated

# At most this many rows with another label, and as many with none, are checked for the summary.
_MEASURED_ROWS = 5000


def fit(
    data: Any,
    *,
    label: str | None = None,
    normal: Any = None,
    like: Any = None,
    negatives: bool = False,
    entity: str | Collection[str] = (),
    where: str | None = None,
    leave_out: FilePath | Sequence[FilePath] | None = None,
    time: str | None = None,
    ignore: Collection[str] = (),
    keep: Collection[str] = (),
    categories: Collection[str] = (),
    windows: bool = True,
    set_aside: bool = True,
    target: str | None = None,
    detector: str | Detector | None = None,
    false_alarm_rate: float | None = None,
    contamination: float | None = None,
    nu: float | None = None,
    max_rules: int | None = None,
    max_conditions: int | None = None,
    random_state: int | None = 0,
    client: Client | None = None,
) -> Model:
    """Learn what is normal in `data`: a frame, an array, or the paths of files, which are streamed.

    Args:
        label, normal: learn only from rows whose `label` column has the value, or one of the values, in `normal`.
        like: in place of `normal`, where the class to learn is one that other rows should match. It is learned
            against the rows with a blank label, unless there are hardly any or a detector is chosen.
        negatives: also learn from rows with other labels, as examples that must fall outside (SVDD).
        entity: a column, or several, such as a card or a vendor. Rows are also judged against their entity's own past.
        where: learn only from the rows for which this condition in SQL is true.
        leave_out: files of incidents from triage, whose rows are not learned from.
        time: the column that says when each row happened, if not the one that is found.
        ignore: columns to leave out, besides ids, times, addresses and labels. `keep` overrides those.
        categories: columns whose numbers name things.
        windows: add per-source counts to flows that have addresses and times.
        set_aside: learn no limit from one source's bursts, or from small remote groups. They may be attacks.
        target: use only the columns that this export target, such as "nftables", can see.
        detector: a name in `ringfence.detectors.DETECTORS`, or one of Ringfence's detectors, which is copied.
        false_alarm_rate: the share of new normal rows that may be flagged; 0.01 unless the detector has its own.
        contamination: in its place, the share of `data` itself that is thought to be anomalous.
        nu: in its place, the share of the training rows that SVDD may leave outside its sphere.
        max_rules, max_conditions: limits on the length of the rules, at a cost that `Model.summary` records.
        client: a Dask client, whose workers each read some of the files. The model is the same as without it.

    >>> from ringfence.simulation import simulate_flows
    >>> model = fit(simulate_flows(2000, each_attack=50), label="label", normal="normal")
    >>> model.summary.normal_rows, list(model.summary.left_out)
    (2000, ['src_ip', 'src_port', 'label'])
    """
    marked = choose_label(label, normal, like, negatives)
    chosen = choose_detector(
        detector, negatives, random_state, false_alarm_rate=false_alarm_rate, contamination=contamination, nu=nu
    )
    if target is not None and target not in export.TARGETS:
        raise InputError(f"Cannot fit for {target!r}. Choose one of {', '.join(export.TARGETS)}.")
    named = Named(*([names] if isinstance(names, str) else [*names] for names in (ignore, keep, categories)))
    selection = Selection.of(marked, where, paths_in(leave_out))
    flows = Flows(windows and not target, time)
    limits = {"max_rules": max_rules, "max_conditions": max_conditions}
    rng = np.random.default_rng(random_state)
    # A dirty file is judged itself, and a class is matched: neither is a past that should hold for a future.
    is_baseline = not (chosen.contamination or like is not None)
    wants_contrast = like is not None and detector is None and not (negatives or nu or contamination or target)

    entities = [entity] if isinstance(entity, str) else [*entity]
    if entities and (target or like is not None):
        raise InputError(f"{argument('entity')} goes with neither {argument('target')} nor {argument('like')}.")

    text = [*entities, *named.ignore, *named.categories, *filter(None, [label])]
    with training_job(data, text, flows, client) as job:
        sample, traffic = draw(job, selection, flows, named, chosen.false_alarm_rate, random_state)
        named = named.as_in(sample.rows.columns)
        if marked is None and not chosen.contamination:
            warn_of_labels(sample.rows, [*named.ignore, *named.wanted])
        is_array = not (paths_in(data) or has_names(data))
        if is_array:
            named = keeping_all_numbers(sample.rows, named, marked)
        entities = require_entities(entities, sample.rows, named.ignore)
        features = choose_features(sample.rows, named, marked, flows.meter, target)
        features = features.without({name: "an entity" for name in only_judges(entities) if name not in named.wanted})

        rows = sample.group(NORMAL)
        files = list_files(data) if paths_in(data) else []
        clocked = find_timeline(rows, time, flows.meter, files) if like is None and (time or not is_array) else None
        timeline = clocked if is_baseline else None
        # A packet filter tells from the set of columns how they were measured, so it needs them all.
        drops_drift = is_baseline and target not in export.FILTERS
        spared = [*named.wanted, *features.ports, *ADDED_COLUMNS] if drops_drift else features.names
        doubt = chosen.false_alarm_rate if set_aside and is_baseline and chosen.follows_its_rate else 0.0

        asked = float(chosen.false_alarm_rate)
        trial: Trial
        if wants_contrast and can_contrast(sample):
            trial = ContrastTrial.fitted(sample, features, false_alarm_rate, random_state)
            baseline = trial.baseline
            others = trial.others
            chosen = trial.calibration.for_later
            asked = float(chosen.false_alarm_rate)
        else:
            baseline = make_baseline(rows, features, spared, timeline, flows.meter, doubt, rng)
            others = baseline.schema.conform(sample.group(OTHER))
            if entities:
                chosen.set_params(false_alarm_rate=FOR_BOXES * asked)
            fit_detector(chosen, baseline, others if negatives else None)
            trial = Trial(calibrate(chosen, baseline, rng), baseline, others, target, random_state)
        outcome = trial.run(rate_of(chosen), **limits)
        rules = annotated(outcome.rules, baseline.rows).counting_from(flows.meter)
        rules = without_names(rules) if isinstance(trial, ContrastTrial) else rules
        services = propose_services(rules, job, sample, selection, RARE * doubt) if is_baseline else ()
        seeks_guards = not (is_array or target or like is not None or max_rules or max_conditions)
        rate = 2 * chosen.contamination or asked
        guarded, by_guards = with_guards(
            rules, baseline, baseline.timeline or clocked, job, selection, entities, rate, found=seeks_guards
        )

    matrix = baseline.schema.encode(baseline.rows)
    summary = Summary(
        rows=sample.rows_seen,
        normal_rows=int(sample.totals[NORMAL]),
        sampled_rows=rows.height,
        label=marked,
        like=like is not None,
        where=where,
        incidents_left_out=len(selection.incidents),
        period=_period(timeline, trial, outcome) if timeline else None,
        left_out=baseline.left_out,
        why_no_counts=flows.why_no_counts,
        spreads=_spreads(baseline.schema, matrix),
        set_aside=baseline.set_aside(rules),
        detector=chosen.name,
        holds_training_rows=chosen.holds_training_rows,
        false_alarm_rate=asked,
        contamination=float(chosen.contamination),
        nu=chosen.get_params().get("nu"),
        rejected=chosen.false_alarm_rate_,
        held_out=outcome.held_out,
        unlimited=trial.measure()[1] if max_rules or max_conditions else None,
        others=_flagged(sample, OTHER, rules, chosen),
        negatives=negatives,
        unlabelled=_flagged(sample, UNLABELLED, rules, chosen),
        services=services,
        clock=clocked.column if clocked else None,
        entities=tuple(entities),
        likely_entities=() if entities or not seeks_guards else likely_entities(rows, baseline),
        by_guards=by_guards,
    )
    enforcement = export.assess(outcome.tried, baseline.rows.filter(trial.held), others if others.height else None)
    typical = typical_rows(baseline.schema, matrix, rules.first_rule(baseline.rows))
    past = past_of(baseline, summary, shown(flows.meter, named.ignore), traffic)
    return Model(guarded, summary, flows.meter, enforcement, chosen, typical, past)


def _period(timeline: Timeline, trial: Trial, outcome: Outcome) -> Period:
    first = last = None
    if timeline.has_dates:
        first, last = np.quantile(timeline.times, [0.001, 0.999], method="nearest").clip(0, 1e11).tolist()
    return Period(timeline.column, first, last, trial.is_in_order, outcome.rules is not outcome.tried)


def _spreads(schema: Schema, matrix: np.ndarray) -> dict[str, float]:
    numbers = {f.name: column[np.isfinite(column)] for f, column in zip(schema.features, matrix.T, strict=True)}
    with np.errstate(all="ignore"):
        return {
            f.name: float(numbers[f.name].std()) for f in schema.features if not f.is_nominal and len(numbers[f.name])
        }


def _flagged(sample: Sample, group: int, rules: RuleSet, detector: Detector) -> Flagged | None:
    rows = sample.group(group)
    if rows.is_empty():
        return None
    rows = detector.schema_.conform(rows.sample(min(rows.height, _MEASURED_ROWS), seed=0))
    return Flagged(int(sample.totals[group]), *(float(judge.is_anomaly(rows).mean()) for judge in (rules, detector)))
