"""Training against a few subpopulations that are learned from the annotations.

`evidence` reads the annotations. A `learners.Learner` gives held-out predictions, `cells` turns
both into soft subpopulations, and `search` finds their weights. `study` runs those in turn.
"""

from uvdro._shift.choice import choose_rows, labelling_chances
from uvdro._shift.estimators import ShiftRobustClassifier, ShiftRobustRegressor
from uvdro._shift.summary import Subpopulations

__all__ = [
    "ShiftRobustClassifier",
    "ShiftRobustRegressor",
    "Subpopulations",
    "choose_rows",
    "labelling_chances",
]
