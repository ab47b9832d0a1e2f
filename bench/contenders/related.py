"""Regressors of the `dro` package, with the free solver Clarabel."""

import math
import sys
from importlib import import_module, util
from typing import Any

import numpy as np

from bench import checks
from bench.problems import ALPHA, Fit
from bench.trial import Answer, Trial, UnavailableError


def same_problem(task: Fit, n_threads: int, *, lipschitz: float | str) -> Trial:
    """What `ours.raw_fit` solves, as equal objectives confirm.

    Without transport that is chi-squared DRO, while eta >= 0. With it, it is marginal CVaR, while
    neither that method's cap on the weights binds nor our bound on their norm.
    """
    models, d = _linear_models(), task.X.shape[1]

    def run() -> Any:
        if math.isinf(float(lipschitz)):
            model = models.Chi2DRO(d, "ols", solver="CLARABEL")
            model.update({"eps": 1 / ALPHA**2 - 1})
            model.fit(task.X, task.y)
        else:
            model = models.MarginalCVaRDRO(d, "ols", solver="CLARABEL", alpha=ALPHA, L=lipschitz)
            model.fit(task.X, task.y, accelerate=False)
        return model

    return Trial(run, lambda model: Answer("solved", model.robust_obj))


def marginal_cvar(task: Fit, n_threads: int, *, accelerate: bool) -> Trial:
    """CVaR over smooth reweightings in (x, c); `accelerate` swaps in a cheaper surrogate."""
    models = _linear_models()
    X = np.column_stack([task.X, task.annotations])
    d = task.X.shape[1]

    def run() -> Any:
        model = _blind_to_last_column(models.MarginalCVaRDRO)(d + 1, "ols", alpha=ALPHA)
        model.fit(X, task.y, accelerate=accelerate)
        return model

    return Trial(run, lambda model: checks.review_medical(model.theta[:d], model.b))


def group(task: Fit, n_threads: int) -> Trial:
    """The worst mean loss over the values of c."""
    models = _linear_models()
    X = np.column_stack([task.X, task.annotations])
    d = task.X.shape[1]

    def run() -> Any:
        model = _blind_to_last_column(models.GroupDRO)(d + 1, group_idx=d, model_type="ols")
        model.fit(X, task.y)
        return model

    return Trial(run, lambda model: checks.review_medical(model.theta[:d], model.b))


def _blind_to_last_column(base: Any) -> Any:
    """`dro` reads c from a column of X. Keep it out of the predictor, since tests lack c."""

    def loss(self: Any, X: Any, *arguments: Any) -> Any:
        return base._cvx_loss(self, np.column_stack([X[:, :-1], np.zeros(len(X))]), *arguments)

    return type(base.__name__, (base,), {"_cvx_loss": loss})


def _linear_models() -> Any:
    """Import `dro.linear_model` without `dro/__init__.py`, which needs torchvision and more."""
    spec = util.find_spec("dro")
    if spec is None:
        raise UnavailableError("install it with: pip install --no-deps dro")
    sys.modules["dro"] = util.module_from_spec(spec)
    return import_module("dro.linear_model")
