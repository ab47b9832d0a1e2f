"""Which rows must stay on one side of a split: those that the caller joined, and exact copies.

Equal rows are not always copies. Among a few categories they arise by chance, as they will in
fresh data, and holding them out together would teach each fold the opposite outcome. So rows are
copies only if they agree in the outcome too, and other rows make their values unlikely to meet.
"""

import numpy as np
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
    n_rows = len(rows)
    links = [codes for codes in (rows.clusters, _copies(rows)) if codes is not None]
    if not links:
        return np.arange(n_rows)
    ends = np.concatenate([representatives(codes)[codes] for codes in links])
    edges = np.ones(len(ends)), (np.tile(np.arange(n_rows), len(links)), ends)
    return np.asarray(connected_components(sparse.coo_array(edges, (n_rows, n_rows)))[1], np.int64)


def _copies(rows: Rows) -> IndexArray | None:
    outcomes = np.unique(rows.y, return_inverse=True)[1]
    if rows.X is None or outcomes.max() == len(rows) - 1:
        return None
    X = as_numbers(rows.X)
    patterns = row_codes(X)
    codes = joint_codes([patterns, outcomes], len(rows))
    sizes = np.bincount(codes)[codes]
    is_pure = np.bincount(patterns)[patterns] == sizes
    suspects = np.flatnonzero(is_pure & (sizes > 1) & (sizes <= max(_MAX_SHARE * len(rows), 2)))
    if not suspects.size:
        return None
    copies = suspects[_is_unlikely(X, outcomes, suspects, sizes[suspects])]
    alone = len(rows) + np.arange(len(rows))
    alone[copies] = codes[copies]
    return alone


def _is_unlikely(X: Matrix, outcomes: IndexArray, rows: IndexArray, sizes: IndexArray) -> BoolArray:
    """Whether so few rows would match each of these, were the columns independent.

    One rare value is a category, not a coincidence, so each row's rarest is not counted unless its
    outcome is as rare.
    """
    n_rows = len(outcomes)
    same_outcome = np.bincount(outcomes)[outcomes[rows]] - sizes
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
    expected = np.log(same_outcome + 0.5) + total - rarest * (same_outcome > 0)
    return np.asarray(expected < np.log(_CHANCE_MATCHES))
