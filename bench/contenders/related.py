"""Regressors of the `dro` package. Their objectives are related to equation 8, not equal to it."""

import sys
from importlib import import_module, util
from typing import Any

import numpy as np

from bench import checks
from bench.problems import ALPHA, Fit
from bench.trial import Trial, UnavailableError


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
