"""From some outcomes to a correction of the scores, as large as the evidence supports.

The outcomes are regressed on three blocks, with the model's score as offset: the features and their
squares, a level, and the score itself. Each may have moved by nothing, a little or a lot, and those
fits are averaged by their evidence. So there is nothing to tune, and with no shift little changes.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from uvdro._held_out.predictions import smooth_chances, to_outputs, to_scores
from uvdro._results.intervals import count_effective
from uvdro._shift.adapt.averaging import FOR_CLASSES, FOR_NUMBERS, posterior_mean
from uvdro._utils.labels import one_hot
from uvdro._utils.typing import FloatArray, IndexArray

_NOISE_PRIOR_ROWS = 4  # what the training noise counts for, against the batch's
_MAX_COEFFICIENTS, _MAX_STEPS, _TOLERANCE = 300, 200, 1e-3


@dataclass(frozen=True, eq=False)
class Correction:
    """It is linear in its parameters, so a later correction just adds to it."""

    n_rows: int  # in training, which says how far to trust a chance near 0
    slope: float
    level: FloatArray  # (n_scores,)
    coef: FloatArray  # (2 * n_features, n_scores)

    @classmethod
    def identity(cls, features: FloatArray, outputs: FloatArray, n_rows: int) -> Self:
        n_scores = to_scores(outputs[:1]).shape[1]
        return cls(n_rows, 1.0, np.zeros(n_scores), np.zeros((2 * features.shape[1], n_scores)))

    def __call__(self, features: FloatArray, outputs: FloatArray) -> FloatArray:
        return to_outputs(self.apply(features, self.read(outputs)), outputs.ndim == 2)

    def read(self, outputs: FloatArray) -> FloatArray:
        return to_scores(smooth_chances(outputs, self.n_rows))

    def apply(self, features: FloatArray, scores: FloatArray) -> FloatArray:
        return self.slope * scores + self.level + _with_squares(features) @ self.coef


class CorrectionProblem:
    """What to add to `start`. A point holds the features' coefficients, the levels and the slope.

    `features` and the uncorrected `outputs` are those of the whole batch, on which the columns are
    centred and scaled. `noise` is the variance of a number about its prediction in training.
    """

    def __init__(
        self, start: Correction, features: FloatArray, outputs: FloatArray, noise: float
    ) -> None:
        self.start, self.noise, self.classifies = start, noise, outputs.ndim == 2
        scores = start.read(outputs)
        self.offsets, features = start.apply(features, scores), _with_squares(features)
        self.score_means, self.score_scale = scores.mean(axis=0), scores.var(axis=0).mean() ** 0.5
        if self.score_scale <= 1e-9 * np.abs(scores).max():  # they vary by rounding alone
            self.score_scale = np.inf
        self.scores = (scores - self.score_means) / self.score_scale

        # Many classes leave fewer components for each. Of hundreds, only the commonest move.
        commonest = np.argsort(-outputs.mean(axis=0)) if scores.shape[1] > 1 else np.arange(1)
        self.moving = commonest[:_MAX_COEFFICIENTS]
        self.centres, n_moving = features.mean(axis=0), len(self.moving)
        self.axes = _unit_axes(features - self.centres, _MAX_COEFFICIENTS // n_moving - 1)
        self.inputs = np.column_stack([(features - self.centres) @ self.axes, np.ones(len(scores))])
        self.sizes = [size for size in (self.axes.shape[1] * n_moving, n_moving, 1) if size]

    def solve(self, rows: IndexArray, y: FloatArray, weights: FloatArray) -> Correction:
        """From the outcomes and weights of some of the batch's `rows`."""
        weights = weights * (count_effective(weights) / weights.sum())
        point = (self._solve_classes if self.classifies else self._solve_numbers)(rows, y, weights)
        start, own, slope = self.start, self._by_score(point), float(point[-1] / self.score_scale)
        coef = self.axes @ own[:-1]
        level = own[-1] - self.centres @ coef - slope * self.score_means
        return Correction(start.n_rows, start.slope + slope, start.level + level, start.coef + coef)

    def _solve_numbers(self, rows: IndexArray, y: FloatArray, weights: FloatArray) -> FloatArray:
        """Exact: the noise's variance has a conjugate prior, and scales those of the blocks."""
        residuals = _winsorize(y - self.offsets[rows, 0], self.noise)
        design = np.hstack([self.inputs[rows], self.scores[rows]])
        total = weights @ residuals**2 + _NOISE_PRIOR_ROWS * self.noise
        if not total:
            return np.zeros(design.shape[1])

        def log_likelihood(explained: FloatArray) -> FloatArray:
            left = np.maximum(1 - explained / total, np.finfo(float).eps)
            return np.asarray(-(weights.sum() + _NOISE_PRIOR_ROWS) / 2 * np.log(left))

        precision, pull = design.T * weights @ design, weights * residuals @ design
        return posterior_mean(precision, pull, self.sizes, FOR_NUMBERS, log_likelihood)

    def _solve_classes(self, rows: IndexArray, y: FloatArray, weights: FloatArray) -> FloatArray:
        """Newton's method, with Laplace's approximation of the evidence at the averaged fit."""
        offsets, inputs, scores = self.offsets[rows], self.inputs[rows], self.scores[rows]

        def move(point: FloatArray) -> FloatArray:
            return np.asarray(inputs @ self._by_score(point) + point[-1] * scores)

        n_scores = offsets.shape[1]
        targets = one_hot(y.astype(np.int64), max(n_scores, 2))[:, -n_scores:]
        point, last, damping = np.zeros(sum(self.sizes)), np.zeros_like(offsets), 1.0
        for _ in range(_MAX_STEPS):
            chances = to_outputs(offsets + move(point), True)[:, -n_scores:]
            errors = weights[:, None] * (targets - chances)
            gradient = np.append(inputs.T @ errors[:, self.moving], np.vdot(errors, scores))
            hessian = self._hessian(inputs, scores, chances, weights)
            pull = hessian @ point + gradient
            step = (
                posterior_mean(hessian, pull, self.sizes, FOR_CLASSES, lambda fit: fit / 2) - point
            )
            moves = move(step)
            size = float(np.sqrt(np.mean(moves**2)))
            if np.vdot(moves, last) < -np.vdot(last, last) / 2:  # it swings between two fits
                damping /= 2
            point, last = point + step * damping / max(size, 1), moves
            if damping * size < _TOLERANCE:
                break
        return point

    def _hessian(
        self, inputs: FloatArray, scores: FloatArray, chances: FloatArray, weights: FloatArray
    ) -> FloatArray:
        """The weighted covariance of each row's columns, over the classes that it may have."""
        by_class = (inputs[:, :, None] * chances[:, None, self.moving]).reshape(len(inputs), -1)
        means = np.column_stack([by_class, np.sum(chances * scores, axis=1)])
        means *= np.sqrt(weights)[:, None]
        hessian, masses = -(means.T @ means), weights[:, None] * chances
        for place, score in enumerate(self.moving):
            own, weighted = slice(place, -1, len(self.moving)), inputs.T * masses[:, score]
            hessian[own, own] += weighted @ inputs
            hessian[own, -1] += weighted @ scores[:, score]
        hessian[-1, :-1] = hessian[:-1, -1]
        hessian[-1, -1] += np.vdot(masses, scores**2)
        return np.asarray(hessian)

    def _by_score(self, point: FloatArray) -> FloatArray:
        """The coefficients of `inputs`, with a column for each score."""
        coef = np.zeros((self.inputs.shape[1], self.offsets.shape[1]))
        coef[:, self.moving] = point[:-1].reshape(len(coef), -1)
        return coef


def _with_squares(features: FloatArray) -> FloatArray:
    """So that an effect may bend, though by less than it may tilt, and not in the far tails."""
    return np.hstack([features, 0.4 * np.minimum(features**2, 9)])


def _unit_axes(centred: FloatArray, limit: int) -> FloatArray:
    """The leading principal axes, scaled so that the components' variances sum to 1."""
    variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
    kept = np.flatnonzero(variances > 1e-12)[::-1][:limit]
    return np.asarray(axes[:, kept] / np.sqrt(variances[kept].sum()))


def _winsorize(residuals: FloatArray, noise: float) -> FloatArray:
    """Pull in what lies eight deviations out, so that a mistyped outcome cannot set the level."""
    middle = np.median(residuals)
    deviation = np.quantile(np.abs(residuals - middle), 0.9, method="lower") / 1.645
    reach = 8 * max(deviation, noise**0.5)
    return np.asarray(np.clip(residuals, middle - reach, middle + reach))
