"""The solver and the paper's estimators."""

from typing import Any

MOVED: dict[str, str] = {
    "uvdro._backend.structures": "uvdro._solver.backend.structures",
    "uvdro._distances.rows": "uvdro._solver.distances.rows",
    "uvdro._risk.objective": "uvdro._solver.risk.objective",
    "uvdro._risk.solver": "uvdro._solver.risk.solver",
}
UPGRADES: dict[str, Any] = {}
