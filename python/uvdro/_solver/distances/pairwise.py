"""Distances as a dense matrix."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from uvdro._solver.backend import Backend, Term, limit_blas, resolve_backend
from uvdro._solver.distances.terms import point_term
from uvdro._utils.memory import require_memory
from uvdro._utils.messages import InputError
from uvdro._utils.typing import FloatArray
from uvdro._utils.validation import check_choice, check_points

_BLAS_WIDTH = 96  # from here on, matrix products beat direct differences
_PRODUCT_SIZE = 2**32  # multiplications at a time, so that Ctrl-C gets through


def suits_blas(term: Term) -> bool:
    is_dense_points = term.metric.endswith("euclidean") and not sparse.issparse(term.items)
    return is_dense_points and term.items.shape[1] >= _BLAS_WIDTH


def _fill_from_products(term: Term, first_column: int, out: FloatArray, backend: Backend) -> None:
    in_order = np.array_equal(term.item_of_row, np.arange(len(term.items)))
    points = term.items if in_order else term.items[term.item_of_row]
    centred = points - points.mean(axis=0)
    rows, columns = centred[: len(out)], centred[first_column:]
    with limit_blas(backend.n_threads):
        height = int(np.clip(_PRODUCT_SIZE // columns.size, 16, 1024))
        for top in range(0, len(out), height):
            band, left = slice(top, top + height), 0
            if not first_column:  # only the upper triangle is needed
                np.matmul(rows[band], rows[band].T, out=out[band, band])
                left = band.stop
            np.matmul(rows[band], columns[left:].T, out=out[band, left:])
    norms = np.einsum("ij,ij->i", centred, centred)
    backend.kernels.distances_from_gram(
        points, term.metric, norms, first_column, term.weight, out, backend.n_threads
    )


def distance_matrix(
    terms: Sequence[Term], n_rows: int, backend: Backend, *, first_column: int = 0
) -> FloatArray:
    """All distances or, given `first_column`, those from the rows before it to the rest."""
    shape = (first_column or n_rows, n_rows - first_column)
    require_memory(
        8 * shape[0] * shape[1],
        purpose=f"A {shape[0]:,}-by-{shape[1]:,} distance matrix",
        fix="uvdro.RowDistances works wherever the matrix does, in O(n) memory.",
    )
    out = np.empty(shape)
    if len(terms) == 1 and suits_blas(terms[0]):
        _fill_from_products(terms[0], first_column, out, backend)
    else:
        distances = backend.kernels.Distances(n_rows, terms)
        backend.kernels.fill_distances(distances, first_column, out, backend.n_threads)
    return out


def pairwise_distances(
    X: Any,
    Y: Any = None,
    *,
    metric: str = "euclidean",
    backend: str = "auto",
    n_threads: int | None = None,
) -> FloatArray:
    """Compute the distance from every row of `X` to every row of `Y`.

    Identical rows are at exactly 0, the result for one input is exactly symmetric, and
    near-duplicates keep their accuracy far from the origin.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_x, n_features)
    Y : array-like or sparse matrix of shape (n_y, n_features), optional
        Defaults to `X`.
    metric : {"euclidean", "cosine", "manhattan"}
        Under "cosine", zero rows are at 0 from each other and at 1 from all others.
    backend : {"auto", "cpp", "numba"}
        "auto" is the C++ extension if it is there, and Numba otherwise.
    n_threads : int, optional
        Defaults to the available cores, within any OpenMP or threadpoolctl limit.

    Returns
    -------
    ndarray of shape (n_x, n_y)
        Float64, whatever the input.

    Raises
    ------
    MemoryError
        If the result would not fit. `RowDistances` needs no matrix.
    """
    check_choice(metric, "metric", ["euclidean", "cosine", "manhattan"])
    resolved = resolve_backend(backend, n_threads)
    points, first_column = check_points(X, "X"), 0
    if Y is not None and Y is not X:
        others, first_column = check_points(Y, "Y"), points.shape[0]
        if others.shape[1] != points.shape[1]:
            raise InputError(
                f"X has {points.shape[1]} features but Y has {others.shape[1]}. Give both the "
                "same columns."
            )
        if sparse.issparse(points) or sparse.issparse(others):
            points = sparse.vstack([sparse.csr_array(points), sparse.csr_array(others)], "csr")
        else:
            points = np.vstack([points, others])
    term = point_term(points, metric)
    return distance_matrix([term], points.shape[0], resolved, first_column=first_column)
