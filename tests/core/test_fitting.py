"""The exact solver's fits, and whether their certificates are true."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import minimize
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge

from uvdro import RiskSolver, RowDistances, UVDROClassifier, UVDRORegressor, robust_risk
from uvdro.datasets import make_medical

from .reference import CASES, assert_feasible, classes_of, medical, row_losses, training_distances


def lower_bound(model):
    return model.objective_ * (1 - model.duality_gap_)


def weighted_fit(model, X, y, masses):
    """scikit-learn's minimiser of ``masses @ losses`` plus the model's penalty."""
    options = {"fit_intercept": model.fit_intercept}
    if hasattr(model, "classes_"):
        C = 1 / model.l2 if model.l2 else np.inf
        peer = LogisticRegression(C=C, solver="newton-cg", tol=1e-11, max_iter=1000, **options)
    else:
        peer = Ridge(model.l2 / 2, solver="svd", **options)
    return peer.fit(X.toarray() if sparse.issparse(X) else X, y, sample_weight=masses)


def assert_optimal(model, X, y, c, sample_weight=None):
    """Check both of a fit's bounds: one by `robust_risk`, the other by scikit-learn."""
    D, losses = training_distances(model, X, c), row_losses(model, X, y)
    problem = {"alpha": model.alpha, "lipschitz": model.lipschitz, "sample_weight": sample_weight}
    risk = robust_risk(losses, D, **problem)
    assert risk.value + model.l2 / 2 * np.sum(model.coef_**2) <= model.objective_ * (1 + 2e-8)

    # At feasible weights, the best weighted fit is a lower bound too, so it must be no lower.
    assert_feasible(model.worst_case_weights_, D, **problem)
    masses = model.training_weights_ * model.worst_case_weights_
    peer = weighted_fit(model, X, y, masses)
    weighted = masses @ row_losses(peer, X, y) + model.l2 / 2 * np.sum(peer.coef_**2)
    assert lower_bound(model) <= weighted * (1 + 1e-9)
    assert model.converged_
    assert 0 <= model.duality_gap_ <= model.tol


@pytest.mark.parametrize("case", CASES["fit"], ids=lambda case: case["name"])
def test_reference_case(case, backend):
    estimator = UVDRORegressor if case["task"] == "regression" else UVDROClassifier
    model = estimator(
        **{name: case[name] for name in ["alpha", "lipschitz", "feature_weight", "l2"]},
        normalize_distances=False,
        annotation_metric="euclidean",
        tol=1e-7,
        backend=backend,
    ).fit(case["X"], case["y"], annotations=np.array(case["annotations"]))
    assert model.objective_ == pytest.approx(case["objective"], rel=1e-5)
    assert_allclose(np.atleast_2d(model.coef_), case["coef"], atol=2e-3)


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"l2": 0},
        {"l2": 0.3},
        {"tol": 1e-8},
        {"tol": 0.05},
        {"fit_intercept": False},
        {"feature_weight": 0},
        {"alpha": 1},
        {"alpha": 1e-3},
        {"lipschitz": 0},
        {"lipschitz": np.inf, "alpha": 0.8},
        {"lipschitz": 0.3, "feature_weight": 1, "normalize_distances": False},
    ],
    ids=str,
)
def test_fits_are_optimal(task, parameters):
    estimator, X, y, c = task
    assert_optimal(estimator(**parameters).fit(X, y, annotations=c), X, y, c)


FEATURES = {
    "unscaled": lambda X: X * [1e3, 1, 1e-3],
    "collinear": lambda X: np.column_stack([X, X[:, 0] - X[:, 1], np.full(len(X), 0.1)]),
    "tied": np.round,
    "sparse": lambda X: sparse.csr_array(X * (np.abs(X) > 0.5)),
    "wide": lambda X: np.hstack([X, 0.1 * np.random.default_rng(0).normal(size=(len(X), 150))]),
}


@pytest.mark.parametrize("name", FEATURES)
def test_awkward_features(task, name):
    estimator, X, y, c = task
    X = FEATURES[name](X)
    assert_optimal(estimator(l2=0.01).fit(X, y, annotations=c), X, y, c)


