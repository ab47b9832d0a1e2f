"""The audited rows, and their groups by each column alone and by all the columns crossed."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from uvdro._inputs import Groups, Rows, align, count_rows, read_rows, take_rows
from uvdro._inputs.frames import first_index
from uvdro._inputs.groups import spell
from uvdro._inputs.targets import MAX_INTEGER_CLASSES
from uvdro._utils.messages import Argument, InputError
from uvdro._utils.typing import BoolArray, FloatArray, IndexArray
from uvdro._utils.wording import count
from uvdro.noise._arguments import Pair, find_pair, locate_pair

_N_BINS, _MOST_GROUPS = 4, 500  # every pair of groups gets its figures
_CODE_WORDS = {"id", "code", "zip", "postcode", "site", "group"}


@dataclass(frozen=True, eq=False)
class People:
    rows: Rows  # those of positive weight
    n_given: int
    breakdowns: dict[str, Groups]  # by column; the first holds `pair`, or else is the crossed one
    pair: Pair | None = None
    notes: tuple[str, ...] = ()

    @classmethod
    def read(
        cls, X: Any, y: Any, groups: Any, weights: Any, pair: Any = None, task: str | None = None
    ) -> Self:
        """`y` may have gaps. With no `task` it is left to the caller, and only lends its index."""
        columns, n_rows = _split(groups), count_rows(X)
        index = first_index(X, y, *columns.values(), weights)
        y, weights = align(y, "y", index) if task else None, align(weights, "sample_weight", index)
        rows = read_rows(X, y, sample_weight=weights, task=task or "regression", allow_missing=True)
        rows, breakdowns, notes = replace(rows.weighted(), index=index), {}, []
        for name, column in columns.items():
            found = compact(Groups.read(align(column, "groups", index), n_rows), rows.positions)
            title = repr(name) if name else "the group"
            if len(found.labels) < 2:
                message = "{arg.groups} has a single group, {label!r}, but a gap needs two."
                raise InputError(message, label=found.labels[0])
            if _is_quantity(found, name, column):
                found = _binned(found)
                notes.append(f"Cut {title} into ranges, as it reads as a quantity, not as codes.")
            if n_lacking := np.count_nonzero(~found.is_known):
                notes.append(f"Not in the figures by {title}: {count(n_lacking, 'row')} with none.")
            breakdowns[name] = found
        if len(columns) > 1:
            breakdowns = {" & ".join(columns): _crossed(*breakdowns.values()), **breakdowns}
        main = next(iter(breakdowns))
        if (n_groups := len(breakdowns[main].labels)) > _MOST_GROUPS:
            message = "{arg.groups} gives {n:,} groups, but at most {most} can be compared."
            raise InputError(message + " Merge the small ones.", n=n_groups, most=_MOST_GROUPS)
        if pair is not None:
            main = max(
                breakdowns, key=lambda name: min(find_pair(pair, breakdowns[name].labels)) >= 0
            )
            breakdowns, labels = {main: breakdowns[main]} | breakdowns, breakdowns[main].labels
            pair = tuple(labels[k] for k in locate_pair(pair, labels))
        return cls(rows, n_rows, breakdowns, pair, tuple(notes))

    @property
    def groups(self) -> Groups:
        return next(iter(self.breakdowns.values()))

    @property
    def weights(self) -> FloatArray:
        """Of mean 1."""
        shares: FloatArray = self.rows.weights / self.rows.weights.max()
        return shares / shares.mean()

    def match(self, value: Any, name: str) -> Any:
        """These people's entries of another argument that has one for each row."""
        if (n_entries := count_rows(value, name)) != self.n_given:
            message = "{name} has {m:,} entries for {n:,} rows. Pass one for each row."
            raise InputError(message, name=Argument(name), m=n_entries, n=self.n_given)
        value = align(value, name, self.rows.index)
        return value if len(self.rows) == self.n_given else take_rows(value, self.rows.positions)

    def among(self, kept: BoolArray) -> Self:
        if kept.all():
            return self
        breakdowns = {name: compact(groups, kept) for name, groups in self.breakdowns.items()}
        return replace(self, rows=self.rows.take(np.flatnonzero(kept)), breakdowns=breakdowns)

    def places(self) -> tuple[int, int]:
        """Those of `pair`, or of the only two groups, for an analysis in which all have a group."""
        if not self.groups.is_known.all():
            raise InputError(
                f"groups has a missing label, first at position {self.groups.codes.argmin()}. Drop "
                'those rows, or give them a label of their own, such as "unknown".'
            )
        labels = self.groups.labels
        if self.pair is None and len(labels) > 2:
            raise InputError(
                f"groups has {len(labels)} labels, so say which two to compare, as in "
                f"pair={labels[:2]}."
            )
        return locate_pair(self.pair or labels, labels)


def members(groups: Groups) -> list[IndexArray]:
    """The rows of each group."""
    known = np.argsort(groups.codes, kind="stable")[np.count_nonzero(~groups.is_known) :]
    return np.split(known, groups.sizes.cumsum()[:-1])


def compact(groups: Groups, rows: IndexArray | BoolArray) -> Groups:
    """Take some rows, and forget the labels that none of them has."""
    taken = groups.take(rows)
    labels = tuple(label for label, size in zip(taken.labels, taken.sizes, strict=True) if size)
    return Groups(labels, np.append(np.cumsum(taken.sizes > 0) - 1, -1)[taken.codes])


def _split(groups: Any) -> dict[str, Any]:
    if isinstance(groups, Mapping) or hasattr(groups, "columns"):
        names = getattr(groups, "column_names", getattr(groups, "columns", groups))
        return {str(name): groups[name] for name in names}
    if isinstance(groups, np.ndarray) and groups.ndim == 2:
        return {f"column {j}": column for j, column in enumerate(groups.T)}
    return {str(getattr(groups, "name", None) or ""): groups}


def _is_quantity(groups: Groups, name: str, column: Any) -> bool:
    """Many numbers are a quantity, unless they are named as codes or count up from 0 or 1."""
    is_category = str(getattr(column, "dtype", "")).lower().startswith(("categor", "enum"))
    are_numbers = all(isinstance(label, int | float) for label in groups.labels)
    if is_category or not are_numbers or len(groups.labels) <= MAX_INTEGER_CLASSES:
        return False
    values, words = np.array(groups.labels, float), set(re.findall("[a-z]+", name.lower()))
    if (values % 1).any() or words & {"age", "years"}:
        return True
    return not (words & _CODE_WORDS or (values[0] in (0, 1) and values[-1] < 2 * len(values)))


def _binned(groups: Groups) -> Groups:
    """Quartiles, each named by its lowest and its highest value."""
    middles = (groups.sizes.cumsum() - groups.sizes / 2) / groups.sizes.sum()
    _, starts, bins = np.unique(np.floor(middles * _N_BINS), return_index=True, return_inverse=True)
    values, labels = np.array(groups.labels, float), []
    for part in np.split(values, starts[1:]):
        ends = [spell(float(v if v % 1 == 0 else f"{v:.6g}")) for v in (part[0], part[-1])]
        labels.append(" to ".join(dict.fromkeys(ends)))
    return Groups(tuple(labels), np.append(bins, -1)[groups.codes])


def _crossed(*columns: Groups) -> Groups:
    joint = Groups.read(np.ma.masked_less(np.column_stack([c.codes for c in columns]), 0))
    places: Any = joint.labels
    labels = (tuple(c.labels[k] for c, k in zip(columns, at, strict=True)) for at in places)
    return Groups(tuple(labels), joint.codes)
