"""From a request to its results: the one way, which the command line and the app share."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

import betahat as bh
from betahat.data.datasets import CREDITS
from betahat.data.reading.read import scan
from betahat.display import Heading, Printable, Section, frame_table, note_sections
from betahat.formula.rows import has_columns


def bundled(name: str) -> pl.DataFrame | None:
    """The example of this name, unless a file has it."""
    return bh.dataset(name) if name in CREDITS and not os.path.isfile(name) else None


def open_data(name: str, reading: Mapping[str, Any], formulas: Sequence[str] = ()) -> "bh.Data":
    """A bundled example or a file, which is streamed if it is large. Of a workbook's sheets, the
    one that has the formulas' columns is read."""
    if (example := bundled(name)) is not None:
        return example

    def wanted(names: Sequence[str]) -> bool:
        return all(has_columns(formula, names) for formula in formulas)

    return scan(name, wanted=wanted if formulas else None, **reading)


@dataclass(frozen=True)
class Call:
    """One of the library's public functions, and what it takes after the fit."""

    function: str
    arguments: tuple[Any, ...] = ()
    options: Mapping[str, Any] = field(default_factory=dict)

    def on(self, fit: "bh.Fit") -> Any:
        return getattr(bh, self.function)(fit, *self.arguments, **self.options)


@dataclass(frozen=True)
class Request:
    """A model to fit, as plain data."""

    formula: str
    method: str = "lm"  # the fitting function's name
    options: Mapping[str, Any] = field(default_factory=dict)  # of that function

    def fit(self, data: "bh.Data") -> "bh.Fit":
        return getattr(bh, self.method)(self.formula, data, **self.options)


@dataclass(frozen=True, repr=False)
class Results(Printable):
    fit: "bh.Fit | bh.GroupFits"
    answers: Mapping[str, Any]

    @property
    def notes(self) -> list[str]:
        """The fit's, and then those of any predictions."""
        return list(dict.fromkeys(note for one in [self.fit, *self._ahead] for note in one.notes))

    @property
    def _ahead(self) -> list[Any]:
        return [one for name, one in self.answers.items() if name in ("forecast", "predictions")]

    def sections(self, level: float | None = None) -> list[Section]:
        """With a `level`, the coefficients' intervals follow the fit."""
        sections = self.fit.sections()
        if level is not None and "conf_low" in (table := self._coefficients(level)):
            sections += [Heading(f"{100 * level:g}% confidence intervals")]
            sections += [frame_table(table.drop("std_error", "statistic", "p_value"))]
        shown = note_sections(self.fit.notes)  # once is enough
        more = (section for answer in self.answers.values() for section in answer.sections())
        return [*sections, *(section for section in more if section not in shown)]

    def records(self, level: float = 0.95) -> dict[str, Any]:
        """Every table, as JSON's values."""
        fit = self.fit
        found: dict[str, Any] = {"coefficients": records(self._coefficients(level))}
        if isinstance(fit, bh.Model):
            found["model"] = records(fit.glance())[0]
            if fit.penalty_path and fit.penalty_path.cv is not None:
                found["cv"] = records(fit.penalty_path.cv)
        else:
            found["models"] = records(fit.glance())
        return found | {name: records(answer.tidy()) for name, answer in self.answers.items()}

    def _coefficients(self, level: float) -> pl.DataFrame:
        fit: Any = self.fit
        return fit.tidy() if getattr(fit, "penalty_path", None) else fit.tidy(level)

    def to_report(self) -> list[Any]:
        """What was asked of the future comes before the fit's details."""
        others = [one for one in self.answers.values() if one not in self._ahead]
        return [*self._ahead, self.fit, *others]


def records(table: pl.DataFrame) -> list[dict[str, Any]]:
    """JSON has no infinity, so that is null too."""
    floats = pl.selectors.float()
    return table.with_columns(pl.when(floats.is_finite()).then(floats)).to_dicts()
