"""One fold of a search: a warm-started walk over the grid, scored on the held-out rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import _safe_indexing  # public, in spite of its name
from sklearn.utils.validation import validate_data

from uvdro._annotations import EncodedAnnotations
from uvdro._backend import limit_blas, resolve_backend
from uvdro._distances.rows import tabulate_costly
from uvdro._estimators.base import _MIN_THREADED_BLAS, BaseUVDRO
from uvdro._estimators.problem import Problem
from uvdro._estimators.settings import read_settings
from uvdro._training.progress import Progress
from uvdro._training.rows import TrainingRows
from uvdro._typing import FloatArray, IndexArray
from uvdro._validation import as_canonical_csr, check_sample_weight, row_shares
from uvdro.model_selection._losses import row_losses
from uvdro.model_selection._scorers import WorstCaseScorer


class Point(NamedTuple):
    l2: float
    lipschitz: float


class Outcome(NamedTuple):
    score: float
    average_loss: float
    worst_case_loss: float
    duality_gap: float
    n_iter: int


@dataclass(frozen=True, slots=True, eq=False)
class Sample:
    """Rows, with X and y in the types that the user gave."""

    X: Any
    y: Any
    annotations: EncodedAnnotations | None
    sample_weight: FloatArray | None
    groups: Any

    def take(self, rows: IndexArray) -> "Sample":
        X, y, weights, groups = (
            None if part is None else _safe_indexing(part, rows)
            for part in (self.X, self.y, self.sample_weight, self.groups)
        )
        annotations = None if self.annotations is None else self.annotations[rows]
        return Sample(X, y, annotations, weights, groups)


def snake(l2_grid: Sequence[float], lipschitz_grid: Sequence[float]) -> list[Point]:
    """Order the grid from its easiest corner so that each point is next to the one before."""
    return [
        Point(l2, lipschitz)
        for k, l2 in enumerate(sorted(l2_grid, reverse=True))
        for lipschitz in sorted(lipschitz_grid, reverse=k % 2 == 1)
    ]


def _walk(model: BaseUVDRO, train: Sample, path: Sequence[Point]) -> Iterator[tuple[float, int]]:
    """Move `model` to each point in turn, and yield its gap and its number of steps.

    Unlike repeated calls to `fit`, this builds the distances once, and does not warn of a collapse:
    finding where that happens is what a path is for.
    """
    settings, backend = read_settings(model), resolve_backend(model.backend, model.n_threads)
    X, y = validate_data(model, train.X, train.y, accept_sparse="csr", dtype=np.float64)
    X = as_canonical_csr(X, "X") if sparse.issparse(X) else X
    weights = check_sample_weight(train.sample_weight, len(y))
    targets = model._encode_targets(y, weights)
    variables = [] if train.annotations is None else list(train.annotations.variables)
    rows = TrainingRows.merged(X, targets, [v.distances for v in variables], weights)
    X, loss = X[rows.kept], model._make_loss(targets[rows.kept])

    with limit_blas(backend.n_threads if X.size >= _MIN_THREADED_BLAS else 1):
        steps = [replace(settings, l2=point.l2, lipschitz=point.lipschitz) for point in path]
        neediest = max(steps, key=lambda step: step.uses_distances)
        distances = model._scaled_distances(X, variables, rows, neediest, backend)
        if neediest.uses_distances:
            distances = tabulate_costly(distances, backend)
        start, start_weights = None, None
        for step in steps:
            problem = Problem(X, loss, rows.shares, distances, step, backend)
            solution = problem.solve(Progress(verbose=False), start, start_weights)
            start, start_weights = problem.model(solution), problem.row_weights(solution)
            model._store_model(start)
            model.l2, model.lipschitz = step.l2, step.lipschitz
            yield solution.gap, solution.n_iter


def score_path(
    template: BaseUVDRO,
    sample: Sample,
    split: tuple[IndexArray, IndexArray],
    path: Sequence[Point],
    reference: WorstCaseScorer,
    scorer: Any,
) -> dict[Point, Outcome]:
    """Fit and score every point on one split. Without a `scorer`, the `reference` is the score."""
    model, (train, test) = clone(template), map(sample.take, split)
    shares = row_shares(test.sample_weight, len(split[1]))
    metadata = reference._find_metadata(test.X, test.y, None)
    worst_case = reference._worst_case(
        test.X,
        getattr(test, reference._metadata) if metadata is None else metadata,
        shares,
        backend=model.backend,
        n_threads=model.n_threads,
    )
    weighting = {} if test.sample_weight is None else {"sample_weight": test.sample_weight}
    outcomes = {}
    for (gap, n_iter), point in zip(_walk(model, train, path), path, strict=True):
        losses = row_losses(reference.loss, model, test.X, test.y)
        worst = worst_case(losses)
        score = -worst if scorer is None else scorer(model, test.X, test.y, **weighting)
        outcomes[point] = Outcome(float(score), float(shares @ losses), worst, gap, n_iter)
    return outcomes
