"""uvdro, at its default settings unless the problem names another."""

from dataclasses import replace
from typing import Any

import numpy as np

import uvdro
from bench import checks
from bench.problems import ALPHA, Array, Fit, Risk
from bench.trial import Answer, Trial, UnavailableError, expect


def fit(task: Fit, n_threads: int) -> Trial:
    """A whole fit, from the rows to the certificate."""

    def run() -> Any:
        model = (uvdro.UVDROClassifier if task.classify else uvdro.UVDRORegressor)(
            lipschitz=task.lipschitz,
            feature_weight=task.feature_weight,
            annotation_metric=task.metric,
            n_threads=n_threads,
        )
        return model.fit(task.X, task.y, annotations=task.annotations)

    return Trial(run, lambda model: checks.review_fit(task, model))


def medical_fit(task: Fit, n_threads: int) -> Trial:
    """`fit`, with the test error that the related objectives are judged by."""
    trial = fit(task, n_threads)

    def review(model: Any) -> Answer:
        answer, shifted = trial.review(model), checks.review_medical(model.coef_, model.intercept_)
        return replace(answer, check=f"{shifted.check}; {answer.check}")

    return replace(trial, review=review)


def raw_fit(task: Fit, n_threads: int, *, lipschitz: float | str) -> Trial:
    """A fit on the raw distances between the features, without the annotations."""
    model = uvdro.UVDRORegressor(
        lipschitz=float(lipschitz), feature_weight=1, normalize_distances=False, n_threads=n_threads
    )

    def review(fitted: Any) -> Answer:
        gap = fitted.duality_gap_
        expect(gap <= checks.FIT_GAP, f"it stopped at a gap of {gap:.1e}")
        return Answer(f"gap {gap:.0e}", fitted.objective_)

    return Trial(lambda: model.fit(task.X, task.y), review)


def risk(task: Risk, n_threads: int, *, dense: bool = False) -> Trial:
    """A cold solve, from the matrix that the peers get if `dense`, and else from the points."""
    matrix = checks.euclidean(task.points) if dense else None

    def run() -> Any:
        distances = uvdro.RowDistances(task.points) if matrix is None else matrix
        return uvdro.robust_risk(
            task.losses, distances, alpha=ALPHA, lipschitz=task.lipschitz, n_threads=n_threads
        )

    return Trial(run, lambda result: checks.review_risk(task, result))


def adagrad_step(task: Risk, n_threads: int) -> Trial:
    """One step on the plan at fixed losses: exact eta, then the fused pass."""
    try:
        from uvdro._solver.backend import resolve_backend
        from uvdro._solver.training.adagrad import DensePlan
    except ImportError:
        raise UnavailableError("this step is private, and the baseline has it elsewhere") from None
    backend = resolve_backend("auto", n_threads)
    matrix = checks.euclidean(task.points).astype(np.float32)
    shares = np.full(len(matrix), 1 / len(matrix))

    class Stepper:
        def __init__(self) -> None:
            self.outflow = np.zeros(len(matrix))
            self.dense = DensePlan(
                matrix,
                lipschitz=task.lipschitz,
                learning_rate=checks.STEP_LEARNING_RATE,
                backend=backend,
            )

        def step(self) -> None:
            *_, weights = backend.kernels.tail_risk(task.losses - self.outflow, shares, ALPHA, None)
            self.outflow, _ = self.dense.step(weights)

    def review(_: object) -> Answer:
        fresh = Stepper()
        for _ in range(checks.CHECKED_STEPS):
            fresh.step()
        return checks.review_plan(task, fresh.dense.plan)

    return Trial(Stepper().step, review)


def distances(
    points: Array, n_threads: int, *, metric: str = "euclidean", backend: str = "auto"
) -> Trial:
    def review(result: Array) -> Answer:
        expect(np.array_equal(result, result.T), "the matrix is not symmetric")
        expect(not result.diagonal().any(), "the diagonal is not 0")
        return checks.review_distances(points, result, metric)

    options: dict[str, Any] = {"metric": metric, "backend": backend, "n_threads": n_threads}
    return Trial(lambda: uvdro.pairwise_distances(points, **options), review)


def mean_distance(points: Array, n_threads: int, *, backend: str) -> Trial:
    """The tiled pass over all pairs that stores nothing, as in normalising and in pricing."""
    return Trial(
        lambda: uvdro.RowDistances(points).mean(backend=backend, n_threads=n_threads),
        lambda result: checks.review_mean_distance(points, result),
    )
