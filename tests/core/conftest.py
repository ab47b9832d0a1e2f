import pytest

from uvdro import UVDROClassifier, UVDRORegressor

from .reference import classes_of, medical


@pytest.fixture(params=["regression", "binary", "multinomial"])
def task(request):
    """An estimator class, and X, y and annotations for it."""
    X, y, c = medical()
    if request.param == "regression":
        return UVDRORegressor, X, y, c
    return UVDROClassifier, X, classes_of(y, 2 if request.param == "binary" else 3), c
