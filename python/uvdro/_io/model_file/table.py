"""The part of a model file that says how a table's columns become inputs."""

from dataclasses import asdict
from typing import Any

from uvdro._io import features
from uvdro._io.features.kinds import CYCLES
from uvdro._io.model_file.values import finite, strings
from uvdro._io.table_model import TableModel
from uvdro._io.tables.cells import read_number
from uvdro._io.tables.convention import MARK_NAMES, Convention
from uvdro._io.tables.limits import check_limit
from uvdro._migrations.tables import upgrade_feature


def table_to_json(model: TableModel) -> dict[str, Any]:
    return {
        "target": model.target,
        "id_columns": model.id_columns,
        "roles": model.roles,
        "target_reading": model._target and _feature_to_json(model._target),
        "features": list(map(_feature_to_json, model._features)),
    }


def table_from_json(table: dict[str, Any], estimator: Any) -> TableModel:
    roles, reading = table.get("roles"), table.get("target_reading")
    model = TableModel(
        estimator=estimator,
        target=strings([table["target"]], "target")[0],
        id_columns=strings(table["id_columns"], "id_columns"),
        _features=list(map(_feature_from_json, table["features"])),
        _target=_feature_from_json(reading) if reading else None,
        roles=roles and dict(zip(roles, strings([*roles.values()], "roles"), strict=True)),
    )
    if len(model.input_names) != estimator.n_features_in_:
        raise ValueError("features does not match coef")
    return model


def _feature_to_json(feature: features.Feature) -> dict[str, Any]:
    return {"kind": feature.kind, **asdict(feature)}


def _feature_from_json(entry: dict[str, Any]) -> features.Feature:
    entry = upgrade_feature(entry)
    (column,), kind = strings([entry["column"]], "a feature's column"), entry["kind"]
    if entry["style"] not in ("linear", "raw", "trees"):
        raise ValueError(f"the style of {column!r} is unknown")
    shared = _convention_from_json(entry.get("convention", {}), column), entry["style"]

    def numbers(key: str, shape: tuple[int, ...] = ()) -> Any:
        return finite(entry[key], f"the {key} of {column!r}", shape).tolist()

    fill = None if entry.get("fill") is None else numbers("fill")
    if kind in ("number", "date") and numbers("scale") <= 0:
        raise ValueError(f"the scale of {column!r} is not positive")
    if kind == "number":
        codes = entry.get("codes", []) and numbers("codes", (len(entry["codes"]),))
        bounds = tuple(numbers("bounds", (2,))) if entry.get("bounds") else None
        moments = numbers("center"), numbers("scale")
        return features.NumberFeature(column, fill, *moments, *shared, codes, bounds)
    if kind == "flag":
        marks = bool(entry["blank_is_no"]), bool(entry["in_words"])
        return features.FlagFeature(column, fill, *marks, *shared)
    if kind == "date" and set(cycles := strings(entry["cycles"], "cycles")) <= set(CYCLES):
        return features.DateFeature(column, numbers("center"), numbers("scale"), cycles, *shared)
    if kind in ("category", "ticks"):
        categories = strings(entry["categories"], f"the categories of {column!r}")
        check_limit(repr(column), len(categories), "categories")
        if kind == "ticks":
            return features.TicksFeature(column, categories, *shared)
        shares = numbers("shares", (len(categories),))
        return features.CategoryFeature(column, categories, shares, *shared)
    raise ValueError(f"{column!r} is not a known kind of feature")


def _convention_from_json(entry: dict[str, Any], column: str) -> Convention:
    decimal, unit, day_first = entry.get("decimal"), entry.get("unit"), entry.get("day_first")
    is_unit = unit is None or unit == read_number("1" + unit)[2]
    if decimal not in (None, *MARK_NAMES) or not is_unit or day_first not in (None, True, False):
        raise ValueError(f"the convention of {column!r} is unknown")
    na_values = strings(entry.get("na_values", []), f"the na_values of {column!r}")
    return Convention(decimal, unit, tuple(na_values), day_first)
