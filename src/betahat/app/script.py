"""The analysis as a Python script. The user's text enters it only through `repr`."""

from collections.abc import Mapping
from typing import Any

import betahat as bh
from betahat.analysis.predictions import usual_settings
from betahat.app import predictions, tables
from betahat.app.state import Analysis, Data, DataFile, Model


def script(analysis: Analysis, fit: bh.Fit) -> str:
    data, level = analysis.data, analysis.level
    assert data
    lines = ["import betahat as bh", "", f"data = {_reading(data.file)}"]
    if (number := tables.number_column(data.file)) in (tables.where(data) or ""):
        # In place, so that the table still knows how its file wrote numbers and dates.
        lines.append(f"data.insert_column(0, data.with_row_index({number!r}, 1).to_series())")
    if data.sort_by:
        times = tables.times_formula(data.file, data.sort_by)
        key = f"bh.model_matrix({times!r}, data).to_series()" if times else repr(data.sort_by)
        lines.append(f"data = data.sort({key}, maintain_order=True)")
    lines += ["", f"fit = {_fitting(data, analysis.model)}", "print(fit)"]
    lines.append(f"print(bh.explain(fit, level={level!r}))")
    if others := [model for model in analysis.kept if model != analysis.model]:
        lines += ["", "kept = [", *(f"    {_fitting(data, model)}," for model in others), "]"]
        lines.append("print(bh.table([*kept, fit]))")
    how, possible = usual_settings(fit, level), predictions.answers(analysis, fit)
    if "prediction" in possible:
        row = predictions.typed_row(analysis, fit)
        lines += ["", f"print({_call('fit.predict', [repr(row)], how)})"]
    if "predictions" in possible and analysis.new_file:
        lines += ["", f"new = {_reading(analysis.new_file)}"]
        lines.append(f"print({_call('fit.predict', ['new'], how)})")
    if "forecast" in possible:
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
