"""Which rows must stay on one side of a split: those that the caller joined, and copies.

Equal rows are not always copies. Among a few categories they arise by chance, as they will in
fresh data, and holding them out together would teach each fold the opposite outcome. So rows with
the same features are copies only if the other rows make their values unlikely to meet. They need
not share the outcome: one patient's visits may not.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from uvdro._inputs import Rows
from uvdro._inputs.view import as_numbers
from uvdro._solver.distances.duplicates import joint_codes, representatives, row_codes
from uvdro._utils.typing import BoolArray, IndexArray, Matrix

_CHANCE_MATCHES = 0.01  # the rows expected to match by chance, below which a match is a copy
_MAX_SHARE = 0.05  # a pattern in more of the rows than this is a kind of row


def find_clusters(rows: Rows) -> IndexArray:
    """A code for each row, shared by those that belong together."""
    n_rows, copies = len(rows), None if rows.X is None else _copies(as_numbers(rows.X), rows.y)
    links = [codes for codes in (rows.clusters, copies) if codes is not None]
    if not links:
        return np.arange(n_rows)
    ends = np.concatenate([representatives(codes)[codes] for codes in links])
    edges = np.ones(len(ends)), (np.tile(np.arange(n_rows), len(links)), ends)
    return np.asarray(connected_components(sparse.coo_array(edges, (n_rows, n_rows)))[1], np.int64)


def copies_of_training(X: Matrix, y: NDArray[Any], X_new: Matrix, y_new: NDArray[Any]) -> BoolArray:
    """Whether each new row is a copy of a training row."""
    if sparse.issparse(X) or sparse.issparse(X_new):
        both = sparse.vstack([sparse.csr_array(X), sparse.csr_array(X_new)], format="csr")
    else:
        both = np.vstack([X, X_new])
    codes = _copies(both, np.concatenate([y, y_new]))
    return (
        np.zeros(len(y_new), bool) if codes is None else np.isin(codes[len(y) :], codes[: len(y)])
    )


def _copies(X: Matrix, y: NDArray[Any]) -> IndexArray | None:
    n_rows, patterns = len(y), row_codes(X)
    sizes = np.bincount(patterns)[patterns]
    suspects = np.flatnonzero((sizes > 1) & (sizes <= max(_MAX_SHARE * n_rows, 2)))
    if not suspects.size:
        return None
    outcomes = np.unique(y, return_inverse=True)[1]
    pairs = joint_codes([patterns, outcomes], n_rows)
    n_equal = np.bincount(pairs)[pairs]
    # A shared outcome is further evidence: only the rows that have it could match by chance.
    rivals = np.where(n_equal == sizes, np.bincount(outcomes)[outcomes], n_rows) - sizes
    copies = suspects[_is_unlikely(X, suspects, sizes[suspects], rivals[suspects])]
    codes = n_rows + np.arange(n_rows)
    codes[copies] = patterns[copies]
    return codes


def _is_unlikely(X: Matrix, rows: IndexArray, sizes: IndexArray, rivals: IndexArray) -> BoolArray:
    """Whether none of its `rivals` should match each of `rows`, were the columns independent.

    One rare value is a category, not a coincidence, so each row's rarest is not counted unless its
    outcome is as rare.
    """
    n_rows = X.shape[0]
    total, rarest = np.zeros((2, len(rows)))  # of the logarithms of the chances of a match
    if sparse.issparse(X):
        if X.nnz:
            entries = joint_codes([X.indices, np.unique(X.data, return_inverse=True)[1]], X.nnz)
            counts = sparse.csr_array((np.bincount(entries)[entries], X.indices, X.indptr))
            counts = counts[rows].tocoo()
            others = np.maximum(counts.data - sizes[counts.row], 0)
            chances = np.log((others + 0.5) / n_rows)
            np.add.at(total, counts.row, chances)
            np.minimum.at(rarest, counts.row, chances)
    else:
        for column in X.T:
            _, codes, counts = np.unique(column, return_inverse=True, return_counts=True)
            chances = np.log((counts[codes[rows]] - sizes + 0.5) / (n_rows - sizes + 0.5))
            total, rarest = total + chances, np.minimum(rarest, chances)
            if np.max(total - rarest) < np.log(_CHANCE_MATCHES / n_rows):
                break
    expected = np.log(rivals + 0.5) + total - rarest * (rivals > 0)
    return np.asarray(expected < np.log(_CHANCE_MATCHES))
