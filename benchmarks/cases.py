"""What is timed: a row of the table for each case."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import inputs
import jobs
import numpy as np
import polars as pl
from jobs import call, fitting, frame, scoring, with_model
from scipy.stats import spearmanr
from sklearn import tree

import ringfence as rf
from ringfence.evaluation import Evaluation, Label
from ringfence.export import TARGETS
from ringfence.network.meters import WINDOW_COLUMNS
from ringfence.network.windows import SourceWindows


class Case(NamedTuple):
    """A job is a function of jobs.py or a shell command, in which `{name}` is that file of inputs.py."""

    feature: str
    interface: str
    sizes: tuple  # small, usual, and ten times that; None leaves one out
    ours: Callable | str
    peer: str = ""
    theirs: Callable | str | None = None
    agree: Callable | None = None  # whether the two jobs' results do
    unit: str = "rows"
    runs: int = 1


def up_to(largest, small=1000):
    return small, largest // 10, largest


def only(size):
    return None, size, None


def same_ranks(ours, theirs):
    return spearmanr(ours, -theirs).statistic > 0.9  # as near as two seeds come


def same_distances(ours, theirs):
    return np.allclose(ours, theirs, rtol=1e-3, atol=0.2)  # FAISS rounds to float32


def same_scores(ours, theirs):
    return np.abs(ours - theirs).max() < 0.01 * np.ptp(theirs)


def same_profile(ours, theirs):
    return np.nanmax(np.abs(ours - theirs)) < 1e-3


def same_count(ours, theirs):
    return 0 <= ours - theirs <= ours / 10_000  # NFStream loses one of the 20,000 flows in the large capture


def as_well_trained(ours, theirs):
    return np.median(ours) < 2 * np.median(theirs)


def converting(source, target):
    return f"""python -c "import sys, polars; polars.scan_{source}(sys.argv[1]).sink_{target}('out')" {{{source}}}"""


def watching(log, options=""):
    """The count at the end shows that no record was skipped."""
    return f"cat {{{log}}} | ringfence watch {{zeek_model}} - {options} 2>&1 >/dev/null | grep '^{{size:,}} records'"


MILLION, POINTS, FLOWS, BLURRED = up_to(1_000_000), inputs.points, inputs.flows, inputs.blurred_flows
LABELS = "--label label --normal normal"
CHECK = "ringfence check {model} -o out.parquet"
TRIAGE = "ringfence triage {model} -o out.json"
FIT_PAYMENTS = "ringfence fit {past_payments} -o out.fence"
FLEETS = ("metrics", inputs.DAY), ("waves", 50.3)  # with their periods
PARTS = " {parquet}" * 4
WALK = (lambda size: np.random.default_rng(0).normal(size=size).cumsum()), (lambda size: 256)  # and the window

# fmt: off
CASES = [
    Case("Read CSV", "library", MILLION, call(rf.read_table, inputs.csv, keep=np.shape),
         "Polars", call(pl.read_csv, inputs.csv, keep=np.shape), np.array_equal),

    Case("Forest: fit", "library", up_to(500_000), fitting(jobs.forest, FLOWS),
         "isotree", partial(jobs.isotree, calibrate=True)),
    Case("Forest: grow the trees", "library", only(50_000), jobs.forest_growing, "isotree", jobs.isotree),
    Case("Forest: score", "library", up_to(500_000), jobs.forest_scoring,
         "coniferest", scoring(jobs.coniferest, FLOWS, 50_000), same_ranks),
    Case("Forest: score one row", "library", only(1), scoring(jobs.forest, FLOWS),
         "coniferest", scoring(jobs.coniferest, FLOWS), unit="row"),
    Case("kNN: fit", "library", up_to(50_000), fitting(jobs.knn, BLURRED),
         "FAISS", fitting(partial(jobs.faiss, calibrate=True), BLURRED), same_distances),
    Case("kNN: score", "library", up_to(30_000), scoring(jobs.knn, BLURRED, 25_000),
         "FAISS", scoring(jobs.faiss, BLURRED, 25_000), same_distances),
    Case("kNN: score noise", "library", only(30_000), scoring(jobs.knn, inputs.noise, 25_000),
         "FAISS", scoring(jobs.faiss, inputs.noise, 25_000), same_distances),
    Case("SVDD: fit", "library", up_to(50_000), fitting(jobs.svdd, POINTS),
         "scikit-learn", fitting(partial(jobs.libsvm, factor=2), POINTS), same_scores),
    Case("SVDD: score", "library", up_to(200_000), scoring(jobs.svdd, POINTS),
         "scikit-learn", scoring(partial(jobs.libsvm, factor=2), POINTS), same_scores),
    Case("One-class SVM: fit", "library", up_to(50_000), fitting(jobs.ocsvm, POINTS),
         "scikit-learn", fitting(jobs.libsvm, POINTS), same_scores),
    Case("One-class SVM: score", "library", up_to(200_000), scoring(jobs.ocsvm, POINTS),
         "scikit-learn", scoring(jobs.libsvm, POINTS), same_scores),
    Case("Autoencoder: fit", "library", up_to(50_000, 2000), fitting(jobs.autoencoder, POINTS),
         "PyOD", fitting(jobs.pyod, POINTS), as_well_trained),
    Case("Autoencoder: score", "library", up_to(200_000), scoring(jobs.autoencoder, POINTS, 2000),
         "PyOD", scoring(jobs.pyod, POINTS, 2000)),
    Case("VAE: fit", "library", up_to(50_000, 2000), fitting(partial(jobs.autoencoder, kind=rf.VAE), POINTS)),
    Case("VAE: score", "library", up_to(200_000), scoring(partial(jobs.autoencoder, kind=rf.VAE), POINTS, 2000)),
    *(Case(f"CART: fit a {kind}", "library", up_to(100_000), partial(jobs.cart, tree=ours),
           "scikit-learn", partial(jobs.cart, tree=theirs), partial(np.isclose, atol=1e-3))
      for kind, ours, theirs in [
          ("classifier", rf.DecisionTreeClassifier(), tree.DecisionTreeClassifier()),
          ("regressor", rf.DecisionTreeRegressor(max_depth=10), tree.DecisionTreeRegressor(max_depth=10))]),

    Case("Extract a forest's rules", "library", up_to(100_000), jobs.extract),
    Case("`fit`", "library", MILLION, call(partial(rf.fit, label="label", normal="normal"), frame(inputs.parquet))),
    Case("`fit`", "command", MILLION, f"ringfence fit {{csv}} {LABELS} -o out.fence"),
    Case("`fit`", "stream", MILLION, f"cat {{csv}} | ringfence fit - {LABELS} -o out.fence"),
    Case("`fit` on 40 columns", "library", only(1_000_000), call(rf.fit, frame(inputs.wide))),
    Case("`fit --entity`", "command", MILLION, FIT_PAYMENTS + " --entity card_id", "no entity", FIT_PAYMENTS),
    Case("`fit --like`", "command", up_to(100_000), "ringfence fit {half_labelled} --label label --like attack -o out"),
    Case("Save a model", "library", up_to(20_000, 200),
         call(lambda model: model.save("out"), lambda size: rf.load(inputs.model(size)))),
    Case("Load a model", "library", up_to(20_000, 200), call(lambda path: rf.load(path).detector, inputs.model)),

    Case("Judge rows", "library", MILLION, jobs.judge, "NumPy", partial(jobs.judge, by=jobs.in_numpy), np.array_equal),
    Case("Judge one row", "library", only(1), jobs.judge,
         "NumPy", partial(jobs.judge, by=jobs.in_numpy), np.array_equal, "row"),
    Case("`check`", "library", MILLION, with_model(rf.Model.check)),
    Case("`check`, 40% attacks", "library", MILLION, with_model(rf.Model.check, inputs.attacked)),
    Case("`check`, CSV to Parquet", "command", MILLION, CHECK + " {csv}", "Polars", converting("csv", "parquet")),
    Case("`check`, CSV to CSV", "command", MILLION, "ringfence check {model} {csv} -o out.csv",
         "Polars", converting("csv", "csv")),
    Case("`check`, CSV to CSV", "stream", MILLION, "cat {csv} | ringfence check {model} - > out",
         "Polars", converting("csv", "csv")),
    Case("`check` with entities", "library", MILLION, jobs.check_payments(inputs.card_rules),
         "no entity", jobs.check_payments(inputs.payment_rules)),
    Case("`check` with entities", "command", MILLION, "ringfence check {card_rules} {later_payments} -o out.csv",
         "no entity", "ringfence check {payment_rules} {later_payments} -o out.csv"),
    Case("`check` by the detector", "library", up_to(200_000), with_model(rf.Model.check, by="detector")),
    Case("`check` by the detector", "command", up_to(200_000), CHECK + " {parquet} --by detector"),
    Case("`check` with repair", "library", up_to(100_000), with_model(rf.Model.check, repair=True)),
    Case("`check` with repair", "command", up_to(100_000), CHECK + " {parquet} --repair"),
    Case("`check` on a local cluster", "command", up_to(500_000), CHECK + PARTS + " --cluster local",
         "one process", CHECK + PARTS, unit="rows, in each of 4 files"),
    Case("`triage`", "library", MILLION, call(lambda model, path: model.triage(path).incidents,
                                              lambda _: jobs.load(inputs.model()), inputs.csv),
         "Polars", call(lambda path: pl.scan_csv(path).sink_csv("out"), inputs.csv)),
    Case("`triage`", "command", MILLION, TRIAGE + " {csv}", "Polars", converting("csv", "csv")),
    Case("`triage`, a Zeek log", "command", MILLION, "ringfence triage {zeek_model} {zeek_tsv}"),
    Case("`triage`, Parquet", "command", up_to(20_000_000, None), TRIAGE + " {parquet}",
         "Polars", converting("parquet", "parquet")),
    Case("Find surges", "library", up_to(100_000), jobs.surges, "pysubgroup", jobs.pysubgroup),
    Case("`export` an incident", "command", only(10_000), "ringfence export {incidents} --incident 1 --to sql"),
    Case("`evaluate`", "library", up_to(100_000),
         with_model(lambda model, rows: Evaluation.of(model, rows, Label.of("label", "normal")).measures())),
    Case("`evaluate`", "command", up_to(100_000), f"ringfence evaluate {{model}} {{csv}} {LABELS}"),
    Case("`allow`, 40% attacks", "library", up_to(100_000), with_model(rf.Model.allow, inputs.attacked)),
    Case("`allow`, 40% attacks", "command", up_to(100_000), "ringfence allow {model} {attacked} -o out.fence"),
    Case("`compare`", "library", MILLION,
         with_model(lambda model, rows: rf.compare(model, model.allow(rows.head(200)), rows).text())),
    Case("`compare`", "command", MILLION, "ringfence compare {model} {model} {csv}"),
    Case("`report`", "library", MILLION, with_model(lambda model, rows: rf.write_report(model, "out.html", rows))),
    Case("`report`", "command", MILLION, "ringfence report {model} {csv} -o out.html"),

    Case("`rules`", "command", up_to(200, 2), "ringfence rules {rules}", unit="rules"),
    Case("`export` to all six targets", "library", up_to(200, 2),
         call(lambda path: [jobs.load(path).export(target) for target in TARGETS], inputs.rules), unit="rules"),
    Case("`export` to nftables", "command", up_to(200, 2), "ringfence export {rules} --to nftables", unit="rules"),
    Case("Run exported rules", "Polars", MILLION, partial(jobs.flag, engine="Polars"),
         "`is_anomaly`", with_model(lambda model, rows: model.rules.is_anomaly(rows), keep=np.sum), np.array_equal),
    *(Case("Run exported rules", engine, up_to(largest), partial(jobs.flag, engine=engine),
           "`check`", with_model(rf.Model.check, keep=lambda verdicts: verdicts["anomaly"].sum()), np.array_equal)
      for engine, largest in [("DuckDB", 500_000), ("SQLite", 100_000)]),

    Case("Matrix profile", "library", up_to(80_000), call(rf.matrix_profile, *WALK, keep=np.asarray),
         "SCAMP", call(jobs.scamp, *WALK, keep=np.asarray), same_profile, "points"),
    Case("`series`, window 256", "library", up_to(1_000_000, 5000), partial(jobs.series, window=256), unit="points"),
    Case("`series`", "library", up_to(1_000_000, 5000), partial(jobs.series, window="auto"), unit="points"),
    Case("`series`", "command", up_to(100_000, 5000), "ringfence series {wave}", unit="points"),
    Case("`series`, a metric", "library", up_to(1_000_000, 5000), jobs.scan_metric, unit="points"),
    *(Case(f"`series`, a fleet of {kind}", "library", up_to(1000, 10), partial(jobs.scan_fleet, period=period),
           "least squares", partial(jobs.forecast_fleet, period=period), unit="series")
      for kind, period in FLEETS),
    *(Case(f"`watch`, a fleet of {kind}", "stream", (20_000, 500_000, None), partial(jobs.watch_fleet, period=period),
           unit="points")
      for kind, period in FLEETS),

    Case("`flows`", "library", up_to(400_000), call(rf.read_table, inputs.capture, keep=len),
         "NFStream", call(jobs.nfstream, inputs.capture, keep=len), same_count, "packets"),
    Case("`flows`", "command", up_to(400_000), "ringfence flows {capture} -o out.parquet", unit="packets"),
    Case("Per-source counts", "library", MILLION,
         call(lambda log: SourceWindows(WINDOW_COLUMNS).add(log), inputs.conn_log),
         "Polars", call(jobs.rolling_counts, inputs.conn_log)),
    Case("`watch`, Zeek TSV", "stream", MILLION, watching("zeek_tsv")),
    Case("`watch`, Zeek JSON", "stream", MILLION, watching("zeek_json")),
    Case("`watch --incidents`, Zeek TSV", "stream", MILLION, watching("zeek_tsv", "--incidents")),
    Case("`watch`, from a record to its alert", "stream", only(1), jobs.alert, unit="row"),

    Case("`--help`", "command", only(0), "ringfence --help", runs=5),
    Case("The first `fit`, with compiling", "command", only(10_000),
         f"NUMBA_CACHE_DIR=$(mktemp -d -p .) ringfence fit {{csv}} {LABELS} -o out.fence"),
    *(Case(f"`check`, huge {name} to Parquet", "command", up_to(20_000_000, None),
           f"{CHECK} {{{name.lower()}}}", "Polars", converting(name.lower(), "parquet"))
      for name in ("CSV", "Parquet")),
]
# fmt: on
