"""Severe rows, the kinds of input, and the command."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import ringfence as rf
from ringfence import triage as triage_module
from ringfence.errors import InputError
from tests.fitting.days import DAY, day, ledger, scan
from tests.triage.events import OUTSIDE, assert_conditions_select_their_rows, calls, the_incident, with_planted

MUTE = """
[[mute]]
where = "src_ip = '203.0.113.9'"
note = "our own scanner"
until = {}
"""


@pytest.fixture(scope="module")
def rows():
    return with_planted(scan(300, DAY + 500), calls(np.full(60, 120)))


@pytest.fixture
def files(tmp_path, server, rows):
    server.save(tmp_path / "web.fence")
    rows.write_csv(tmp_path / "today.csv")


def test_severe_rows_with_one_cause_are_one_incident_and_mild_ones_are_counted():
    model = rf.fit(ledger(1))
    month = ledger(2)
    month[[5, 900], "Amount"] = [4e6, 9e6]
    triage = model.triage(month)
    incident = the_incident(triage, month["Amount"] > 1e6)
    assert (triage.incidents.height, incident["kind"], incident["rows"]) == (1, "row", 2)
    assert "in the worst, Amount is 9000000" in incident["summary"]
    assert triage.other_alerts == model.check(month)["anomaly"].sum() - 2
    assert_conditions_select_their_rows(triage, month)


def test_the_detector_finds_a_row_that_the_rules_allow():
    random = np.random.default_rng(0)
    price = random.uniform(0, 100, 4000)
    line = pl.DataFrame({"price": price, "tax": price / 5 + random.normal(0, 0.02, 4000)})
    model = rf.fit(line[:3000])
    model = model.with_rules(model.rules.boxes)  # A guard would follow the line.
    off_the_line = pl.DataFrame({"price": np.linspace(5, 95, 50)}).with_columns(tax=pl.col("price") / 5 + 1.5)
    allowed = off_the_line.filter(~model.rules.is_anomaly(off_the_line))
    later = pl.concat([line[3000:], allowed.head(1)])
    incident = the_incident(model.triage(later), np.arange(1001) == 1000)
    assert "the detector expects" in incident["summary"]
    assert model.rules_only().triage(later).incidents.is_empty()


@pytest.mark.parametrize("remembered", [0, 2**30])
def test_files_give_what_the_table_does(server, rows, tmp_path, monkeypatch, remembered):
    monkeypatch.setattr(triage_module, "_REMEMBERED_BYTES", remembered)
    for number, part in enumerate(rows.iter_slices(1200)):
        part.write_parquet(tmp_path / f"{number}.parquet")
    whole, streamed = server.triage(rows), server.triage(tmp_path)
    assert_frame_equal(whole.incidents, streamed.incidents)
    assert (whole.membership == streamed.membership).all()
    assert_frame_equal(server.triage(rows.to_pandas()).incidents, whole.incidents)


def test_no_rows_and_arrays(server):
    assert server.triage(day(1).clear()).incidents.is_empty()
    random = np.random.default_rng(0)
    later = np.r_[random.normal(size=(500, 3)), random.normal(6, 0.1, (60, 3))]
    assert (rf.fit(random.normal(size=(1000, 3))).triage(later).membership[500:] == 1).all()


def test_other_spellings_of_the_columns_give_the_same(server, rows):
    respelled = server.triage(rows.rename(lambda name: name.upper()))
    assert respelled.incidents["summary"].to_list() == server.triage(rows).incidents["summary"].to_list()


def test_absent_addresses_are_noted(server, rows, caplog):
    model = rf.fit(day(0), windows=False)
    assert set(model.triage(rows.drop("src_ip", "dst_ip", "ts")).incidents["kind"]) == {"surge"}
    assert "no source or pair was looked at" in caplog.text


def test_an_input_of_odd_rows_alone_gets_a_condition_that_spares_ordinary_ones(server):
    (incident,) = server.triage(day(1).head(1).with_columns(bytes_in=10**9)).found.incidents
    assert incident.rows == 1 and not incident.signature.selects(server.prepare(day(2))).any()


def test_a_class_to_match_has_no_incidents():
    with pytest.raises(InputError, match="class to match"):
        rf.fit(day(0, 300).with_columns(label=pl.lit("a")), label="label", like="a").triage(day(1))


@pytest.mark.usefixtures("files")
def test_the_command_lists_writes_and_fails(run, rows):
    result = run(
        "triage web.fence today.csv -o found.json --rows rows.csv --report page.html --fail-on-incident", code=1
    )
    assert "2 incidents in 3,360 rows" in result.text
    assert "203.0.113.9 tried 300 ports" in result.text
    assert "tried 300 ports" in Path("page.html").read_text()
    found = json.loads(Path("found.json").read_text())["incidents"]
    assert [(each["kind"], each["rows"]) for each in found] == [("source", 300), ("pair", 60)]
    written = pl.read_csv("rows.csv")
    assert written["incident"].to_list() == rows.filter(pl.col("planted") > 0)["planted"].to_list()

    piped = run("triage web.fence - -o -", stdin=rows.write_csv())
    assert json.loads(piped.stdout)["incidents"] == found
    run("triage web.fence - --fail-on-incident", stdin=day(1).write_csv())


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-o today.csv", "also an input"),
        ("-o web.fence.baseline", "also an input"),
        ("-o a.json --report a.json", "a file of their own"),
        ("--rows rows.txt", "must end in"),
        ("--mute none.toml", "Cannot read the mute file"),
    ],
)
def test_the_command_refuses(run, options, message):
    assert message in run(f"triage web.fence today.csv {options}", code=2).text


@pytest.mark.usefixtures("files")
def test_a_mute_holds_until_its_date(run, server, rows):
    Path("mute.toml").write_text(MUTE.format("2999-01-01"))
    triage = server.triage(rows, mute="mute.toml")
    assert (triage.muted, triage.incidents["targets"].to_list()) == (300, [[OUTSIDE]])
    assert ((triage.membership > 0) == (rows["planted"] == 2).to_numpy()).all()
    assert "300 muted rows" in run("triage web.fence today.csv --mute mute.toml").text

    assert "300 alerts muted" in run("check web.fence today.csv --mute mute.toml -o all.csv").text
    scanned = pl.read_csv("all.csv").filter(planted=1)
    assert scanned.select("anomaly", "severity", "muted").unique().rows() == [(False, 0, "our own scanner")]
    run("check web.fence today.csv --mute mute.toml --alerts-only -o alerts.csv")
    assert pl.read_csv("alerts.csv")["ts"].to_list() == pl.read_csv("all.csv").filter("anomaly")["ts"].to_list()

    Path("mute.toml").write_text(MUTE.format("2020-01-01"))
    assert "ended on 2020-01-01" in (text := run("triage web.fence today.csv --mute mute.toml").text)
    assert "tried 300 ports" in text


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (MUTE.format("'soon'"), "until"),
        (MUTE.format("2999-01-01").replace("until", "untill"), "untill"),
        (MUTE.format("2999-01-01").replace("src_ip", "sauce"), "sauce"),
        (MUTE.format("2999-01-01").replace("= '", "= ('"), "Entry 1 of mute.toml"),
        ("src_ip = '203.0.113.9'", "not a mute file"),
    ],
)
def test_a_slip_in_a_mute_file_is_named(run, content, message):
    Path("mute.toml").write_text(content)
    assert message in run("triage web.fence today.csv --mute mute.toml", code=2).text


@pytest.mark.usefixtures("files")
def test_incidents_are_left_out_of_the_next_baseline(run):
    run("triage web.fence today.csv -o found.json")
    summary = run("fit today.csv --ignore planted --leave-out found.json -o next.fence").text
    assert "3,000 rows of 3,360" in summary
    assert rf.load("next.fence").triage("today.csv").incidents["rows"].to_list() == [300, 60]
    assert "not a file of incidents" in run("fit today.csv --leave-out web.fence -o next.fence", code=2).text


def test_an_ignored_address_is_neither_stored_nor_shown(rows):
    model = rf.fit(day(0), ignore="SRC_IP")
    assert model.past.hosts is None
    assert "src_ip" not in model.past.sample
    found = model.triage(rows).found
    assert found.incidents
    assert b"203.0.113.9" not in found.to_json()


def test_an_incident_is_dated_by_all_the_rows():
    def dated(month):
        return ledger(month).with_columns(Posting=pl.format("0{}/{}/2024", pl.lit(month), pl.col("Posting") % 100))

    later = dated(3)
    later[100, "Amount"] = 9e6
    assert "on 2024-03-01" in rf.fit(dated(2)).triage(later).incidents["summary"].item()
