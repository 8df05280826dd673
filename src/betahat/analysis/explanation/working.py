"""`working`: a least-squares fit, calculated step by step with its own numbers."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from operator import add
from typing import Any

import numpy as np
import polars as pl

from betahat.analysis.explanation.equations import MOST_ROWS, Equation, Spell, in_full
from betahat.display import Heading, Printable, Section, as_html, note_sections
from betahat.errors import count, suggestion
from betahat.models.fit import Fit, as_fit
from betahat.models.row_values import RowStatistics
from betahat.numerics.block import Array
from betahat.numerics.inference import Inference
from betahat.numerics.solution import Solution

Step = Equation | str
_BY_ROW = ("X", "y", "fitted", "residuals")


def working(fit: Fit) -> "Working":
    """The calculation behind a fit from `lm`, as text, or as mathematics in a notebook.

    - `fit`: a fit from `lm`, with its rows.

    Returns a `Working`, which also maps each value's name to its number or array.

    >>> bh.working(bh.lm("mpg ~ wt", cars))["XtX"][0, 0].item()
    32.0
    """
    fit = as_fit(fit, "working()")
    fit.require_leverage("working()")
    solution = _solution(fit)

    def summarise(found: RowStatistics) -> tuple[Array, Array, Array]:
        chunk = found.chunk
        ends = _ends(np.arange(len(chunk.block)))
        per_row = np.column_stack([chunk.rows, found.fitted - chunk.offset, found.resid])
        return chunk.block.gram(chunk.weights), chunk.block.take(ends).to_dense(), per_row[ends]

    def merge(a: tuple[Array, ...], b: tuple[Array, ...]) -> tuple[Array, Array, Array]:
        return a[0] + b[0], _ends(np.vstack([a[1], b[1]])), _ends(np.vstack([a[2], b[2]]))

    gram, z, per_row = fit.fold_rows("working()", summarise, merge)
    steps = [*_estimates(fit, gram, z, per_row), *_variation(fit), *_errors(fit)]
    if solution.kept.tolist() == [0, 1] == list(fit.design.columns):
        steps += _one_predictor(fit)
    return Working(fit, steps)


def _solution(fit: Fit) -> Solution:
    return fit.require_solution("working()")


def _inference(fit: Fit) -> Inference:
    return fit.require_inference("working()")


def _ends(rows: Array) -> Array:
    """Enough of the first and the last to show."""
    return np.concatenate([rows[: MOST_ROWS - 1], rows[MOST_ROWS - 1 :][-2:]])


def _names(fit: Fit) -> list[str]:
    return [fit.design.names[j] for j in _solution(fit).kept]


def _inverse(solution: Solution, meat: Array | None = None) -> Array:
    """(X'X)⁻¹, or a sandwich, from the fit's factor: inverting X'X itself would lose digits."""
    rows = solution.whitened_coefficients
    matrix = (rows if meat is None else rows @ meat) @ rows.T
    sizes = np.sqrt(abs(matrix.diagonal()))
    return np.where(abs(matrix) < 1e-14 * np.outer(sizes, sizes), 0, matrix)


def _setting(fit: Fit) -> str:
    design, names = fit.design, _names(fit)
    text = f"X has n = {count(fit.nobs, 'row')} and k = {count(len(names), 'column')}"
    text += f". y is {' − '.join([str(design.response), *design.offsets])}."
    if design.weights:
        text += f" W is diagonal, and holds the weights w, from {design.weights}."
    if fit.predictor.has_aliased:
        text += " Aliased columns are left out, or X'X would have no inverse."
    return text


def _estimates(fit: Fit, gram: Array, z: Array, per_row: Array) -> Iterator[Step]:
    design, solution, names = fit.design, _solution(fit), _names(fit)
    kept, w = solution.kept, "W" if design.weights else ""
    labels = (name.label for name in fit.require_rows("working()").names(per_row[:, 0]))
    rows = [f"row {label}" if label.isdigit() else label for label in labels]
    yield Heading("The calculation, step by step")
    yield _setting(fit)
    yield Equation("X", "X", z[:, kept], rows, names)
    yield Equation("y", "y", z[:, -1], rows)
    yield Heading("1. The estimates")
    yield f"The coefficients with the least squared error solve the equations X'{w}X b = X'{w}y."
    yield Equation("XtX", f"X'{w}X", gram[np.ix_(kept, kept)], names, names)
    yield Equation("XtX_inv", f"(X'{w}X)⁻¹", _inverse(solution), names, names)
    yield Equation("Xty", f"X'{w}y", gram[kept, -1], names)
    yield Equation("estimate", f"b = (X'{w}X)⁻¹ X'{w}y", fit.predictor.estimates[kept], names)
    yield Heading("2. Fitted values and residuals")
    yield Equation("fitted", "ŷ = X b", per_row[:, 1], rows)
    yield Equation("residuals", "e = y − ŷ", np.where(fit.is_exact, 0, per_row[:, 2]), rows)


def _variation(fit: Fit) -> Iterator[Step]:
    found, centred = fit.statistics(), fit.design.intercept
    sse, ssr = _solution(fit).rss, _solution(fit).explained
    total = "Σ w " if fit.design.weights else "Σ "
    about, less = ("({} − ȳ)", " − 1") if centred else ("{}", "")
    df, mse = f"(k{less})" if centred else "k", _inference(fit).covariance.variance
    yield Heading("3. Sums of squares")
    if centred:
        yield "The variation about the mean is the explained part plus the rest: SST = SSR + SSE."
        mean = "Σ w y / Σ w" if fit.design.weights else "Σ y / n"
        yield Equation("mean_y", f"ȳ = {mean}", _solution(fit).root.mean[-1])
    else:
        yield "Without an intercept the sums are about zero, and still SST = SSR + SSE."
    yield Equation("sst", f"SST = {total}{about.format('y')}²", ssr + sse)
    yield Equation("ssr", f"SSR = {total}{about.format('ŷ')}²", ssr)
    yield Equation("sse", f"SSE = {total}e²", sse)
    yield Heading("4. Mean squares, R² and F")
    yield Equation("msr", f"MSR = SSR / {df}", msr := ssr / (found["df"] or np.nan))
    yield Equation("mse", "MSE = SSE / (n − k)", mse)
    yield Equation("r_squared", "R² = SSR / SST", found["r_squared"])
    adjusted = f"adjusted R² = 1 − (1 − R²) {'(n − 1)' if centred else 'n'} / (n − k)"
    yield Equation("adj_r_squared", adjusted, found["adj_r_squared"])
    if _inference(fit).covariance.meat is None:
        yield Equation("f", "F = MSR / MSE", found["statistic"])
    else:
        yield Equation("classical_f", "MSR / MSE", msr / mse)
        yield "That ratio is the classical F. This fit's is Wald's, from the covariance in step 5."
        yield Equation("f", "F", found["statistic"])
    yield Equation("f_p_value", "p = P(larger F)", found["p_value"])


def _errors(fit: Fit) -> Iterator[Step]:
    solution, covariance, names = _solution(fit), _inference(fit).covariance, _names(fit)
    inverse = "(X'WX)⁻¹" if fit.design.weights else "(X'X)⁻¹"
    tidy = fit.estimates_table(0.95).drop_nulls("estimate")
    errors = tidy["std_error"].to_numpy()
    yield Heading("5. Standard errors and tests")
    yield Equation("variance", "s² = SSE / (n − k)", covariance.variance)
    yield Equation("sigma", "s", covariance.variance**0.5)
    if covariance.meat is None:
        formula, matrix = f"s² {inverse}", covariance.variance * _inverse(solution)
    else:
        yield (
            f"This fit's errors are {covariance.label}. So its covariance is not s² {inverse} but "
            "a sandwich, where M sums products of the rows of X times their residuals."
        )
        formula, matrix = f"{inverse} M {inverse}", _inverse(solution, covariance.meat)
    matrix[np.isnan(np.outer(errors, errors))] = np.nan
    yield Equation("vcov", f"V = {formula}", matrix, names, names)
    yield Equation("std_error", "se = √[diag V]", errors, names)
    yield Equation("t", "t = b / se", tidy["statistic"].to_numpy(), names)
    df = _inference(fit).coefficient_df
    own = "each term's own Satterthwaite" if isinstance(df, np.ndarray) else f"{df:,.0f}"
    yield f"The tests are two-sided. T has Student's distribution on {own} degrees of freedom."
    yield Equation("p_value", "p = 2 P(T > |t|)", tidy["p_value"].to_numpy(), names)


def _one_predictor(fit: Fit) -> Iterator[Step]:
    solution, w = _solution(fit), "w " if fit.design.weights else ""
    x, y = solution.root.matrix[1:, 1], solution.root.matrix[1:, -1]
    variance, covariance = x @ x / (fit.nobs - 1), x @ y / (fit.nobs - 1)
    yield Heading("6. The same line, from the covariance and the variance")
    yield f"With one predictor, x = {fit.design.names[1]}, no matrices are needed."
    yield Equation("mean_x", "x̄ = Σ w x / Σ w" if w else "x̄ = Σ x / n", solution.root.mean[1])
    yield Equation("cov_xy", f"cov(x, y) = Σ {w}(x − x̄)(y − ȳ) / (n − 1)", covariance)
    yield Equation("var_x", f"var(x) = Σ {w}(x − x̄)² / (n − 1)", variance)
    yield Equation("slope", "b₁ = cov(x, y) / var(x)", covariance / variance)
    yield Equation("intercept", "b₀ = ȳ − b₁ x̄", fit.predictor.estimates[0])
    if _inference(fit).covariance.meat is None:
        error = (_inference(fit).covariance.variance / (x @ x)) ** 0.5
        yield Equation("slope_error", "se(b₁) = s / √[(n − 1) var(x)]", error)


@dataclass(frozen=True, repr=False, eq=False)
class Working(Printable, Mapping[str, Any]):
    """The result of `working`: it prints, and maps each name to a number or an array."""

    fit: Fit
    steps: list[Step]

    def _equations(self) -> dict[str, Equation]:
        return {step.name: step for step in self.steps if isinstance(step, Equation)}

    def __iter__(self) -> Iterator[str]:
        return iter(self._equations())

    def __len__(self) -> int:
        return len(self._equations())

    def __getitem__(self, name: str) -> Any:
        if name not in (equations := self._equations()):
            raise KeyError(f"No value is named {name!r}. {suggestion(str(name), equations)}")
        if name not in _BY_ROW:
            return np.array(equations[name].value)[()]
        kept = _solution(self.fit).kept

        def of_chunk(found: RowStatistics) -> list[Array]:
            if name in ("X", "y"):
                return [found.chunk.block.to_dense()[:, kept if name == "X" else -1]]
            return [found.fitted - found.chunk.offset if name == "fitted" else found.resid]

        return np.concatenate(self.fit.fold_rows("working()", of_chunk, add))

    def tidy(self) -> pl.DataFrame:
        """`name`, `row`, `column` and `value`, of all but the values for each row of data."""
        cells = [
            (step.name, *place, value)
            for step in self._equations().values()
            if step.name not in _BY_ROW
            for place, value in zip(
                product(step.rows or [""], step.columns or [""]), np.ravel(step.value)
            )
        ]
        schema = {"name": str, "row": str, "column": str, "value": float}
        table = pl.DataFrame(cells, schema, orient="row").fill_nan(None)
        return table.with_columns(pl.col("row", "column").replace("", None))

    def _shown(self) -> list[Any]:
        filled = (s for s in self.steps if not isinstance(s, Equation) or np.size(s.value))
        return [*filled, *note_sections(self.fit.notes)]

    def sections(self) -> list[Section]:
        return self.spelt({}, in_full)

    def spelt(self, names: Mapping[str, str], spell: Spell) -> list[Section]:
        """The sections, with other names for the coefficients and another way to write numbers."""
        sections: list[Section] = []
        was_number = False
        for step in self._shown():
            if isinstance(step, Equation):
                rows, columns = (
                    [names.get(n, n) for n in own] for own in (step.rows, step.columns)
                )
                step = replace(step, rows=rows, columns=columns, spell=spell)
            is_number = isinstance(step, Equation) and not step.rows
            parts = step.sections() if isinstance(step, Equation) else [step]
            if is_number and was_number:  # a run of numbers makes one paragraph
                sections[-1] = f"{sections[-1]}\n{parts[0]}"
            else:
                sections += parts
            was_number = is_number
        return sections

    def _repr_html_(self) -> str:
        return "\n\n".join(
            f"$${step.latex()}$$"
            if isinstance(step, Equation)
            else as_html([step]).replace("$", "&#36;")
            for step in self._shown()
        )

    # The same text serves where a notebook typesets Markdown but not HTML.
    _repr_markdown_ = _repr_html_
