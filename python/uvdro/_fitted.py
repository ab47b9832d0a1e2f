"""Checks shared by the functions that explain or plot a fitted model."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from uvdro._annotations.columns import object_array
from uvdro._annotations.labels import label_codes
from uvdro._typing import FloatArray, IndexArray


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


def read_groups(groups: Any, n_rows: int) -> tuple[NDArray[Any], IndexArray]:
    """Return the distinct groups and each row's place among them, which is -1 if it has none."""
    labels = object_array(groups) if isinstance(groups, list | tuple) else np.asarray(groups)
    if labels.shape != (n_rows,):
        raise ValueError(
            f"groups has shape {labels.shape}, but there are {n_rows} rows. Pass one label a row."
        )
    codes, missing = label_codes(labels)
    if missing.all():
        raise ValueError("groups has only missing values. Pass one label a row.")
    _, first, places = np.unique(codes[~missing], return_index=True, return_inverse=True)
    codes[missing], codes[~missing] = -1, places
    return labels[~missing][first], codes
