"""Rebuild the public samples of docs/data.md from the publishers' files, which you have downloaded and unpacked.

A file is found by its name, at any depth in DOWNLOADS. Files that DATA already has are left as they are.
"""

import argparse
import gzip
import io
import sys
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl
from german_codes import GERMAN

import ringfence as rf
from ringfence._support.files import atomic_write

# A recipe gives the place in DATA and the content of each file that it makes.
type Files = Iterator[tuple[str, bytes]]

SEED = 0

# Files that are used as published: where each goes, and the end of its path among the downloads.
COPIES = {
    "zeek": {
        "flows/zeek/zat_conn.log": "zat*/data/conn.log",
        "flows/zeek/zat_conn.json.log": "zat*/data/json/conn.log",
        "flows/zeek/slips_mixed_conn.json.log": "test9-mixed-zeek-dir/conn.log",
        "flows/zeek/slips_vertical_portscan_conn.json.log": "port-scans/vertical/conn.log",
    },
    "pcap": {
        f"pcap/{name}": name
        for name in ("1kxun.pcap", "alexa-app.pcapng", "android.pcap", "iphone.pcap", "skype.pcap", "synscan.pcap")
    },
    "luflow": {
        f"field/luflow/{part}/2020.12.{day}.zip": f"2020.12.{day}.zip"
        for part, days in {"train": (22, 23), "later": (24, 29, 31), "attacked": (28,)}.items()
        for day in days
    },
    "discords": {
        f"series/discords/{name}.txt": f"{name}.txt"
        for name in ("power_data", "TEK14", "TEK16", "TEK17", "chfdb_chf01_275", "mitdb__100_180", "nprs44")
    },
    "skab": {
        "series/skab/anomaly-free.csv": "anomaly-free.csv",
        **{f"series/skab/valve1_{number}.csv": f"valve1/{number}.csv" for number in range(4)},
    },
}

ADBENCH = """annthyroid breastw campaign cardio donors http landsat magic.gamma mnist musk pendigits pima
shuttle spambase vowels wilt"""
# The numbers with which the names of the archive's files begin.
UCR = """109 112 114 116 118 120 126 128 130 132 134 136 138 140 142 144 145 147 149 151 153 155 157 159 161 164
166 167 169 171 173 175 177 179 183 192 195 207 229 249"""
AIOPS = "05f10d3a 42d6616d 54350a12 6d1114ae 8723f0fb ab216663 c69a50cf ffb82d38"
WSD = "13 23 36 49 61 68 74 80 93 104 110 117 123 136 142 149 155 161 168 174 180 187 193 205"
MOST_POINTS = 20_000  # in each half of a metric

# A table of the suite trains on this share of its normal rows. Each of its three groups of rows has a limit.
TRAINING_SHARE = 0.6
MOST_TRAINING, MOST_NORMAL, MOST_ANOMALOUS = 4000, 6000, 2000
# The paper of Li et al. keeps the normal flows of this host alone.
TON_IOT_HOST = "3.122.49.24"


