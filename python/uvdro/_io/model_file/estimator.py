"""The part of a model file that holds the estimator."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from uvdro._estimators import UVDROClassifier, UVDRORegressor
from uvdro._io.model_file.records import record_from_json, record_to_json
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
from uvdro._shift.state import State
from uvdro._utils.messages import InputError, warn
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
        raise InputError(
            f"model is a {type(estimator).__name__}, but save takes one of "
            f"{', '.join(_ESTIMATORS)}. Of a GridSearchCV, save its best_estimator_. For anything "
            "else, use skops or joblib."
        )
    check_is_fitted(estimator)
    model: dict[str, Any] = {}
    state = getattr(estimator, "_state", None)
    if (trees := _unfrozen(getattr(estimator, "_wrapped", None))) is not None:
        view = state and state.mixture.features.view
        model = {"trees": trees_to_json(_unfrozen(estimator.estimator), trees, view)}
    elif hasattr(estimator, "coef_"):
        intercept = np.asarray(estimator.intercept_)
        model = {"intercept": intercept.tolist(), "coef": estimator.coef_.tolist()}
    parameters = estimator.get_params(deep=False)
    parameters.pop("estimator", None)
    names = getattr(estimator, "feature_names_in_", None)
    return {
        "estimator": type(estimator).__name__,
        "parameters": parameters_to_json(parameters),
        "summary": {k: to_json(getattr(estimator, k)) for k in _SUMMARY if hasattr(estimator, k)},
        "subpopulations": record_to_json(getattr(estimator, "subpopulations_", None)),
        "classes": classes_to_json(estimator.classes_) if is_classifier(estimator) else None,
        "feature_names": None if names is None else names.tolist(),
        **model,
        "mixture": record_to_json(state, ("estimator", "classes")),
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
    classes, trees = getattr(estimator, "classes_", None), None
    mixture = document.get("mixture") if "estimator" in known else None
    if "estimator" in known and "trees" in document:
        estimator.estimator, trees = trees_from_json(document["trees"], classes)
        estimator._sole_estimator, estimator.n_features_in_ = trees, trees.booster_.num_feature()
    elif mixture is None or "coef" in document:
        outputs = () if classes is None else (1 if len(classes) == 2 else len(classes),)
        estimator.n_features_in_ = finite(document["coef"], "coef").shape[-1]
        estimator.coef_ = finite(document["coef"], "coef", (*outputs, estimator.n_features_in_))
        intercept = finite(document["intercept"], "intercept", outputs)
        estimator.intercept_ = intercept if outputs else float(intercept)
    if mixture is not None:
        estimator._set_state(state := _state_from_json(mixture, trees, classes))
        if trees is None:
            estimator.n_features_in_ = len(state.mixture.features.view.names)
    if (names := document["feature_names"]) is not None:
        if len(strings(names, "feature_names")) != estimator.n_features_in_:
            raise ValueError("feature_names does not match coef")
        estimator.feature_names_in_ = np.array(names, dtype=object)
    return estimator


def _unfrozen(estimator: Any) -> Any:
    return estimator.estimator if isinstance(estimator, FrozenEstimator) else estimator


def _state_from_json(record: Any, trees: Any, classes: Any) -> State:
    state: State = record_from_json(
        State, record, {"estimator": trees, "classes": classes}, "mixture"
    )
    mixture = state.mixture
    if (trees is None) == (mixture.linear is None):
        raise ValueError("mixture needs either trees or a linear model")
    # One row through every part shows whether their shapes agree, and their numbers are finite.
    row = np.ones((1, len(mixture.features.view.names)))
    plain = np.zeros(1) if classes is None else np.full((1, len(classes)), 1 / len(classes))
    with np.errstate(all="ignore"):
        parts = mixture.parts_from(row, plain)
        outputs = [parts.at(mix) for mix in (state.mix, state.worst_mix, 2 * mixture.shares)]
        outputs += [state.correction(parts.features, plain)] if state.correction else []
    outputs += [fit.outputs(row) for fit in (mixture.linear, state.worst_linear) if fit]
    finite(outputs, "mixture", (len(outputs), *plain.shape))
    for shares in (mixture.shares, state.mix, state.worst_mix):
        if finite(shares, "a mix", (len(mixture.names),)).min() < 0:
            raise ValueError("a mix has a negative share")
    return state


def _subpopulations_from_json(record: Any) -> Subpopulations:
    table: Subpopulations = record_from_json(Subpopulations, record, {}, "subpopulations")
    for name in ("sizes", "shares", "weights", "plain_losses", "losses"):
        finite(getattr(table, name), name, (len(table.names),))
    return table
