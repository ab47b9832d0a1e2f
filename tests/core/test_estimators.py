"""The estimators as scikit-learn objects: their inputs, attributes and warnings."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold, cross_validate
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from uvdro import (
    EncodedAnnotations,
    RobustnessWarning,
    RowDistances,
    UVDROClassifier,
    UVDRORegressor,
    robust_risk,
)

from .reference import classes_of, distance_matrix, medical, row_losses


@pytest.mark.filterwarnings("ignore::uvdro.RobustnessWarning")  # the checks give no annotations
@pytest.mark.parametrize("estimator", [UVDRORegressor, UVDROClassifier])
def test_scikit_learns_checks(estimator):
    check_estimator(estimator(), on_skip=None)


def test_the_defaults():
    shared = {"alpha": 0.2, "lipschitz": 3, "feature_weight": 0.03, "tol": 1e-4, "solver": "exact"}
    regressor, classifier = UVDRORegressor().get_params(), UVDROClassifier().get_params()
    assert regressor.items() >= (shared | {"l2": 0, "normalize_distances": True}).items()
    assert (regressor.pop("loss"), classifier.pop("class_weight")) == ("squared_error", None)
    assert classifier == regressor | {"l2": 0.01}


ANNOTATIONS = {
    "array": lambda c: c,
    "list": lambda c: c.tolist(),
    "categories": lambda c: pd.Series(c, dtype="category"),
    "row distances": lambda c: RowDistances(c[:, None]),
    "matrix": lambda c: RowDistances(distance_matrix(c[:, None]), metric="precomputed"),
}


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("form", ANNOTATIONS)
def test_a_search_over_a_pipeline_slices_the_annotations(routing, form):
    X, y, c = medical()
    pipeline = Pipeline([("scale", StandardScaler()), ("model", UVDRORegressor())])
    search = GridSearchCV(pipeline, {"model__lipschitz": [1, 3]}, cv=2, error_score="raise")
    with sklearn.config_context(enable_metadata_routing=routing):
        search.fit(
            X, y, **{"annotations" if routing else "model__annotations": ANNOTATIONS[form](c)}
        )

    train, test = next(KFold(2).split(X))
    scale = StandardScaler().fit(X[train]).transform
    by_hand = UVDRORegressor().fit(scale(X[train]), y[train], annotations=c[train])
    assert search.cv_results_["split0_test_score"][1] == pytest.approx(
        by_hand.score(scale(X[test]), y[test]), abs=1e-3
    )


def test_routed_sample_weights_are_sliced_too():
    X, y, c = medical()
    y, weights = y > 0, 1 + np.arange(len(y)) % 3
    with sklearn.config_context(enable_metadata_routing=True):
        model = UVDROClassifier().set_fit_request(sample_weight=True)
        results = cross_validate(
            model.set_score_request(sample_weight=False),
            X,
            y,
            cv=2,
            params={"annotations": c, "sample_weight": weights},
            return_estimator=True,
            return_indices=True,
        )
    for fitted, rows in zip(results["estimator"], results["indices"]["train"], strict=True):
        by_hand = UVDROClassifier().fit(X[rows], y[rows], c[rows], weights[rows])
        assert_array_equal(fitted.coef_, by_hand.coef_)


def test_pickles_predict_and_clones_refit_exactly(task):
    estimator, X, y, c = task
    model = estimator(lipschitz=2).fit(X, y, annotations=c)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))
    again = clone(model).fit(X, y, annotations=c)
    assert_array_equal(again.coef_, model.coef_)
    assert_array_equal(again.worst_case_weights_, model.worst_case_weights_)


def test_the_attributes_let_a_user_repeat_the_risk(task):
    estimator, X, y, c = task
    notes = pd.DataFrame({"flag": c > 0, "age": X[:, 2] ** 2})
    weights = 1 + np.arange(len(y)) % 3
    model = estimator(lipschitz=1, tol=1e-8).fit(X, y, annotations=notes, sample_weight=weights)

    shares = weights / weights.sum()
    terms = [distance_matrix(points) for points in [X, c[:, None], X[:, 2:] ** 2]]
    scales = [model.feature_scale_, *model.annotation_scales_]
    assert_allclose(scales, [shares @ term @ shares for term in terms])
    D = 0.03 * terms[0] / scales[0] + terms[1] / scales[1] + terms[2] / scales[2]
    losses = row_losses(model, X, y)
    risk = robust_risk(losses, D, alpha=0.2, lipschitz=1, sample_weight=weights)
    assert model.objective_ == pytest.approx(risk.value + model.l2 / 2 * np.sum(model.coef_**2))
    assert model.eta_ == pytest.approx(risk.eta, rel=1e-4)
    assert_allclose(model.training_losses_, losses, atol=1e-12)
    assert_allclose(model.training_weights_, shares)
    assert len({len(column) for column in model.history_.values()}) == 1
    assert model.history_["objective"][-1] == model.objective_
    assert model.history_["duality_gap"][-1] == model.duality_gap_


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


LAYOUTS = {
    "read-only": read_only,
    "Fortran": np.asfortranarray,
    "strided": lambda array: np.repeat(array, 2, axis=0)[::2],
    "float32": np.float32,
    "big-endian": lambda array: array.astype(">f8"),
    "list": np.ndarray.tolist,
    "pandas": lambda array: pd.DataFrame(array).squeeze(),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_any_layout_gives_the_same_answer(name):
    X, y, c = (np.round(64 * array) / 64 for array in medical())  # exact in float32
    layout, weights, D = LAYOUTS[name], 1 + c, np.round(distance_matrix(X))
    expected = UVDRORegressor().fit(X, y, c, weights)
    found = UVDRORegressor().fit(*map(layout, (X, y, c, weights)))
    assert_allclose(found.predict(layout(X)), expected.predict(X), atol=1e-10)
    risk = robust_risk(layout(y**2), layout(D), alpha=0.2, lipschitz=1, sample_weight=layout(1 + c))
    assert risk.value == robust_risk(y**2, D, alpha=0.2, lipschitz=1, sample_weight=1 + c).value


@pytest.mark.parametrize("layout", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array])
def test_sparse_features_give_the_dense_model(task, layout):
    estimator, X, y, c = task
    dense = estimator(tol=1e-7).fit(X, y, annotations=c)
    assert_allclose(estimator(tol=1e-7).fit(layout(X), y, c).coef_, dense.coef_, atol=1e-3)


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["no", "yes"]),
        np.array([False, True]),
        np.array([-7.0, 3.0, 1e6]),
        np.array(["a", "b", "c"], dtype=object),
        np.array([2, 5], dtype=object),
    ],
    ids=str,
)
def test_any_labels(labels):
    X, y, c = medical()
    codes = classes_of(y, len(labels))
    model, coded = UVDROClassifier().fit(X, labels[codes], c), UVDROClassifier().fit(X, codes, c)
    assert_array_equal(model.classes_, labels)
    assert_array_equal(model.predict(X), labels[coded.predict(X)])
    assert_allclose(
        model.predict_proba(X)[np.arange(len(y)), codes], np.exp(-coded.training_losses_)
    )


def test_probabilities_survive_extreme_scores():
    X, y, c = medical()
    model = UVDROClassifier().fit(X, y > 0, annotations=c)
    assert_allclose(model.predict_proba(1e6 * X).sum(axis=1), 1)
    assert np.isfinite(model.predict_log_proba(1e6 * X)).all()


def test_a_class_without_weight_is_left_out():
    X, y, c = medical()
    y = classes_of(y, 3)
    model = UVDROClassifier(lipschitz=1).fit(X, y, annotations=c, sample_weight=y != 1)
    assert model.classes_.tolist() == [0, 2]


@pytest.mark.parametrize("n_rows", [1, 5])
@pytest.mark.parametrize("target", [0, 0.1])
@pytest.mark.parametrize("l2", [0, 1])
def test_one_row_and_equal_rows(n_rows, target, l2, backend):
    X, y = np.full((n_rows, 2), 0.3), np.full(n_rows, target)
    model = UVDRORegressor(l2=l2, backend=backend).fit(X, y, annotations=np.full(n_rows, 0.5))
    assert_allclose(model.predict(X), y)
    assert model.converged_


def test_constant_annotations_are_dropped(task):
    estimator, X, y, _ = task
    constant = estimator(feature_weight=0.3).fit(X, y, annotations=np.full(len(y), 0.1))
    assert_allclose(constant.coef_, estimator(feature_weight=0.3).fit(X, y).coef_)
    assert constant.annotation_scales_.tolist() == [1]


def test_forgetting_the_annotations_warns(task):
    estimator, X, y, _ = task
    with pytest.warns(RobustnessWarning, match="No annotations.*nearly ERM"):
        estimator().fit(X, y)


@pytest.mark.parametrize("kind", [int, float, str])
def test_site_codes_give_the_model_of_labels(kind):
    X, y, c = medical()
    sites = np.where(c, 102, np.where(np.arange(len(y)) % 2, 101, 905))
    expected = UVDRORegressor().fit(X, y, pd.Categorical(sites)).coef_
    assert_allclose(UVDRORegressor().fit(X, y, sites.astype(kind)).coef_, expected, atol=1e-3)


def test_a_collapse_warns_and_names_the_knob():
    X, y, c = medical()
    with pytest.warns(RobustnessWarning, match=r"collapsed.*lipschitz \(now 100\)"):
        model = UVDROClassifier(lipschitz=100, feature_weight=1).fit(X[:, 1:], y > 0, c)
    assert model.objective_ == pytest.approx(np.log(2), rel=1e-4)


def test_small_coefficients_are_no_collapse():
    X, y, c = medical()
    assert np.abs(UVDRORegressor().fit(1e9 * X, y, annotations=c).coef_).max() < 1e-8


def test_the_scale_of_a_rare_label_is_floored():
    X, y, _ = medical()
    assert UVDRORegressor().fit(X, y, np.arange(len(y)) == 17).annotation_scales_.tolist() == [0.1]


def test_verbose_shows_the_gap_and_the_default_shows_nothing(capsys):
    UVDRORegressor().fit(*medical())
    assert capsys.readouterr() == ("", "")
    model = UVDRORegressor(verbose=np.True_).fit(*medical())
    assert f"gap={model.duality_gap_:.1e}" in capsys.readouterr().err


def test_encoded_annotations_give_the_distances_of_a_weighted_fit():
    X, y, c = medical()
    notes, weights = pd.DataFrame({"flag": c > 0, "age": X[:, 2]}), 9 * c + np.arange(len(y)) % 3
    encoded = EncodedAnnotations(notes, sample_weight=weights)
    for rows in [slice(None), np.arange(50, 5, -1)]:
        model = UVDRORegressor(lipschitz=1).fit(X[rows], y[rows], notes.iloc[rows], weights[rows])
        terms = [distance_matrix(column[rows, None]) for column in (c, X[:, 2])]
        expected = np.tensordot(1 / model.annotation_scales_, terms, axes=1)
        assert_allclose(encoded[rows].distances().toarray(), expected)
