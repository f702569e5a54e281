import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import ringfence as rf
from ringfence.simulation import simulate_flows

LABELLED = "fit flows.csv --label label --normal normal -o new.fence"


def test_the_summary_tells_what_was_used_and_how_good_it_is(run, flows):
    text = run(LABELLED).text
    assert "Learned from 600 rows of 700" in text
    assert "Columns: 7 used, 3 left out" in text
    assert re.search(r"--keep.*Left out: src_ip \(an address\); src_port \(a source port\)", text)
    assert re.search(
        r"Rules: .* 1 \d+% \w+ .*False alarms [\d.]+% asked for 1.0%.*Agreement [\d.]+%.*miss \d+ of its", text
    )
    assert "holds training rows" in text
    assert rf.load("new.fence").summary.others.by_rules > 0.7


def test_a_label_that_is_not_named_brings_a_warning(run, flows):
    assert "give --label 'label' and say with --normal" in run("fit flows.csv -o new.fence").stderr


def test_rules_only_holds_no_rows(run, flows):
    assert "holds training rows" not in run(LABELLED, "--rules-only").text
    assert rf.load("new.fence").detector is None
    assert Path("new.fence").stat().st_size < 5000
    assert "--rules-only" in run("check new.fence flows.csv --by detector", code=2).text


def test_a_limit_is_kept_and_its_cost_shown(run, flows):
    assert re.search(r"limit costs .* with it [12] .* without \d+ ", run(LABELLED, "--max-rules", 2).text)
    assert len(rf.load("new.fence").rules) <= 2


def test_the_detector_and_its_setting_are_those_asked_for(run, flows):
    assert "you expect 10.0%" in run("fit flows.csv --detector forest --contamination 0.1 -o new.fence").text
    detector = rf.load("new.fence").detector
    assert isinstance(detector, rf.IsolationForest)
    assert detector.contamination == 0.1


def test_standard_input_gives_the_same_rules(run, flows):
    run(LABELLED)
    run(LABELLED.replace("flows.csv", "-").replace("new", "piped"), stdin=Path("flows.csv").read_bytes())
    assert rf.load("piped.fence").rules == rf.load("new.fence").rules


def test_too_few_rows_for_the_rate_are_told_the_rate_that_can_be_held(run):
    simulate_flows(40).write_csv("few.csv")
    stated = re.search(
        r"too few to hold a false-alarm rate of 1.0%. The rate that can be held is about ([\d.]+)%",
        run("fit few.csv -o few.fence").text,
    )
    assert float(stated[1]) > 2.4


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", "", "no rows|empty"),
        ("a,b\n", "", "no rows"),
        ("a,b\n1,2\n", "", "Too few rows to learn from: 1"),
        ("a,b\n" + "1,x\n" * 50, "", "Every row is the same"),
        (None, "--label Lable --normal normal", "Did you mean 'label'"),
        (None, "--label label --normal benign", "No row has 'benign'.*'normal'"),
        (None, "--label label", "--normal.*'normal'"),
        (None, "--normal normal", "need --label"),
        (None, "--ignore absent", "no column 'absent'"),
        (None, "--detector magic", "Choose one of relative-knn, knn"),
        (None, "--for magic", "Choose one of sql"),
        (None, "--false-alarm-rate 5", "0.01 means 1%"),
        (None, "--false-alarm-rate nan", "0.01 means 1%"),
        (None, "--nu 0.1 --detector forest", "not with forest"),
        (None, "--nu 0.1 --false-alarm-rate 0.1", "only one"),
    ],
)
def test_bad_input_gets_one_message_and_the_earlier_model_stays(run, flows, content, options, message):
    if content is not None:
        Path("flows.csv").write_text(content)
    earlier = Path("web.fence").read_bytes()
    result = run(f"fit flows.csv -o web.fence {options}", code=2)
    assert re.search(f"Error: .*({message})", result.stderr)
    assert (result.stdout, result.stderr.count("Error")) == ("", 1)
    assert Path("web.fence").read_bytes() == earlier


