"""Confidence limits for each group's mean that hold in small groups, and for pairs of groups.

A small group that happens to draw none of the rare, large values has a low mean and a low
variance at once, and resampling it cannot reveal that. The limits here do not take the variance
from the group's rows alone.
"""

from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeAlias

import numpy as np
from scipy import special

from uvdro._inputs import Groups
from uvdro._results.intervals import (
    Limits,
    critical_value,
    pairwise_critical_value,
    resampled_margins,
)
from uvdro._utils.typing import BoolArray, FloatArray, IndexArray
from uvdro._utils.validation import check_count, check_share

_BORROWED_ROWS = 5  # each group's variance borrows this many rows' worth of the pooled one
WIDEST_RATE = 0.3  # of an interval that can be judged; for a mean it is one standard deviation
_TILE_VALUES, _BLOCK_PAIRS = 2**19, 32  # what fits in a cache
# A resampled row's weight is the first, or the second one time in four: mean and variance 1.
_LIGHT, _HEAVY = 1 - 3**-0.5, 1 + 3**0.5
Pair: TypeAlias = tuple[Hashable, Hashable]


class GroupPairs:
    """Weighted rows in groups, to be compared pair by pair at one confidence level.

    Limits come in twos: those that hold for all groups at once, and those to combine for pairs.
    """

    def __init__(self, groups: Groups, weights: FloatArray, level: float) -> None:
        self.groups, self.weights, self.level, n = groups, weights, level, len(groups.labels)
        self.pairs = all_pairs(n)
        self.criticals = critical_value(n, level), pairwise_critical_value(n, level)

    def by_group(self, entries: Iterable[Any]) -> dict[Hashable, Any]:
        return dict(zip(self.groups.labels, entries, strict=True))

    def by_pair(self, entries: Iterable[Any]) -> dict[Pair, Any]:
        named = ((self.groups.labels[j], self.groups.labels[k]) for j, k in self.pairs.tolist())
        return dict(zip(named, entries, strict=True))

    def _variances(self, row_variances: Any) -> FloatArray:
        """Those of the groups' weighted means."""
        sums, weights = self.groups.sums, self.weights
        return sums(weights**2 * row_variances) / sums(weights) ** 2

    @np.errstate(divide="ignore", invalid="ignore")
    def rates(self, ones: BoolArray, chances: FloatArray | None = None) -> list[Limits]:
        """Each group's share of ones, or with `chances` its ratio to their mean.

        These are Clopper and Pearson's limits at the number of independent rows that would give
        the same variance (Korn and Graubard, 1998). A group without weight gets NaN.
        """
        rate, size = self.groups.means(ones.astype(float), self.weights), 1 / self._variances(1)
        unit, errors = np.ones(1), ones - rate[self.groups.codes]
        if chances is not None:
            unit = self.groups.means(chances, self.weights)
            errors = ones - (rate / unit)[self.groups.codes] * chances
            size = np.fmax(size, unit * (1 - unit) / self._variances(chances * (1 - chances)))
        binomial = np.where(rate % 1, rate * (1 - rate), np.nan)
        size = np.fmin(size, binomial / self._variances(errors**2))
        hits, misses, found = size * rate, size * (1 - rate), []
        for tail in special.ndtr(np.negative(self.criticals)):
            low = np.where(rate == 0, 0, special.betaincinv(hits, misses + 1, tail))
            high = np.where(rate == 1, 1, special.betaincinv(hits + 1, misses, 1 - tail))
            found.append(Limits(*np.where(unit > 0, [rate, low, high] / unit, np.nan)))
        return found

    @np.errstate(divide="ignore", invalid="ignore")
    def means(self, values: FloatArray, may_shorten: bool = False) -> list[Limits]:
        """Student's limits, in which a variance moves with its mean as all rows' skew says."""
        means, sizes = self.groups.means(values, self.weights), 1 / self._variances(1)
        centred, shares = values - means[self.groups.codes], self.weights / self.weights.sum()
        unit = np.abs(centred).max() or 1.0
        pooled = shares @ (squares := np.square(centred / unit))
        skew = shares @ (squares * centred / unit) / (pooled or 1.0) ** 1.5
        own, freedom = self._variances(squares) * sizes**2, np.maximum(sizes - 1, 1e-3)
        borrowing = (own + _BORROWED_ROWS * pooled) / (freedom + _BORROWED_ROWS)
        deviations, found = unit * np.sqrt(np.maximum(own / freedom, borrowing)), []
        for t in special.stdtrit(np.maximum(freedom, 1), special.ndtr(self.criticals)[:, None]):
            shift = t**2 * skew / (2 * sizes)
            reach = np.sqrt(shift**2 + t**2 / sizes) + np.outer([-1, 1], shift)
            reach = reach if may_shorten else np.maximum(reach, t / np.sqrt(sizes))
            found.append(Limits.around(means, np.where(sizes > 1.5, deviations * reach, np.inf)))
        return found

    def allowance(self, values: FloatArray) -> FloatArray:
        """How far `means` reach below and above each pair's gap, beyond what resampling shows."""
        limits, sizes = self.means(values, may_shorten=True)[1], self.groups.sizes
        squares = np.square(values - limits.value[self.groups.codes])
        resampled = np.sqrt((self._variances(squares) * sizes / (sizes + 1))[self.pairs].sum(1))
        gap, low, high = limits.differences(self.pairs)
        return np.asarray([gap - low, high - gap] - self.criticals[1] * resampled).clip(0)

    def margins(self, errors: Callable[[IndexArray], FloatArray]) -> FloatArray:
        """`resampled_margins` for all pairs, given the errors for some places in `pairs`."""
        blocks = np.array_split(np.arange(len(self.pairs)), 1 + len(self.pairs) // _BLOCK_PAIRS)
        return resampled_margins(map(errors, blocks), self.level)

    def resampled_gaps(self, means: FloatArray, values: FloatArray) -> Limits:
        """From the means of some rows' `values` by group, as (groups, 1 + resamples)."""
        (first, second), errors = self.pairs.T, np.ascontiguousarray(means[:, 1:] - means[:, :1])
        reach = self.margins(lambda block: errors[second[block]] - errors[first[block]])
        return Limits.around(means[second, 0] - means[first, 0], reach + self.allowance(values))

    def stretch(self, pair: tuple[int, int]) -> float:
        """By how much to widen a resampled interval that may rest on the mean of so few rows."""
        n = self.groups.sizes[list(pair)].min()
        ratio = special.stdtrit(n - 1, (1 + self.level) / 2) / critical_value(1, self.level)
        return float(ratio * np.sqrt((n + 1) / (n - 1))) if n > 1 else np.inf

    def clearest(self, values: FloatArray) -> tuple[int, int]:
        """The pair whose means differ by most for certain, or else by most for their interval."""
        gaps = self.means(values)[1].differences(self.pairs)
        size, least, _ = gaps.sizes()
        order = np.lexsort([-size / (gaps.high - gaps.low + 1e-300), -least])
        return tuple(self.pairs[order[0]].tolist())

    def too_small(self, own: Limits, gaps: Limits, widest: FloatArray | float) -> BoolArray:
        """Flag the groups whose interval is wide, and cannot tell them from any other group."""
        flagged: BoolArray = ~(own.high - own.low <= widest)
        flagged[self.pairs[gaps.sizes().low > 0]] = False
        return flagged


def check_resampling(n_resamples: int, confidence_level: float) -> None:
    check_share(confidence_level, "confidence_level", strict=True)
    check_count(n_resamples, "n_resamples", minimum=round(2 / (1 - confidence_level)))


def resampled_sums(
    terms: Callable[[IndexArray], FloatArray], rows: IndexArray, n: int, rng: np.random.Generator
) -> FloatArray:
    """Sum each row's `terms` under `n` sets of random weights, as (resamples, terms).

    A weight costs two random bits, and is never 0, so no resample loses a rare category.
    """
    sums: Any = 0.0
    for tile in np.array_split(rows, 1 + len(rows) // max(_TILE_VALUES // n, 128)):
        bits = rng.integers(256, size=(2, n, len(tile) // 8 + 1), dtype=np.uint8)
        is_heavy, values = np.unpackbits(bits[0] & bits[1], axis=1, count=len(tile)), terms(tile)
        sums += is_heavy.astype(np.float64) @ ((_HEAVY - _LIGHT) * values)
        sums += _LIGHT * values.sum(axis=0)
    return np.asarray(sums)


def all_pairs(n_groups: int) -> IndexArray:
    """Return the (pairs, 2) array of groups j < k."""
    return np.column_stack(np.triu_indices(n_groups, k=1))
