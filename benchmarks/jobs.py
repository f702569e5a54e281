"""The library's jobs and their peers'.

A job takes `timed` and a size. It makes its inputs, hands the one call that counts to `timed`, and returns whatever is
to be compared with the other side. A peer is imported inside its job, so that it is in no other job's process.
"""

import sqlite3
import subprocess
from functools import cache, partial

import inputs
import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view
from sklearn import svm
from sklearn.base import is_classifier

import ringfence as rf
from ringfence._support.parallel import THREADS
from ringfence.detectors.base import CALIBRATION_ROWS

SAMPLE = 5000  # results that are compared
SPHERE = {"nu": 0.02, "gamma": 1 / 30}
NETWORK = {"batch_size": 256, "epochs": 10, "patience": 10, "learning_rate": 1e-3, "scale": None, "random_state": 0}
load = cache(rf.load)  # once, while warming up


def call(function, *sources, keep=None):
    """The job that times `function` on what each of `sources` gives for the size, and returns `keep` of its result."""
    keep = keep or (lambda result: None)
    return lambda timed, size: keep(timed(partial(function, *(source(size) for source in sources))))


def frame(file):
    return lambda size: pl.read_parquet(file(size))


def with_model(function, file=inputs.parquet, keep=None, **options):
    """`function` of the default model and a frame."""
    return call(partial(function, **options), lambda _: load(inputs.model()), frame(file), keep=keep)


def fitting(detector, source):
    """A `detector` is a function that fits one to rows, and gives its scoring function."""
    return call(detector, source, keep=lambda score: score(source(SAMPLE, new=True)))


def scoring(detector, source, training=10_000):
    fitted, new = cache(lambda: detector(source(training))), partial(source, new=True)
    return call(lambda score, rows: score(rows), lambda _: fitted(), new, keep=lambda scores: scores[:SAMPLE])


def ours(kind, **settings):
    return lambda rows: kind(random_state=0, **settings).fit(rows).anomaly_score


forest, knn = ours(rf.IsolationForest), ours(rf.KNN, k=5, scale=None)
svdd, ocsvm = ours(rf.SVDD, **SPHERE, scale=None), ours(rf.OneClassSVM, **SPHERE, scale=None)


def forest_scoring(timed, size):
    """Times the default forest. The peer's scores are the textbook's, so those are returned."""
    scoring(forest, inputs.flows, 50_000)(timed, size)
    return ours(rf.IsolationForest, scale=None)(inputs.flows(50_000))(inputs.flows(size, new=True)[:SAMPLE])


def forest_growing(timed, size):
    rows, random = inputs.flows(size), np.random.default_rng(0)
    detector = rf.IsolationForest(random_state=0).fit(rows)
    timed(lambda: detector._fit(rows, rows[:0], random))


def isotree(timed, size, calibrate=False):
    from isotree import IsolationForest

    rows = np.asfortranarray(inputs.flows(size))  # any other order, it would first copy
    settings = {"ntrees": 100, "sample_size": 256, "ndim": 1, "missing_action": "fail", "nthreads": THREADS}
    sample = inputs.flows(min(size, CALIBRATION_ROWS))

    def fit():
        forest = IsolationForest(**settings).fit(rows)
        if calibrate:  # Our `fit` scores so many rows, to set the threshold.
            forest.predict(sample)

    timed(fit)


def coniferest(rows):
    from coniferest.isoforest import IsolationForest

    return IsolationForest(n_trees=100, n_subsamples=256, n_jobs=THREADS, random_seed=0).fit(rows).score_samples


def faiss(rows, calibrate=False):
    from faiss import IndexFlatL2

    index = IndexFlatL2(rows.shape[1])
    index.add(rows.astype(np.float32))
    if calibrate:  # our `fit` finds every row's neighbours, to set the threshold
        index.search(rows.astype(np.float32), 6)
    return lambda new: np.sqrt(index.search(new.astype(np.float32), 5)[0][:, -1].clip(0))


