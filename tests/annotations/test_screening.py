"""Rows and annotations that would spoil a fit. Warnings are errors, so silence is asserted too."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from uvdro import (
    EncodedAnnotations,
    RobustnessWarning,
    UVDROClassifier,
    UVDRORegressor,
    UVDRORegressorCV,
)
from uvdro.datasets import make_medical, simulate_notes
from uvdro.sheets import choose_rows

N = 400
rng = np.random.default_rng(0)
X, BETA = rng.normal(size=(N, 6)), 0.4 * rng.normal(size=6)
Y, ROW = X @ BETA + rng.normal(size=N), np.arange(N)
IS_HIGH = np.quantile(Y, 0.92) < Y


def fresh_error(model):
    """The least is 1."""
    return 1 + np.sum((model.coef_ - BETA) ** 2) + model.intercept_**2


def as_given(annotations):
    return EncodedAnnotations(annotations).distances()


TYPOS = {
    "a far number": (np.where(ROW == 0, 999, ROW % 3 / 2), [60]),
    "a label on two rows": (ROW < 2, [10, 10]),
    "a label on six rows": (ROW < 6, [5, -5, -5, 5, 5, -5]),
    "a label on four rows": (ROW < 4, [5, 5, 5, 5]),
    "one row of a label on twenty": (ROW < 20, [15]),
    "the outcome alone": ([f"visit {row * 7919 % 1000}" for row in ROW], [300]),
    "two of unlike size": (np.where(ROW < 2, 999 - 1998 * ROW, ROW % 7 / 2), [30, 3000]),
}


@pytest.mark.parametrize("case", TYPOS)
def test_a_few_rows_that_would_spoil_the_fit_are_left_out_and_named(case):
    annotations, errors = TYPOS[case]
    y = Y + np.pad(errors, (0, N - len(errors)))
    with pytest.warns(RobustnessWarning, match="is left out") as caught:
        model = UVDRORegressor().fit(X, y, annotations)
    named = sorted(int(str(warning.message).split()[1]) for warning in caught)
    assert named == np.flatnonzero(model.training_weights_ == 0).tolist() == [*range(len(errors))]
    assert fresh_error(model) < 1.1
    assert fresh_error(UVDRORegressor().fit(X, y, as_given(annotations))) > 2


def test_a_mistyped_row_is_left_out_of_a_small_table():
    with pytest.warns(RobustnessWarning, match="Row 0 is left out"):
        model = UVDRORegressor().fit(X[:40], Y[:40] + 30 * (ROW[:40] == 0), ROW[:40] == 0)
    assert fresh_error(model) < 1.5


@pytest.mark.parametrize("seed", range(6))
def test_a_handful_of_rows_that_predict_each_other_are_kept(seed):
    X, y, _ = make_medical(200, q=0, random_state=seed)
    X[:8, 0] *= -1
    assert UVDRORegressor().fit(X, y, ROW[:200] < 8).training_weights_.all()


@pytest.mark.parametrize(
    ("hard", "kind"),
    [([5, 16, 22, 39], "categorical"), (range(34, 40), "numeric"), ([], "numeric")],
)
@pytest.mark.parametrize("dtype", [int, float])
def test_the_losses_tell_sites_numbered_in_turn_from_ages(hard, kind, dtype):
    X, y, _ = make_medical(N, q=0, random_state=0)
    X[np.isin(ROW % 40, hard), 0] *= -1
    model = UVDRORegressor().fit(X + 0.1 * np.sin(ROW)[:, None], y, (ROW % 40).astype(dtype))
    assert [variable.kind for variable in model.annotation_variables_] == [kind]


def test_a_mistyped_row_does_not_decide_a_search():
    dose, y = TYPOS["a far number"][0], Y + 60 * (ROW == 0)
    search = UVDRORegressorCV(lipschitz_grid=[0, 3], l2_grid=[0], cv=2)
    with pytest.warns(RobustnessWarning, match="Row 0 is left out"):
        search.fit(sparse.csr_array(X), y, dose)
    assert -search.best_score_ < 2
    assert fresh_error(search) < 1.1


def test_a_row_that_stands_for_many_is_kept():
    weights = np.where(ROW == 0, 50, 20)
    model = UVDRORegressor().fit(X, Y + 10 * (ROW == 0), ROW == 0, weights)
    assert model.training_weights_.all()


ECHOES = {
    "flag": IS_HIGH,
    "flag with errors": IS_HIGH ^ (ROW % 80 == 0),
    "only the high rows": pd.Categorical(np.where(IS_HIGH, "high", None)),
    "both tails": abs(Y) > np.quantile(abs(Y), 0.85),
    "number": Y + 0.2 * rng.normal(size=N),
    "notes": [
        f"{'it ended badly' if high else 'mild'} {row % 30}" for row, high in enumerate(IS_HIGH)
    ],
}


@pytest.mark.parametrize("form", ECHOES)
def test_an_annotation_that_restates_the_outcome_is_left_out(form):
    with pytest.warns(RobustnessWarning, match="give the outcome away"):
        excess = fresh_error(UVDRORegressor().fit(X, Y, ECHOES[form])) - 1
    assert excess < 0.02
    assert fresh_error(UVDRORegressor().fit(X, Y, as_given(ECHOES[form]))) - 1 > 2 * excess


def test_an_echo_of_the_class_is_left_out_but_a_group_beside_it_is_used():
    X, y, c = make_medical(N, q=0.15, random_state=0)
    with pytest.warns(RobustnessWarning, match="leaves out 'echo'"):
        model = UVDROClassifier().fit(X, y > 1, {"echo": y > 1, "lied": c < 0})
    assert_allclose(model.objective_, UVDROClassifier().fit(X, y > 1, c < 0).objective_, rtol=1e-4)


@pytest.mark.parametrize("y", [Y, Y > 0], ids=["regression", "classification"])
@pytest.mark.parametrize("beside", [{}, {"site": ROW % 2 == 0}])
def test_annotations_on_the_hardest_rows_only_are_refused(y, beside):
    estimator = UVDROClassifier if y.dtype == bool else UVDRORegressor
    losses = estimator(lipschitz=0).fit(X, y).training_losses_
    labels = np.where(losses > np.quantile(losses, 0.85), np.where(ROW % 3, "a", "b"), None)
    with pytest.raises(ValueError, match="Only the highest-loss rows have a value of 'why'"):
        estimator().fit(X, y, {"why": labels, **beside})


def test_tiny_categories_that_do_not_differ_count_as_one():
    with pytest.warns(RobustnessWarning, match="200 categories of under 10 rows"):
        model = UVDROClassifier().fit(X, Y > 0, pd.Categorical(ROW // 2))
    assert_allclose(model.coef_, UVDROClassifier(lipschitz=0).fit(X, Y > 0).coef_, atol=0.1)


def real_groups():
    X_, y, c = make_medical(N, q=0.15, random_state=1)
    lied, is_chosen = c < 0, np.isin(ROW, choose_rows(X_, y, 100, random_state=0))
    phrases, is_night = {True: ["at night"], False: ["by day"]}, ROW % 6 == 0
    few = make_medical(N, q=0.02, random_state=0)
    return {
        "only the rare group labelled": (X_, y, pd.Categorical(np.where(lied, "lied", None))),
        "the same, for classes": (X_, y > 0, pd.Categorical(np.where(lied, "lied", None))),
        "rows from choose_rows": (X_, y, np.where(is_chosen, lied, None)),
        "crossed with the class": (X_, y > 0, pd.Categorical(2 * lied + (y > 0))),
        "tiny categories that differ": (X_, y, pd.Categorical(np.argsort(np.argsort(c)) // 4)),
        "a group of few rows": (*few[:2], few[2] < 0),
        "a group that moves the outcome": (X, Y + 3 * is_night, is_night),
        "notes on it": (
            X,
            Y + 3 * is_night,
            simulate_notes(is_night, phrases=phrases, random_state=0),
        ),
        "a number with the outcome in it": (X_, y, c + y / 4),
    }


@pytest.mark.parametrize("case", (REAL := real_groups()))
def test_a_real_group_gets_the_optimum_of_its_distances(case):
    X, y, annotations = REAL[case]
    model = UVDROClassifier() if y.dtype == bool else UVDRORegressor()
    expected = model.fit(X, y, as_given(annotations)).objective_
    if case != "a group of few rows":  # whose distances `as_given` divides by less than the floor
        assert model.fit(X, y, annotations).objective_ == pytest.approx(expected, rel=2e-4)
    assert model.fit(X, y, annotations).training_weights_.all()


def test_a_large_table_is_judged_from_a_sample():
    X, y, _ = make_medical(30_000, q=0, random_state=0)
    X, model = X[:, 1:], UVDRORegressor(feature_weight=0)
    labels = np.full(len(y), None)
    labels[np.argsort(-abs(y - X[:, 0] / 3))[:2000]] = True
    with pytest.raises(ValueError, match="highest-loss"):
        model.fit(X, y, labels)
    assert model.fit(X, y, np.random.default_rng(0).permutation(labels)).converged_
