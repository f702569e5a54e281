"""The manual's examples run, and its links lead somewhere."""

import os
import re
import runpy
import subprocess
import sysconfig
from pathlib import Path

import pytest

import ringfence as rf
from ringfence.cli import COMMANDS

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def text_of(page):
    return page.read_text(encoding="utf-8")


def examples():
    """Each page's runnable blocks, in order."""
    for page in PAGES:
        blocks = [(language, code) for language, code in BLOCK.findall(text_of(page)) if language in ("python", "sh")]
        if blocks:
            yield pytest.param(blocks, id=page.stem)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty working folder, with this environment's `ringfence` first on the path."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    return tmp_path


@pytest.mark.parametrize("blocks", list(examples()))
def test_the_examples_of_a_page_run(blocks, folder, request):
    if any("data/" in code for _, code in blocks):
        (folder / "data").symlink_to(request.getfixturevalue("public_data"))
    names = {"__name__": "__main__"}
    for language, code in blocks:
        if language == "python":
            exec(code, names)
        else:
            subprocess.run(["bash", "-euxo", "pipefail", "-c", code], stdin=subprocess.DEVNULL, check=True, timeout=600)


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_an_example_script_runs(script, folder, capsys):
    if "import torch" in text_of(script):
        pytest.importorskip("torch", reason="this example needs PyTorch, which the extra `dev` leaves out")
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", BLOCK.sub("", text_of(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """The file and the anchor of each link that stays in the project."""
    for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", BLOCK.sub("", text_of(page))):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def test_links_lead_somewhere():
    broken = [
        f"{page.name}: {path.name}#{anchor}"
        for page in PAGES
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert not broken


def test_the_pages_that_the_code_names_exist():
    sources = [path for folder in ("src", "benchmarks") for path in (ROOT / folder).rglob("*.py")]
    named = {name for path in sources for name in re.findall(r"docs/[\w-]+\.md", text_of(path))}
    assert named
    assert not [name for name in named if not (ROOT / name).exists()]


def test_the_json_in_the_manual_is_a_rule_set():
    [text] = [code for language, code in BLOCK.findall(text_of(ROOT / "docs/rules.md")) if language == "json"]
    assert rf.RuleSet.from_json(text).is_anomaly([[53, 4], [53, 5], [80, 4]]).tolist() == [False, True, True]


def test_the_readme_lists_every_page():
    assert {page.resolve() for page in ROOT.glob("docs/*.md")} <= {path for path, _ in links(ROOT / "README.md")}


@pytest.mark.parametrize(
    ("page", "names"), [("api.md", rf.__all__), ("commands.md", COMMANDS)], ids=["api", "commands"]
)
def test_the_reference_has_every_public_name(page, names):
    assert set(names) <= set(re.findall(r"`(?:rf\.)?(\w+)", text_of(ROOT / "docs" / page)))
