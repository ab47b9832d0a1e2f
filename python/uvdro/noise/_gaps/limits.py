"""Confidence limits for each group's mean that hold in small groups, and for pairs of groups.

A small group that happens to draw none of the rare, large values has a low mean and a low
variance at once, and resampling it cannot reveal that. The limits here do not take the variance
from the group's rows alone. Those of two groups are combined by the method of variance estimates
recovery (MOVER; Zou and Donner, 2008), which keeps their asymmetry.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, special

from uvdro._inputs import Groups
from uvdro._results import Estimate
from uvdro._utils.typing import BoolArray, FloatArray, IndexArray
from uvdro.noise._theory.least_squares import all_pairs

_BORROWED_ROWS = 5  # each group's variance borrows this many rows' worth of the pooled one
_WIDEST = 0.6  # in standard deviations, or 30 points of a rate


class Limits(NamedTuple):
    """Values and the ends of their intervals, with an entry for each group or pair."""

    value: FloatArray
    low: FloatArray
    high: FloatArray

    @classmethod
    def around(cls, value: FloatArray, reach: Any) -> "Limits":
        """`reach` is a half-width, or has a row for each side."""
        below, above = np.broadcast_to(reach, (2, *value.shape))
        return cls(value, value - below, value + above)

    def estimates(self) -> list[Estimate]:
        return list(map(Estimate, *(np.array(self) + 0.0).tolist()))

    def at(self, places: IndexArray | BoolArray) -> "Limits":
        return Limits(*(part[places] for part in self))

    def sizes(self) -> "Limits":
        """Map signed gaps to their sizes, whose intervals can then include 0."""
        low = np.maximum(0.0, np.maximum(self.low, -self.high))
        return Limits(np.abs(self.value), low, np.maximum(-self.low, self.high))

    def largest(self, counted: BoolArray | None = None) -> Estimate:
        """The largest size among the `counted`, if any is, in an interval that allows for all."""
        value, low, high = self.sizes()
        value = value[counted] if counted is not None and counted.any() else value
        return Estimate(*(float(np.fmax.reduce(part)) + 0.0 for part in (value, low, high)))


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


def _variances(row_variances: FloatArray, groups: Groups, weights: FloatArray) -> FloatArray:
    """Those of the groups' weighted means."""
    return groups.sums(weights**2 * row_variances) / groups.sums(weights) ** 2


@np.errstate(divide="ignore", invalid="ignore")
def rate_limits(
    ones: FloatArray,
    groups: Groups,
    weights: FloatArray,
    critical: float,
    chances: FloatArray | None = None,
) -> Limits:
    """Each group's share of ones, or with `chances` its ratio to their mean.

    These are Clopper and Pearson's limits at the number of independent rows that would give the
    same variance (Korn and Graubard, 1998). A group without weight gets NaN.
    """
    rate, unit = groups.means(ones, weights), np.ones(1)
    size, errors = 1 / _variances(unit, groups, weights), ones - rate[groups.codes]
    if chances is not None:
        unit = groups.means(chances, weights)
        errors = ones - (rate / unit)[groups.codes] * chances
        spread = _variances(chances * (1 - chances), groups, weights)
        size = np.fmax(size, unit * (1 - unit) / spread)
    binomial = np.where(rate % 1, rate * (1 - rate), np.nan)
    size = np.fmin(size, binomial / _variances(errors**2, groups, weights))
    hits, misses, tail = size * rate, size * (1 - rate), special.ndtr(-critical)
    low = np.where(rate == 0, 0, special.betaincinv(hits, misses + 1, tail))
    high = np.where(rate == 1, 1, special.betaincinv(hits + 1, misses, 1 - tail))
    return Limits(*(np.where(unit > 0, part / unit, np.nan) for part in (rate, low, high)))


