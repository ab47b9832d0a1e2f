"""Gaps as observed and as they would be without noise, for a batch of estimated moments."""

from dataclasses import dataclass

import numpy as np
from scipy.special import erf

from uvdro._utils.typing import BoolArray, FloatArray, IndexArray
from uvdro.noise._theory import least_squares as ls

MEASURES = ("residual_gap", "squared_gap", "group_coefficient", "cld_squared")
_TILE_VALUES = 2**16
_NODES = 64


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Decomposition:
    """One model's losses by group. Gaps are made on demand, as there are far more of those."""

    losses: FloatArray  # (..., 2, 4, groups): the fields of Losses, observed and at zero noise
    determined: BoolArray  # (..., 2): whether a member of the batch has those two
    features: FloatArray  # (..., 3, features): by noise source, by mean gap, change if exact
    error_at_zero_noise: FloatArray  # (...): the mean squared error over all groups

    def gaps(self, name: str, weights: FloatArray, pairs: IndexArray, *, clean: bool) -> FloatArray:
        """Return a measure for each member of the batch and each pair; NaN if undetermined."""
        losses = self.losses[:, int(clean)]
        gaps = np.empty((len(losses), len(pairs)))
        step = 1 + _TILE_VALUES // len(pairs)
        for start in range(0, len(losses), step):
            tile = ls.Losses(*losses[start : start + step].swapaxes(0, 1))
            gaps[start : start + step] = measure(name, tile, weights, pairs)
        gaps[~self.determined[:, int(clean)]] = np.nan
        return gaps


def decompose(
    moments: ls.JointMoments, admissible: BoolArray, *, use_group: bool, pair: tuple[int, int]
) -> Decomposition:
    """Fit one model with and without the noise, and attribute the difference for `pair`."""
    clean = moments.without_noise()
    fit = ls.solve(moments, use_group=use_group)
    ideal = ls.solve(clean, use_group=use_group) if moments.noise.any() else fit
    both = (
        ls.evaluate(moments, fit.coef, fit.intercepts),
        ls.evaluate(clean, ideal.coef, ideal.intercepts),
    )
    gap = moments.mean_gap(pair)
    features = (
        *ls.attribute(moments, fit, ideal.coef, use_group=use_group, gap=gap),
        ls.change_if_exact(moments, fit, gap),
    )
    identified = np.asarray(~(use_group & ls.group_proxies(moments, fit)).any(axis=-1))
    corrected = identified & admissible
    return Decomposition(
        losses=np.stack([np.stack(losses, axis=-2) for losses in both], axis=-3),
        determined=np.stack([identified, corrected], axis=-1),
        features=np.where(corrected[..., None, None], np.stack(features, axis=-2), np.nan),
        error_at_zero_noise=both[1].mean_squared_error @ moments.weights,
    )


def measure(name: str, losses: ls.Losses, weights: FloatArray, pairs: IndexArray) -> FloatArray:
    """Return one of `MEASURES` for each pair.

    The squared CLD carries the sign of the gap that causes it, so that its resamples can fall
    on both sides of 0.
    """
    if name != "cld_squared":
        by_group = (losses.mean_residual, losses.mean_squared_error, losses.intercepts)
        return ls.pair_gaps(by_group[MEASURES.index(name)], pairs)
    c, noise_gap = (ls.pair_gaps(v, pairs) for v in (losses.intercepts, losses.noise_variance))
    if c.ndim == 1 or len(pairs) <= 3 * _NODES or not c.any():
        size = ls.squared_cld(losses, weights, pairs)[0]
    else:
        # The CLD is 2|c| times the mean distance of y - coef @ z from one point for each pair.
        points = losses.intercepts[:, pairs].mean(axis=-1) + noise_gap / (
            2 * np.where(c, c, np.inf)
        )
        size = np.where(c, 2 * np.abs(c) * _mean_distances(losses, weights, points), noise_gap)
    return np.copysign(size, np.where(c, c, noise_gap))


def _mean_distances(losses: ls.Losses, weights: FloatArray, points: FloatArray) -> FloatArray:
    """Return E|point - r| for the mixture of the groups' Gaussian r, in each resample.

    Summing over groups for every pair costs the cube of their number. The sum is one smooth curve,
    so it is tabulated with its slope and interpolated, to within 1e-4 standard deviations. A group
    that is too narrow for the table is added exactly.
    """
    centres = losses.mean_residual + losses.intercepts
    deviations = np.sqrt(np.maximum(losses.clean_variance, 0))
    tails = (centres - 5 * deviations).min(axis=1), (centres + 5 * deviations).max(axis=1)
    inside = points.clip(tails[0][:, None], tails[1][:, None])  # beyond them the curve is straight
    start = inside.min(axis=1, keepdims=True)
    step = np.maximum(np.ptp(inside, axis=1, keepdims=True) / (_NODES - 1), 1e-300)
    smooth = deviations > 2 * step
    shares, units = weights * smooth, np.where(smooth, deviations, np.inf)
    z = ((start + step * np.arange(_NODES))[..., None] - centres[:, None]) / units[:, None]
    signs = erf(z / np.sqrt(2))
    values = ls.matvec(np.sqrt(2 / np.pi) * np.exp(-(z**2) / 2) + z * signs, shares * deviations)
    slopes = ls.matvec(signs, shares) * step

    place = (inside - start) / step
    node = np.minimum(place.astype(np.int64), _NODES - 2)
    t = place - node
    v0, v1, s0, s1 = (np.take_along_axis(a, node + k, 1) for a in (values, slopes) for k in (0, 1))
    rise = v1 - v0
    found: FloatArray = v0 + t * (rise + (1 - t) * ((1 - t) * (s0 - rise) - t * (s1 - rise)))
    found += np.abs(points - inside) * shares.sum(axis=1, keepdims=True)
    for row, group in np.argwhere(~smooth):
        offsets = points[row] - centres[row, group]
        found[row] += weights[group] * ls.folded_normal_mean(offsets, deviations[row, group])
    return found
