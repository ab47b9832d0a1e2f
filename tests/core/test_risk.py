import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import ConvergenceWarning

from uvdro import RiskSolver, RowDistances, dual_objective, pairwise_distances, robust_risk
from uvdro._solver.risk.adversary import Adversary, relative_gap

from .reference import CASES, assert_certified, distance_matrix

N = 150
RNG = np.random.default_rng(0)
POINTS, LOSSES, NOISE = RNG.normal(size=(N, 3)), RNG.exponential(size=N), RNG.normal(size=N)
DISTANCES = distance_matrix(POINTS)
PROBLEM = {"alpha": 0.2, "lipschitz": 1}


@pytest.mark.parametrize("case", CASES["risk"], ids=lambda case: case["name"])
def test_reference_case(case, backend):
    losses, points, metric = np.array(case["losses"]), case["points"], case["metric"]
    problem = {"alpha": case["alpha"], "lipschitz": float(case["lipschitz"])}
    D = pairwise_distances(points, metric=metric, backend=backend)
    for distances in [D, RowDistances(points, metric=metric)]:
        risk = robust_risk(losses, distances, backend=backend, **problem)
        assert risk.value == pytest.approx(case["value"], rel=1e-7)
        assert_certified(risk, losses, D, **problem)
        at_plan = dual_objective(losses, risk.plan, distances, backend=backend, **problem)
        assert at_plan.value == pytest.approx(risk.value, rel=1e-12)


@pytest.mark.parametrize("seed", range(3))
def test_a_linear_program_agrees_where_the_norm_bound_is_slack(seed):
    pywraplp = pytest.importorskip("ortools.linear_solver.pywraplp")
    rng, n = np.random.default_rng(seed), 25
    losses, D = rng.exponential(size=n), rng.exponential(2, size=(n, n))
    program = pywraplp.Solver.CreateSolver("GLOP")
    w = [program.NumVar(0, n, f"w{i}") for i in range(n)]
    program.Add(sum(w) <= n)
    for i, j in np.argwhere(1 - np.eye(n)):
        program.Add(w[i] - w[j] <= 3 * D[i, j])
    program.Maximize(sum(weight * (loss / n) for weight, loss in zip(w, losses, strict=True)))
    assert program.Solve() == program.OPTIMAL
    assert np.mean([weight.solution_value() ** 2 for weight in w]) < 1 / 0.2**2
    risk = robust_risk(losses, D, alpha=0.2, lipschitz=3)
    assert risk.value == pytest.approx(program.Objective().Value(), rel=2e-8)


HARD_LOSSES = {
    "zero": np.zeros(N),
    "equal": np.full(N, 0.1),
    "nearly equal": 1 + 1e-6 * NOISE,
    "equal but for rounding": 1 + 1e-15 * NOISE,
    "large offset": 1e7 + NOISE,
    "one positive": 1.0 * (np.arange(N) == 0),
    "ties": LOSSES.round(),
    "twelve decades": np.logspace(-12, 0, N),
}
HARD_DISTANCES = {
    "zero": np.zeros((N, N)),
    "duplicates": distance_matrix(POINTS[np.arange(N) % 20]),
    "near duplicates": distance_matrix(POINTS[np.arange(N) % 20] + 1e-13 * POINTS),
    "grid": distance_matrix(POINTS.round()),
    "line": distance_matrix(POINTS[:, :1]),
    "cosine": distance_matrix(POINTS[:, :2], metric="cosine"),
    "asymmetric": RNG.exponential(5, size=(N, N)),
    "an ordering": np.triu(DISTANCES),
    "twelve decades": distance_matrix(POINTS * np.logspace(-6, 6, N)[:, None]),
}


@pytest.mark.parametrize("name", HARD_LOSSES)
@pytest.mark.parametrize("lipschitz", [1, 30, np.inf])
def test_degenerate_losses(name, lipschitz, backend):
    losses, problem = HARD_LOSSES[name], {"alpha": 0.2, "lipschitz": lipschitz}
    risk = robust_risk(losses, DISTANCES, backend=backend, **problem)
    assert_certified(risk, losses, DISTANCES, **problem)


@pytest.mark.parametrize("name", HARD_DISTANCES)
@pytest.mark.parametrize("alpha", [0.2, 0.9])
def test_degenerate_distances(name, alpha, backend):
    D, problem = HARD_DISTANCES[name], {"alpha": alpha, "lipschitz": 3}
    for losses in [LOSSES, LOSSES.round()]:
        assert_certified(robust_risk(losses, D, backend=backend, **problem), losses, D, **problem)


@pytest.mark.parametrize("alpha", [1e-6, 0.2, 1])
@pytest.mark.parametrize("lipschitz", [0, 1e-12, 1e-4, 1e4, 1e300])
def test_extreme_parameters(alpha, lipschitz):
    problem = {"alpha": alpha, "lipschitz": lipschitz}
    assert_certified(robust_risk(LOSSES, DISTANCES, **problem), LOSSES, DISTANCES, **problem)


@pytest.mark.parametrize("lipschitz", [0, 1, np.inf])
def test_sample_weights_over_six_decades(lipschitz):
    problem = {"alpha": 0.2, "lipschitz": lipschitz, "sample_weight": np.logspace(-3, 3, N)}
    assert_certified(robust_risk(LOSSES, DISTANCES, **problem), LOSSES, DISTANCES, **problem)


