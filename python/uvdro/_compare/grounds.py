"""The groups that a comparison is judged on, and how far they can be trusted."""

from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from uvdro._held_out import Predictions, echoes, selection
from uvdro._utils.labels import positions, read_groups
from uvdro._utils.typing import FloatArray, IndexArray
from uvdro._utils.wording import count, listing

Source: TypeAlias = Literal["groups", "labels", "subpopulations", "all rows"]

MIN_GROUP_ROWS = 10
_STRAY_ROWS = 2  # so few, such as mistyped labels, often have the highest loss by chance
_POOL = "(small groups)"
_JUDGED_ON = {
    "groups": "the groups that were given",
    "labels": "the labels",
    "subpopulations": "subpopulations that the notes suggest",
}


class Partition(NamedTuple):
    """A name for each group, and each row's place among them, which is -1 if it has none."""

    source: Source
    names: list[str]
    codes: IndexArray

    @classmethod
    def of(cls, groups: Any, n_rows: int) -> "Partition":
        """Labels that print alike, such as 1 and "1", are one group."""
        labels, codes = read_groups(groups, n_rows)
        spelt = [" & ".join(map(str, k)) if isinstance(k, tuple) else str(k) for k in labels]
        names = list(dict.fromkeys(spelt))
        return cls("groups", names, np.append(positions(spelt, names), -1)[codes])

    @property
    def sizes(self) -> IndexArray:
        return np.bincount(self.codes + 1, minlength=len(self.names) + 1)[1:]

    @classmethod
    def whole(cls, n_rows: int) -> "Partition":
        return cls("all rows", ["all rows"], np.zeros(n_rows, dtype=np.int64))

    def take(self, rows: IndexArray) -> "Partition":
        return self._replace(codes=self.codes[rows])


@dataclass(frozen=True, slots=True, eq=False)
class Grounds:
    """Groups of held-out rows, weighted to stand for all rows."""

    partition: Partition
    weights: FloatArray
    remarks: list[str]
    doubt: str = ""  # why a change in their worst loss would not show what robustness does

    @property
    def shares(self) -> FloatArray:
        totals = np.bincount(self.partition.codes + 1, self.weights)[1:]
        return np.asarray(totals / totals.sum())


def weigh_grounds(
    partition: Partition, plain: Predictions, robust: Predictions, *, by_class: bool, is_test: bool
) -> Grounds:
    weights = np.ones(len(plain.y)) if plain.weights is None else plain.weights
    whole = Partition.whole(len(weights))
    if partition.source == "all rows":
        if is_test:
            remark = "The test rows have no groups, so this judges their average, not their worst."
            return Grounds(whole, weights, [remark])
        return Grounds(whole, weights, [], "There are no groups to judge on.")

    is_known = partition.codes >= 0
    judged, small = _pool_small(_crossed(partition, plain) if by_class else partition)
    if len(judged.names) < (1 if is_test else 2):
        doubt = (
            f"Fewer than two groups have {MIN_GROUP_ROWS} rows, so no worst group can be "
            "measured. Label more rows, or merge the groups."
        )
        return Grounds(whole, weights, [], doubt)
    if selection.only_hard_rows(plain, is_known):
        doubt = (
            "Only hard rows are annotated, so nothing shows how each group's easy rows fare, and "
            "the table flatters any model that favours hard rows. Annotate some drawn at random."
        )
        return Grounds(judged, weights, small, doubt)

    if not is_known.all():
        weights = selection.fair_weights(plain, robust, is_known)
    known, labels = replace(plain, weights=weights).take(is_known), partition.codes[is_known]
    remarks, doubt = [_describe(partition, by_class=by_class), *small], ""
    is_annotation = partition.source != "groups"
    if is_annotation and echoes.echoes_outcome(known, labels):
        doubt = (
            "The annotations mostly restate the outcome, so their worst group is only the rarest "
            "outcome. Ask about something else, or name the groups that you want judged."
        )
    elif by_class and not echoes.says_more_than_outcome(known, labels):
        doubt = (
            "Within a class the groups' losses are alike, so the worst of them is only the worst "
            "class, and any gain comes from rebalancing the classes. Class weights do that."
        )
    elif _worst_is_unjudged(known, judged.codes[is_known]):
        doubt = "The rows with the highest loss are in groups too small to judge. Add more of them."
    elif is_annotation and echoes.may_echo_outcome(known, labels):
        remarks.append(
            "The annotations go closely with the outcome. If they were read off it, the gain is "
            "only that of moving the intercept, and no real group's."
        )
    return Grounds(judged, weights, remarks, doubt)


def _worst_is_unjudged(plain: Predictions, codes: IndexArray) -> bool:
    is_left_out = codes < 0
    if is_left_out.sum() <= _STRAY_ROWS:
        return False
    return plain.take(is_left_out).average_loss > plain.worst_group_loss(codes)


def _describe(partition: Partition, *, by_class: bool) -> str:
    text = f"Judged on {_JUDGED_ON[partition.source]}" + ", crossed with the class" * by_class
    if (partition.codes < 0).any():
        n_known = count(np.sum(partition.codes >= 0), "row")
        text += f": {n_known}, weighted for how they were chosen"
    if partition.source == "subpopulations":
        text += ". That is weaker evidence than labels or groups of your own would give"
    return text + "."


def _crossed(partition: Partition, plain: Predictions) -> Partition:
    classes, places = read_groups(plain.y)
    names = [f"{name}, class {label}" for name in partition.names for label in classes]
    codes = np.where(partition.codes < 0, -1, partition.codes * len(classes) + places)
    return Partition(partition.source, names, codes)


def _pool_small(partition: Partition) -> tuple[Partition, list[str]]:
    """Merge the groups that are too small to measure, and drop them if that is not enough."""
    sizes = partition.sizes
    is_kept = sizes >= MIN_GROUP_ROWS
    names = [name for name, kept in zip(partition.names, is_kept, strict=True) if kept]
    small = [partition.names[k] for k in np.flatnonzero(~is_kept & (sizes > 0))]
    is_pooled = bool(sizes[~is_kept].sum() >= MIN_GROUP_ROWS)
    places = np.where(is_kept, np.cumsum(is_kept) - 1, len(names) if is_pooled else -1)
    codes = np.append(places, -1)[partition.codes]
    fate = f"judged together as {_POOL}" if is_pooled else "not judged"
    remarks = [f"With under {MIN_GROUP_ROWS} rows, and so {fate}: {listing(small)}."]
    return Partition(partition.source, names + [_POOL] * is_pooled, codes), remarks * bool(small)
