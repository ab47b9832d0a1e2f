"""A figure with its interval, and the arithmetic that several kinds of interval share."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import stats

from uvdro._results.formatting import format_number
from uvdro._utils.typing import FloatArray


class Estimate(NamedTuple):
    """A value and the ends of its confidence interval, which may be infinite."""

    value: float
    low: float
    high: float

    def __format__(self, spec: str) -> str:
        """Give "value [low, high]", by a number format or else as a person would write them."""
        return (
            self.written(lambda part: format(part, spec)) if spec else self.written(format_number)
        )

    def written(self, write: Callable[[float], str]) -> str:
        """Give the same with each number written by a function. An unknown interval is left out."""
        value, low, high = map(write, self)
        if np.isnan(self.value) or not any(self):
            return "undefined" if any(self) else "0"
        return value if np.isnan(self.low) else f"{value} [{low}, {high}]"

    def columns(self, name: str) -> dict[str, float]:
        """Give the three numbers as columns of a table: `name`, `name`_low and `name`_high."""
        return dict(zip([name, f"{name}_low", f"{name}_high"], self, strict=True))


def mean_and_margin(repeats: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The mean of independent repeats, one a row, and the half-width of its 95% t interval."""
    error = repeats.std(axis=0, ddof=1) / np.sqrt(len(repeats))
    return repeats.mean(axis=0), stats.t.ppf(0.975, len(repeats) - 1) * error


def count_effective(weights: FloatArray) -> float:
    """Kish's effective number of rows."""
    scaled = weights / weights.max()
    return float(scaled.sum() ** 2 / (scaled @ scaled))
