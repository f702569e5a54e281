"""benchmarks/samples.py, on small made-up files in the publishers' layouts."""

import gzip
import runpy
import sys
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import ringfence as rf

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"


@pytest.fixture
def samples(monkeypatch):
    """The script's names."""
    monkeypatch.syspath_prepend(BENCHMARKS)
    return runpy.run_path(str(BENCHMARKS / "samples.py"))


@pytest.fixture
def download(tmp_path):
    """Gives the path of a download, and writes any text to it."""

    def make(name, text=""):
        path = tmp_path / "downloads" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        return path

    return make


@pytest.fixture
def rebuild(samples, tmp_path, monkeypatch):
    """Runs the script on some recipes, and gives the folder that it fills."""

    def run(*names):
        folders = [str(tmp_path / "downloads"), str(tmp_path / "data")]
        monkeypatch.setattr(sys, "argv", ["samples.py", *folders, "--only", *names])
        samples["main"]()
        return tmp_path / "data"

    return run


def test_a_missing_download_is_named_and_nothing_of_its_set_is_written(download, rebuild, capsys):
    download("SKAB/data/anomaly-free/anomaly-free.csv", "a;b\n")
    assert not rebuild("skab").exists()
    assert "no download matches valve1/0.csv" in capsys.readouterr().out


def test_two_different_downloads_of_one_name_are_refused(download, rebuild):
    download("old/german.data", "1")
    download("new/german.data", "2")
    with pytest.raises(SystemExit, match="Different files match"):
        rebuild("german")


def test_logs_are_copied_by_day_and_existing_files_are_kept(download, rebuild):
    for day in "2024-04-19", "2024-04-20":
        for log in "conn", "conn-summary", "open_conn", "dns":
            download(f"rita/test_data/missing_host/{day}/{log}.00:00:00-01:00:00.log.gz", f"{log} of {day}")
    [later] = rebuild("server").glob("field/server/attacked/*")
    assert (later.name, later.read_text()) == ("conn.00-00-00-01-00-00.log.gz", "conn of 2024-04-20")
    later.write_text("mine")
    rebuild("server")
    assert later.read_text() == "mine"


def test_german_codes_are_spelled_out(download, rebuild):
    row = "A14 9 A32 A410 500 A61 A73 2 A92 A101 1 A123 30 A143 A151 1 A173 1 A191 A201"
    download("statlog/german.data", f"{row} 1\n{row} 2\n")
    loans = rf.read_table(rebuild("german") / "finance/german_credit_named.csv")
    assert loans.select("purpose", "age", "credit_risk").rows() == [("others", 30, "good"), ("others", 30, "bad")]


def test_cic_keeps_each_labels_share_and_its_split_has_only_finite_rows(download, rebuild):
    header = " Destination Port, Fwd Header Length,Flow Bytes/s, Fwd Header Length, Label\r\n"
    for day, label, count in ("Monday", "BENIGN", 27_000), ("Friday", "DDoS", 3000):
        rows = (f"80,{row},{('Infinity', 'NaN', 1.5, 2)[row % 4]},{row},{label}\r\n" for row in range(count))
        download(f"MachineLearningCVE/{day}-WorkingHours.pcap_ISCX.csv", header + "".join(rows))
    data = rebuild("cicids2017")

    sample = rf.read_table(data / "flows/cicids2017/all_days_stratified_12k.csv")
    assert dict(sample["Label"].value_counts().rows()) == {"BENIGN": 10_800, "DDoS": 1200}
    table = np.load(data / "suite/tables/cicids2017.npz")
    assert table["columns"].tolist() == ["Destination Port", "Fwd Header Length", "Flow Bytes/s"]
    assert (len(table["train"]), (~table["y"]).sum()) == (4000, 6000)
    assert np.isfinite(table["test"]).all()


def test_adbench_trains_on_normal_rows_that_the_test_lacks(samples, download, rebuild):
    ids = np.arange(120)
    for number, name in enumerate(samples["ADBENCH"].split()):
        np.savez(download(f"datasets/Classical/{number}_{name.title()}.npz"), X=np.c_[ids, ids], y=ids >= 100)
    table = np.load(rebuild("adbench") / "suite/tables/magic-gamma.npz")
    assert len(table["train"]) == 60
    assert sorted([*table["train"][:, 0], *table["test"][:, 0]]) == ids.tolist()
    assert (table["y"] == (table["test"][:, 0] >= 100)).all()
    assert table["y"].sum() == 20


