"""Moments by group of a data set and of its resamples."""

from dataclasses import replace

import numpy as np

from uvdro._inputs import Groups
from uvdro._utils.typing import BoolArray, FloatArray, IndexArray
from uvdro.noise._people import members
from uvdro.noise._theory.least_squares import JointMoments


def varying_columns(table: FloatArray) -> BoolArray:
    """Flag the columns that vary by more than rounding error."""
    low, high = table.min(axis=0), table.max(axis=0)
    varying: BoolArray = high - low > 8 * np.spacing(np.maximum(-low, high))
    return varying


def sample_moments(table: FloatArray, groups: Groups, weights: FloatArray) -> JointMoments:
    """Return the moments of columns (x, y). Dividing by n makes their fit the ordinary one."""
    n_groups, width = len(groups.labels), table.shape[1]
    means, covariances = np.empty((n_groups, width)), np.empty((n_groups, width, width))
    for group, rows in enumerate(members(groups)):
        block, shares = table[rows], weights[rows] / (weights[rows].sum() or 1)
        means[group] = shares @ block
        block -= means[group]
        block *= np.sqrt(shares)[:, None]
        covariances[group] = block.T @ block
    moments = JointMoments(
        weights=groups.shares(weights),
        means=means,
        covariances=covariances,
        noise=np.zeros((n_groups, width - 1, width - 1)),
        scale=np.ones(width - 1),
    )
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
    first, second = np.triu_indices(vectors.shape[-1])
    return vectors[..., first] * vectors[..., second]


def unpack_symmetric(packed: FloatArray, width: int) -> FloatArray:
    first, second = np.triu_indices(width)
    position = np.empty((width, width), dtype=np.int64)
    position[first, second] = position[second, first] = np.arange(len(first))
    return np.take(packed, position, axis=-1)
