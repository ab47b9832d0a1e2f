"""Our own linear model as a learner: it finds its penalty, and certifies its last fit."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from uvdro._estimators import UVDRORegressor
from uvdro._estimators.settings import read_settings
from uvdro._inputs.matrices import column_scales, divide_columns, sample_rows
from uvdro._inputs.targets import Targets
from uvdro._losses import Loss, Model
from uvdro._losses.catalogue.log_loss import LogisticLoss
from uvdro._losses.catalogue.squared_error import SquaredError
from uvdro._shift.folds import MAX_FOLD_ROWS, Folds, Split
from uvdro._shift.learner import Learner, spread_chances
from uvdro._solver.backend import resolve_backend
from uvdro._solver.distances.rows import zero_distances
from uvdro._solver.training.exact import Solution
from uvdro._solver.training.problem import Problem
from uvdro._solver.training.progress import Progress
from uvdro._solver.training.settings import Settings, solving_threads
from uvdro._utils.typing import FloatArray, Matrix

_FIRST_L2, _L2_STEP, _L2_RANGE = 0.01, 10**0.5, (1e-7, 20.0)
_WORTH_A_STEP = 2e-4  # the share of the held-out loss that another penalty must save
_FOLD_ACCURACY = 1e-4


class CertifiedFit(NamedTuple):
    model: Model
    solution: Solution
    settings: Settings


class LinearLearner(Learner):
    """Works on columns divided by `scales`, so that no unit of measurement decides the penalty."""

    max_rounds, is_smooth = 8, True

    def __init__(
        self,
        X: Matrix,
        targets: Targets,
        folds: Folds,
        rng: np.random.Generator,
        *,
        l2: float | None = None,
        **execution: Any,
    ) -> None:
        splits = [(sample_rows(train, MAX_FOLD_ROWS, rng), test) for train, test in folds.splits]
        self.scales = column_scales(X, targets.weights)
        scaled = divide_columns(X, self.scales)
        super().__init__(scaled, targets, replace(folds, splits=splits), **execution)
        self._given_l2, self._n_classes = l2, 0 if self.classes is None else len(self.classes)
        self._starts: list[Model | None] = [None] * len(splits)
        # A penalty is worth a number of rows, so it is weaker on all of them than on a fold's.
        fold_weight = np.mean([self.weights[train].sum() for train, _ in splits])
        self._fold_share = float(fold_weight / self.weights.sum())
        self._fold_l2 = _FIRST_L2 if l2 is None else l2 / self._fold_share

    def _held_out_plainly(self) -> FloatArray:
        """Walk the penalty down, or else up, for as long as the held-out loss falls."""
        if self._given_l2 is not None:
            return self.held_out(1.0)
        scored = self.folds.scored

        def attempt(l2: float) -> tuple[float, FloatArray, float, Any]:
            self._fold_l2 = l2
            predictions = self.held_out(1.0)
            loss = float(self.weights[scored] @ self.losses(predictions, scored))
            return loss, predictions, l2, self._starts

        first = best = attempt(_FIRST_L2)
        for step in (1 / _L2_STEP, _L2_STEP):
            while _L2_RANGE[0] <= best[2] * step <= _L2_RANGE[1]:
                trial = attempt(best[2] * step)
                if not trial[0] < (1 - _WORTH_A_STEP) * best[0]:
                    break
                best = trial
            _, predictions, self._fold_l2, self._starts = best
            if best is not first:
                break
        return predictions

    def _unevenness(self, weights: FloatArray) -> float:
        """How many times fewer rows reweighting leaves in effect. A tuned penalty grows as much."""
        if self._given_l2 is not None:
            return 1.0
        return float(np.sum(weights**2 / self.weights) * self.weights.sum() / weights.sum() ** 2)

    def _predict_splits(self, splits: Sequence[Split], weights: FloatArray) -> list[FloatArray]:
        settings = _settings(l2=self._fold_l2 * self._unevenness(weights))
        fold = partial(_predict_fold, self.X, self.y, weights, self._n_classes, settings)
        results = self._run(
            [partial(fold, *job) for job in zip(splits, self._starts, strict=False)]
        )
        if splits is self.folds.splits:
            self._starts = [start for _, start in results]
        return [predictions for predictions, _ in results]

    def fit(self, factors: FloatArray | float) -> CertifiedFit:
        """Fit on all rows, to a certified gap, with coefficients for the columns as given."""
        weights = self.weights * factors
        _ = self.plain  # which tunes the penalty
        l2 = self._fold_l2 * self._fold_share * self._unevenness(weights)
        settings = _settings(l2=l2 if self._given_l2 is None else self._given_l2)
        with solving_threads(self.X, resolve_backend("auto", None)):
            problem = _problem(self.X, self.y, weights, self._n_classes, settings)
            solution = problem.solve(Progress(verbose=False), self._starts[0], None)
        coef, intercept = problem.model(solution)
        return CertifiedFit(Model(coef / self.scales, intercept), solution, settings)


def _settings(**changes: Any) -> Settings:
    return replace(read_settings(UVDRORegressor(lipschitz=0)), **changes)


def _problem(X: Matrix, y: Any, weights: FloatArray, n_classes: int, settings: Settings) -> Problem:
    if n_classes:
        loss: Loss = LogisticLoss(y, n_classes)
    else:
        loss = SquaredError().for_training(y, fit_intercept=True)
    backend = resolve_backend("auto", None)
    return Problem(X, loss, weights / weights.sum(), zero_distances(len(y)), settings, backend)


def _predict_fold(
    X: Matrix,
    y: Any,
    weights: FloatArray,
    n_classes: int,
    settings: Settings,
    split: Split,
    start: Model | None,
) -> tuple[FloatArray, Model | None]:
    """The held-out predictions, and a model to start this fold's next fit from."""
    train, test = split
    train = train[weights[train] > 0]
    seen, targets = np.empty(0, dtype=np.int64), y[train]
    if n_classes:
        seen, targets = np.unique(targets, return_inverse=True)
    if len(seen) == 1:
        return spread_chances(np.ones((len(test), 1)), seen, n_classes), None
    is_whole = len(seen) == n_classes
    with solving_threads(X, resolve_backend("auto", None)):
        problem = _problem(X[train], targets, weights[train], len(seen), settings)
        model = problem.approximate(start if is_whole else None, _FOLD_ACCURACY)
    scores = X[test] @ model.coef.T + model.intercept
    if not n_classes:
        return scores[:, 0], model
    logits = np.column_stack([np.zeros(len(test)), scores]) if len(seen) == 2 else scores
    return spread_chances(softmax(logits, axis=1), seen, n_classes), model if is_whole else None
