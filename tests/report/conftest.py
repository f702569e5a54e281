import os
import re
import shutil
import subprocess
from html import unescape

import numpy as np
import polars as pl
import pytest

import ringfence as rf
from ringfence.simulation import simulate_flows
from tests.cli.conftest import run, web_model  # noqa: F401
from tests.fitting.days import DAY, day, scan
from tests.triage.events import calls, with_planted

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="session")
def traffic():
    return simulate_flows(600, each_attack=50, seed=1)


@pytest.fixture(scope="session")
def server():
    return rf.fit(day(0))


@pytest.fixture(scope="session")
def attacked():
    """A labelled day of the server. Incident 1 is a scan of 300 ports, and 2 a beacon of 60 ordinary flows."""
    rows = with_planted(scan(300, DAY + 500), calls(np.full(60, 120)))
    label = pl.col("planted").replace_strict({0: "BENIGN", 1: "scan", 2: "beacon"})
    return rows.with_columns(label=label).drop("planted")


def program(*names):
    """The path of a browser or its driver. CI must have it."""
    if not (path := next(filter(None, map(shutil.which, names)), None)):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {names[0]}; .ci/browser installs it")
    return path


def pdf_pages(path):
    text = subprocess.run([program("pdftotext"), path, "-"], capture_output=True, text=True, check=True).stdout
    return [" ".join(page.split()) for page in text.split("\f")[:-1]]


@pytest.fixture
def words(tmp_path):
    """The text of a report: of the file at a path, or of the one that `write_report` makes of the arguments."""

    def words(subject, *data, **options):
        path = tmp_path / "words.html"
        if isinstance(subject, str):
            path = tmp_path / subject
        else:
            rf.write_report(subject, path, *data, **options)
        page = path.read_text("utf-8")
        body = page[page.index("<body>") : page.index("<script")]
        assert not re.search(r'="[^"]*\b(nan|inf)\b[^"]*"', body)
        return " ".join(unescape(re.sub(r"<[^>]*>", " ", body)).split())

    return words


@pytest.fixture(scope="module")
def browser():
    chromium = program("chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def open_report(browser, tmp_path):
    """Write report.html, if given a subject, and open it. It must log nothing, and ask for no file but itself."""
    page, path, events = browser.new_page(offline=True), tmp_path / "report.html", []
    page.on("console", lambda message: events.append(message.text))
    page.on("pageerror", lambda error: events.append(str(error)))
    page.on("request", lambda request: request.url == path.as_uri() or events.append(request.url))
    page.events = events
    page.set_default_timeout(10_000)

    def open_report(subject=None, *data, **options):
        if subject is not None:
            rf.write_report(subject, path, *data, **options)
        page.goto(path.as_uri())
        return page

    yield open_report
    page.close()
    assert not events
