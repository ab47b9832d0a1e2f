"""The ShiftRobust estimators."""

from typing import Any


def _one_weighted_fit(state: dict[str, Any]) -> dict[str, Any]:
    """Up to format 2, a model was one estimator that had been refitted under weights."""
    return state | {"_sole_estimator": state["estimator_"]} if "estimator_" in state else state


MOVED: dict[str, str] = {}
UPGRADES: dict[str, Any] = {"BaseShiftRobust": _one_weighted_fit}
