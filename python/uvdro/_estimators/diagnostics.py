"""Warnings about fits that ran, but that the user should not take at face value."""

import math
from collections.abc import Sequence

import numpy as np

from uvdro._annotations import Variable, unannotated
from uvdro._annotations.guards import warn_if_only_hard_rows, warn_if_outcome_leaks
from uvdro._estimators.data import TrainingData
from uvdro._solver.distances.rows import coincident_groups
from uvdro._solver.training.exact import Solution
from uvdro._solver.training.settings import Settings
from uvdro._utils.messages import (
    CollapseWarning,
    Message,
    OutlierWarning,
    RobustnessWarning,
    UnconvergedWarning,
    warn,
)
from uvdro._utils.typing import FloatArray

_NEARLY_ERM = 0.25  # lipschitz * feature_weight: how far typical rows' weights can differ
_MIN_ROWS_A_CATEGORY = 10
_OUTSIZE_SHARE, _OUTSIZE_WEIGHT = 0.05, 10.0


def review_annotations(variables: Sequence[Variable], settings: Settings) -> None:
    if not settings.uses_distances:
        return
    freedom = settings.lipschitz * settings.feature_weight
    if not variables and (freedom == 0 or (settings.normalize_distances and freedom < _NEARLY_ERM)):
        warn(
            RobustnessWarning(
                "No annotations were given, and with {arg.lipschitz} * {arg.feature_weight} = "
                "{freedom:g} the fit is nearly ERM. Pass {arg.annotations}, raise "
                "{arg.feature_weight} for covariate-shift DRO, or set {arg.lipschitz:0} to ask "
                "for ERM.",
                freedom=freedom,
            )
        )
    for variable in variables:
        if variable.missing.all():
            warn(
                RobustnessWarning(
                    "{name} is missing in every row, so the fit cannot use it. Check how it was "
                    "joined to the data, and that any embedder knows its words.",
                    name=variable.name,
                )
            )
        if variable.kind != "categorical":
            continue
        n_rows, n_labels = len(variable.missing), coincident_groups(variable.distances).max() + 1
        if n_labels > 1 and n_rows < _MIN_ROWS_A_CATEGORY * n_labels:
            warn(
                RobustnessWarning(
                    "{name} has {n_labels} categories in {n_rows} rows, under {least} rows each, "
                    "so the worst case will chase noise. Merge rare categories, or lower "
                    "{arg.lipschitz}.",
                    name=variable.name,
                    n_labels=n_labels,
                    n_rows=n_rows,
                    least=_MIN_ROWS_A_CATEGORY,
                )
            )


def review_targets(data: TrainingData, settings: Settings) -> None:
    """Warn of annotations that follow the targets, and not a subpopulation."""
    if settings.uses_distances:
        X, targets, weights, classes, variables = data
        is_annotated, classifies = ~unannotated(variables, len(targets)), classes is not None
        warn_if_outcome_leaks(variables, X, targets, weights, is_classifier=classifies)
        warn_if_only_hard_rows(is_annotated, X, targets, weights, is_classifier=classifies)


def warn_unconverged(solution: Solution, settings: Settings) -> None:
    if math.isinf(solution.gap) and settings.l2 == 0:
        advice = (
            "No lower bound was found. With {arg.l2:0}, a classifier has no optimum if a class is "
            "separable, and nearly collinear features defeat the proof. Set {arg.l2} > 0."
        )
    elif settings.solver == "adagrad":
        advice = "Use {arg.solver:'exact'}, or tune {arg.learning_rate} and raise {arg.max_iter}."
    elif solution.n_iter >= settings.max_iter:
        advice = "Raise {arg.max_iter} or {arg.tol}."
    else:
        advice = "Rounding error limits it: raise {arg.tol} or {arg.l2}, or scale {arg.X}."
    warn(
        UnconvergedWarning(
            "The fit stopped after {n_iter} steps at a relative duality gap of {gap:.1e}, above "
            "{arg.tol:{tol:g}}. {advice}",
            n_iter=solution.n_iter,
            gap=solution.gap,
            tol=settings.tol,
            advice=Message(advice),
        )
    )


def warn_collapsed(settings: Settings) -> None:
    knobs = ["{arg.lipschitz} (now {lipschitz:g})"] if settings.lipschitz > 0 else []
    knobs += ["{arg.l2} (now {l2:g})"] if settings.l2 > 0 else []
    advice = (
        "Unless the features say nothing about the target, lower " + " or ".join(knobs) + "."
        if knobs
        else "The features say nothing linear about the target."
    )
    warn(
        CollapseWarning(
            "The fit collapsed to the constant predictor: a model without features does as well. "
            "{advice}",
            advice=Message(advice, lipschitz=settings.lipschitz, l2=settings.l2),
        )
    )


def review_weights(weights: FloatArray, shares: FloatArray, settings: Settings) -> None:
    row = int(np.argmax(weights * shares))
    held = weights[row] * shares[row]
    if settings.uses_distances and held > _OUTSIZE_SHARE and weights[row] > _OUTSIZE_WEIGHT:
        warn(
            OutlierWarning(
                "Row {row} alone holds {held:.0%} of the worst-case weight, so an outlier may be "
                "steering the fit. Check its label and its annotation, or lower {arg.lipschitz}.",
                row=row,
                held=held,
            )
        )
