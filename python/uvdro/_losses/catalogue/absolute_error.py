"""The size of the error. Having no curvature, it scores models but does not train them."""

import numpy as np

from uvdro._losses.definition import LossDefinition
from uvdro._utils.typing import FloatArray


class AbsoluteError(LossDefinition):
    title = "absolute error"

    def values(self, y: FloatArray, predictions: FloatArray) -> FloatArray:
        return np.abs(predictions - y)


LOSS = AbsoluteError()
