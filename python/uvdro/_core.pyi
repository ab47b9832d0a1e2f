from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from uvdro._solver.backend import Term
from uvdro._utils.typing import FloatArray, IndexArray

_Projection = tuple[
    FloatArray, IndexArray, IndexArray, IndexArray, FloatArray, FloatArray, float, float, bool
]

class Distances:
    def __init__(self, n_rows: int, terms: Sequence[Term]) -> None: ...

class Projector:
    def __init__(self, costs: Distances, shares: FloatArray, alpha: float) -> None: ...
    def project(
        self, losses: FloatArray, center: FloatArray, mu: float, slack: float, n_threads: int
    ) -> _Projection: ...
    def seed(self, largest_block: int, n_threads: int) -> None: ...
    def scan(self, per_row: int, n_threads: int) -> float: ...
    def repair(self, weights: FloatArray, per_row: int, n_threads: int) -> FloatArray: ...
    # These two only speed up large fits, and the fallback does without them.
    def relax(
        self, losses: FloatArray, center: FloatArray, mu: float, slack: float, n_threads: int
    ) -> _Projection: ...
    def survey(self, per_row: int, stride: int, n_threads: int) -> None: ...

def fill_distances(
    distances: Distances, first_column: int, out: FloatArray, n_threads: int
) -> None: ...
def paired_distances(distances: Distances, rows: IndexArray, columns: IndexArray) -> FloatArray: ...
def mean_distance(distances: Distances, shares: FloatArray, n_threads: int) -> float: ...
def distances_from_gram(
    points: FloatArray,
    metric: str,
    norms: FloatArray,
    first_column: int,
    weight: float,
    gram: FloatArray,
    n_threads: int,
) -> None: ...
def tail_risk(
    residuals: FloatArray, shares: FloatArray, alpha: float, eta: float | None
) -> tuple[float, float, FloatArray]: ...
def plan_sums(
    distances: Distances, plan: FloatArray, n_threads: int
) -> tuple[FloatArray, float]: ...
def adagrad_step(
    distances: NDArray[Any],
    weights: FloatArray,
    lipschitz: float,
    learning_rate: float,
    epsilon: float,
    plan: NDArray[Any],
    squares: NDArray[Any],
    n_threads: int,
) -> tuple[FloatArray, float]: ...
def best_conditions(
    bins: NDArray[Any],
    term_starts: IndexArray,
    terms: NDArray[Any],
    tallies: IndexArray,
    conditions: IndexArray,
    parents: Sequence[IndexArray],
    settings: tuple[int, int, int, float],
    keep: int,
    n_threads: int,
) -> tuple[IndexArray, FloatArray]: ...
def openmp_threads() -> int: ...
def supported_targets() -> list[str]: ...
def current_target() -> str: ...
def use_target(name: str) -> None: ...
