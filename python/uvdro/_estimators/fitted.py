"""Checks shared by the functions that explain or plot a fitted model."""

from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from uvdro._inputs.frames import first_index
from uvdro._utils.typing import FloatArray


def fitted_model(model: Any) -> Any:
    """Return the fitted UV-DRO estimator that `model` is, ends with, or selected."""
    if isinstance(model, Pipeline):
        return fitted_model(model[-1])
    if hasattr(model, "best_estimator_"):
        return fitted_model(model.best_estimator_)
    if hasattr(model, "worst_case_weights_"):
        return model
    if hasattr(model, "fit"):
        check_is_fitted(model)
    raise ValueError(
        f"model is a {type(model).__name__} with no worst-case weights. Pass a fitted "
        "UVDROClassifier or UVDRORegressor, or a pipeline or search that ends in one."
    )


def relative_weights(model: Any) -> FloatArray:
    """Return the worst-case weights scaled to average 1, which the solver's need not do."""
    weights: FloatArray = model.worst_case_weights_
    mean = model.training_weights_ @ weights
    return weights / mean if mean > 0 else np.ones_like(weights)  # no loss, so no row is worse


def training_index(source: Any) -> Any:
    """Return the pandas index of a fitted model's rows or of raw annotations, or None."""
    index = (
        fitted_model(source).training_index_
        if hasattr(source, "get_params")
        else first_index(source)
    )
    return None if isinstance(index, range) else index
