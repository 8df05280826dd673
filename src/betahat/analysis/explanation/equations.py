"""A formula and its value, as text and as LaTeX. Users' names appear only in the text."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from betahat.display import Heading, Section, Table, p_value
from betahat.numerics.block import Array

MOST_ROWS, _MOST_COLUMNS = 10, 7  # a larger matrix is shown as its first four and last two
_LATEX = {
    "⁻¹": "^{-1}",
    "²": "^2",
    "₀": "_0",
    "₁": "_1",
    "−": "-",
    "Σ": r"\sum ",
    "ŷ": r"\hat y",
    "ȳ": r"\bar y",
    "x̄": r"\bar x",
}


Spell = Callable[[float, bool], str]  # a number, and whether it is a p-value


def in_full(value: float, is_p: bool) -> str:
    return p_value(value, 4) if is_p or np.isnan(value) else f"{value + 0.0:.7g}"


@dataclass(frozen=True)
class Equation:
    """`formula` is our own text, in which words are upright and √[...] is a root."""

    name: str
    formula: str
    value: float | Array
    rows: Sequence[str] = ()
    columns: Sequence[str] = ()
    spell: Spell = in_full

    def _number(self, value: float) -> str:
        return self.spell(value, self.name.endswith("p_value"))

    def _cells(self, gap: str) -> tuple[list[int | None], list[int | None], list[list[str]]]:
        matrix = np.reshape(self.value, (len(self.rows), -1))
        rows, columns = _shown(len(matrix), MOST_ROWS), _shown(matrix.shape[1], _MOST_COLUMNS)
        cells = [
            [gap if i is None or j is None else self._number(matrix[i, j]) for j in columns]
            for i in rows
        ]
        return rows, columns, cells

    def sections(self) -> list[Section]:
        formula = self.formula.replace("[", "(").replace("]", ")")
        if not isinstance(self.value, np.ndarray):
            return [f"{formula} = {self._number(self.value)}".replace("= <", "<")]
        rows, columns, cells = self._cells("...")
        header = ["..." if j is None else (self.columns or [""])[j] for j in columns]
        body = [["..." if i is None else self.rows[i], *row] for i, row in zip(rows, cells)]
        return [Heading(f"{formula} ="), Table(["", *header], body)]

    def latex(self) -> str:
        formula = re.sub(r"\b(?!WX|Wy)[A-Za-z]{2,}", r"\\operatorname{\g<0>}", self.formula)
        formula = re.sub(r"√\[(.*?)\]", r"\\sqrt{\1}", formula)
        for sign, command in _LATEX.items():
            formula = formula.replace(sign, command)
        if isinstance(self.value, np.ndarray):
            rows = r" \\ ".join(" & ".join(row) for row in self._cells(r"\cdots")[2])
            value = rf"\begin{{bmatrix}} {rows} \end{{bmatrix}}"
        else:
            value = self._number(self.value)
        value = re.sub(r"e\+?(-?)0*(\d+)", r" \\times 10^{\1\2}", value)
        value = value.replace("NA", r"\text{NA}")
        return f"{formula} = {value}".replace("<", r"\lt ").replace(">", r"\gt ")


def _shown(size: int, most: int) -> list[int | None]:
    return list(range(size)) if size <= most else [0, 1, 2, 3, None, size - 2, size - 1]
