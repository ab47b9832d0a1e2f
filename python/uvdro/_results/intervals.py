"""A figure with its interval."""

from typing import NamedTuple

import numpy as np

from uvdro._results.formatting import format_number


class Estimate(NamedTuple):
    """A value and the ends of its confidence interval, which may be infinite."""

    value: float
    low: float
    high: float

    def __format__(self, spec: str) -> str:
        """Give "value [low, high]", by a number format or else as a person would write them."""
        if np.isnan(self.value):
            return "undefined"
        value, low, high = (format(part, spec) if spec else format_number(part) for part in self)
        return f"{value} [{low}, {high}]" if any(self) else "0"

    def columns(self, name: str) -> dict[str, float]:
        """Give the three numbers as columns of a table: `name`, `name`_low and `name`_high."""
        return dict(zip([name, f"{name}_low", f"{name}_high"], self, strict=True))
