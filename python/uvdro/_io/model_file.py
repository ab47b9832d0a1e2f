"""Models as JSON. docs/model-format.md is the specification."""

import json
import math
import os
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

import uvdro
from uvdro._estimators import UVDROClassifier, UVDRORegressor
from uvdro._io.table_model import TableModel
from uvdro._io.tables.features import (
    CategoryFeature,
    Feature,
    FlagFeature,
    NumberFeature,
)
from uvdro._io.tables.limits import LIMITS, check_limit
from uvdro._utils.atomic import write_atomically
from uvdro._utils.messages import warn
from uvdro._utils.typing import FloatArray
from uvdro.model_selection import UVDROClassifierCV, UVDRORegressorCV

FORMAT = "uvdro-model"
VERSION = 1

# The only classes that a file can name.
_ESTIMATORS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (UVDROClassifier, UVDRORegressor, UVDROClassifierCV, UVDRORegressorCV)
}

# Results of the fit that are kept beside the coefficients. None of them has a value a row.
_SUMMARY = (
    "objective_",
    "duality_gap_",
    "converged_",
    "eta_",
    "n_iter_",
    "feature_scale_",
    "annotation_scales_",
    "n_unannotated_",
    "lipschitz_",
    "l2_",
    "best_score_",
)


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model as JSON, atomically.

    The file holds the settings, the coefficients and any encoding of columns. It holds no
    training rows, annotations or worst-case weights, so explain a model before saving it.

    Parameters
    ----------
    model : fitted UV-DRO estimator or TableModel
    path : str or path-like

    Warns
    -----
    UserWarning
        If a parameter is an object, such as an embedder, and is left out. It plays no part in
        predictions.
    """
    estimator = model.estimator if isinstance(model, TableModel) else model
    if type(estimator) not in _ESTIMATORS.values():
        raise ValueError(
            f"model is a {type(estimator).__name__}, but save takes one of "
            f"{', '.join(_ESTIMATORS)}. Of a GridSearchCV, save its best_estimator_."
        )
    check_is_fitted(estimator)
    parameters = {}
    for name, value in estimator.get_params(deep=False).items():
        try:
            parameters[name] = _to_json(value)
        except TypeError:
            warn(
                f"{name} is a {type(value).__name__}, which JSON cannot hold, so it is not saved. "
                "Predictions do not depend on it; set it again before refitting.",
                UserWarning,
            )
    names = getattr(estimator, "feature_names_in_", None)
    document = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": f"uvdro {uvdro.__version__}",
        "estimator": type(estimator).__name__,
        "parameters": parameters,
        "summary": {k: _to_json(getattr(estimator, k)) for k in _SUMMARY if hasattr(estimator, k)},
        "classes": _classes_to_json(estimator.classes_) if is_classifier(estimator) else None,
        "feature_names": None if names is None else names.tolist(),
        "table": _table_to_json(model) if isinstance(model, TableModel) else None,
        "intercept": np.asarray(estimator.intercept_).tolist(),
        "coef": estimator.coef_.tolist(),
    }
    write_atomically(path, json.dumps(document, indent=1, allow_nan=False) + "\n")


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model written by `save` or by ``uvdro fit``. Nothing in the file is executed.

    Parameters
    ----------
    path : str or path-like

    Returns
    -------
    estimator or TableModel
        Whichever was saved. It predicts exactly as the original did.

    Raises
    ------
    ValueError
        If the file is cut off, damaged, not a model, or of a newer format.
    """
    document = _read_document(Path(path))
    try:
        estimator = _estimator_from_json(document)
        table = document["table"]
        return estimator if table is None else _table_from_json(table, estimator)
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is a damaged model: {cause}. Save the model again.") from error


def _read_document(path: Path) -> dict[str, Any]:
    check_limit(str(path), path.stat().st_size, "bytes")
    with path.open("rb") as stream:
        content = stream.read(LIMITS["bytes"])
    foreign = f"{path} is not a uvdro model. Give a file written by uvdro fit or uvdro.save."
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        start = "".join(content[:100].decode(errors="replace").split())
        opening = f'{{"format":"{FORMAT}"'
        if start.startswith(opening) or opening.startswith(start):
            raise ValueError(
                f"{path} is a cut-off or damaged model ({error}). Copy or save it again."
            ) from error
        raise ValueError(foreign) from error
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(foreign)
    version = document.get("version")
    if isinstance(version, int) and version > VERSION:
        raise ValueError(
            f"{path} has the newer format {version}, and this uvdro reads up to {VERSION}. "
            "Upgrade uvdro."
        )
    if version != VERSION:
        raise ValueError(f"{path} is a damaged model: its version is {version!r}. Save it again.")
    return document


