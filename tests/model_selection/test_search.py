import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from uvdro import (
    RobustnessWarning,
    UVDROClassifier,
    UVDROClassifierCV,
    UVDRORegressor,
    UVDRORegressorCV,
    pairwise_distances,
)
from uvdro.datasets import make_medical
from uvdro.model_selection import RobustRiskScorer, WorstGroupScorer

X, y, c = make_medical(150, q=0.2, random_state=0)
SMALL = {"lipschitz_grid": [0, 1], "l2_grid": [0.01], "cv": 3}

pytestmark = pytest.mark.filterwarnings("ignore:The best value in")  # the grids are tiny


def scores(search):
    return search.cv_results_["mean_test_score"]


@pytest.mark.filterwarnings("ignore::uvdro.RobustnessWarning")  # the checks' data is noise
@parametrize_with_checks(
    [
        Search(lipschitz_grid=[0, 1], l2_grid=[0.01], cv=3, tol=1e-9)
        for Search in (UVDROClassifierCV, UVDRORegressorCV)
    ]
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("Search", "Model", "target"),
    [(UVDRORegressorCV, UVDRORegressor, y), (UVDROClassifierCV, UVDROClassifier, y > 0)],
)
@pytest.mark.filterwarnings("ignore::uvdro.RobustnessWarning")  # cold fits report collapses
def test_the_path_agrees_with_a_grid_search_of_cold_fits(Search, Model, target):
    grid, weights = {"l2": [0.01, 0.1], "lipschitz": [0, 1, np.inf]}, np.linspace(1, 2, len(y))
    search = Search(lipschitz_grid=grid["lipschitz"], l2_grid=grid["l2"], cv=KFold(3), tol=1e-8)
    search.fit(X, target, c, weights)
    cold = GridSearchCV(Model(tol=1e-8), grid, scoring=RobustRiskScorer(X, target, c), cv=KFold(3))
    cold.fit(X, target, annotations=c, sample_weight=weights)
    assert_allclose(scores(search), scores(cold), rtol=1e-3)
    assert {"l2": search.l2_, "lipschitz": search.lipschitz_} == cold.best_params_
    assert search.best_score_ == scores(search).max()
    assert_array_equal(search.coef_, cold.best_estimator_.coef_)
    assert_array_equal(search.predict(X), cold.predict(X))


def test_warm_starts_save_steps():
    def steps(grid):
        search = UVDROClassifierCV(lipschitz_grid=grid, l2_grid=[0.01], cv=2).fit(X, y > 0, c)
        return search.cv_results_["mean_n_iter"][-1]

    assert steps([0.9, 1]) < steps([1])


def test_the_path_trades_average_for_worst_case_loss():
    search = UVDRORegressorCV(lipschitz_grid=[1, 0, 0.3], l2_grid=[0, 10], cv=KFold(3)).fit(X, y, c)
    path = search.path_
    assert_array_equal(path["lipschitz"], [0, 0.3, 1])
    assert np.all(np.diff(path["average_loss"]) > 0)
    assert np.all(np.diff(path["worst_case_loss"]) < 0)
    erm = cross_val_score(UVDRORegressor(lipschitz=0), X, y, cv=3, scoring="neg_mean_squared_error")
    assert path["average_loss"][0] == pytest.approx(-erm.mean())
    assert pd.DataFrame(search.cv_results_).shape[0] == 6


def test_the_refitted_model_is_exposed_under_the_users_index():
    table = pd.DataFrame(X, columns=["report", "test"], index=np.arange(len(y)) + 500)
    search = UVDRORegressorCV(**SMALL).fit(table, y, c)
    assert search.training_index_.equals(table.index)
    assert search.worst_case_weights_ is search.best_estimator_.worst_case_weights_
    assert list(search.feature_names_in_) == ["report", "test"]
    assert not hasattr(search.fit(X, y, c), "feature_names_in_")


def test_notes_are_embedded_once():
    seen = []

    def embed(notes):
        seen.extend(notes)
        return [[1.0, note == "lied"] for note in notes]

    notes = np.where(c < 0, "lied", "honest")
    search = UVDRORegressorCV(**SMALL, embedder=embed, annotation_metric="text").fit(X, y, notes)
    assert sorted(seen) == ["honest", "lied"]
    assert_array_equal(clone(search.best_estimator_).fit(X, y, notes).coef_, search.coef_)


def test_sparse_features_and_precomputed_distances_give_the_same_scores(backend):
    search = UVDRORegressorCV(**SMALL, annotation_metric="precomputed", backend=backend)
    search.fit(sparse.coo_array(X), y, pairwise_distances(c[:, None]))
    assert_allclose(scores(search), scores(UVDRORegressorCV(**SMALL).fit(X, y, c)), rtol=1e-3)