def test_toniot_drops_the_normal_flows_of_attack_files(download, rebuild):
    header = "src_ip,dst_ip,src_port,dst_port,proto,ts,count,category,label\n"
    flow = "10.0.0.1,{},5000,80,6,1556129695.4,3,{}\n".format
    download("TON-IoT/dos.csv", header + flow("10.0.0.2", "dos,1") + flow("10.0.0.2", "N,0"))
    download("TON-IoT/mitm.csv", header + flow("10.0.0.2", "mitm,1"))
    download("TON-IoT/normal_1.csv", header + 5 * flow("10.0.0.2", "N,0") + 5 * flow("3.122.49.24", "N,0"))
    data = rebuild("toniot")
    assert pl.read_parquet(data / "flows/toniot/all.parquet")["category"].to_list() == ["dos", "mitm", *"N" * 10]
    assert np.load(data / "suite/tables/toniot-host.npz")["train"].shape == (3, 1)


def test_a_ucr_series_is_cut_where_its_name_says(samples, download, rebuild):
    for number in samples["UCR"].split():
        download(f"{number}_UCR_Anomaly_ECG{number}_2_3_4.txt", "  1.0e+00\n  2.0e+00\n  3.0e+00  4.0e+00  5.0e+00\n")
    series = np.load(rebuild("ucr") / "suite/series/ECG109.npz")
    assert [series[key].tolist() for key in ("train", "test", "span")] == [[1, 2], [3, 4, 5], [1, 2]]


def test_a_long_metric_keeps_the_points_next_to_its_cut(samples, download, rebuild):
    folders = [f"AIOPS/{key}-0000" for key in samples["AIOPS"].split()] + [f"WSD/{n}" for n in samples["WSD"].split()]
    for folder in folders:
        train, test = np.split(np.arange(50_000 if folder == "WSD/13" else 4), 2)
        arrays = {"train": train, "test": test, "test_label": test % 2, "test_timestamp": 60 * test}
        for name, values in arrays.items():
            np.save(download(f"UTS/{folder}/{name}.npy"), values)
    metric = np.load(rebuild("metrics") / "field/metrics/wsd-13.npz")
    assert np.append(metric["train"], metric["test"]).tolist() == list(range(5000, 45_000))
    assert (metric["start"], metric["step"], metric["label"].sum()) == (60 * 25_000, 60, 10_000)


def test_the_shop_is_cut_by_month_and_keeps_its_codes(download, rebuild):
    import xlsxwriter

    with xlsxwriter.Workbook(download("Online Retail.xlsx"), {"default_date_format": "m/d/yy h:mm"}) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["InvoiceNo", "StockCode", "Description", "InvoiceDate", "CustomerID"])
        for row in range(1, 200):
            sheet.write_row(row, 0, [500_000 + row, 21671, "MUG", datetime(2011, 1, 5), 15240])
        sheet.write_row(200, 0, ["C548550", "85123A", "JUG", datetime(2011, 4, 1, 8, 22), None])
        sheet.write_row(201, 0, [548551, 21671, "MUG", datetime(2011, 4, 2), 15240])
    april = gzip.decompress((rebuild("shop") / "field/shop/later/month-04.csv.gz").read_bytes()).decode()
    assert april.splitlines()[1:] == [
        "C548550,85123A,JUG,2011-04-01 08:22:00,",
        "548551,21671,MUG,2011-04-02 00:00:00,15240",
    ]


def test_the_cards_are_cut_by_month(download, rebuild):
    rdata = pytest.importorskip("rdata", reason="only the extra `bench` has rdata")
    frame = pd.DataFrame({"DATE": ["07/01/2010", "01/07/2010"], "AMOUNT": ["$3,62", "$1.260,89"]}, dtype=object)
    rdata.write_rda(download("data/purchasing.cards.2010.rda"), {"purchasing.cards.2010": frame})
    july = gzip.decompress((rebuild("cards") / "field/cards/later/month-07.csv.gz").read_bytes())
    assert july == b'DATE,AMOUNT\n01/07/2010,"$1.260,89"\n'
