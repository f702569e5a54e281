"""What marking gives, taken from the page in Chromium and handed back to Ringfence."""

import csv
import os
import subprocess
import sysconfig
import tomllib
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import ringfence as rf
from ringfence.checking.mute import Mutes
from ringfence.report import listing
from tests.report.test_browser import numbers, shown

CARD = 4_111_111_111_111_111_000


def exported(page, kind):
    """The text in the dialog; for a file, as it is saved."""
    page.click(f"[data-export={kind}]")
    if kind == "command":
        text = page.input_value("#export-text")
    else:
        with page.expect_download() as download:
            page.click("#export-save")
        download.value.save_as(download.value.suggested_filename)
        text = Path(download.value.suggested_filename).read_bytes().decode()
    page.keyboard.press("Escape")
    return text


def muted(rows):
    return numbers(Mutes.load("mute.toml").notes(rows).is_not_null())


def test_the_command_and_the_mute_file_select_what_is_marked(run, open_report, server, attacked, monkeypatch):
    monkeypatch.setattr(listing, "MOST_ALERTS", 60)
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    name = "it's $(touch injected) today.csv"
    server.save("web.fence")
    attacked.with_row_index("place", 1).write_csv(name)
    run("report web.fence -o report.html", name)
    page = open_report()
    page.press("#timeline [data-mark='1']", "Space")
    page.select_option("#scope", "scattered")
    row = shown(page)[3]
    page.get_by_label(f"Mark row {row}", exact=True).check()
    assert page.inner_text("#marked") == "1 incident and 1 row marked"
    wanted = numbers(attacked["label"] == "scan") | {row}

    listed = pl.read_csv(exported(page, "csv").encode())
    assert {row} < set(listed["row"]) < wanted and "more rows than this page lists" in page.text_content("#export")
    assert listed["bytes_in"].to_list() == attacked["bytes_in"].gather(listed["row"] - 1).to_list()

    subprocess.run(["bash", "-c", exported(page, "command")], check=True, capture_output=True)
    assert set(pl.read_csv("marked.csv")["place"]) == wanted and not Path("injected").exists()

    exported(page, "mute")
    assert muted(server.prepare(attacked)) == wanted
    said = run("triage web.fence --mute mute.toml --report report.html", name).text
    assert "301 muted rows" in said and "tried 300 ports" not in said
    page = open_report()
    page.select_option("#scope", "incident 1")
    assert set(shown(page)) == numbers(attacked["label"] == "beacon")


def payments(month):
    random = np.random.default_rng(month)
    cards = random.integers(0, 30, 1500)
    return pl.DataFrame(
        {
            "card": CARD + cards,
            "date": [f"{day:02}/{month:02}/2024" for day in np.sort(random.integers(1, 29, 1500))],
            "amount": (random.uniform(5, 10, 1500) * (1 + cards)).round(2),
        }
    )


def test_a_payment_shows_its_card_date_and_file_and_its_card_can_be_muted(run, open_report):
    rf.fit(payments(1), entity="card").save("cards.fence")
    march = payments(3)
    odd = (march["card"] == CARD + 1).arg_true()[:3]
    march[odd.to_list(), "amount"] = [250.0, 260.0, 270.0]
    Path("secret folder").mkdir()
    payments(2).write_csv("secret folder/february.csv")
    march.write_csv("secret folder/march.csv")
    run("report cards.fence 'secret folder' -o report.html")
    page = open_report()
    page.click("#incident-1 [data-scope]")
    page.get_by_label("Filter amount").fill("=250")
    cells = [shown(page, column) for column in ("card", "date", "file", "row in file")]
    assert cells == [[str(CARD + 1)], [f"2024-03-{march['date'][odd[0]][:2]}"], ["march.csv"], [str(odd[0] + 1)]]
    page.click("#row-table tbody a")
    assert page.inner_text("#guards .broken").startswith("amount is within the limit of its card")

    page.click("#mark-matching")
    exported(page, "mute")
    assert muted(march) == {odd[0] + 1}
    page.click("#unmark")
    page.check("#incident-1 [data-mark]")
    exported(page, "mute")
    assert muted(march) == set(odd + 1)


@pytest.fixture(scope="module")
def awkward():
    """A model, and alerts that hold all that is hard to quote."""
    name = """=cmd|'a" b"""
    random = np.random.default_rng(0)
    usual = pl.DataFrame({name: random.choice(["a", "b"], 300), "size": random.normal(size=300), "ok": True})
    texts = ["=1+1", " @SUM(A1)", "-2+3", "o'k\\\n\x7f", 'x",=1;=2', "01/07/2010", None, "a", "a", "a", "a"]
    sizes = [0.5] * 7 + [np.inf, np.nan, -1e-7 - 99, None]
    return rf.fit(usual), pl.DataFrame({name: texts, "size": sizes, "ok": True})


def test_awkward_cells_stay_text_in_a_spreadsheet_and_in_sql(run, open_report, awkward):
    model, rows = awkward
    page = open_report(model.rules_only(), pl.concat([rows, rows.with_columns(pl.col("size") + 0.25).head(7)]))
    page.get_by_label("Filter row").fill("<= 11")
    page.click("#mark-matching")
    header, *lines = csv.reader(exported(page, "csv").splitlines(keepends=True))
    cells = [line[header.index(f"'{rows.columns[0]}")] for line in lines]
    assert cells[:7] == ["'=1+1", "' @SUM(A1)", "'-2+3", "o'k\\\n\x7f", 'x",=1;=2', "01/07/2010", ""]
    assert lines[9][header.index("size")] == "-99.0000001"

    exported(page, "mute")
    assert muted(rows) == set(range(1, 12)) and not muted(rows.head(7).with_columns(size=0.75))
    page.click("[data-export=mute]")
    page.check("#mute-alike")
    page.fill("#mute-note", 'the "audit"')
    page.fill("#mute-until", "2999-01-31")
    page.keyboard.press("Escape")
    entry = tomllib.loads(exported(page, "mute"))["mute"][0]
    assert (entry["note"], str(entry["until"])) == ('the "audit"', "2999-01-31")
    assert muted(rows.head(7).with_columns(size=0.75)) == set(range(1, 8))


def test_a_page_of_a_frame_gives_python(run, open_report, server, attacked):
    triage = server.triage(attacked)
    page = open_report(triage)
    page.check("#timeline [data-mark='2']")
    exec(exported(page, "command"), {"triage": triage})
    assert pl.read_csv("marked.csv")["label"].to_list() == ["beacon"] * 60
