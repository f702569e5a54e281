"""Each part of the pages once more, in Firefox. Playwright drives only its own build of that, so Selenium does."""

import base64
from pathlib import Path

import pytest

import ringfence as rf
from tests.report.conftest import pdf_pages, program
from tests.report.test_exports import muted, numbers
from tests.report.test_series_page import PEAK, START, STEP, spiked

OFFLINE = {
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.proxy.type": 0,
}


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture(scope="module")
def firefox(downloads):
    binary, driver = program("firefox-esr", "firefox"), program("geckodriver")
    from selenium import webdriver

    options = webdriver.FirefoxOptions()
    options.binary_location = binary
    options.add_argument("--headless")
    for name, value in (OFFLINE | {"browser.download.folderList": 2, "browser.download.dir": str(downloads)}).items():
        options.set_preference(name, value)
    with webdriver.Firefox(options, webdriver.FirefoxService(driver)) as firefox:
        yield firefox


def find(firefox, selector):
    return firefox.find_element("css selector", selector)


def printed(firefox):
    Path("report.pdf").write_bytes(base64.b64decode(firefox.print_page()))
    return pdf_pages("report.pdf")


def test_searching_marking_saving_and_printing(firefox, downloads, server, attacked, tmp_path, monkeypatch):
    from selenium.webdriver import Keys
    from selenium.webdriver.support.wait import WebDriverWait

    monkeypatch.chdir(downloads)
    rf.write_report(server, tmp_path / "report.html", attacked, label="label", normal="BENIGN")
    firefox.get((tmp_path / "report.html").as_uri())
    assert "06:00" in find(firefox, "#time-axis").get_property("textContent")

    false_alarms = numbers(server.check(attacked)["anomaly"] & (attacked["label"] == "BENIGN"))
    find(firefox, "#search").send_keys("BENIGN")
    assert find(firefox, "#matches").text == f"{len(false_alarms)} rows found."
    find(firefox, "#row-table tbody a").send_keys(Keys.ENTER)
    assert find(firefox, ".broken .witness").is_displayed()

    for button in "#mark-matching", "[data-export=mute]", "#export-save":
        find(firefox, button).click()
    saved = Path("mute.toml")
    WebDriverWait(firefox, 20).until(lambda _: saved.exists() and saved.stat().st_size)
    assert muted(server.prepare(attacked)) == false_alarms

    pages = printed(firefox)
    assert len(pages) <= 4 and "2 incidents in 3,360 rows" in pages[0] and "leaves out the listed rows" in pages[0]
    assert "60 found" in " ".join(pages) and "Mute file" not in " ".join(pages)


def test_hovering_zooming_and_printing_a_series(firefox, tmp_path, monkeypatch):
    from selenium.webdriver import ActionChains

    monkeypatch.chdir(tmp_path)
    rf.write_report(spiked(), "report.html")
    firefox.get((tmp_path / "report.html").as_uri())
    plot = find(firefox, ".whole .zoomable")
    before = plot.get_property("textContent")
    offset = round(plot.rect["width"] * (PEAK / 2999 - 0.5))
    ActionChains(firefox, duration=0).move_to_element_with_offset(plot, offset, 0).perform()
    assert find(firefox, ".readout").text.startswith(f"{START + PEAK * STEP} · load 7.25")
    ActionChains(firefox, duration=0).click_and_hold().move_by_offset(20, 0).release().perform()
    assert plot.get_property("textContent") != before and "12:00" in plot.get_property("textContent")
    (page,) = printed(firefox)
    assert "1 odd span in 3,000 points" in page and "12:00" in page
