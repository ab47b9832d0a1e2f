"""How much noise the data leave room for."""

import numpy as np

from uvdro._utils.messages import Argument, InputError, InputWarning, warn
from uvdro._utils.typing import FloatArray
from uvdro._utils.wording import listing
from uvdro.noise._estimation.noisy_sample import NoisySample
from uvdro.noise._theory import least_squares as ls

_SURELY_NEGATIVE = 3  # standard errors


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


def check_noise(sample: NoisySample, limit: float | None) -> None:
    """Refuse noise that exceeds the features' variance, or what the outcome leaves of it."""
    observed, noise = sample.estimate()
    shares, directions = noise_shares(observed, noise)
    if sample.source and not sample.noisy.any():
        sample.notes.append("The stated noise leaves every feature exact.")
    if limit is not None and shares[-1] > limit:
        clipped = "The noise was clipped from a share of {share:.3g} to {limit:g}, which now sets "
        caution = InputWarning(clipped + "the gaps at zero noise.", share=shares[-1], limit=limit)
        sample.notes.append(str(caution))
        warn(caution)
        return
    if shares[-1] >= 1 - 1e-9:
        loadings = np.abs(directions[:, -1]) * observed.scale * sample.noisy
        culprits = listing(sample.names[j] for j in np.flatnonzero(loadings > 0.3 * loadings.max()))
        finding = f"it is {shares[-1]:.3g} times the within-group variance along {culprits}"
    elif shares[-1] > 0 and (error := _exact_error(observed, noise)) < 0:
        errors = np.abs(_exact_error(*sample.resample(100, np.random.default_rng(0))) - error)
        if error > -_SURELY_NEGATIVE * np.quantile(errors, 0.68) and shares[-1] < 0.9:
            return
        finding = "the features predict the outcome better than such noisy ones could"
    else:
        return
    raise InputError(
        "The noise from {source} is larger than the data allow: {finding}. The largest admissible "
        "scale is {scale:.3g}: multiply {scaled} by less than that.",
        source=Argument(str(sample.source)),
        finding=finding,
        scale=_largest_scale(observed, noise, 1 - 1e-9),
        scaled="1 - reliability" if sample.source == "reliability" else "the noise covariance",
    )


def _exact_error(observed: ls.JointMoments, noise: FloatArray) -> FloatArray:
    """The variance of y that exact features would leave, within groups."""
    exact = observed.deconvolve(noise).without_noise()
    joint = exact.covariance(within=True)
    return joint[..., -1, -1] - (joint[..., -1, :-1] * ls.solve(exact, use_group=True).coef).sum(-1)


def _largest_scale(observed: ls.JointMoments, noise: FloatArray, largest_share: float) -> float:
    """Past this multiple of the noise, exact features would explain more than all of y."""
    (shares, directions), within = noise_shares(observed, noise), observed.covariance(within=True)
    explained = (within[-1, :-1] @ directions) ** 2
    amounts = np.linspace(0, largest_share / shares[-1], 1001)
    possible = (explained / (1 - np.outer(amounts, shares))).sum(axis=1) <= within[-1, -1]
    return float(amounts[possible].max(initial=0))


def assumed_noise(sample: NoisySample, largest_share: float) -> tuple[FloatArray, float]:
    """Return the noise if every feature had a reliability of 0, and how much of it is possible."""
    observed = sample.observed
    unit = np.broadcast_to(np.diag(observed.scale**2 * sample.continuous), observed.noise.shape)
    return unit, _largest_scale(observed, unit, largest_share)
