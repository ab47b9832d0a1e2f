"""The loss on each row, of any fitted predictor or of its stored predictions."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils.validation import column_or_1d

from uvdro._losses.definition import Output
from uvdro._losses.lookup import LOSS_NAMES, find_loss
from uvdro._utils.messages import InputError, arg
from uvdro._utils.typing import FloatArray
from uvdro._utils.validation import as_floats, check_length, check_losses

RowLoss: TypeAlias = str | Callable[[Any, Any, Any], ArrayLike]


def predict(model: Any, X: Any) -> NDArray[Any]:
    """One prediction a row, from an estimator or a function of X."""
    function = getattr(model, "predict", model)
    if not callable(function):
        raise InputError(f"model must have a predict method or be a function of X, got {model!r}.")
    predictions = function(X)
    n_rows = X.shape[0] if hasattr(X, "shape") else len(X)
    if np.size(predictions) != n_rows:
        raise InputError(
            f"model gave predictions of shape {np.shape(predictions)} for {n_rows} rows. It must "
            "give one a row."
        )
    return np.ravel(predictions)


def residuals(model: Any, X: Any, y: NDArray[Any]) -> FloatArray:
    return as_floats(y, "y") - as_floats(predict(model, X), "The model's prediction")


def model_outputs(reads: Output, model: Any, X: Any) -> NDArray[Any]:
    """What a loss or a metric `reads`: a value a row, or a column for each of `model.classes_`."""
    if reads in ("numbers", "labels"):
        return predict(model, X)
    if hasattr(model, "predict_proba"):
        return np.asarray(model.predict_proba(X))
    if reads == "scores" and hasattr(model, "decision_function"):
        scores = np.asarray(model.decision_function(X))
        return np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
    raise InputError(
        f"This measure needs predict_proba, which this {type(model).__name__} lacks. Choose one "
        f"that needs only its predictions, such as {arg.loss:'zero_one'}."
    )


def conform(
    reads: Output, y: ArrayLike, predictions: ArrayLike, classes: ArrayLike | None
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Put targets and predictions in the form that a loss or a metric `reads`."""
    targets = y if isinstance(y, np.ndarray) and y.ndim == 1 else column_or_1d(y)  # which is slow
    outputs = np.asarray(predictions)
    if reads == "numbers":
        return as_floats(targets, "y"), as_floats(outputs, "The model's prediction")
    if outputs.ndim == 1:
        return targets, outputs
    labels = np.arange(outputs.shape[1]) if classes is None else np.asarray(classes)
    if reads == "labels":
        return targets, labels[outputs.argmax(axis=1)]
    return targets[:, None] == labels, outputs  # all False for an unseen class


def check_loss(loss: RowLoss, *extra_names: str) -> RowLoss:
    if not callable(loss) and loss not in ("auto", *extra_names):
        find_loss(loss, ["auto", *LOSS_NAMES, *extra_names])
    return loss


def default_loss(classifies: bool) -> str:
    return "log_loss" if classifies else "squared_error"


def resolve_loss(loss: RowLoss, model: Any) -> RowLoss:
    """Replace "auto" by the log loss for a classifier, and the squared error otherwise."""
    if loss != "auto":
        return loss
    return default_loss(
        is_classifier(model) if isinstance(model, BaseEstimator) else hasattr(model, "classes_")
    )


def prediction_losses(
    loss: str,
    y: ArrayLike,
    predictions: ArrayLike,
    classes: ArrayLike | None = None,
    weights: FloatArray | None = None,
) -> FloatArray:
    """One loss >= 0 a row, from predictions alone.

    A classifier's are its probabilities, with a column for each of `classes` (0, 1, ... by
    default), and "auto" goes by that shape. `weights` serve only to settle a loss's parameter.
    """
    definition = find_loss(default_loss(np.ndim(predictions) == 2) if loss == "auto" else loss)
    targets, outputs = conform(definition.reads, y, predictions, classes)
    check_length(len(targets), "y", len(outputs))
    settled = definition.settled(targets, np.ones(len(targets)) if weights is None else weights)
    return check_losses(settled.values(targets, outputs), len(targets))


def row_losses(
    loss: RowLoss, model: Any, X: Any, y: Any, weights: FloatArray | None = None
) -> FloatArray:
    """One loss >= 0 a row, from a fitted estimator or a function of X."""
    loss = resolve_loss(loss, model)
    if callable(loss):
        return check_losses(loss(model, X, y), len(np.asarray(y)))
    outputs = model_outputs(find_loss(loss).reads, model, X)
    return prediction_losses(loss, y, outputs, getattr(model, "classes_", None), weights)
