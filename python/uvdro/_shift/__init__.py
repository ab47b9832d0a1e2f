"""One model for every mix of a few subpopulations, which are learned from the annotations."""

from uvdro._shift.base import fit_held_out
from uvdro._shift.estimators import ShiftRobustClassifier, ShiftRobustRegressor
from uvdro._shift.evidence import Evidence, check_labels, read_evidence
from uvdro._shift.mixture import Parts
from uvdro._shift.summary import Subpopulations

__all__ = [
    "Evidence",
    "Parts",
    "ShiftRobustClassifier",
    "ShiftRobustRegressor",
    "Subpopulations",
    "check_labels",
    "fit_held_out",
    "read_evidence",
]
