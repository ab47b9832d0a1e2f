"""Distances that are kept as per-row data and computed when needed."""

import sys
from collections.abc import Callable, Iterable
from dataclasses import replace
from numbers import Real
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from uvdro._solver.backend import Backend, Term, resolve_backend
from uvdro._solver.distances import terms
from uvdro._solver.distances.duplicates import joint_codes, representatives, row_codes
from uvdro._solver.distances.pairwise import distance_matrix, suits_blas
from uvdro._utils.memory import total_memory
from uvdro._utils.messages import InputError
from uvdro._utils.typing import FloatArray, IndexArray
from uvdro._utils.validation import check_choice, check_number, check_points, row_shares

_METRICS = ["euclidean", "cosine", "manhattan", "categorical", "precomputed", "mean_cosine"]
_MAX_TABLE_BYTES = 2**30


class RowDistances:
    """The n-by-n distances between rows, in O(n) memory.

    It is accepted wherever a distance matrix is, and as an estimator's `annotations`. Distances
    are computed exactly, a tile at a time. ``2 * D``, ``D / 2`` and ``D1 + D2`` combine them as
    they would matrices. ``D[rows]`` selects the rows *and* the columns, so cross-validation slices
    it correctly. None of these copies the data, which must not be changed while in use.

    Parameters
    ----------
    data : array-like or sparse matrix of shape (n_rows, n_features)
        One label a row for "categorical", and an n-by-n matrix for "precomputed".
    metric : str, default="euclidean"
        - "euclidean", "manhattan" and "cosine", as in `pairwise_distances`.
        - "categorical": 0 between equal labels, and 1 otherwise.
        - "precomputed": `data` is the matrix.
        - "mean_cosine": each row is the mean of some unit vectors, and the distance is the mean
          cosine distance between two rows' vectors, or 0 for identical rows.

    Examples
    --------
    >>> sites = RowDistances(["a", "a", "b"], metric="categorical")
    >>> (sites + 0.1 * RowDistances([[0.0], [1.0], [3.0]])).toarray()
    array([[0. , 0.1, 1.3],
           [0.1, 0. , 1.2],
           [1.3, 1.2, 0. ]])
    """

    __array_ufunc__ = None  # so that a NumPy scalar on the left defers to __rmul__
    __iter__ = None  # else Python would iterate by __getitem__, and find nothing

    def __init__(self, data: Any, *, metric: str = "euclidean") -> None:
        check_choice(metric, "metric", _METRICS)
        if metric == "categorical":
            parts = [terms.label_term(data)]
        elif metric == "precomputed":
            parts = [terms.table_term(data, "data")]
        elif metric == "mean_cosine":
            parts = terms.mean_cosine_terms(check_points(data, "data"))
        else:
            parts = [terms.point_term(check_points(data, "data"), metric)]
        self._terms = tuple(parts)
        self._size = len(parts[0].item_of_row)

    @classmethod
    def _from_terms(cls, parts: Iterable[Term], size: int) -> "RowDistances":
        self = cls.__new__(cls)
        self._terms, self._size = tuple(part for part in parts if part.weight > 0), size
        return self

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of the matrix that this stands for."""
        return self._size, self._size

    def __len__(self) -> int:
        return self._size

    def __repr__(self) -> str:
        return f"<RowDistances between {self._size} rows>"

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("RowDistances is not an array. Call toarray() to build the n-by-n matrix.")

    def __getitem__(self, rows: Any) -> "RowDistances":
        if isinstance(rows, tuple) and len(rows) == 2 and rows[1] is Ellipsis:
            rows = rows[0]  # how scikit-learn asks for rows
        kept = None if isinstance(rows, tuple) else np.arange(self._size)[rows]
        if kept is None or kept.ndim != 1 or kept.size == 0:
            raise IndexError(
                "Index RowDistances with one non-empty slice, mask or list of rows, which selects "
                "the columns too. For single distances, use pairs(i, j)."
            )
        parts = (replace(term, item_of_row=term.item_of_row[kept]) for term in self._terms)
        return self._from_terms(parts, len(kept))

    def __add__(self, other: "RowDistances") -> "RowDistances":
        if not isinstance(other, RowDistances):
            return NotImplemented
        if len(other) != len(self):
            raise InputError(
                f"Cannot add distances between {len(self)} rows to distances between {len(other)}. "
                "Build both from the same rows."
            )
        return self._from_terms(self._terms + other._terms, self._size)

    def __radd__(self, other: int) -> "RowDistances":
        return self if isinstance(other, int) and other == 0 else NotImplemented  # for sum()

    def __mul__(self, factor: float) -> "RowDistances":
        if not isinstance(factor, Real | float):
            return NotImplemented
        factor = check_number(factor, "A factor on distances")
        return self._reweighted(lambda weight: weight * factor)

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> "RowDistances":
        divisor = check_number(divisor, "A divisor of distances", positive=True)
        return self._reweighted(lambda weight: weight / divisor)

    def _reweighted(self, change: Callable[[float], float]) -> "RowDistances":
        parts = (  # an infinite weight would turn a distance of 0 into NaN
            replace(term, weight=min(change(term.weight), sys.float_info.max))
            for term in self._terms
        )
        return self._from_terms(parts, self._size)

    def toarray(self, *, backend: str = "auto", n_threads: int | None = None) -> FloatArray:
        """Build the matrix, or raise MemoryError if it would not fit."""
        return distance_matrix(self._terms, self._size, resolve_backend(backend, n_threads))

    def pairs(self, i: ArrayLike, j: ArrayLike, *, backend: str = "auto") -> FloatArray:
        """Compute what ``toarray()[i, j]`` would be for integer arrays `i` and `j`."""
        kernels, positions = resolve_backend(backend, 1).kernels, np.arange(self._size)
        ends = (np.asarray(end, dtype=None if np.size(end) else np.int64) for end in (i, j))
        rows, columns = np.broadcast_arrays(*(positions[end] for end in ends))
        values = kernels.paired_distances(bind(self, kernels), rows.flatten(), columns.flatten())
        return np.reshape(values, rows.shape)

    def mean(
        self,
        sample_weight: ArrayLike | None = None,
        *,
        backend: str = "auto",
        n_threads: int | None = None,
    ) -> float:
        """Compute the mean over all ordered pairs, each weighted by its two rows' weights."""
        shares = row_shares(sample_weight, self._size)
        return mean_distance(self, shares, resolve_backend(backend, n_threads))