def test_features_too_many_to_densify(task):
    estimator, X, y, c = task
    extra = sparse.random_array((len(X), 60), density=0.05, random_state=0)
    X = sparse.hstack([X, extra], format="csr")
    padded = sparse.hstack([X, sparse.csr_array((len(y), 40_000))], format="csr")
    model = estimator(l2=0.01).fit(padded, y, annotations=c)
    assert not model.coef_[..., X.shape[1] :].any()
    model.coef_ = model.coef_[..., : X.shape[1]]
    assert_optimal(model, X, y, c)


@pytest.mark.parametrize(("n_classes", "l2"), [(0, 0), (2, 0), (3, 0.01)])
def test_many_rows_with_a_rare_feature_and_a_rare_class(n_classes, l2):
    """Such a fit starts on a sample of the rows, which misses the rare ones."""
    X, y, c = medical(30_000)
    X, y = np.column_stack([X, np.arange(len(y)) < 2]), classes_of(y, 2) if n_classes else y
    y[:2] = 0, max(n_classes - 1, 1)
    estimator = UVDROClassifier if n_classes else UVDRORegressor
    model = estimator(feature_weight=0, lipschitz=0.5, l2=l2).fit(X, y, annotations=c > 0)

    D = RowDistances(c, metric="categorical") / model.annotation_scales_[0]
    risk = robust_risk(row_losses(model, X, y), D, alpha=0.2, lipschitz=0.5)
    assert risk.value + l2 / 2 * np.sum(model.coef_**2) <= model.objective_ * (1 + 2e-8)
    masses = model.worst_case_weights_ / len(y)
    peer = weighted_fit(model, X, y, masses)
    weighted = masses @ row_losses(peer, X, y) + l2 / 2 * np.sum(peer.coef_**2)
    assert lower_bound(model) <= weighted * (1 + 1e-9)


def test_many_classes():
    X, y, c = medical(300)
    y = classes_of(y, 15)
    assert_optimal(UVDROClassifier(lipschitz=1).fit(X, y, annotations=c), X, y, c)


def test_vector_annotations_and_uneven_weights(task, backend):
    estimator, X, y, c = task
    rng = np.random.default_rng(0)
    c, weights = c[:, None] + 0.2 * rng.normal(size=(len(c), 4)), rng.lognormal(size=len(c))
    model = estimator(lipschitz=1, backend=backend).fit(X, y, annotations=c, sample_weight=weights)
    assert_optimal(model, X, y, c, weights)


@pytest.mark.parametrize("n_classes", [0, 2])
def test_a_derivative_free_search_finds_nothing_below_the_lower_bound(n_classes):
    X, y, c = medical(40)
    X, y = X[:, :2], classes_of(y, n_classes) if n_classes else y
    model = (UVDROClassifier if n_classes else UVDRORegressor)(lipschitz=1).fit(X, y, c)
    solver = RiskSolver(training_distances(model, X, c), alpha=model.alpha, lipschitz=1)

    def objective(parameters):
        coef = parameters[:2].reshape(model.coef_.shape)
        losses = row_losses(model, X, y, coef, parameters[2])
        return solver.solve(losses).value + model.l2 / 2 * np.sum(coef**2)

    search = minimize(objective, np.ones(3), method="Nelder-Mead", options={"fatol": 1e-7})
    assert lower_bound(model) <= search.fun <= model.objective_ * (1 + 1e-4)


@pytest.mark.parametrize("max_iter", [1, 2, 4])
def test_stopping_short_warns_and_reports_a_true_gap(task, max_iter):
    estimator, X, y, c = task
    best = estimator(tol=1e-7).fit(X, y, annotations=c)
    with pytest.warns(ConvergenceWarning, match="Raise max_iter") as caught:
        model = estimator(tol=1e-9, max_iter=max_iter).fit(X, y, annotations=c)
    assert f"gap of {model.duality_gap_:.1e}" in str(caught[0].message)
    assert caught[0].filename == __file__
    assert (model.converged_, model.n_iter_) == (False, max_iter)
    assert lower_bound(model) <= best.objective_
    assert lower_bound(best) <= model.objective_


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_an_unreachable_tolerance_gives_no_worse_an_answer(task):
    estimator, X, y, c = task
    assert estimator(tol=1e-17).fit(X, y, annotations=c).duality_gap_ <= 1e-8


