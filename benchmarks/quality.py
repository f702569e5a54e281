"""How well things detect, on public data: `python benchmarks/quality.py [NAME]...`, with the names of the functions."""

import json
import logging
import sys

import numpy as np
import polars as pl
from harness import DATA
from sklearn.metrics import roc_auc_score

import ringfence as rf
from ringfence.detectors import default_detector
from ringfence.export import assess

FIGURES = "false alarms {:.3f}  caught {:.3f}  by the detector {:.3f}  rules {:.0f}  conditions {:.0f}"
FLOWS = {
    "Five captures": [
        DATA / "pcap" / name for name in ("1kxun.pcap", "alexa-app.pcapng", "skype.pcap", "iphone.pcap", "android.pcap")
    ],
    "Zeek, slips_mixed": DATA / "flows/zeek/slips_mixed_conn.json.log",
    "Zeek, zat_conn": DATA / "flows/zeek/zat_conn.log",
}


def detectors():
    """Each detector's mean ROC-AUC, detection rate and false alarms over the fixed splits, at a rate of 1%."""
    tables = [dict(np.load(path)) for path in sorted((DATA / "suite/tables").glob("*.npz"))]
    for name, make in {"default": default_detector, "knn": rf.KNN, "forest": rf.IsolationForest}.items():
        results = []
        for table in tables:
            detector, y = make(random_state=0).fit(table["train"]), table["y"]
            scores = detector.anomaly_score(table["test"])
            flagged = scores > detector.threshold_
            results.append((roc_auc_score(y, scores), flagged[y].mean(), flagged[~y].mean()))
        print("{}: ROC-AUC {:.3f}, caught {:.1%}, false alarms {:.2%}".format(name, *np.mean(results, axis=0)))


def dirty_splits():
    """Five splits of CIC-IDS2017: clean training rows, the same with 1% of attacks, new attacks and new benign rows."""
    table = rf.read_table(DATA / "flows/cicids2017/all_days_stratified_12k.csv")
    for seed in range(5):
        rows = table[np.random.default_rng(seed).permutation(len(table))]
        benign, attacks = (rows.filter((rows["Label"] == "BENIGN") == side).drop("Label") for side in (True, False))
        clean = benign[:6700]
        yield clean, clean.vstack(attacks[:67]).sample(fraction=1, shuffle=True, seed=seed), attacks[67:], benign[6700:]


def dirty():
    """What the default rules catch after a clean fit, a dirty one, and a dirty one that sets nothing aside."""
    results = []
    for clean, mixed, attacks, benign in dirty_splits():
        models = rf.fit(clean), rf.fit(mixed), rf.fit(mixed, set_aside=False)
        results.append([[model.rules.is_anomaly(new).mean() for new in (attacks, benign)] for model in models])
    for name, rates in zip(("clean", "dirty", "dirty, none set aside"), np.mean(results, axis=0), strict=True):
        print("{}: caught {:.1%}, false alarms {:.2%}".format(name, *rates))


def later():
    """Fitted on a real period: the false alarms that `fit` prints, and the share flagged in the periods after it."""
    for folder in sorted(DATA.glob("field/*/later")):
        periods = [rf.read_table(path) for path in sorted(folder.iterdir())]
        results = []
        for seed in range(3):
            model = rf.fit(folder.parent / "train", random_state=seed)
            flagged = np.mean([model.rules.is_anomaly(model.prepare(rows)).mean() for rows in periods])
            results.append((model.summary.held_out.false_alarm_rate, flagged))
        print("{}: printed {:.2%}, later {:.2%}".format(folder.parent.name, *np.mean(results, axis=0)), flush=True)


def attacked():
    """Fitted on two benign days of LUFlow: the share of a later day's malicious flows that the rules flag."""
    folder = DATA / "field/luflow"
    day = rf.read_table(folder / "attacked")
    models = (rf.fit(folder / "train", random_state=seed) for seed in range(3))
    caught = [model.check(day)["anomaly"].filter(day["label"] == "malicious").mean() for model in models]
    print(f"luflow: caught {np.mean(caught):.1%}")


def contamination():
    """What the default detector alone catches on the same splits, without and with `contamination`."""
    results = []
    for clean, mixed, attacks, benign in dirty_splits():
        settings = (clean, 0), (mixed, 0), (mixed, 0.02)
        fitted = [default_detector(contamination=share, random_state=0).fit(train) for train, share in settings]
        results.append([[d.is_anomaly(new).mean() for new in (attacks, benign)] for d in fitted])
    for name, rates in zip(("clean", "dirty", "dirty, contamination 0.02"), np.mean(results, axis=0), strict=True):
        print("{}: caught {:.1%}, false alarms {:.2%}".format(name, *rates))


