import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import brentq
from scipy.special import expit, softmax
from sklearn.exceptions import ConvergenceWarning

from uvdro import UVDRORegressor, robust_risk
from uvdro._solver.backend import resolve_backend
from uvdro._solver.training.adagrad import DensePlan

from .reference import equation_8, medical, row_losses, training_distances

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

SETTINGS = {"solver": "adagrad", "learning_rate": 0.05, "max_iter": 25, "alpha": 0.4, "l2": 0.1}


def tail_weights(residuals, shares, alpha, eta):
    def at(eta):
        excess = np.maximum(residuals - eta, 0)
        return excess / (alpha * np.sqrt(shares @ excess**2))

    if eta != "exact":
        return at(eta), eta
    top = residuals.max()
    if shares @ at(top * (1 - 1e-9)) > 1:
        is_top = np.isclose(residuals, top, rtol=1e-12)
        return is_top / (shares @ is_top), top
    if shares @ at(0) <= 1:
        return at(0), 0
    eta = brentq(lambda eta: shares @ at(eta) - 1, 0, top * (1 - 1e-9), xtol=1e-15)
    return at(eta), eta


def score_slopes(scores, y):
    if scores.ndim == 1:
        return 2 * (scores - y)
    if scores.shape[1] == 1:
        return expit(scores) - y[:, None]
    return softmax(scores, axis=1) - np.eye(scores.shape[1])[y]


def plain_adagrad(model, X, y, D, shares):
    """The paper's method with `model`'s settings: the coefficients, intercept and objectives."""
    n, L, objectives = len(y), model.lipschitz, []
    variables = [np.zeros_like(model.coef_), np.zeros_like(model.intercept_), np.zeros((n, n))]
    squares = [np.zeros_like(variable) for variable in variables]
    coef, intercept, plan = variables
    for _ in range(model.max_iter):
        losses = row_losses(model, X, y, coef, intercept)
        residuals = losses - (plan.sum(axis=1) - plan.sum(axis=0)) / (n * shares)
        w, eta = tail_weights(residuals, shares, model.alpha, model.eta)
        risk = equation_8(
            losses, plan, D, eta, alpha=model.alpha, lipschitz=L, sample_weight=shares
        )
        objectives.append(risk + model.l2 / 2 * np.sum(coef**2))
        slopes = shares * w * score_slopes(X @ coef.T + intercept, y).T
        gradients = [
            slopes @ X + model.l2 * coef,
            slopes.sum(axis=-1),
            (L * D - w[:, None] + w) / n,
        ]
        for variable, total, gradient in zip(variables, squares, gradients, strict=True):
            total += gradient**2
            variable -= model.learning_rate * gradient / (np.sqrt(total) + 1e-10)
        np.maximum(plan, 0, out=plan)
    return coef, intercept, objectives


@pytest.mark.parametrize("eta", ["exact", 0.1])
def test_the_steps_are_those_of_plain_numpy(task, eta, backend):
    estimator, X, y, c = task
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    settings = SETTINGS | {"learning_rate": 0.02, "eta": eta, "backend": backend}
    model = estimator(**settings).fit(X, y, annotations=c, sample_weight=weights)
    D = training_distances(model, X, c)
    coef, intercept, objectives = plain_adagrad(model, X, y, D, weights / weights.sum())
    if y.max() == 2:  # a shift common to all logits changes no prediction, and fits remove it
        coef, intercept = coef - coef.mean(axis=0), intercept - intercept.mean()
    assert_allclose(model.coef_, coef, atol=1e-8)
    assert_allclose(model.intercept_, intercept, atol=1e-8)
    assert_allclose(model.history_["objective"][:-1], objectives, rtol=1e-7)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_lone_flow_starts_and_drains_among_idle_entries(dtype, backend):
    n, rate = 150, 0.1
    D = (4 - 4 * np.eye(n)).astype(dtype)
    D[3, 70] = D[3, 149] = 1
    pulling = 2 * np.eye(n)[3]
    dense = DensePlan(D, lipschitz=1, learning_rate=rate, backend=resolve_backend(backend, 1))
    plan, squares, n_flows = np.zeros((n, n)), np.zeros((n, n)), []
    for w in [np.zeros(n)] * 2 + [pulling] * 2 + [np.zeros(n)] * 3:
        outflow, transport = dense.step(w)
        gradient = (D - w[:, None] + w) / n
        squares += gradient**2
        plan = np.maximum(plan - rate * gradient / (np.sqrt(squares) + 1e-10), 0)
        assert_allclose(dense.plan, plan, atol=1e-7)
        assert_allclose(outflow, plan.sum(axis=1) - plan.sum(axis=0), atol=1e-7)
        assert transport == pytest.approx(np.sum(plan * D) / n, abs=1e-9)
        n_flows.append(np.count_nonzero(dense.plan))
    assert n_flows == [0, 0, 2, 2, 2, 2, 0]


@pytest.mark.filterwarnings("ignore:The fit collapsed")
@pytest.mark.parametrize("lipschitz", [0, 3, np.inf])
def test_the_gap_is_true(task, lipschitz):
    estimator, X, y, c = task
    with pytest.warns(ConvergenceWarning, match="solver='exact'"):
        model = estimator(lipschitz=lipschitz, **SETTINGS).fit(X, y, annotations=c)
    D = training_distances(model, X, c)
    risk = robust_risk(row_losses(model, X, y), D, alpha=0.4, lipschitz=lipschitz)
    assert model.objective_ == pytest.approx(risk.value + 0.05 * np.sum(model.coef_**2), rel=2e-6)
    best = estimator(lipschitz=lipschitz, alpha=0.4, l2=0.1, tol=1e-7).fit(X, y, c).objective_
    assert best * (1 - 1e-4) <= model.objective_ * (1 - model.duality_gap_) <= best


def test_it_converges_where_the_objective_is_smooth(task):
    estimator, X, y, _ = task
    model = estimator(solver="adagrad", lipschitz=0, learning_rate=0.5, max_iter=400).fit(X, y)
    assert model.converged_


def test_a_grid_keeps_the_best_eta():
    X, y, c = medical()
    grid = [0.0, 0.5, 3.0]
    fits = [UVDRORegressor(eta=eta, **SETTINGS).fit(X, y, c) for eta in grid]
    assert len({fit.objective_ for fit in fits}) == 3
    best = min(fits, key=lambda fit: fit.objective_)
    assert_array_equal(UVDRORegressor(eta=grid, **SETTINGS).fit(X, y, c).coef_, best.coef_)


@pytest.mark.parametrize(("convert", "atol"), [(sparse.csr_array, 1e-9), (np.float32, 1e-4)])
def test_sparse_and_single_precision_features_take_the_same_steps(convert, atol):
    X, y, c = medical()
    model = UVDRORegressor(**SETTINGS | {"learning_rate": 0.005})
    expected = model.fit(X, y, c).coef_
    assert_allclose(model.fit(convert(X), y, c).coef_, expected, atol=atol)


@pytest.mark.parametrize("max_iter", [1, 5])
def test_overflow_is_an_error_and_not_a_nan_model(max_iter):
    model = UVDRORegressor(solver="adagrad", learning_rate=1e200, max_iter=max_iter)
    with pytest.raises(ValueError, match="learning_rate"):
        model.fit(*medical())


def test_an_eta_that_erm_would_ignore_is_pointed_out():
    with pytest.warns(UserWarning, match="eta is ignored"):
        UVDRORegressor(lipschitz=0, eta=1, **SETTINGS).fit(*medical())
