"""Gaps in mean loss between groups, for any model."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from uvdro._results.formatting import format_table
from uvdro._utils.typing import FloatArray, Seed
from uvdro._utils.validation import make_rng
from uvdro.noise._bootstrap import Estimate, row_sums, upper_quantile
from uvdro.noise._estimation.limits import (
    Limits,
    differences,
    influences,
    pairwise_critical_value,
    rate_limits,
    skewed_limits,
    too_small,
    variances_of_means,
)
from uvdro.noise._inputs import Groups, Pair, as_groups, as_vector, check_resampling, weighted_rows
from uvdro.noise._results import JsonResult, data_frame, small_groups_note
from uvdro.noise._theory.least_squares import all_pairs, pair_gaps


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
    small_groups : tuple
        The groups that are too small to judge: they have under 30 rows, or too few to expect five
        of the rare losses. Their intervals hold, but finding no gap there says little.
    """

    largest_gap: float
    interval: tuple[float, float]
    largest_pair: Pair
    means: dict[Hashable, float]
    sizes: dict[Hashable, int]
    pairwise: dict[Pair, Estimate]
    confidence_level: float
    small_groups: tuple[Hashable, ...] = ()

    def __repr__(self) -> str:
        rows = [[str(g), f"{self.sizes[g]:,}", f"{mean:.4g}"] for g, mean in self.means.items()]
        low, high = self.largest_pair
        return (
            f"{format_table([['group', 'rows', 'mean loss'], *rows])}\n"
            f"Largest gap, {high} minus {low}, with its {100 * self.confidence_level:g}% interval: "
            f"{Estimate(self.largest_gap, *self.interval):.3g}"
        ) + small_groups_note(self.small_groups, "\n")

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
            "small_groups": self.small_groups,
        }


def group_gaps(
    losses: Any,
    groups: Any,
    *,
    sample_weight: Any = None,
    n_resamples: int = 1000,
    confidence_level: float = 0.95,
    random_state: Seed = None,
) -> GroupGaps:
    """Compare mean losses between groups, with intervals that allow for how many there are.

    The largest of many noisy gaps is positive even when the groups are alike, and so are all its
    resamples. So the signed gaps get intervals that hold for all pairs at once, and the largest
    gap's interval follows from theirs. Losses of two values, such as 0/1 errors, get exact binomial
    limits. Others get a bootstrap of the largest studentised error, widened where a group is too
    small to show the skew of all the losses.

    Parameters
    ----------
    losses : array-like of shape (n_samples,)
        Any loss or score for each row, best from held-out rows.
    groups : array-like of shape (n_samples,) or (n_samples, n_columns)
        Labels of any hashable type. Several columns give their intersections.
    sample_weight : array-like of shape (n_samples,), optional
        Sampling weights, as in a survey: each row is one person, whatever its weight. Only their
        ratios matter, and a row of weight 0 is left out.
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
    check_resampling(n_resamples, confidence_level)
    weights, losses, groups = weighted_rows(sample_weight, losses=losses, groups=groups)
    values, encoded = as_vector(losses, "losses"), as_groups(groups, weights)
    labels, pairs, means = encoded.labels, all_pairs(len(encoded.labels)), encoded.means(values)
    gaps = _gap_limits(values, encoded, n_resamples, confidence_level, make_rng(random_state))
    order = np.argsort(means, kind="stable")
    named_pairs = [(labels[j], labels[k]) for j, k in pairs]
    return GroupGaps(
        largest_gap=float(np.ptp(means)),
        interval=gaps.largest()[1:],
        largest_pair=(labels[order[0]], labels[order[-1]]),
        means=dict(zip(labels, means.tolist(), strict=True)),
        sizes=dict(zip(labels, encoded.sizes.tolist(), strict=True)),
        pairwise=dict(zip(named_pairs, gaps.estimates(), strict=True)),
        confidence_level=float(confidence_level),
        small_groups=encoded.named(too_small(values, encoded)),
    )


def _gap_limits(
    values: FloatArray, groups: Groups, n_resamples: int, level: float, rng: np.random.Generator
) -> Limits:
    pairs, critical = (
        all_pairs(len(groups.labels)),
        pairwise_critical_value(len(groups.labels), level),
    )
    gaps, least, most = pair_gaps(groups.means(values), pairs), values.min(), values.max()
    if np.isin(values, (0, 1)).all():
        return differences(rate_limits(values, groups, critical), pairs)
    if not any(np.ptp(values[rows]) for rows in groups.rows):
        return Limits(gaps, gaps, gaps)
    if np.isin(values, (least, most)).all():
        rates = rate_limits((values == most).astype(np.float64), groups, critical)
        return Limits(*(most - least) * np.array(differences(rates, pairs)))
    margins = _margins(influences(values, groups), groups, n_resamples, level, rng)
    skewed = differences(skewed_limits(values, groups, critical), pairs)
    return Limits(gaps, gaps - margins, gaps + margins).hull(skewed)


def _margins(
    centred: FloatArray, groups: Groups, n_resamples: int, level: float, rng: np.random.Generator
) -> FloatArray:
    """Return the half-widths of simultaneous intervals for all pairs."""
    sizes, unit = groups.sizes, np.abs(centred).max()
    powers = np.column_stack([centred / unit, (centred / unit) ** 2])
    sums = [row_sums(powers.__getitem__, rows, rng, n_resamples) for rows in groups.rows]
    first, second = np.stack(sums).T
    errors = first / sizes
    # A resample of tiny groups may not vary.
    variances = np.maximum(variances_of_means(second - first**2 / sizes, sizes), 1e-24)
    worst = np.zeros(n_resamples)
    for k in range(1, len(sizes)):  # a group at a time, to keep memory linear in groups
        ratios = (errors[:, :k] - errors[:, [k]]) ** 2 / (variances[:, :k] + variances[:, [k]])
        worst = np.maximum(worst, ratios.max(axis=1))
    squares = np.array([powers[rows, 1].sum() for rows in groups.rows])
    spreads = variances_of_means(squares, sizes)[all_pairs(len(sizes))].sum(axis=1)
    margins: FloatArray = unit * np.sqrt(upper_quantile(worst, level) * spreads)
    return margins
