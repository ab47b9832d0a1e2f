"""The paper's trainer: full-batch AdaGrad on the model and a dense plan together."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from uvdro._losses import Expansion, Loss, Model
from uvdro._solver.backend import Backend
from uvdro._solver.distances.rows import RowDistances, tabulate_costly
from uvdro._utils.messages import InputError, arg
from uvdro._utils.typing import FloatArray, Matrix

_EPSILON = 1e-10


def dense_distances(distances: RowDistances, dtype: DTypeLike, backend: Backend) -> NDArray[Any]:
    """Build the matrix for `DensePlan`."""
    matrix = tabulate_costly(distances, backend).toarray(
        backend=backend.name, n_threads=backend.n_threads
    )
    return matrix.astype(dtype, copy=False)


class DensePlan:
    """An n-by-n transport plan in the dtype of `distances`, which starts at zero."""

    def __init__(
        self, distances: NDArray[Any], *, lipschitz: float, learning_rate: float, backend: Backend
    ) -> None:
        self._distances, self._backend = distances, backend
        self._lipschitz, self._learning_rate = lipschitz, learning_rate
        self.plan, self._squares = np.zeros_like(distances), np.zeros_like(distances)

    def step(self, weights: FloatArray) -> tuple[FloatArray, float]:
        """Take one step, and return the new net outflows and the transport term of equation 8."""
        outflow, cost = self._backend.kernels.adagrad_step(
            self._distances,
            weights,
            self._lipschitz,
            self._learning_rate,
            _EPSILON,
            self.plan,
            self._squares,
            self._backend.n_threads,
        )
        return outflow, self._lipschitz * cost / len(weights)


@np.errstate(over="ignore", invalid="ignore")  # overflow gets an error of its own
def run_adagrad(
    X: Matrix,
    loss: Loss,
    shares: FloatArray,
    distances: NDArray[Any] | None,
    start: Model,
    *,
    alpha: float,
    lipschitz: float,
    eta: float | None,
    l2: float,
    fit_intercept: bool,
    learning_rate: float,
    n_steps: int,
    backend: Backend,
    report: Callable[[float], None],
) -> Model:
    """Return the model after `n_steps`, reporting equation 8 before each.

    `distances` is None when `lipschitz` is 0 or infinite, since then the best plan is known.
    """
    coef, intercept = (np.array(part) for part in start)
    coef_squares, intercept_squares = np.zeros_like(coef), np.zeros_like(intercept)
    n_rows = len(shares)
    outflow, transport, plan = np.zeros(n_rows), 0.0, None
    if distances is not None:
        plan = DensePlan(
            distances, lipschitz=lipschitz, learning_rate=learning_rate, backend=backend
        )

    def move(value: FloatArray, squares: FloatArray, gradient: FloatArray) -> None:
        squares += gradient**2
        value -= learning_rate * gradient / (np.sqrt(squares) + _EPSILON)

    def expand() -> Expansion:
        slopes, offsets = loss.from_model(Model(coef, intercept))
        expansion = loss.expand(slopes.astype(X.dtype) @ X.T + offsets[:, None])
        if not math.isfinite(expansion.values.sum() + outflow.sum() + np.sum(coef**2)):
            raise InputError(
                f"AdaGrad overflowed at {arg.learning_rate:{learning_rate:g}}. Lower it, scale the "
                f"features and the target, or use {arg.solver:'exact'}."
            )
        return expansion

    expansion = expand()
    for _ in range(n_steps):
        residuals = expansion.values - outflow / (n_rows * shares)
        if lipschitz == 0:
            tail, weights = float(np.sum(shares * residuals)), np.ones(n_rows)
        else:
            tail, _, weights = backend.kernels.tail_risk(residuals, shares, alpha, eta)
        report(tail + transport + l2 / 2 * float(np.sum(coef**2)))

        per_score = shares * weights * loss.to_outputs(expansion.slopes)
        move(coef, coef_squares, per_score.astype(X.dtype) @ X + l2 * coef)
        if fit_intercept:
            move(intercept, intercept_squares, per_score.sum(axis=1))
        if plan is not None:
            outflow, transport = plan.step(weights)
        expansion = expand()
    return Model(coef, intercept)
