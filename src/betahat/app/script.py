"""The analysis as a Python script. The user's text enters it only through `repr`."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import betahat as bh
from betahat.app import predictions, tables
from betahat.app.state import Analysis, Data, DataFile, Model
from betahat.errors import BetahatError


def script(analysis: Analysis, fit: bh.Fit) -> str:
    data, level = analysis.data, analysis.level
    assert data
    lines = ["import betahat as bh", "", f"data = {_reading(data.file)}"]
    if (number := tables.number_column(data.file)) in (tables.where(data) or ""):
        lines.append(f"data = data.with_row_index({number!r}, offset=1)")
    if data.sort_by:
        lines.append(f"data = data.sort({data.sort_by!r}, maintain_order=True)")
    lines += ["", f"fit = {_fitting(data, analysis.model)}", "print(fit)"]
    lines.append(f"print(bh.explain(fit, level={level!r}))")
    if others := [model for model in analysis.kept if model != analysis.model]:
        lines += ["", "kept = [", *(f"    {_fitting(data, model)}," for model in others), "]"]
        lines.append("print(bh.table([*kept, fit]))")
    how = predictions.options(fit, level)
    if analysis.typed:
        row = predictions.typed_row(analysis, fit)
        lines += ["", f"print({_call('fit.predict', [repr(row)], how)})"]
    if analysis.new_file:
        lines += ["", f"new = {_reading(analysis.new_file)}"]
        lines.append(f"print({_call('fit.predict', ['new'], how)})")
    if analysis.forecast:
        with suppress(BetahatError):  # the model may have lost its time since
            call = predictions.forecast_call(analysis, fit)
            arguments = ["fit", *map(repr, call.arguments)]
            lines += ["", f"print({_call('bh.forecast', arguments, call.options)})"]
    return "\n".join(lines) + "\n"


def _reading(file: DataFile) -> str:
    return _call("bh.read" if file.path else "bh.dataset", [repr(file.name)], dict(file.reading))


def _fitting(data: Data, model: Model) -> str:
    request = tables.request(data, model)
    return _call(f"bh.{request.method}", [repr(request.formula), "data"], request.options)


def _call(function: str, arguments: list[str], options: Mapping[str, Any]) -> str:
    keywords = (f"{name}={value!r}" for name, value in options.items())
    return f"{function}({', '.join([*arguments, *keywords])})"
