"""LightGBM's own text model inside the JSON, so that loading executes nothing."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_array

from uvdro._inputs.groups import spell
from uvdro._inputs.view import NumericView
from uvdro._io.model_file.values import from_json, parameters_to_json, strings
from uvdro._utils.messages import InputError
from uvdro._utils.optional import require
from uvdro._utils.typing import FloatArray


@dataclass(frozen=True, eq=False)
class SavedTrees:
    """Stands in for a fitted LightGBM estimator, which has no public way to take a booster."""

    booster_: Any
    classes_: NDArray[Any] | None
    settings: Mapping[str, Any] | None = None  # for predicting, which LightGBM's text leaves out

    def _outputs(self, X: Any, **options: Any) -> FloatArray:
        if not hasattr(X, "columns"):
            if self.booster_.pandas_categorical:
                raise InputError(
                    "These trees were fitted on a DataFrame with categories, and would misread "
                    "plain numbers. Pass a DataFrame with the same dtypes."
                )
            # As the estimator does. The booster would round an array of objects to float32.
            X = check_array(X, accept_sparse=True, ensure_all_finite=False)
        return np.asarray(self.booster_.predict(X, **(self.settings or {}), **options))

    def predict(self, X: Any) -> NDArray[Any]:
        if self.classes_ is None:
            return self._outputs(X)
        return np.asarray(self.classes_[self.predict_proba(X).argmax(axis=1)])

    def predict_proba(self, X: Any) -> FloatArray:
        chances = self._outputs(X)
        return np.column_stack([1 - chances, chances]) if chances.ndim == 1 else chances

    def decision_function(self, X: Any) -> FloatArray:
        return self._outputs(X, raw_score=True)


def trees_to_json(template: Any, fitted: Any, view: NumericView | None) -> dict[str, Any]:
    kind = type(template)
    if kind.__module__ != "lightgbm.sklearn" or callable(template.objective):
        raise InputError(
            f"The model wraps a {kind.__name__}, but save takes only the linear model, or LightGBM "
            "with a built-in objective. Save it with skops, or with joblib if you will trust the "
            "file when you load it."
        )
    text = fitted.booster_.model_to_string()
    if view is not None and fitted.booster_.pandas_categorical:
        text = _without_rare_levels(text, fitted.booster_, view)
    parameters = parameters_to_json(template.get_params())
    return {"parameters": parameters, "sha256": _digest(text), "lightgbm": text}


def _without_rare_levels(text: str, booster: Any, view: NumericView) -> str:
    """LightGBM lists every level of a category, even one row's e-mail address.

    A level that no split names predicts as an unknown one does, so its name need not be kept.
    """
    head, key, lists = text.rpartition("pandas_categorical:")
    columns = [(j, set(c.terms)) for j, c in enumerate(view.codings) if c.kind == "categories"]
    if len(levels := json.loads(lists)) != len(columns):  # a category of True and False is a number
        return text
    nodes, names = booster.trees_to_dataframe(), booster.feature_name()
    for (j, shared), own in zip(columns, levels, strict=True):
        splits = nodes[nodes["split_feature"] == names[j]]
        if (splits["decision_type"] == "==").all():  # or else the levels are ordered, and all count
            used = {int(code) for split in splits["threshold"] for code in split.split("||")}
            for code, level in enumerate(own):
                if code not in used and spell(level) not in shared:
                    own[code] = f"(rare level {code})"
    return f"{head}{key}{json.dumps(levels)}\n"


def trees_from_json(trees: dict[str, Any], classes: NDArray[Any] | None) -> tuple[Any, SavedTrees]:
    """An unfitted estimator with the saved settings, and the fitted trees."""
    (text,) = strings([trees["lightgbm"]], "lightgbm")
    if _digest(text) != trees["sha256"]:  # LightGBM aborts the process on some damaged models
        raise ValueError("its trees do not match their checksum")
    lightgbm = require("lightgbm", extra="lightgbm", purpose="This model")
    try:
        booster = lightgbm.Booster(model_str=text)
    except lightgbm.basic.LightGBMError as error:
        raise ValueError(f"LightGBM cannot read its trees ({error})") from error
    if max(booster.num_model_per_iteration(), 2) != (2 if classes is None else len(classes)):
        raise ValueError("classes does not match its trees")
    kind = lightgbm.LGBMRegressor if classes is None else lightgbm.LGBMClassifier
    # LightGBM takes a list of lists, but not a tuple of tuples.
    parameters = {name: from_json(value, list) for name, value in trees["parameters"].items()}
    settings = {name: value for name, value in parameters.items() if name.startswith("pred")}
    if (n_jobs := parameters.get("n_jobs")) and n_jobs > 0:
        settings["num_threads"] = n_jobs
    return kind(**parameters), SavedTrees(booster, classes, settings)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
