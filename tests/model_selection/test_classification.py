"""Class weights, worst-group metrics, and scikit-learn's wrappers for classifiers."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import (
    GridSearchCV,
    StratifiedKFold,
    TunedThresholdClassifierCV,
    cross_val_score,
)
from sklearn.svm import LinearSVC
from sklearn.utils.class_weight import compute_sample_weight

from uvdro import EncodedAnnotations, UVDROClassifier, UVDROClassifierCV
from uvdro.datasets import make_medical
from uvdro.model_selection import WorstGroupScorer

X, TARGET, c = make_medical(150, q=0.3, random_state=0)
y = np.where(TARGET > 0.5, "ill", "well")
THREE = np.digitize(TARGET, [-0.5, 0.5])
WEIGHTS = 1.0 + np.arange(len(y)) % 3
ONE_POINT = {"lipschitz_grid": [0.3], "l2_grid": [0.01], "cv": StratifiedKFold(3)}


@pytest.mark.parametrize("class_weight", ["balanced", {"ill": 3}, {"ill": 3, "well": 0.5, "?": 1}])
def test_class_weights_are_scikit_learns(class_weight):
    ours = UVDROClassifier(lipschitz=0, class_weight=class_weight, tol=1e-10)
    ours.fit(X, y, sample_weight=WEIGHTS)
    total = WEIGHTS.sum()  # scikit-learn's C goes by the sum, which "balanced" keeps
    if class_weight != "balanced":
        total = WEIGHTS @ [class_weight.get(label, 1) for label in y]
    theirs = LogisticRegression(C=100 / total, class_weight=class_weight, tol=1e-10)
    assert_allclose(ours.coef_, theirs.fit(X, y, WEIGHTS).coef_, rtol=1e-4)


def test_a_class_of_no_weight_is_left_out():
    model = UVDROClassifier(class_weight={2: 0}, lipschitz=0.3).fit(X, THREE, c)
    kept = THREE < 2
    assert model.classes_.tolist() == [0, 1]
    without = UVDROClassifier(lipschitz=0.3).fit(X[kept], THREE[kept], c[kept])
    assert_allclose(model.coef_, without.coef_)


@pytest.mark.parametrize(
    ("class_weight", "message"),
    [
        ("even", "class_weight must be None, 'balanced' or a dict"),
        ([1, 2], "class_weight must be None"),
        ({"Ill": 2}, r"class_weight names \['Ill'\], but the classes are \['ill', 'well'\]"),
        ({"ill": -1}, "class_weight must be a finite number >= 0"),
        ({"ill": 0}, "class_weight must leave two classes"),
    ],
)
@pytest.mark.parametrize("estimator", [UVDROClassifier, UVDROClassifierCV])
def test_bad_class_weights(estimator, class_weight, message):
    with pytest.raises(ValueError, match=message):
        estimator(class_weight=class_weight).fit(X, y, c)


def test_a_search_weights_its_own_scorer_by_class_but_not_the_users():
    search = UVDROClassifierCV(**ONE_POINT, class_weight="balanced", tol=1e-9).fit(X, y, c)
    by_hand = UVDROClassifierCV(**ONE_POINT, tol=1e-9)
    by_hand.fit(X, y, c, compute_sample_weight("balanced", y))
    assert_allclose(search.coef_, by_hand.coef_, rtol=1e-6)
    assert search.best_score_ == pytest.approx(by_hand.best_score_)

    search.set_params(class_weight={"ill": 3}, scoring="accuracy").fit(X, y, c)
    outside = cross_val_score(search.best_estimator_, X, y, cv=3, params={"annotations": c})
    assert search.best_score_ == pytest.approx(outside.mean())


def auc(labels, scores, **weights):
    if scores.shape[1] == 2:
        return metrics.roc_auc_score(labels, scores[:, 1], **weights)
    return metrics.roc_auc_score(labels, scores, multi_class="ovr", **weights)


@pytest.mark.parametrize("labels", [y, THREE], ids=["two", "three"])
@pytest.mark.parametrize(
    ("metric", "function", "method"),
    [
        ("accuracy", metrics.accuracy_score, "predict"),
        ("balanced_accuracy", metrics.balanced_accuracy_score, "predict"),
        ("roc_auc", auc, "predict_proba"),
    ],
)
def test_a_metric_is_scikit_learns_in_the_worst_group(labels, metric, function, method):
    model = LogisticRegression().fit(X, labels)
    expected = min(
        function(labels[rows], getattr(model, method)(X[rows]), sample_weight=WEIGHTS[rows])
        for rows in (c > 0, c < 0)
    )
    given = WorstGroupScorer(metric=metric)(model, X, labels, groups=c, sample_weight=WEIGHTS)
    stored = WorstGroupScorer(X, labels, c, metric=metric)
    assert given == pytest.approx(expected)
    assert stored(model, X[::-1], labels[::-1], sample_weight=WEIGHTS[::-1]) == pytest.approx(given)


def test_the_auc_needs_no_probabilities():
    model = LinearSVC().fit(X, y)
    score = WorstGroupScorer(metric="roc_auc")(model, X, y, groups=0 * c)
    assert score == pytest.approx(metrics.roc_auc_score(y, model.decision_function(X)))


def test_groups_with_one_class():
    model, scorer = LogisticRegression().fit(X, y), WorstGroupScorer(metric="roc_auc")
    lone = (y == "ill") & (c < 0)
    with pytest.warns(UserWarning, match="In 1 of the 2 groups the rows have one class"):
        score = scorer(model, X, y, groups=lone)
    assert score == pytest.approx(auc(y[~lone], model.predict_proba(X[~lone])))
    with pytest.raises(ValueError, match="In 2 of the 2 groups"):
        scorer(model, X, y, groups=y)
    recalls = metrics.recall_score(y, model.predict(X), average=None)
    balanced = WorstGroupScorer(metric="balanced_accuracy")(model, X, y, groups=y)
    assert balanced == pytest.approx(recalls.min())


def test_a_metric_is_refused_where_it_means_nothing():
    with pytest.raises(ValueError, match="metric must be one of 'accuracy'"):
        WorstGroupScorer(metric="f1")
    with pytest.raises(ValueError, match="loss or metric, not both"):
        WorstGroupScorer(metric="accuracy", loss="zero_one")
    with pytest.raises(ValueError, match="needs a fitted classifier, which this Ridge is not"):
        WorstGroupScorer(metric="accuracy")(Ridge().fit(X, THREE), X, THREE, groups=c)


def test_a_metric_gives_the_same_scores_in_every_kind_of_search():
    given, stored = (WorstGroupScorer(*data, metric="roc_auc") for data in [(), (X, y, c)])
    ours = UVDROClassifierCV(**ONE_POINT, scoring=given).fit(X, y, c, groups=c)
    grid = GridSearchCV(UVDROClassifier(), {"lipschitz": [0.3]}, cv=3, scoring=stored)
    assert grid.fit(X, y, annotations=c).best_score_ == pytest.approx(ours.best_score_)
    with sklearn.config_context(enable_metadata_routing=True):
        grid.set_params(scoring=given).fit(X, y, annotations=c, groups=c)
    assert grid.best_score_ == pytest.approx(ours.best_score_)
    assert ours.set_params(scoring=stored).fit(X, y, c).best_score_ == grid.best_score_
    assert ours.path_["worst_case_loss"] > 0


FORMS = {"array": c, "frame": pd.DataFrame({"lied": c < 0}), "encoded": EncodedAnnotations(c)}
MODELS = [UVDROClassifier(lipschitz=0.3), UVDROClassifierCV(**ONE_POINT)]


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("model", MODELS, ids=["plain", "search"])
def test_threshold_tuning_and_calibration_pass_the_annotations_on(model, form, routing):
    with sklearn.config_context(enable_metadata_routing=routing):
        calibrated = CalibratedClassifierCV(model, cv=2).fit(X, y, annotations=FORMS[form])
        tuned = TunedThresholdClassifierCV(model, cv=2, thresholds=9)
        if not routing:  # scikit-learn's own rule, whatever the estimator
            with pytest.raises(ValueError, match="enable_metadata_routing"):
                tuned.fit(X, y, annotations=FORMS[form])
        else:
            tuned.fit(X, y, annotations=FORMS[form])
            assert_allclose(tuned.estimator_.coef_, MODELS[0].fit(X, y, c).coef_)
            is_well = tuned.predict_proba(X)[:, 1] >= tuned.best_threshold_
            assert_array_equal(tuned.predict(X) == "well", is_well)
    train, _ = next(StratifiedKFold(2).split(X, y))
    by_hand = UVDROClassifier(lipschitz=0.3).fit(X[train], y[train], c[train])
    assert_allclose(calibrated.calibrated_classifiers_[0].estimator.coef_, by_hand.coef_)
    assert_allclose(calibrated.predict_proba(X).sum(axis=1), 1)


def test_without_routing_the_threshold_of_a_fitted_model_can_be_tuned():
    model = UVDROClassifier(lipschitz=0.3).fit(X[:100], y[:100], c[:100])
    tuned = TunedThresholdClassifierCV(model, cv="prefit", refit=False).fit(X[100:], y[100:])
    before, after = (
        metrics.balanced_accuracy_score(y[100:], m.predict(X[100:])) for m in (model, tuned)
    )
    assert after > before
