"""The loss of any fitted predictor on each row, for the scorers and the noise analysis alike."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils.validation import column_or_1d

from uvdro._utils.typing import FloatArray
from uvdro._utils.validation import as_floats, check_choice, check_losses

RowLoss: TypeAlias = str | Callable[[Any, Any, Any], ArrayLike]


def predict(model: Any, X: Any) -> NDArray[Any]:
    """One prediction a row, from an estimator or a function of X."""
    function = getattr(model, "predict", model)
    if not callable(function):
        raise ValueError(f"model must have a predict method or be a function of X, got {model!r}.")
    predictions = function(X)
    n_rows = X.shape[0] if hasattr(X, "shape") else len(X)
    if np.size(predictions) != n_rows:
        raise ValueError(
            f"model gave predictions of shape {np.shape(predictions)} for {n_rows} rows. It must "
            "give one a row."
        )
    return np.ravel(predictions)


def residuals(model: Any, X: Any, y: NDArray[Any]) -> FloatArray:
    return as_floats(y, "y") - as_floats(predict(model, X), "The model's prediction")


def _log_loss(model: Any, X: Any, y: NDArray[Any]) -> FloatArray:
    if not hasattr(model, "predict_proba"):
        raise ValueError(
            f"The log loss needs predict_proba, which this {type(model).__name__} lacks. "
            "Pass loss='zero_one', or a function of (model, X, y)."
        )
    is_label = y[:, None] == np.asarray(model.classes_)  # all False for an unseen class
    probability = np.sum(model.predict_proba(X) * is_label, axis=1, dtype=np.float64)
    return -np.log(np.clip(probability, np.finfo(np.float64).eps, 1))


LOSSES: dict[str, Callable[[Any, Any, NDArray[Any]], ArrayLike]] = {
    "log_loss": _log_loss,
    "zero_one": lambda model, X, y: predict(model, X) != y,
    "squared_error": lambda model, X, y: residuals(model, X, y) ** 2,
    "absolute_error": lambda model, X, y: np.abs(residuals(model, X, y)),
}


def check_loss(loss: RowLoss, *extra_names: str) -> RowLoss:
    if not callable(loss):
        check_choice(loss, "loss", ["auto", *LOSSES, *extra_names])
    return loss


def resolve_loss(loss: RowLoss, model: Any) -> RowLoss:
    """Replace "auto" by the log loss for a classifier, and the squared error otherwise."""
    if loss != "auto":
        return loss
    classifies = (
        is_classifier(model) if isinstance(model, BaseEstimator) else hasattr(model, "classes_")
    )
    return "log_loss" if classifies else "squared_error"


def row_losses(loss: RowLoss, model: Any, X: Any, y: Any) -> FloatArray:
    """One loss >= 0 a row."""
    loss = resolve_loss(loss, model)
    if callable(loss):
        return check_losses(loss(model, X, y), len(np.asarray(y)))
    targets = column_or_1d(y)
    return check_losses(LOSSES[loss](model, X, targets), len(targets))