def alerts():
    """At 1% false alarms, on each of the public tables. One seed alone can be points off, so it takes five."""
    results = []
    for path in sorted((DATA / "suite/tables").glob("*.npz")):
        table = dict(np.load(path))
        results.append(np.mean([alerts_in(table, seed) for seed in range(5)], axis=0))
        print(f"{path.stem:12}", FIGURES.format(*results[-1]), flush=True)
    print(f"{'mean':12}", FIGURES.format(*np.mean(results, axis=0)))


def alerts_in(table, seed):
    """The `FIGURES` of one fit."""
    model = rf.fit(table["train"], random_state=seed)
    is_anomalous = table["y"]
    by_rules = model.rules.is_anomaly(table["test"])
    by_detector = model.detector.is_anomaly(table["test"])
    shares = by_rules[~is_anomalous].mean(), by_rules[is_anomalous].mean(), by_detector[is_anomalous].mean()
    return *shares, len(model.rules), model.rules.n_conditions


def reasons():
    """A normal row gets one value from another row. How often the reason names that column, if the row is flagged."""
    results = []
    for path in sorted((DATA / "suite/tables").glob("*.npz")):
        table = np.load(path)
        train, random = table["train"], np.random.default_rng(1)
        rules = rf.fit(train, random_state=1).rules
        normal = table["test"][~table["y"] & ~rules.is_anomaly(table["test"])]
        rows, changed = random.choice(normal, 3000), random.integers(train.shape[1], size=3000)
        rows[np.arange(3000), changed] = train[random.integers(len(train), size=3000), changed]
        said = [
            (rules.schema.names[at], why) for at, why in zip(changed, rules.check(rows)["reason"], strict=True) if why
        ]
        if said:
            results.append(
                np.mean([(f"{name} is " in why, why.startswith(f"{name} is ")) for name, why in said], axis=0)
            )
    print("in the cause {:.1%}, first {:.1%}".format(*np.mean(results, axis=0)))


def severities():
    """On real later periods: the share of rows that reach each severity, and the largest tie among the alerts."""
    for folder in sorted([*DATA.glob("field/*/later"), DATA / "field/server/attacked"]):
        severity = rf.fit(folder.parent / "train").check(rf.read_table(folder))["severity"]
        shares = (f"{level}: {(severity >= level).mean():.3%}" for level in (3, 4, 5))
        alerts = severity.filter(severity > 0)
        print(folder.parent.name, *shares, f"largest tie {alerts.unique_counts().max() / len(alerts):.1%}", sep="  ")


def floods():
    """Fitted on the benign rows among a random 70% of CIC-IDS2017: the DoS and DDoS rows among the rest."""
    table = rf.read_table(DATA / "flows/cicids2017/all_days_stratified_12k.csv")
    for seed in range(5):
        training = np.random.default_rng(seed).random(len(table)) < 0.7
        model, rest = (
            rf.fit(table.filter(training), label="Label", normal="BENIGN", random_state=0),
            table.filter(~training),
        )
        said, flagged = model.rules.is_anomaly(rest), model.detector.is_anomaly(rest)
        benign, flood = (rest["Label"].str.contains(kind).to_numpy() for kind in ("BENIGN", "DoS"))
        shares = said[benign].mean(), said[flood].mean(), flagged[flood].mean()
        print(f"split {seed:<6}", FIGURES.format(*shares, len(model.rules), model.rules.n_conditions), flush=True)


def filters():
    """Fit on two thirds of the flows, five times over, and measure on the rest."""
    for title, source in FLOWS.items():
        flows = rf.read_table(source)
        for target in ("nftables", "snort"):
            counts = []
            for seed in range(5):
                shuffled, split = flows.sample(fraction=1, shuffle=True, seed=seed), len(flows) * 2 // 3
                rules = rf.fit(shuffled[:split], target=target, random_state=seed).rules
                figures = assess(rules, shuffled[split:])[target]
                counts.append([figures[sample] for sample in ("normal", "inflated", "unanswered")])
            shares = (f"{cut / rows:.1%} ({flagged / rows:.1%})" for rows, flagged, cut in np.sum(counts, axis=0))
            print(f"| {title} | {len(flows)} | {target} | {' | '.join(shares)} |", flush=True)


def ucr():
    """The archive's rule: the highest point is within the anomaly's own length of it, or within 100 points."""
    hits = []
    for path in sorted((DATA / "suite" / "series").glob("*.npz")):
        data = np.load(path)
        peak = rf.WindowDetector().fit(data["train"]).anomaly_score(data["test"]).argmax()
        first, last = data["span"]
        hits.append(first - max(last - first, 100) <= peak <= last + max(last - first, 100))
    print(f"first guess right on {sum(hits)} of {len(hits)}")


