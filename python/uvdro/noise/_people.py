"""The audited rows, and their groups by each column alone and by all the columns crossed."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from uvdro._inputs import Groups, Rows, align, read_rows
from uvdro._inputs.frames import first_index, is_categorical
from uvdro._inputs.groups import spell
from uvdro._inputs.ids import is_code_name
from uvdro._inputs.targets import MAX_INTEGER_CLASSES
from uvdro._results.pairs import Pair
from uvdro._utils.messages import InputError, arg, count
from uvdro._utils.typing import BoolArray, FloatArray
from uvdro.noise._arguments import find_pair, locate_pair

_MOST_GROUPS = 500  # every pair of them gets its figures
_N_BINS = 4


@dataclass(frozen=True, eq=False)
class People:
    rows: Rows  # those of positive weight
    breakdowns: dict[str, Groups]  # by column; the first holds `pair`, or else is the crossed one
    pair: Pair | None = None
    notes: tuple[str, ...] = ()

    @classmethod
    def read(
        cls, X: Any, y: Any, groups: Any, weights: Any, pair: Any = None, task: str | None = None
    ) -> Self:
        """`y` may have gaps. With no `task` it is left to the caller, and only lends its index."""
        columns = _named_columns(groups)
        index = first_index(X, y, *columns.values(), weights)
        y, weights = align(y, "y", index) if task else None, align(weights, "sample_weight", index)
        rows = read_rows(X, y, sample_weight=weights, task=task or "regression", allow_missing=True)
        rows = replace(rows.weighted(), index=index)
        breakdowns, notes = _read_breakdowns(columns, rows)
        main = next(iter(breakdowns))
        if (n_groups := len(breakdowns[main].labels)) > _MOST_GROUPS:
            raise InputError(
                f"{arg.groups} gives {n_groups:,} groups, but at most {_MOST_GROUPS} can be "
                "compared. Merge the small ones."
            )
        if pair is not None:
            has_pair = {k: -1 not in find_pair(pair, g.labels) for k, g in breakdowns.items()}
            main = max(has_pair, key=has_pair.__getitem__)
            breakdowns, labels = {main: breakdowns[main]} | breakdowns, breakdowns[main].labels
            pair = tuple(labels[k] for k in locate_pair(pair, labels))
        return cls(rows, breakdowns, pair, tuple(notes))

    @property
    def groups(self) -> Groups:
        return next(iter(self.breakdowns.values()))

    @property
    def weights(self) -> FloatArray:
        """Of mean 1."""
        shares = self.rows.weights / self.rows.weights.max()
        return np.asarray(shares / shares.mean())

    def among(self, kept: BoolArray) -> Self:
        if kept.all():
            return self
        breakdowns = {name: groups.among(kept) for name, groups in self.breakdowns.items()}
        return replace(self, rows=self.rows.take(np.flatnonzero(kept)), breakdowns=breakdowns)

    def places(self) -> tuple[int, int]:
        """Those of `pair`, or of the only two groups, for an analysis in which all have a group."""
        labels, row = self.groups.labels, self.groups.codes.argmin()
        if not self.groups.is_known[row]:
            raise InputError(f"groups has a missing label at position {row}. Drop such rows.")
        if self.pair is None and len(labels) > 2:
            raise InputError(f"Say which two groups to compare, as in pair={labels[:2]}.")
        return locate_pair(self.pair or labels, labels)


def _read_breakdowns(columns: Mapping[str, Any], rows: Rows) -> tuple[dict[str, Groups], list[str]]:
    """The groups of `rows` by each column, after those by all the columns crossed, and notes."""
    breakdowns, notes = {}, []
    for name, column in columns.items():
        found = Groups.read(align(column, "groups", rows.index), rows.n_given).among(rows.positions)
        title = repr(name) if name else "the group"
        if len(found.labels) < 2:
            raise InputError(
                f"{arg.groups} has a single group, {found.labels[0]!r}, but a gap needs two."
            )
        if _is_quantity(found, name, column):
            found = _binned(found)
            notes.append(f"Cut {title} into ranges, as it reads as a quantity, not as codes.")
        if n_lacking := np.count_nonzero(~found.is_known):
            notes.append(f"Not in the figures by {title}: {count(n_lacking, 'row')} with none.")
        breakdowns[name] = found
    if len(breakdowns) > 1:
        breakdowns = {" & ".join(breakdowns): _crossed(*breakdowns.values()), **breakdowns}
    return breakdowns, notes


def _named_columns(groups: Any) -> dict[str, Any]:
    if isinstance(groups, Mapping) or hasattr(groups, "columns"):
        names = getattr(groups, "column_names", getattr(groups, "columns", groups))
        return {str(name): groups[name] for name in names}
    if isinstance(groups, np.ndarray) and groups.ndim == 2:
        return {f"column {j}": column for j, column in enumerate(groups.T)}
    return {str(getattr(groups, "name", None) or ""): groups}


def _is_quantity(groups: Groups, name: str, column: Any) -> bool:
    """Many numbers are a quantity, unless they are named as codes or count up from 0 or 1."""
    are_numbers = all(isinstance(label, int | float) for label in groups.labels)
    if is_categorical(column) or not are_numbers or len(groups.labels) <= MAX_INTEGER_CLASSES:
        return False
    values, words = np.array(groups.labels, float), set(re.findall("[a-z]+", name.lower()))
    if (values % 1).any() or words & {"age", "years"}:
        return True
    is_named_so = is_code_name(name) or bool(words & {"id", "code", "site", "group"})
    return not (is_named_so or (values[0] in (0, 1) and values[-1] < 2 * len(values)))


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
