"""What the similar rows of a row's own class say of it.

With many classes a subpopulation looks different in each, which one linear model cannot follow.
But its rows lie together, so labels spread through it along a graph of nearest neighbours.
"""

import numpy as np
from sklearn.neighbors import NearestNeighbors

from uvdro._inputs.matrices import sample_rows
from uvdro._utils.labels import one_hot
from uvdro._utils.typing import FloatArray, IndexArray

_N_NEIGHBOURS = 5
_PERSISTENCE = 0.9  # of a vote, over one edge
_MAX_NODES = 1000  # in one class's graph


def neighbours_votes(
    features: FloatArray, classes: IndexArray, codes: IndexArray, rng: np.random.Generator
) -> FloatArray:
    """For each row, the shares of the codes among the other rows near it. A code of -1 is none."""
    ballots = one_hot(codes, codes.max() + 1)
    votes = np.tile(ballots[codes >= 0].mean(axis=0), (len(codes), 1))
    for rows in (np.flatnonzero(classes == label) for label in np.unique(classes)):
        parts = rows[codes[rows] >= 0], rows[codes[rows] < 0]
        nodes = np.concatenate([sample_rows(part, _MAX_NODES // 2, rng) for part in parts])
        if len(nodes) <= _N_NEIGHBOURS:
            continue
        search = NearestNeighbors(n_neighbors=_N_NEIGHBOURS).fit(features[nodes])
        heard = _influences(search.kneighbors_graph().toarray()) @ ballots[nodes]
        totals = heard.sum(axis=1, keepdims=True)
        votes[nodes] = np.divide(heard, totals, out=votes[nodes], where=totals > 0)
        if (rest := np.setdiff1d(rows, nodes)).size:
            votes[rest] = search.kneighbors_graph(features[rest]) @ votes[nodes] / _N_NEIGHBOURS
    return votes


def _influences(edges: FloatArray) -> FloatArray:
    """Between different nodes, the sum over all walks, with the longer ones discounted."""
    edges = edges + edges.T
    scales = 1 / np.sqrt(edges.sum(axis=1))
    walks = np.linalg.inv(np.eye(len(edges)) - _PERSISTENCE * scales[:, None] * edges * scales)
    np.fill_diagonal(walks, 0)
    return walks
