"""The mathematics in plain NumPy and SciPy, sharing no code with the package."""

import json
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import logsumexp

CASES = json.loads((Path(__file__).parent / "cases" / "uvdro.json").read_text())
SCIPY_METRICS = {"euclidean": "euclidean", "cosine": "cosine", "manhattan": "cityblock"}


def distance_matrix(X, Y=None, metric="euclidean"):
    return np.maximum(cdist(X, X if Y is None else Y, SCIPY_METRICS[metric]), 0)


def shares_of(sample_weight, n_rows):
    weights = np.ones(n_rows) if sample_weight is None else np.asarray(sample_weight, float)
    return weights / weights.sum()


def equation_8(losses, plan, distances, eta, *, alpha, lipschitz, sample_weight=None):
    n_rows = len(losses)
    shares = shares_of(sample_weight, n_rows)
    plan, kept = plan.toarray() if sparse.issparse(plan) else plan, shares > 0
    outflow = plan.sum(axis=1) - plan.sum(axis=0)
    excess = np.maximum(losses[kept] - outflow[kept] / (n_rows * shares[kept]) - eta, 0)
    transport = lipschitz * np.sum(distances * plan) / n_rows if plan.any() else 0.0
    return np.sqrt(shares[kept] @ excess**2) / alpha + transport + eta


def assert_feasible(weights, distances, *, alpha, lipschitz, sample_weight=None):
    shares = shares_of(sample_weight, len(weights))
    assert weights.min() >= 0
    assert shares @ weights <= 1 + 1e-12
    assert alpha**2 * shares @ weights**2 <= 1 + 1e-12
    if np.isfinite(lipschitz):
        excess = weights[:, None] - weights - lipschitz * distances
        assert excess[np.ix_(shares > 0, shares > 0)].max() <= 1e-11 * max(1, weights.max())


def assert_certified(risk, losses, distances, *, tol=1e-8, **problem):
    """Recompute both bounds from the weights and the plan, and see that they meet."""
    assert_feasible(risk.weights, distances, **problem)
    assert risk.eta >= 0
    assert risk.plan.min() >= 0
    assert risk.plan.nnz < len(losses)
    upper = equation_8(losses, risk.plan, distances, risk.eta, **problem)
    lower = shares_of(problem.get("sample_weight"), len(losses)) @ (risk.weights * losses)
    rounding = 1e-13 * losses.max() / problem["alpha"]
    assert abs(risk.value - upper) <= rounding
    assert -rounding <= upper - lower <= risk.duality_gap * upper + rounding
    assert risk.converged
    assert risk.duality_gap <= tol


def row_losses(model, X, y, coef=None, intercept=None):
    """Each row's loss under a fitted model, or under other coefficients in its layout."""
    coef = model.coef_ if coef is None else coef
    scores = X @ coef.T + (model.intercept_ if intercept is None else intercept)
    if not hasattr(model, "classes_"):
        return (y - scores) ** 2
    if scores.shape[1] == 1:
        scores = np.column_stack([np.zeros(len(y)), scores])
    true_scores = scores[np.arange(len(y)), np.searchsorted(model.classes_, y)]
    return logsumexp(scores - true_scores[:, None], axis=1)


def training_distances(model, X, annotations):
    """The distances of a fit to one numeric annotation, from the scales that it reports."""
    X = X.toarray() if sparse.issparse(X) else X
    between_annotations = distance_matrix(np.reshape(annotations, (len(X), -1)))
    return (
        model.feature_weight * distance_matrix(X) / model.feature_scale_
        + between_annotations / model.annotation_scales_[0]
    )


def medical(n_rows=120, seed=0):
    """A regression whose first feature changes sign for the rows annotated 1."""
    rng = np.random.default_rng(seed)
    y, c = rng.normal(size=n_rows), 1.0 * (np.arange(n_rows) % 8 == 0)
    X = np.column_stack([(1 - 2 * c) * y, y, 0 * y]) + rng.normal(size=(n_rows, 3)) * [0.2, 1, 1]
    return X, y, c


def classes_of(y, n_classes):
    """Cut targets into classes of equal size."""
    return np.argsort(np.argsort(y)) * n_classes // len(y)
