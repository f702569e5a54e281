"""The experiments of Li et al. (NeurIPS 2023) on three public sets of flows. docs/extraction.md sums them up.

Name the sections to run, or none for all. The neural black boxes need the `neural` extra, and `compare` needs
pip install trustee lime

Each set is shuffled and split 6:2:2. The black box and the extractor learn from normal rows of the first part. The
threshold flags 1% of the second part's normal rows, and all measures are taken on the third part. The black boxes see
standardised rows and are not tuned, so on TON-IoT they catch almost nothing. The other extractors get the number of
clusters or the depth that does best on the second part, attacks included, which Ringfence does not see. LIME is tried
on at most 40 test rows a case, so its figures are rough.

    missed, added         of the rows that the black box flags, the share allowed; of the others, the share flagged
    disagreement          the mean of those two
    fidelity              the share of rows on which both agree, which flatters where anomalies are rare
    robustness            the share of verdicts that survive noise of up to 0.01 standard deviations in every feature
    robustness in range   the same, but counts stay whole and no value leaves its training range

A black box may flag as few as 45 test rows, and a cluster of like attacks falls inside or outside a box as one. So a
single case can move by several hundredths with the seed.
"""

import argparse
from collections.abc import Callable
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
import polars as pl
from extractors import EXTRACTORS, Surrogate
from harness import DATA, best_times
from sklearn.ensemble import IsolationForest
from sklearn.preprocessing import StandardScaler
from sklearn.svm import OneClassSVM

import ringfence as rf

RATE = 0.01  # of the normal validation rows, which the threshold flags
NOISE = list(product(("random", "attack"), (0.01, 0.05, 0.10)))
SPLITS = 3  # for noise, where one split says little: a cluster of like attacks falls in or out of a box as one
JITTER = 0.01  # in standard deviations
LOCAL_ROWS = 10  # for a local explainer, from each pairing of verdict and label


def ton_iot():
    table = pl.read_parquet(DATA / "flows/toniot/all.parquet")
    return table.select(table.columns[table.get_column_index("count") : -2]), table["label"] == 1


def cic_ids2017():
    table = rf.read_table(DATA / "flows/cicids2017/all_days_stratified_12k.csv")
    return table.drop("Label"), table["Label"] != "BENIGN"


def nsl_kdd():
    """The other extractors take only numbers: protocol and flag are one-hot, and the service is left out."""
    table = rf.read_table(DATA / "flows/nsl_kdd/KDDTrain+_20Percent.txt")
    features = table.drop("column_3", "column_42", "column_43").to_dummies(["column_2", "column_4"])
    return features, table["column_42"] != "normal"


SETS = {"TON-IoT": ton_iot, "CIC-IDS2017": cic_ids2017, "NSL-KDD": nsl_kdd}
BLACK_BOXES = {
    "Autoencoder": lambda seed: rf.Autoencoder(epochs=30, scale=None, random_state=seed),
    "VAE": lambda seed: rf.VAE(epochs=30, scale=None, random_state=seed),
    "One-class SVM": lambda seed: OneClassSVM(nu=0.02),
    "Isolation forest": lambda seed: IsolationForest(random_state=seed),
}
CASES = list(product(SETS, BLACK_BOXES))


class Case(NamedTuple):
    """A fitted black box and its rows. `attacks` marks the test rows that are labelled so."""

    score: Callable[[np.ndarray], np.ndarray]
    threshold: float
    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray
    attacks: np.ndarray
    seed: int

    def flags(self, rows):
        return self.score(rows) > self.threshold


