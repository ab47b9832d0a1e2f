"""What a pickle of a fitted model holds."""

import copy
import pickle
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from uvdro import (
    EncodedAnnotations,
    UVDROClassifier,
    UVDROClassifierCV,
    UVDRORegressor,
    UVDRORegressorCV,
    explain,
)
from uvdro.model_selection import RobustRiskScorer

from .reference import medical

X, _, C = medical(60)
X = pd.DataFrame(X, index=[f"secret-id-{row}" for row in range(60)])
Y = X[1] + X[2] > 0
NOTES = [f"{'confided' if flag else 'reported'} a secret {row}" for row, flag in enumerate(C)]
GRID = {"lipschitz_grid": [1], "l2_grid": [0.01], "cv": 2}


@pytest.mark.parametrize(
    "model",
    [
        UVDRORegressor(lipschitz=1),
        UVDROClassifier(lipschitz=1, embedder=TfidfVectorizer()),
        UVDRORegressorCV(**GRID, scoring=RobustRiskScorer(X, Y, NOTES)),
        UVDROClassifierCV(**GRID),
        GridSearchCV(
            UVDRORegressor(), {}, scoring=RobustRiskScorer(X, Y, EncodedAnnotations(NOTES))
        ),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_pickle_holds_no_note_or_id_but_the_model_and_its_copies_do(model):
    model = clone(model).fit(X, Y, annotations=NOTES)
    content = pickle.dumps(model)
    assert b"secret" not in content
    assert_array_equal(pickle.loads(content).predict(X), model.predict(X))
    for twin in (model, copy.copy(model), copy.deepcopy(make_pipeline(model))):
        row = explain.worst_case_rows(twin).iloc[0]
        assert row.annotations == NOTES[X.index.get_loc(row.name)]


def test_an_unpickled_model_is_explained_with_its_notes():
    model = UVDRORegressor().fit(X, Y, NOTES)
    opened = pickle.loads(pickle.dumps(model))
    for forgetful in (opened, copy.copy(model).drop_annotations()):
        with pytest.raises(ValueError, match=r"pickled.*Pass them as annotations"):
            explain.overrepresented(forgetful)
    found = explain.overrepresented(opened, annotations=NOTES)
    pd.testing.assert_frame_equal(found, explain.overrepresented(model))


def test_a_released_scorer_still_scores_and_sheds_its_notes():
    X, notes = np.arange(6.0)[:, None], [f"secret {'ab'[k % 2] * 3} {k}" for k in range(6)]
    y, old = X[:, 0] ** 2, joblib.load(Path(__file__).parent / "cases" / "scorer-e46970a.joblib")
    arguments = Ridge().fit(X, y), X[1:], y[1:]
    assert old(*arguments) == pytest.approx(RobustRiskScorer(X, y, notes)(*arguments))
    assert b"secret" not in pickle.dumps(old)
