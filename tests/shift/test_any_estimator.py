import numpy as np
import pandas as pd
import pytest
import sklearn
from joblib import parallel_config
from lightgbm import LGBMRegressor
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    TimeSeriesSplit,
    TunedThresholdClassifierCV,
)
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from uvdro import ShiftRobustClassifier, ShiftRobustRegressor
from uvdro._held_out.selection import labelling_chances
from uvdro.sheets import choose_rows


def lightgbm():
    return LGBMRegressor(n_estimators=30, num_leaves=8, verbose=-1, n_jobs=1)


def xgboost():
    return pytest.importorskip("xgboost").XGBRegressor(n_estimators=15, max_depth=3, n_jobs=1)


def some(labels):
    return np.where(np.arange(len(labels)) < 300, labels, None)


class Recorder(Ridge):
    fits = []  # noqa: RUF012

    def fit(self, X, y, sample_weight=None):
        self.fits.append((X, sample_weight))
        return super().fit(X, y, sample_weight)


@pytest.fixture
def fits():
    Recorder.fits.clear()
    return Recorder.fits


@pytest.mark.filterwarnings("ignore::uvdro.RobustnessWarning")
@parametrize_with_checks(
    [
        ShiftRobustRegressor(random_state=0),
        ShiftRobustClassifier(random_state=0),
        ShiftRobustRegressor(Ridge(), random_state=0),
    ]
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("make", [lightgbm, xgboost])
def test_boosted_trees_in_a_pipeline(medical, make, routing):
    pipeline = make_pipeline(StandardScaler(), make_pipeline(make()))
    with sklearn.config_context(enable_metadata_routing=routing):
        model = ShiftRobustRegressor(pipeline, random_state=0).fit(medical.X, medical.y, medical.c)
    assert medical.worst(model) < 0.6 * medical.worst(pipeline.fit(medical.X, medical.y))
    assert model.held_out_risks_.min() < 0.6 * model.held_out_risks_[0]
    assert not hasattr(model, "duality_gap_")


def as_frame(X):
    band = pd.Categorical(np.digitize(X[:, 1], [-2, 0, 2]).astype(str), list("0123"))
    test = np.where(np.arange(len(X)) % 7 > 0, X[:, 1], np.nan)
    return pd.DataFrame({"report": X[:, 0], "test": test, "band": band})


def as_text(X):
    return [f"report{a} test{b}" for a, b in np.round(X).astype(int) + 20]


@pytest.mark.parametrize(
    ("estimator", "prepare"),
    [
        (HistGradientBoostingRegressor(max_iter=25, max_leaf_nodes=8), as_frame),
        (Ridge(), sparse.csr_array),
        (None, sparse.csc_matrix),
        (make_pipeline(TfidfVectorizer(), Ridge()), as_text),
    ],
    ids=["frame", "sparse", "sparse and linear", "text"],
)
def test_labels_are_inferred_from_any_features(medical, estimator, prepare):
    X = prepare(medical.X)
    model = ShiftRobustRegressor(estimator, random_state=0).fit(X, medical.y, some(medical.labels))
    plain = (estimator or Ridge()).fit(X, medical.y)
    assert medical.worst(model, prepare) < 0.65 * medical.worst(plain, prepare)


def test_a_forest_with_chances_of_zero(spurious):
    forest = RandomForestClassifier(10, min_samples_leaf=10, random_state=0)
    model = ShiftRobustClassifier(forest, by_class=True, random_state=0)
    model.fit(spurious.X, spurious.y, spurious.attribute)
    plain = forest.fit(spurious.X, spurious.y)
    assert model.score(*spurious.test) > plain.score(*spurious.test) + 0.15
    assert not hasattr(model, "decision_function")


def test_the_last_fit_gets_x_untouched_and_weights_on_the_given_scale(medical, fits):
    X = pd.DataFrame(medical.X, columns=["a", "b"])
    model = ShiftRobustRegressor(Recorder()).fit(X, medical.y, medical.c, np.full(1000, 7))
    assert len(fits) == 3 * len(model.held_out_risks_) + 1 <= 16
    assert fits[-1][0] is X
    np.testing.assert_array_equal(fits[-1][1], model.sample_weight_)
    assert model.sample_weight_.mean() == pytest.approx(7, rel=0.01)


def test_rounds_stop_when_the_risk_stops_falling(medical):
    is_noisy = np.arange(1000) % 2 == 0  # no weights can help these rows
    noise = np.random.default_rng(0).normal(size=1000)
    y = medical.X[:, 0] + np.where(is_noisy, 2, 1.8) * noise
    model = ShiftRobustRegressor(Ridge(), random_state=0).fit(medical.X, y, is_noisy)
    assert len(model.held_out_risks_) == 2


@pytest.mark.parametrize("cv", [3, GroupKFold(3)])
def test_groups_stay_whole(medical, fits, cv):
    groups = np.arange(1000) // 50
    X = np.column_stack([medical.X, groups])
    ShiftRobustRegressor(Recorder(), cv=cv).fit(X, medical.y, medical.c, groups=groups)
    assert {n for seen, _ in fits for n in np.unique(seen[:, 2], return_counts=True)[1]} == {50}


def test_rows_in_time_order(medical):
    model = ShiftRobustRegressor(Ridge(), cv=TimeSeriesSplit(3))
    model.fit(medical.X, medical.y, some(medical.labels))
    assert medical.worst(model) < medical.worst(Ridge().fit(medical.X, medical.y)) / 2


def test_folds_run_on_a_dask_cluster(medical, dask_client):
    from distributed import get_task_stream

    def fit():
        model = ShiftRobustRegressor(Ridge(), n_jobs=-1, random_state=0)
        return model.fit(medical.X, medical.y, medical.c)

    with parallel_config("sequential"):
        expected = fit()
    with parallel_config("dask"), get_task_stream(dask_client) as stream:
        model = fit()
    assert len(stream.data) >= len(model.held_out_risks_)
    np.testing.assert_allclose(model.predict(medical.X), expected.predict(medical.X))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (ShiftRobustRegressor(KNeighborsRegressor()), "KNeighborsRegressor takes no sample_weight"),
        (ShiftRobustRegressor(make_pipeline(KNeighborsRegressor())), "takes no sample_weight"),
        (ShiftRobustClassifier(LinearSVC()), "no predict_proba.*CalibratedClassifierCV"),
        (ShiftRobustClassifier(Ridge()), "instance of a scikit-learn classifier"),
        (ShiftRobustRegressor(Ridge), "instance of a scikit-learn regressor"),
    ],
)
def test_an_unsuitable_estimator_is_named(spurious, model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(spurious.X, 1 * (spurious.y == "yes"), spurious.attribute)


@pytest.mark.parametrize("routing", [False, True])
def test_inside_pipelines_searches_and_wrappers(spurious, routing):
    robust = ShiftRobustClassifier(by_class=True, random_state=0)
    pipeline = make_pipeline(StandardScaler(), robust)
    search = GridSearchCV(pipeline, {"shiftrobustclassifier__alpha": [0.1, 0.2]}, cv=2)
    keyword = "annotations" if routing else "shiftrobustclassifier__annotations"
    wrappers = [(search, keyword), (CalibratedClassifierCV(robust, cv=2), "annotations")]
    if routing:  # it takes no keywords otherwise
        wrappers.append((TunedThresholdClassifierCV(robust, cv=2), "annotations"))
    for wrapper, keyword in wrappers:
        with sklearn.config_context(enable_metadata_routing=routing):
            wrapper.fit(spurious.X, spurious.y, **{keyword: spurious.attribute})
        assert wrapper.score(*spurious.test) > 0.72


@pytest.mark.parametrize("estimator", [None, LogisticRegression()])
def test_class_weight_is_a_sample_weight(spurious, estimator):
    def fit(class_weight=None, sample_weight=None):
        model = ShiftRobustClassifier(estimator, class_weight=class_weight, random_state=0)
        return model.fit(spurious.X, spurious.y, spurious.attribute, sample_weight)

    weights = np.where(spurious.y == "yes", 4, 1)
    expected = fit(sample_weight=weights / weights.mean()).predict_proba(spurious.X)
    np.testing.assert_allclose(fit({"yes": 4}).predict_proba(spurious.X), expected, atol=1e-6)


@pytest.mark.parametrize("prepare", [np.asarray, as_frame, as_text])
def test_chosen_rows_favour_the_hard_group_but_include_easy_rows(medical, prepare):
    rows = choose_rows(prepare(medical.X), medical.y, 200, random_state=0)
    assert len(set(rows)) == 200
    assert 0.2 < np.mean(medical.c[rows] == -1) < 0.5
    np.testing.assert_array_equal(
        choose_rows(prepare(medical.X), medical.y, 50, random_state=0), rows[:50]
    )


def test_choosing_respects_weights_and_the_number_of_rows(spurious):
    weights = np.arange(1000) < 300
    assert choose_rows(spurious.X, spurious.y, 300, sample_weight=weights).max() == 299
    with pytest.raises(ValueError, match="only 300"):
        choose_rows(spurious.X, spurious.y, 301, sample_weight=weights)


def test_labelling_chances_undo_the_choice():
    rng = np.random.default_rng(0)
    losses = rng.exponential(size=20_000)
    is_labelled = rng.random(20_000) < (losses + 0.3) / 13
    weights = is_labelled / labelling_chances(is_labelled, losses)
    assert losses[is_labelled].mean() > 1.6
    assert np.average(losses, weights=weights) == pytest.approx(1, abs=0.05)


def test_reordered_columns_are_refused_even_if_the_estimator_takes_them(medical):
    X = pd.DataFrame(medical.X, columns=["a", "b"])
    model = ShiftRobustRegressor(lightgbm()).fit(X, medical.y, medical.c)
    with pytest.raises(ValueError, match="same order"):
        model.predict(X[["b", "a"]])


def test_xgboost_when_a_fold_lacks_a_class(medical):
    trees = pytest.importorskip("xgboost").XGBClassifier(n_estimators=3, n_jobs=1)
    y = np.append(1, 2 * (medical.y[1:] > 0))
    model = ShiftRobustClassifier(trees, random_state=0).fit(medical.X, y, medical.c)
    assert model.score(medical.X, y) > 0.6
