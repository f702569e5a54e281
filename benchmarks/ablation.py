"""Each stage and constant of extraction, varied on two halves of the public tables, as a Markdown table.

Settings are chosen on half A and confirmed on half B. Name the stages and constants to vary, or none for all.

A stage earns its place where leaving it out raises the loss. Another seed alone moves a half's loss by about a point.
These stages stay although they do not win on both halves:

- Blended, shifted and poked probes can stand in for each other, and so can adding boxes and fitting the envelope. Each
  group wins narrowly on both halves. Swapped probes win on half A alone.
- Without weights by depth, the rules are longer, and an outside detector gets over a third more added alarms.
- Widening is for categories, which these tables lack. Without it, the later periods of the shop and of LUFlow give 1.9%
  and 1.5% of false alarms.

An `alarm_cost` of 1 has the lower loss, but raises an outside detector's added alarms by two fifths. The probes and the
prices were chosen with both halves in view, so half B is not a clean test.
"""

import argparse
import warnings
import zlib
from dataclasses import replace
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from harness import DATA
from sklearn.ensemble import IsolationForest
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import OneClassSVM

from ringfence.detectors import default_detector
from ringfence.extraction import pipeline, probes
from ringfence.extraction.adapters import adapt
from ringfence.extraction.blackbox import BlackBox, ScoredRows
from ringfence.extraction.draft import Draft
from ringfence.extraction.extract import extract
from ringfence.extraction.probes import Prober
from ringfence.extraction.search import BoxSearch
from ringfence.extraction.settings import Settings

SEEDS = 3
RATE = 0.01
# An outside detector flags this share of its training rows.
OUTSIDE_RATE = 0.02
# The loss is in points, which are hundredths of the anomalies. One false alarm in a hundred rows costs this many.
ALARM_POINTS = 5
# A hundred conditions cost this many.
CONDITION_POINTS = 3

DEFAULTS = Settings()
# The constants that are not here only bound time and memory, or serve `max_conditions`.
VALUES = {
    "condition_price": (0.00015, 0.0006),
    "rule_price": (0.0, 0.009),
    "alarm_cost": (1.0, 4.0),
    "rate_cost": (0.04, 0.15),
    "flagged_row_weight": (0.0, 30.0),
    "sample_size": (12_000, 48_000),
    "neighbour_candidates": (16, 2048),
    "linear_reach": (1.0, 9.0),
    "repeat_correlation": (0.9, 1.1),
    "cut_features": (2, 16),
    "fewest_rule_rows": (1, 15),
    "usual_margin": (1.0, 3.0),
    "widest_margin": (2.0, 5.0),
    "leeway": (0.05, 0.5),
    "unseen_rows": (1, 3),
}


def nothing(*arguments, **options):
    pass


def skipped(owner, name):
    return patch.object(owner, name, nothing)


def without_probes(*kinds):
    makers = Prober.makers
    return patch.object(Prober, "makers", lambda self: [maker for maker in makers(self) if maker.__name__ not in kinds])


def evidence_without_room(*arguments):
    evidence = probes.gather_evidence(*arguments)
    return evidence._replace(room=0 * evidence.room)


# Each leaves out one stage or correction, while it is entered.
STAGES = {
    **{f"{kind} probes": without_probes(kind) for kind in ("blended", "swapped", "grafted", "shifted", "poked")},
    "blended, shifted or poked probes": without_probes("blended", "shifted", "poked"),
    "preference for unusual rows": patch.object(probes, "_chances", lambda scores: None),
    "weights by depth": patch.object(probes, "_depths", lambda scores, threshold, usual: (scores > threshold) * 1.0),
    "splitting boxes": skipped(BoxSearch, "_split_boxes"),
    "adding boxes": skipped(BoxSearch, "_add_box"),
    "fitting the envelope": skipped(BoxSearch, "_fit_envelope"),
    "adding boxes or fitting the envelope": patch.multiple(BoxSearch, _add_box=nothing, _fit_envelope=nothing),
    "closing in": skipped(Draft, "close_in"),
    "price on empty room": patch.object(pipeline, "gather_evidence", evidence_without_room),
    "pooled tails": skipped(Draft, "_pool_tails"),
    "widening for single rows": patch.object(pipeline, "within_rate", lambda space, groups, *rest: groups),
}


class Case(NamedTuple):
    """A fitted detector, its rows, and the test rows that rules should flag (`wanted`) or allow (the others)."""

    half: str
    seed: int
    rate: float | None
    black_box: BlackBox
    rows: ScoredRows
    test: np.ndarray
    wanted: np.ndarray


