"""The audited rows, and their groups by each column alone and by all the columns crossed."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from uvdro._inputs import Groups, Rows, align, count_rows, read_rows, take_rows
from uvdro._inputs.breakdowns import named_columns, read_breakdowns
from uvdro._inputs.frames import first_index
from uvdro._utils.messages import Argument, InputError
from uvdro._utils.typing import BoolArray, FloatArray
from uvdro.noise._arguments import Pair, find_pair, locate_pair

_MOST_GROUPS = 500  # every pair of them gets its figures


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
        columns, n_rows = named_columns(groups), count_rows(X)
        index = first_index(X, y, *columns.values(), weights)
        y, weights = align(y, "y", index) if task else None, align(weights, "sample_weight", index)
        rows = read_rows(X, y, sample_weight=weights, task=task or "regression", allow_missing=True)
        rows = replace(rows.weighted(), index=index)
        breakdowns, notes = read_breakdowns(groups, rows, n_rows)
        main = next(iter(breakdowns))
        if (n_groups := len(breakdowns[main].labels)) > _MOST_GROUPS:
            message = "{arg.groups} gives {n:,} groups, but at most {most} can be compared."
            raise InputError(message + " Merge the small ones.", n=n_groups, most=_MOST_GROUPS)
        if pair is not None:
            has_pair = {k: -1 not in find_pair(pair, g.labels) for k, g in breakdowns.items()}
            main = max(has_pair, key=has_pair.__getitem__)
            breakdowns, labels = {main: breakdowns[main]} | breakdowns, breakdowns[main].labels
            pair = tuple(labels[k] for k in locate_pair(pair, labels))
        return cls(rows, n_rows, breakdowns, pair, tuple(notes))

    @property
    def groups(self) -> Groups:
        return next(iter(self.breakdowns.values()))

    @property
    def weights(self) -> FloatArray:
        """Of mean 1."""
        shares = self.rows.weights / self.rows.weights.max()
        return np.asarray(shares / shares.mean())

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
