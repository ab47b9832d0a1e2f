"""From a user's data and metric to the terms that the kernels compute."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np
from scipy import sparse

from uvdro._solver.backend import Term
from uvdro._solver.distances.duplicates import row_codes
from uvdro._utils.labels import label_codes
from uvdro._utils.messages import InputError
from uvdro._utils.typing import FloatArray, IndexArray, Matrix
from uvdro._utils.validation import as_floats, check_entries

_SAFE_EXPONENT = 200  # squares of numbers within 2**±200 neither overflow nor vanish
_NARROW, _SPARSE_SHARE = 100, 0.03


def is_mostly_zero(matrix: Matrix) -> bool:
    """Whether a matrix is wide and far cheaper in sparse form, as one-hot columns are."""
    n_rows, width = matrix.shape
    if width <= _NARROW:
        return False
    n_entries = matrix.nnz if sparse.issparse(matrix) else np.count_nonzero(matrix)
    return bool(n_entries <= _SPARSE_SHARE * n_rows * width)


def _squared_norms(points: Matrix) -> FloatArray:
    return np.asarray((points * points).sum(axis=1))


def _divide_rows(points: Matrix, divisors: FloatArray) -> Matrix:
    divisors = np.where(divisors > 0, divisors, 1.0)
    if not sparse.issparse(points):
        return points / divisors[:, None]
    result = points.copy()
    result.data /= np.repeat(divisors, np.diff(points.indptr))
    return result


def _append_column(points: Matrix, column: FloatArray) -> Matrix:
    if not sparse.issparse(points):
        return np.column_stack([points, column])
    return sparse.hstack([points, sparse.csr_array(column[:, None])], format="csr")


def _unit_rows(points: Matrix) -> Matrix:
    """Scale rows to length 1. Zero rows get an axis of their own, at right angles to the rest."""
    if points.shape[1] > 0:
        largest = abs(points).max(axis=1)
        points = _divide_rows(
            points, largest.toarray().ravel() if sparse.issparse(points) else largest
        )
    lengths = np.sqrt(_squared_norms(points))
    points = _divide_rows(points, lengths)
    return points if lengths.all() else _append_column(points, 1.0 * (lengths == 0))


def _safely_scaled(metric: Literal["euclidean", "manhattan"], points: Matrix) -> Term:
    values = points.data if sparse.issparse(points) else points
    exponent = int(np.frexp(max(values.max(initial=0), -values.min(initial=0)))[1])
    scale = 2.0 ** np.clip(exponent, -1000, 1000) if abs(exponent) > _SAFE_EXPONENT else 1.0
    return Term(metric, points if scale == 1 else points / scale, _own_items(points), float(scale))


def _own_items(items: Matrix) -> IndexArray:
    return np.arange(items.shape[0], dtype=np.int64)


def point_term(points: Matrix, metric: str) -> Term:
    """The Euclidean, Manhattan or cosine distance between validated points."""
    if metric == "cosine":
        # 1 - cos is half the squared chord, which cannot go negative or lose small angles.
        return Term("sqeuclidean", _unit_rows(points), _own_items(points), 0.5)
    return _safely_scaled("euclidean" if metric == "euclidean" else "manhattan", points)


def mean_cosine_terms(points: Matrix) -> list[Term]:
    """1 - a.b, as half of |a - b|^2 plus what a and b each lack of unit length."""
    lacking = 1 - _squared_norms(points)
    if lacking.min() < -1e-6:
        raise InputError(
            "With metric='mean_cosine' each row of data must be a mean of unit vectors, but row "
            f"{lacking.argmin()} is longer than 1. Normalise the vectors before averaging them."
        )
    codes = row_codes(points)
    radii = np.zeros(codes.max() + 1)
    radii[codes] = np.maximum(lacking, 0) / 2
    return [Term("labels", radii, codes), Term("sqeuclidean", points, _own_items(points), 0.5)]


def label_term(labels: Any) -> Term:
    """0 between equal labels and 1 between different ones. All NaNs are one label."""
    # Left to itself, NumPy would turn the 1 in [1, "1"] into a string.
    values = np.asarray(labels, dtype=object if isinstance(labels, list | tuple) else None)
    if values.ndim != 1 or values.size == 0:
        raise InputError(
            "With metric='categorical', data must be one label a row, and at least one; got shape "
            f"{values.shape}. For several columns, add up one RowDistances for each."
        )
    try:
        codes, _ = label_codes(values)
    except TypeError as error:
        raise InputError(
            f"With metric='categorical', data must be one label a row, but has an {error}. Use "
            "strings or numbers."
        ) from None
    return Term("labels", np.full(codes.max() + 1, 0.5), codes)


def table_term(matrix: Any, name: str) -> Term:
    """Distances that are given as a matrix."""
    if sparse.issparse(matrix):
        raise InputError(
            f"{name} is sparse, but an absent entry could mean 0 or infinity. Pass a dense "
            "matrix, or uvdro.RowDistances(points) to save memory."
        )
    table = as_floats(matrix, name)
    if table.ndim != 2 or table.shape[0] != table.shape[1] or table.size == 0:
        raise InputError(
            f"{name} must be a square matrix with at least one row; got shape {table.shape}. "
            "For per-row points, pass uvdro.RowDistances(points)."
        )
    check_entries(table, name, if_negative="If rounding did that, use np.maximum(distances, 0).")
    return Term("table", table, _own_items(table))


def item_codes(term: Term) -> IndexArray:
    """A code for each row, such that rows with one code are interchangeable and at distance 0."""
    if term.metric == "labels":
        return term.item_of_row
    if term.metric == "table":
        apart_from_itself = term.items.diagonal().any()
        return _own_items(term.item_of_row) if apart_from_itself else term.item_of_row
    return row_codes(term.items)[term.item_of_row]


def without_unused_items(term: Term) -> Term:
    """Drop the points that no row refers to."""
    used, item_of_row = np.unique(term.item_of_row, return_inverse=True)
    if len(used) == term.items.shape[0]:
        return term
    return replace(term, items=term.items[used], item_of_row=item_of_row)
