"""Shapes that were once slow or wrong. Speed is checked by counting work, not by a clock."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import minimize

from uvdro import RiskSolver, RowDistances, UVDROClassifier, UVDRORegressor, _core, robust_risk
from uvdro._estimators.forecast import SlowFitWarning
from uvdro._solver.training import newton

from .reference import assert_certified, assert_feasible, distance_matrix, medical
from .test_fitting import assert_optimal


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("width", [1, 3])
def test_the_mean_distance_is_taken_over_distinct_points(monkeypatch, layout, width):
    rng, sizes, kernel = np.random.default_rng(0), [], _core.mean_distance
    monkeypatch.setattr(_core, "mean_distance", lambda *a: sizes.append(len(a[1])) or kernel(*a))
    values, codes = 1e6 + rng.normal(size=(6, width)), rng.integers(6, size=5000)
    weights = rng.random(5000) * (codes > 0)
    shares = np.bincount(codes, weights) / weights.sum()
    mean = RowDistances(layout(values[codes])).mean(weights, backend="cpp")
    assert mean == pytest.approx(shares @ distance_matrix(values) @ shares, rel=1e-12)
    assert sum(sizes) <= 5


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_many_categories_without_a_penalty_stay_sparse(monkeypatch, layout):
    X, y, c = medical(600)
    X = np.hstack([X[:, :2] + [0, 1e4], np.eye(150)[np.arange(600) % 150]])
    layouts, gram = set(), newton._weighted_gram
    monkeypatch.setattr(newton, "_weighted_gram", lambda X, w: layouts.add(type(X)) or gram(X, w))
    model = UVDRORegressor().fit(layout(X), y, annotations=c)
    assert layouts == {sparse.csr_array}
    assert_optimal(model, X, y, c)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("l2", [1e-18, 1e-40])
def test_a_vanishing_objective_is_still_bounded_truly(n_classes, l2):
    y, c = np.arange(60) % n_classes, np.arange(60) % 5 == 0
    X = 10 * np.eye(3)[y] + np.random.default_rng(0).normal(size=(60, 3))
    model, tight = (UVDROClassifier(l2=l2, tol=t).fit(X, y, annotations=c) for t in (1e-3, 1e-7))
    assert 0 < model.duality_gap_ <= 1e-3
    assert model.objective_ * (1 - model.duality_gap_) <= tight.objective_ < 1e-16

    scores = X @ model.coef_.T + model.intercept_
    scores = np.hstack([0 * scores, scores]) if n_classes == 2 else scores
    odds = np.exp(scores - scores[np.arange(60), y, None]) * (y[:, None] != range(n_classes))
    assert_allclose(model.training_losses_, np.log1p(odds.sum(axis=1)), rtol=1e-9)


@pytest.mark.parametrize("decades", [18, 24, 30])
@pytest.mark.parametrize("seed", [1, 2, 5])
def test_nearly_weightless_rows_can_relay_flow(decades, seed):
    rng = np.random.default_rng(seed)
    D, losses = distance_matrix(rng.normal(size=(60, 2))) ** 2, rng.exponential(size=60)
    problem = {"alpha": 0.2, "lipschitz": 1, "sample_weight": 10 ** rng.uniform(-decades, 0, 60)}
    assert_certified(robust_risk(losses, D, **problem), losses, D, **problem)


@pytest.mark.parametrize("strength", [0.05, 2])
@pytest.mark.parametrize("alpha", [0.2, 0.9])
def test_a_proximal_step_agrees_with_a_general_solver(alpha, strength, backend):
    rng = np.random.default_rng(0)
    D = distance_matrix(rng.normal(size=(9, 2))[np.arange(12) % 9])
    losses, center, shares = *rng.exponential(size=(2, 12)), rng.dirichlet(np.full(12, 3))
    problem = {"alpha": alpha, "lipschitz": 0.7, "sample_weight": shares}
    step = RiskSolver(D, backend=backend, **problem).proximal_step(
        losses, center, strength=strength
    )

    def room(w):
        pairs = (0.7 * D - w[:, None] + w)[~np.eye(12, dtype=bool)]
        return np.concatenate([w, pairs, [1 - shares @ w, 1 - alpha**2 * shares @ w**2]])

    reference = minimize(
        lambda w: shares @ ((w - center) ** 2 / 2 - w * losses / strength),
        np.full(12, 0.5),
        jac=lambda w: shares * (w - center - losses / strength),
        method="SLSQP",
        constraints={"type": "ineq", "fun": room},
        options={"ftol": 1e-13, "maxiter": 500},
    )
    assert_feasible(step, D, **problem)
    assert_allclose(step, reference.x, atol=1e-5)


@pytest.mark.filterwarnings("error")  # so the notice ends the fit before it starts
@pytest.mark.parametrize(
    ("annotate", "parameters", "route"),
    [
        (lambda X, c: c > 0, {}, "feature_weight=0.*leaves 2,"),
        (lambda X, c: X, {"feature_weight": 0}, "ShiftRobustRegressor"),
    ],
)
def test_a_slow_fit_is_announced_with_a_quicker_route(annotate, parameters, route):
    X, y, c = medical(300_000)
    with pytest.raises(SlowFitWarning, match=rf"300,000 rows.*about \d+ minutes.*{route}"):
        UVDRORegressor(n_threads=1, **parameters).fit(X, y, annotations=annotate(X, c))


def test_many_rows_with_few_numeric_annotations_are_not_slow():
    X, y, c = medical(300_000)
    assert UVDRORegressor(feature_weight=0).fit(X, y, c + np.arange(len(y)) % 3).converged_
