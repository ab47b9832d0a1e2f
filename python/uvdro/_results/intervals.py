"""Figures with their intervals: the arithmetic, and how wide many must be to all hold."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, special

from uvdro._results.formatting import format_number
from uvdro._utils.typing import BoolArray, FloatArray, IndexArray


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


def count_effective(weights: FloatArray) -> float:
    """Kish's effective number of rows."""
    scaled = weights / weights.max()
    return float(scaled.sum() ** 2 / (scaled @ scaled))


class Limits(NamedTuple):
    """Values and the ends of their intervals.

    Those of independent figures are combined by the method of variance estimates recovery (MOVER;
    Zou and Donner, 2008), which keeps their asymmetry.
    """

    value: FloatArray
    low: FloatArray
    high: FloatArray

    @classmethod
    def around(cls, value: FloatArray, reach: Any) -> "Limits":
        """`reach` is a half-width, or has a row for each side."""
        below, above = np.broadcast_to(reach, (2, *value.shape))
        return cls(value, value - below, value + above)

    @classmethod
    def of_repeats(cls, repeats: FloatArray) -> "Limits":
        """The means of independent repeats, one a row, in 95% t intervals."""
        errors = repeats.std(axis=0, ddof=1) / np.sqrt(len(repeats))
        return cls.around(repeats.mean(axis=0), special.stdtrit(len(repeats) - 1, 0.975) * errors)

    def estimates(self) -> list[Estimate]:
        return list(map(Estimate, *(np.array(self) + 0.0).tolist()))  # no negative zeros

    def sizes(self) -> "Limits":
        """Map signed gaps to their sizes, whose intervals can then include 0."""
        low = np.maximum(0.0, np.maximum(self.low, -self.high))
        return Limits(np.abs(self.value), low, np.maximum(-self.low, self.high))

    def largest(self, counted: BoolArray | None = None) -> Estimate:
        """The largest size among the `counted`, if any is, in an interval that allows for all."""
        value, low, high = self.sizes()
        value = value[counted] if counted is not None and counted.any() else value
        return Estimate(*(float(np.fmax.reduce(part)) + 0.0 for part in (value, low, high)))

    def differences(self, pairs: IndexArray) -> "Limits":
        """Each pair's second value less its first."""
        first, second = (Limits(*np.array(self)[:, side]) for side in pairs.T)
        below = np.hypot(second.value - second.low, first.high - first.value)
        above = np.hypot(second.high - second.value, first.value - first.low)
        return Limits.around(second.value - first.value, [below, above])

    @np.errstate(divide="ignore", invalid="ignore")
    def ratios(self, pairs: IndexArray) -> "Limits":
        """Each pair's second value over its first, for values that cannot be negative."""

        def lowest(top: Limits, bottom: Limits) -> FloatArray:
            # The ratio r at which the interval of top - r * bottom just reaches 0.
            product, a = top.value * bottom.value, top.low * (2 * top.value - top.low)
            b = bottom.high * (2 * bottom.value - bottom.high)
            root = a / (product + np.sqrt(np.maximum(product**2 - a * b, 0)))
            return np.where((a == 0) & ~np.isnan(b), 0, root)

        first, second = (Limits(*np.array(self)[:, side]) for side in pairs.T)
        return Limits(second.value / first.value, lowest(second, first), 1 / lowest(first, second))


def critical_value(n_comparisons: float, level: float) -> float:
    """The number of standard errors that covers this many figures at once (Šidák)."""
    return float(special.ndtri((1 + level ** (1 / n_comparisons)) / 2))


@cache
def pairwise_critical_value(n_groups: int, level: float) -> float:
    """The same for all pairs of groups (Tukey)."""
    z = np.linspace(-8, 8, 161)  # the highest group's error
    density = 0.1 * n_groups * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)

    def excess(critical: float) -> Any:
        within = special.ndtr(z) - special.ndtr(z - critical * np.sqrt(2))
        return density @ within ** (n_groups - 1) - level

    return float(optimize.brentq(excess, 0, 10))


def resampled_margins(errors: Iterable[FloatArray], level: float) -> FloatArray:
    """The half-widths that hold `level` of the resamples' errors, in all figures at once.

    `errors` comes in blocks of (..., figures, resamples), which are overwritten. They are measured
    from the estimate and not from their own mean, so that an interval allows for bias. A failed
    resample, which is NaN in every figure, counts as infinitely far out.
    """
    scales, worst = [], np.zeros(1)
    for block in errors:
        if (failed := np.isnan(block[..., 0, :])).any():
            np.nan_to_num(block, copy=False)
        scales.append(np.sqrt(np.vecdot(block, block) / block.shape[-1]))
        block *= 1 / np.where(scales[-1] > 1e-150, scales[-1], np.inf)[..., None]
        farthest = np.abs(block, out=block).max(axis=-2)
        worst = np.maximum(worst, np.where(failed, np.inf, farthest))
    rank = min(int(np.ceil(level * (worst.shape[-1] + 1) - 1e-9)), worst.shape[-1]) - 1
    critical = np.sort(worst)[..., rank, None]
    with np.errstate(invalid="ignore"):
        return np.where(np.isinf(critical), np.inf, critical * np.concatenate(scales, axis=-1))
