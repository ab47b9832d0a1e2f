"""Gaps in mean loss between groups, for any model."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from uvdro._migrations import Upgraded
from uvdro._results import Estimate, Result, Summary
from uvdro._results.intervals import Limits
from uvdro._results.pairs import WIDEST_RATE, GroupPairs, Pair, check_resampling, resampled_sums
from uvdro._utils.messages import InputError, arg
from uvdro._utils.typing import FloatArray, Seed
from uvdro._utils.validation import as_vector, make_rng
from uvdro.noise._gaps.findings import Measured
from uvdro.noise._gaps.layout import lay_out
from uvdro.noise._people import People


@dataclass(frozen=True, kw_only=True, repr=False)
class GroupGaps(Upgraded, Result):
    """Mean losses by group and their differences.

    Attributes
    ----------
    largest_gap, largest_pair : float, and tuple of two labels
        The highest mean less the lowest (the statistical loss discrepancy), and those two groups,
        the lowest first. Groups that are too small to judge do not count.
    interval : tuple of two float
        Its confidence interval, which starts at 0 unless some pair clearly differs.
    means, sizes, by_group : dict
        Each group's mean, its rows, and its mean as an `Estimate`.
    pairwise : dict from a pair of labels to Estimate
        The second group's mean less the first's. The intervals hold for all pairs at once.
    small_groups, column, by_column, notes, confidence_level
        As in `DecisionGaps`.
    """

    largest_gap: float
    interval: tuple[float, float]
    largest_pair: Pair
    means: dict[Hashable, float]
    sizes: dict[Hashable, int]
    pairwise: dict[Pair, Estimate]
    confidence_level: float
    small_groups: tuple[Hashable, ...] = ()
    by_group: dict[Hashable, Estimate] = field(default_factory=dict)
    column: str = ""
    by_column: "dict[str, GroupGaps]" = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def _measures(self, name: str = "loss") -> list[Measured]:
        each = self, *self.by_column.values()
        tables = ((g.column, g.sizes, g.by_group, g.pairwise, g.small_groups) for g in each)
        return [Measured(name, *parts) for parts in tables]

    def _summarize(self) -> Summary:
        values = {k: v for k, v in vars(self).items() if k not in ("means", "sizes", "by_group")}
        values["groups"] = [
            {"group": g, "size": n, "mean": self.means[g], "interval": self.by_group[g][1:]}
            for g, n in self.sizes.items()
        ]
        summary = lay_out(self._measures(), None, self.confidence_level, self.notes)
        pairs = ({"pair": pair, "gap": gap} for pair, gap in self.pairwise.items())
        return summary.holding(values, pairwise=pairs)


@dataclass(frozen=True, kw_only=True, repr=False)
class ErrorGaps(Result):
    """The errors of predicted numbers, by group.

    Attributes
    ----------
    outcome, residual, squared_error : GroupGaps
        Of y, of y less the prediction, and of the square of that.
    pair : tuple of two labels or None
        The groups that were asked about.
    """

    outcome: GroupGaps
    residual: GroupGaps
    squared_error: GroupGaps
    pair: Pair | None

    def _measures(self) -> list[Measured]:
        names = "outcome", "residual", "squared_error"
        return [measured for name in names for measured in getattr(self, name)._measures(name)]

    def _summarize(self) -> Summary:
        measures, level = self._measures(), self.outcome.confidence_level
        pairs = (
            {"column": m.column, "measure": m.name, "pair": pair, "gap": gap}
            for m in measures
            for pair, gap in m.differences.items()
        )
        summary = lay_out(measures, self.pair, level, self.outcome.notes)
        return summary.holding(vars(self), pairs=pairs)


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

    Losses of two values, such as 0/1 errors, get exact binomial limits. Others get a bootstrap,
    widened where a group is too small to show its variance or the skew of the losses.

    Parameters
    ----------
    losses : array-like of shape (n_samples,)
        Any loss or score for each row, best from held-out rows.
    groups : array-like of shape (n_samples,) or (n_samples, n_columns), or dict of columns
        Labels of any hashable type. Several columns are compared crossed, and each alone. A
        quantity such as age is cut into quartiles; pass codes as text or as a category.
    sample_weight : array-like of shape (n_samples,), optional
        Sampling weights, as in a survey: each row is one person, whatever its weight. Only their
        ratios matter, and a row of weight 0 is left out.
    n_resamples : int, default=1000
        Bootstrap resamples.
    confidence_level : float, default=0.95
        Level of the intervals.
    random_state : int, Generator or RandomState, optional
        Seeds the resamples.

    Returns
    -------
    GroupGaps
    """
    check_resampling(n_resamples, confidence_level)
    people = People.read(losses, None, groups, sample_weight)
    values = as_vector(people.rows.X, "losses")
    return compare_losses(values, people, confidence_level, (n_resamples, make_rng(random_state)))


