"""How much noise the data leave room for."""

import numpy as np

from uvdro._utils.messages import Argument, InputError, InputWarning, Message
from uvdro._utils.typing import FloatArray
from uvdro.noise._estimation.noisy_sample import NoisySample
from uvdro.noise._inputs import listed
from uvdro.noise._theory import least_squares as ls

UNSTABLE_SHARE = 0.9  # past this share of noise, the correction amplifies errors tenfold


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


def check_noise(
    sample: NoisySample, limit: float | None, *, subject: str = "gaps at zero noise"
) -> list[InputWarning]:
    """Refuse noise that the data contradict, and return cautions on noise that comes close."""
    source, (shares, directions) = sample.source, noise_shares(*sample.estimate())
    share = float(shares[-1])
    if limit is not None and share > limit:
        return [
            InputWarning(
                "The noise was clipped from a share of {share:.3g} to {limit:g}, which now sets "
                "the gaps at zero noise.",
                share=share,
                limit=limit,
            )
        ]
    if source and not sample.noisy.any():
        sample.notes.append(f"{source} leaves every feature exact, so nothing is due to noise.")
    if share < UNSTABLE_SHARE:
        return []
    loadings = np.abs(directions[:, -1]) * sample.observed.scale * sample.noisy
    culprits = listed([sample.names[j] for j in np.flatnonzero(loadings > 0.3 * loadings.max())])
    finding = f"it is {share:.3g} times the within-group variance along {culprits}"
    if share < 1 - 1e-9:
        return [
            InputWarning(
                "The noise is near the most that the data allow: {finding}. The {subject} "
                "are very sensitive to it.",
                subject=subject,
                finding=finding,
            )
        ]
    raise InputError(
        "The noise from {source} is larger than the data allow: {finding}. The largest admissible "
        "scale is {scale:.4g}: multiply {scaled} by less than that{clip}.",
        clip=Message(", or clip the noise with {arg.max_noise_share}")
        if len(sample.groups.labels) > 1
        else "",
        source=Argument(str(source)),
        finding=finding,
        scale=1 / share,
        scaled="1 - reliability" if source == "reliability" else "the noise covariance",
    )


def assumed_noise(sample: NoisySample, largest_share: float) -> tuple[FloatArray, float]:
    """Return the noise if every feature had a reliability of 0, and how much of it is possible."""
    observed = sample.observed
    unit = np.broadcast_to(np.diag(observed.scale**2 * sample.continuous), observed.noise.shape)
    shares, directions = noise_shares(observed, unit)
    within = observed.covariance(within=True)
    explained = (within[-1, :-1] @ directions) ** 2
    # Past some amount of noise, exact features would explain more than all the variance of y.
    amounts = np.linspace(0, largest_share / shares[-1], 1001)
    possible = (explained / (1 - np.outer(amounts, shares))).sum(axis=1) <= within[-1, -1]
    return unit, float(amounts[possible].max(initial=0))
