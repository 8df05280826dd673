"""The manual's examples run, its links lead somewhere, and its API page is current."""

import re
import runpy
import shlex
from pathlib import Path

import pytest
from test_task_pages import SHOWING_OUTPUT

from betahat.cli.main import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page.name not in SHOWING_OUTPUT], ids=lambda page: page.name
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, names = page.read_text("utf-8"), {}
    for language, code in re.findall(r"^```(python|sh)\n(.*?)^```", text, re.M | re.S):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        for arguments in re.findall(
            r"(?:^|bin/)betahat ((?!open).* (?:mtcars|houses|sales|--set)(?: .*)?)$", code, re.M
        ):
            assert main(shlex.split(arguments)) == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8")):
        linked = page.parent / (target or page.name)
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8").lower(), re.M)
            assert anchor in [heading.replace(" ", "-") for heading in headings]


def test_the_api_page_is_current():
    page = runpy.run_path(str(ROOT / "docs/api.py"))["page"]()
    assert page == (ROOT / "docs/api.md").read_text("utf-8"), "run: python docs/api.py"
