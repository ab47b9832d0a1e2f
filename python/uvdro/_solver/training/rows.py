"""The training rows, with identical ones merged."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from uvdro._solver.distances.duplicates import joint_codes, representatives, row_codes
from uvdro._solver.distances.rows import RowDistances, coincident_groups
from uvdro._utils.typing import BoolArray, FloatArray, IndexArray, Matrix


@dataclass(frozen=True, slots=True, eq=False)
class TrainingRows:
    """Which of the user's rows the solver sees, and with what share of the weight."""

    kept: IndexArray
    shares: FloatArray
    is_present: BoolArray  # for each of the user's rows
    kept_of_present: IndexArray

    @classmethod
    def unmerged(cls, weights: FloatArray) -> "TrainingRows":
        kept = np.flatnonzero(weights)
        return cls(kept, weights[kept] / weights.sum(), weights > 0, np.arange(len(kept)))

    @classmethod
    def merged(
        cls, X: Matrix, y: FloatArray, annotations: Sequence[RowDistances], weights: FloatArray
    ) -> "TrainingRows":
        """Merge and sort by content, so that neither repeats nor row order can change a fit."""
        present = np.flatnonzero(weights)

        def columns() -> Iterator[IndexArray]:  # lazily: distinct features settle it
            yield row_codes(X)[present]
            yield row_codes(y[:, None])[present]
            yield from (coincident_groups(distances)[present] for distances in annotations)

        codes = joint_codes(columns(), len(present))
        totals = np.bincount(codes, weights[present])
        return cls(present[representatives(codes)], totals / totals.sum(), weights > 0, codes)

    def expand(self, values: FloatArray) -> FloatArray:
        """From one value a kept row to one for each of the user's, with 0 for the weightless."""
        result = np.zeros(len(self.is_present))
        result[self.is_present] = values[self.kept_of_present]
        return result