def test_odd_names_and_values_stay_text_in_the_terminal(run):
    random = np.random.default_rng(0)
    names = ["Flow Bytes/s", 'a"b', "select", "<b>x</b>", "金额", "[red]y[/red]", "\x1b[2Jz"]
    table = pl.DataFrame(random.normal(size=(300, len(names))), schema=names)
    table = table.with_columns(kind=random.choice(["=1+1", "two\nlines", "\x1b]0;title\x07"], 300), y=pl.lit("ok"))
    table.write_parquet("odd.parquet")
    table.with_columns(pl.col("\x1b[2Jz") + 99, y=pl.lit("\x1b[31m\nbad")).write_parquet("new.parquet")
    printed = run("fit odd.parquet -o odd.fence --label y --normal ok").output + run("rules odd.fence").output
    for command in "check {} -o out.csv", "evaluate {}", "allow {} -o wider.fence":
        printed += run(command.format("odd.fence new.parquet")).output
    assert all(name in printed for name in [*names[:-1], "=1+1", r"two\nlines"])
    assert not re.search("[\x1b\x07]|^bad", printed, re.MULTILINE)


def test_unlabelled_rows_are_sorted_by_how_well_they_match_a_class(run):
    random = np.random.default_rng(0)
    income = np.concatenate([random.normal(50, 5, 500), random.normal(10, 2, 30)])
    table = pl.DataFrame({"income": income, "debt": random.normal(5, 1, 530), "risk": ["safe"] * 400 + [None] * 130})
    table.write_csv("loans.csv")
    text = run("fit loans.csv --label risk --like safe --nu 0.05 -o safe.fence").text
    assert re.search(r"held-out rows of the same class, the detector rejects [\d.]+%.*with no label 130", text)
    printed = run("rules safe.fence").text
    assert "% of the class)" in printed
    assert "of normal rows" not in printed

    assert "anomal" not in run("check safe.fence loans.csv --sort -o sorted.csv").text
    ranked = pl.read_csv("sorted.csv")
    assert ranked.columns[3:] == ["matches", "similarity", "severity", "reason"]
    assert ranked.filter("matches")["similarity"].is_sorted(descending=True)
    assert not ranked.filter(pl.col("income") < 20)["matches"].any()
    assert ranked.filter(pl.col("income") > 20, pl.col("risk").is_null())["matches"].mean() > 0.8


def test_fitting_for_a_firewall_uses_what_it_sees_and_states_the_cost(run, flows):
    names = {
        "packets_in": "orig_packets",
        "packets_out": "reply_packets",
        "bytes_in": "orig_bytes",
        "bytes_out": "reply_bytes",
    }
    flows.rename(names).write_csv("flows.csv")
    text = run(LABELLED, "--for", "nftables").text
    assert re.search(r"duration \(not seen by nftables\).*would cut at most", text)
    assert "would cut at most" in run("export new.fence --to nftables").text


def test_where_chooses_the_rows_and_the_summary_says_so(run, flows):
    text = run("fit flows.csv -o new.fence --where", "label = 'normal' AND dst_port <> 53").text
    chosen = flows.filter(label="normal").filter(pl.col("dst_port") != 53)
    assert f"Learned from {len(chosen)} rows of 700: those where label = 'normal'" in text
    assert "--where cannot use" in run("fit flows.csv -o new.fence --where", "dst_port >", code=2).text


def test_the_printed_command_accepts_a_rare_service(run):
    baseline = simulate_flows(3000).drop("label")
    is_backup = pl.int_range(pl.len()) % 400 == 0
    baseline = baseline.with_columns(dst_port=pl.when(is_backup).then(873).otherwise("dst_port"))
    baseline.write_csv("baseline.csv")
    printed = run("fit baseline.csv -o new.fence").stdout
    run(re.search(r"ringfence (allow .*)", printed)[1])
    backups = baseline.filter(is_backup)
    assert rf.load("new.fence").check(backups)["anomaly"].all()
    assert rf.load("new-2.fence").check(backups)["anomaly"].mean() < 0.5
