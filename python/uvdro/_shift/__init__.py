"""One model for every mix of a few subpopulations, which are learned from the annotations."""

from uvdro._shift.base import fit_held_out
from uvdro._shift.estimators import ShiftRobustClassifier, ShiftRobustRegressor
from uvdro._shift.evidence import Evidence, read_evidence
from uvdro._shift.mixture import Parts
from uvdro._shift.routes import Route, check_labels, find_route
from uvdro._shift.summary import Subpopulations

__all__ = [
    "Evidence",
    "Parts",
    "Route",
    "ShiftRobustClassifier",
    "ShiftRobustRegressor",
    "Subpopulations",
    "check_labels",
    "find_route",
    "fit_held_out",
    "read_evidence",
]
