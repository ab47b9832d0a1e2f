import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import minimize_scalar

from uvdro import RowDistances, dual_objective

from .reference import equation_8

N = 37


def draw(seed, density=0.1):
    rng = np.random.default_rng(seed)
    plan = rng.exponential(0.1, (N, N)) * (rng.random((N, N)) < density)
    return rng.exponential(size=N), plan, rng.random((N, N))


@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, sparse.coo_array])
@pytest.mark.parametrize("eta", [None, 0, 0.7, 100])
@pytest.mark.parametrize("sample_weight", [None, np.arange(1, N + 1)], ids=["equal", "weighted"])
def test_the_value_is_equation_8(layout, eta, sample_weight, backend):
    losses, plan, D = draw(0)
    problem = {"alpha": 0.4, "lipschitz": 2, "sample_weight": sample_weight}
    found = dual_objective(losses, layout(plan), D, eta=eta, backend=backend, **problem)
    assert eta in (None, found.eta)
    assert found.value == pytest.approx(equation_8(losses, plan, D, found.eta, **problem), 1e-13)


@given(st.integers(0, 999), st.sampled_from([1e-3, 0.2, 0.5, 0.9, 1]), st.booleans())
def test_no_eta_beats_the_exact_one(seed, alpha, has_ties):
    losses, plan, D = draw(seed, density=0 if has_ties else 0.1)
    losses, problem = losses.round() if has_ties else losses, {"alpha": alpha, "lipschitz": 1}
    found = dual_objective(losses, plan, D, **problem)
    search = minimize_scalar(
        lambda eta: equation_8(losses, plan, D, eta, **problem),
        bounds=(0, 20),
        options={"xatol": 1e-10},
    )
    assert found.eta >= 0
    assert found.value <= search.fun * (1 + 1e-13)
    assert found.value == pytest.approx(equation_8(losses, plan, D, found.eta, **problem), 1e-11)


@given(
    seed=st.integers(0, 999),
    alpha=st.sampled_from([0.01, 0.3, 1]),
    eta=st.sampled_from([None, 0, 1.0]),
    has_ties=st.booleans(),
    sample_weight=st.sampled_from([None, list(range(1, N + 1))]),
)
def test_the_gradients_satisfy_the_subgradient_inequality(
    seed, alpha, eta, has_ties, sample_weight
):
    losses, plan, D = draw(seed, density=0 if has_ties else 0.1)
    losses = np.minimum(losses.round(), 1) if has_ties else losses
    problem = {"alpha": alpha, "lipschitz": 2, "eta": eta, "sample_weight": sample_weight}
    here = dual_objective(losses, plan, D, **problem)
    other_losses, other_plan, _ = draw(seed + 1)
    for step in [1, 1e-5]:
        to_losses, to_plan = step * (other_losses - losses), step * (other_plan - plan)
        there = dual_objective(losses + to_losses, plan + to_plan, D, **problem)
        tangent = here.value + here.grad_losses @ to_losses + np.sum(here.grad_plan * to_plan)
        assert there.value >= tangent - 1e-12 * here.value


def test_the_gradients_match_their_formulas(backend):
    losses, plan, D = draw(0)
    found = dual_objective(losses, plan, D, alpha=0.5, lipschitz=2, backend=backend)
    excess = np.maximum(losses - plan.sum(axis=1) + plan.sum(axis=0) - found.eta, 0)
    w = excess / (0.5 * np.sqrt(np.mean(excess**2)))
    assert_allclose(found.grad_losses, w / N, atol=1e-14)
    assert_allclose(found.grad_plan, (2 * D - w[:, None] + w) / N, atol=1e-14)


def test_at_the_kink_the_weight_is_spread_over_the_maxima(backend):
    losses, zeros = np.array([0.1 + 0.2, 0.3, 0.1, 0.0]), np.zeros((4, 4))
    problem = {"alpha": 0.2, "lipschitz": 1, "backend": backend}
    found = dual_objective(losses, zeros, zeros, **problem)
    assert (found.value, found.eta) == pytest.approx((0.3, 0.3), rel=1e-14)
    assert_allclose(found.grad_losses, [0.5, 0.5, 0, 0])
    assert not dual_objective(losses, zeros, zeros, eta=losses.max(), **problem).grad_losses.any()


def test_infinite_lipschitz_allows_no_transport_even_at_distance_zero():
    problem = {"distances": np.zeros((2, 2)), "alpha": 0.2, "lipschitz": np.inf}
    assert dual_objective([1, 3], [[0, 0], [0, 0]], **problem).value == 3
    assert dual_objective([1, 3], [[0, 0], [1, 0]], **problem).value == np.inf


def test_rows_without_weight_have_no_gradient():
    found = dual_objective(
        [1, 9, 3], np.zeros((3, 3)), 1 - np.eye(3), alpha=0.2, lipschitz=1, sample_weight=[1, 0, 1]
    )
    assert found.value == 3
    assert_array_equal(found.grad_losses, [0, 0, 1])
    assert not found.grad_plan[1].any()
    assert not found.grad_plan[:, 1].any()


def test_the_plan_gradient_is_built_only_when_asked_for():
    n_rows = 10**6
    D = RowDistances(np.zeros((n_rows, 1)))
    found = dual_objective(np.ones(n_rows), sparse.csr_array(D.shape), D, alpha=0.2, lipschitz=1)
    assert found.value == 1
    with pytest.raises(MemoryError, match=r"grad_plan needs 8,000\.0 GB"):
        _ = found.grad_plan