def _to_json(value: Any) -> Any:
    """Tag what JSON lacks: infinite numbers, and mappings whose keys need not be strings."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if isinstance(value, Mapping):
        return {"items": [[_to_json(key), _to_json(entry)] for key, entry in value.items()]}
    if isinstance(value, list | tuple | range):
        return [_to_json(entry) for entry in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if value is None or isinstance(value, str | int | float):
        return value
    raise TypeError(type(value).__name__)


def _from_json(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(_from_json(entry) for entry in value)
    if isinstance(value, dict):
        return float(value["float"]) if "float" in value else dict(_from_json(value["items"]))
    return value


_LABEL_TYPES: dict[str, Any] = {"object": object, "str": np.str_} | {
    np.dtype(code).name: np.dtype(code) for code in "?bhiqBHIQefd"
}


def _classes_to_json(classes: Any) -> dict[str, Any]:
    dtype = "str" if classes.dtype.kind in "UT" else classes.dtype.name
    labels = [label.item() if isinstance(label, np.generic) else label for label in classes]
    if dtype not in _LABEL_TYPES or not all(isinstance(v, str | int | float) for v in labels):
        raise ValueError(
            f"The model's classes are of type {type(classes[0]).__name__}, which JSON cannot hold. "
            "Fit it on labels that are strings, numbers or booleans."
        )
    return {"dtype": dtype, "labels": labels}


def _finite(value: Any, name: str, shape: tuple[int, ...] | None = None) -> FloatArray:
    array = np.array(value)
    if array.dtype.kind not in "if" or not np.isfinite(array).all():
        raise ValueError(f"{name} does not hold finite numbers")
    if shape is not None and array.shape != shape:
        raise ValueError(f"{name} has shape {array.shape}, not {shape}")
    return array.astype(np.float64)


def _strings(value: Any, name: str) -> list[str]:
    if not isinstance(value, list) or not all(isinstance(entry, str) for entry in value):
        raise ValueError(f"{name} must be text")
    return value


def _estimator_from_json(document: dict[str, Any]) -> Any:
    if document["estimator"] not in _ESTIMATORS:
        raise ValueError(f"{document['estimator']!r} is not an estimator of this uvdro")
    estimator = _ESTIMATORS[document["estimator"]]()
    known = estimator.get_params(deep=False)
    if unknown := sorted(set(document["parameters"]) - set(known)):
        warn(
            f"Ignored the saved parameters {unknown}, which this uvdro does not have. "
            "Predictions do not depend on them.",
            UserWarning,
        )
    estimator.set_params(
        **{k: _from_json(value) for k, value in document["parameters"].items() if k in known}
    )
    for name, value in document["summary"].items():
        if name in _SUMMARY:
            value = _from_json(value)
            setattr(estimator, name, np.array(value) if isinstance(value, tuple) else value)

    outputs: tuple[int, ...] = ()
    if is_classifier(estimator):
        labels = document["classes"]["labels"]
        if not isinstance(labels, list) or len(set(labels)) != len(labels) or len(labels) < 2:
            raise ValueError("classes needs two or more distinct labels")
        estimator.classes_ = np.array(labels, dtype=_LABEL_TYPES[document["classes"]["dtype"]])
        outputs = (1 if len(labels) == 2 else len(labels),)
    estimator.n_features_in_ = _finite(document["coef"], "coef").shape[-1]
    estimator.coef_ = _finite(document["coef"], "coef", (*outputs, estimator.n_features_in_))
    intercept = _finite(document["intercept"], "intercept", outputs)
    estimator.intercept_ = intercept if outputs else float(intercept)
    if (names := document["feature_names"]) is not None:
        if len(_strings(names, "feature_names")) != estimator.n_features_in_:
            raise ValueError("feature_names does not match coef")
        estimator.feature_names_in_ = np.array(names, dtype=object)
    return estimator


def _table_to_json(model: TableModel) -> dict[str, Any]:
    return {
        "target": model.target,
        "id_columns": model.id_columns,
        "features": [{"kind": feature.kind, **asdict(feature)} for feature in model._features],
    }


def _table_from_json(table: dict[str, Any], estimator: Any) -> TableModel:
    model = TableModel(
        estimator=estimator,
        target=_strings([table["target"]], "target")[0],
        id_columns=_strings(table["id_columns"], "id_columns"),
        _features=[_feature_from_json(entry) for entry in table["features"]],
    )
    if len(model.input_names) != estimator.n_features_in_:
        raise ValueError("features does not match coef")
    return model


def _feature_from_json(entry: dict[str, Any]) -> Feature:
    (column,) = _strings([entry["column"]], "a feature's column")

    def number(key: str) -> float:
        return float(_finite(entry[key], f"the {key} of {column!r}", ()))

    if entry["kind"] == NumberFeature.kind:
        if number("scale") <= 0:
            raise ValueError(f"the scale of {column!r} is not positive")
        return NumberFeature(column, number("fill"), number("center"), number("scale"))
    if entry["kind"] == FlagFeature.kind:
        return FlagFeature(
            column, number("fill"), bool(entry["blank_is_no"]), bool(entry["in_words"])
        )
    if entry["kind"] == CategoryFeature.kind:
        categories = _strings(entry["categories"], f"the categories of {column!r}")
        check_limit(repr(column), len(categories), "categories")
        shares = _finite(entry["shares"], f"the shares of {column!r}", (len(categories),))
        return CategoryFeature(column, categories, shares.tolist())
    raise ValueError(f"{entry['kind']!r} is not a kind of feature")
