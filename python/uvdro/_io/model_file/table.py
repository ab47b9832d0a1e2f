"""The part of a model file that says how a table's columns become inputs."""

from dataclasses import asdict
from typing import Any

from uvdro._io.model_file.values import finite, strings
from uvdro._io.table_model import TableModel
from uvdro._io.tables.cells import unit_of
from uvdro._io.tables.convention import MARK_NAMES, Convention
from uvdro._io.tables.features import CategoryFeature, Feature, FlagFeature, NumberFeature
from uvdro._io.tables.limits import check_limit


def table_to_json(model: TableModel) -> dict[str, Any]:
    return {
        "target": model.target,
        "id_columns": model.id_columns,
        "features": [{"kind": feature.kind, **asdict(feature)} for feature in model._features],
    }


def table_from_json(table: dict[str, Any], estimator: Any) -> TableModel:
    model = TableModel(
        estimator=estimator,
        target=strings([table["target"]], "target")[0],
        id_columns=strings(table["id_columns"], "id_columns"),
        _features=[_feature_from_json(entry) for entry in table["features"]],
    )
    if len(model.input_names) != estimator.n_features_in_:
        raise ValueError("features does not match coef")
    return model


def _feature_from_json(entry: dict[str, Any]) -> Feature:
    (column,) = strings([entry["column"]], "a feature's column")
    convention = _convention_from_json(entry.get("convention", {}), column)

    def number(key: str) -> float:
        return float(finite(entry[key], f"the {key} of {column!r}", ()))

    if entry["kind"] == NumberFeature.kind:
        if number("scale") <= 0:
            raise ValueError(f"the scale of {column!r} is not positive")
        return NumberFeature(column, number("fill"), number("center"), number("scale"), convention)
    if entry["kind"] == FlagFeature.kind:
        return FlagFeature(
            column, number("fill"), bool(entry["blank_is_no"]), bool(entry["in_words"]), convention
        )
    if entry["kind"] == CategoryFeature.kind:
        categories = strings(entry["categories"], f"the categories of {column!r}")
        check_limit(repr(column), len(categories), "categories")
        shares = finite(entry["shares"], f"the shares of {column!r}", (len(categories),))
        return CategoryFeature(column, categories, shares.tolist(), convention)
    raise ValueError(f"{entry['kind']!r} is not a kind of feature")


def _convention_from_json(entry: dict[str, Any], column: str) -> Convention:
    decimal, unit = entry.get("decimal"), entry.get("unit")
    if decimal not in (None, *MARK_NAMES) or not (unit is None or unit == unit_of(unit)):
        raise ValueError(f"the convention of {column!r} is unknown")
    na_values = strings(entry.get("na_values", []), f"the na_values of {column!r}")
    return Convention(decimal, unit, tuple(na_values))
