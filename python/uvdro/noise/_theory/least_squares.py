"""Least squares on infinite data, and its losses by group, from two moments.

The theory, the audit and the experiments all reduce to this module. It works on the joint moments
of the true features z and the outcome y, so y need not be linear in z. Every array may carry
leading batch axes (resamples, noise levels), which are written `...` below.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import erf

from uvdro._utils.messages import InputError, listing
from uvdro._utils.typing import BoolArray, FloatArray, IndexArray
from uvdro._utils.validation import check_flag

RANK_TOLERANCE = 1e-12  # on the eigenvalues of a covariance of standardised columns


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class JointMoments:
    """Moments by group of (z, y), with y last, and of the noise on z."""

    weights: FloatArray  # (groups,)
    means: FloatArray  # (..., groups, features + 1)
    covariances: FloatArray  # (..., groups, features + 1, features + 1)
    noise: FloatArray  # (..., groups, features, features)
    scale: FloatArray  # (features,): the units in which rank is judged

    @classmethod
    def exact(cls, weights: FloatArray, means: FloatArray, covariances: FloatArray) -> Self:
        """With no noise, and in the features' own units."""
        noise, scale = np.zeros_like(covariances[:, 1:, 1:]), np.ones(means.shape[1] - 1)
        return cls(weights=weights, means=means, covariances=covariances, noise=noise, scale=scale)

    def pool(self, matrices: FloatArray) -> FloatArray:
        """Average one matrix a group by the groups' shares."""
        *batch, _, width, _ = matrices.shape
        return (self.weights @ matrices.reshape(*batch, -1, width**2)).reshape(*batch, width, width)

    def centred_means(self) -> FloatArray:
        # Going through the first group makes equal means cancel exactly.
        offsets = self.means - self.means[..., :1, :]
        return offsets - (self.weights @ offsets)[..., None, :]

    def covariance(self, *, within: bool) -> FloatArray:
        """Return the pooled within-group or the total covariance of (z, y)."""
        pooled = self.pool(self.covariances)
        if within:
            return pooled
        centred = self.centred_means()
        return pooled + (centred.mT * self.weights) @ centred

    def mean_gap(self, pair: tuple[int, int]) -> FloatArray:
        """Return the second group's mean of z less the first's."""
        return self.means[..., pair[1], :-1] - self.means[..., pair[0], :-1]

    def without_noise(self) -> Self:
        return replace(self, noise=np.zeros_like(self.noise))

    def deconvolve(self, noise: FloatArray) -> Self:
        """Read these moments as those of z + noise, and split them into the two parts."""
        padding = [(0, 0)] * (noise.ndim - 2) + [(0, 1), (0, 1)]
        return replace(self, covariances=self.covariances - np.pad(noise, padding), noise=noise)

    def mix(self, other: Self, share: float) -> Self:
        """Return the moments of `share` of this population and the rest of `other`."""
        step = self.means - other.means
        spread = (1 - share) * step[..., :, None] * step[..., None, :]
        covariances = share * (self.covariances + spread) + (1 - share) * other.covariances
        return replace(self, means=other.means + share * step, covariances=covariances)


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class LinearPredictor:
    """The predictor ``coef @ x + intercepts[group]``."""

    coef: FloatArray
    intercepts: FloatArray
    gram: FloatArray = field(repr=False)  # covariance of x, within groups if the group is used
    inverse: FloatArray = field(repr=False)  # its pseudo-inverse; 0 for omitted features
    kept: BoolArray = field(repr=False)


class Losses(NamedTuple):
    """What a linear predictor loses in each group; every array is (..., groups)."""

    intercepts: FloatArray
    mean_residual: FloatArray
    clean_variance: FloatArray  # of y - coef @ z
    noise_variance: FloatArray  # of coef @ noise

    @property
    def mean_squared_error(self) -> FloatArray:
        return self.mean_residual**2 + self.clean_variance + self.noise_variance


def inverse_root(matrix: FloatArray, scale: FloatArray) -> FloatArray:
    """Return R with R @ R.T the pseudo-inverse of a covariance, taken on standardised columns."""
    values, vectors = np.linalg.eigh(matrix / np.outer(scale, scale))
    roots = np.where(values > RANK_TOLERANCE, values, np.inf) ** -0.5
    root: FloatArray = vectors * roots[..., None, :] / scale[:, None]
    return root


def covariance_root(covariance: FloatArray) -> FloatArray:
    """Return R with R.T @ R equal to a covariance, which may be singular or badly scaled."""
    deviations = np.sqrt(np.diagonal(covariance))
    units = np.where(deviations > 0, deviations, 1.0)
    values, vectors = np.linalg.eigh(covariance / np.outer(units, units))
    values[values < RANK_TOLERANCE] = 0
    root: FloatArray = (vectors * np.sqrt(values)) @ vectors.T * deviations
    return root


def matvec(matrix: FloatArray, vector: FloatArray) -> FloatArray:  # NumPy's own needs 2.2
    return (matrix @ vector[..., None])[..., 0]


def solve(
    moments: JointMoments, *, use_group: bool, kept: BoolArray | None = None
) -> LinearPredictor:
    """Fit y on the noisy features, leaving out those that are not `kept`."""
    joint = moments.covariance(within=use_group)
    gram = joint[..., :-1, :-1] + moments.pool(moments.noise)
    kept = np.full(len(moments.scale), True) if kept is None else kept
    mask = np.outer(kept, kept)
    root = inverse_root(gram * mask, moments.scale)
    inverse = root @ root.mT * mask
    coef = matvec(inverse, joint[..., :-1, -1])
    intercepts = moments.means[..., -1] - matvec(moments.means[..., :-1], coef)
    if not use_group:
        intercepts = (intercepts @ moments.weights)[..., None] * np.ones_like(moments.weights)
    return LinearPredictor(coef=coef, intercepts=intercepts, gram=gram, inverse=inverse, kept=kept)


