"""The short cuts that only many rows bring in: the float32 screen, repairs and relaxation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from uvdro import RowDistances, UVDROClassifier, UVDRORegressor, _core
from uvdro._solver.backend import resolve_backend
from uvdro._solver.distances.rows import bind
from uvdro._solver.risk import adversary

from .reference import classes_of, medical
from .test_execution import many_cores, needs_openmp, restored_target  # noqa: F401
from .test_fitting import assert_optimal

N = 700
RNG = np.random.default_rng(0)
POINTS, LABELS = RNG.normal(size=(N, 6)), RNG.integers(3, size=N)
SITES = RowDistances(LABELS, metric="categorical")
COSTS = {
    "line": RowDistances(POINTS[:, :1]),
    "far from the origin": RowDistances(POINTS[:, :2] + 1e9),
    "distant clusters": RowDistances(POINTS[:, :2] + 1e4 * LABELS[:, None]),
    "near-duplicates": RowDistances(POINTS[LABELS] + 1e-7 * POINTS),
    "tiny": 1e-9 * RowDistances(POINTS),
    "one huge point": RowDistances(np.vstack([POINTS[1:], np.full(6, 1e30)])),
    "cosine": RowDistances(POINTS, metric="cosine"),
    "labels": SITES + 0.05 * RowDistances(POINTS),
    "unscreened": SITES + RowDistances(sparse.csr_array(POINTS), metric="manhattan") / 9,
}


@pytest.fixture(params=["forest", "relaxation"])
def either_method(request, monkeypatch):
    monkeypatch.setattr(adversary, "_RELAXED_NODES", 0 if request.param == "relaxation" else 10**9)


def projector_for(costs, backend="cpp"):
    kernels = resolve_backend(backend, 1).kernels
    return kernels.Projector(bind(costs, kernels), np.full(N, 1 / N), 0.2)


def highest_feasible_below(weights, D):
    while ((lowered := np.minimum(weights, (weights + D).min(axis=1))) < weights - 1e-14).any():
        weights = lowered
    return weights


@pytest.mark.parametrize("name", COSTS)
def test_a_repair_lowers_weights_no_further_than_it_must(name, backend):
    weights = np.random.default_rng(1).exponential(size=N) + LABELS
    repaired = projector_for(COSTS[name], backend).repair(weights, 2, 1)
    assert_allclose(repaired, highest_feasible_below(weights, COSTS[name].toarray()), atol=1e-10)


@pytest.mark.usefixtures("restored_target")
@pytest.mark.parametrize("target", _core.supported_targets())
@pytest.mark.parametrize("name", COSTS)
def test_the_screen_hides_no_violation_however_small(name, target):
    _core.use_target(target)
    D, rng = COSTS[name].toarray(), np.random.default_rng(2)
    feasible = highest_feasible_below(3 * rng.random(N) + LABELS, D)
    weights = feasible + 1e-10 * (rng.random(N) < 0.05)
    repaired = projector_for(COSTS[name]).repair(weights, 1, 1)
    assert (weights[:, None] - weights - D).max() > 5e-11
    assert (repaired[:, None] - repaired - D).max() < 2e-12


@pytest.mark.parametrize("noise", [1e-9, 1e-3, 1e-1])
@pytest.mark.parametrize("name", COSTS)
def test_a_survey_hides_no_violation_from_later_repairs(name, noise):
    projector, rng = projector_for(COSTS[name]), np.random.default_rng(3)
    losses, D = rng.exponential(size=N), COSTS[name].toarray()
    for _ in range(3):
        weights = projector.relax(losses, np.ones(N), 0.3, 1e-3, 1)[0]
        projector.survey(3, 1, 1)
    moved = np.abs(weights + noise * rng.standard_t(3, size=N))
    assert_allclose(projector.repair(moved, 2, 1), highest_feasible_below(moved, D), atol=1e-10)


@pytest.mark.usefixtures("either_method")
@pytest.mark.parametrize("tol", [1e-4, 1e-8])
@pytest.mark.parametrize("parameters", [{}, {"alpha": 0.8, "lipschitz": 10, "feature_weight": 1}])
@pytest.mark.parametrize("n_classes", [0, 3])
def test_large_fits_are_optimal(n_classes, parameters, tol):
    X, y, c = medical(N)
    y = classes_of(y, n_classes) if n_classes else y
    model = (UVDROClassifier if n_classes else UVDRORegressor)(tol=tol, **parameters)
    assert_optimal(model.fit(X, y, annotations=c), X, y, c)


@pytest.mark.usefixtures("either_method")
def test_a_large_fit_with_rare_positives_is_optimal(backend):
    X, y, c = POINTS[:, :4], np.arange(N) < 5, POINTS[:, 4:]
    assert_optimal(UVDROClassifier(backend=backend).fit(X, y, annotations=c), X, y, c)


@needs_openmp
@pytest.mark.usefixtures("many_cores", "either_method")
def test_no_bit_of_a_large_fit_depends_on_the_thread_count():
    X, y, c = medical(3000)
    one, three = (UVDRORegressor(n_threads=k).fit(X, y, annotations=c) for k in (1, 3))
    assert_array_equal(one.worst_case_weights_, three.worst_case_weights_)
