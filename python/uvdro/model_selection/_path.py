"""One fold of a search: a warm-started walk over the grid, scored on the held-out rows."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from uvdro._annotations import EncodedAnnotations
from uvdro._estimators.base import BaseUVDRO
from uvdro._held_out.folds import Split
from uvdro._inputs import take_rows
from uvdro._losses import row_losses
from uvdro._utils.typing import FloatArray, IndexArray
from uvdro.model_selection._grid import GridPoint
from uvdro.model_selection._scorers import WorstCaseScorer


class SearchRows(NamedTuple):
    """X and y are in the types that the user gave, as a scorer expects them."""

    X: Any
    y: Any
    fit_weight: FloatArray  # with any class weights
    score_weight: FloatArray | None
    groups: Any
    annotations: EncodedAnnotations | None

    def take(self, rows: IndexArray) -> "SearchRows":
        parts = (None if part is None else take_rows(part, rows) for part in self[:-1])
        return SearchRows._make([*parts, self.annotations and self.annotations[rows]])


def score_path(
    template: BaseUVDRO,
    sample: SearchRows,
    reference: WorstCaseScorer,
    scorer: Any,
    path: Sequence[GridPoint],
    split: Split,
) -> dict[GridPoint, tuple[float, ...]]:
    """Each point's score, average and worst-case loss, duality gap and number of steps.

    Without a `scorer`, the `reference` is the score.
    """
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
    outcomes: dict[GridPoint, tuple[float, ...]] = {}
    fits = model._fit_path(train.X, train.y, train.annotations, train.fit_weight, path)
    for fit, point in zip(fits, path, strict=True):
        losses = row_losses(reference.loss, model, test.X, test.y, weights)
        worst = worst_case(losses)
        score = -worst if scorer is None else scorer(model, test.X, test.y, **keywords)
        outcomes[point] = float(score), float(shares @ losses), worst, fit.gap, fit.n_iter
    return outcomes
