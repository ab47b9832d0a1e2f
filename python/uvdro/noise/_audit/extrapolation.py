"""Following a gap that was measured at added noise back to none.

Under least squares with one noisy feature, a mean residual at level x of added noise is exactly
a + b / (c + x), where 1 / c is the share of the feature's variance that is noise. A squared error
adds d / (c + x)**2. Fitting c to the curve is ill-conditioned, so it comes from the moments of the
data, and the fit of a, b and d is linear. The term in d, the bend, absorbs what a nonlinear model
changes in c. Several noisy features give a sum of such curves, which one curve can miss by a tenth.
That miss is known exactly for least squares, and is added back as far as the model behaves like it.
Skewed features and heavy penalties need more terms than refits can fix, so the interval reaches
from no bend to several, which is where the truth lay in such simulations.
"""

from dataclasses import dataclass, replace

import numpy as np

from uvdro._utils.typing import BoolArray, FloatArray
from uvdro.noise._audit.refits import LEVELS
from uvdro.noise._theory import least_squares as ls

GRID = np.append(np.arange(-10, 0) / 10, np.arange(9) / 4)  # where curves are read; -1 is first
_MEASURED = np.searchsorted(GRID, LEVELS)
_USUAL_BEND = 0.2  # as a share of the part due to noise
_MOST_LIKENESS = 2  # bounds the correction where least squares is all but flat
_TAIL = (0, 3.5)  # in bends, from the curve that has none
_CLEAR = 3  # standard errors
_LEAST_SEPARATION = 1e-6  # in deviations, so that rounding never decides which direction matters


@dataclass(frozen=True, slots=True, eq=False)
class Extrapolation:
    """Changes from level 0, as (splits, `GRID`, curves). Split 0 is the estimate itself."""

    plain: FloatArray
    bend: FloatArray
    trust: FloatArray  # (curves,): how much of the bend is used, from 0 to 1
    doubt: FloatArray  # (curves,): the standard error at level -1 from leaving out the rest

    @property
    def changes(self) -> FloatArray:
        return self.plain + self.trust * self.bend

    @property
    def truncation(self) -> FloatArray:
        """How far below and above the change at level -1 the terms after the bend may lead."""
        tails = (np.array(_TAIL)[:, None] - self.trust) * self.bend[0, 0]
        return np.array([-tails.min(axis=0), tails.max(axis=0)])


def extrapolate(curves: FloatArray, linear: FloatArray, shares: FloatArray) -> Extrapolation:
    """Fit (splits, `LEVELS`, curves), given the same curves for least squares on all of `GRID`.

    A jumpy model, such as a forest, leaves the bend to chance. So the bend is shrunk by its
    variance over the splits, towards a prior that it is small unless it clearly is not.
    """
    curves, linear = curves - curves[:, :1], linear - linear[:, _MEASURED[:1]]
    overlap, norm = ((c * linear[:, _MEASURED]).sum(axis=1) for c in (curves, linear[:, _MEASURED]))
    likeness = (overlap / np.where(norm, norm, np.inf)).clip(0, _MOST_LIKENESS)
    known = likeness[:, None] * linear
    powers = (GRID / (1 + shares[:, None] * GRID))[..., None] ** np.arange(3)
    rest = curves - known[:, _MEASURED]
    fits = (powers[..., 1:n] @ np.linalg.pinv(powers[:, _MEASURED, :n])[:, 1:] for n in (2, 3))
    plain, bent = (known + fit @ rest for fit in fits)
    bend = bent - plain
    variance = bend[1:, 0].var(axis=0, ddof=1)
    prior = (_USUAL_BEND * plain[0, 0]) ** 2 + np.maximum(bend[0, 0] ** 2 - _CLEAR**2 * variance, 0)
    trust = prior / np.maximum(prior + variance, np.finfo(np.float64).tiny)
    return Extrapolation(plain, bend, trust, (1 - trust) * np.sqrt(prior))


def features_in_play(observed: ls.JointMoments, mean_residuals: FloatArray) -> BoolArray:
    """Flag the features on which least squares best mimics a model's mean residuals by group.

    Columns that only code the group close every gap of least squares, but the model may drop them.
    """

    def miss(kept: BoolArray) -> float:
        fit = ls.solve(observed, use_group=False, kept=kept)
        theirs = ls.evaluate(observed, fit.coef, fit.intercepts).mean_residual
        return float(observed.weights @ (theirs - mean_residuals) ** 2)

    within = np.diagonal(observed.covariance(within=True))[:-1]
    varies = within / observed.scale**2 > ls.RANK_TOLERANCE
    return min(np.ones_like(varies), varies, key=miss)


def least_squares_curves(
    observed: ls.JointMoments, noise: FloatArray, kept: BoolArray
) -> FloatArray:
    """Return the mean residual and squared error of least squares, as (`GRID`, 2, groups)."""
    moments = replace(observed.deconvolve(noise), noise=np.multiply.outer(1 + GRID, noise))
    fit = ls.solve(moments, use_group=False, kept=kept)
    losses = ls.evaluate(moments, fit.coef, fit.intercepts)
    return np.stack([losses.mean_residual, losses.mean_squared_error], axis=1)


def noise_shares_in_play(
    observed: ls.JointMoments, noise: FloatArray, kept: BoolArray
) -> FloatArray:
    """Return the noise's share of variance where it moves the gaps, and then for each feature."""
    joint, pooled = observed.covariance(within=False), observed.pool(noise)
    root = ls.inverse_root(joint[:-1, :-1] * np.outer(kept, kept), observed.scale)
    shares, rotation = np.linalg.eigh(root.T @ pooled @ root)
    shares, directions = shares.clip(0, 0.99), root @ rotation
    between = np.sqrt(observed.weights @ (observed.centred_means()[:, :-1] @ directions) ** 2)
    between = np.maximum(between, _LEAST_SEPARATION)
    effects = np.abs(joint[-1, :-1] @ directions) * between * shares / (1 - shares)
    overall = np.average(shares, weights=effects) if effects.any() else shares[-1]
    return np.append(overall, np.minimum(np.diagonal(pooled) * (root**2).sum(axis=1), 0.99))
