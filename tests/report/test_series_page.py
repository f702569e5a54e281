"""The page of a series, used in Chromium."""

import re
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import ringfence as rf
from ringfence.report import series_page
from tests.report.test_browser import HOSTILE

START, STEP, PEAK = datetime(2024, 1, 20, 3, 7), timedelta(minutes=30), 2345


def noisy_wave():
    return np.sin(np.arange(3000) / 8) + np.random.default_rng(0).normal(0, 0.05, 3000)


def timed(values):
    return pl.DataFrame({"time": [START + STEP * point for point in range(len(values))], "load": values})


def spiked():
    wave = noisy_wave()
    wave[PEAK] = 7.25
    return rf.WindowDetector(window=50).scan(timed(wave), top=1)


def ticks(page):
    return page.locator(".whole svg[data-trace='0'] .tick").all_text_contents()


@pytest.mark.parametrize("most_values", [300_000, 900])
def test_a_peak_is_dated_by_hovering_and_zooming(open_report, monkeypatch, most_values):
    monkeypatch.setattr(series_page, "_MOST_VALUES", most_values)
    page = open_report(spiked())
    assert ("of 3,000 points" in page.inner_text(".whole")) == (most_values == 900)
    whole = ticks(page)
    assert len(whole) >= 4 and {datetime.fromisoformat(tick).weekday() for tick in whole} == {0}

    box = page.locator(".whole .clipped").first.evaluate("svg => svg.parentElement.getBoundingClientRect().toJSON()")
    x, y = box["x"] + box["width"] * PEAK / 2999, box["y"] + 60
    page.mouse.move(x, y)
    assert page.inner_text(".whole .readout").startswith(f"{START + PEAK * STEP} · load 7.25 · score")
    page.mouse.move(x - 6, y)
    page.mouse.down()
    page.mouse.move(x + 6, y)
    page.mouse.up()
    assert len(ticks(page)) >= 3 and all(re.fullmatch(r"\d\d:00|2024-03-0\d( \d\d:00)?", tick) for tick in ticks(page))
    page.click(".whole [data-zoom=reset]")
    assert ticks(page) == whole

    page.mouse.move(x, y)
    page.press(".whole svg[data-trace='0']", "+")
    page.keyboard.press("ArrowRight")
    assert ticks(page) != whole and page.inner_text(".whole .readout").startswith(str(START + (PEAK + 1) * STEP))


@pytest.mark.parametrize("fitted", [False, True])
def test_a_span_lies_over_its_nearest_stretch(open_report, fitted):
    wave, detector = noisy_wave(), rf.WindowDetector(window=100)
    if fitted:
        detector.fit(pl.DataFrame({HOSTILE[0]: wave[:1500]}))
    wave[2000:2040] *= 0.3
    page = open_report(detector.scan(pl.DataFrame({HOSTILE[0]: wave}), top=1))
    assert page.inner_text("h1") == "1 odd span in 3,000 points" and page.inner_text(".whole p") == HOSTILE[0]
    assert float(page.get_attribute(".plot .odd", "x")[:-1]) == pytest.approx(100 * 2000 / 3000, abs=4)
    found, normal = (
        dict(map(float, point.split()) for point in page.get_attribute(path, "d")[1:-2].split("L"))
        for path in (".found", ".normal")
    )
    gaps = [abs(found[x] - y) for x, y in normal.items()]
    assert np.median(gaps) < 5 and max(gaps) > 20


def test_a_fleet_shows_each_span_in_its_own_series(run, open_report):
    calm = timed(noisy_wave()[:800])
    odd = calm.with_columns(load=pl.when(pl.int_range(pl.len()) == 500).then(9.0).otherwise("load"))
    hosts = {"calm": calm, "odd": odd, "stopped": calm.head(600)}
    pl.concat(rows.with_columns(host=pl.lit(name)) for name, rows in hosts.items()).write_csv("hosts.csv")
    run("series hosts.csv --by host --report report.html")
    page = open_report()
    assert page.inner_text("h1") == "2 odd spans in 3 series" and "host=calm" not in Path("report.html").read_text()
    assert sorted(page.locator(".whole > p:first-child").all_inner_texts()) == ["host=odd: load", "host=stopped: load"]
    chart = page.locator("#spans figure", has_text="host=odd")
    chart.locator(".zoomable").hover()
    assert chart.locator(".readout").inner_text().startswith(f"{START + 500 * STEP} · load 9")
