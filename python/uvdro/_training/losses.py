"""Per-row losses as functions of the scores, which have shape (n_outputs, n_rows)."""

from typing import NamedTuple, Protocol

import numpy as np
from scipy.linalg import helmert
from scipy.special import xlogy

from uvdro._typing import FloatArray, IndexArray


class Model(NamedTuple):
    """A linear model as scikit-learn lays it out, with a row of `coef` for each output."""

    coef: FloatArray
    intercept: FloatArray


class Expansion(Protocol):
    """A loss to second order about some scores."""

    values: FloatArray
    slopes: FloatArray

    def bend(self, change: FloatArray) -> FloatArray:
        """Multiply each row's Hessian by its change in scores."""

    def tangent_drop(self, change: FloatArray) -> FloatArray:
        """How far below `values` the loss's tangent with slope ``slopes + bend(change)`` passes.

        Infinite where the loss has no such tangent.
        """


class Loss(Protocol):
    n_outputs: int
    negligible: float  # an objective below this is rounding error about an attained zero

    def expand(self, scores: FloatArray) -> Expansion: ...

    def best_constant(self, masses: FloatArray) -> FloatArray:
        """The scores, the same for all rows, with the least weighted loss."""

    def to_model(self, coef: FloatArray, intercept: FloatArray) -> Model:
        """From a linear model of the scores to one of the user's outputs."""

    def from_model(self, model: Model) -> tuple[FloatArray, FloatArray]: ...

    def to_outputs(self, slopes: FloatArray) -> FloatArray:
        """From slopes in the scores to slopes in the user's outputs."""


class _SquaredExpansion:
    def __init__(self, errors: FloatArray) -> None:
        self.values, self.slopes = errors[0] ** 2, 2 * errors

    def bend(self, change: FloatArray) -> FloatArray:
        return 2 * change

    def tangent_drop(self, change: FloatArray) -> FloatArray:
        return np.square(change).sum(axis=0)


class SquaredLoss:
    """With an intercept to absorb it, scores are measured from the targets' median."""

    n_outputs = 1

    def __init__(self, targets: FloatArray, *, fit_intercept: bool) -> None:
        self._origin = float(np.median(targets)) if fit_intercept else 0.0
        self._targets = targets - self._origin
        # Squared rounding errors of the targets, with room for the fit's own.
        self.negligible = float(1e-18 * np.mean(self._targets**2) + 1e-30 * self._origin**2)

    def expand(self, scores: FloatArray) -> Expansion:
        return _SquaredExpansion(scores - self._targets)

    def best_constant(self, masses: FloatArray) -> FloatArray:
        return np.array([masses @ self._targets / (masses.sum() or 1)])

    def to_model(self, coef: FloatArray, intercept: FloatArray) -> Model:
        return Model(coef, intercept + self._origin)

    def from_model(self, model: Model) -> tuple[FloatArray, FloatArray]:
        return model.coef, model.intercept - self._origin

    def to_outputs(self, slopes: FloatArray) -> FloatArray:
        return slopes


def _mix_rows(mixer: FloatArray, rows: FloatArray) -> FloatArray:
    """``mixer @ rows``, which BLAS does slowly when the inner dimension is 1."""
    return mixer * rows if mixer.shape[1] == 1 else mixer @ rows


class _LogisticExpansion:
    def __init__(self, scores: FloatArray, loss: "LogisticLoss") -> None:
        self._basis = loss.basis
        logits = _mix_rows(loss.basis.T, scores)
        logits -= logits.max(axis=0)
        self._probabilities = np.exp(logits)
        totals = self._probabilities.sum(axis=0)
        self._probabilities /= totals
        self.values = np.log(totals) - logits.take(loss.true_cells)
        self.slopes = loss.basis @ self._probabilities - loss.true_scores

    def _relative_change(self, change: FloatArray) -> FloatArray:
        """The first-order change in the log of each probability."""
        logits = _mix_rows(self._basis.T, change)
        return np.asarray(logits - (self._probabilities * logits).sum(axis=0))

    def bend(self, change: FloatArray) -> FloatArray:
        return self._basis @ (self._probabilities * self._relative_change(change))

    def tangent_drop(self, change: FloatArray) -> FloatArray:
        # The slope belongs to the linearised probabilities, and the drop is their KL divergence.
        ratios = 1 + self._relative_change(change)
        drops = (self._probabilities * xlogy(ratios, np.abs(ratios))).sum(axis=0)
        return np.where((ratios >= 0).all(axis=0), drops, np.inf)


class LogisticLoss:
    """Softmax cross-entropy of the logits ``basis.T @ scores``.

    Two classes have one score, their log-odds. More have one fewer than there are classes:
    coordinates in an orthonormal basis of the logits that sum to zero, where the optimum lies.
    """

    negligible = 0.0

    def __init__(self, labels: IndexArray, n_classes: int) -> None:
        self.basis: FloatArray = np.array([[-0.5, 0.5]]) if n_classes == 2 else helmert(n_classes)
        self._outputs = np.ones((1, 1)) if n_classes == 2 else self.basis
        self.n_outputs = len(self.basis)
        self.labels = labels
        self.true_cells = labels * len(labels) + np.arange(len(labels))
        self.true_scores = self.basis[:, labels]

    def expand(self, scores: FloatArray) -> Expansion:
        return _LogisticExpansion(scores, self)

    def best_constant(self, masses: FloatArray) -> FloatArray:
        class_masses = np.bincount(self.labels, masses, self.basis.shape[1])
        logits = np.log(np.maximum(class_masses, 1e-300))
        return np.asarray(self.basis @ (logits - logits.mean()) / (self.basis**2).sum(axis=1))

    def to_model(self, coef: FloatArray, intercept: FloatArray) -> Model:
        return Model(self._outputs.T @ coef, self._outputs.T @ intercept)

    def from_model(self, model: Model) -> tuple[FloatArray, FloatArray]:
        return self._outputs @ model.coef, self._outputs @ model.intercept

    def to_outputs(self, slopes: FloatArray) -> FloatArray:
        return _mix_rows(self._outputs.T, slopes)
