"""Warnings about fits that ran, but that the user should not take at face value."""

import math
from collections.abc import Sequence

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from uvdro._annotations import Variable
from uvdro._distances.rows import coincident_groups
from uvdro._estimators.settings import Settings
from uvdro._training.exact import Solution
from uvdro._utils.messages import RobustnessWarning, warn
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
            f"No annotations were given, and with lipschitz * feature_weight = {freedom:g} the fit "
            "is nearly ERM. Pass fit(X, y, annotations=...), raise feature_weight for "
            "covariate-shift DRO, or set lipschitz=0 to ask for ERM.",
            RobustnessWarning,
        )
    for variable in variables:
        if variable.missing.all():
            warn(
                f"{variable.name} is missing in every row, so the fit cannot use it. Check how it "
                "was joined to the data, and that any embedder knows its words.",
                RobustnessWarning,
            )
        if variable.kind != "categorical":
            continue
        n_rows, n_labels = len(variable.missing), coincident_groups(variable.distances).max() + 1
        if n_labels > 1 and n_rows < _MIN_ROWS_A_CATEGORY * n_labels:
            warn(
                f"{variable.name} has {n_labels} categories in {n_rows} rows, under "
                f"{_MIN_ROWS_A_CATEGORY} rows each, so the worst case will chase noise. Merge "
                "rare categories, or lower lipschitz.",
                RobustnessWarning,
            )


def warn_unconverged(solution: Solution, settings: Settings) -> None:
    if math.isinf(solution.gap) and settings.l2 == 0:
        advice = (
            "No lower bound was found. With l2=0, a classifier has no optimum if a class is "
            "separable, and nearly collinear features defeat the proof. Set l2 > 0."
        )
    elif settings.solver == "adagrad":
        advice = "Use solver='exact', or tune learning_rate and raise max_iter."
    elif solution.n_iter >= settings.max_iter:
        advice = "Raise max_iter or tol."
    else:
        advice = "Rounding error limits it: raise tol or l2, or scale X."
    warn(
        f"The fit stopped after {solution.n_iter} steps at a relative duality gap of "
        f"{solution.gap:.1e}, above tol={settings.tol:g}. {advice}",
        ConvergenceWarning,
    )


def warn_collapsed(settings: Settings) -> None:
    knobs = [f"lipschitz (now {settings.lipschitz:g})"] if settings.lipschitz > 0 else []
    knobs += [f"l2 (now {settings.l2:g})"] if settings.l2 > 0 else []
    advice = f"Unless X says nothing about y, lower {' or '.join(knobs)}." if knobs else ""
    warn(
        "The fit collapsed to the constant predictor: a model without features does as well. "
        + (advice or "X says nothing linear about y."),
        RobustnessWarning,
    )


def review_weights(weights: FloatArray, shares: FloatArray, settings: Settings) -> None:
    row = int(np.argmax(weights * shares))
    held = weights[row] * shares[row]
    if settings.uses_distances and held > _OUTSIZE_SHARE and weights[row] > _OUTSIZE_WEIGHT:
        warn(
            f"Row {row} alone holds {held:.0%} of the worst-case weight, so an outlier may be "
            "steering the fit. Check its label and its annotation, or lower lipschitz.",
            RobustnessWarning,
        )
