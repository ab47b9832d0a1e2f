"""Gaps as observed and as they would be without noise, for a batch of estimated moments."""

from dataclasses import dataclass

import numpy as np

from uvdro._utils.typing import BoolArray, FloatArray, IndexArray
from uvdro.noise._theory import least_squares as ls

MEASURES = ("residual_gap", "squared_gap", "group_coefficient", "cld_squared")


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Decomposition:
    """One model's gaps. They are NaN where a member of the batch does not determine them."""

    observed: FloatArray  # (..., measures, pairs)
    at_zero_noise: FloatArray  # (..., measures, pairs)
    features: FloatArray  # (..., 3, features): by noise source, by mean gap, change if exact
    error_at_zero_noise: FloatArray  # (...): the mean squared error over all groups


def noise_shares(observed: ls.JointMoments, noise: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the share of within-group variance that is noise along each principal direction.

    The shares ascend, and the directions (columns) have unit within-group variance. True features
    with these moments exist only if the largest share is below 1.
    """
    root = ls.inverse_root(observed.covariance(within=True)[..., :-1, :-1], observed.scale)
    shares, rotation = np.linalg.eigh(root.mT @ observed.pool(noise) @ root)
    return shares, root @ rotation


def clip_noise(observed: ls.JointMoments, noise: FloatArray, limit: float) -> FloatArray:
    """Shrink the noise along the directions where its share exceeds `limit`."""
    shares, directions = noise_shares(observed, noise)
    cut = 1 - np.sqrt(limit / np.maximum(shares, limit))
    within = observed.covariance(within=True)[..., :-1, :-1]
    shrink = np.eye(noise.shape[-1]) - within @ (directions * cut[..., None, :]) @ directions.mT
    clipped: FloatArray = shrink[..., None, :, :] @ noise @ shrink.mT[..., None, :, :]
    return clipped


def measure(losses: ls.Losses, weights: FloatArray, pairs: IndexArray) -> FloatArray:
    """Return `MEASURES` for each pair.

    The squared CLD carries the sign of the gap that causes it, so that its resamples can fall
    on both sides of 0.
    """
    coefficient = ls.pair_gaps(losses.intercepts, pairs)
    cause = np.where(coefficient == 0, ls.pair_gaps(losses.noise_variance, pairs), coefficient)
    values = (
        ls.pair_gaps(losses.mean_residual, pairs),
        ls.pair_gaps(losses.mean_squared_error, pairs),
        coefficient,
        np.copysign(ls.squared_cld(losses, weights, pairs)[0], cause),
    )
    return np.stack(np.broadcast_arrays(*values), axis=-2)


def decompose(
    moments: ls.JointMoments,
    admissible: BoolArray,
    *,
    use_group: bool,
    pairs: IndexArray,
    pair: tuple[int, int],
) -> Decomposition:
    """Fit one model with and without the noise, and attribute the difference for `pair`."""
    clean = moments.without_noise()
    fit = ls.solve(moments, use_group=use_group)
    noisy = moments.noise.any()
    ideal = ls.solve(clean, use_group=use_group) if noisy else fit
    ideal_losses = ls.evaluate(clean, ideal.coef, ideal.intercepts)
    gap = moments.mean_gap(pair)
    features = (
        *ls.attribute(moments, fit, ideal.coef, use_group=use_group, gap=gap),
        ls.change_if_exact(moments, fit, gap),
    )
    identified = np.asarray(~(use_group & ls.group_proxies(moments, fit)).any(axis=-1))
    fitted = identified[..., None, None]
    corrected = (identified & admissible)[..., None, None]
    observed = measure(ls.evaluate(moments, fit.coef, fit.intercepts), moments.weights, pairs)
    at_zero_noise = measure(ideal_losses, moments.weights, pairs) if noisy else observed
    return Decomposition(
        observed=np.where(fitted, observed, np.nan),
        at_zero_noise=np.where(corrected, at_zero_noise, np.nan),
        features=np.where(corrected, np.stack(features, axis=-2), np.nan),
        error_at_zero_noise=ideal_losses.mean_squared_error @ moments.weights,
    )