class Result(NamedTuple):
    caught: float
    alarms: float
    conditions: float


def forest(train, seed):
    model = IsolationForest(n_estimators=50, random_state=seed).fit(train)
    return lambda rows: -model.score_samples(rows)


def support_vectors(train, seed):
    model = make_pipeline(StandardScaler(), OneClassSVM(nu=OUTSIDE_RATE)).fit(train)
    return lambda rows: -model.score_samples(rows)


def autoencoder(train, seed):
    scale = StandardScaler().fit(train).transform
    layers = (64, max(2, train.shape[1] // 3), 64)
    network = MLPRegressor(hidden_layer_sizes=layers, max_iter=30, random_state=seed)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        network.fit(scale(train), scale(train))
    return lambda rows: ((network.predict(scale(rows)) - scale(rows)) ** 2).mean(axis=1)


# Each seed has an outside detector of its own, which costs a third of trying them all.
OUTSIDE = (forest, support_vectors, autoencoder)


def remembering(black_box: BlackBox) -> BlackBox:
    """Most variants draw the same probes, which then need no second scoring."""
    known = {}

    def score(rows):
        key = zlib.crc32(rows)
        if key not in known:
            known[key] = black_box.score(rows)
        return known[key]

    return black_box._replace(score=score)


def make_cases() -> list[Case]:
    """The tables go to the halves in turn, in order of their names."""
    cases = []
    for number, path in enumerate(sorted((DATA / "suite/tables").glob("*.npz"))):
        table = np.load(path)
        train = table["train"]
        test = table["test"]
        half = "AB"[number % 2]
        for seed in range(SEEDS):
            ours, rows = adapt(default_detector(random_state=seed).fit(train), train)
            cases.append(Case(half, seed, RATE, remembering(ours), rows, test, table["y"]))

            outside, rows = adapt(OUTSIDE[seed](train, seed), train, flagged_share=OUTSIDE_RATE)
            flagged = outside.score(test.astype(float)) > outside.threshold
            cases.append(Case(half, seed, None, remembering(outside), rows, test, flagged))
    return cases


def measure(case: Case, settings: Settings) -> Result:
    rules = extract(case.black_box, case.rows, replace(settings, false_alarm_rate=case.rate), case.seed)
    said = rules.is_anomaly(case.test)
    return Result(said[case.wanted].mean(), said[~case.wanted].mean(), rules.n_conditions)


def loss(case: Case, result: Result) -> float:
    """Without a rate, an added alarm costs what a miss does, and the two are averaged."""
    missed = 1 - result.caught
    errors = (missed + result.alarms) / 2 if case.rate is None else missed + ALARM_POINTS * result.alarms
    return 100 * errors + CONDITION_POINTS * result.conditions / 100


def figures(cases: list[Case], settings: Settings) -> tuple[np.ndarray, str]:
    """The mean loss on each half, and the mean results with a rate and without, as cells of a table."""
    results = np.array([measure(case, settings) for case in cases])
    losses = np.array([loss(case, Result(*result)) for case, result in zip(cases, results, strict=True)])
    halves = np.array([case.half for case in cases])
    has_rate = np.array([case.rate is not None for case in cases])
    cells = []
    for chosen in (has_rate, ~has_rate):
        mean = Result(*results[chosen].mean(axis=0))
        cells.append(f"{100 * mean.caught:.1f} / {100 * mean.alarms:.2f} / {mean.conditions:.0f}")
    return np.array([losses[halves == half].mean() for half in "AB"]), " | ".join(cells)


def main(names: list[str]) -> None:
    cases = make_cases()
    usual_losses, cells = figures(cases, DEFAULTS)
    print("| Variant | Loss on A | Loss on B | With a rate | Without |\n|---|---|---|---|---|")
    print("| The defaults | {:.1f} | {:.1f} |".format(*usual_losses), cells, "|", flush=True)

    def show(label: str, cases: list[Case], settings: Settings) -> None:
        losses, cells = figures(cases, settings)
        print("| {} | {:+.1f} | {:+.1f} |".format(label, *(losses - usual_losses)), cells, "|", flush=True)

    show("Other seeds for extraction", [case._replace(seed=case.seed + SEEDS) for case in cases], DEFAULTS)
    for name in names:
        if name in STAGES:
            with STAGES[name]:
                show(f"No {name}", cases, DEFAULTS)
        for value in VALUES.get(name, ()):
            show(f"`{name}` {value:g}", cases, replace(DEFAULTS, **{name: value}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", choices=[*STAGES, *VALUES])
    main(parser.parse_args().names or [*STAGES, *VALUES])
