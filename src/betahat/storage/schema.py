"""Each kind of fit as the `model` of the saved format, which docs/saved-models.md describes."""

from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import numpy as np

from betahat.models.fit import Fit
from betahat.models.likelihood.normal import NormalFit, NormalLikelihood
from betahat.models.linear.lm import LeastSquares, LinearFit
from betahat.models.penalised.elastic_net import ElasticNet
from betahat.models.penalised.fit import PenalisedFit
from betahat.models.quantile import Quantile, QuantileFit
from betahat.models.row_values import RowValues
from betahat.numerics.inference import Inference
from betahat.numerics.penalised.training import Penalty
from betahat.numerics.penalised.tuning import Path
from betahat.numerics.solution import Solution
from betahat.storage.design import read_design, write_design
from betahat.storage.members import Member, packed, plain
from betahat.storage.panels import (
    read_absorbed,
    read_instruments,
    write_absorbed,
    write_instruments,
)
from betahat.storage.parts import (
    read_inference,
    read_predictor,
    read_residuals,
    write_inference,
    write_predictor,
)

Fields = dict[str, Any]


def write_model(fit: Fit) -> Fields:
    name, method = next(pair for pair in _METHODS.items() if pair[1].result is type(fit))
    model = {"method": name, "nobs": fit.nobs, "notes": fit.notes}
    model |= write_design(fit.design, fit.ranges)
    model["coefficients"] = write_predictor(fit.design, fit.predictor) if fit.row_values else None
    if fit.inference:
        model |= write_inference(fit.inference)
    return plain(model | method.write(fit))


def read_model(model: Member) -> Fit:
    design, ranges = read_design(model)
    shared = {"design": design, "ranges": ranges, "nobs": model["nobs"].whole(1)}
    shared["notes"] = list(model["notes"].texts())
    name = model["method"].text(_METHODS if design.is_plain else ["least squares"])
    return _METHODS[name].read(model, shared)


def _solution(inference: Inference, rss: float) -> Solution:
    whitening = inference.whitening
    parts = whitening.root, whitening.kept, whitening.inverse
    return Solution(*parts, inference.predictor, inference.effects, rss)


def _write_linear(fit: LinearFit) -> Fields:
    statistics = {"rss": fit.squares.rss, "log_weight": fit.log_weight, "lags": fit.estimator.lags}
    members = {"statistics": statistics, "residuals": asdict(fit.residual_summary)}
    if fit.absorbed:
        members["absorbed"] = write_absorbed(fit.absorbed)
    if fit.instruments:
        members["instrument_tests"] = write_instruments(fit.instruments)
    return members


def _read_linear(model: Member, shared: Fields) -> LinearFit:
    inference, saved = read_inference(model, shared["design"], shared["nobs"]), model["statistics"]
    solution = _solution(inference, saved["rss"].number(0))
    design, absorbed, instruments = shared["design"], None, None
    if design.absorbed:
        absorbed = read_absorbed(model["absorbed"], design, len(inference.predictor.slack))
        demeaned = replace(inference.predictor, center=solution.root.center)
        solution = replace(solution, predictor=demeaned, absorbed_df=absorbed.df)
    values = RowValues.of_solution(solution)
    if design.instrumented:
        instruments = read_instruments(model["instrument_tests"], design)
        values = replace(values, leverage=None)
    lags = saved["lags"].whole() if saved["lags"] else None
    fit = LinearFit(
        **shared,
        estimator=LeastSquares(inference.covariance.kind, lags),
        row_values=values,
        inference=inference,
        solution=None if instruments else solution,
        absorbed=absorbed,
        instruments=instruments,
        squares=solution,
        log_weight=saved["log_weight"].number(),
    )
    vars(fit)["residual_summary"] = read_residuals(model["residuals"])
    return fit


def _write_normal(fit: NormalFit) -> Fields:
    statistics = {
        "rss": fit.least_squares.rss,
        "sigma": fit.sigma,
        "iterations": fit.iterations,
        "least_squares": fit.least_squares.predictor.estimates[:-1],
    }
    return {"statistics": statistics, "residuals": asdict(fit.residual_summary)}


