"""Gaps in mean loss between groups, for any model."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from uvdro._inputs import Groups
from uvdro._migrations import Upgraded
from uvdro._results import Estimate, Result, Summary
from uvdro._utils.messages import InputError
from uvdro._utils.typing import FloatArray, Seed
from uvdro._utils.validation import make_rng
from uvdro.noise._arguments import Pair, as_vector
from uvdro.noise._gaps import limits
from uvdro.noise._gaps.bootstrap import check_resampling, pair_margins, resampled_sums
from uvdro.noise._gaps.findings import Measured
from uvdro.noise._gaps.layout import Breakdown, lay_out
from uvdro.noise._gaps.limits import Limits
from uvdro.noise._people import People, compact, members
from uvdro.noise._theory.least_squares import all_pairs, pair_gaps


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

    def _measured(self, name: str) -> list[Measured]:
        return [
            Measured(name, g.column, g.by_group, _rows(g.sizes), g.pairwise, {}, g.small_groups)
            for g in (self, *self.by_column.values())
        ]

    def _summarize(self) -> Summary:
        each = zip((self, *self.by_column.values()), self._measured("loss"), strict=True)
        names = "largest_gap interval largest_pair confidence_level small_groups column notes"
        groups = [
            {"group": g, "size": n, "mean": self.means[g], "interval": self.by_group[g][1:]}
            for g, n in self.sizes.items()
        ]
        return lay_out(
            [Breakdown(gaps.column, gaps.sizes, None, [measured]) for gaps, measured in each],
            None,
            self.confidence_level,
            notes=self.notes,
            values={name: getattr(self, name) for name in names.split()}
            | {"groups": groups, "by_column": {k: v.to_dict() for k, v in self.by_column.items()}},
            frames={"pairwise": [{"pair": p, "gap": gap} for p, gap in self.pairwise.items()]},
        )


def _rows(sizes: Mapping[Hashable, int]) -> dict[Hashable, str]:
    return {group: f"{size:,} row{'s' * (size != 1)}" for group, size in sizes.items()}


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

    def _breakdowns(self) -> list[Breakdown]:
        parts = (getattr(self, name)._measured(name) for name in ("outcome", *_ERRORS))
        each = zip((self.outcome, *self.outcome.by_column.values()), *parts, strict=True)
        return [Breakdown(gaps.column, gaps.sizes, base, errors) for gaps, base, *errors in each]

    def _summarize(self) -> Summary:
        parts = {name: getattr(self, name) for name in (*_ERRORS, "outcome")}
        pairs = [
            {"measure": name, "pair": pair, "gap": gap}
            for name in _ERRORS
            for pair, gap in parts[name].pairwise.items()
        ]
        return lay_out(
            self._breakdowns(),
            self.pair,
            self.outcome.confidence_level,
            notes=self.outcome.notes,
            values={"pair": self.pair} | {name: part.to_dict() for name, part in parts.items()},
            frames={"pairs": pairs},
        )


_ERRORS = ("residual", "squared_error")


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
    return compare_losses(values, people, confidence_level, n_resamples, make_rng(random_state))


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
    predicted = as_vector(people.match(predictions, "predictions"), "predictions", allow_nan=True)
    return compare_errors(
        y, predicted, people, confidence_level, n_resamples, make_rng(random_state)
    )


def compare_errors(
    y: FloatArray,
    predictions: FloatArray,
    people: People,
    level: float,
    n_resamples: int,
    rng: np.random.Generator,
    known: tuple[Limits | None, Limits | None] = (None, None),
) -> ErrorGaps:
    """`known` has the two errors' gaps for `people.groups`, if refitting has given better ones."""
    kept = ~np.isnan(y - predictions)
    if not kept.all():
        note = f"Left out the rows with no outcome or no prediction: {np.sum(~kept):,}."
        people = replace(people.among(kept), notes=(*people.notes, note))
    errors, settings = (y - predictions)[kept], (people, level, n_resamples, rng)
    return ErrorGaps(
        outcome=compare_losses(y[kept], *settings),
        residual=compare_losses(errors, *settings, known[0]),
        squared_error=compare_losses(errors**2, *settings, known[1]),
        pair=people.pair,
    )


def compare_losses(
    all_values: FloatArray,
    people: People,
    level: float,
    n_resamples: int,
    rng: np.random.Generator,
    known: Limits | None = None,
) -> GroupGaps:
    def by(column: str, gaps: Limits | None = None) -> GroupGaps:
        rows = people.breakdowns[column].is_known
        groups, values = compact(people.breakdowns[column], rows), all_values[rows]
        labels, weights, pairs = groups.labels, people.weights[rows], all_pairs(len(groups.labels))
        if not len(pairs):
            raise InputError("Only one of {arg.groups} has outcomes, but a gap needs at least two.")
        own = _limits(values, groups, weights, limits.critical_value(len(labels), level))
        if gaps is None and _is_binary(values):
            critical = limits.pairwise_critical_value(len(labels), level)
            gaps = limits.differences(_limits(values, groups, weights, critical), pairs)
        elif gaps is None:
            reach = pair_margins(
                _mean_errors(values, groups, weights, n_resamples, rng), pairs, level
            )
            reach = reach + limits.small_group_allowance(values, groups, weights, level)
            gaps = Limits.around(pair_gaps(own.value, pairs), reach)
        deviation = (np.ptp(values) or 1) / 2 if _is_binary(values) else values.std()
        small = limits.too_small(own, gaps, deviation)
        order = [
            k for k in np.argsort(own.value, kind="stable") if np.sum(~small) < 2 or not small[k]
        ]
        named = [(labels[j], labels[k]) for j, k in pairs.tolist()]
        return GroupGaps(
            largest_gap=float(np.ptp(own.value[order])),
            interval=gaps.largest()[1:],
            largest_pair=(labels[order[0]], labels[order[-1]]),
            means=dict(zip(labels, own.value.tolist(), strict=True)),
            sizes=dict(zip(labels, groups.sizes.tolist(), strict=True)),
            pairwise=dict(zip(named, gaps.estimates(), strict=True)),
            confidence_level=float(level),
            small_groups=tuple(labels[k] for k in np.flatnonzero(small)),
            by_group=dict(zip(labels, own.estimates(), strict=True)),
            column=column,
        )

    main, *others = people.breakdowns
    return replace(by(main, known), by_column={c: by(c) for c in others}, notes=people.notes)


def _is_binary(values: FloatArray) -> bool:
    ends = (values.min(), values.max()) if np.ptp(values) else (0, 1)
    return bool(((values == ends[0]) | (values == ends[1])).all())


def _limits(values: FloatArray, groups: Groups, weights: FloatArray, critical: float) -> Limits:
    if not _is_binary(values):
        return limits.mean_limits(values, groups, weights, critical)
    least, step = (values.min(), np.ptp(values)) if np.ptp(values) else (0, 1)
    rates = limits.rate_limits(1.0 * (values > least), groups, weights, critical)
    return Limits(*least + step * np.array(rates))


def _mean_errors(
    values: FloatArray, groups: Groups, weights: FloatArray, *draws: Any
) -> FloatArray:
    centred = values - groups.means(values, weights)[groups.codes]
    terms = np.column_stack([weights, weights * centred])
    sums = np.array([resampled_sums(terms.__getitem__, rows, *draws) for rows in members(groups)])
    return sums[..., 1] / sums[..., 0]
