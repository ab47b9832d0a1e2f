"""One annotated variable, ready for the solver."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np

from uvdro._solver.distances import RowDistances
from uvdro._utils.typing import BoolArray, IndexArray


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Variable:
    """An annotated variable and the distances it puts between rows.

    Attributes
    ----------
    name : str
        The columns it came from.
    kind : {"numeric", "cosine", "categorical", "text", "precomputed"}
        How they were read.
    distances : RowDistances
        Not normalised.
    missing : ndarray of bool, shape (n_rows,)
        Rows with no usable annotation. They are at distance 0 from each other.
    values : ndarray, sparse array or None
        One entry a row: a tuple of notes, a label, or a vector. None if precomputed.
    """

    name: str
    kind: Literal["numeric", "cosine", "categorical", "text", "precomputed"]
    distances: RowDistances = field(repr=False)
    missing: BoolArray = field(repr=False)
    values: Any = field(repr=False)

    def take(self, rows: IndexArray) -> Self:
        """Return the variable on the given rows, which may repeat."""
        return replace(
            self,
            distances=self.distances[rows],
            missing=self.missing[rows],
            values=None if self.values is None else self.values[rows],
        )


def unannotated(variables: Sequence[Variable], n_rows: int) -> BoolArray:
    """Mark the rows that no variable annotates."""
    return np.asarray(np.all([np.ones(n_rows, bool), *(v.missing for v in variables)], axis=0))
