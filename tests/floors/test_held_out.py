import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.dummy import DummyRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from uvdro._held_out import HeldOut
from uvdro._held_out.copies import find_clusters
from uvdro._inputs import read_rows


def line(n_rows=120, width=3):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, width))
    return X, X.sum(axis=1) + rng.normal(size=n_rows)


def held_out(estimator, X, y, cv=3, **columns):
    rows = read_rows(X, y, estimator=estimator, **columns)
    return HeldOut(estimator, rows, np.random.default_rng(0), cv=cv)


def test_predictions_are_scikit_learns_and_x_is_left_alone():
    X, y = line()
    X += 50
    before, model = X.copy(), make_pipeline(StandardScaler(copy=False), Ridge())
    found = held_out(model, X, y)
    expected = cross_val_predict(model, X.copy(), y, cv=found.splits)
    assert_allclose(found.predictions.values, expected)
    assert found.model.score(X.copy(), y) > 0.6
    assert_array_equal(X, before)


def test_nothing_is_fitted_twice(monkeypatch):
    fits, fit = [], Ridge.fit
    monkeypatch.setattr(Ridge, "fit", lambda *given: fits.append(1) or fit(*given))
    found = held_out(Ridge(), *line())
    assert (found.losses is found.losses, found.model is found.model, len(fits)) == (True, True, 4)
    frozen = held_out(FrozenEstimator(found.model), *line())
    assert_allclose(frozen.predictions.values, found.model.predict(line()[0]))
    assert len(fits) == 4


def test_every_row_of_a_large_table_is_judged():
    assert len(held_out(None, *line(100_000, 1)).scored) == 100_000


@pytest.mark.parametrize("cv", [4, KFold(4)])
def test_a_cluster_is_never_on_both_sides(cv):
    who = np.arange(120) // 7
    for train, test in held_out(Ridge(), *line(), cv=cv, clusters=who).splits:
        assert not set(who[train]) & set(who[test])


def test_rows_with_times_are_predicted_from_earlier_ones():
    days = np.random.default_rng(1).integers(20, size=120)
    found = held_out(DummyRegressor(), *line(), time=days)
    assert len(found.splits) == 3
    assert all(days[train].max() < days[test].min() for train, test in found.splits)
    assert np.isfinite(found.losses).all()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("width", [1, 15])
def test_copies_of_a_row_stay_together(width, form):
    (X, y), copies = line(60, width), np.repeat(np.arange(60), 8)
    assert_array_equal(find_clusters(read_rows(form(X[copies]), y[copies])), copies)


def test_rows_that_are_equal_by_chance_do_not():
    rng = np.random.default_rng(0)
    X = rng.integers(3, size=(2000, 3))
    y = X.sum(axis=1) + rng.logistic(size=2000) > 3
    assert find_clusters(read_rows(X, y)).max() == 1999


@pytest.mark.parametrize("estimator", [None, LogisticRegression()])
def test_a_class_that_a_fold_lacks_gets_almost_no_chance(estimator):
    X, y = line()
    labels = np.where(y > 0, 2, 0)
    labels[0] = 1
    chances = held_out(estimator, X, labels).predictions.values
    assert 0 < chances[0, 1] < 1e-3
    assert np.mean(chances.argmax(axis=1) == labels) > 0.75
