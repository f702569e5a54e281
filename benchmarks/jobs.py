"""The library's jobs and their peers'.

A job takes `timed` and a size. It makes its inputs, hands the one call that counts to `timed`, and returns whatever is
to be compared with the other side. A peer is imported inside its job, so that it is in no other job's process.
"""

import sqlite3
import subprocess
from functools import cache

import inputs
import numpy as np
import polars as pl
from sklearn.base import is_classifier

import ringfence as rf
from ringfence.parallel import THREADS

SAMPLE = 5000  # results that are compared
SPHERE = {"nu": 0.02, "gamma": 1 / 30}
NETWORK = {"batch_size": 256, "epochs": 10, "patience": 10, "learning_rate": 1e-3, "scale": None, "random_state": 0}


def read(timed, size, reader=rf.read_table):
    path = inputs.csv(size)
    return timed(lambda: reader(path)).shape


def on_rows(timed, size, call, source=inputs.parquet):
    """`call` with the default model and a frame."""
    model, rows = rf.load(inputs.model()), pl.read_parquet(source(size))
    assert model.detector  # which is built on first use
    timed(lambda: call(model, rows))


def evaluate(model, rows):
    from ringfence.evaluation import Evaluation, Label

    return Evaluation.of(model, rows, Label.of("label", "normal")).measures()


def report(model, rows):
    rf.write_report(model, "out.html", rows)


def fit(timed, size, source=inputs.parquet, **options):
    rows = pl.read_parquet(source(size))
    timed(lambda: rf.fit(rows, random_state=0, **options))


def extract(timed, size):
    rows = inputs.points(size)
    forest = rf.IsolationForest(random_state=0).fit(rows)
    timed(lambda: rf.extract_rules(forest, rows, random_state=0))


def save(timed, size):
    model = rf.load(inputs.model(size))
    timed(lambda: model.save("out.fence"))


def load(timed, size):
    path = inputs.model(size)
    timed(lambda: rf.load(path).detector)


# Detectors. Each of these fits one to rows, and gives its scoring function.


def forest(rows):
    return rf.IsolationForest(random_state=0).fit(rows).anomaly_score


def coniferest(rows):
    from coniferest.isoforest import IsolationForest

    return IsolationForest(n_trees=100, n_subsamples=256, n_jobs=THREADS, random_seed=0).fit(rows).score_samples


def knn(rows):
    return rf.KNN(k=5, scale=None).fit(rows).anomaly_score


def faiss(rows):
    from faiss import IndexFlatL2

    index = IndexFlatL2(rows.shape[1])
    index.add(rows.astype(np.float32))
    return lambda new: np.sqrt(index.search(new.astype(np.float32), 5)[0][:, -1].clip(0))


def faiss_with_threshold(rows):
    """Our `fit` finds every row's neighbours, to set the threshold, and so does this."""
    score = faiss(rows)
    score(rows)
    return score


def svdd(rows):
    return rf.SVDD(**SPHERE, scale=None).fit(rows).anomaly_score


def ocsvm(rows):
    machine = rf.OneClassSVM(**SPHERE, scale=None).fit(rows)
    return lambda new: 2 * machine.anomaly_score(new)  # in SVDD's units


def libsvm(rows):
    from sklearn.svm import OneClassSVM

    machine = OneClassSVM(**SPHERE).fit(rows)
    return lambda new: -2 * machine.decision_function(new) / (SPHERE["nu"] * len(rows))  # in SVDD's units


def autoencoder(rows, kind="Autoencoder"):
    import jax

    jax.clear_caches()  # so that compiling counts
    detector = getattr(rf, kind)(hidden=(64, 32), **NETWORK).fit(rows)
    return lambda new: detector.anomaly_score(new) * detector.unit_**2


def vae(rows):
    return autoencoder(rows, "VAE")


