"""One fold of a search: a warm-started walk over the grid, scored on the held-out rows."""

from collections.abc import Sequence
from typing import Any, NamedTuple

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
    given = None if reference._finder else getattr(test, reference._metadata)
    X, y, metadata, shares = reference._held_out(test.X, test.y, given, test.score_weight)
    execution = {"backend": model.backend, "n_threads": model.n_threads}
    worst_case = reference._worst_case(X, metadata, shares, **execution)
    keywords = {} if test.score_weight is None else {"sample_weight": test.score_weight}
    if scorer is reference:
        keywords = {"sample_weight": shares, reference._metadata: metadata}
    outcomes: dict[GridPoint, tuple[float, ...]] = {}
    fits = model._fit_path(train.X, train.y, train.annotations, train.fit_weight, path)
    for fit, point in zip(fits, path, strict=True):
        losses = row_losses(reference.loss, model, X, y, shares)
        worst = worst_case(losses)
        score = -worst if scorer is None else scorer(model, X, y, **keywords)
        outcomes[point] = float(score), float(shares @ losses), worst, fit.gap, fit.n_iter
    return outcomes
