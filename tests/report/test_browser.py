"""The page of a table, used in Chromium as an analyst would."""

import numpy as np
import polars as pl

import ringfence as rf
from ringfence.report import listing
from tests.report.conftest import pdf_pages

LABELS = {"label": "label", "normal": "BENIGN"}
HOSTILE = [
    "<b id=injected>x</b>",
    '"><img id=injected src=x onerror="document.title=1">',
    "</script><script id=injected>document.title=1</script>",
    "{{ 7*7 }} & '金额'",
]


def shown(page, column="row"):
    """A column of the table, after all the matching rows have been asked for."""
    cells = page.evaluate(
        """(name) => {
            while (!document.getElementById("more-rows").hidden) document.getElementById("more-rows").click();
            const table = document.getElementById("row-table");
            const index = [...table.rows[0].cells].findIndex((cell) => cell.textContent === name);
            return [...table.tBodies[0].rows].map((row) => row.cells[index].textContent);
        }""",
        column,
    )
    return [int(cell) for cell in cells] if column == "row" else cells


def numbers(is_wanted):
    return set(pl.Series(is_wanted).arg_true() + 1)


def test_a_search_finds_rows_and_not_their_groups(open_report, server, attacked):
    page = open_report(server, attacked, **LABELS)
    verdicts = server.check(attacked)
    flagged = verdicts["anomaly"]
    rule = verdicts["reason"].str.extract(r"(rule \d+) ").drop_nulls().mode().sort()[0]
    address = attacked.filter(flagged, label="BENIGN")["src_ip"].sort()[0]
    for query, wanted in [
        ("", flagged),
        ("benign", flagged & (attacked["label"] == "BENIGN")),
        ('"false alarm"', flagged & (attacked["label"] == "BENIGN")),
        (rule, verdicts["reason"].str.contains(f"{rule} ")),
        (address, flagged & (attacked["src_ip"] == address)),
        ("incident 1", flagged & (attacked["label"] == "scan")),
    ]:
        page.fill("#search", query)
        assert set(shown(page)) == numbers(wanted) != set(), query
    page.fill("#search", "203.0.113.7")  # The beacon calls 203.0.113.77.
    assert not shown(page) and page.is_hidden("#widen") and not page.inner_text("#cap")
    page.fill("#search", "missed")
    page.click("#widen")
    assert set(shown(page)) == numbers(~flagged & (attacked["label"] != "BENIGN"))


def test_a_search_tells_of_the_rows_that_are_not_listed(open_report, server, attacked, monkeypatch):
    monkeypatch.setattr(listing, "MOST_ALERTS", 20)
    page = open_report(server, attacked)
    page.fill("#search", "no such thing")
    assert page.inner_text("#matches") == "0 rows found."
    assert f"of the {server.check(attacked)['anomaly'].sum()} flagged rows" in page.inner_text("#cap")
    page.click("[data-scope='incident 1']")
    assert f"{len(shown(page))} of the 300 rows of this incident" in page.inner_text("#cap")


def test_rows_sort_and_filter_by_column(open_report, server, attacked):
    page = open_report(server, attacked)
    flagged = server.check(attacked)["anomaly"]
    sizes = attacked.filter(flagged)["bytes_in"].sort()
    page.press("#row-table th >> text='bytes_in'", "Enter")
    assert [*map(int, shown(page, "bytes_in"))] == sizes.reverse().to_list()
    page.press("#row-table th >> text='bytes_in'", "Enter")
    assert [*map(int, shown(page, "bytes_in"))] == sizes.to_list()
    page.get_by_label("Filter bytes_in").fill("> 44")
    page.get_by_label("Filter dst_port").fill("443")
    assert set(shown(page)) == numbers(flagged & (attacked["bytes_in"] > 44) & (attacked["dst_port"] == 443)) != set()

    page.click("#who >> text='203.0.113.77'")
    assert set(shown(page)) == numbers(attacked["label"] == "beacon")
    page.click("[data-scope='reason 1']")
    assert len(shown(page)) == server.rules.findings(attacked)["rows"][0]
    page.set_viewport_size({"width": 360, "height": 700})
    page.wait_for_function("() => document.documentElement.scrollWidth <= 360")


def test_a_row_leads_to_the_condition_that_it_breaks(open_report, server, attacked):
    page = open_report(server, attacked)
    alert = server.rules.alerts(attacked).filter(pl.col("rule") > 0).row(0, named=True)
    page.fill("#search", f"row {alert['row'] + 1}")
    page.press("#row-table tbody a", "Enter")
    broken = page.locator(f"#rule-{alert['rule']} .broken")
    value = server.prepare(attacked)[alert["feature"]][alert["row"]]
    assert broken.is_visible() and broken.inner_text().startswith(f"{alert['feature']} is ")
    assert f"Row {alert['row'] + 1} has {value:g}." in broken.inner_text() and 0 < broken.bounding_box()["y"] < 720
    page.keyboard.press("Enter")
    assert page.evaluate("document.activeElement.textContent") == alert["reason"]


def test_a_print_is_short_and_says_what_it_leaves_out(open_report, server, attacked, tmp_path):
    page = open_report(server, attacked, **LABELS)
    page.pdf(path=tmp_path / "report.pdf", format="A4")
    pages = pdf_pages(tmp_path / "report.pdf")
    assert len(pages) <= 4 and "2 incidents in 3,360 rows" in pages[0] and "leaves out the listed rows" in pages[0]
    assert "60 found" in " ".join(pages) and not page.locator("#incident-2").evaluate("fold => fold.open")


def test_hostile_names_and_values_stay_text(open_report):
    random = np.random.default_rng(0)
    table = pl.DataFrame({HOSTILE[0]: random.normal(size=300), HOSTILE[1]: random.choice(HOSTILE[2:], 300)})
    table = table.with_columns(pl.lit(HOSTILE[3]).alias(HOSTILE[2]), user_id=pl.lit(HOSTILE[0]), port=80)
    model = rf.fit(table, label=HOSTILE[2], normal=HOSTILE[3])
    odd = table.head(3).with_columns(
        pl.Series(HOSTILE[1], [HOSTILE[0], "a\u202eb\nc", "x" * 100_000]), pl.lit(HOSTILE[1]).alias(HOSTILE[2])
    )
    page = open_report(model, pl.concat([table, odd]), title=HOSTILE[2])
    page.click("#row-table tbody button")
    page.click("#mark-matching")
    text = page.locator("main").text_content()
    assert all(each in text for each in HOSTILE) and r"a\u202eb\nc" in text and "\u202e" not in text
    assert (
        page.title() == f"Ringfence report: {HOSTILE[2]}"
        and len(page.content()) < 200_000
        and "x" * 1000 not in page.content()
    )
    assert page.locator("#injected, img").count() == 0

    page.goto("about:blank")
    page.set_content(model._repr_html_())
    assert HOSTILE[0] in page.locator("body").text_content() and page.locator("#injected").count() == 0


def test_the_policy_stops_a_script_that_is_not_ours(open_report, web_model):
    page = open_report(web_model)
    with page.expect_console_message(lambda message: "Content Security Policy" in message.text):
        page.evaluate("document.body.append(Object.assign(document.createElement('script'), {text: 'ran = 1'}))")
    assert page.evaluate("window.ran") is None
    page.events.clear()
