"""An estimator's parameters, validated."""

from typing import Any

import numpy as np

from uvdro._solver.training.settings import Settings
from uvdro._utils.messages import Argument, InputError, InputWarning, arg, warn
from uvdro._utils.validation import (
    check_alpha,
    check_choice,
    check_count,
    check_flag,
    check_lipschitz,
    check_number,
)

_DEFAULT_MAX_ITER = {"exact": 500, "adagrad": 3000}
_DEFAULT_LEARNING_RATE = 0.01


def _read_etas(eta: Any) -> tuple[float | None, ...]:
    if isinstance(eta, str) and eta == "exact":
        return (None,)
    hint = 'Pass "exact", a number, or a non-empty list of numbers.'
    grid = np.ravel(np.asarray(eta, dtype=object)).tolist() or [eta]
    return tuple(check_number(value, "eta", hint=hint) for value in grid)


def read_settings(estimator: Any) -> Settings:
    solver, max_iter, rate = estimator.solver, estimator.max_iter, estimator.learning_rate
    check_choice(solver, "solver", list(_DEFAULT_MAX_ITER))
    for name in ("normalize_distances", "fit_intercept", "warm_start"):
        check_flag(getattr(estimator, name), name)
    if max_iter is not None:
        check_count(max_iter, "max_iter", hint="Pass None for the solver's default.")
    if rate is not None:
        check_number(rate, "learning_rate", positive=True)
    etas = _read_etas(estimator.eta)
    for name, is_set in [("learning_rate", rate is not None), ("eta", etas != (None,))]:
        if is_set and solver == "exact":
            given = format(Argument(name), repr(getattr(estimator, name)))
            raise InputError(
                f"{given} would be ignored by {arg.solver:'exact'}. Leave it at its default, or "
                f"pass {arg.solver:'adagrad'}."
            )
    if etas != (None,) and check_lipschitz(estimator.lipschitz) == 0:
        warn(f"{arg.eta} is ignored: {arg.lipschitz:0} is ERM, with no threshold.", InputWarning)
    verbose = estimator.verbose
    return Settings(
        alpha=check_alpha(estimator.alpha),
        lipschitz=check_lipschitz(estimator.lipschitz),
        feature_weight=check_number(estimator.feature_weight, "feature_weight"),
        normalize_distances=bool(estimator.normalize_distances),
        l2=check_number(estimator.l2, "l2"),
        fit_intercept=bool(estimator.fit_intercept),
        solver=solver,
        tol=check_number(estimator.tol, "tol", positive=True),
        max_iter=int(max_iter or _DEFAULT_MAX_ITER[solver]),
        learning_rate=float(rate or _DEFAULT_LEARNING_RATE),
        etas=etas,
        verbose=bool(
            verbose if isinstance(verbose, np.bool_) else check_number(verbose, "verbose")
        ),
    )
