"""A fit's parts in the saved format: its coefficients, their covariance, and its residuals."""

import math
from typing import Any

import numpy as np

from betahat.formula.design import Design
from betahat.models.row_values import ResidualSummary
from betahat.models.variance import KINDS
from betahat.numerics.covariance import Covariance, Test
from betahat.numerics.inference import Inference
from betahat.numerics.predictor import LinearPredictor
from betahat.numerics.root import Root
from betahat.numerics.solution import Whitening
from betahat.storage.members import Member, packed, packed_triangle


def write_predictor(design: Design, predictor: LinearPredictor) -> dict[str, Any]:
    return {
        "names": design.names,
        "estimates": predictor.estimates[:-1],
        "center": predictor.center[:-1],
        "slopes": predictor.slopes[:-1],
        "base": predictor.center[-1],
        "dependencies": packed(predictor.nulls[:-1].T),
        "tolerances": predictor.slack,
    }


def read_predictor(saved: Member, design: Design) -> LinearPredictor:
    if saved["names"].texts() != design.names:
        saved["names"].refuse("the names that the terms give")
    size, slack = len(design.names), saved["tolerances"].numbers(least=0)
    nulls = np.zeros((size + 1, len(slack)))
    nulls[:-1] = saved["dependencies"].matrix(size, len(slack)).T
    return LinearPredictor(
        np.append(saved["center"].numbers(size), saved["base"].number()),
        np.append(saved["slopes"].numbers(size), 0),
        np.append(saved["estimates"].numbers(size, finite=False), np.nan),
        nulls,
        slack,
    )


def write_inference(inference: Inference) -> dict[str, Any]:
    root, covariance = inference.whitening.root, inference.covariance
    own = covariance.kind == "CR2"  # only the rows could give these again
    return {
        "cross_products": {
            "center": root.center,
            "triangle": packed_triangle(root.matrix),
            "spreads": root.spread,
            "sizes": root.size,
            "total_weight": root.weight,
        },
        "covariance": {
            "kind": covariance.kind,
            "label": covariance.label,
            "df": covariance.df,
            "residual_variance": covariance.variance,
            "effects": inference.effects,
            "meat": packed_triangle(covariance.meat),
            "blind": packed(covariance.blind),
            "coefficient_df": np.asarray(inference.coefficient_df)[:-1] if own else None,
            "overall_test": inference.overall_test._asdict() if own else None,
        },
    }


def read_inference(model: Member, design: Design, nobs: int) -> Inference:
    predictor = read_predictor(model["coefficients"], design)
    sums, saved, size = model["cross_products"], model["covariance"], len(design.names) + 1
    root = Root(
        sums["center"].numbers(size),
        sums["triangle"].triangle(size),
        sums["spreads"].numbers(size, least=0),
        sums["sizes"].numbers(size, least=0),
        nobs,
        sums["total_weight"].number(1e-300),
    )
    kept = np.flatnonzero(np.isfinite(predictor.estimates))
    rank = len(kept)
    if (0 in kept) != design.intercept or rank + len(predictor.slack) != len(design.columns):
        model["coefficients"].refuse("an estimate or a dependency for each of the model's columns")
    if rank > min(nobs, int(np.count_nonzero(root.matrix.any(axis=1)))) or not root.matrix[0, 0]:
        sums["triangle"].refuse("of as many independent columns as there are estimates")
    meat = saved["meat"].triangle(rank, finite=False) if saved["meat"] else None
    covariance = Covariance(
        saved["kind"].text((*KINDS, "nid")),
        saved["label"].text(),
        saved["residual_variance"].any_number(0),
        saved["df"].any_number(0),
        None if meat is None else meat + np.triu(meat, 1).T,
        saved["blind"].matrix(rank) if saved["blind"] else None,
    )
    whitening = Whitening.of(root, kept)
    effects = saved["effects"].numbers(rank)
    inference = Inference(predictor, whitening, effects, covariance, not design.absorbed)
    if covariance.kind == "CR2":
        vars(inference).update(
            coefficient_df=np.append(saved["coefficient_df"].numbers(size - 1, False, 0), math.nan),
            overall_test=read_test(saved["overall_test"]),
        )
    return inference


def read_test(saved: Member) -> Test:
    return Test(
        saved["statistic"].any_number(0),
        saved["df"].whole(),
        saved["df_residual"].any_number(0),
        saved["p_value"].any_number(0),
    )


def read_residuals(saved: Member) -> ResidualSummary:
    return ResidualSummary(
        tuple(saved["quartiles"].numbers(5).tolist()) if saved["quartiles"] else None,
        saved["approximate"].flag(),
        saved["mae"].number(0),
        saved["rmse"].number(0),
        saved["smearing"].any_number(0),
    )
