"""Choosing a model by its held-out worst case, without data from the shifted distribution."""

from uvdro.model_selection._estimators import UVDROClassifierCV, UVDRORegressorCV
from uvdro.model_selection._scorers import RobustRiskScorer, WorstGroupScorer

__all__ = ["RobustRiskScorer", "UVDROClassifierCV", "UVDRORegressorCV", "WorstGroupScorer"]
