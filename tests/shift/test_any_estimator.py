import numpy as np
import pandas as pd
import pytest
import sklearn
from joblib import parallel_config
from lightgbm import LGBMRegressor
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    GroupKFold,
    TimeSeriesSplit,
    TunedThresholdClassifierCV,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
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
    assert np.isfinite(model.decision_function(spurious.X)).all()


def test_the_estimator_is_fitted_plainly_four_times(medical, fits):
    X = pd.DataFrame(medical.X, columns=["a", "b"])
    model = ShiftRobustRegressor(Recorder()).fit(X, medical.y, some(medical.labels))
    assert [weights for _, weights in fits] == [None] * 4
    pd.testing.assert_frame_equal(max((seen for seen, _ in fits), key=len), X)
    assert not hasattr(model, "estimator_")


def test_given_weights_keep_their_scale(medical, fits):
    model = ShiftRobustRegressor(Recorder()).fit(medical.X, medical.y, medical.c, np.full(1000, 7))
    np.testing.assert_array_equal(fits[-1][1], 7)
    assert model.sample_weight_.mean() == pytest.approx(7)
    with pytest.raises(ValueError, match="KNeighborsRegressor takes no sample_weight"):
        ShiftRobustRegressor(KNeighborsRegressor()).fit(
            medical.X, medical.y, None, np.full(1000, 7)
        )


def resampling():
    imblearn = pytest.importorskip("imblearn")
    sampler = imblearn.over_sampling.RandomOverSampler(random_state=0)
    return imblearn.pipeline.make_pipeline(sampler, LogisticRegression())


def catboost():
    options = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}
    return pytest.importorskip("catboost").CatBoostClassifier(iterations=20, depth=3, **options)


PAIR = [("line", LogisticRegression()), ("bayes", GaussianNB())]
CLASSIFIERS = {
    "calibrator": lambda: CalibratedClassifierCV(LinearSVC(), cv=2),
    "voting": lambda: VotingClassifier(PAIR, voting="soft"),
    "stacking": lambda: StackingClassifier(PAIR, cv=2),
    "search": lambda: GridSearchCV(LogisticRegression(), {"C": [1, 2]}, cv=2),
    "neighbours": lambda: KNeighborsClassifier(40),
    "resampling": resampling,
    "catboost": catboost,
}


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_any_classifier_gains(spurious, kind):
    model = ShiftRobustClassifier(CLASSIFIERS[kind](), by_class=True, random_state=0)
    model.fit(spurious.X, spurious.y, spurious.attribute)
    plain = model.for_mix("training")
    assert model.score(*spurious.test) > plain.score(*spurious.test) + 0.15
    expected = model.plain_estimator_.predict_proba(spurious.X)
    np.testing.assert_array_equal(plain.predict_proba(spurious.X), expected)


def test_the_climb_goes_on_if_its_first_steps_are_worse_than_plain_training(medical):
    """Near the training mix, the experts undo the shrinkage that happened to suit the liars."""
    model = ShiftRobustRegressor(KNeighborsRegressor(150), random_state=0)
    model.fit(medical.X, medical.y, medical.c)
    assert model.held_out_risks_[1] > model.held_out_risks_[0]
    assert medical.worst(model) < 0.8 * medical.worst(model.for_mix("training"))


def test_an_estimator_keeps_its_threshold(spurious):
    cautious = FixedThresholdClassifier(LogisticRegression(), threshold=0.9)
    model = ShiftRobustClassifier(cautious).fit(spurious.X, spurious.y, spurious.attribute)
    is_sure = model.predict_proba(spurious.X)[:, 1] >= 0.9
    np.testing.assert_array_equal(model.predict(spurious.X) == "yes", is_sure)


def test_fit_arguments_reach_every_fit(medical):
    trees = pytest.importorskip("xgboost").XGBRegressor(early_stopping_rounds=2, n_jobs=1)
    arguments = {"eval_set": [(medical.X[:200], medical.y[:200])], "verbose": False}
    model = ShiftRobustRegressor(trees.set_params(max_depth=2, n_estimators=300))
    model.fit(medical.X[200:], medical.y[200:], medical.c[200:], **arguments)
    assert model.plain_estimator_.best_iteration < 100
    with pytest.raises(ValueError, match=r"eval_set.*linear model does not take"):
        ShiftRobustRegressor().fit(medical.X, medical.y, medical.c, **arguments)


def test_a_trained_model_is_corrected_with_no_fit(medical, fits):
    trained = Recorder().fit(medical.X[:400], medical.y[:400])
    model = ShiftRobustRegressor(FrozenEstimator(trained), random_state=0)
    model.fit(medical.X[400:], medical.y[400:], medical.c[400:])
    assert len(fits) == 1
    assert medical.worst(model) < medical.worst(trained) / 2


@pytest.mark.parametrize(
    "picker",
    [
        make_column_transformer(("passthrough", ["a", "b"])),
        FunctionTransformer(lambda table: table[["a", "b"]]),
    ],
    ids=["listed", "function"],
)
def test_a_column_that_the_pipeline_drops_is_never_read(medical, picker):
    def frame(X):
        return pd.DataFrame(X, columns=["a", "b"])

    model = ShiftRobustRegressor(make_pipeline(picker, Ridge()), random_state=0)
    model.fit(frame(medical.X).assign(outcome=medical.y), medical.y, medical.c)
    assert medical.worst(model, frame) < medical.worst(model.for_mix("training"), frame) / 2
    assert medical.worst(model, frame) == medical.worst(model, lambda X: frame(X).assign(outcome=9))


def test_a_step_that_edits_x_in_place_spoils_nothing(medical):
    def fit(copy):
        pipeline = make_pipeline(StandardScaler(copy=copy), Ridge())
        return (
            ShiftRobustRegressor(pipeline, random_state=0).fit(X, medical.y, medical.c).predict(X)
        )

    X = 5 + 3 * medical.X
    np.testing.assert_allclose(fit(copy=False), fit(copy=True))
    np.testing.assert_array_equal(X, 5 + 3 * medical.X)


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
    assert len(stream.data) >= 1
    np.testing.assert_allclose(model.predict(medical.X), expected.predict(medical.X))


@pytest.mark.parametrize(
    ("model", "message"),
    [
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