def mean_distance(distances: RowDistances, shares: FloatArray, backend: Backend) -> float:
    """`RowDistances.mean`, for shares that sum to 1."""
    return float(sum(term.weight * _mean(term, shares, backend) for term in distances._terms))


def _mean(term: Term, shares: FloatArray, backend: Backend) -> float:
    items = term.items
    mass = np.bincount(term.item_of_row, shares, items.shape[0])
    if term.metric == "table":
        return float(mass @ np.einsum("ij,j->i", items, mass))
    if term.metric == "labels":
        return float(2 * np.sum(items * mass * (mass.sum() - mass)))
    used = np.flatnonzero(mass)
    if term.metric == "sqeuclidean" and not sparse.issparse(items):
        shifted = items - items[used[0]]  # so that identical rows give exactly 0
        shifted -= mass @ shifted
        return float(2 * mass @ np.einsum("ij,ij->i", shifted, shifted))
    if items.shape[1] == 1 and not sparse.issparse(items):
        order = used[np.argsort(items[used, 0])]
        below, above = np.cumsum(mass[order])[:-1], np.cumsum(mass[order][::-1])[-2::-1]
        return float(2 * np.sum(np.diff(items[order, 0]) * below * above))
    codes = row_codes(items if len(used) == len(mass) else items[used])
    distinct = used[representatives(codes)]
    distances = backend.kernels.Distances(len(distinct), [Term(term.metric, items, distinct)])
    return float(
        backend.kernels.mean_distance(distances, np.bincount(codes, mass[used]), backend.n_threads)
    )


def as_row_distances(distances: Any) -> RowDistances:
    """Validate a `distances` argument, which is a matrix or already a RowDistances."""
    if isinstance(distances, RowDistances):
        return distances
    table = terms.table_term(distances, "distances")
    return RowDistances._from_terms([table], len(table.item_of_row))


def zero_distances(n_rows: int) -> RowDistances:
    return RowDistances._from_terms([], n_rows)


def bind(distances: RowDistances, kernels: Any) -> Any:
    """Hand the distances to a back end."""
    return kernels.Distances(len(distances), distances._terms)


def coincident_groups(distances: RowDistances) -> IndexArray:
    """Number the groups of rows that have the same data in every term 0, 1, ..."""
    return joint_codes(map(terms.item_codes, distances._terms), len(distances))


def seconds_a_pair(distances: RowDistances) -> float:
    """Roughly what one exact distance costs in a pass over all pairs, on one core."""
    nanoseconds = 0.0
    for term in distances._terms:
        if sparse.issparse(term.items):
            nanoseconds += 4 + 0.3 * term.items.nnz / term.items.shape[0]
        elif term.metric == "table":
            nanoseconds += 2
        elif term.metric != "labels":
            nanoseconds += (
                8 if terms.is_mostly_zero(term.items) else 0.5 + 0.05 * term.items.shape[1]
            )
    return 1e-9 * nanoseconds


def tabulate_costly(distances: RowDistances, backend: Backend) -> RowDistances:
    """Replace wide and sparse points by tables while those are small, since scans repeat."""
    budget, parts = min(_MAX_TABLE_BYTES, total_memory() / 8), []
    for term in distances._terms:
        if suits_blas(term) and terms.is_mostly_zero(term.items):
            term = replace(term, items=sparse.csr_array(term.items))
        if suits_blas(term) or sparse.issparse(term.items):
            term = terms.without_unused_items(term)
            n_items = term.items.shape[0]
            if 8 * n_items**2 <= budget:
                budget -= 8 * n_items**2
                own = Term(term.metric, term.items, np.arange(n_items))
                term = replace(term, metric="table", items=distance_matrix([own], n_items, backend))
        parts.append(term)
    return RowDistances._from_terms(parts, len(distances))
