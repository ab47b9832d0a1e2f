"""The square of the error."""

import numpy as np

from uvdro._losses.protocols import Expansion
from uvdro._losses.regression import RegressionLoss
from uvdro._utils.typing import FloatArray


class SquaredError(RegressionLoss):
    title = "squared error"

    def expand(self, scores: FloatArray, targets: FloatArray) -> Expansion:
        return _SquaredExpansion(scores - targets)

    def best_constant(self, targets: FloatArray, masses: FloatArray) -> float:
        return float(masses @ targets / (masses.sum() or 1))


class _SquaredExpansion:
    def __init__(self, errors: FloatArray) -> None:
        self.values, self.slopes = errors[0] ** 2, 2 * errors

    def bend(self, change: FloatArray) -> FloatArray:
        return 2 * change

    def tangent_drop(self, change: FloatArray) -> FloatArray:
        return np.asarray(np.square(change).sum(axis=0))


LOSS = SquaredError()
