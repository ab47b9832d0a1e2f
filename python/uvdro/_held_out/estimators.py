"""Fitting and asking a user's estimator, on copies of the rows, which it is free to edit."""

import inspect
from copy import deepcopy
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import config_context
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from uvdro._held_out.folds import splits_by_groups
from uvdro._inputs import Rows, take_rows
from uvdro._inputs.targets import is_estimator
from uvdro._losses import predict
from uvdro._utils.labels import positions
from uvdro._utils.messages import InputError, arg, listing
from uvdro._utils.typing import FloatArray, IndexArray


def check_estimator(estimator: Any, *, classifies: bool) -> None:
    """Refuse, before any work, an estimator of the wrong kind."""
    if not is_estimator(estimator) or (is_regressor if classifies else is_classifier)(estimator):
        kind = "classifier" if classifies else "regressor"
        raise InputError(
            f"{arg.estimator} must be an instance of a scikit-learn {kind}, or None for the linear "
            f"model; got {estimator!r}."
        )


def copy_estimator(estimator: Any) -> Any:
    try:
        return clone(estimator)
    except RuntimeError:  # its constructor copies a parameter, as CatBoost's does with a list
        return deepcopy(estimator)


def seeded(estimator: Any, rng: np.random.Generator) -> Any:
    """A copy in which every random_state that was None has a seed."""
    seed, parameters = int(rng.integers(2**31)), estimator.get_params()
    if isinstance(estimator, FrozenEstimator):
        return estimator
    unseeded = [k for k, v in parameters.items() if k.endswith("random_state") and v is None]
    return copy_estimator(estimator).set_params(**dict.fromkeys(unseeded, seed))


def fit_estimator(estimator: Any, rows: Rows, train: IndexArray | None = None) -> Any:
    """Fit a copy on the rows `train`, or on all."""
    if isinstance(estimator, FrozenEstimator):
        return estimator
    rows = rows.take(np.arange(len(rows)) if train is None else train)
    arguments, (prefix, last) = rows.cut(rows.fit_params), last_step(estimator)
    if (rows.weights != 1).any():
        arguments[_weight_keyword(estimator)] = rows.weights
    if rows.clusters is not None and splits_by_groups(getattr(last, "cv", None)):
        arguments[f"{prefix}groups"] = rows.clusters
    # Under routing, every step of a pipeline would have to say whether it wants these arguments.
    with config_context(**{"enable_metadata_routing": False} if arguments else {}):
        return copy_estimator(estimator).fit(rows.X, rows.outcomes, **arguments)


def estimator_outputs(model: Any, X: Any, classes: NDArray[Any] | None) -> FloatArray:
    """A number for each row, or a chance for each of `classes`, seen by the model or not."""
    if isinstance(model, FrozenEstimator) and hasattr(X, "columns"):
        _check_column_order(model.estimator, X)
    if classes is None:
        return np.asarray(predict(model, take_rows(X)), dtype=np.float64)
    if not hasattr(model, "predict_proba"):  # a stack, for one, cannot tell until it is fitted
        raise InputError(
            f"This {type(model).__name__} has no predict_proba, and the log loss needs "
            "probabilities. Wrap it in CalibratedClassifierCV, or choose another."
        )
    own = np.asarray(model.predict_proba(take_rows(X)), dtype=np.float64)
    chances = np.zeros((len(own), len(classes)))
    chances[:, positions(np.asarray(model.classes_).tolist(), classes.tolist())] = own
    return chances


def _check_column_order(trained: Any, X: Any) -> None:
    """LightGBM takes reordered columns in silence. A pipeline's first step checks its own."""
    known = getattr(trained, "feature_names_in_", ())
    given, known = ([str(name).replace(" ", "_") for name in names] for names in (X.columns, known))
    if given != known and set(given) & set(known) and not isinstance(trained, Pipeline):
        raise InputError(
            f"The frozen {arg.estimator} was trained on the columns {listing(known)}, but {arg.X} "
            f"has {listing(given)}. Pass the same columns, in the same order."
        )


def _weight_keyword(estimator: Any) -> str:
    prefix, estimator = last_step(estimator)
    parameters = inspect.signature(estimator.fit).parameters
    if "sample_weight" in parameters:
        return f"{prefix}sample_weight"
    if any(p.kind is p.VAR_KEYWORD for p in parameters.values()):  # it hands its keywords on
        inner = getattr(estimator, "estimator", getattr(estimator, "regressor", None))
        return prefix + ("sample_weight" if inner is None else _weight_keyword(inner))
    raise InputError(
        f"The rows have weights, but the fit method of {type(estimator).__name__} takes no "
        "sample_weight. Leave the weights out, or choose an estimator that takes them."
    )


def last_step(estimator: Any) -> tuple[str, Any]:
    """Return the prefix that addresses a pipeline's last step, and that step."""
    if not isinstance(estimator, Pipeline):
        return "", estimator
    name, step = estimator.steps[-1]
    prefix, last = last_step(step)
    return f"{name}__{prefix}", last
