"""Minus the logarithm of the probability given to the true class."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import helmert
from scipy.special import xlog1py

from uvdro._losses.definition import LossDefinition
from uvdro._losses.protocols import Expansion, Loss, Model
from uvdro._utils.typing import FloatArray, IndexArray

_MAX_DENSE_CLASSES = 100  # beyond which running sums apply Helmert's basis faster than a product


class LogLoss(LossDefinition):
    title = "log loss"
    reads = "probabilities"

    def values(self, y: NDArray[Any], predictions: NDArray[Any]) -> FloatArray:
        probability = np.sum(predictions * y, axis=1, dtype=np.float64)
        return -np.log(np.clip(probability, np.finfo(np.float64).eps, 1))


class _BinaryExpansion:
    def __init__(self, log_odds: FloatArray, signs: FloatArray) -> None:
        margins = signs * log_odds
        odds = np.exp(-np.abs(margins))  # of the less likely class, so that nothing overflows
        self.values = np.log1p(odds[0]) - np.minimum(margins[0], 0)
        likelier = 1 / (1 + odds)
        self._signs, self._wrong = signs, np.maximum(odds, margins < 0) * likelier
        self.slopes = -signs * self._wrong
        self._curvatures = odds * likelier**2

    def bend(self, change: FloatArray) -> FloatArray:
        return np.asarray(self._curvatures * change)

    def tangent_drop(self, change: FloatArray) -> FloatArray:
        probabilities = np.vstack([self._wrong, 1 - self._wrong])
        shifts = self._signs * change * np.vstack([self._wrong - 1, self._wrong])
        return _divergence(probabilities, shifts)


def _divergence(probabilities: FloatArray, shifts: FloatArray) -> FloatArray:
    """A log-loss's tangent drop: the KL divergence of ``probabilities * (1 + shifts)``."""
    # The shifts average 0. Taking them off leaves terms of second order, which cannot cancel.
    drops = (probabilities * (xlog1py(1 + shifts, np.maximum(shifts, -1)) - shifts)).sum(axis=0)
    return np.where((shifts >= -1).all(axis=0), drops, np.inf)


class _SoftmaxExpansion:
    def __init__(self, scores: FloatArray, loss: "LogisticLoss") -> None:
        self._loss, self._true_cells = loss, loss.true_cells
        logits = loss.to_logits(scores)
        logits -= logits.max(axis=0)
        self._probabilities = np.exp(logits)
        totals = self._probabilities.sum(axis=0)
        self._probabilities /= totals
        # Summed from the wrong classes, since 1 minus the true one loses whatever is below 1e-16.
        errors = self._probabilities.copy()
        errors.put(loss.true_cells, 0)
        wrong = errors.sum(axis=0)
        errors.put(loss.true_cells, -wrong)
        self.slopes = loss.to_scores(errors)
        self.values = np.log(totals) - logits.take(loss.true_cells)
        np.negative(np.log1p(-np.minimum(wrong, 0.5)), out=self.values, where=wrong < 0.5)

    def _relative_change(self, change: FloatArray) -> FloatArray:
        """The first-order change in the log of each probability."""
        logits = np.broadcast_to(self._loss.to_logits(change), self._probabilities.shape)
        logits = logits - logits.take(self._true_cells)
        return np.asarray(logits - (self._probabilities * logits).sum(axis=0))

    def bend(self, change: FloatArray) -> FloatArray:
        return self._loss.to_scores(self._probabilities * self._relative_change(change))

    def total_hessian(self, masses: FloatArray) -> FloatArray:
        """The sum of the rows' Hessians, as a graph Laplacian, in which nothing cancels."""
        pairs, basis = (self._probabilities * masses) @ self._probabilities.T, self._loss.basis
        np.fill_diagonal(pairs, 0)
        return np.asarray(basis @ (np.diag(pairs.sum(axis=1)) - pairs) @ basis.T)

    def tangent_drop(self, change: FloatArray) -> FloatArray:
        return _divergence(self._probabilities, self._relative_change(change))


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
        self._signs = np.sign(self.basis[:1, labels])

    def expand(self, scores: FloatArray) -> Expansion:
        if self.n_outputs == 1:
            return _BinaryExpansion(scores, self._signs)
        return _SoftmaxExpansion(scores, self)

    def to_logits(self, scores: FloatArray) -> FloatArray:
        if self.n_outputs < _MAX_DENSE_CLASSES:
            return self.basis.T @ scores
        steps, logits = scores * self.basis[:, :1], np.zeros((len(scores) + 1, scores.shape[1]))
        for k in range(len(scores), 0, -1):
            np.add(logits[k], steps[k - 1], out=logits[k - 1])
            logits[k] -= k * steps[k - 1]
        return logits

    def to_scores(self, logits: FloatArray) -> FloatArray:
        if self.n_outputs < _MAX_DENSE_CLASSES:
            return self.basis @ logits
        total, scores = logits[0].copy(), np.empty_like(logits[1:])
        for k in range(1, len(logits)):
            np.multiply(total - k * logits[k], self.basis[k - 1, 0], out=scores[k - 1])
            total += logits[k]
        return scores

    def take(self, rows: IndexArray) -> Loss:
        return LogisticLoss(self.labels[rows], self.basis.shape[1])

    def falls_for_ever(self, values: FloatArray) -> bool:
        return bool(values.max() < 0.69)  # under log 2, so every row is classified correctly

    def best_constant(self, masses: FloatArray) -> FloatArray:
        class_masses = np.bincount(self.labels, masses, self.basis.shape[1])
        logits = np.log(np.maximum(class_masses, 1e-300))
        return np.asarray(self.basis @ (logits - logits.mean()) / (self.basis**2).sum(axis=1))

    def to_model(self, coef: FloatArray, intercept: FloatArray) -> Model:
        return Model(self._outputs.T @ coef, self._outputs.T @ intercept)

    def from_model(self, model: Model) -> tuple[FloatArray, FloatArray]:
        return self._outputs @ model.coef, self._outputs @ model.intercept

    def to_outputs(self, slopes: FloatArray) -> FloatArray:
        return self._outputs.T @ slopes


LOSS = LogLoss()
