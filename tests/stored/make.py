"""Write a set of stored files with the Ringfence that is installed: `python -m tests.stored.make`.

A set stands for the files that users keep, so it is written once, by the release that brings its format. It lies in
a folder named for that format, and this script refuses to touch a folder that exists.
"""

import json
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path
from unittest import mock

import numpy as np
import polars as pl

import ringfence as rf
from ringfence.detectors import DETECTORS
from ringfence.simulation import simulate_flows
from tests.stored.results import HERE, results

METER_NAMES = {  # as `ringfence flows` names them
    "packets_in": "orig_packets",
    "packets_out": "reply_packets",
    "bytes_in": "orig_bytes",
    "bytes_out": "reply_bytes",
}
BACKUP_PORT = 873
LABELS = {"label": "label", "normal": "normal"}


def flows(count, seed):
    return simulate_flows(count, each_attack=2, seed=seed).rename(METER_NAMES)


def timed(rows):
    """The flows with times and few sources, so that per-source counts can be made and do vary."""
    place = pl.int_range(pl.len())
    return rows.with_columns(
        timestamp=1.7e9 + 1.5 * place,
        src_ip=pl.format("198.51.100.{}", place % 7),
        dst_ip=pl.lit("192.0.2.7"),
    )


def backups(count, seed):
    web = flows(10 * count, seed).filter(dst_port=443, label="normal").head(count)
    return web.with_columns(pl.col("reply_bytes") + 5_000_000, dst_port=pl.lit(BACKUP_PORT, pl.Int64))


def new_flows():
    """The rows to judge: normal flows, attacks, backups, and at the end a burst of normal flows from one source."""
    rows = timed(pl.concat([flows(20, seed=1), backups(2, seed=2)]))
    burst = timed(simulate_flows(20, seed=3).rename(METER_NAMES))
    return pl.concat([rows, burst.with_columns(timestamp=rows["timestamp"].max(), src_ip=pl.lit("198.51.100.200"))])


def sensors(length, spike=0.0):
    """Two channels, a minute apart."""
    steps = np.arange(length)
    noise = 0.05 * np.sin(steps**2)
    return pl.DataFrame(
        {
            "time": np.datetime64("2024-01-01", "ms") + steps.astype("timedelta64[m]"),
            "pressure": (np.sin(steps * np.pi / 10) + noise + spike * (steps == length // 2)).round(4),
            "flow": (np.cos(steps * np.pi / 16) - noise).round(4),
        }
    )


def table_models():
    training = flows(150, seed=0)
    models = {name: rf.fit(training, detector=name, max_rules=4, **LABELS) for name in DETECTORS if name != "forest"}
    small_forest = rf.IsolationForest(n_estimators=10)
    models["forest"] = rf.fit(training, detector=small_forest, target="nftables", **LABELS)  # with a firewall's figures
    models["default"] = rf.fit(training, **LABELS)
    models["rules_only"] = models["default"].rules_only()
    models["like"] = rf.fit(training, label="label", like="normal")
    models["contaminated"] = rf.fit(training.drop("label"), contamination=0.05)
    models["source_counts"] = rf.fit(timed(training), **LABELS)
    with_backups = pl.concat([flows(50_000, seed=0), backups(9, seed=4)]).sample(fraction=1, shuffle=True, seed=0)
    with mock.patch(
        "ringfence.fitting.drawing.SAMPLE_ROWS", (300, 300)
    ):  # a small sample misses them, and keeps the file small
        models["rare_services"] = rf.fit(with_backups, **LABELS)
    return models


def series_models():
    training = sensors(600)
    small_forest = rf.IsolationForest(n_estimators=10, random_state=0)
    return {
        "series": rf.WindowDetector().fit(training),
        "series_one_window": rf.WindowDetector(20, distance="znorm").fit(training),
        "series_forest": rf.WindowDetector(10, detector=small_forest).fit(training),
    }


def format_folder():
    """The folder for the format that this Ringfence writes."""
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "model.fence")
        rf.WindowDetector(2).fit("abcabcabc").save(path)
        with zipfile.ZipFile(path) as archive:
            return HERE / f"format_{json.loads(archive.read('model.json'))['version']}"


def write_set(folder):
    new_flows().write_csv(folder / "simulated_flows.csv")
    sensors(120, spike=3).write_csv(folder / "simulated_series.csv")
    models = table_models() | series_models()
    for name, model in models.items():
        model.save(folder / f"{name}.fence")
    (folder / "rules.json").write_text(models["default"].rules.to_json())

    paths = [*sorted(folder.glob("*.fence")), folder / "rules.json"]
    lines = ",\n".join(f"{json.dumps(path.name)}: {json.dumps(results(path))}" for path in paths)
    (folder / "expected.json").write_text(f"{{\n{lines}\n}}\n")


def main():
    folder = format_folder()
    if folder.exists():
        sys.exit(f"{folder} holds released files, which are never written again.")
    with tempfile.TemporaryDirectory() as scratch:  # so that a failure leaves no half of a set
        draft = Path(scratch, folder.name)
        draft.mkdir()
        write_set(draft)
        shutil.move(draft, folder)


if __name__ == "__main__":
    main()
