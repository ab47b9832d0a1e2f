"""Losses of the error alone that are smooth enough to train on."""

from abc import abstractmethod

import numpy as np

from uvdro._losses.definition import LossDefinition
from uvdro._losses.protocols import Expansion, Loss, Model
from uvdro._utils.typing import FloatArray, IndexArray


class RegressionLoss(LossDefinition):
    """A convex function of prediction minus target, which `UVDRORegressor` can minimise."""

    @abstractmethod
    def expand(self, scores: FloatArray, targets: FloatArray) -> Expansion:
        """The value, derivatives and tangents at `scores`, which has shape (1, n_rows)."""

    @abstractmethod
    def best_constant(self, targets: FloatArray, masses: FloatArray) -> float:
        """The one prediction for all rows that has the least weighted loss."""

    def values(self, y: FloatArray, predictions: FloatArray) -> FloatArray:
        return self.expand(predictions[None], y).values

    def for_training(self, targets: FloatArray, *, fit_intercept: bool) -> Loss:
        return _LossOnTargets(self, targets, fit_intercept)


class _LossOnTargets:
    """With an intercept to absorb it, scores are measured from the targets' median."""

    n_outputs = 1

    def __init__(self, loss: RegressionLoss, targets: FloatArray, fit_intercept: bool) -> None:
        self._origin = float(np.median(targets)) if fit_intercept else 0.0
        self._loss, self._targets = loss, targets - self._origin
        # Squared rounding errors of the targets, divided by a tight tolerance.
        rounding = 1e-14 * np.mean(loss.values(self._targets, np.zeros(len(targets))))
        self.negligible = max(float(rounding + 1e-24 * self._origin**2), 1e-300)

    def expand(self, scores: FloatArray) -> Expansion:
        return self._loss.expand(scores, self._targets)

    def take(self, rows: IndexArray) -> Loss:
        return _LossOnTargets(self._loss, self._targets[rows] + self._origin, self._origin != 0)

    def best_constant(self, masses: FloatArray) -> FloatArray:
        return np.array([self._loss.best_constant(self._targets, masses)])

    def falls_for_ever(self, values: FloatArray) -> bool:
        return False

    def to_model(self, coef: FloatArray, intercept: FloatArray) -> Model:
        return Model(coef, intercept + self._origin)

    def from_model(self, model: Model) -> tuple[FloatArray, FloatArray]:
        return model.coef, model.intercept - self._origin

    def to_outputs(self, slopes: FloatArray) -> FloatArray:
        return slopes
