"""Finding identical rows quickly."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from uvdro._utils.typing import FloatArray, IndexArray, Matrix

_CHUNK = 2**16
_ODD = np.uint64(0x9E3779B97F4A7C15)


def _mix(values: FloatArray) -> NDArray[np.uint64]:
    bits = np.add(values, 0.0, dtype=np.float64, order="C").view(np.uint64)  # -0.0 becomes 0.0
    bits ^= bits >> np.uint64(32)
    bits *= _ODD
    bits ^= bits >> np.uint64(29)
    return bits


def _hash_rows(matrix: Matrix) -> NDArray[np.uint64]:
    n_rows, width = matrix.shape
    if sparse.issparse(matrix):
        terms = _mix(matrix.data) * (_mix(matrix.indices + 1.0) | np.uint64(1))
        running = np.concatenate([np.zeros(1, np.uint64), np.cumsum(terms)])
        return np.asarray(np.diff(running[matrix.indptr]))
    keys = _mix(np.arange(1.0, width + 1)) | np.uint64(1)
    step = max(1, _CHUNK // max(width, 1))
    return np.concatenate([_mix(matrix[k : k + step]) @ keys for k in range(0, n_rows, step)])


def _ranks(keys: NDArray[np.generic]) -> IndexArray:
    return np.unique(keys, return_inverse=True)[1].astype(np.int64, copy=False)


def representatives(codes: IndexArray) -> IndexArray:
    """The first row that has each of the codes 0, 1, ..."""
    first = np.full(codes.max() + 1, len(codes))
    np.minimum.at(first, codes, np.arange(len(codes)))
    return first


def row_codes(matrix: Matrix) -> IndexArray:
    """Number the distinct rows 0, 1, ... in an order that depends only on their contents."""
    codes = _ranks(_hash_rows(matrix))
    twins = representatives(codes)[codes]
    repeats = np.flatnonzero(twins != np.arange(len(codes)))
    differs = np.ravel((matrix[repeats] != matrix[twins[repeats]]).sum(axis=1)) > 0
    if differs.any():  # a hash collision: those rows stay unmerged, which is always safe
        codes[repeats[differs]] = codes.max() + 1 + np.arange(differs.sum())
    return codes


def joint_codes(columns: Iterable[IndexArray], n_rows: int) -> IndexArray:
    """Number the distinct combinations of non-negative codes 0, 1, ..., in lexical order."""
    codes = np.zeros(n_rows, dtype=np.int64)
    for column in columns:
        size = (int(codes.max()) + 1) * (int(column.max()) + 1)
        keys = codes * (int(column.max()) + 1) + column
        counting_is_faster = size <= 2 * n_rows
        codes = np.cumsum(np.bincount(keys) > 0)[keys] - 1 if counting_is_faster else _ranks(keys)
        if codes.max() == n_rows - 1:
            break
    return codes
