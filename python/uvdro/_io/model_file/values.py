"""Values as JSON holds them, and the checks on those that a file offers."""

import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from uvdro._utils.messages import InputError, warn
from uvdro._utils.typing import FloatArray


def to_json(value: Any) -> Any:
    """Tag what JSON lacks: infinite numbers, and mappings whose keys need not be strings."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if isinstance(value, Mapping):
        return {"items": [[to_json(key), to_json(entry)] for key, entry in value.items()]}
    if isinstance(value, list | tuple | range):
        return [to_json(entry) for entry in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if value is None or isinstance(value, str | int | float):
        return value
    raise TypeError(type(value).__name__)


def parameters_to_json(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Leave out, with a warning, those that are objects."""
    kept = {}
    for name, value in parameters.items():
        try:
            kept[name] = to_json(value)
        except TypeError:
            warn(
                f"{name} is a {type(value).__name__}, which JSON cannot hold, so it is not saved. "
                "Predictions do not depend on it; set it again before refitting."
            )
    return kept


def from_json(value: Any, sequence: type = tuple) -> Any:
    if isinstance(value, list):
        return sequence(from_json(entry, sequence) for entry in value)
    if isinstance(value, dict):
        return float(value["float"]) if "float" in value else dict(from_json(value["items"]))
    return value


LABEL_TYPES: dict[str, Any] = {"object": object, "str": np.str_} | {
    np.dtype(code).name: np.dtype(code) for code in "?bhiqBHIQefd"
}


def classes_to_json(classes: Any) -> dict[str, Any]:
    dtype = "str" if classes.dtype.kind in "UT" else classes.dtype.name
    labels = [label.item() if isinstance(label, np.generic) else label for label in classes]
    if dtype not in LABEL_TYPES or not all(isinstance(v, str | int | float) for v in labels):
        raise InputError(
            f"The model's classes are of type {type(classes[0]).__name__}, which JSON cannot hold. "
            "Fit it on labels that are strings, numbers or booleans."
        )
    return {"dtype": dtype, "labels": labels}


def finite(value: Any, name: str, shape: tuple[int, ...] | None = None) -> FloatArray:
    array = np.array(value)
    if array.dtype.kind not in "if" or not np.isfinite(array).all():
        raise ValueError(f"{name} does not hold finite numbers")
    if shape is not None and array.shape != shape:
        raise ValueError(f"{name} has shape {array.shape}, not {shape}")
    return array.astype(np.float64)


def strings(value: Any, name: str) -> list[str]:
    if not isinstance(value, list) or not all(isinstance(entry, str) for entry in value):
        raise ValueError(f"{name} must be text")
    return value
