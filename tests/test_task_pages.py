"""What a task page shows under an example is what the example prints."""

import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[1] / "docs"


@pytest.mark.parametrize(
    "page", ["choosing-a-model.md", "experiment.md", "forecast.md", "groups.md"]
)
def test_the_printed_output_is_current(page, capsys):
    pattern, names = r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", {}
    for code, shown in re.findall(pattern, (DOCS / page).read_text("utf-8"), re.M | re.S):
        exec(code, names)
        assert capsys.readouterr().out == shown