@np.errstate(divide="ignore", invalid="ignore")
def mean_limits(values: FloatArray, groups: Groups, weights: FloatArray, critical: float) -> Limits:
    """Student's limits, in which each variance moves with its mean as the skew of all rows says."""
    means, sizes = groups.means(values, weights), 1 / _variances(np.ones(1), groups, weights)
    centred = values - means[groups.codes]
    unit = np.abs(centred).max() or 1.0
    squares = np.square(centred / unit)
    pooled = np.average(squares, weights=weights)
    skew = np.average(squares * centred / unit, weights=weights) / (pooled or 1.0) ** 1.5
    own, freedom = _variances(squares, groups, weights) * sizes**2, np.maximum(sizes - 1, 1e-3)
    variances = np.maximum(
        own / freedom, (own + _BORROWED_ROWS * pooled) / (freedom + _BORROWED_ROWS)
    )
    t = np.where(
        sizes > 1.5, special.stdtrit(np.maximum(freedom, 1), special.ndtr(critical)), np.nan
    )
    shift = t**2 * skew / (2 * sizes)
    reach = np.sqrt(shift**2 + t**2 / sizes) + np.outer([-1, 1], shift)
    return Limits.around(means, np.where(np.isnan(t), np.inf, unit * np.sqrt(variances) * reach))


def small_group_allowance(
    values: FloatArray, groups: Groups, weights: FloatArray, level: float
) -> FloatArray:
    """How far `mean_limits` reach below and above each pair's gap, beyond what resampling shows."""
    critical = pairwise_critical_value(len(groups.labels), level)
    limits, pairs = mean_limits(values, groups, weights, critical), all_pairs(len(groups.labels))
    squares, sizes = np.square(values - limits.value[groups.codes]), groups.sizes
    resampled = _variances(squares, groups, weights) * sizes / (sizes + 1)
    gaps = differences(limits, pairs)
    reach = np.array([gaps.value - gaps.low, gaps.high - gaps.value])
    allowance: FloatArray = np.maximum(reach - critical * np.sqrt(resampled[pairs].sum(axis=1)), 0)
    return allowance


def small_group_factor(n_rows: int, level: float) -> float:
    """By how much to stretch a resampled interval that may rest on the mean of so few rows."""
    if n_rows < 2:
        return np.inf
    ratio = special.stdtrit(n_rows - 1, (1 + level) / 2) / critical_value(1, level)
    return float(ratio * np.sqrt((n_rows + 1) / (n_rows - 1)))


def clearest_pair(
    values: FloatArray, groups: Groups, weights: FloatArray, level: float
) -> tuple[int, int]:
    """The groups whose means differ by most for certain, or else by most for their interval."""
    critical, pairs = (
        pairwise_critical_value(len(groups.labels), level),
        all_pairs(len(groups.labels)),
    )
    size, least, _ = (
        gaps := differences(mean_limits(values, groups, weights, critical), pairs)
    ).sizes()
    first, second = pairs[np.lexsort([-size / (gaps.high - gaps.low + 1e-300), -least])[0]].tolist()
    return first, second


def too_small(by_group: Limits, gaps: Limits, deviation: FloatArray | float) -> BoolArray:
    """Flag the groups whose interval is wide, and cannot tell them from any other group."""
    flagged: BoolArray = ~(by_group.high - by_group.low <= _WIDEST * deviation)
    flagged[all_pairs(len(flagged))[gaps.sizes().low > 0]] = False
    return flagged


def differences(limits: Limits, pairs: IndexArray) -> Limits:
    """Each pair's second value less its first."""
    first, second = limits.at(pairs[:, 0]), limits.at(pairs[:, 1])
    below = np.hypot(second.value - second.low, first.high - first.value)
    above = np.hypot(second.high - second.value, first.value - first.low)
    return Limits.around(second.value - first.value, [below, above])


@np.errstate(divide="ignore", invalid="ignore")
def ratios(limits: Limits, pairs: IndexArray) -> Limits:
    """Each pair's second value over its first, for values that cannot be negative."""

    def lowest(top: Limits, bottom: Limits) -> FloatArray:
        # The ratio r at which the interval of top - r * bottom just reaches 0.
        product, a = top.value * bottom.value, top.low * (2 * top.value - top.low)
        b = bottom.high * (2 * bottom.value - bottom.high)
        root = a / (product + np.sqrt(np.maximum(product**2 - a * b, 0)))
        return np.where((a == 0) & ~np.isnan(b), 0, root)

    first, second = limits.at(pairs[:, 0]), limits.at(pairs[:, 1])
    return Limits(second.value / first.value, lowest(second, first), 1 / lowest(first, second))
