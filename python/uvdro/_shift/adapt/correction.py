"""From some outcomes to a correction of the scores, as large as the evidence supports.

The outcomes are regressed on four blocks, with the model's score as offset: the features, a level,
the change in the score towards each group, and the score. Each block may have moved by nothing, a
little or a lot, and all those fits are averaged by their evidence. So there is nothing to tune,
and without a shift the model stays much as it was.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from uvdro._held_out.predictions import smooth_chances
from uvdro._shift.adapt.averaging import PriorBlock, posterior_mean
from uvdro._shift.adapt.drift import count_effective
from uvdro._shift.mixture import Parts, to_outputs, to_scores
from uvdro._utils.labels import one_hot
from uvdro._utils.typing import FloatArray, IndexArray

# How far a block may move the score: a variance, in units of the noise or of log odds.
_MOVES = np.array([1e-4, 0.03, 0.5])
_LEVEL_MOVES = np.array([1e-4, 0.03, 0.5, 8.0])
_NOISE_PRIOR_ROWS = 4  # what the training noise counts for, against the batch's
_MAX_COEFFICIENTS, _MAX_GROUPS = 300, 8
_MAX_STEPS, _TOLERANCE = 100, 1e-3


@dataclass(frozen=True, eq=False)
class Correction:
    """What is added to the scores. It is linear in its arrays, so corrections add up."""

    n_rows: int  # in training, which says how far to trust a chance near 0
    level: FloatArray  # (n_scores,)
    coef: FloatArray  # (n_features, n_scores)
    slope: float
    towards: FloatArray  # (n_subpopulations,)

    @classmethod
    def none(cls, parts: Parts, n_rows: int) -> Self:
        coef = np.zeros((parts.features.shape[1], to_scores(parts.plain[:1]).shape[1]))
        return cls(n_rows, np.zeros(coef.shape[1]), coef, 0.0, np.zeros(len(parts.shares)))

    def __call__(self, parts: Parts, outputs: FloatArray) -> FloatArray:
        return to_outputs(self.scores(parts, outputs), outputs.ndim == 2)

    def scores(self, parts: Parts, outputs: FloatArray) -> FloatArray:
        scores = (1 + self.slope) * self.read(outputs) + self.level + parts.features @ self.coef
        for group in np.flatnonzero(self.towards):
            scores += self.towards[group] * self.direction(parts, group)
        return scores

    def read(self, outputs: FloatArray) -> FloatArray:
        return to_scores(smooth_chances(outputs, self.n_rows))

    def direction(self, parts: Parts, group: int) -> FloatArray:
        """How the scores change as the training mix moves halfway to one subpopulation."""
        halfway = (parts.shares + (np.arange(len(parts.shares)) == group)) / 2
        return self.read(parts.at(halfway)) - self.read(parts.plain)


@dataclass(frozen=True, eq=False)
class CorrectionProblem:
    """Its columns are centred and scaled on the whole batch, which takes no outcomes."""

    start: Correction
    classifies: bool
    noise: float  # the variance of a number about its prediction, in training
    offsets: FloatArray  # (n_rows, n_scores)
    own: FloatArray  # (n_rows, n_axes + 1): the features and a constant, for each of `moving`
    shared: FloatArray  # (n_rows, n_scores, n_groups + 1): with one coefficient for all scores
    moving: IndexArray  # the scores, which are all of them unless there are hundreds
    groups: IndexArray
    axes: FloatArray
    feature_means: FloatArray
    shared_means: FloatArray
    shared_scales: FloatArray

    @classmethod
    def pose(
        cls, start: Correction, parts: Parts, mix: FloatArray, rows: IndexArray, noise: float
    ) -> Self:
        """`rows` are those of the batch that have an outcome."""
        outputs = parts.at(mix)
        offsets = start.scores(parts, outputs)
        groups = np.argsort(-mix, kind="stable")[: _MAX_GROUPS if len(mix) > 1 else 0]
        shared = np.stack([*(start.direction(parts, g) for g in groups), start.read(outputs)], -1)
        means = shared.mean(axis=0)
        scales = np.sqrt(shared.var(axis=0).mean(axis=0))
        scales[scales <= 1e-9 * np.abs(offsets).max()] = np.inf  # it varies by rounding alone
        scales[:-1] *= np.sqrt(len(groups))

        commonest = np.argsort(-outputs.mean(axis=0)) if offsets.shape[1] > 1 else np.arange(1)
        moving = commonest[:_MAX_COEFFICIENTS]
        centres = parts.features.mean(axis=0)
        axes = _unit_axes(parts.features - centres, _MAX_COEFFICIENTS // len(moving) - 1)
        own = np.column_stack([(parts.features[rows] - centres) @ axes, np.ones(len(rows))])
        columns = offsets[rows], own, (shared[rows] - means) / scales
        return cls(
            start, outputs.ndim == 2, noise, *columns, moving, groups, axes, centres, means, scales
        )

    def solve(self, y: FloatArray, weights: FloatArray, rows: IndexArray) -> FloatArray:
        """The coefficients, from some rows. `y` and `weights` are for all."""
        y, weights = y[rows], weights[rows]
        weights = weights * (count_effective(weights) / weights.sum())
        solve = self._solve_classes if self.classifies else self._solve_numbers
        return solve(y, weights, rows)

    def outputs(self, point: FloatArray, rows: IndexArray) -> FloatArray:
        return to_outputs(self.offsets[rows] + self._moves(point, rows), self.classifies)

    def correction(self, point: FloatArray) -> Correction:
        own, shared = self._split(point)
        start, shared, coef = self.start, shared / self.shared_scales, self.axes @ own[:-1]
        level = own[-1] - self.feature_means @ coef - self.shared_means @ shared
        towards = np.bincount(self.groups, shared[:-1], len(start.towards))
        slope = start.slope + float(shared[-1])
        return Correction(
            start.n_rows, start.level + level, start.coef + coef, slope, start.towards + towards
        )

    def _solve_numbers(self, y: FloatArray, weights: FloatArray, rows: IndexArray) -> FloatArray:
        """Exact: the noise's variance has a conjugate prior, and scales those of the blocks."""
        residuals = _winsorize(y - self.offsets[rows, 0], self.noise)
        design = np.hstack([self.own[rows], self.shared[rows, 0]])
        total = weights @ residuals**2 + _NOISE_PRIOR_ROWS * self.noise
        if not total:
            return np.zeros(design.shape[1])

        def log_likelihood(explained: FloatArray) -> FloatArray:
            left = np.maximum(1 - explained / total, np.finfo(float).eps)
            return np.asarray(-(weights.sum() + _NOISE_PRIOR_ROWS) / 2 * np.log(left))

        weighted = design.T * weights
        return posterior_mean(weighted @ design, weighted @ residuals, self._blocks, log_likelihood)

    def _solve_classes(self, y: FloatArray, weights: FloatArray, rows: IndexArray) -> FloatArray:
        """Newton's method, with Laplace's approximation of the evidence at the averaged fit."""
        n_scores, own, shared = self.offsets.shape[1], self.own[rows], self.shared[rows]
        targets = one_hot(y.astype(np.int64), max(n_scores, 2))[:, -n_scores:]
        point, last, damping = np.zeros(sum(block.size for block in self._blocks)), 0.0, 1.0
        for _ in range(_MAX_STEPS):
            chances = self.outputs(point, rows)[:, -n_scores:]
            errors = weights[:, None] * (targets - chances)
            gradient = np.append(own.T @ errors[:, self.moving], np.tensordot(errors, shared, 2))
            hessian = self._hessian(own, shared, chances, weights)
            pull = hessian @ point + gradient
            step = posterior_mean(hessian, pull, self._blocks, lambda squares: squares / 2) - point
            moves = self._moves(step, rows)
            size = float(np.sqrt(np.mean(moves**2)))
            if damping * size < _TOLERANCE:
                break
            damping /= 2 if np.sum(moves * last) < -np.sum(moves**2) / 2 else 1  # it swings back
            point, last = point + step * damping / max(size, 1), moves
        return point + damping * step / max(size, 1)

    def _hessian(
        self, own: FloatArray, shared: FloatArray, chances: FloatArray, weights: FloatArray
    ) -> FloatArray:
        """The weighted covariance of each row's columns, over the classes that it may have."""
        n_moving, n_own = len(self.moving), own.shape[1] * len(self.moving)
        by_class = (own[:, :, None] * chances[:, None, self.moving]).reshape(len(own), n_own)
        means = np.hstack([by_class, np.einsum("ik,iks->is", chances, shared)])
        hessian = -(means.T * weights) @ means
        masses = weights[:, None] * chances
        for place, score in enumerate(self.moving):
            own_places, weighted = slice(place, n_own, n_moving), own.T * masses[:, score]
            hessian[own_places, own_places] += weighted @ own
            hessian[own_places, n_own:] += weighted @ shared[:, score]
        hessian[n_own:, :n_own] = hessian[:n_own, n_own:].T
        hessian[n_own:, n_own:] += np.tensordot(masses[..., None] * shared, shared, [(0, 1)] * 2)
        return np.asarray(hessian)

    @property
    def _blocks(self) -> list[PriorBlock]:
        blocks = [
            PriorBlock(self.axes.shape[1] * len(self.moving), _MOVES),
            PriorBlock(len(self.moving), _LEVEL_MOVES),
            PriorBlock(len(self.groups), _MOVES),
            PriorBlock(1, _MOVES),
        ]
        return [block for block in blocks if block.size]

    def _split(self, point: FloatArray) -> tuple[FloatArray, FloatArray]:
        n_shared, own = self.shared.shape[2], np.zeros((self.own.shape[1], self.offsets.shape[1]))
        own[:, self.moving] = point[:-n_shared].reshape(len(own), -1)
        return own, point[-n_shared:]

    def _moves(self, point: FloatArray, rows: IndexArray) -> FloatArray:
        own, shared = self._split(point)
        return self.own[rows] @ own + self.shared[rows] @ shared


def _unit_axes(centred: FloatArray, limit: int) -> FloatArray:
    """The leading principal axes, scaled so that the components' variances sum to 1."""
    variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
    kept = np.flatnonzero(variances > 1e-12)[::-1][:limit]
    return np.asarray(axes[:, kept] / np.sqrt(variances[kept].sum()))


def _winsorize(residuals: FloatArray, noise: float) -> FloatArray:
    """Pull in what lies eight deviations out, so that a mistyped outcome cannot set the level."""
    middle = np.median(residuals)
    deviation = max(
        np.quantile(np.abs(residuals - middle), 0.9, method="lower") / 1.645, noise**0.5
    )
    return np.asarray(np.clip(residuals, middle - 8 * deviation, middle + 8 * deviation))