def pyod(rows):
    from pyod.models.auto_encoder import AutoEncoder

    plain = {"batch_norm": False, "dropout_rate": 0, "preprocessing": False, "verbose": 0}
    detector = AutoEncoder(hidden_neuron_list=[64, 32], batch_size=256, epoch_num=10, lr=1e-3, **plain)
    detector.fit(rows[: len(rows) * 4 // 5])  # ours holds a fifth out for its threshold
    return lambda new: detector.decision_function(new) ** 2 / rows.shape[1]  # a mean squared error, as ours is


def fitting(timed, size, detector, source):
    rows = source(size)
    return timed(lambda: detector(rows))(source(SAMPLE, new=True))


@cache
def fitted(detector, source, size):
    return detector(source(size))


def scoring(timed, size, detector, source, training):
    score, rows = fitted(detector, source, training), source(size, new=True)
    return timed(lambda: score(rows))[:SAMPLE]


def forest_scoring(timed, size):
    """Times the default forest. The peer's scores are the textbook's, so those are returned."""
    scoring(timed, size, forest, inputs.flows, 50_000)
    textbook = rf.IsolationForest(scale=None, random_state=0).fit(inputs.flows(50_000))
    return textbook.anomaly_score(inputs.flows(size, new=True)[:SAMPLE])


def forest_growing(timed, size):
    rows, random = inputs.flows(size), np.random.default_rng(0)
    detector = rf.IsolationForest(random_state=0).fit(rows)
    timed(lambda: detector._fit(rows, rows[:0], random))


def isotree(timed, size):
    from isotree import IsolationForest

    rows = np.asfortranarray(inputs.flows(size))  # any other order, it would first copy
    settings = {"ntrees": 100, "sample_size": 256, "ndim": 1, "missing_action": "fail", "nthreads": THREADS}
    timed(lambda: IsolationForest(**settings).fit(rows))


def cart(timed, size, tree):
    rows = inputs.points(size).astype(np.float32)  # what the peer reads
    target = rows[:, :5].sum(axis=1) + np.random.default_rng(0).normal(size=size)
    target = target > 0 if is_classifier(tree) else target
    return timed(lambda: tree.fit(rows, target)).score(rows, target)


# Rules


def judge(timed, size, by=rf.RuleSet.is_anomaly):
    rules, rows = rf.load(inputs.flow_rules(8000)).rules, inputs.flows(size, new=True)
    return timed(lambda: by(rules, rows))


def in_numpy(rules, rows):
    """The rules' verdicts on rows of finite numbers, a column at a time."""
    columns = dict(zip(rules.schema.names, rows.T, strict=True))

    def meet(conditions):
        tests = [(c.span[0] <= columns[c.feature]) & (columns[c.feature] <= c.span[1]) for c in conditions]
        return np.logical_and.reduce(tests) if tests else np.ones(len(rows), bool)

    return ~(meet(rules.envelope) & np.logical_or.reduce([meet(rule.conditions) for rule in rules.rules]))


def export(timed, size):
    from ringfence.export import TARGETS

    model = rf.load(inputs.rules(size))
    timed(lambda: [model.export(target) for target in TARGETS])


def flag(timed, size, engine):
    """The default model's rules, run by `engine`. Each engine loads the rows, and gives a call that counts alerts."""
    return timed(engine(rf.load(inputs.model()).rules, pl.read_parquet(inputs.parquet(size))))


def by_is_anomaly(rules, rows):
    return lambda: rules.is_anomaly(rows).sum()


def by_check(rules, rows):
    return lambda: rules.check(rows)["anomaly"].sum()


def by_polars(rules, rows):
    expression = rules.export("polars")
    return lambda: rows.select(expression).to_series().sum()


def by_duckdb(rules, rows):
    import duckdb

    database, query = duckdb.connect(), rules.export("sql", dialect="duckdb")
    database.from_arrow(rows.to_arrow()).create("flows")
    return lambda: database.sql(query).pl().height


def by_sqlite(rules, rows):
    database, query = sqlite3.connect(":memory:"), rules.export("sql")
    rows.to_pandas().to_sql("flows", database, index=False)
    return lambda: len(database.execute(query).fetchall())


# Series


def profile(timed, size, join=rf.matrix_profile):
    walk = np.random.default_rng(0).normal(size=size).cumsum()
    return timed(lambda: join(walk, 256))


def scamp(values, window):
    """NaN where the neighbour is just a quarter of a window away: SCAMP allows that, and STUMPY and we do not."""
    import pyscamp

    distances, nearest = pyscamp.selfjoin(values, window)
    return np.where(abs(nearest - np.arange(len(nearest))) == window // 4, np.nan, distances)


def series(timed, size, window):
    values = np.load(inputs.wave(size))
    peaks = timed(lambda: rf.WindowDetector(window).find(values, top=3))["peak"].to_numpy()
    assert all((abs(peaks - start - 125) < 250).any() for start in inputs.faults(size)), f"a fault is not at {peaks}"


# Networks


def packets(timed, size, reader=rf.read_table):
    path = inputs.capture(size)
    return len(timed(lambda: reader(path)))


def nfstream(path):
    from nfstream import NFStreamer

    return NFStreamer(str(path), n_dissections=0, accounting_mode=1).to_pandas()


def source_counts(timed, size):
    from ringfence.network.meters import WINDOW_COLUMNS
    from ringfence.network.windows import SourceWindows

    log = inputs.conn_log(size)
    timed(lambda: SourceWindows(WINDOW_COLUMNS).add(log))


def rolling_counts(timed, size):
    log, host, port = inputs.conn_log(size), pl.col("id.resp_h"), pl.col("id.resp_p")

    def count():
        rows = log.with_columns(end=((pl.col("ts") + pl.col("duration")) * 1000).cast(pl.Int64)).sort("end")
        for keys, counts in [
            ([], {"flows": pl.len(), "hosts": host.n_unique(), "unanswered": (pl.col("resp_pkts") == 0).sum()}),
            ([host], {"ports": port.n_unique()}),
            ([host, port], {"repeats": pl.len()}),
        ]:
            rows.rolling("end", period="60000i", group_by=["id.orig_h", *keys]).agg(**counts)

    timed(count)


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
