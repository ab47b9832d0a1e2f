"""What a training problem asks of the solver."""

import math
from contextlib import AbstractContextManager
from dataclasses import dataclass

from uvdro._solver.backend import Backend, limit_blas
from uvdro._utils.typing import Matrix

_MIN_THREADED_BLAS = 500_000  # entries of X; on fewer, BLAS threads only get in OpenMP's way


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    """The defaults ask for plain training."""

    alpha: float = 1.0
    lipschitz: float = 0.0
    feature_weight: float = 0.0
    normalize_distances: bool = True
    l2: float = 0.0
    fit_intercept: bool = True
    solver: str = "exact"
    tol: float = 1e-4
    max_iter: int = 500
    learning_rate: float = 0.01
    etas: tuple[float | None, ...] = (None,)  # None stands for the exact minimiser
    verbose: bool = False

    @property
    def uses_distances(self) -> bool:
        return 0 < self.lipschitz < math.inf


def solving_threads(X: Matrix, backend: Backend) -> AbstractContextManager[None]:
    """Set BLAS's threads for fitting a linear model of X."""
    return limit_blas(backend.n_threads if X.size >= _MIN_THREADED_BLAS else 1)
