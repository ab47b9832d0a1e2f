"""Checks shared by the functions that explain or plot a fitted model."""

from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from uvdro._annotations.columns import object_array
from uvdro._annotations.labels import label_codes
from uvdro._pandas import first_index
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


def read_groups(groups: Any, n_rows: int | None = None) -> tuple[NDArray[Any], IndexArray]:
    """Return the sorted groups and each row's place among them, which is -1 if it has none.

    Several columns give their intersections, as tuples.
    """
    labels = object_array(groups) if isinstance(groups, list | tuple) else np.asarray(groups)
    if labels.ndim not in (1, 2) or not labels.size or n_rows not in (None, len(labels)):
        expected = "" if n_rows is None else f", but there are {n_rows} rows"
        raise ValueError(f"groups has shape {labels.shape}{expected}. Pass one label a row.")
    columns = labels.reshape(len(labels), -1).T
    labels = columns[0] if len(columns) == 1 else object_array(list(map(tuple, labels.tolist())))
    try:
        column_codes, blanks = zip(*map(label_codes, columns), strict=True)
    except TypeError as error:
        raise ValueError(f"groups must hold one hashable label a row ({error}).") from None
    known = np.flatnonzero(~np.any(blanks, axis=0))
    if not known.size:
        raise ValueError("groups has only missing values. Pass one label a row.")
    joint = np.array(column_codes)[:, known]
    _, first, places = np.unique(joint, axis=1, return_index=True, return_inverse=True)
    names, order = labels[known[first]], np.arange(len(first))
    with suppress(TypeError):  # labels of mixed types keep the order of their text
        order = np.argsort(names, kind="stable")
    codes = np.full(len(labels), -1, dtype=np.int64)
    codes[known] = np.argsort(order)[places.ravel()]
    return names[order], codes


def training_index(source: Any) -> Any:
    """Return the pandas index of a fitted model's rows or of raw annotations, or None."""
    index = (
        fitted_model(source).training_index_
        if hasattr(source, "get_params")
        else first_index(source)
    )
    return None if isinstance(index, range) else index
