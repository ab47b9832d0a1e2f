"""The groups that a comparison is judged on, and whether a gain on them would mean anything."""

from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from uvdro._held_out import Predictions, selection
from uvdro._held_out.echoes import EchoTest
from uvdro._inputs import Groups, Rows
from uvdro._inputs.words import MIN_SHARED_ROWS
from uvdro._results.formatting import format_number
from uvdro._results.means import GroupMeans
from uvdro._utils.labels import quantile_bins
from uvdro._utils.messages import count, listing
from uvdro._utils.typing import FloatArray, IndexArray

Source: TypeAlias = Literal["groups", "labels", "subpopulations", "all rows"]

MIN_GROUP_ROWS = 10
_STRAY_ROWS = 2  # so few, such as mistyped labels, often have the highest loss by chance
_N_PERIODS = 20  # batch means: neighbours in time are alike, so each period is one observation
_NEGLIGIBLE = 1e-10  # of a constant prediction's loss
_POOL = "(small groups)"
_JUDGED_ON = {
    "groups": "the groups that were given",
    "labels": "the labels",
    "subpopulations": "subpopulations that the notes suggest",
}


@dataclass(frozen=True, eq=False)
class JudgedRows:
    """Held-out rows in groups, with `weights` under which those that have one stand for all."""

    rows: Rows  # whose clusters include copies
    source: Source
    groups: Groups
    weights: FloatArray
    remarks: tuple[str, ...] = ()
    doubt: str = ""  # why a change in the worst group's loss would not show what robustness does

    def means(self, *, by_group: bool) -> GroupMeans:
        rows, periods = self.rows, []
        if rows.times is not None:
            periods.append(quantile_bins(rows.times, _N_PERIODS))
        clusterings = periods if rows.clusters is None else [rows.clusters, *periods]
        floor = _NEGLIGIBLE * ((rows.classes is None and float(rows.y.var())) or 1.0)
        if by_group:
            return GroupMeans(self.groups.codes, self.weights, clusterings, floor)
        return GroupMeans(np.zeros(len(rows), dtype=np.int64), rows.weights, clusterings, floor)


def choose_groups(
    rows: Rows,
    source: Source,
    plain: Predictions,
    robust: Predictions,
    *,
    by_class: bool = False,
    is_test: bool = False,
) -> JudgedRows:
    """Weigh `rows.groups`, pool the small ones, and look for reasons to doubt them.

    `rows.X` has the model's features alone, as numbers.
    """
    whole = JudgedRows(rows, "all rows", Groups.whole(len(rows)), rows.weights)
    if (given := rows.groups) is None:
        if is_test:
            remark = "The test rows have no groups, so this judges their average, not their worst."
            return replace(whole, remarks=(remark,))
        return replace(whole, doubt="There are no groups to judge on.")

    groups, small = _pool_small((by_class and crossed(rows)) or given)
    if len(groups.labels) < (1 if is_test else 2):
        doubt = (
            f"Fewer than two groups have {MIN_GROUP_ROWS} rows, so no worst group can be "
            "measured. Label more rows, or merge the groups."
        )
        return replace(whole, doubt=doubt)
    if selection.only_hard_rows(plain, given.is_known):
        doubt = (
            "Only hard rows are annotated, so nothing shows how each group's easy rows fare, and "
            "the table flatters any model that favours hard rows. Annotate some drawn at random."
        )
        return JudgedRows(rows, source, groups, rows.weights, small, doubt)

    weights = rows.weights
    if not given.is_known.all():
        weights = selection.fair_weights(plain, robust, given.is_known)
    doubt = _outcome_doubt(rows, given.codes, plain, by_class)
    known, is_left_out = replace(plain, weights=weights), given.is_known & ~groups.is_known
    worst = known.worst_group_loss(groups)
    if is_left_out.sum() > _STRAY_ROWS and known.take(is_left_out).average_loss > worst:
        doubt = "The rows with the highest loss are in groups too small to judge. Add more of them."
    remarks = *_describe(rows, given, source, by_class), *small
    if rows.classes is None and plain.losses.max() > plain.losses.sum() / 2:
        outcome = format_number(rows.y[plain.losses.argmax()])
        remarks += (f"One row, whose outcome is {outcome}, has most of the loss. Is it mistyped?",)
    return JudgedRows(rows, source, groups, weights, remarks, doubt)


def _outcome_doubt(rows: Rows, labels: IndexArray, plain: Predictions, by_class: bool) -> str:
    """Any model gains on the rarest outcome by leaning towards it."""
    test = EchoTest(plain, labels, rows.X, rows.clusters)
    if test.may_be_echo():
        return (
            "The groups go with the outcome, and these rows do not show them to be more than a "
            "noisy restatement of it, whose worst group would be only the rarest outcome. More "
            "labels could settle it, or test rows from after the shift, judged as a whole. If you "
            "know that the groups were recorded without sight of the outcome, the table stands: "
            "take models['robust'], or --save robust."
        )
    if by_class and not test.has_trace():
        return (
            "Within a class the groups are alike, so the worst of them is only the worst class, "
            "and any gain comes from rebalancing the classes. Class weights do that."
        )
    return ""


def _describe(rows: Rows, groups: Groups, source: Source, by_class: bool) -> list[str]:
    text = f"Judged on {_JUDGED_ON[source]}" + ", crossed with the class" * by_class
    if not groups.is_known.all():
        text += f": {count(groups.is_known.sum(), 'row')}, weighted for how they were chosen"
    if source == "subpopulations":
        text += ". That is weaker evidence than labels or groups of your own would give"
    remarks = [text + "."]
    if rows.clusters is not None and (n_clusters := len(np.unique(rows.clusters))) < len(rows):
        remarks.append(
            f"Rows of one cluster, and copies, count as one: the {len(rows):,} rows are "
            f"{n_clusters:,} observations."
        )
    if rows.times is not None:
        remarks.append("Each row was predicted from earlier ones, so the first were not judged.")
    return remarks


def crossed(rows: Rows) -> Groups | None:
    groups = rows.groups
    return (
        groups if groups is None or rows.classes is None else groups.by_class(rows.classes, rows.y)
    )


def _pool_small(groups: Groups) -> tuple[Groups, tuple[str, ...]]:
    """Merge the groups that are too small to measure, and drop them if that is not enough."""
    sizes, names = groups.sizes, groups.names
    is_kept = sizes >= MIN_GROUP_ROWS
    kept = tuple(names[k] for k in np.flatnonzero(is_kept))
    small = [names[k] for k in np.flatnonzero(~is_kept & (sizes >= MIN_SHARED_ROWS))]
    n_private = np.count_nonzero((sizes > 0) & (sizes < MIN_SHARED_ROWS))  # may be one row's words
    parts = [listing(small), f"{count(n_private, 'label')} on under {MIN_SHARED_ROWS}"]
    which = ", and ".join(part for part, n in zip(parts, (len(small), n_private), strict=True) if n)
    is_pooled = bool(sizes[~is_kept].sum() >= MIN_GROUP_ROWS)
    places = np.where(is_kept, np.cumsum(is_kept) - 1, len(kept) if is_pooled else -1)
    fate = f"judged together as {_POOL}" if is_pooled else "not judged"
    remark = f"With under {MIN_GROUP_ROWS} rows, and so {fate}: {which}."
    pooled = Groups(kept + (_POOL,) * is_pooled, np.append(places, -1)[groups.codes])
    return pooled, (remark,) * bool(which)