def _read_normal(model: Member, shared: Fields) -> NormalFit:
    inference, saved = read_inference(model, shared["design"], shared["nobs"]), model["statistics"]
    solution = _solution(inference, saved["rss"].number(0))
    direct = np.append(saved["least_squares"].numbers(len(shared["design"].names), False), np.nan)
    fit = NormalFit(
        **shared,
        estimator=NormalLikelihood(),
        row_values=RowValues.of_solution(solution),
        inference=inference,
        sigma=saved["sigma"].number(0),
        iterations=saved["iterations"].whole(),
        least_squares=replace(solution, predictor=replace(solution.predictor, estimates=direct)),
    )
    vars(fit)["residual_summary"] = read_residuals(model["residuals"])
    return fit


def _write_quantile(fit: QuantileFit) -> Fields:
    found = fit.statistics()
    return {"statistics": {name: found[name] for name in ("quantile", "loss", "rmse", "mae")}}


def _read_quantile(model: Member, shared: Fields) -> QuantileFit:
    inference, saved = read_inference(model, shared["design"], shared["nobs"]), model["statistics"]
    return QuantileFit(
        **shared,
        estimator=Quantile(saved["quantile"].number(1e-300, 1)),
        row_values=RowValues(inference.predictor, saved["rmse"].number(0)),
        inference=inference,
        loss=saved["loss"].number(0),
        mae=saved["mae"].number(0),
    )


def _write_penalised(fit: PenalisedFit) -> Fields:
    penalty, solved = fit.penalty, fit.solved
    validation = None
    if fit.errors is not None:
        validation = {"folds": fit.folds, "mean_error": fit.errors[0], "std_error": fit.errors[1]}
    return {
        "penalty": {name: getattr(penalty, name) for name in ("alpha", "factors", "standardize")},
        "path": {
            "lambdas": solved.lambdas,
            "columns": solved.columns + 1,
            "center": solved.origin,
            "bases": solved.level,
            "slopes": packed(solved.slopes),
            "r_squared": solved.r_squared,
        },
        "cross_validation": validation,
        "statistics": {"least_squares": fit.least_squares},
        "residuals": {at: asdict(summary) for at, summary in fit.residual_summaries.items()},
    }


def _read_penalised(model: Member, shared: Fields) -> PenalisedFit:
    design, saved, validation = shared["design"], model["penalty"], model["cross_validation"]
    width, alpha = len(design.names) - 1, saved["alpha"].number(0, 1)
    factors = saved["factors"].numbers(width, least=0)
    solved, errors = _read_path(model["path"], width), None
    if validation:
        names = "mean_error", "std_error"
        errors = np.array([validation[n].numbers(len(solved.lambdas), False, 0) for n in names])
    fit = PenalisedFit(
        **shared,
        estimator=ElasticNet(alpha),
        penalty=Penalty(alpha, factors, saved["standardize"].flag(), design.intercept),
        solved=solved,
        errors=errors,
        folds=validation["folds"].whole(2) if validation and validation["folds"] else None,
    )
    if model["coefficients"]:  # it repeats a row of the path, for other programs
        read_predictor(model["coefficients"], design)
    direct = model["statistics"]["least_squares"]
    vars(fit).update(
        least_squares=direct.numbers(len(design.columns), finite=False) if direct else None,
        residual_summaries={at: read_residuals(model["residuals"][at]) for at in fit.choices},
    )
    return fit


def _read_path(saved: Member, width: int) -> Path:
    lambdas = saved["lambdas"].numbers(least=0)
    columns = np.array([item.whole(1, width) for item in saved["columns"].items()], int) - 1
    if not len(lambdas) or len(set(columns)) < len(columns):
        saved.refuse("a path of one or more lambdas, with distinct columns")
    return Path(
        lambdas,
        columns,
        saved["center"].numbers(len(columns)),
        saved["bases"].numbers(len(lambdas)),
        saved["slopes"].matrix(len(columns), len(lambdas)),
        saved["r_squared"].numbers(len(lambdas), finite=False),
    )


class _Method(NamedTuple):
    result: type[Fit]
    write: Callable[[Any], Fields]  # the members that only this method has
    read: Callable[[Member, Fields], Fit]


_METHODS = {
    "least squares": _Method(LinearFit, _write_linear, _read_linear),
    "maximum likelihood": _Method(NormalFit, _write_normal, _read_normal),
    "quantile": _Method(QuantileFit, _write_quantile, _read_quantile),
    "elastic net": _Method(PenalisedFit, _write_penalised, _read_penalised),
}
