"""Table models and sheets."""

from typing import Any

MOVED: dict[str, str] = {
    "uvdro._table_model": "uvdro._io.table_model",
    "uvdro._tables": "uvdro._io.tables",
    "uvdro._tables._features": "uvdro._io.features.kinds",
    "uvdro._io.tables.features": "uvdro._io.features.kinds",
    "uvdro.sheets._answers": "uvdro._io.sheets.answers",
}


def upgrade_feature(feature: dict[str, Any]) -> dict[str, Any]:
    """A feature of formats 1 and 2, from a model file or a pickle, as format 3 has it."""
    if "style" in feature:
        return feature
    feature = feature | {"style": "linear"}
    # A column that was constant but for rounding had been scaled by that rounding.
    if "scale" in feature and 0 < feature["scale"] < 1e-14 * abs(feature["center"]):
        feature["scale"] = 1.0
    return feature


def upgrade_feature_json(feature: dict[str, Any]) -> dict[str, Any]:
    """The same for a model file, in which no class supplies the defaults."""
    unknown: dict[str, Any] = {"decimal": None, "unit": None, "na_values": [], "day_first": None}
    convention = unknown | feature.get("convention", {})
    return {"codes": [], "bounds": None} | upgrade_feature(feature) | {"convention": convention}


UPGRADES: dict[str, Any] = {"NumberFeature": upgrade_feature}