def test_a_nearly_weightless_duplicate_does_not_spoil_the_plan():
    rows = np.arange(N) % 2
    problem = {**PROBLEM, "sample_weight": np.where(np.arange(N) < 2, 1e-14, 1)}
    D = RowDistances(rows, metric="categorical")
    assert_certified(robust_risk(LOSSES, D, **problem), LOSSES, D.toarray(), **problem)


def test_one_row(backend):
    risk = robust_risk([2.5], [[0]], backend=backend, **PROBLEM)
    assert (risk.value, *risk.weights) == pytest.approx((2.5, 1))


def test_the_limits_of_lipschitz():
    together = np.zeros((2, 2))
    assert robust_risk([1, 3], 1 - np.eye(2), alpha=0.2, lipschitz=0).value == pytest.approx(2)
    assert robust_risk([1, 3], together, alpha=0.2, lipschitz=1e300).value == pytest.approx(2)
    assert robust_risk([1, 3], together, alpha=0.2, lipschitz=np.inf).value == pytest.approx(3)


def test_alpha_one_is_not_the_mean_and_its_weights_average_less_than_one():
    risk = robust_risk(LOSSES, DISTANCES, alpha=1, lipschitz=np.inf)
    assert risk.value == pytest.approx(np.sqrt(np.mean(LOSSES**2)))
    assert risk.eta == 0
    assert risk.weights.mean() < 0.9


def test_a_row_without_weight_relays_no_constraint():
    D = RowDistances([[1, 0], [1, 1], [0, 1]], metric="cosine")  # going by the middle is shorter
    risk = robust_risk([1, 99, 3], D, sample_weight=[1, 0, 1], **PROBLEM)
    assert risk.value == pytest.approx(2.5)
    assert risk.weights == pytest.approx([0.5, 0, 1.5])


def test_violations_below_single_precision_are_found():
    D = 1 - np.eye(N) - 1e-9 * np.random.default_rng(0).random((N, N)) * (1 - np.eye(N))
    assert_certified(robust_risk(LOSSES, D, **PROBLEM), LOSSES, D, **PROBLEM)


@pytest.mark.parametrize("apart", [1e-8, 1e-9])
def test_nearly_tied_losses_reach_a_tight_tolerance(apart, backend):
    D, rng = 1 - np.eye(12), np.random.default_rng(0)
    for _ in range(60):
        losses = np.append(1 + apart * rng.normal(size=4), rng.random(8) / 2)
        problem = {"alpha": 0.2, "lipschitz": 3, "sample_weight": 1 + rng.random(12), "tol": 1e-10}
        assert_certified(robust_risk(losses, D, backend=backend, **problem), losses, D, **problem)


@pytest.mark.parametrize("alpha", [0.2, 0.8])
def test_warm_starts_stay_certified_whatever_came_before(alpha, backend):
    problem = {"alpha": alpha, "lipschitz": 2}
    solver = RiskSolver(DISTANCES, backend=backend, **problem)
    sequence = [LOSSES, LOSSES, LOSSES + 0.01 * NOISE**2, 1e9 * LOSSES[::-1], *HARD_LOSSES.values()]
    results = [solver.solve(losses) for losses in sequence]
    for risk, losses in zip(results, sequence, strict=True):
        assert_certified(risk, losses, DISTANCES, **problem)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda s: pickle.loads(pickle.dumps(s))])
def test_a_used_solver_can_be_copied(duplicate):
    solver = RiskSolver(DISTANCES, **PROBLEM)
    first = solver.solve(LOSSES)
    assert_array_equal(duplicate(solver).solve(LOSSES).weights, first.weights)


def test_changing_a_result_does_not_disturb_the_solver():
    solver = RiskSolver(DISTANCES, **PROBLEM)
    solver.solve(LOSSES).weights[:] = np.nan
    assert_certified(solver.solve(LOSSES), LOSSES, DISTANCES, **PROBLEM)


def test_a_loose_tolerance_still_gives_true_bounds():
    risk = robust_risk(LOSSES, DISTANCES, tol=0.3, **PROBLEM)
    assert_certified(risk, LOSSES, DISTANCES, tol=0.3, **PROBLEM)


def test_stopping_short_warns_and_keeps_true_bounds(monkeypatch):
    solve = Adversary.solve
    monkeypatch.setattr(Adversary, "solve", lambda self, losses, tol: solve(self, losses, 0.3))
    with pytest.warns(ConvergenceWarning, match=r"duality gap of \d.*above tol=1e-08"):
        risk = robust_risk(LOSSES, DISTANCES, **PROBLEM)
    monkeypatch.undo()
    truth = robust_risk(LOSSES, DISTANCES, **PROBLEM).value
    assert not risk.converged
    assert risk.value * (1 - risk.duality_gap) <= truth <= risk.value


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("lipschitz", [0.3, 1, 3])
def test_an_unreachable_tolerance_gives_no_worse_an_answer(lipschitz):
    risk = robust_risk(LOSSES, DISTANCES, alpha=0.2, lipschitz=lipschitz, tol=1e-30)
    assert risk.duality_gap <= 1e-10


@pytest.mark.parametrize("bounds", [(np.nan, 1.0), (1.0, np.nan), (np.inf, 1.0)])
def test_a_bound_that_is_not_a_number_certifies_nothing(bounds):
    assert not relative_gap(*bounds) <= 0.5
