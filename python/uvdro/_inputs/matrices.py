"""Samples, scales, ranges and components of dense or sparse matrices."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches
from sklearn.utils.extmath import randomized_svd

from uvdro._inputs.words import MIN_SHARED_ROWS
from uvdro._utils.labels import one_hot
from uvdro._utils.typing import FloatArray, IndexArray, Matrix

_MAX_SAMPLE = 20_000


def sample_rows(rows: IndexArray, limit: int, rng: np.random.Generator) -> IndexArray:
    """All of `rows`, or `limit` of them."""
    return rows if len(rows) <= limit else np.sort(rng.choice(rows, limit, replace=False))


def column_scales(X: Matrix, weights: FloatArray) -> FloatArray:
    """Each column's variance over its mean absolute deviation.

    That follows a quantity's units, like the standard deviation. But it is 1/2 for every 0/1
    column, so a rare category, word or pixel is not blown up to escape the penalty.
    """
    shares = weights / weights.sum()
    means = np.asarray(shares @ X)
    if sparse.issparse(X):
        stored, width = np.repeat(shares, np.diff(X.indptr)), X.shape[1]
        deviations = np.abs(X.data - means[X.indices])
        zeros = np.maximum(1 - np.bincount(X.indices, stored, width), 0)
        sizes = np.bincount(X.indices, stored * deviations, width) + zeros * np.abs(means)
        variances = np.bincount(X.indices, stored * deviations**2, width) + zeros * means**2
    else:
        sizes, variances = np.zeros((2, X.shape[1]))
        for rows in gen_batches(len(X), _MAX_SAMPLE):
            deviations = np.abs(X[rows] - means)
            sizes += shares[rows] @ deviations
            variances += shares[rows] @ np.square(deviations, out=deviations)
    varies = sizes > 1e-13 * np.abs(means)
    scales = np.where(means, np.abs(means), 1.0)
    return np.asarray(np.divide(variances, sizes, out=scales, where=varies))


def divide_columns(X: Matrix, scales: FloatArray) -> Matrix:
    return X @ sparse.diags_array(1 / scales, format="csr") if sparse.issparse(X) else X / scales


def to_dense(matrix: Matrix) -> FloatArray:
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix)


def side_by_side(parts: Sequence[Matrix]) -> Matrix:
    if any(map(sparse.issparse, parts)):
        return sparse.hstack([sparse.csr_array(part) for part in parts], format="csr")
    return parts[0] if len(parts) == 1 else np.hstack(parts)


def within_classes(values: FloatArray, classes: IndexArray) -> FloatArray:
    """Subtract each class's mean."""
    members = one_hot(classes, classes.max() + 1)
    means = (members / np.maximum(members.sum(axis=0), 1)).T @ values
    return np.asarray(values - means[classes])


def principal_axes(matrix: Matrix, width: int, rng: np.random.Generator) -> FloatArray:
    """A column for each. A sparse matrix is not centred."""
    matrix = matrix if sparse.issparse(matrix) else matrix - matrix.mean(axis=0)
    seed = int(rng.integers(2**31))
    return np.asarray(randomized_svd(matrix, width, n_iter=2, random_state=seed)[2].T, order="C")


def components(
    matrix: Matrix, width: int, rng: np.random.Generator, rows: IndexArray | None = None
) -> FloatArray:
    """At most `width` dense columns, which on `rows` are centred and have a mean square of 1."""
    rows = sample_rows(np.arange(matrix.shape[0]) if rows is None else rows, _MAX_SAMPLE, rng)
    if matrix.shape[1] > width:
        matrix = matrix @ principal_axes(matrix[rows], width, rng)
    dense = to_dense(matrix)
    centred = dense - dense[rows].mean(axis=0)
    size = float(np.sqrt(np.mean(centred[rows] ** 2))) if centred.size else 0.0
    centred /= size or 1.0
    return np.asarray(centred)


def bounds(values: FloatArray) -> tuple[float, float]:
    """The lowest and highest of some finite numbers, but nothing that one row wrote.

    The few most extreme at each end are left out, so a mistyped value does not widen the range.
    The ends are then rounded outwards, by at most a tenth of the distance between them.
    """
    rank = min(MIN_SHARED_ROWS - 1, len(values) // 20)
    low, high = map(float, np.partition(values, [rank, -1 - rank])[[rank, -1 - rank]])
    if high - low <= 1e-9 * abs(high):
        return low, high
    digits = 1 - int(np.floor(np.log10(high - low)))
    step = 10.0**-digits
    down, up = round(low, digits), round(high, digits)
    return round(down - step * (down > low), digits), round(up + step * (up < high), digits)


def moments(matrix: Any, weights: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Each column's mean and variance."""
    shares = weights / weights.sum()
    means = np.asarray(shares @ matrix, dtype=np.float64)
    if sparse.issparse(matrix):
        return means, np.maximum(shares @ matrix.power(2) - means**2, 0)
    return means, np.einsum("i,ij,ij->j", shares, *[matrix - means] * 2)
