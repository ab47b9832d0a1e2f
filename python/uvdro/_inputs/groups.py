"""Rows that belong, perhaps softly, to named groups."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from uvdro._utils.labels import one_hot, positions, read_groups
from uvdro._utils.typing import BoolArray, FloatArray, IndexArray


@dataclass(frozen=True, eq=False)
class Groups:
    labels: tuple[Hashable, ...]
    codes: IndexArray  # each row's place in `labels`, or -1 where nobody said
    inferred: FloatArray | None = None  # every row's chance of each group, if a model gave them

    @classmethod
    def read(cls, values: Any, n_rows: int | None = None, *, name: str = "groups") -> Self:
        """Several columns give their intersections. Labels that print alike are one group."""
        found, codes = read_groups(values, n_rows, name=name)
        labels = [label.item() if isinstance(label, np.generic) else label for label in found]
        names = list(map(spell, labels))
        distinct = dict(zip(names, labels, strict=True))
        return cls(tuple(distinct.values()), np.append(positions(names, list(distinct)), -1)[codes])

    @classmethod
    def whole(cls, n_rows: int) -> Self:
        return cls(("all rows",), np.zeros(n_rows, dtype=np.int64))

    @property
    def names(self) -> list[str]:
        return list(map(spell, self.labels))

    @property
    def is_known(self) -> BoolArray:
        return self.codes >= 0

    @property
    def sizes(self) -> IndexArray:
        """The number of rows that are known to be in each group."""
        return np.bincount(self.codes + 1, minlength=len(self.labels) + 1)[1:]

    @property
    def members(self) -> list[IndexArray]:
        """The positions of those rows, for each group."""
        known = np.argsort(self.codes, kind="stable")[np.count_nonzero(~self.is_known) :]
        return np.split(known, self.sizes.cumsum()[:-1])

    @property
    def memberships(self) -> FloatArray:
        return one_hot(self.codes, len(self.labels)) if self.inferred is None else self.inferred

    def sums(self, values: FloatArray) -> FloatArray:
        if self.inferred is not None:
            return values @ self.inferred
        return np.bincount(self.codes + 1, values, len(self.labels) + 1)[1:].astype(np.float64)

    def shares(self, weights: FloatArray) -> FloatArray:
        totals = self.sums(weights)
        return totals / float(totals.sum())

    def means(self, values: FloatArray, weights: FloatArray) -> FloatArray:
        """NaN for a group with no weight."""
        totals = self.sums(weights)
        return self.sums(weights * values) / np.where(totals > 0, totals, np.nan)

    def take(self, rows: IndexArray | BoolArray) -> Self:
        inferred = None if self.inferred is None else self.inferred[rows]
        return replace(self, codes=self.codes[rows], inferred=inferred)

    def among(self, rows: IndexArray | BoolArray) -> Self:
        """Take what is known of some rows, and forget the labels that none of them has."""
        taken = self.take(rows)
        labels = tuple(label for label, size in zip(self.labels, taken.sizes, strict=True) if size)
        return type(self)(labels, np.append(np.cumsum(taken.sizes > 0) - 1, -1)[taken.codes])


def spell(label: Hashable) -> str:
    """A label as a person would write it."""
    if isinstance(label, tuple):
        return " & ".join(map(spell, label))
    return f"{label:.15g}" if isinstance(label, float) else str(label)