def test_the_bound_holds_when_only_the_intercept_is_far_off():
    """Strong convexity fails in the intercept, so a large l2 must not vouch for it."""
    X, y, _ = medical()
    y, model = y > 1.2, UVDROClassifier(lipschitz=0, l2=3, warm_start=True, tol=1e-6)
    best = model.fit(10 * X, y).objective_
    model.intercept_ = model.intercept_ - 9
    with pytest.warns(ConvergenceWarning):
        model.set_params(max_iter=1).fit(10 * X, y)
    assert lower_bound(model) <= best


@pytest.mark.parametrize("n_classes", [2, 3])
def test_separable_classes_without_a_penalty_have_no_certificate(n_classes):
    X, _, c = medical()
    with pytest.warns(ConvergenceWarning, match="Set l2 > 0"):
        model = UVDROClassifier(l2=0).fit(X, classes_of(X[:, 0], n_classes), annotations=c)
    assert model.duality_gap_ == np.inf
    assert np.isfinite(model.coef_).all()


def test_lipschitz_zero_is_scikit_learns_model(task):
    estimator, X, y, _ = task
    model = estimator(lipschitz=0, l2=0.05, tol=1e-12).fit(X, y)
    peer = weighted_fit(model, X, y, np.full(len(y), 1 / len(y)))
    assert_allclose(model.coef_, peer.coef_, atol=1e-6)
    assert_allclose(model.intercept_, peer.intercept_, atol=1e-6)
    assert_allclose(model.worst_case_weights_, 1)


@pytest.mark.parametrize(("scale", "offset"), [(1e-12, 0), (1e12, 0), (1, 1e7)])
def test_regression_follows_the_units_of_y(scale, offset):
    X, y, c = medical()
    plain = UVDRORegressor(tol=1e-8).fit(X, y, annotations=c)
    moved = UVDRORegressor(tol=1e-8).fit(X, scale * y + offset, annotations=c)
    assert moved.objective_ / scale**2 == pytest.approx(plain.objective_, rel=1e-7)
    assert_allclose((moved.predict(X) - offset) / scale, plain.predict(X), atol=1e-3)


@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1e9, 0), (1, 1e7)])
def test_an_unpenalised_fit_ignores_the_units_of_x_and_the_annotations(task, scale, offset):
    estimator, X, y, c = task
    plain = estimator(l2=0, tol=1e-8).fit(X, y, annotations=c)
    moved = estimator(l2=0, tol=1e-8).fit(scale * X + offset, y, annotations=scale * c + offset)
    assert moved.objective_ == pytest.approx(plain.objective_, rel=1e-7)


@pytest.mark.parametrize("offset", [0, 1e7])
def test_a_perfect_fit_converges(offset):
    X, _, c = medical()
    model = UVDRORegressor().fit(X, X @ [1, 2, 3] + offset, annotations=c)
    assert_allclose(model.coef_, [1, 2, 3], rtol=1e-8)


def test_a_nearly_perfect_fit_converges():
    X, noise, _ = medical()
    y = 1e10 * X[:, 2] + noise
    model = UVDRORegressor(lipschitz=0).fit(X, y)
    residuals = y - LinearRegression().fit(X, y).predict(X)
    assert model.objective_ == pytest.approx(np.mean(residuals**2), rel=1e-4)


def test_a_vanishing_penalty_is_certified_like_none(task):
    estimator, X, y, c = task
    tiny, none = (estimator(l2=l2).fit(X, y, annotations=c) for l2 in [1e-15, 0])
    assert tiny.objective_ == pytest.approx(none.objective_, rel=2e-4)


def test_integer_weights_equal_repeated_rows_in_any_order(task):
    estimator, X, y, c = task
    rng = np.random.default_rng(0)
    counts = rng.integers(4, size=len(y))
    rows = rng.permutation(np.repeat(np.arange(len(y)), counts))
    weighted = estimator().fit(X, y, annotations=c, sample_weight=counts)
    repeated = estimator().fit(X[rows], y[rows], annotations=c[rows])
    assert_allclose(weighted.coef_, repeated.coef_, rtol=1e-10)
    assert_allclose(weighted.worst_case_weights_[rows], repeated.worst_case_weights_, atol=1e-10)
    assert_array_equal(weighted.worst_case_weights_[counts == 0], 0)