def metrics(slack=10):
    """Service metrics, fitted on their first half. A span finds each incident within `slack` points of its peak."""
    found = false = incidents = 0
    for path in sorted((DATA / "field" / "metrics").glob("*.npz")):
        data = np.load(path)
        size = len(data["train"])
        seconds = data["start"] + data["step"] * np.arange(-size, len(data["test"]))
        values = np.append(data["train"], data["test"]).astype(float)
        table = pl.DataFrame({"time": (seconds * 1000).astype("datetime64[ms]"), "value": values})
        peaks = rf.WindowDetector().fit(table[:size]).find(table[size:])["peak"].to_numpy()[:, None]
        starts, ends = np.flatnonzero(np.diff(np.r_[0, data["label"], 0])).reshape(-1, 2).T
        is_near = (starts - slack <= peaks) & (peaks < ends + slack)
        found += is_near.any(axis=0).sum()
        false += (~is_near.any(axis=1)).sum()
        incidents += len(starts)
    print(f"{found} of {incidents} found, {false} other spans, F1 {2 * found / (found + false + incidents):.2f}")


def nab():
    """Each series is compared with itself. A span counts by its peak, and each labelled window counts once."""
    folder = DATA / "series" / "nab"
    print("| Series | Labelled windows | Found in as many top spans | Found by alarms | Other alarms |")
    for name, windows in json.loads((folder / "combined_windows.json").read_text()).items():
        if (folder / name).exists():
            spans = rf.WindowDetector().find(rf.read_table(folder / name), top=50)
            inside = [next((a for a, b in windows if a[:19] <= peak <= b[:19]), None) for peak in spans["peak_time"]]
            alarms = inside[: spans["anomaly"].sum()]
            found = (len(set(some) - {None}) for some in (inside[: len(windows)], alarms))
            print("", name.split("/")[1], len(windows), *found, alarms.count(None), "", sep=" | ")


def skab():
    """SKAB's own protocol: the first 400 rows of each file are the training series."""
    print("| File | ROC-AUC | Top span peaks in the fault | Its channel |")
    for path in sorted((DATA / "series" / "skab").glob("valve*.csv")):
        table = rf.read_table(path)
        scan, labels = rf.WindowDetector().fit(table[:400]).scan(table[400:], top=1), table["anomaly"][400:]
        span, area = scan.spans.row(0, named=True), roc_auc_score(labels, scan.scores)
        print(f"| {path.name} | {area:.2f} | {bool(labels[span['peak']])} | {span['channel']} |")


def clean(count=20, size=2000):
    """Simulated clean series: how many yield a span, against a training series and compared with themselves."""
    kinds = {
        "wave and noise": lambda rng: np.sin(np.arange(size) / 8 + rng.uniform(0, 7)) + rng.normal(0, 0.1, size),
        "wave alone": lambda rng: np.sin(np.arange(size) * 2 * np.pi / 50 + rng.uniform(0, 7)),
        "Gaussian noise": lambda rng: rng.normal(size=size),
        "counts": lambda rng: rng.poisson(3, size),
        "slow noise": lambda rng: np.convolve(rng.normal(size=size + 99), 0.95 ** np.arange(100), "valid"),
        "heavy-tailed noise": lambda rng: rng.standard_t(3, size),
        "wave and heavy-tailed noise": lambda rng: np.sin(np.arange(size) / 8) + 0.1 * rng.standard_t(3, size),
        "sparse counts": lambda rng: rng.poisson(0.02, size),
        "lognormal": lambda rng: rng.lognormal(size=size),
        "random walk": lambda rng: rng.normal(size=size).cumsum(),
        "filling disk": lambda rng: 40 + np.arange(size) / 600 + rng.normal(0, 0.02, size),
        "counter": lambda rng: rng.poisson(50, size).cumsum(),
    }
    for name, draw in kinds.items():
        pairs = [(draw(rng), draw(rng)) for rng in map(np.random.default_rng, range(100, 100 + count))]
        trained = sum(rf.WindowDetector().fit(normal).is_anomaly(new).any() for normal, new in pairs)
        alone = sum(rf.WindowDetector().is_anomaly(new).any() for _, new in pairs)
        print(f"| {name} | {trained} of {count} | {alone} of {count} |")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    jobs = {
        job.__name__: job
        for job in (
            detectors,
            dirty,
            later,
            attacked,
            contamination,
            alerts,
            reasons,
            severities,
            floods,
            filters,
            ucr,
            metrics,
            nab,
            skab,
            clean,
        )
    }
    for name in sys.argv[1:] or jobs:
        jobs[name]()
