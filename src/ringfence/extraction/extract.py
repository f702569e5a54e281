"""Rules from any detector: the arguments become settings, and the detector a black box."""

from dataclasses import replace
from typing import Any

import numpy as np

from ringfence._support.arguments import argument
from ringfence._support.parameters import require_count, require_range
from ringfence.data.frames import has_names
from ringfence.data.schema import Rows, Schema
from ringfence.errors import InputError
from ringfence.extraction.adapters import adapt, own_detector
from ringfence.extraction.blackbox import BlackBox, ScoredRows
from ringfence.extraction.pipeline import refined_rules
from ringfence.extraction.published import LEAVES, published_rules
from ringfence.extraction.settings import Settings
from ringfence.extraction.unread import at_full_width
from ringfence.rules import Condition, RuleSet
from ringfence.rules.annotation import annotated

# A detector that accepts fewer of the rows than this is refused, unless so high a rate was asked for.
LEAST_ACCEPTED = 0.25


def extract_rules(
    detector: Any,
    X: Rows,
    *,
    threshold: float | None = None,
    false_alarm_rate: float | None = None,
    max_rules: int | None = None,
    max_conditions: int | None = None,
    refine: bool = True,
    random_state: Any = None,
) -> RuleSet:
    """A few rules that give nearly the verdicts of `detector`, learned from normal rows `X`.

    `detector` is fitted: ours, scikit-learn's, PyOD's, or a Pipeline that ends in one. Or it is a function from rows
    like `X` to scores. A score above the threshold is anomalous; scikit-learn's scores are `-score_samples`.
    Columns that a Pipeline never reads get no bounds.

    `false_alarm_rate` is the share of fresh normal rows that the rules should flag. Our detectors bring their own,
    also in a Pipeline. Without a rate, the rules miss few of the detector's anomalies, and add some alarms.

    `threshold` is by default the detector's own. With a `false_alarm_rate` that is not the detector's own, it is the
    score that flags that share of `X`. A function needs one of the two.

    `max_rules` bounds `len(rules)`, and `max_conditions` bounds `rules.n_conditions`. `refine=False` gives the
    published method of Li et al. instead, which has no envelope and holds no rate.

    >>> X = np.random.default_rng(0).normal(size=(1000, 2))
    >>> rules = extract_rules(lambda rows: abs(rows).max(axis=1), X, threshold=2.5, random_state=0)
    >>> rules.is_anomaly(np.array([[0.0, 1.0], [3.0, 0.0]])).tolist()
    [False, True]
    """
    if not refine:
        for name, value in (("max_conditions", max_conditions), ("false_alarm_rate", false_alarm_rate)):
            if value is not None:
                raise InputError(f"{argument(name)} needs refinement. Leave it out, or set {argument('refine=True')}.")
        max_rules = LEAVES if max_rules is None else max_rules
    settings = settings_for(false_alarm_rate, max_rules, max_conditions)

    ours = own_detector(detector)
    own_rate = None if ours is None else rate_of(ours, threshold)
    if false_alarm_rate in (None, own_rate):
        settings = replace(settings, false_alarm_rate=own_rate)
        black_box, rows = adapt(detector, X, threshold)
    else:
        black_box, rows = adapt(detector, X, threshold, flagged_share=false_alarm_rate)
    rules = extract(black_box, rows, settings, random_state, refine)
    if not has_names(X) and ours is not detector:
        rules = at_full_width(rules, X)
    return annotated(rules, rules.complete(X)) if refine else rules


def extract_at_rate(
    detector: Any,
    X: Rows,
    *,
    rate: float,
    stretches: np.ndarray | None = None,
    max_rules: int | None = None,
    max_conditions: int | None = None,
    random_state: Any = None,
) -> RuleSet:
    """Rules from one of our detectors and its training rows `X`, that flag about `rate` of later rows.

    `stretches` says in which stretch of time each row lies. The margins then allow for alarms that come in bursts.
    """
    settings = settings_for(rate, max_rules, max_conditions)
    black_box, rows = adapt(detector, X)
    return extract(black_box, rows._replace(stretches=stretches), settings, random_state)


def rate_of(detector: Any, threshold: float | None = None) -> float:
    """The share of fresh normal rows that one of our detectors is meant to flag, at its own or another `threshold`."""
    if threshold is not None and threshold != detector.threshold_:
        return float((detector.calibration_ > threshold).mean())
    # Where a sphere and not the rate sets the threshold, more rows may be flagged than was asked for.
    achieved = float((detector.calibration_ > detector.threshold_).mean())
    return max(detector.contamination or detector.false_alarm_rate, achieved)


def extract(
    black_box: BlackBox, rows: ScoredRows, settings: Settings, random_state: Any, refine: bool = True
) -> RuleSet:
    """The rules for these `settings`. They do not depend on the order of the columns."""
    rng = np.random.default_rng(random_state)
    rows = rows.take(rng.permutation(len(rows.matrix))[: settings.most_rows])
    _require_mostly_normal(rows.scores, black_box.threshold, settings.false_alarm_rate)

    # Extraction sees the features in order of their names.
    order = black_box.schema.name_order()
    back = np.argsort(order)
    by_name = BlackBox(
        Schema(tuple(black_box.schema.features[index] for index in order)),
        lambda matrix: black_box.score(matrix.take(back, axis=1)),
        black_box.threshold,
    )
    rows = rows._replace(matrix=rows.matrix.take(order, axis=1))
    method = refined_rules if refine else published_rules
    return _reordered(method(by_name, rows, settings, rng), back.tolist())


def settings_for(
    false_alarm_rate: float | None, max_rules: int | None = None, max_conditions: int | None = None
) -> Settings:
    """The settings for these arguments, which are checked."""
    if false_alarm_rate is not None:
        require_range(argument("false_alarm_rate"), false_alarm_rate, 0, 1)
    for name, limit in (("max_rules", max_rules), ("max_conditions", max_conditions)):
        if limit is not None:
            require_count(argument(name), limit)
    return Settings(false_alarm_rate, max_rules or Settings.max_rules, max_conditions)


def _require_mostly_normal(scores: np.ndarray, threshold: float, rate: float | None) -> None:
    if len(scores) < 2:
        raise InputError(f"Rules need at least 2 normal rows to learn from, but there are {len(scores)}.")
    accepted = (scores <= threshold).mean()
    if not accepted or (rate is None and accepted < LEAST_ACCEPTED):
        raise InputError(
            f"The detector flags {1 - accepted:.0%} of the rows, which should be mostly normal. Check the "
            f"threshold ({threshold:.6g}) and the scores' sign: higher must mean more anomalous."
        )


def _reordered(rules: RuleSet, order: list[int]) -> RuleSet:
    """The same rules, with their features in this `order`."""
    schema = Schema(tuple(rules.schema.features[index] for index in order))
    position = {name: index for index, name in enumerate(schema.names)}

    def in_order(conditions: tuple[Condition, ...]) -> tuple[Condition, ...]:
        return tuple(sorted(conditions, key=lambda condition: position[condition.feature]))

    reordered = []
    for rule in rules.rules:
        typical = tuple(rule.typical[index] for index in order) if rule.typical else ()
        reordered.append(replace(rule, conditions=in_order(rule.conditions), typical=typical))
    scales = {name: rules.scales[name] for name in schema.names if name in rules.scales}
    return RuleSet(schema, in_order(rules.envelope), reordered, scales)