def group_proxies(moments: JointMoments, solution: LinearPredictor) -> BoolArray:
    """Flag the features in any combination that varies between groups but not within them.

    Such a combination duplicates the group, so a fit with the group cannot tell the two apart.
    """
    between = moments.centred_means()[..., :-1].mT
    unexplained = between - solution.gram @ (solution.inverse @ between)
    flagged: BoolArray = solution.kept & (np.abs(unexplained).max(axis=-1) > 1e-4 * moments.scale)
    return flagged


def solve_identified(
    moments: JointMoments, use_group: bool, kept: BoolArray | None = None, names: Sequence[str] = ()
) -> LinearPredictor:
    """Fit, but refuse to give the group a coefficient if features duplicate it."""
    check_flag(use_group, "use_group")
    solution = solve(moments, use_group=use_group, kept=kept)
    if flagged := np.flatnonzero(use_group & group_proxies(moments, solution)).tolist():
        raise InputError(
            f"The features {listing([names[j] if names else j for j in flagged])} determine the "
            "group exactly, so the group coefficient is not identified. Leave out the columns "
            "that encode the group, or a finer division of it."
        )
    return solution


def evaluate(moments: JointMoments, coef: FloatArray, intercepts: FloatArray) -> Losses:
    """Score any linear predictor on a population, not only the one it was fitted to."""
    contrast = np.concatenate([-coef, np.ones_like(coef, shape=(*coef.shape[:-1], 1))], axis=-1)
    variances = _quadratic(moments.covariances, contrast), _quadratic(moments.noise, coef)
    return Losses(intercepts, matvec(moments.means, contrast) - intercepts, *variances)


def _quadratic(matrices: FloatArray, vector: FloatArray) -> FloatArray:
    outer = vector[..., :, None] * vector[..., None, :]
    return matvec(matrices.reshape(*matrices.shape[:-2], -1), outer.reshape(*vector.shape[:-1], -1))


def pair_gaps(values: FloatArray, pairs: IndexArray) -> FloatArray:
    """Return second minus first for each pair, from one value a group."""
    return values[..., pairs[:, 1]] - values[..., pairs[:, 0]]


def squared_cld(
    losses: Losses, weights: FloatArray, pairs: IndexArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return each pair's squared-loss CLD for Gaussian z, and its lower and upper bound for any z.

    Switching a person from the first group to the second changes their expected loss by
    N - 2c (y - coef @ z - midpoint), where c is the gap in intercepts, the midpoint their
    average and N the gap in the variance of coef @ noise.
    """
    c = pair_gaps(losses.intercepts, pairs)
    noise_gap = pair_gaps(losses.noise_variance, pairs)
    if not c.any():
        size = np.abs(noise_gap)
        return size, size, size
    midpoint = losses.intercepts[..., pairs].mean(axis=-1)
    centres = losses.mean_residual + losses.intercepts
    deviations = np.sqrt(np.maximum(losses.clean_variance, 0))
    gaussian, lower, upper = np.zeros((3, *c.shape))
    for group, weight in enumerate(weights):
        mean = noise_gap - 2 * c * (centres[..., group, None] - midpoint)
        deviation = 2 * np.abs(c) * deviations[..., group, None]
        gaussian = gaussian + weight * folded_normal_mean(mean, deviation)
        lower = lower + weight * np.abs(mean)
        upper = upper + weight * np.sqrt(mean**2 + deviation**2)
    return gaussian, lower, upper


def folded_normal_mean(mean: FloatArray, deviation: FloatArray) -> FloatArray:
    can_change_sign = np.abs(mean) < 40 * deviation
    ratio = np.where(can_change_sign, mean, 0) / np.where(can_change_sign, deviation, 1)
    folded = deviation * np.sqrt(2 / np.pi) * np.exp(-(ratio**2) / 2) + mean * erf(ratio / 2**0.5)
    return np.where(can_change_sign, folded, np.abs(mean))


def attribute(
    moments: JointMoments,
    solution: LinearPredictor,
    beta: FloatArray,
    *,
    use_group: bool,
    gap: FloatArray,
) -> tuple[FloatArray, FloatArray]:
    """Split (beta - coef) @ gap over the features: by noise source, and by mean gap."""
    signal = moments.covariance(within=use_group)[..., :-1, :-1]
    h = matvec(solution.inverse, gap)
    noise = moments.pool(moments.noise)
    # The two forms agree for a kept feature, where the first is exactly 0 without noise.
    missed = np.where(solution.kept, matvec(noise, h), gap - matvec(signal, h))
    return beta * missed, (beta - solution.coef) * gap


def change_if_better(
    moments: JointMoments, solution: LinearPredictor, gap: FloatArray, removed: float
) -> FloatArray:
    """Return the change in -coef @ gap if each feature in turn lost this share of its noise.

    Scaling a row and a column of the noise is a rank-two update of the Gram matrix, so Woodbury's
    identity gives every feature's answer from the inverse at hand.
    """
    noise = moments.pool(moments.noise)
    inverse, b = solution.inverse, solution.coef
    h = matvec(inverse, gap)
    product = inverse @ noise
    blocks = -inverse, np.eye(b.shape[-1]) / removed - product, noise / removed - noise @ product
    top, side, bottom = (np.diagonal(block, axis1=-2, axis2=-1) for block in blocks)
    noise_b, noise_h = matvec(noise, b), matvec(noise, h)
    form = bottom * h * b - side * (h * noise_b + noise_h * b) + top * noise_h * noise_b
    change: FloatArray = form / (side**2 - top * bottom)
    return change