def test_other_scorers_choose():
    by_mean = UVDRORegressorCV(**SMALL, scoring="neg_mean_squared_error").fit(X, y, c)
    assert by_mean.lipschitz_ == 0
    assert_allclose(scores(by_mean), -by_mean.cv_results_["average_loss"])

    given = UVDRORegressorCV(**SMALL, scoring=WorstGroupScorer()).fit(X, y, c, groups=c)
    stored = UVDRORegressorCV(**SMALL, scoring=WorstGroupScorer(X, y, c)).fit(X, y, c)
    assert given.lipschitz_ == 1
    assert_array_equal(scores(given), scores(stored))
    assert_array_equal(scores(given), -given.path_["worst_case_loss"])


def test_groups_reach_the_splitter():
    sites = np.arange(len(y)) % 3
    search = UVDRORegressorCV(**SMALL | {"cv": GroupKFold(3)}).fit(X, y, c, groups=sites)
    listed = UVDRORegressorCV(**SMALL | {"cv": list(GroupKFold(3).split(X, y, sites))})
    assert_array_equal(scores(search), scores(listed.fit(X, y, c)))


@pytest.mark.parametrize("routing", [False, True])
def test_annotations_pass_through_a_pipeline(routing):
    pipeline = make_pipeline(StandardScaler(), UVDRORegressorCV(**SMALL))
    with sklearn.config_context(enable_metadata_routing=routing):
        pipeline.fit(X, y, **{"annotations" if routing else "uvdroregressorcv__annotations": c})
    assert pipeline[-1].lipschitz_ == 1


def test_unconverged_folds_are_reported():
    search = UVDROClassifierCV(**SMALL, max_iter=1, tol=1e-10)
    with pytest.warns(ConvergenceWarning) as caught:
        search.fit(X, y > 0, c)
    assert "At 2 of 2 grid points" in str(caught[0].message)


@pytest.mark.parametrize("feature_weight", [0, 0.03])
def test_forgetting_the_annotations_warns(feature_weight):
    with pytest.warns(RobustnessWarning, match="No annotations"):
        UVDRORegressorCV(**SMALL, feature_weight=feature_weight).fit(X, y)


@pytest.mark.parametrize(
    ("parameters", "arguments", "message"),
    [
        ({"lipschitz_grid": []}, {}, "lipschitz_grid is empty"),
        ({"l2_grid": [0.1, -1]}, {}, "l2_grid has a bad value"),
        ({"cv": []}, {}, "cv gave no split"),
        ({"scoring": ["r2"]}, {}, "one scorer"),
        ({"scoring": lambda *_: np.nan}, {}, "scoring gave nan on split 0"),
        ({"scoring": WorstGroupScorer()}, {}, "got no groups"),
        ({}, {"annotations": c[1:]}, "annotations has 149 rows"),
        ({}, {"groups": c[1:]}, r"groups has shape \(149,\)"),
    ],
)
def test_a_failed_search_says_why_and_keeps_the_last_fit(parameters, arguments, message):
    search = UVDRORegressorCV(**SMALL).fit(X, y, c)
    coef = search.coef_
    with pytest.raises(ValueError, match=message):
        search.set_params(**parameters).fit(X, y, **{"annotations": c} | arguments)
    assert search.coef_ is coef


@pytest.mark.parametrize("joblib_backend", ["threading", "loky"])
def test_parallel_folds_give_the_serial_result(joblib_backend):
    with joblib.parallel_config(backend=joblib_backend):
        parallel = UVDRORegressorCV(**SMALL, n_jobs=2).fit(X, y, c)
    assert_allclose(scores(parallel), scores(UVDRORegressorCV(**SMALL).fit(X, y, c)))


def test_a_scorer_that_holds_no_notes_serves_worker_processes():
    notes = [f"{'lied about it' if k < 0 else 'was honest'} {row}" for row, k in enumerate(c)]
    search = GridSearchCV(UVDRORegressor(), {}, scoring=RobustRiskScorer(X, y, notes), cv=2)
    serial = scores(search.fit(X, y, annotations=notes))
    assert_allclose(scores(search.set_params(n_jobs=2).fit(X, y, annotations=notes)), serial)


@pytest.mark.parametrize("step", [0.01, 2])
def test_the_order_of_the_rows_does_not_matter(step):
    features, order = np.round(X / step), np.argsort(c)
    search = UVDROClassifierCV(**SMALL)
    expected = scores(search.fit(features, y > 0, c))
    assert_allclose(scores(search.fit(features[order], y[order] > 0, c[order])), expected)


@pytest.mark.parametrize("cv", [3, KFold(3)])
def test_no_fold_trains_on_a_group_that_it_holds_out(cv):
    who = np.arange(len(y)) // 4

    def unseen(model, features, _):  # a dummy for each group, whose slope stays 0 unless trained
        return float(abs(model.coef_[features.any(axis=0)]).max() < 1e-9)

    search = UVDRORegressorCV(**SMALL | {"cv": cv}, scoring=unseen, fit_intercept=False)
    assert scores(search.fit(np.eye(38)[who], y + 9, c, groups=who)).tolist() == [1, 1]


def test_a_subclass_may_fix_a_setting():
    class Cautious(UVDRORegressorCV):
        def __init__(self):
            super().__init__(**SMALL, alpha=0.5)

    assert Cautious().fit(X, y, c).best_estimator_.alpha == 0.5