@cache
def split(name, seed):
    """Rows and labels for training, validation and testing, 6:2:2. The other extractors take only finite rows."""
    features, attacks = SETS[name]()
    rows = features.cast(pl.Float64).to_numpy()
    order = np.random.default_rng(seed).permutation(np.flatnonzero(np.isfinite(rows).all(axis=1)))
    parts = np.split(order, [len(order) * 6 // 10, len(order) * 8 // 10])
    return [(rows[part], attacks.to_numpy()[part]) for part in parts]


def make_case(name, box, count, seed, noise=None, width=None):
    """Train on `count` normal rows, of which `noise`, a kind and a share, replaces some."""
    (rows, attacks), (validation, known), (test, labels) = ((X[:, :width], y) for X, y in split(name, seed))
    train = rows[~attacks][:count]
    if noise:
        kind, share = noise
        uniform = np.random.default_rng(seed).uniform(train.min(axis=0), train.max(axis=0), train.shape)
        source = (rows[attacks] if kind == "attack" else rounded(uniform, train))[: round(share * len(train))]
        train[: len(source)] = source
    scale = StandardScaler().fit(train).transform
    model = BLACK_BOXES[box](seed).fit(scale(train))

    def score(rows):
        return -model.score_samples(scale(rows))

    return Case(score, float(np.quantile(score(validation[~known]), 1 - RATE)), train, validation, test, labels, seed)


def rounded(rows, train):
    """`rows`, made whole in the features in which all of `train` is."""
    return np.where((train == train.round()).all(axis=0), rows.round(), rows)


def ringfence(case, **options):
    rules = rf.extract_rules(case.score, case.train, threshold=case.threshold, random_state=case.seed, **options)
    return Surrogate(rules.is_anomaly, rules.n_conditions)


@cache
def clean(name, box, count, seed):
    """A case without noise and the measures of our rules for it, which most sections start from."""
    case = make_case(name, box, count, seed)
    return case, measure(case, ringfence(case))


def measure(case, surrogate):
    rng, rows, attacks = np.random.default_rng(case.seed), case.test, case.attacks
    flagged, weights = case.flags(rows), np.ones(len(rows))
    if surrogate.is_local:  # a few rows of each stratum, weighted to stand for all of it
        stratum = 2 * flagged + attacks
        few = np.concatenate([np.flatnonzero(stratum == number)[:LOCAL_ROWS] for number in range(4)])
        weights = np.maximum(np.bincount(stratum) / LOCAL_ROWS, 1)[stratum[few]]
        rows, attacks, flagged = rows[few], attacks[few], flagged[few]
    said = surrogate.is_anomaly(rows)
    shaken = rows + rng.uniform(-JITTER, JITTER, rows.shape) * case.train.std(axis=0)
    in_range = shaken.clip(np.minimum(rows, case.train.min(axis=0)), np.maximum(rows, case.train.max(axis=0)))

    def share(hits, among=slice(None)):
        return np.average(hits[among], weights=weights[among])

    missed, added = share(~said, flagged), share(said, ~flagged)
    return {
        "Fidelity": share(said == flagged),
        "Missed": missed,
        "Added": added,
        "Disagreement": (missed + added) / 2,
        "Robustness": share(surrogate.is_anomaly(shaken) == said),
        "Robustness in range": share(surrogate.is_anomaly(rounded(in_range, case.train)) == said),
        "TPR": share(said, attacks),
        "TNR": share(~said, ~attacks),
        "Black box's TPR": share(flagged, attacks),
        "Conditions": float(surrogate.conditions),
    }


def show(title, table):
    def cell(column, value):
        if isinstance(value, str | int):
            return f"{value}"
        form = ",.0f" if column == "Conditions" else "+.3f" if "rise" in column.lower() else ".3f"
        return "" if np.isnan(value) else format(value, form)

    rows = [table.columns, *([cell(*item) for item in row.items()] for row in table.iter_rows(named=True))]
    lines = [f"| {' | '.join(row)} |" for row in rows]
    print(f"\n{title}\n", lines[0], "|---" * table.width + "|", *lines[1:], sep="\n", flush=True)


def means(table, key):
    return table.group_by(key, maintain_order=True).agg(pl.selectors.float().exclude("Black box's TPR").mean())


def compare(count, seed):
    records = []
    for name, box in CASES:
        case, ours = clean(name, box, count, seed)
        results = {"Ringfence": ours} | {label: measure(case, extract(case)) for label, extract in EXTRACTORS.items()}
        results["The black box itself"] = measure(case, Surrogate(case.flags, np.nan))
        records += [{"Data": name, "Black box": box, "Extractor": label} | row for label, row in results.items()]
    table = pl.DataFrame(records)
    show("Means over all cases", means(table, "Extractor"))
    others = table.filter(pl.col("Extractor").is_in(["Ringfence", *EXTRACTORS]))
    show("Disagreement in each case", others.pivot("Extractor", index=["Data", "Black box"], values="Disagreement"))
    ours = table.filter(Extractor="Ringfence")
    show("Ringfence in each case", ours.drop("Extractor", "Disagreement", pl.selectors.starts_with("Robustness")))


def noise(count, first):
    records = []
    for (name, box), seed in product(CASES, range(first, first + SPLITS)):
        before = clean(name, box, count, seed)[1]
        results = {"None": before}
        for kind, share in NOISE:
            case = make_case(name, box, count, seed, (kind, share))
            results[f"{share:.0%} {kind}"] = measure(case, ringfence(case))
        for label, row in results.items():
            rise = row["Disagreement"] - before["Disagreement"]
            records.append({"Black box": box, "Noise": label, "Split": seed, "Rise": rise} | row)
    by_split = pl.DataFrame(records).with_columns(pl.mean("Rise").over("Black box", "Noise", "Split"))
    table = by_split.group_by("Black box", "Noise", maintain_order=True).agg(
        pl.mean("Missed", "Added", "Rise"), pl.max("Rise").alias("Worst rise"), pl.mean("TPR", "Black box's TPR")
    )
    show("Noise in training, means over the sets and splits", table)


def methods(count, seed):
    records = []
    for name, box in CASES:
        case, ours = clean(name, box, count, seed)
        results = {
            "Ringfence": ours,
            "Ringfence, another seed": measure(case, ringfence(case._replace(seed=seed + 1))),
            "Ringfence, at the black box's rate": measure(case, ringfence(case, false_alarm_rate=RATE)),
            "The published method": measure(case, ringfence(case, refine=False)),
        }
        records += [{"Method": label} | row for label, row in results.items()]
    show("Methods, means over all cases", means(pl.DataFrame(records), "Method"))


def cost(count, seed):
    def timings(case):
        rows, surrogate = np.resize(case.test, (100_000, case.test.shape[1])), ringfence(case)
        extracting, judging, scoring = best_times(
            lambda: ringfence(case), lambda: surrogate.is_anomaly(rows), lambda: case.flags(rows), repeats=2
        )
        return {
            "Features": rows.shape[1],
            "Extraction, ms a training row": extracting / len(case.train) * 1e3,
            "Verdict, µs a row": judging / len(rows) * 1e6,
            "Times faster than the black box": round(scoring / judging),
        }

    cases = (make_case("CIC-IDS2017", "Autoencoder", count, seed, width=width) for width in (20, 40, 60, None))
    show("Cost by number of features", pl.DataFrame([timings(case) for case in cases]))


if __name__ == "__main__":
    sections = {section.__name__: section for section in (compare, noise, methods, cost)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sections", nargs="*", help=", ".join(sections))
    parser.add_argument("--rows", type=int, default=3000, help="normal rows to train on")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for run in [sections[name] for name in arguments.sections or sections]:
        run(arguments.rows, arguments.seed)