def libsvm(rows, factor=1):
    """Scores in our one-class SVM's units. SVDD's are twice those."""
    machine = svm.OneClassSVM(**SPHERE).fit(rows)
    return lambda new: -factor * machine.decision_function(new) / (SPHERE["nu"] * len(rows))


def autoencoder(rows, kind=rf.Autoencoder):
    import jax

    jax.clear_caches()  # so that compiling counts
    detector = kind(hidden=(64, 32), **NETWORK).fit(rows)
    return lambda new: detector.anomaly_score(new) * detector.unit_**2


def pyod(rows):
    from pyod.models.auto_encoder import AutoEncoder

    plain = {"batch_norm": False, "dropout_rate": 0, "preprocessing": False, "verbose": 0}
    detector = AutoEncoder(hidden_neuron_list=[64, 32], batch_size=256, epoch_num=10, lr=1e-3, **plain)
    detector.fit(rows[: len(rows) * 4 // 5])  # ours holds a fifth out for its threshold
    return lambda new: detector.decision_function(new) ** 2 / rows.shape[1]


def cart(timed, size, tree):
    rows = inputs.points(size).astype(np.float32)  # what the peer reads
    target = rows[:, :5].sum(axis=1) + np.random.default_rng(0).normal(size=size)
    target = target > 0 if is_classifier(tree) else target
    return timed(lambda: tree.fit(rows, target)).score(rows, target)


def extract(timed, size):
    rows = inputs.points(size)
    forest = rf.IsolationForest(random_state=0).fit(rows)
    timed(lambda: rf.extract_rules(forest, rows, random_state=0))


def judge(timed, size, by=rf.RuleSet.is_anomaly):
    rules, rows = load(inputs.flow_rules(8000)).rules, inputs.flows(size, new=True)
    return timed(lambda: by(rules, rows))


def in_numpy(rules, rows):
    """The rules' verdicts on rows of finite numbers, a column at a time."""
    columns = dict(zip(rules.schema.names, rows.T, strict=True))

    def meet(conditions):
        tests = [(c.span[0] <= columns[c.feature]) & (columns[c.feature] <= c.span[1]) for c in conditions]
        return np.logical_and.reduce(tests) if tests else np.ones(len(rows), bool)

    return ~(meet(rules.envelope) & np.logical_or.reduce([meet(rule.conditions) for rule in rules.rules]))


def flag(timed, size, engine):
    """How many rows the default model's rules flag, when `engine` runs them."""
    rules, rows = load(inputs.model()).rules, pl.read_parquet(inputs.parquet(size))
    if engine == "Polars":
        return timed(partial(rows.select, rules.export("polars"))).to_series().sum()
    query = rules.export("sql", dialect=engine.lower())
    if engine == "DuckDB":
        import duckdb

        duckdb.execute("DROP TABLE IF EXISTS flows")
        duckdb.from_arrow(rows.to_arrow()).create("flows")
        return len(timed(lambda: duckdb.sql(query).pl()))
    rows.to_pandas().to_sql("flows", database := sqlite3.connect(":memory:"), index=False)
    return len(timed(lambda: database.execute(query).fetchall()))


def surges(timed, size):
    """Finds all the surges, which takes a search for each and one more."""
    from ringfence.triage.surges import find_surges

    model, rows = load(inputs.model()), pl.read_parquet(inputs.attacked(size)).drop("label")
    assert timed(lambda: find_surges(model.rules.schema, model.past, rows, rows.height, 0))


def pysubgroup(timed, size):
    """One beam search, of our width and depth, for subgroups in which new rows are many."""
    import pysubgroup as ps

    past, new = inputs.table(inputs.TRAINING + 1, attacked=0), pl.read_parquet(inputs.attacked(size))
    rows = pl.concat([past, new]).drop("label").with_columns(new=pl.int_range(pl.len()) >= past.height).to_pandas()

    def search():
        selectors = ps.create_selectors(rows, nbins=10, intervals_only=False, ignore=["new"])
        task = ps.SubgroupDiscoveryTask(rows, ps.BinaryTarget("new", True), selectors, ps.StandardQF(0.5), 6, depth=3)
        ps.BeamSearch(beam_width=6).execute(task)

    timed(search)


def check_payments(model):
    return call(rf.Model.check, lambda size: load(model(size)), lambda size: inputs.payments(size, quarter=1))


def scamp(values, window):
    """NaN where the neighbour is just a quarter of a window away: SCAMP allows that, and STUMPY and we do not."""
    import pyscamp

    distances, nearest = pyscamp.selfjoin(values, window)
    return np.where(abs(nearest - np.arange(len(nearest))) == window // 4, np.nan, distances)


def series(timed, size, window):
    values = np.load(inputs.wave(size))
    peaks = timed(lambda: rf.WindowDetector(window).find(values, top=3))["peak"].to_numpy()
    assert all((abs(peaks - start - 125) < 250).any() for start in inputs.faults(size)), f"a fault is not at {peaks}"


def scan_fleet(timed, hosts, period):
    rows = inputs.fleet(hosts, 2000, period)
    assert timed(lambda: rf.Fleet("host").scan(rows)).alarms >= hosts


def forecast_fleet(timed, hosts, period):
    """The peer forecasts each point by least squares on 24 lags, and does nothing else."""

    def errors(values):
        rows = sliding_window_view(values, 25)
        lags = np.column_stack([rows[:, :-1], np.ones(len(rows))])
        return abs(rows[:, -1] - lags @ np.linalg.lstsq(lags, rows[:, -1])[0])

    by_host = inputs.fleet(hosts, 2000, period)["value"].to_numpy().reshape(-1, hosts).T
    timed(lambda: [errors(values) for values in by_host])


def scan_metric(timed, size):
    rows = inputs.fleet(1, size, inputs.DAY).drop("host")
    assert timed(lambda: rf.WindowDetector().scan(rows)).alarms


def watch_fleet(timed, size, period):
    """The whole command, with its start and the loading of a model of 100 hosts and 14 days."""
    hosts = 100
    history = 14 * inputs.DAY
    rows = inputs.fleet(hosts, history + size // hosts, period)
    rf.Fleet("host").fit(rows[: history * hosts]).save("fleet.fence")
    lines = rows[history * hosts :].write_csv().encode()
    command = ["ringfence", "watch", "fleet.fence", "-"]
    alerts = timed(lambda: subprocess.run(command, input=lines, capture_output=True, check=True)).stdout
    assert alerts.count(b"\n") >= hosts


def nfstream(path):
    from nfstream import NFStreamer

    return NFStreamer(str(path), n_dissections=0, accounting_mode=1).to_pandas()


def rolling_counts(log):
    rows = log.with_columns(end=((pl.col("ts") + pl.col("duration")) * 1000).cast(pl.Int64)).sort("end")
    host, port = pl.col("id.resp_h"), pl.col("id.resp_p")
    for keys, counts in [
        ([], {"flows": pl.len(), "hosts": host.n_unique(), "unanswered": (pl.col("resp_pkts") == 0).sum()}),
        ([host], {"ports": port.n_unique()}),
        ([host, port], {"repeats": pl.len()}),
    ]:
        rows.rolling("end", period="60000i", group_by=["id.orig_h", *keys]).agg(**counts)


def alert(timed, size):
    """From writing a record to a running `watch` to reading its alert."""
    records = inputs.conn_log(size).with_columns(orig_pkts=10**7).write_ndjson().encode()
    command = ["ringfence", "watch", inputs.zeek_model(), "-"]
    with subprocess.Popen(command, 0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as watch:

        def answer():
            watch.stdin.write(records)
            assert watch.stdout.readline()

        answer()  # which waits for the start
        timed(answer)
        watch.communicate()
