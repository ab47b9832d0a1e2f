"""Confidence limits for each group's mean that hold in small groups, and for pairs of groups.

A small group that happens to draw none of the rare, large values has a low mean and a low
variance at once, and resampling it cannot reveal that. The limits here do not take the variance
from the group's rows alone. Those of two groups are combined by the method of variance estimates
recovery (MOVER; Zou and Donner, 2008), which keeps their asymmetry.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from uvdro._utils.typing import BoolArray, FloatArray, IndexArray
from uvdro.noise._bootstrap import Estimate
from uvdro.noise._inputs import Groups

FEWEST_ROWS = 30
_FEWEST_EVENTS = 5
# Each group's variance borrows this many rows' worth of the pooled one.
_BORROWED_ROWS = 5


class Limits(NamedTuple):
    """Values and the ends of their intervals, with an entry for each group or pair."""

    value: FloatArray
    low: FloatArray
    high: FloatArray

    def estimates(self) -> list[Estimate]:
        return [Estimate(*row) for row in (np.column_stack(self) + 0.0).tolist()]

    def at(self, places: IndexArray | BoolArray) -> "Limits":
        return Limits(*(part[places] for part in self))

    def hull(self, other: "Limits") -> "Limits":
        """Widen the intervals to hold those of `other`."""
        return Limits(self.value, np.fmin(self.low, other.low), np.fmax(self.high, other.high))

    def sizes(self) -> "Limits":
        """Map signed gaps to their sizes, whose intervals can then include 0."""
        low = np.maximum(0.0, np.maximum(self.low, -self.high))
        return Limits(np.abs(self.value), low, np.maximum(-self.low, self.high))

    def largest(self) -> Estimate:
        """Return the largest size that is not NaN, from intervals that hold all at once."""
        return Estimate(*(float(np.fmax.reduce(part)) + 0.0 for part in self.sizes()))


@cache
def pairwise_critical_value(n_groups: int, level: float) -> float:
    """Return the number of standard errors that covers all pairs of groups at once (Tukey)."""
    if n_groups <= 2:
        return float(special.ndtri((1 + level) / 2))
    return float(stats.studentized_range.ppf(level, n_groups, np.inf) / np.sqrt(2))


def rate_limits(
    outcomes: FloatArray, groups: Groups, critical: float, chances: FloatArray | None = None
) -> Limits:
    """Return each group's share of ones, or with `chances` its ratio to their mean.

    These are Clopper and Pearson's limits at the number of independent rows that would give the
    same variance (Korn and Graubard, 1998). A group without weight gets NaN.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        rate, size, unit = groups.means(outcomes), groups.effective_sizes, np.ones(1)
        errors = outcomes - rate[groups.codes]
        if chances is not None:
            unit = groups.means(chances)
            errors = outcomes - (rate / unit)[groups.codes] * chances
            size = np.fmax(size, unit * (1 - unit) / groups.variances(chances * (1 - chances)))
        size = np.fmin(
            size, np.where(rate % 1, rate * (1 - rate), np.nan) / groups.variances(errors**2)
        )
        ones, others, tail = size * rate, size * (1 - rate), special.ndtr(-critical)
        low = np.where(rate == 0, 0, special.betaincinv(ones, others + 1, tail))
        high = np.where(rate == 1, 1, special.betaincinv(ones + 1, others, 1 - tail))
        return Limits(*(np.where(unit > 0, part / unit, np.nan) for part in (rate, low, high)))


def influences(values: FloatArray, groups: Groups) -> FloatArray:
    """Return each row's term in the error of its group's weighted mean, as a plain mean."""
    centred = values - groups.means(values)[groups.codes]
    terms: FloatArray = centred * groups.weights * (groups.sizes / groups.totals)[groups.codes]
    return terms


def variances_of_means(squares: FloatArray, sizes: IndexArray) -> FloatArray:
    """Return them from each group's sum of squared deviations, along the last axis."""
    pooled = squares.sum(axis=-1, keepdims=True) / (sizes - 1).sum()
    variances: FloatArray = (squares + _BORROWED_ROWS * pooled) / (sizes - 1 + _BORROWED_ROWS)
    return variances / sizes


def skewed_limits(values: FloatArray, groups: Groups, critical: float) -> Limits:
    """Return score limits: each variance moves with its mean, as the skew of all rows says."""
    means = groups.means(values)
    deviation, skew = _shape(values - means[groups.codes], groups)
    squares = np.bincount(groups.codes, (influences(values, groups) / deviation) ** 2).astype(float)
    shift = critical**2 * skew / (2 * groups.effective_sizes)
    reach = np.sqrt(shift**2 + critical**2 * variances_of_means(squares, groups.sizes))
    return Limits(means, means + deviation * (shift - reach), means + deviation * (shift + reach))


def too_small(values: FloatArray, groups: Groups) -> BoolArray:
    """Flag the groups with few rows, or too few to expect several of the rare values."""
    deviations = (
        values - np.average(values, weights=groups.weights) if groups.weights.any() else values
    )
    # For 0 and 1, the sum is 1 / (p (1 - p)): the rows that it takes to see one rare outcome.
    rows_an_event = _shape(deviations, groups)[1] ** 2 + 4
    return ~(groups.effective_sizes >= max(FEWEST_ROWS, _FEWEST_EVENTS * rows_an_event))


def _shape(centred: FloatArray, groups: Groups) -> tuple[float, float]:
    """Return the standard deviation and the skewness, or 1 and 0 if nothing varies."""
    unit = np.abs(centred[groups.weights > 0]).max(initial=0)
    if unit == 0:
        return 1.0, 0.0
    second, third = (np.average((centred / unit) ** k, weights=groups.weights) for k in (2, 3))
    return float(unit * np.sqrt(second)), float(third / second**1.5)


def differences(limits: Limits, pairs: IndexArray) -> Limits:
    """Return each pair's second value less its first."""
    first, second = limits.at(pairs[:, 0]), limits.at(pairs[:, 1])
    gaps = second.value - first.value
    below = np.hypot(second.value - second.low, first.high - first.value)
    above = np.hypot(second.high - second.value, first.value - first.low)
    return Limits(gaps, gaps - below, gaps + above)


def ratios(limits: Limits, pairs: IndexArray) -> Limits:
    """Return each pair's second value over its first, for values that cannot be negative."""

    def lowest(top: Limits, bottom: Limits) -> FloatArray:
        # The ratio r at which the interval of top - r * bottom just reaches 0.
        product, a = top.value * bottom.value, top.low * (2 * top.value - top.low)
        b = bottom.high * (2 * bottom.value - bottom.high)
        root = a / (product + np.sqrt(np.maximum(product**2 - a * b, 0)))
        return np.where((a == 0) & ~np.isnan(b), 0, root)

    first, second = limits.at(pairs[:, 0]), limits.at(pairs[:, 1])
    with np.errstate(divide="ignore", invalid="ignore"):
        return Limits(second.value / first.value, lowest(second, first), 1 / lowest(first, second))
