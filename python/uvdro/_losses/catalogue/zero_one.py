"""1 for a wrong class, and 0 for the right one."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from uvdro._losses.definition import LossDefinition
from uvdro._utils.typing import FloatArray


class ZeroOne(LossDefinition):
    title = "error rate"
    reads = "labels"

    def values(self, y: NDArray[Any], predictions: NDArray[Any]) -> FloatArray:
        return np.asarray(predictions != y, dtype=np.float64)


LOSS = ZeroOne()