def error_gaps(
    y: Any,
    predictions: Any,
    groups: Any,
    *,
    pair: Pair | None = None,
    sample_weight: Any = None,
    n_resamples: int = 1000,
    confidence_level: float = 0.95,
    random_state: Seed = None,
) -> ErrorGaps:
    """Compare the residuals and the squared errors of predicted numbers between groups.

    Parameters
    ----------
    y, predictions : array-like of shape (n_samples,)
        Numbers. A row that lacks either is left out.
    pair : tuple of two labels, optional
        As in `decision_gaps`.
    groups, sample_weight, n_resamples, confidence_level, random_state
        As in `group_gaps`.

    Returns
    -------
    ErrorGaps
    """
    check_resampling(n_resamples, confidence_level)
    people = People.read(y, predictions, groups, sample_weight, pair)
    y = as_vector(people.rows.X, "y", allow_nan=True)
    predicted = as_vector(
        people.rows.match(predictions, "predictions"), "predictions", allow_nan=True
    )
    resampling = n_resamples, make_rng(random_state)
    return compare_errors(y, predicted, people, confidence_level, resampling)


def compare_errors(
    y: FloatArray,
    predictions: FloatArray,
    people: People,
    level: float,
    resampling: tuple[int, np.random.Generator],
    known: tuple[Limits | None, Limits | None] = (None, None),
) -> ErrorGaps:
    """`known` has the two errors' gaps for `people.groups`, if refitting has given better ones."""
    if not (kept := ~np.isnan(y - predictions)).all():
        note = f"Left out the rows with no outcome or no prediction: {np.sum(~kept):,}."
        people = replace(people.among(kept), notes=(*people.notes, note))
    errors = (y - predictions)[kept]
    outcome = compare_losses(y[kept], people, level, None)
    residual = compare_losses(errors, people, level, resampling, known[0])
    squared = compare_losses(errors**2, people, level, resampling, known[1])
    return ErrorGaps(outcome=outcome, residual=residual, squared_error=squared, pair=people.pair)


def compare_losses(
    values: FloatArray,
    people: People,
    level: float,
    resampling: tuple[int, np.random.Generator] | None,
    known: Limits | None = None,
) -> GroupGaps:
    results: dict[str, GroupGaps] = {}
    for column, groups in people.breakdowns.items():
        if np.count_nonzero(groups.sizes) < 2:
            raise InputError(
                f"Only one of {arg.groups} has outcomes, but a gap needs at least two."
            )
        rows = groups.is_known
        compared = GroupPairs(groups.among(rows), people.weights[rows], level)
        found = _compare(compared, values[rows], resampling, None if results else known)
        results[column] = replace(found, column=column)
    return replace(results.pop(next(iter(results))), by_column=results, notes=people.notes)


def _compare(
    compared: GroupPairs, values: FloatArray, resampling: Any, gaps: Limits | None
) -> GroupGaps:
    groups, weights = compared.groups, compared.weights
    low, high = (values.min(), values.max()) if np.ptp(values) else (0, 1)
    if is_binary := ((values == low) | (values == high)).all():
        rates = np.array(compared.rates(values > low))
        own, paired = (Limits(*limits) for limits in low + (high - low) * rates)
    else:
        own, paired = compared.means(values)
    if gaps is None and (is_binary or resampling is None):
        gaps = paired.differences(compared.pairs)
    elif gaps is None:
        terms = np.column_stack([weights, weights * (values - own.value[groups.codes])])
        draw = partial(resampled_sums, terms.__getitem__)
        sums = np.array([draw(rows, *resampling) for rows in groups.members])
        errors = np.pad(sums[..., 1] / sums[..., 0], [(0, 0), (1, 0)])
        gaps = compared.resampled_gaps(own.value[:, None] + errors, values)
    small = compared.too_small(own, gaps, (high - low) * WIDEST_RATE if is_binary else values.std())
    order = [k for k in np.argsort(own.value, kind="stable") if np.sum(~small) < 2 or not small[k]]
    own = own._replace(low=own.low.clip(0)) if values.min() >= 0 else own
    return GroupGaps(
        largest_gap=float(np.ptp(own.value[order])),
        interval=gaps.largest()[1:],
        largest_pair=(groups.labels[order[0]], groups.labels[order[-1]]),
        means=compared.by_group(own.value.tolist()),
        sizes=compared.by_group(groups.sizes.tolist()),
        pairwise=compared.by_pair(gaps.estimates()),
        confidence_level=float(compared.level),
        small_groups=tuple(compress(groups.labels, small)),
        by_group=compared.by_group(own.estimates()),
    )
