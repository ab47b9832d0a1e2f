"""The arguments of `fit`, once read."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from uvdro._annotations import Variable
from uvdro._inputs import Rows
from uvdro._utils.typing import FloatArray, IndexArray
from uvdro._utils.validation import check_sample_weight


class TrainingData(NamedTuple):
    rows: Rows  # whose X is a matrix of finite numbers
    variables: list[Variable]

    @property
    def weights(self) -> FloatArray:
        """On a scale that cannot overflow."""
        return check_sample_weight(self.rows.weights, len(self.rows))

    def without(self, positions: IndexArray, weights: FloatArray) -> "TrainingData":
        """Under these weights, but with none at `positions`."""
        weights = np.where(np.isin(self.rows.positions, positions), 0.0, weights)
        return self._replace(rows=replace(self.rows, weights=weights))
