"""Intervals on groups' means, on their ratio, and on the change in the worst of them.

For losses they are t intervals on the logarithm of each mean, which suits values that are positive
and skewed, and gives changes as ratios. A cluster of rows counts as one observation.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy import stats

from uvdro._results.intervals import Estimate, Limits
from uvdro._utils.typing import FloatArray, IndexArray

_TAIL = 0.025
_NO_BOUND = 10.0  # as a logarithm; a wider margin says nothing


class GroupMeans:
    """Weighted means within groups, each of which has rows. Rows of the group -1 are left out.

    Of several `clusterings`, such as by person and by period, the least favourable counts.
    `floor` is added to each loss, since ratios of rounding errors would mean nothing.
    """

    def __init__(
        self,
        codes: IndexArray,
        weights: FloatArray,
        clusterings: Sequence[IndexArray] = (),
        floor: float = 1e-10,
    ) -> None:
        self._floor, self._rows = floor, codes >= 0
        self._codes, weights = codes[self._rows], weights[self._rows]
        self._shares = weights / np.bincount(self._codes, weights)[self._codes]
        self._units = []  # the part of a cluster in one group: each row's, and each one's group
        for clusters in clusterings or [np.arange(len(codes))]:
            keys = np.ravel_multi_index((codes, clusters), (len(codes), clusters.max() + 1), "clip")
            _, first, units = np.unique(keys[self._rows], return_index=True, return_inverse=True)
            self._units.append((units, self._codes[first]))
        effective_sizes = 1 / self._sums_of_squares(np.ones(len(weights)))
        self._freedom = np.maximum(effective_sizes - 1, 1e-9)

    def estimates(self, losses: FloatArray) -> list[Estimate]:
        means, relative = self._means(losses)
        return list(map(_times, means.tolist(), self._own_margins(relative).tolist()))

    def ratio(self, losses: FloatArray) -> Estimate:
        """The second of two groups' means over the first's."""
        means, relative = self._means(losses)
        return _times(float(means[1] / means[0]), math.hypot(*self._own_margins(relative)))

    def signed(self, values: FloatArray) -> list[Estimate]:
        """For values that may be negative."""
        means = np.bincount(self._codes, self._shares * values[self._rows]).astype(np.float64)
        margins = self._own_margins(values[self._rows] - means[self._codes])
        return Limits.around(means, margins).estimates()

    def worst_change(self, before: FloatArray, after: FloatArray) -> Estimate:
        """The largest mean of `after` over the largest mean of `before`, less 1.

        Which group is worst is itself estimated, and the largest of several noisy means is too
        large. So every group after is set against every group before, with the tail shared among
        the groups that the data could pick. A group set against itself is compared row by row.
        """
        if np.array_equal(before, after):
            return Estimate(0.0, 0.0, 0.0)
        (old, old_relative), (new, new_relative) = self._means(before), self._means(after)
        ratios = np.log(new[:, None] / old)
        variances = self._variances(new_relative)[:, None] + self._variances(old_relative)
        np.fill_diagonal(variances, self._paired_variances(old_relative, new_relative))
        freedom = np.minimum.outer(self._freedom, self._freedom)
        margins = _margins(_TAIL / len(old), freedom, variances)
        margins[margins >= _NO_BOUND] = np.inf
        low, high = (ratios - margins).max(axis=0).min(), (ratios + margins).min(axis=1).max()
        return Estimate(*np.expm1([ratios.max(axis=0).min(), low, high]).tolist())

    def _means(self, losses: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Each group's mean, and each row's relative distance from its group's."""
        losses = losses[self._rows] + self._floor
        means = np.bincount(self._codes, self._shares * losses).astype(np.float64)
        return means, losses / means[self._codes] - 1

    def _own_margins(self, deviations: FloatArray) -> FloatArray:
        """A variance that rests on a few large terms has few degrees of freedom (Satterthwaite)."""
        squares, fourths = self._sums_of_squares(deviations), self._sums_of_squares(deviations, 2)
        freedom = np.minimum(self._freedom, 2 * (squares**2 + 1e-300) / (fourths + 1e-300))
        return _margins(_TAIL, freedom, squares * (1 + 1 / self._freedom))

    def _variances(self, deviations: FloatArray) -> FloatArray:
        return self._sums_of_squares(deviations) * (1 + 1 / self._freedom)

    def _paired_variances(self, old: FloatArray, new: FloatArray) -> FloatArray:
        """By the jackknife: one huge loss would otherwise make its own change look certain."""
        sums = []
        for units, groups in self._units:
            rests = (1 - np.bincount(units, self._shares * (1 + each)) for each in (old, new))
            before, after = (np.log(np.maximum(rest, 1e-15)) for rest in rests)
            sums.append(np.bincount(groups, (after - before) ** 2))
        return np.asarray(np.max(sums, axis=0))

    def _sums_of_squares(self, values: FloatArray, power: int = 1) -> FloatArray:
        sums = [
            np.bincount(groups, np.square(np.bincount(units, self._shares * values)) ** power)
            for units, groups in self._units
        ]
        return np.asarray(np.max(sums, axis=0))


def _margins(tail: float, freedom: FloatArray, variances: FloatArray) -> FloatArray:
    """Infinite for a group that is in effect one cluster, whose spread cannot be measured."""
    margins = stats.t.isf(tail, np.maximum(freedom, 1)) * np.sqrt(variances)
    return np.where(freedom > 0.5, margins, np.inf)


def _times(value: float, margin: float) -> Estimate:
    factor = math.exp(margin) if margin < _NO_BOUND else math.inf
    return Estimate(value, value / factor, value * factor)
