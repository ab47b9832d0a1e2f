"""The part of a model file that says how a table's columns become inputs."""

from typing import Any

from uvdro._io.features.kinds import CYCLES, KINDS, Feature
from uvdro._io.model_file.records import record_from_json, record_to_json
from uvdro._io.model_file.values import finite, strings
from uvdro._io.table_model import TableModel
from uvdro._io.tables.convention import MARK_NAMES
from uvdro._io.tables.limits import check_limit
from uvdro._migrations import upgrade_feature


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


def _feature_to_json(feature: Feature) -> dict[str, Any]:
    return {"kind": feature.kind, **record_to_json(feature)}


def _feature_from_json(entry: dict[str, Any]) -> Feature:
    entry = upgrade_feature(entry)
    feature: Feature = record_from_json(KINDS[entry["kind"]], entry, {}, "a feature")
    name, n_categories = repr(feature.column), len(entry.get("categories", ()))
    check_limit(name, n_categories, "categories")
    finite(entry.get("shares", [0] * n_categories), f"the shares of {name}", (n_categories,))
    finite([entry.get(key) or 0 for key in ("fill", "center", "scale")], f"the scale of {name}")
    is_known = set(entry.get("cycles", ())) <= set(CYCLES) and entry.get("scale", 1) > 0
    is_known &= feature.style in ("linear", "raw", "trees")
    if not is_known or feature.convention.decimal not in (None, *MARK_NAMES):
        raise ValueError(f"the convention of {name} is unknown")
    return feature
