"""Annotations stay with their rows, and rows without weight leave no trace."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from uvdro import (
    EncodedAnnotations,
    RobustnessWarning,
    UVDRORegressor,
    UVDRORegressorCV,
    explain,
    robust_risk,
)
from uvdro.datasets import make_medical, simulate_notes
from uvdro.model_selection import RobustRiskScorer

X, y, c = make_medical(90, q=0.2, random_state=0)
NOTES = pd.Series(simulate_notes(c, phrases={1: ["honest"], -1: ["denial"]}, random_state=0))


def search(**options):
    return UVDRORegressorCV(lipschitz_grid=[1], l2_grid=[0], cv=2, **options)


@pytest.mark.parametrize(
    ("annotations", "embedder"),
    [
        (NOTES, None),
        (NOTES, TfidfVectorizer()),
        (pd.Series(c + y / 4, dtype="Float64").mask(np.arange(90) % 4 == 0), None),
    ],
)
def test_weights_act_as_copies_of_the_annotations(annotations, embedder):
    weights = np.arange(90) % 3
    rows = np.repeat(np.arange(90), weights)
    options = {"embedder": embedder, "tol": 1e-8}
    copied = UVDRORegressor(lipschitz=1, **options).fit(X[rows], y[rows], annotations[rows])
    for model in (UVDRORegressor(lipschitz=1, **options), search(**options)):
        model.fit(X, y, annotations, sample_weight=weights)
        assert_allclose(model.annotation_scales_, copied.annotation_scales_, rtol=1e-10)
        assert_allclose(model.objective_, copied.objective_, rtol=1e-7)


@pytest.mark.parametrize(
    "call",
    [
        lambda X, notes: UVDRORegressor(lipschitz=1).fit(X, y, notes).coef_,
        lambda X, notes: search().fit(X, y, notes).best_score_,
        lambda X, notes: RobustRiskScorer(X, y, notes)(Ridge().fit(X, y), X, y),
        lambda X, notes: RobustRiskScorer()(Ridge().fit(X, y), X, y, annotations=notes),
        lambda X, notes: (
            explain.shuffle_test(search(), X, y, notes, n_repeats=1, random_state=0).score
        ),
        lambda X, notes: explain.predictive_words(notes, X[0] > 0).coefficient,
    ],
)
def test_rows_are_matched_by_their_index(call):
    assert_allclose(call(pd.DataFrame(X), NOTES[::-1]), call(pd.DataFrame(X), NOTES), rtol=1e-5)
    with pytest.raises(ValueError, match="index"):
        call(pd.DataFrame(X, index=np.arange(90) + 500), NOTES)


@pytest.mark.parametrize("model", [UVDRORegressor(lipschitz=1), search()])
def test_the_index_survives_a_transformer(model):
    index = pd.Index(np.arange(90)[::-1])
    pipeline = make_pipeline(StandardScaler(), model)
    keyword = f"{pipeline.steps[-1][0]}__annotations"
    for targets, notes in [(pd.Series(y, index), NOTES.tolist()), (y, NOTES.set_axis(index))]:
        pipeline.fit(pd.DataFrame(X, index), targets, **{keyword: notes})
        table = explain.worst_case_rows(pipeline)
        assert_allclose(table.loss, pd.Series(model.training_losses_, index)[table.index])


def test_wholly_missing_annotations_are_pointed_out():
    with pytest.warns(RobustnessWarning, match="missing in every row"):
        UVDRORegressor().fit(X, y, [None] * 90)


@pytest.mark.parametrize("values", [c, c + y / 4])
def test_a_matrix_sliced_by_cross_validation_points_to_the_wrapper(values):
    matrix = np.abs(values[:, None] - values).astype(float)
    with pytest.raises(ValueError, match=r"looks like a distance matrix.*RowDistances"):
        cross_val_score(UVDRORegressor(lipschitz=1), X, y, cv=2, params={"annotations": matrix})


def test_wide_counts_are_not_taken_for_distances():
    counts = np.random.default_rng(0).poisson(0.05, (90, 300)).astype(float)
    assert UVDRORegressor(lipschitz=1).fit(X, y, counts).annotation_variables_[0].kind == "numeric"


def test_a_dict_in_cross_validation_is_explained():
    with pytest.raises(ValueError, match="cross-validation does not slice it"):
        cross_val_score(UVDRORegressor(), X, y, cv=2, params={"annotations": {"notes": NOTES}})


def test_the_shuffle_test_gives_the_same_in_worker_processes():
    serial, parallel = (
        explain.shuffle_test(
            UVDRORegressor(lipschitz=1), X, y, NOTES, n_repeats=2, n_jobs=n_jobs, random_state=0
        ).shuffled_scores
        for n_jobs in (None, 2)
    )
    assert_allclose(parallel, serial)


def test_the_shuffle_test_leaves_weightless_rows_alone():
    with pytest.raises(ValueError, match="nothing to shuffle"):
        explain.shuffle_test(
            UVDRORegressor(), X, y, ["a", "b", *[None] * 88], sample_weight=np.arange(90) > 1
        )


def test_groups_come_in_their_natural_order():
    groups = np.where(c > 0, 10, 2).tolist()
    assert explain.predictive_words(NOTES, groups, top=1).group.tolist() == [2, 10]


def test_the_shuffle_test_encodes_as_a_weighted_fit_does():
    model, weights = UVDRORegressor(lipschitz=1), np.arange(90) % 3
    result = explain.shuffle_test(
        model, X, y, NOTES, n_repeats=1, sample_weight=weights, random_state=0
    )
    assert_allclose(result.score, model.fit(X, y, NOTES, weights).objective_, rtol=1e-12)


def test_encoded_annotations_are_not_taken_for_distances():
    with pytest.raises(ValueError, match=r"distances\(\) method"):
        robust_risk(y**2, EncodedAnnotations(NOTES), alpha=0.2, lipschitz=1)
