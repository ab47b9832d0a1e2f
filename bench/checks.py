"""Checks of the timed answers in plain NumPy, SciPy and scikit-learn, with no uvdro kernel."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.linear_model import LogisticRegression, Ridge
from threadpoolctl import threadpool_limits

from bench.problems import ALPHA, Array, Fit, Risk
from bench.trial import Answer, expect
from uvdro.datasets import make_medical

FIT_GAP = 1e-4
RISK_GAP = 1e-8
ROUNDING = 1e-9
CHECKED_PAIRS = 16_000_000  # every pair up to n = 4,000
CHECKED_STEPS = 5
STEP_LEARNING_RATE = 0.001


def euclidean(points: Array) -> Array:
    return np.asarray(cdist(points, points))


def review_distances(points: Array, result: Array, metric: str = "euclidean") -> Answer:
    expect(result.shape == (len(points),) * 2, f"the shape is {result.shape}")
    rows = _sample(len(points), 100)
    exact = cdist(points[rows], points, {"manhattan": "cityblock"}.get(metric, metric))
    error = np.abs(result[rows] - exact).max() / exact.mean()
    expect(error < 1e-6, f"distances are off by {error:.1e} of their mean")
    return Answer(f"error {error:.0e} on {len(rows)} rows", float(result.mean()))


def review_mean_distance(points: Array, result: float) -> Answer:
    rows = _sample(len(points), 500)
    means = cdist(points[rows], points).mean(axis=1)
    allowed = 4 * means.std() * np.sqrt(1 / len(rows) - 1 / len(points)) + ROUNDING * result
    expect(abs(result - means.mean()) <= allowed, f"{result} is far from {means.mean()}")
    return Answer(f"within sampling error of the mean over {len(rows)} rows", result)


def review_plan(task: Risk, plan: Array) -> Answer:
    """Summarise a dense plan by its transport cost, which contenders must agree on."""
    expect(plan.min() >= 0 and plan.max() > 0, "the plan is negative or has not moved")
    cost = float(np.vdot(euclidean(task.points), plan)) / len(plan)
    return Answer(f"transport cost {cost:.5g} after {CHECKED_STEPS} steps", cost)


def review_risk(task: Risk, result: Any) -> Answer:
    """Recompute the upper bound from the plan and the lower bound from the weights."""
    expect(result.converged, f"it stopped at a gap of {result.duality_gap:.1e}")
    pairs = check_weights(
        result.weights, lambda rows: task.lipschitz * cdist(task.points[rows], task.points)
    )
    plan = result.plan.tocoo()
    lengths = np.linalg.norm(task.points[plan.row] - task.points[plan.col], axis=1)
    upper = equation_8(task.losses, plan, task.lipschitz * lengths, result.eta)
    lower = np.mean(result.weights * task.losses)
    gap = max(upper - lower, abs(result.value - lower)) / upper
    expect(gap <= RISK_GAP + ROUNDING, f"the recomputed gap is {gap:.1e}")
    return Answer(f"recomputed gap {gap:.0e}; {pairs}", result.value)


def review_fit(task: Fit, model: Any) -> Answer:
    """Check the gap, then rebuild its lower bound: feasible weights and a weighted refit."""
    gap = model.duality_gap_
    expect(gap <= FIT_GAP, f"it stopped at a gap of {gap:.1e}")
    weights = model.worst_case_weights_
    pairs = check_weights(weights, lambda rows: _fit_costs(task, model, rows))
    lower = _weighted_minimum(task, weights)
    at_model = np.mean(weights * losses(task, model)) + penalty(task, model)
    expect(at_model <= model.objective_ * (1 + ROUNDING), "its own weights beat its objective")
    refit_gap = 1 - lower / model.objective_
    expect(refit_gap <= FIT_GAP + ROUNDING, f"a weighted refit leaves a gap of {refit_gap:.1e}")
    return Answer(f"gap {gap:.0e}, {refit_gap:.0e} by a refit; {pairs}", model.objective_)


def review_medical(coef: Array, intercept: float) -> Answer:
    """Score a model under the shift, for objectives that cannot be compared with each other."""
    X, y, _ = make_medical(10_000, q=0.8, random_state=1)
    error = float(np.mean((X @ coef + intercept - y) ** 2))
    expect(np.isfinite(error), "the model is not finite")
    return Answer(f"test MSE {error:.2f}", error)


def check_weights(weights: Array, costs_of: Callable[[Array], Array]) -> str:
    """Check the constraints on w, and say how many pairs were covered."""
    n = len(weights)
    expect(weights.min() >= 0 and weights.mean() <= 1 + ROUNDING, "w breaks its sign or mean bound")
    expect(np.mean(weights**2) * ALPHA**2 <= 1 + ROUNDING, "w breaks the norm bound")
    rows = _sample(n, CHECKED_PAIRS // n)
    for block in np.array_split(rows, max(1, len(rows) * n // 1_000_000)):
        excess = (weights[block, None] - weights - costs_of(block)).max()
        expect(excess <= ROUNDING * weights.max(), f"w breaks a Lipschitz bound by {excess:.1e}")
    return "feasible on all pairs" if len(rows) == n else f"feasible from {len(rows)} rows"


def equation_8(row_losses: Array, plan: Any, costs: Array, eta: float) -> float:
    """Evaluate the objective at a COO plan, given the cost of each of its entries."""
    n = len(row_losses)
    expect(eta >= 0 and np.all(plan.data >= 0), "the plan or eta is negative")
    outflow = np.bincount(plan.row, plan.data, n) - np.bincount(plan.col, plan.data, n)
    excess = np.maximum(row_losses - outflow - eta, 0)
    return float(np.sqrt(np.mean(excess**2)) / ALPHA + costs @ plan.data / n + eta)


def losses(task: Fit, model: Any) -> Array:
    scores = task.X @ model.coef_.T + model.intercept_
    if not task.classify:
        return np.asarray((scores - task.y) ** 2)
    if scores.shape[1] == 1:
        scores = np.column_stack([np.zeros(len(scores)), scores])
    return np.asarray(np.logaddexp.reduce(scores, axis=1) - scores[np.arange(len(scores)), task.y])


def penalty(task: Fit, model: Any) -> float:
    return float(task.l2 / 2 * np.sum(model.coef_**2))


def _weighted_minimum(task: Fit, weights: Array) -> float:
    strength = task.l2 * len(weights)
    model = (
        LogisticRegression(C=1 / strength, tol=1e-8, max_iter=10_000)
        if task.classify
        else Ridge(alpha=strength / 2)
    )
    with threadpool_limits(1):  # several times faster than its thread pools competing
        model.fit(task.X, task.y, sample_weight=weights)
    return float(np.mean(weights * losses(task, model))) + penalty(task, model)


def _fit_costs(task: Fit, model: Any, rows: Array) -> Array:
    c = task.annotations
    between = cdist(c[rows], c, "cosine") if task.metric == "cosine" else c[rows, None] != c
    distances = between / model.annotation_scales_[0]
    if task.feature_weight:
        distances += task.feature_weight / model.feature_scale_ * cdist(task.X[rows], task.X)
    return np.asarray(task.lipschitz * distances)


def _sample(n: int, size: int) -> Array:
    return np.random.default_rng(0).permutation(n)[:size]
