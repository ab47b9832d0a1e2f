"""Any features as numbers, and wide ones as a few components, for the small models in here."""

from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.utils.extmath import randomized_svd

from uvdro._annotations.columns import split_columns
from uvdro._annotations.words import word_presence
from uvdro._utils.labels import is_null, label_codes
from uvdro._utils.typing import FloatArray, IndexArray, Matrix

_MAX_CATEGORIES = 100  # strings with more values than this are read as words
_MAX_SAMPLE = 20_000


def sample_rows(rows: IndexArray, limit: int, rng: np.random.Generator) -> IndexArray:
    """All of `rows`, or `limit` of them."""
    return rows if len(rows) <= limit else np.sort(rng.choice(rows, limit, replace=False))


def one_hot(codes: IndexArray, n_codes: int) -> FloatArray:
    """A column for each code. A row with code -1 has none."""
    return np.asarray(codes[:, None] == np.arange(n_codes), dtype=np.float64)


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
        deviations = X - means
        sizes = shares @ np.abs(deviations, out=deviations)
        variances = shares @ np.square(deviations, out=deviations)
    varies = sizes > 1e-13 * np.abs(means)
    scales = np.where(means, np.abs(means), 1.0)
    return np.asarray(np.divide(variances, sizes, out=scales, where=varies))


def divide_columns(X: Matrix, scales: FloatArray) -> Matrix:
    return X @ sparse.diags_array(1 / scales, format="csr") if sparse.issparse(X) else X / scales


def as_numbers(X: Any) -> Matrix:
    """Encode whatever an estimator might take: missing values, categories and raw text too."""
    if sparse.issparse(X):
        matrix = sparse.csr_array(X, dtype=np.float64, copy=True)
        matrix.data[~np.isfinite(matrix.data)] = 0
        return matrix
    if isinstance(X, np.ndarray) and X.ndim > 2:
        X = X.reshape(len(X), -1)
    parts = [_encode(column.cells) for column in split_columns(X, keep_matrix=True)]
    if any(map(sparse.issparse, parts)):
        return sparse.hstack([sparse.csr_array(part) for part in parts], format="csr")
    return parts[0] if len(parts) == 1 else np.hstack(parts)


def _encode(cells: NDArray[Any]) -> Matrix:
    if cells.dtype.kind in "mM":
        cells = np.where(np.isnat(cells), np.nan, cells.view(np.int64))
    elif cells.dtype == object and not any(isinstance(cell, str) for cell in cells.flat):
        with suppress(TypeError, ValueError):
            numbers = [np.nan if is_null(cell) else float(cell) for cell in cells.flat]
            cells = np.reshape(numbers, cells.shape)
    if cells.dtype.kind in "biuf":
        return _filled(cells.astype(np.float64, copy=False).reshape(len(cells), -1))
    texts = np.array(["" if is_null(cell) else str(cell) for cell in cells.tolist()], dtype=object)
    codes, _ = label_codes(texts)
    if codes.max() < _MAX_CATEGORIES:
        return one_hot(codes, codes.max() + 1)
    return weighted_words(word_presence(texts[:, None].tolist())[1])


def _filled(numbers: FloatArray) -> FloatArray:
    """Fill gaps with their column's mean, and add columns that say where they were."""
    gaps = ~np.isfinite(numbers)
    if not gaps.any():
        return numbers
    means = np.sum(numbers, axis=0, where=~gaps) / np.maximum(np.sum(~gaps, axis=0), 1)
    return np.hstack([np.where(gaps, means, numbers), gaps[:, gaps.any(axis=0)]])


def weighted_words(presence: Matrix) -> Matrix:
    """TF-IDF over the words that two or more rows share."""
    shared = presence[:, presence.sum(axis=0) > 1]
    return sparse.csr_array(TfidfTransformer().fit_transform(shared)) if shared.nnz else shared


def components(
    matrix: Matrix, width: int, rng: np.random.Generator, rows: IndexArray | None = None
) -> FloatArray:
    """At most `width` dense columns, which on `rows` are centred and have a mean square of 1."""
    rows = sample_rows(np.arange(matrix.shape[0]) if rows is None else rows, _MAX_SAMPLE, rng)
    if matrix.shape[1] > width:
        sample = matrix[rows]
        sample = sample if sparse.issparse(sample) else sample - sample.mean(axis=0)
        seed = int(rng.integers(2**31))
        matrix = matrix @ randomized_svd(sample, width, n_iter=2, random_state=seed)[2].T
    dense = matrix.toarray() if sparse.issparse(matrix) else matrix
    centred = dense - dense[rows].mean(axis=0)
    size = float(np.sqrt(np.mean(centred[rows] ** 2))) if centred.size else 0.0
    centred /= size or 1.0
    return np.asarray(centred)
