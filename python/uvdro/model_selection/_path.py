"""One fold of a search: a warm-started walk over the grid, scored on the held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.utils import _safe_indexing  # public, in spite of its name

from uvdro._annotations import EncodedAnnotations
from uvdro._estimators.base import BaseUVDRO
from uvdro._losses import row_losses
from uvdro._utils.typing import FloatArray, IndexArray
from uvdro.model_selection._scorers import WorstCaseScorer


class GridPoint(NamedTuple):
    l2: float
    lipschitz: float


class Outcome(NamedTuple):
    score: float
    average_loss: float
    worst_case_loss: float
    duality_gap: float
    n_iter: int


@dataclass(frozen=True, slots=True, eq=False)
class SearchRows:
    """Rows, with X and y in the types that the user gave."""

    X: Any
    y: Any
    annotations: EncodedAnnotations | None
    fit_weight: FloatArray  # with any class weights
    score_weight: FloatArray | None
    groups: Any

    def take(self, rows: IndexArray) -> "SearchRows":
        X, y, score_weight, groups = (
            None if part is None else _safe_indexing(part, rows)
            for part in (self.X, self.y, self.score_weight, self.groups)
        )
        annotations = None if self.annotations is None else self.annotations[rows]
        return SearchRows(X, y, annotations, self.fit_weight[rows], score_weight, groups)


def snake(l2_grid: Sequence[float], lipschitz_grid: Sequence[float]) -> list[GridPoint]:
    """Order the grid from its easiest corner so that each point is next to the one before."""
    return [
        GridPoint(l2, lipschitz)
        for k, l2 in enumerate(sorted(l2_grid, reverse=True))
        for lipschitz in sorted(lipschitz_grid, reverse=k % 2 == 1)
    ]


def score_path(
    template: BaseUVDRO,
    sample: SearchRows,
    split: tuple[IndexArray, IndexArray],
    path: Sequence[GridPoint],
    reference: WorstCaseScorer,
    scorer: Any,
) -> dict[GridPoint, Outcome]:
    """Fit and score every point on one split. Without a `scorer`, the `reference` is the score."""
    model, (train, test) = clone(template), map(sample.take, split)
    weights = np.ones(len(split[1])) if test.score_weight is None else test.score_weight
    shares = weights / weights.sum()
    metadata = None if reference._finder else getattr(test, reference._metadata)
    worst_case = reference._prepare(
        test.X, test.y, metadata, shares, backend=model.backend, n_threads=model.n_threads
    )
    keywords: dict[str, Any] = {} if test.score_weight is None else {"sample_weight": weights}
    if scorer is reference:
        keywords[reference._metadata] = metadata
    outcomes = {}
    fits = model._fit_path(train.X, train.y, train.annotations, train.fit_weight, path)
    for fit, point in zip(fits, path, strict=True):
        losses = row_losses(reference.loss, model, test.X, test.y, weights)
        worst = worst_case(losses)
        score = -worst if scorer is None else scorer(model, test.X, test.y, **keywords)
        outcomes[point] = Outcome(float(score), float(shares @ losses), worst, fit.gap, fit.n_iter)
    return outcomes
