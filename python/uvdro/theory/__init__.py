"""The two propositions of Srivastava, Hashimoto and Liang (2020), as checks you can run.

The first says which variables are worth annotating; the second, what imperfect annotations can
cost. Both need the ``theory`` extra.
"""

from uvdro.theory._bound import ExcessRiskBound, estimate_excess_risk_bound
from uvdro.theory._graph import find_minimal_variable, is_valid_variable

__all__ = [
    "ExcessRiskBound",
    "estimate_excess_risk_bound",
    "find_minimal_variable",
    "is_valid_variable",
]
