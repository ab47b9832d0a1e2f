"""The part of a model file that holds the estimator."""

from dataclasses import asdict, fields
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from uvdro._estimators import UVDROClassifier, UVDRORegressor
from uvdro._io.model_file.trees import trees_from_json, trees_to_json
from uvdro._io.model_file.values import (
    LABEL_TYPES,
    classes_to_json,
    finite,
    from_json,
    parameters_to_json,
    strings,
    to_json,
)
from uvdro._shift import ShiftRobustClassifier, ShiftRobustRegressor, Subpopulations
from uvdro._utils.messages import warn
from uvdro.model_selection import UVDROClassifierCV, UVDRORegressorCV

# The only classes that a file can name.
_ESTIMATORS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        *(UVDROClassifier, UVDRORegressor, UVDROClassifierCV, UVDRORegressorCV),
        *(ShiftRobustClassifier, ShiftRobustRegressor),
    )
}

# Results of the fit that are kept beside the model. None of them has a value a row.
_SUMMARY = (
    *("objective_", "duality_gap_", "converged_", "eta_", "n_iter_", "loss_"),
    *("feature_scale_", "annotation_scales_", "n_unannotated_"),
    *("lipschitz_", "l2_", "best_score_", "route_", "held_out_risks_"),
)


def estimator_to_json(estimator: Any) -> dict[str, Any]:
    if type(estimator) not in _ESTIMATORS.values():
        raise ValueError(
            f"model is a {type(estimator).__name__}, but save takes one of "
            f"{', '.join(_ESTIMATORS)}. Of a GridSearchCV, save its best_estimator_. For anything "
            "else, use skops or joblib."
        )
    check_is_fitted(estimator)
    if hasattr(estimator, "estimator_"):
        model = {"trees": trees_to_json(estimator.estimator, estimator.estimator_)}
    else:
        intercept = np.asarray(estimator.intercept_)
        model = {"intercept": intercept.tolist(), "coef": estimator.coef_.tolist()}
    parameters = estimator.get_params(deep=False)
    parameters.pop("estimator", None)
    names = getattr(estimator, "feature_names_in_", None)
    table = getattr(estimator, "subpopulations_", None)
    return {
        "estimator": type(estimator).__name__,
        "parameters": parameters_to_json(parameters),
        "summary": {k: to_json(getattr(estimator, k)) for k in _SUMMARY if hasattr(estimator, k)},
        "subpopulations": table and {k: to_json(value) for k, value in asdict(table).items()},
        "classes": classes_to_json(estimator.classes_) if is_classifier(estimator) else None,
        "feature_names": None if names is None else names.tolist(),
        **model,
    }


def estimator_from_json(document: dict[str, Any]) -> Any:
    if document["estimator"] not in _ESTIMATORS:
        raise ValueError(f"{document['estimator']!r} is not an estimator of this uvdro")
    estimator = _ESTIMATORS[document["estimator"]]()
    known = estimator.get_params(deep=False)
    if unknown := sorted(set(document["parameters"]) - set(known)):
        warn(
            f"Ignored the saved parameters {unknown}, which this uvdro does not have. "
            "Predictions do not depend on them."
        )
    estimator.set_params(
        **{k: from_json(value) for k, value in document["parameters"].items() if k in known}
    )
    for name, value in document["summary"].items():
        if name in _SUMMARY:
            value = from_json(value)
            setattr(estimator, name, np.array(value) if isinstance(value, tuple) else value)
    if table := document.get("subpopulations"):
        estimator.subpopulations_ = _subpopulations_from_json(table)

    if is_classifier(estimator):
        labels = document["classes"]["labels"]
        if not isinstance(labels, list) or len(set(labels)) != len(labels) or len(labels) < 2:
            raise ValueError("classes needs two or more distinct labels")
        estimator.classes_ = np.array(labels, dtype=LABEL_TYPES[document["classes"]["dtype"]])
    classes = getattr(estimator, "classes_", None)
    if "estimator" in known and "trees" in document:
        estimator.estimator, estimator.estimator_ = trees_from_json(document["trees"], classes)
        estimator.n_features_in_ = estimator.estimator_.booster_.num_feature()
    else:
        outputs = () if classes is None else (1 if len(classes) == 2 else len(classes),)
        estimator.n_features_in_ = finite(document["coef"], "coef").shape[-1]
        estimator.coef_ = finite(document["coef"], "coef", (*outputs, estimator.n_features_in_))
        intercept = finite(document["intercept"], "intercept", outputs)
        estimator.intercept_ = intercept if outputs else float(intercept)
    if (names := document["feature_names"]) is not None:
        if len(strings(names, "feature_names")) != estimator.n_features_in_:
            raise ValueError("feature_names does not match coef")
        estimator.feature_names_in_ = np.array(names, dtype=object)
    return estimator


def _subpopulations_from_json(table: dict[str, Any]) -> Subpopulations:
    parts: dict[str, Any] = {}
    for field in fields(Subpopulations):
        value = from_json(table[field.name])
        if field.type == "FloatArray":
            value = finite(value, field.name, (len(table["names"]),))
        parts[field.name] = value
    return Subpopulations(**parts)
