"""The whole document: its header, and the estimator in it."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from uvdro._estimators import UVDROClassifier, UVDRORegressor
from uvdro._io.model_file.table import table_from_json, table_to_json
from uvdro._io.model_file.values import (
    LABEL_TYPES,
    classes_to_json,
    finite,
    from_json,
    strings,
    to_json,
)
from uvdro._io.table_model import TableModel
from uvdro._io.tables.limits import LIMITS, check_limit
from uvdro._utils.atomic import write_atomically
from uvdro._utils.messages import warn
from uvdro._version import __version__
from uvdro.model_selection import UVDROClassifierCV, UVDRORegressorCV

FORMAT = "uvdro-model"
VERSION = 2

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
            parameters[name] = to_json(value)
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
        "written_by": f"uvdro {__version__}",
        "estimator": type(estimator).__name__,
        "parameters": parameters,
        "summary": {k: to_json(getattr(estimator, k)) for k in _SUMMARY if hasattr(estimator, k)},
        "classes": classes_to_json(estimator.classes_) if is_classifier(estimator) else None,
        "feature_names": None if names is None else names.tolist(),
        "table": table_to_json(model) if isinstance(model, TableModel) else None,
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
        return estimator if table is None else table_from_json(table, estimator)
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
    if version not in range(1, VERSION + 1):
        raise ValueError(f"{path} is a damaged model: its version is {version!r}. Save it again.")
    return document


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
        **{k: from_json(value) for k, value in document["parameters"].items() if k in known}
    )
    for name, value in document["summary"].items():
        if name in _SUMMARY:
            value = from_json(value)
            setattr(estimator, name, np.array(value) if isinstance(value, tuple) else value)

    outputs: tuple[int, ...] = ()
    if is_classifier(estimator):
        labels = document["classes"]["labels"]
        if not isinstance(labels, list) or len(set(labels)) != len(labels) or len(labels) < 2:
            raise ValueError("classes needs two or more distinct labels")
        estimator.classes_ = np.array(labels, dtype=LABEL_TYPES[document["classes"]["dtype"]])
        outputs = (1 if len(labels) == 2 else len(labels),)
    estimator.n_features_in_ = finite(document["coef"], "coef").shape[-1]
    estimator.coef_ = finite(document["coef"], "coef", (*outputs, estimator.n_features_in_))
    intercept = finite(document["intercept"], "intercept", outputs)
    estimator.intercept_ = intercept if outputs else float(intercept)
    if (names := document["feature_names"]) is not None:
        if len(strings(names, "feature_names")) != estimator.n_features_in_:
            raise ValueError("feature_names does not match coef")
        estimator.feature_names_in_ = np.array(names, dtype=object)
    return estimator
