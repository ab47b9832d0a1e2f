"""Whether the notes on one row are more alike than those on different rows."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from scipy import sparse

from uvdro._annotations.embedders import embed
from uvdro._results import Result, Summary
from uvdro._utils.labels import factorize
from uvdro._utils.messages import count

_MAX_ROWS = 5_000  # whose notes are embedded


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class Agreement(Result):
    """How much more alike two notes are when they describe the same row.

    Attributes
    ----------
    replicates : float
        Mean cosine similarity over all pairs of notes on one row. NaN if there are none.
    random_pairs : float
        The same over all pairs of notes on different rows. NaN if there are none.
    n_pairs : int
        Number of pairs of replicates.
    """

    replicates: float
    random_pairs: float
    n_pairs: int

    def _summarize(self) -> Summary:
        finding = (
            f"Notes on the same row have a similarity of {self.replicates:.2f} "
            f"({count(self.n_pairs, 'pair')}), against {self.random_pairs:.2f} for random pairs."
        )
        if not self.n_pairs:
            finding = "No row has two notes, so agreement cannot be measured."
        return Summary("Agreement", [finding], [], asdict(self), {"table": [asdict(self)]})


def measure_agreement(notes: Sequence[list[str]], embedder: Any, *, is_closed: bool) -> Agreement:
    sizes, rng = np.array(list(map(len, notes))), np.random.default_rng(0)
    if not sizes.any():
        return Agreement(replicates=np.nan, random_pairs=np.nan, n_pairs=0)
    limit = None if is_closed else _MAX_ROWS
    replicated, filled = (rng.permutation(np.flatnonzero(sizes > n))[:limit] for n in (1, 0))
    rows = np.union1d(replicated, filled)
    strings, which = factorize([note for row in rows for note in notes[row]])
    vectors = sparse.csr_array(np.eye(len(strings)) if is_closed else embed(strings, embedder))
    is_known = 1.0 * (abs(vectors).sum(axis=1)[which] > 0)
    places = np.repeat(rows, sizes[rows]), which
    tally = sparse.csr_array((is_known, places), shape=(len(notes), len(strings)))
    # The squared length of a sum of unit vectors is the sum of all their dot products.
    sums, counted = tally @ vectors, tally.sum(axis=1)
    squares, sizes[rows] = sums.power(2).sum(axis=1), counted[rows]
    n_same = (counted * (counted - 1))[replicated].sum()
    n_other = counted[filled].sum() ** 2 - (counted**2)[filled].sum()
    across = np.square(sums[filled].sum(axis=0)).sum() - squares[filled].sum()
    return Agreement(
        replicates=float((squares - counted)[replicated].sum() / n_same) if n_same else np.nan,
        random_pairs=float(across / n_other) if n_other else np.nan,
        n_pairs=int(sizes @ (sizes - 1)) // 2,
    )