class Downloads:
    """The files in a folder, at any depth."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @cached_property
    def paths(self) -> list[Path]:
        return sorted(path for path in self.folder.rglob("*") if path.is_file())

    def all(self, pattern: str) -> list[Path]:
        """The files whose paths end in `pattern`, in any letter case. There is at least one."""
        found = [path for path in self.paths if path.match(pattern, case_sensitive=False)]
        if not found:
            raise FileNotFoundError(pattern)
        return found

    def one(self, pattern: str) -> Path:
        first, *others = self.all(pattern)
        if any(other.read_bytes() != first.read_bytes() for other in others):
            raise rf.InputError(f"Different files match {pattern}, such as {first} and {others[0]}. Keep one.")
        return first


def npz(**arrays: object) -> bytes:
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)
    return buffer.getvalue()


def split(name: str, rows: np.ndarray, is_anomalous: np.ndarray, columns: list[str]) -> tuple[str, bytes]:
    """A table of the suite: normal rows to train on, and a shuffled mix to test on."""
    random = np.random.default_rng(SEED)
    is_finite = np.isfinite(rows).all(axis=1)
    normal = random.permutation(np.flatnonzero(is_finite & ~is_anomalous))
    anomalous = random.permutation(np.flatnonzero(is_finite & is_anomalous))
    cut = min(int(TRAINING_SHARE * len(normal)), MOST_TRAINING)
    test = random.permutation(np.concatenate([normal[cut:][:MOST_NORMAL], anomalous[:MOST_ANOMALOUS]]))
    content = npz(train=rows[normal[:cut]], test=rows[test], y=is_anomalous[test], columns=columns)
    return f"suite/tables/{name}.npz", content


def split_frame(name: str, features: pl.DataFrame, is_anomalous: pl.Series) -> tuple[str, bytes]:
    return split(name, features.to_numpy().astype(float), is_anomalous.to_numpy(), features.columns)


def sample_lines(paths: list[Path], size: int) -> bytes:
    """About `size` lines of CSV files whose last cell is a label. Each label keeps its share of them."""
    by_label: dict[bytes, list[bytes]] = {}
    for path in paths:
        header, *lines = path.read_bytes().splitlines()
        for line in filter(None, lines):
            by_label.setdefault(line.rpartition(b",")[2], []).append(line)

    random = np.random.default_rng(SEED)
    share = min(1, size / sum(map(len, by_label.values())))
    chosen = []
    for lines in by_label.values():
        places = random.choice(len(lines), round(share * len(lines)), replace=False)
        chosen += [lines[place] for place in places]
    random.shuffle(chosen)
    return b"\n".join([header, *chosen, b""])


def by_month(name: str, table: pl.DataFrame, months: pl.Series, **parts: range) -> Files:
    for part, numbers in parts.items():
        for number in numbers:
            text = table.filter(months == number).write_csv(datetime_format="%Y-%m-%d %H:%M:%S")
            yield f"field/{name}/{part}/month-{number:02}.csv.gz", gzip.compress(text.encode(), mtime=0)


def server(downloads: Downloads) -> Files:
    for part, day in {"train": "2024-04-19", "attacked": "2024-04-20"}.items():
        for path in downloads.all(f"missing_host/{day}/conn.*.log.gz"):
            # Some file systems allow no colon in a name.
            yield f"field/server/{part}/{path.name.replace(':', '-')}", path.read_bytes()


def cards(downloads: Downloads) -> Files:
    path = downloads.one("purchasing.cards.2010.rda")
    import rdata

    [frame] = rdata.read_rda(path, default_encoding="latin-1").values()
    table = pl.from_pandas(frame)
    months = table["DATE"].cast(pl.String).str.to_date("%d/%m/%Y").dt.month()
    yield from by_month("cards", table, months, train=range(1, 7), later=range(7, 10))


def shop(downloads: Downloads) -> Files:
    # Most cells of these columns are numbers, so the few with letters could otherwise be lost.
    texts = dict.fromkeys(["InvoiceNo", "StockCode", "Description"], pl.String)
    table = pl.read_excel(downloads.one("Online Retail.xlsx"), schema_overrides=texts)
    table = table.filter(pl.col("InvoiceDate").dt.year() == 2011)
    yield from by_month("shop", table, table["InvoiceDate"].dt.month(), train=range(2, 4), later=range(4, 6))


def german(downloads: Downloads) -> Files:
    path = downloads.one("german.data")
    table = pl.read_csv(path, separator=" ", has_header=False, new_columns=list(GERMAN), infer_schema=False)
    named = table.with_columns(pl.col(name).replace_strict(words) for name, words in GERMAN.items() if words)
    yield "finance/german_credit_named.csv", named.write_csv().encode()


def creditcard(downloads: Downloads) -> Files:
    yield "finance/creditcard_fraud_2k.csv", sample_lines([downloads.one("creditcard.csv")], 2000)


def cicids2017(downloads: Downloads) -> Files:
    days = downloads.all("MachineLearningCVE/*.pcap_ISCX.csv")
    yield "flows/cicids2017/all_days_stratified_12k.csv", sample_lines(days, 12_000)

    # The suite's table needs more attacks than that sample has.
    table = pl.read_csv(sample_lines(days, 24_000), infer_schema=False, encoding="utf8-lossy")
    table = table.rename(str.strip)
    labels = table["Label"]
    # The publisher's files have the column Fwd Header Length twice.
    features = table.drop("Label", pl.selectors.contains("_duplicated_")).cast(pl.Float64)
    yield split_frame("cicids2017", features, labels != "BENIGN")


def nsl_kdd(downloads: Downloads) -> Files:
    for name in "KDDTrain+_20Percent.txt", "KDDTest+.txt":
        yield f"flows/nsl_kdd/{name}", downloads.one(name).read_bytes()
    table = rf.read_table(downloads.one("KDDTrain+_20Percent.txt"))
    # Columns 2 to 4 are categories, 42 is the label, and 43 says how hard the row is.
    features = table.drop(f"column_{number}" for number in (2, 3, 4, 42, 43))
    yield split_frame("nslkdd", features, table["column_42"] != "normal")


def toniot(downloads: Downloads) -> Files:
    attacks = rf.read_table([downloads.one(f"TON-IoT/{name}.csv") for name in ("dos", "mitm")])
    normal = rf.read_table(downloads.all("TON-IoT/normal_*.csv"))
    table = pl.concat([attacks.filter(pl.col("label") == 1), normal], how="vertical_relaxed")
    buffer = io.BytesIO()
    table.write_parquet(buffer)
    yield "flows/toniot/all.parquet", buffer.getvalue()

    is_attack = table["label"] == 1
    is_hosts = (table["src_ip"] == TON_IOT_HOST) | (table["dst_ip"] == TON_IOT_HOST)
    features = table.drop("src_ip", "dst_ip", "src_port", "dst_port", "proto", "ts", "category", "label")
    yield split_frame("toniot-all", features, is_attack)
    yield split_frame("toniot-host", features.filter(is_attack | is_hosts), is_attack.filter(is_attack | is_hosts))


def adbench(downloads: Downloads) -> Files:
    for name in ADBENCH.split():
        arrays = np.load(downloads.one(f"Classical/*_{name}.npz"))
        rows = arrays["X"].astype(float)
        columns = [str(number) for number in range(rows.shape[1])]
        yield split(name.replace(".", "-"), rows, arrays["y"] == 1, columns)


def ucr(downloads: Downloads) -> Files:
    for number in UCR.split():
        path = downloads.one(f"{number}_UCR_Anomaly_*.txt")
        # A name ends in the length of the training part, and in where the anomaly starts and ends.
        *_, name, length, start, end = path.stem.split("_")
        train, test = np.split(np.array(path.read_text().split(), float), [int(length)])
        yield f"suite/series/{name}.npz", npz(train=train, test=test, span=np.array([start, end], int) - len(train))


def nab(downloads: Downloads) -> Files:
    yield "series/nab/combined_windows.json", downloads.one("labels/combined_windows.json").read_bytes()
    for path in downloads.all("data/realKnownCause/*.csv"):
        yield f"series/nab/realKnownCause/{path.name}", path.read_bytes()


def metrics(downloads: Downloads) -> Files:
    folders = {f"aiops-{key}": f"AIOPS/{key}-*" for key in AIOPS.split()}
    folders |= {f"wsd-{key}": f"WSD/{key}" for key in WSD.split()}
    for name, folder in folders.items():
        train, test, label, times = (
            np.load(downloads.one(f"{folder}/{part}.npy")) for part in ("train", "test", "test_label", "test_timestamp")
        )
        content = npz(
            train=train[-MOST_POINTS:].astype(np.float32),
            test=test[:MOST_POINTS].astype(np.float32),
            label=label[:MOST_POINTS].astype(bool),
            step=int(np.median(np.diff(times))),
            start=int(times[0]),
        )
        yield f"field/metrics/{name}.npz", content


def copying(name: str):
    def recipe(downloads: Downloads) -> Files:
        for place, pattern in COPIES[name].items():
            yield place, downloads.one(pattern).read_bytes()

    return recipe


_MADE = server, cards, shop, german, creditcard, cicids2017, nsl_kdd, toniot, adbench, ucr, nab, metrics
RECIPES = {recipe.__name__: recipe for recipe in _MADE} | {name: copying(name) for name in COPIES}


def rebuild(name: str, downloads: Downloads, data: Path) -> str:
    """Write all the files of one recipe, or none if a download is missing. Gives a line that says which."""
    try:
        files = dict(RECIPES[name](downloads))
    except FileNotFoundError as missing:
        return f"skipped, as no download matches {missing}"
    new = {data / place: content for place, content in files.items() if not (data / place).exists()}
    for path, content in new.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as temporary:
            temporary.write_bytes(content)
    return f"wrote {len(new)}, kept {len(files) - len(new)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("downloads", type=Path, metavar="DOWNLOADS")
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--only", nargs="+", choices=RECIPES, default=RECIPES)
    arguments = parser.parse_args()
    if not arguments.downloads.is_dir():
        parser.error(f"{arguments.downloads} is no folder")
    downloads = Downloads(arguments.downloads)
    for name in arguments.only:
        try:
            print(f"{name:11}", rebuild(name, downloads, arguments.data), flush=True)
        except rf.InputError as error:
            sys.exit(f"{name}: {error}")


if __name__ == "__main__":
    main()
