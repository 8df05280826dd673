"""The manual's examples run, its links lead somewhere, and its API page is current."""

import re
import runpy
import shlex
from pathlib import Path

import pytest

from betahat.cli.main import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, names = page.read_text("utf-8"), {}
    for language, code in re.findall(r"^```(python|sh)\n(.*?)^```", text, re.M | re.S):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        for arguments in re.findall(
            r"(?:^|bin/)betahat ((?!open).* (?:mtcars|houses|sales|--set)(?: .*)?)$", code, re.M
        ):
            assert main(shlex.split(arguments)) == 0
    for target, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", text):
        linked = page.parent / (target or page.name)
        assert linked.exists()
        assert not anchor or f"# {anchor.replace('-', ' ')}\n" in linked.read_text("utf-8").lower()


def test_the_api_page_is_current():
    page = runpy.run_path(str(ROOT / "docs/api.py"))["page"]()
    assert page == (ROOT / "docs/api.md").read_text("utf-8"), "run: python docs/api.py"
