"""What a page shows under an example is what the example prints, and its commands run."""

import re
import shlex
from pathlib import Path

import pytest

from betahat.cli.main import main

DOCS = Path(__file__).parents[1] / "docs"
TASK_PAGES = [
    "tutorial.md",
    "forecast.md",
    "experiment.md",
    "panels.md",
    "choosing-a-model.md",
    "groups.md",
    "paper-table.md",
    "large-data.md",
]
REFERENCE_PAGES = [
    "fitting.md",
    "formulas.md",
    "data-files.md",
    "inference.md",
    "checks.md",
    "explanations.md",
    "penalised.md",
    "likelihood.md",
    "reports.md",
    "saved-models.md",
]
SHOWING_OUTPUT = TASK_PAGES + REFERENCE_PAGES
EXAMPLE = re.compile(r"^```(python|sh)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.M | re.S)


@pytest.mark.parametrize("page", SHOWING_OUTPUT)
def test_the_printed_output_is_current(page, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, code, shown in EXAMPLE.findall((DOCS / page).read_text("utf-8")):
        if language == "python":
            exec(compile(code, page, "exec"), names)
            assert capsys.readouterr().out == shown
        else:
            for arguments in re.findall(r"^betahat (.*)", code, re.M):
                assert main(shlex.split(arguments)) == 0
            capsys.readouterr()
