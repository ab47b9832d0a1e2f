"""Fitting and asking a user's estimator, on copies of the rows, which it is free to edit."""

import inspect
from collections.abc import Mapping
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
from uvdro._losses import predict
from uvdro._utils.labels import positions
from uvdro._utils.messages import InputError
from uvdro._utils.pipelines import last_step
from uvdro._utils.typing import FloatArray, IndexArray
from uvdro._utils.wording import listing


def check_estimator(estimator: Any, *, classifies: bool) -> None:
    """Refuse, before any work, an estimator of the wrong kind."""
    is_estimator = not isinstance(estimator, type) and hasattr(estimator, "__sklearn_tags__")
    if not is_estimator or (is_regressor if classifies else is_classifier)(estimator):
        raise InputError(
            "{arg.estimator} must be an instance of a scikit-learn {kind}, or None for the linear "
            "model; got {value!r}.",
            kind="classifier" if classifies else "regressor",
            value=estimator,
        )


def frozen_classes(estimator: Any) -> NDArray[Any] | None:
    """A trained classifier may know classes that the rows at hand lack."""
    if not isinstance(estimator, FrozenEstimator) or not hasattr(estimator, "classes_"):
        return None
    return np.sort(estimator.classes_)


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


def fit_estimator(
    estimator: Any,
    rows: Rows,
    train: IndexArray | None = None,
    fit_params: Mapping[str, Any] | None = None,
    *,
    y: NDArray[Any] | None = None,
) -> Any:
    """Fit a copy on the rows `train`. A fit argument with a value for each of `rows` is cut too."""
    if isinstance(estimator, FrozenEstimator):
        return estimator
    train = np.arange(len(rows)) if train is None else train
    arguments = take_params(fit_params, train, len(rows))
    if (rows.weights[train] != 1).any():
        arguments[_weight_keyword(estimator)] = rows.weights[train]
    prefix, last = last_step(estimator)
    if rows.clusters is not None and splits_by_groups(getattr(last, "cv", None)):
        arguments[f"{prefix}groups"] = rows.clusters[train]
    X, y = take_rows(rows.X, train), (rows.outcomes if y is None else y)[train]
    # Under routing, every step of a pipeline would have to say whether it wants these arguments.
    with config_context(**{"enable_metadata_routing": False} if arguments else {}):
        return copy_estimator(estimator).fit(X, y, **arguments)


def take_params(params: Mapping[str, Any] | None, rows: IndexArray, n_rows: int) -> dict[str, Any]:
    return {
        name: take_rows(value, rows) if has_a_value_a_row(value, n_rows) else value
        for name, value in (params or {}).items()
    }


def has_a_value_a_row(value: Any, n_rows: int) -> bool:
    shape = (len(value),) if isinstance(value, list) else getattr(value, "shape", ())
    return shape[:1] == (n_rows,)


def estimator_outputs(model: Any, X: Any, classes: NDArray[Any] | None) -> FloatArray:
    """A number for each row, or a chance for each of `classes`, seen by the model or not."""
    if isinstance(model, FrozenEstimator) and hasattr(X, "columns"):
        _check_column_order(model.estimator, X)
    if classes is None:
        return np.asarray(predict(model, take_rows(X)), dtype=np.float64)
    if not hasattr(model, "predict_proba"):  # a stack, for one, cannot tell until it is fitted
        raise InputError(
            "This {name} has no predict_proba, and the log loss needs probabilities. Wrap it in "
            "CalibratedClassifierCV, or choose another.",
            name=type(model).__name__,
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
            "The frozen {arg.estimator} was trained on the columns {known}, but {arg.X} has "
            "{given}. Pass the same columns, in the same order.",
            known=listing(known),
            given=listing(given),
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
        "The rows have weights, but the fit method of {name} takes no sample_weight. Leave the "
        "weights out, or choose an estimator that takes them.",
        name=type(estimator).__name__,
    )
