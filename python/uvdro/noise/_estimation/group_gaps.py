"""Gaps in mean loss between groups, for any model."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri

from uvdro._utils.formatting import format_table
from uvdro._utils.typing import FloatArray, IndexArray, Seed
from uvdro._utils.validation import make_rng
from uvdro.noise._bootstrap import Estimate, fold, row_sums, upper_quantile
from uvdro.noise._inputs import Groups, Pair, as_groups, as_vector, check_aligned, check_resampling
from uvdro.noise._results import JsonResult, data_frame
from uvdro.noise._theory.least_squares import all_pairs, pair_gaps

# Each group's variance borrows this many rows' worth of the pooled one. Otherwise a small group
# that happens to have no errors would claim to know its mean loss exactly.
_BORROWED_ROWS = 5


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class GroupGaps(JsonResult):
    """Mean losses by group and their differences.

    Attributes
    ----------
    largest_gap : float
        The highest mean loss less the lowest: the statistical loss discrepancy.
    interval : tuple of two float
        Its confidence interval, which starts at 0 unless some pair clearly differs.
    largest_pair : tuple of two labels
        The groups with the lowest and the highest mean loss.
    means, sizes : dict
        Mean loss and rows by group label.
    pairwise : dict from a pair of labels to Estimate
        The second group's mean less the first's, for labels in sorted order. The intervals hold
        for all pairs at once.
    confidence_level : float
        Level of the intervals.
    """

    largest_gap: float
    interval: tuple[float, float]
    largest_pair: Pair
    means: dict[Hashable, float]
    sizes: dict[Hashable, int]
    pairwise: dict[Pair, Estimate]
    confidence_level: float

    def __repr__(self) -> str:
        rows = [[str(g), f"{self.sizes[g]:,}", f"{mean:.4g}"] for g, mean in self.means.items()]
        low, high = self.largest_pair
        return (
            f"{format_table([['group', 'rows', 'mean loss'], *rows])}\n"
            f"Largest gap, {high} minus {low}, with its {100 * self.confidence_level:g}% interval: "
            f"{Estimate(self.largest_gap, *self.interval):.3g}"
        )

    def to_frame(self) -> Any:
        """Return the pairwise gaps and their intervals as a DataFrame."""
        return data_frame([{"pair": pair, "gap": gap} for pair, gap in self.pairwise.items()])

    def _content(self) -> dict[str, Any]:
        return {
            "largest_gap": self.largest_gap,
            "interval": self.interval,
            "largest_pair": self.largest_pair,
            "groups": [
                {"group": g, "size": n, "mean": self.means[g]} for g, n in self.sizes.items()
            ],
            "pairwise": [{"pair": pair, "gap": gap} for pair, gap in self.pairwise.items()],
            "confidence_level": self.confidence_level,
        }


def group_gaps(
    losses: Any,
    groups: Any,
    *,
    n_resamples: int = 1000,
    confidence_level: float = 0.95,
    random_state: Seed = None,
) -> GroupGaps:
    """Compare mean losses between groups, with intervals that allow for how many there are.

    The largest of many noisy gaps is positive even when the groups are alike, and so are all its
    resamples. This bootstraps the largest studentised error over the signed gaps instead, and
    derives the largest gap's interval from theirs.

    Parameters
    ----------
    losses : array-like of shape (n_samples,)
        Any loss or score for each row, best from held-out rows.
    groups : array-like of shape (n_samples,) or (n_samples, n_columns)
        Labels of any hashable type. Several columns give their intersections.
    n_resamples : int, default=1000
        Bootstrap resamples of rows within groups.
    confidence_level : float, default=0.95
        Level of the intervals.
    random_state : int, Generator or RandomState, optional
        Seeds the resamples.

    Returns
    -------
    GroupGaps
    """
    check_aligned(losses=losses, groups=groups)
    check_resampling(n_resamples, confidence_level)
    values, encoded = as_vector(losses, "losses"), as_groups(groups)
    labels, pairs = encoded.labels, all_pairs(len(encoded.labels))
    means = np.array([values[rows].mean() for rows in encoded.rows])
    margins = _margins(
        values - means[encoded.codes],
        encoded,
        n_resamples,
        confidence_level,
        make_rng(random_state),
    )
    gaps = pair_gaps(means, pairs)
    low, high = fold(gaps - margins, gaps + margins)
    order = np.argsort(means, kind="stable")
    return GroupGaps(
        largest_gap=float(np.ptp(means)),
        interval=(float(low.max()), float(high.max())),
        largest_pair=(labels[order[0]], labels[order[-1]]),
        means=dict(zip(labels, means.tolist(), strict=True)),
        sizes=dict(zip(labels, encoded.sizes.tolist(), strict=True)),
        pairwise={
            (labels[j], labels[k]): Estimate(gap, gap - margin, gap + margin)
            for (j, k), gap, margin in zip(pairs, gaps.tolist(), margins.tolist(), strict=True)
        },
        confidence_level=float(confidence_level),
    )


def _margins(
    centred: FloatArray, groups: Groups, n_resamples: int, level: float, rng: np.random.Generator
) -> FloatArray:
    """Return the half-widths of simultaneous intervals for all pairs."""
    sizes, pairs = groups.sizes, all_pairs(len(groups.labels))
    unit = np.abs(centred).max()
    if unit == 0:
        return np.zeros(len(pairs))
    powers = np.column_stack([centred / unit, (centred / unit) ** 2])
    squares = np.array([powers[rows, 1].sum() for rows in groups.rows])

    def statistics(rows: IndexArray) -> FloatArray:
        return powers[rows]

    def variances_of_means(squares: FloatArray) -> FloatArray:
        pooled = squares.sum(axis=-1, keepdims=True) / (sizes - 1).sum()
        variances: FloatArray = (squares + _BORROWED_ROWS * pooled) / (sizes - 1 + _BORROWED_ROWS)
        return np.maximum(variances, 1e-24) / sizes  # a resample of tiny groups may not vary

    first, second = np.stack([row_sums(statistics, r, rng, n_resamples) for r in groups.rows]).T
    errors, variances = first / sizes, variances_of_means(second - first**2 / sizes)
    worst = np.zeros(n_resamples)
    for k in range(1, len(sizes)):  # a group at a time, to keep memory linear in groups
        ratios = (errors[:, :k] - errors[:, [k]]) ** 2 / (variances[:, :k] + variances[:, [k]])
        worst = np.maximum(worst, ratios.max(axis=1))
    spreads = variances_of_means(squares)[pairs].sum(axis=1)
    # A group whose losses are all equal never varies in a resample, hence the normal floor.
    critical = max(np.sqrt(upper_quantile(worst, level)), ndtri((1 + level) / 2))
    margins: FloatArray = unit * critical * np.sqrt(spreads)
    return margins
