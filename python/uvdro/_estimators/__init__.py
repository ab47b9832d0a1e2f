"""The scikit-learn estimators."""

from uvdro._estimators.linear import UVDROClassifier, UVDRORegressor

__all__ = ["UVDROClassifier", "UVDRORegressor"]
