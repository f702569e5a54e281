"""What the speed benchmarks work on. All of it is simulated, except `flows`."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from harness import DATA

import ringfence as rf
from ringfence.simulation import ATTACKS, simulate_flows

KEPT = Path(tempfile.gettempdir(), "ringfence-inputs")  # from run to run
SCRATCH = KEPT / "scratch"  # for one run: outputs, and models, which depend on the code
TRAINING = 20_000  # rows: as many as the default detector keeps
BLOCK = 1_000_000  # a larger table repeats this many rows
DAY = 288  # points of a series
FILES = {}


def file(suffix, folder=KEPT):
    """Turn a function that writes a file of some size into one that gives its path, and writes it only once.

    Another process does the writing, so that no job finds memory left over from it.
    """

    def register(write):
        def path_of(size=TRAINING):
            path = folder / f"{write.__name__}-{size}{suffix}"
            if not path.exists():
                partial = path.with_name(f"partial-{path.name}")
                subprocess.run([sys.executable, __file__, write.__name__, partial, str(size)], check=True)
                for written in folder.glob(f"{partial.name}*"):  # A model has its baseline beside it.
                    written.rename(folder / written.name.removeprefix("partial-"))
            return path

        path_of.write, FILES[write.__name__] = write, path_of
        return path_of

    return register


def table(size, features=30, attacked=0.01):
    """Labelled flows, widened with noisy multiples of their counts."""
    each = int(size * attacked / len(ATTACKS))
    rows = simulate_flows(size - each * len(ATTACKS), each, seed=size).drop("src_ip", "src_port")
    random, counts = np.random.default_rng(size), rows.columns[2:-1]
    noisy = (rows[counts[n % len(counts)]] * random.lognormal(0, 0.2, size) for n in range(features + 1 - rows.width))
    return rows.with_columns(column.round(3).alias(f"measure_{n}") for n, column in enumerate(noisy))


@file(".parquet")
def parquet(path, size):
    (pl.scan_parquet([parquet(BLOCK)] * (size // BLOCK)) if size > BLOCK else table(size).lazy()).sink_parquet(path)


@file(".csv")
def csv(path, size):
    if size <= BLOCK:
        pl.scan_parquet(parquet(size)).sink_csv(path)
        return
    header, lines = csv(BLOCK).read_bytes().split(b"\n", 1)
    with path.open("wb") as output:
        output.writelines([header, b"\n", *[lines] * (size // BLOCK)])


@file(".parquet")
def wide(path, size):
    table(size, features=40, attacked=0).drop("label").write_parquet(path)


@file(".parquet")
def attacked(path, size):
    table(size, attacked=0.4).write_parquet(path)


@file(".fence", SCRATCH)
def model(path, size):
    rows = table(size + 1, attacked=0)  # another size is another seed, so no row that is checked was learned
    rf.fit(rows, label="label", normal="normal", random_state=0).save(path)


def payments(size, quarter):
    """A card has ten payments a quarter, around its own usual amount."""
    random, cards = np.random.default_rng(quarter + 1), size // 10
    usual = np.random.default_rng(0).normal(4, 1, cards)
    card, merchant = random.integers(cards, size=size), random.integers(300, size=size)
    seconds = 1_700_000_000 + np.sort(random.integers(90 * 86_400, size=size)) + quarter * 90 * 86_400
    return pl.select(
        posted=pl.from_epoch(pl.Series(seconds), "s"),
        card_id=pl.format("C{}", pl.Series(card)),
        merchant=pl.format("M{}", pl.Series(merchant)),
        category=pl.format("K{}", pl.Series(merchant % 9)),
        quantity=pl.Series(random.integers(1, 9, size)),
        amount=pl.Series(random.lognormal(usual[card], 0.5).round(2)),
    )


@file(".csv")
def past_payments(path, size):
    payments(size, quarter=0).write_csv(path)


@file(".csv")
def later_payments(path, size):
    payments(size, quarter=1).write_csv(path)


@file(".fence", SCRATCH)
def payment_rules(path, size):
    rf.fit(past_payments(size)).save(path)


@file(".fence", SCRATCH)
def card_rules(path, size):
    rf.fit(past_payments(size), entity="card_id").save(path)


@file(".csv")
def half_labelled(path, size):
    """Half of the attacks are labelled, and no other row is."""
    rows = pl.read_parquet(attacked(size))
    is_known = (pl.col("label") != "normal") & (pl.int_range(pl.len()) % 2 == 0)
    rows.with_columns(label=pl.when(is_known).then(pl.lit("attack"))).write_csv(path)


@file(".json", SCRATCH)
def incidents(path, size):
    subprocess.run(["ringfence", "triage", model(), attacked(size), "-o", path], check=True, capture_output=True)


@file(".json", SCRATCH)
def flow_rules(path, size):
    path.write_text(rf.fit(flows(size, normal_only=True), random_state=0).rules.to_json())


@file(".json")
def rules(path, size):
    """That many rules that a firewall can enforce: one for each port, with limits of its own."""
    counts = ["orig_pkts", "orig_ip_bytes", "resp_pkts", "resp_ip_bytes"]
    kinds = {"proto": "category", "id.resp_p": "code"} | dict.fromkeys(counts, "whole")

    def conditions(port):
        limits = [{"feature": name, "max": 100 + port} for name in counts]
        return [{"feature": "proto", "in": ["tcp"]}, {"feature": "id.resp_p", "in": [port]}, *limits]

    features = [{"name": name, "kind": kind} for name, kind in kinds.items()]
    each = [{"conditions": conditions(1000 + n)} for n in range(size)]
    path.write_text(json.dumps({"features": features, "envelope": [], "rules": each}))


def conn_log(size, seed=0):
    """Zeek's columns, at 2,000 flows a second and up to 5 s out of order. 5,000 clients each use 20 servers."""
    rows, random = simulate_flows(size, seed=seed), np.random.default_rng(seed)
    client = pl.lit(random.integers(5_000, size=size))
    server = (client * 7919 + pl.lit(random.integers(20, size=size)) * 104_729) % 50_000
    return rows.select(
        (1.7e9 + pl.int_range(size) / 2000 - pl.lit(random.uniform(0, 5, size)) - pl.col("duration")).alias("ts"),
        pl.format("C{}", pl.int_range(size).hash()).alias("uid"),
        pl.format("10.0.{}.{}", client // 256, client % 256).alias("id.orig_h"),
        pl.col("src_port").alias("id.orig_p"),
        pl.format("198.18.{}.{}", server // 256, server % 256).alias("id.resp_h"),
        pl.col("dst_port").alias("id.resp_p"),
        proto="protocol",
        duration="duration",
        orig_bytes=pl.col("bytes_in") - 40 * pl.col("packets_in"),
        resp_bytes=pl.col("bytes_out") - 40 * pl.col("packets_out"),
        conn_state=pl.lit("SF"),
        missed_bytes=0,
        history=pl.when(protocol="tcp").then(pl.lit("ShADadFf")).otherwise(pl.lit("Dd")),
        orig_pkts="packets_in",
        orig_ip_bytes="bytes_in",
        resp_pkts="packets_out",
        resp_ip_bytes="bytes_out",
    ).with_columns(pl.col("ts").round(6))


@file(".log")
def zeek_tsv(path, size):
    path.write_text("#separator \\x09\n#fields\t" + conn_log(size).write_csv(separator="\t"))


@file(".jsonl")
def zeek_json(path, size):
    conn_log(size).write_ndjson(path)


@file(".fence", SCRATCH)
def zeek_model(path, _):
    """Learned from 100 s of the log, so that the per-source counts have filled their minute."""
    rf.fit(conn_log(200_000, seed=1), random_state=0).save(path)


@file(".pcap")
def capture(path, size):
    """UDP packets: 20 a flow, 50 flows at a time."""
    import dpkt

    datagrams = (dpkt.udp.UDP(sport=2000 + n, dport=443, ulen=108, data=bytes(100)) for n in range(size // 20))
    packets = [bytes(dpkt.ip.IP(src=b"\n\0\0\1", dst=b"\n\0\0\2", p=17, data=datagram)) for datagram in datagrams]
    with path.open("wb") as output:
        timed = ((1.7e9 + n / 1000, packets[n // 1000 * 50 + n % 50]) for n in range(size))
        dpkt.pcap.Writer(output, linktype=101).writepkts(timed)


def faults(size):
    """Where the three faults of a `wave` start. Each is one period long."""
    return [round(size * share) for share in (0.2, 0.555555, 0.9001)]


@file(".npy")
def wave(path, size):
    """A noisy wave, with one damped, one noisy and one reversed stretch."""
    random, phase = np.random.default_rng(0), np.arange(size) * 2 * np.pi / 250.3
    values = np.sin(phase) + 0.4 * np.sin(3 * phase + 1) + random.normal(0, 0.1, size)
    damped, noisy, turned = (values[start : start + 250] for start in faults(size))
    damped *= 0.4
    noisy += random.normal(0, 0.4, 250)
    turned[:] = turned[::-1].copy()
    np.save(path, values)


def fleet(hosts, size, period):
    """Noisy waves in time order, each with a spike near its end. A `period` of a day brings in the calendar."""
    phase = np.arange(size)[:, None] * 2 * np.pi / period
    values = 5 + np.sin(phase) + 0.4 * np.sin(3 * phase) + np.random.default_rng(0).normal(0, 0.1, (size, hosts))
    values[-100] += 5
    times = np.repeat(np.datetime64("2024-01-01", "ms") + np.timedelta64(5, "m") * np.arange(size), hosts)
    return pl.DataFrame({"time": times, "host": np.tile(np.arange(hosts), size), "value": values.ravel()})


# Arrays of 30 columns. With `new`, each gives other rows than those to train on.


def noise(size, new=False):
    return np.random.default_rng(int(new)).normal(size=(size, 30))


def points(size, new=False):
    """The standardised logarithms of 30 measures of simulated flows."""
    rows = np.log1p(table(size + new, features=32, attacked=0).drop("protocol", "dst_port", "label").to_numpy())
    return np.ascontiguousarray((rows - rows.mean(axis=0)) / rows.std(axis=0))[:size]


def flows(size, new=False, normal_only=False):
    """30 features of TON-IoT's flows (Moustafa, UNSW Canberra). Beyond the 58,613 that there are, rows repeat."""
    labelled = pl.read_parquet(DATA / "flows/toniot/all.parquet").filter(pl.col("label") == 0 if normal_only else True)
    rows = labelled[:, "count":"service_port"].to_numpy(order="c").astype(float)
    order = np.random.default_rng(0).permutation(len(rows))
    return rows[np.resize(order[::-1] if new else order, size)]


def blurred_flows(size, new=False):
    """`flows`, standardised, and with a little noise: equal rows would flatter our neighbour search."""
    every = flows(58_613)
    return (flows(size, new) - every.mean(axis=0)) / every.std(axis=0) + noise(size, new) * 1e-3


if __name__ == "__main__":
    FILES[sys.argv[1]].write(Path(sys.argv[2]), int(sys.argv[3]))
