"""What a pickle of a fitted model holds."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV

from uvdro import UVDROClassifier, UVDROClassifierCV, UVDRORegressor, UVDRORegressorCV
from uvdro.model_selection import RobustRiskScorer

from .reference import medical

X, Y, C = medical(60)
Y = X[:, 1] + X[:, 2]
NOTES = [f"{'confided' if flag else 'reported'} a secret {row}" for row, flag in enumerate(C)]
GRID = {"lipschitz_grid": [1], "l2_grid": [0.01], "cv": 2}


@pytest.mark.parametrize(
    "model",
    [
        UVDRORegressor(lipschitz=1),
        UVDROClassifier(lipschitz=1, embedder=TfidfVectorizer()),
        UVDRORegressorCV(**GRID, scoring=RobustRiskScorer(X, Y > 0, NOTES)),
        UVDROClassifierCV(**GRID),
    ],
    ids=lambda model: type(model).__name__,
)
def test_dropping_the_annotations_takes_the_notes_out_of_a_pickle(model):
    scorer = getattr(model, "scoring", None)
    expected = model.fit(X, Y > 0, NOTES).predict(X)
    assert b"secret" in pickle.dumps(model)
    content = pickle.dumps(model.drop_annotations())
    assert b"secret" not in content
    assert_array_equal(pickle.loads(content).predict(X), expected)
    assert scorer is None or np.isfinite(scorer(model, X, Y > 0))  # the user's own is left whole


def test_a_grid_search_drops_them_from_its_model_and_its_scorer():
    scorer = RobustRiskScorer(X, Y, NOTES)
    search = GridSearchCV(UVDRORegressor(), {"lipschitz": [1]}, scoring=scorer, cv=2)
    search.fit(X, Y, annotations=NOTES).best_estimator_.drop_annotations()
    assert b"secret" in pickle.dumps(search)
    scorer.drop_annotations()
    assert b"secret" not in pickle.dumps(search)
