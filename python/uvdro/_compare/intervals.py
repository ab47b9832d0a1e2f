"""Intervals on groups' mean losses, and on the change in the worst of them.

They are t intervals on the logarithm of each mean, which suits losses that are positive and
skewed, and gives changes as ratios.
"""

from typing import NamedTuple

import numpy as np
from scipy import stats

from uvdro._utils.typing import FloatArray, IndexArray

_TAIL = 0.025
_NO_BOUND = 10.0  # as a logarithm; a wider margin says no more, and could overflow


class Interval(NamedTuple):
    """An estimate and its 95% interval."""

    value: float
    low: float
    high: float


class GroupMeans:
    """Weighted means within groups, each of which has rows. Rows of the group -1 are left out."""

    def __init__(self, codes: IndexArray, weights: FloatArray | None, floor: float = 1e-10) -> None:
        """`floor` is added to each loss, since ratios of rounding errors would mean nothing."""
        self._floor, weights = floor, np.ones(len(codes)) if weights is None else weights
        self._rows = codes >= 0
        self._codes, weights = codes[self._rows], weights[self._rows]
        self._shares = weights / np.bincount(self._codes, weights)[self._codes]
        effective_sizes = 1 / np.bincount(self._codes, self._shares**2)
        self._freedom = np.maximum(effective_sizes - 1, 1)

    def intervals(self, losses: FloatArray) -> list[Interval]:
        means, relative = self._means(losses)
        reach = np.exp(stats.t.isf(_TAIL, self._freedom) * np.sqrt(self._variances(relative)))
        return list(map(Interval, *np.array([means, means / reach, means * reach]).tolist()))

    def worst_change(self, before: FloatArray, after: FloatArray) -> Interval:
        """The largest mean of `after` over the largest mean of `before`, less 1.

        Which group is worst is itself estimated, and the largest of several noisy means is too
        large. So every group after is set against every group before, with the tail shared among
        the groups that the data could pick. A group set against itself is compared row by row.
        """
        (old, old_relative), (new, new_relative) = self._means(before), self._means(after)
        ratios = np.log(new[:, None] / old)
        variances = self._variances(new_relative)[:, None] + self._variances(old_relative)
        np.fill_diagonal(variances, self._variances(new_relative - old_relative))
        freedom = np.minimum.outer(self._freedom, self._freedom)
        margins = np.minimum(stats.t.isf(_TAIL / len(old), freedom) * np.sqrt(variances), _NO_BOUND)
        low, high = (ratios - margins).max(axis=0).min(), (ratios + margins).min(axis=1).max()
        return Interval(*np.expm1([ratios.max(axis=0).min(), low, high]).tolist())

    def _means(self, losses: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Each group's mean, and each row's relative distance from its group's."""
        losses = losses[self._rows] + self._floor
        means = np.bincount(self._codes, self._shares * losses).astype(np.float64)
        return means, losses / means[self._codes] - 1

    def _variances(self, deviations: FloatArray) -> FloatArray:
        return np.bincount(self._codes, (self._shares * deviations) ** 2) * (1 + 1 / self._freedom)
