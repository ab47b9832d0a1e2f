"""The range of a column's training values, in a form that a model may store."""

import numpy as np

from uvdro._inputs.words import MIN_SHARED_ROWS
from uvdro._utils.typing import FloatArray


def bounds(values: FloatArray) -> tuple[float, float]:
    """The lowest and highest of some finite numbers, but nothing that one row wrote.

    The few most extreme at each end are left out, so a mistyped value does not widen the range.
    The ends are then rounded outwards, by at most a tenth of the distance between them.
    """
    rank = min(MIN_SHARED_ROWS - 1, len(values) // 20)
    low, high = map(float, np.partition(values, [rank, -1 - rank])[[rank, -1 - rank]])
    if high - low <= 1e-9 * abs(high):
        return low, high
    digits = 1 - int(np.floor(np.log10(high - low)))
    step = 10.0**-digits
    down, up = round(low, digits), round(high, digits)
    return round(down - step * (down > low), digits), round(up + step * (up < high), digits)