def test_a_warm_start_saves_steps(task):
    estimator, X, y, c = task
    model = estimator(warm_start=True)
    cold_steps = model.fit(X, y, annotations=c).n_iter_
    assert model.fit(X, y, annotations=c).n_iter_ < cold_steps


def test_a_warm_start_from_another_problem_does_no_harm(task):
    estimator, X, y, c = task
    model = estimator(warm_start=True).fit(X, y, annotations=c)
    assert_optimal(model.set_params(lipschitz=0.5).fit(X, y, c), X, y, c)
    assert_optimal(model.fit(-1000 * X, y, c), -1000 * X, y, c)
    assert_optimal(model.fit(X[:80], y[:80], c[:80]), X[:80], y[:80], c[:80])
    assert_optimal(model.set_params(fit_intercept=False).fit(X, y, c), X, y, c)
    assert_optimal(model.fit(X[:, :2], y, c), X[:, :2], y, c)


def test_the_defaults_survive_the_medical_shift():
    errors = []
    for seed in range(5):
        X, y, c = make_medical(1000, q=0.05, random_state=seed)
        X_test, y_test, _ = make_medical(10_000, q=0.8, random_state=100 + seed)
        models = UVDRORegressor().fit(X, y, annotations=c), UVDRORegressor(lipschitz=0).fit(X, y)
        errors.append([np.mean((model.predict(X_test) - y_test) ** 2) for model in models])
    robust, erm = np.mean(errors, axis=0)
    assert robust <= 1.7
    assert erm == pytest.approx(5, abs=0.5)


@pytest.mark.parametrize("tol", [1e-4, 1e-9])
@pytest.mark.parametrize("l2", [0, 0.01])
@pytest.mark.parametrize("n_classes", [None, 2, 3])
def test_many_rows_in_few_categories_are_fitted_to_a_true_optimum(n_classes, l2, tol):
    rng = np.random.default_rng(0)
    X, c = rng.normal(size=(21_000, 3)), rng.integers(12, size=21_000)
    y = X.sum(axis=1) + X[:, 0] * rng.normal(size=12)[c] + rng.normal(size=len(c))
    estimator = UVDROClassifier if n_classes else UVDRORegressor
    y = classes_of(y, n_classes) if n_classes else y
    model = estimator(feature_weight=0, annotation_metric="categorical", l2=l2, tol=tol)
    model.fit(X, y, annotations=c)

    distances = RowDistances(c, metric="categorical") / model.annotation_scales_[0]
    risk = robust_risk(row_losses(model, X, y), distances, alpha=0.2, lipschitz=3, tol=1e-10)
    assert risk.value + l2 / 2 * np.sum(model.coef_**2) <= model.objective_ * (1 + 2e-10)
    masses = model.worst_case_weights_ / len(y)
    peer = weighted_fit(model, X, y, masses)
    attained = masses @ row_losses(peer, X, y) + l2 / 2 * np.sum(peer.coef_**2)
    assert model.objective_ * (1 - tol) <= lower_bound(model) <= attained * (1 + 1e-12)


@pytest.mark.parametrize(("n_rows", "n_positives"), [(300, 3), (500, 5), (300, 1)])
@pytest.mark.parametrize("seed", range(3))
def test_rare_positives_converge(n_rows, n_positives, seed):
    rng = np.random.default_rng(seed)
    X, c = rng.normal(size=(n_rows, 5)), rng.normal(size=(n_rows, 2))
    y = np.arange(n_rows) < n_positives
    model = UVDROClassifier().fit(X, y, annotations=c)
    assert_optimal(model, X, y, c)
    assert model.n_iter_ < 40


@pytest.mark.filterwarnings("ignore::uvdro.RobustnessWarning")
@settings(max_examples=25)
@given(st.integers(0, 2**32), st.integers(2, 3), st.floats(0.001, 0.5), st.floats(0.1, 30))
def test_any_imbalance_converges(seed, n_classes, rare_share, lipschitz):
    rng = np.random.default_rng(seed)
    X, c = rng.normal(size=(200, 3)), rng.normal(size=(200, 2))
    y = (rng.random(200) < rare_share) * rng.integers(1, n_classes, size=200)
    y[:n_classes] = range(n_classes)
    assert_optimal(UVDROClassifier(lipschitz=lipschitz).fit(X, y, annotations=c), X, y, c)
