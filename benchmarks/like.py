"""How well `--like` tells a class from the rest, beside gradient boosting: `python benchmarks/like.py [TABLE]...`."""

import logging
import sys

import numpy as np
import polars as pl
from harness import DATA
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score

import ringfence as rf

SEEDS = range(3)
MOST_ROWS = 3000  # of each table
GIVEN = 0.7  # of the rows. The others are new to both methods.
LABELLED = 0.5  # of the class's given rows
FIGURES = (
    "ROC-AUC of new rows {:.3f} (boosting {:.3f}), of unlabelled rows {:.3f} ({:.3f}); "
    "class and rest that match by the rules {:.0%} {:.0%}, by the detector {:.0%} {:.0%}; "
    "rules {:.1f}, conditions {:.1f}"
)


def tables():
    """Each table's name, its rows, and which of them are bad: risks, attacks or other anomalies."""
    loans = rf.read_table(DATA / "finance/german_credit_named.csv")
    yield "german", loans.drop("credit_risk"), (loans["credit_risk"] == "bad").to_numpy()
    for path in sorted((DATA / "suite/tables").glob("*.npz")):
        table = np.load(path)
        is_bad = np.concatenate([np.zeros(len(table["train"]), bool), table["y"]])
        yield path.stem, pl.DataFrame(np.vstack([table["train"], table["test"]])), is_bad


def split(rows, in_class, seed):
    """Shuffled rows; and which are in the class, which are given, and which of those have a label."""
    rng = np.random.default_rng(seed)
    order = rng.permutation(rows.height)[:MOST_ROWS]
    given = np.arange(len(order)) < GIVEN * len(order)
    labelled = given & in_class[order] & (rng.random(len(order)) < LABELLED)
    return rows[order], in_class[order], given, labelled


def measure(rows, in_class, seed):
    rows, in_class, given, labelled = split(rows, in_class, seed)
    marked = rows.with_columns(status=pl.when(pl.Series(labelled)).then(pl.lit("known")))
    model = rf.fit(marked.filter(given), label="status", like="known", random_state=seed)
    checked = model.check(rows)

    typed = rows.with_columns(pl.col(pl.String).cast(pl.Categorical)).to_pandas()
    boosting = HistGradientBoostingClassifier(random_state=seed).fit(typed[given], labelled[given])
    scores = checked["similarity"].to_numpy(), boosting.predict_proba(typed)[:, 1]
    areas = [roc_auc_score(in_class[part], score[part]) for part in (~given, given & ~labelled) for score in scores]

    verdicts = checked["matches"].to_numpy(), model.check(rows, by="detector")["matches"].to_numpy()
    shares = [matches[~given & side].mean() for matches in verdicts for side in (in_class, ~in_class)]
    return *areas, *shares, len(model.rules), model.rules.n_conditions


def main(names):
    suite = {"good": [], "bad": []}
    for name, rows, is_bad in tables():
        if names and name not in names:
            continue
        for kind, in_class in ("good", ~is_bad), ("bad", is_bad):
            figures = np.mean([measure(rows, in_class, seed) for seed in SEEDS], axis=0)
            print(f"{name}, like the {kind}: {FIGURES.format(*figures)}", flush=True)
            if name != "german":
                suite[kind].append(figures)
    for kind, results in suite.items():
        if results:
            print(f"Mean of {len(results)} tables, like the {kind}: {FIGURES.format(*np.mean(results, axis=0))}")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    main(sys.argv[1:])
