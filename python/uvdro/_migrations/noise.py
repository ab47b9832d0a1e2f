"""The noise analysis."""

from typing import Any

MOVED: dict[str, str] = {
    "uvdro.noise._audit_result": "uvdro.noise._audit.result",
    "uvdro.noise._audit_rows": "uvdro.noise._audit.rows",
    "uvdro.noise._empirical": "uvdro.noise._estimation.empirical",
    "uvdro.noise._experiment_result": "uvdro.noise._experiments.result",
    "uvdro.noise._group_gaps": "uvdro.noise._estimation.group_gaps",
    "uvdro.noise._least_squares": "uvdro.noise._theory.least_squares",
    "uvdro.noise._population": "uvdro.noise._theory.population",
    "uvdro.noise._shift": "uvdro.noise._theory.shift",
    "uvdro.noise._theory_results": "uvdro.noise._theory.results",
}
UPGRADES: dict[str, Any] = {}
