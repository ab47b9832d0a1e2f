"""The loss of any fitted estimator on each row."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import is_classifier
from sklearn.utils.validation import column_or_1d

from uvdro._typing import FloatArray
from uvdro._validation import check_choice, check_losses

RowLoss: TypeAlias = str | Callable[[Any, Any, Any], ArrayLike]


def _log_loss(estimator: Any, X: Any, y: NDArray[Any]) -> FloatArray:
    if not hasattr(estimator, "predict_proba"):
        raise ValueError(
            f"The log loss needs predict_proba, which this {type(estimator).__name__} lacks. "
            "Pass loss='zero_one', or a function of (estimator, X, y)."
        )
    is_label = y[:, None] == np.asarray(estimator.classes_)  # all False for an unseen class
    probability = np.sum(estimator.predict_proba(X) * is_label, axis=1, dtype=np.float64)
    return -np.log(np.clip(probability, np.finfo(np.float64).eps, 1))


def _residuals(estimator: Any, X: Any, y: NDArray[Any]) -> FloatArray:
    return np.asarray(np.ravel(estimator.predict(X)) - y.astype(np.float64))


_LOSSES: dict[str, Callable[[Any, Any, NDArray[Any]], ArrayLike]] = {
    "log_loss": _log_loss,
    "zero_one": lambda estimator, X, y: np.ravel(estimator.predict(X)) != y,
    "squared_error": lambda estimator, X, y: _residuals(estimator, X, y) ** 2,
    "absolute_error": lambda estimator, X, y: np.abs(_residuals(estimator, X, y)),
}


def check_loss(loss: RowLoss) -> RowLoss:
    if not callable(loss):
        check_choice(loss, "loss", ["auto", *_LOSSES])
    return loss


def row_losses(loss: RowLoss, estimator: Any, X: Any, y: Any) -> FloatArray:
    if callable(loss):
        return check_losses(loss(estimator, X, y), len(np.asarray(y)))
    if loss == "auto":
        loss = "log_loss" if is_classifier(estimator) else "squared_error"
    targets = column_or_1d(y)
    return check_losses(_LOSSES[loss](estimator, X, targets), len(targets))
