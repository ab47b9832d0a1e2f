"""A model that can be refitted under weights, and judged on rows that it has not seen."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, ClassVar, TypeVar

import numpy as np

from uvdro._inputs.targets import Targets
from uvdro._losses import prediction_losses
from uvdro._shift.folds import Folds, Split
from uvdro._utils.parallel import run_jobs
from uvdro._utils.typing import FloatArray, IndexArray

T = TypeVar("T")


class Learner(ABC):
    """Every row has positive weight. Predictions are numbers, or a chance for each class."""

    max_rounds: ClassVar[int]  # of refitting every fold, plain training included
    is_smooth: ClassVar[bool]  # whether its predictions move about linearly with the weights

    def __init__(
        self, X: Any, targets: Targets, folds: Folds, *, n_jobs: int | None = None, bar: Any = None
    ) -> None:
        self.X, self.folds = X, folds
        self.y, self.weights, self.classes = targets
        self._n_jobs, self._bar = n_jobs, bar

    @abstractmethod
    def _predict_splits(self, splits: Sequence[Split], weights: FloatArray) -> list[FloatArray]:
        """Fit on each split's first rows under `weights`, and predict its second."""

    def _held_out_plainly(self) -> FloatArray:
        return self.held_out(1.0)

    def held_out(self, factors: FloatArray | float) -> FloatArray:
        """Predict the scored rows, training with each row's weight multiplied by its factor."""
        splits, scored = self.folds.splits, self.folds.scored
        parts = self._predict_splits(splits, self.weights * factors)
        places = np.searchsorted(scored, np.concatenate([test for _, test in splits]))
        totals = np.zeros((len(scored), *parts[0].shape[1:]))
        np.add.at(totals, places, np.concatenate(parts))
        return self._humbled((totals.T / np.bincount(places)).T)

    @cached_property
    def plain(self) -> FloatArray:
        """Plain training's held-out prediction for every row."""
        scored, predictions = self.folds.scored, self._held_out_plainly()
        everywhere = np.empty((len(self.y), *predictions.shape[1:]))
        everywhere[scored] = predictions
        if len(scored) < len(self.y):  # the start of a time series, or the bulk of a large table
            rest = np.setdiff1d(np.arange(len(self.y)), scored, assume_unique=True)
            everywhere[rest] = self._humbled(*self._predict_splits([(scored, rest)], self.weights))
        return everywhere

    @cached_property
    def plain_losses(self) -> FloatArray:
        return self.losses(self.plain, np.arange(len(self.y)))

    def losses(self, predictions: FloatArray, rows: IndexArray) -> FloatArray:
        return prediction_losses("auto", self.y[rows], predictions)

    def _humbled(self, predictions: FloatArray) -> FloatArray:
        """A forest's chance of 0 would let one row's loss outweigh a whole subpopulation's."""
        if predictions.ndim == 1:
            return predictions
        doubt = 1 / max(len(self.y), 1000)
        return np.asarray((1 - doubt) * predictions + doubt / predictions.shape[1])

    def _run(self, jobs: Sequence[Callable[[], T]]) -> list[T]:
        return run_jobs(jobs, n_jobs=self._n_jobs, bar=self._bar)


def spread_chances(chances: FloatArray, seen: IndexArray, n_classes: int) -> FloatArray:
    """From a column for each class that a fold has `seen` to one for every class."""
    spread = np.zeros((len(chances), n_classes))
    spread[:, seen] = chances
    return spread
