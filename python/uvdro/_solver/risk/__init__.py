"""The robust risk of a vector of losses."""

from uvdro._solver.risk.objective import DualObjective, dual_objective
from uvdro._solver.risk.solver import RiskSolver, RobustRisk, robust_risk

__all__ = ["DualObjective", "RiskSolver", "RobustRisk", "dual_objective", "robust_risk"]
