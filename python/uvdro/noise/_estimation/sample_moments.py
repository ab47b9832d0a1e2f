"""Moments by group of a data set, and how much noise they leave room for."""

from dataclasses import replace
from functools import cache

import numpy as np

from uvdro._inputs import Groups
from uvdro._utils.typing import BoolArray, FloatArray, IndexArray
from uvdro.noise._theory.least_squares import JointMoments, inverse_root, solve

_triangle = cache(np.triu_indices)


def varying_columns(table: FloatArray) -> BoolArray:
    """Flag the columns that vary by more than rounding error."""
    low, high = table.min(axis=0), table.max(axis=0)
    varying: BoolArray = high - low > 8 * np.spacing(np.maximum(-low, high))
    return varying


def sample_moments(table: FloatArray, groups: Groups, weights: FloatArray) -> JointMoments:
    """Return the moments of columns (x, y). Dividing by n makes their fit the ordinary one."""
    means = np.empty((len(groups.labels), table.shape[1]))
    covariances = np.empty((*means.shape, table.shape[1]))
    for group, rows in enumerate(groups.members):
        block, shares = table[rows], weights[rows] / (weights[rows].sum() or 1)
        means[group] = shares @ block
        block -= means[group]
        block *= np.sqrt(shares)[:, None]
        covariances[group] = block.T @ block
    moments = JointMoments.exact(groups.shares(weights), means, covariances)
    deviations = np.sqrt(np.diagonal(moments.covariance(within=False))[:-1])
    return replace(moments, scale=np.where(varying_columns(table[:, :-1]), deviations, np.inf))


def independent_columns(covariance: FloatArray, order: IndexArray) -> IndexArray:
    """Return the columns that are not combinations of those before them in `order`."""
    remainder = covariance.copy()
    kept = []
    for j in order:
        if remainder[j, j] > 1e-10 * covariance[j, j]:
            kept.append(j)
            remainder -= np.outer(remainder[j] / remainder[j, j], remainder[j])
    return np.sort(np.array(kept, dtype=np.int64))


def packed_products(vectors: FloatArray) -> FloatArray:
    """Return the upper triangle of each vector's outer product with itself."""
    first, second = _triangle(vectors.shape[-1])
    return vectors[..., first] * vectors[..., second]


def unpack_symmetric(packed: FloatArray, width: int) -> FloatArray:
    first, second = _triangle(width)
    position = np.empty((width, width), dtype=np.int64)
    position[first, second] = position[second, first] = np.arange(len(first))
    return np.take(packed, position, axis=-1)


def noise_shares(observed: JointMoments, noise: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the share of within-group variance that is noise along each principal direction.

    The shares ascend, and the directions (columns) have unit within-group variance. True features
    with these moments exist only if the largest share is below 1.
    """
    root = inverse_root(observed.covariance(within=True)[..., :-1, :-1], observed.scale)
    shares, rotation = np.linalg.eigh(root.mT @ observed.pool(noise) @ root)
    return shares, root @ rotation


def clip_noise(observed: JointMoments, noise: FloatArray, limit: float) -> FloatArray:
    """Shrink the noise along the directions where its share exceeds `limit`."""
    shares, directions = noise_shares(observed, noise)
    cut = 1 - np.sqrt(limit / np.maximum(shares, limit))
    within = observed.covariance(within=True)[..., :-1, :-1]
    shrink = np.eye(noise.shape[-1]) - within @ (directions * cut[..., None, :]) @ directions.mT
    clipped: FloatArray = shrink[..., None, :, :] @ noise @ shrink.mT[..., None, :, :]
    return clipped


def exact_error(observed: JointMoments, noise: FloatArray) -> FloatArray:
    """The variance of y that exact features would leave, within groups."""
    joint = (exact := observed.deconvolve(noise).without_noise()).covariance(within=True)
    explained = np.vecdot(joint[..., -1, :-1], solve(exact, use_group=True).coef)
    return np.asarray(joint[..., -1, -1] - explained)


def largest_scale(observed: JointMoments, noise: FloatArray, largest_share: float) -> float:
    """Past this multiple of the noise, exact features would explain more than all of y."""
    (shares, directions), within = noise_shares(observed, noise), observed.covariance(within=True)
    explained = (within[-1, :-1] @ directions) ** 2
    amounts = np.linspace(0, largest_share / shares[-1], 1001)
    possible = (explained / (1 - np.outer(amounts, shares))).sum(axis=1) <= within[-1, -1]
    return float(amounts[possible].max(initial=0))
