"""The worst case of a fitted model of either family, for the functions that explain or plot it."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from uvdro._annotations import Variable, encode_annotations
from uvdro._inputs import Groups, align
from uvdro._utils.messages import InputError, arg
from uvdro._utils.typing import FloatArray


class WorstCase(NamedTuple):
    weights: FloatArray  # they average 1, which the solver's need not do
    shares: FloatArray  # of the sample weight
    losses: FloatArray
    index: Any  # of pandas, or None
    variables: list[Variable]
    groups: Groups | None  # the subpopulations of a ShiftRobust model


def fitted_model(model: Any, attribute: str) -> Any:
    """Return the estimator that `model` is, ends with, or selected, which has `attribute`."""
    if isinstance(model, Pipeline):
        return fitted_model(model[-1], attribute)
    if hasattr(model, "best_estimator_"):
        return fitted_model(model.best_estimator_, attribute)
    if hasattr(model, attribute):
        return model
    if hasattr(model, "fit"):
        check_is_fitted(model)
    raise InputError(
        f"{arg.model} is a {type(model).__name__} with no {attribute}. Pass a uvdro estimator that "
        "has one, or a pipeline or search that ends in it. A model from uvdro.load has nothing of "
        "its rows."
    )


def read_worst_case(model: Any, annotations: Any = None) -> WorstCase:
    """`annotations` replace those that the model holds."""
    model, groups = fitted_model(model, "training_losses_"), None
    shares = model.training_weights_
    if hasattr(model, "worst_case_weights_"):
        weights = model.worst_case_weights_
    else:
        weights = model.sample_weight_ / np.where(shares > 0, shares, 1)
        if (chances := model.memberships_).shape[1] > 1:
            groups = Groups(tuple(model.subpopulations_.names), chances.argmax(axis=1), chances)
    mean = shares @ weights
    weights = weights / mean if mean > 0 else np.ones_like(weights)  # no loss, so no row is worse
    index = getattr(model, "training_index_", None)
    index = None if isinstance(index, range) else index
    variables = getattr(model, "annotation_variables_", [])
    if annotations is not None:
        annotations = align(annotations, "annotations", index)
        variables = encode_annotations(annotations, n_rows=len(shares), embed_notes=False)
    return WorstCase(weights, shares, model.training_losses_, index, variables, groups)
