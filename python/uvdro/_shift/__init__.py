"""Training against a few subpopulations that are learned from the annotations."""

from uvdro._shift.estimators import ShiftRobustClassifier, ShiftRobustRegressor
from uvdro._shift.summary import Subpopulations

__all__ = [
    "ShiftRobustClassifier",
    "ShiftRobustRegressor",
    "Subpopulations",
]
