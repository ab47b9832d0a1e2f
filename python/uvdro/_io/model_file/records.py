"""Dataclasses as JSON. Reading follows their type hints, so a file can name no class."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

import numpy as np

from uvdro._io.model_file.values import from_json, to_json
from uvdro._utils.typing import BoolArray, FloatArray, IndexArray

_ARRAYS = {FloatArray: np.float64, IndexArray: np.int64, BoolArray: np.bool_}


def record_to_json(value: Any, omitted: tuple[str, ...] = ()) -> Any:
    """Fields with the `omitted` names are left out, at any depth."""
    if names := _field_names(type(value)):
        return {n: record_to_json(getattr(value, n), omitted) for n in names if n not in omitted}
    if isinstance(value, list | tuple):
        return [record_to_json(entry, omitted) for entry in value]
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf" and np.isfinite(value).all():
        return value.tolist()
    return to_json(value)


def record_from_json(kind: Any, value: Any, given: Mapping[str, Any], name: str) -> Any:
    """`given` has the values of the omitted fields, and `name` is for an error message."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        (kind,) = set(arguments) - {NoneType}
        return None if value is None else record_from_json(kind, value, given, name)
    if names := _field_names(kind):
        hints = get_type_hints(kind)
        parts = {n: given[n] for n in names if n in given}
        for n in (n for n in names if n not in given):
            parts[n] = record_from_json(hints[n], value[n], given, n)
        return kind(**parts)
    if kind in _ARRAYS:
        array = np.array(from_json(value))
        if array.size and not np.can_cast(array.dtype, _ARRAYS[kind]):
            raise ValueError(f"{name} does not hold the right kind of numbers")
        return array.astype(_ARRAYS[kind])
    if origin in (list, tuple) and isinstance(value, list):
        is_uniform = origin is list or arguments[-1] is Ellipsis
        kinds = arguments[:1] * len(value) if is_uniform else arguments
        return origin(
            record_from_json(*pair, given, name) for pair in zip(kinds, value, strict=True)
        )
    value = from_json(value)
    if origin is not None or not isinstance(value, (int, float) if kind is float else kind):
        raise ValueError(f"{name} is of the wrong type")
    return value


def _field_names(kind: Any) -> list[str]:
    if is_dataclass(kind):
        return [field.name for field in fields(kind)]
    return list(getattr(kind, "_fields", ()))
