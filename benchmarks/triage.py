"""Surges on public tables, and the incidents of real days. See docs/triage.md."""

import argparse
import logging

import numpy as np
import polars as pl
from harness import DATA

import ringfence as rf

FLOW_TABLES = "cicids2017", "nslkdd", "toniot-all"
SEEDS = range(3)


def split(name, seed):
    """Training rows, new rows and which of those are anomalies. Each seed deals the normal rows anew."""
    table, random = np.load(DATA / "suite/tables" / f"{name}.npz"), np.random.default_rng(seed)
    normal = random.permutation(np.r_[table["train"], table["test"][~table["y"]]])
    past, new = np.split(normal, [len(table["train"])])
    anomalies = random.permutation(table["test"][table["y"]])
    past, new = (pl.DataFrame(rows, orient="row") for rows in (past, np.r_[new, anomalies]))
    return past, new, np.arange(new.height) >= new.height - len(anomalies)


def in_surges(model, rows):
    surges = [each.signature for each in model.triage(rows).found.incidents if each.kind == "surge"]
    return np.any([np.zeros(rows.height, bool), *(surge.selects(rows) for surge in surges)], axis=0), len(surges)


def catch():
    print("| Table | Rules catch | Surges catch | At 5% attacks | With 1% in the baseline | Normal rows | Surges |")
    for name in FLOW_TABLES:
        figures = []
        for seed in SEEDS:
            past, new, is_attack = split(name, seed)
            model, normal = rf.fit(past), int((~is_attack).sum())
            found, count = in_surges(model, new)
            thin, _ = in_surges(model, new.head(normal + normal // 20))
            planted = past.height // 100
            dirty = rf.fit(pl.concat([past, new.tail(planted)]).sample(fraction=1, shuffle=True, seed=seed))
            despite, _ = in_surges(dirty, new[:-planted])
            flagged = model.rules.is_anomaly(new)
            shares = flagged[normal:], found[normal:], thin[normal:], despite[normal:], found[:normal]
            figures.append([*(share.mean() for share in shares), count])
        *caught, wrong, count = np.mean(figures, axis=0)
        print(f"| {name} | {' | '.join(f'{share:.0%}' for share in caught)} | {wrong:.1%} | {count:.1f} |", flush=True)


def days():
    for case in "luflow", "laptop", "server", "cards", "shop":
        folder = DATA / "field" / case
        model = rf.fit(folder / "train")
        for later in sorted(folder.glob("[al]*")):
            for period in [later] if case == "server" else sorted(later.iterdir()):
                triage, alerts = model.triage(period), rf.check_files(model, period).flagged
                print(f"{period.relative_to(folder.parent)}: {alerts:,} alerts, {triage.incidents.height} incidents")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    jobs = {job.__name__: job for job in (catch, days)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    jobs[parser.parse_args().job]()
