"""The noise analysis."""

from math import nan
from pkgutil import resolve_name
from typing import Any

MOVED: dict[str, str] = {
    "uvdro.noise._audit_result": "uvdro.noise._audit.result",
    "uvdro.noise._audit_rows": "uvdro.noise._audit.rows",
    "uvdro.noise._empirical": "uvdro.noise._estimation.empirical",
    "uvdro.noise._experiment_result": "uvdro.noise._experiments.result",
    "uvdro.noise._group_gaps": "uvdro.noise._gaps.losses",
    "uvdro.noise._estimation.group_gaps": "uvdro.noise._gaps.losses",
    "uvdro.noise._estimation.decisions": "uvdro.noise._gaps.decisions",
    "uvdro.noise._bootstrap": "uvdro._results",
    "uvdro.noise._least_squares.Moments": "uvdro.noise._theory.least_squares:JointMoments",
    "uvdro.noise._least_squares": "uvdro.noise._theory.least_squares",
    "uvdro.noise._population": "uvdro.noise._theory.population",
    "uvdro.noise._shift": "uvdro.noise._theory.shift",
    "uvdro.noise._theory_results": "uvdro.noise._theory.results",
}


def _group_gaps(state: dict[str, Any]) -> dict[str, Any]:
    """The releases kept no interval for a group's own mean."""
    estimate = resolve_name("uvdro._results:Estimate")
    by_group = {group: estimate(mean, nan, nan) for group, mean in state["means"].items()}
    return {"by_group": by_group, "by_column": {}} | state


UPGRADES: dict[str, Any] = {
    "GroupGaps": _group_gaps,
    "DecisionGaps": lambda state: {"base_rates": {}, "counts": {}, "by_column": {}} | state,
}
