"""Training against shifts in unmeasured variables, with a certificate on every answer."""

from uvdro._annotations import EncodedAnnotations
from uvdro._backend import show_config
from uvdro._distances import RowDistances, pairwise_distances
from uvdro._estimators import UVDROClassifier, UVDRORegressor
from uvdro._risk import DualObjective, RiskSolver, RobustRisk, dual_objective, robust_risk
from uvdro._warnings import RobustnessWarning

__version__ = "0.1.0"

__all__ = [
    "DualObjective",
    "EncodedAnnotations",
    "RiskSolver",
    "RobustRisk",
    "RobustnessWarning",
    "RowDistances",
    "UVDROClassifier",
    "UVDRORegressor",
    "dual_objective",
    "pairwise_distances",
    "robust_risk",
    "show_config",
]
