"""Rows that belong, perhaps softly, to named groups."""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from uvdro._inputs.frames import keep_nulls
from uvdro._utils.labels import label_codes, object_array, one_hot, positions
from uvdro._utils.messages import Argument, InputError
from uvdro._utils.typing import BoolArray, FloatArray, IndexArray
from uvdro._utils.validation import check_length


@dataclass(frozen=True, eq=False)
class Groups:
    labels: tuple[Hashable, ...]
    codes: IndexArray  # each row's place in `labels`, or -1 where nobody said
    inferred: FloatArray | None = None  # every row's chance of each group, if a model gave them

    @classmethod
    def read(cls, values: Any, n_rows: int | None = None, *, name: str = "groups") -> Self:
        """Several columns give their intersections. Labels that print alike are one group."""
        found, codes = read_labels(values, n_rows, name=name)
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

    def by_class(self, classes: NDArray[Any], y: IndexArray) -> Self:
        """A group for each group and class, in that order."""
        names = (f"{name}, class {spell(c)}" for name in self.names for c in classes.tolist())
        return type(self)(tuple(names), np.where(self.is_known, self.codes * len(classes) + y, -1))

    def worst_mean(self, values: FloatArray, weights: FloatArray) -> float:
        return float(np.nanmax(self.means(values, weights)))

    def take(self, rows: IndexArray | BoolArray) -> Self:
        inferred = None if self.inferred is None else self.inferred[rows]
        return replace(self, codes=self.codes[rows], inferred=inferred)

    def only(self, is_kept: BoolArray) -> Self:
        """Forget the other labels, whose rows then have none."""
        places = np.where(is_kept, np.cumsum(is_kept) - 1, -1)
        return type(self)(tuple(compress(self.labels, is_kept)), np.append(places, -1)[self.codes])

    def among(self, rows: IndexArray | BoolArray) -> Self:
        """Take what is known of some rows, and forget the labels that none of them has."""
        return (taken := self.take(rows)).only(taken.sizes > 0)


def spell(label: Hashable) -> str:
    """A label as a person would write it."""
    if isinstance(label, tuple):
        return " & ".join(map(spell, label))
    return f"{label:.15g}" if isinstance(label, float) else str(label)


def read_labels(
    groups: Any, n_rows: int | None = None, *, name: str = "groups"
) -> tuple[NDArray[Any], IndexArray]:
    """Return the sorted labels and each row's place among them, which is -1 if it has none.

    Several columns give their intersections, as tuples.
    """

    def refusal(fault: str) -> InputError:
        return InputError(f"{Argument(name)} {fault}. Pass one label a row.")

    labels = _label_array(groups)
    if labels.ndim not in (1, 2) or not labels.size or n_rows not in (None, len(labels)):
        expected = "" if n_rows is None else f", but there are {n_rows} rows"
        raise refusal(f"has shape {labels.shape}{expected}")
    columns = labels.reshape(len(labels), -1).T
    labels = columns[0] if len(columns) == 1 else object_array(list(map(tuple, labels.tolist())))
    try:
        column_codes, blanks = zip(*map(label_codes, columns), strict=True)
    except TypeError as error:
        raise refusal(f"must hold hashable labels ({error})") from None
    known = np.flatnonzero(~np.any(blanks, axis=0))
    if not known.size:
        raise refusal("has only missing values")
    joint = np.array(column_codes)[:, known]
    _, first, places = np.unique(joint, axis=1, return_index=True, return_inverse=True)
    names, order = labels[known[first]], np.arange(len(first))
    with suppress(TypeError):  # labels of mixed types keep the order of their text
        order = np.argsort(names, kind="stable")
    codes = np.full(len(labels), -1, dtype=np.int64)
    codes[known] = np.argsort(order)[places.ravel()]
    return names[order], codes


def _label_array(groups: Any) -> NDArray[Any]:
    if hasattr(groups, "column_names"):  # an Arrow table
        groups = groups.to_pydict()
    if isinstance(groups, Mapping):
        columns = [_label_array(column).astype(object) for column in groups.values()]
        for column in columns:
            check_length(len(column), "A column of labels", len(columns[0]))
        return np.column_stack(columns)
    if np.ma.isMaskedArray(groups):
        return np.where(np.ma.getmaskarray(groups), np.array(None), groups.data)
    groups = keep_nulls(groups)
    labels = object_array(groups) if isinstance(groups, list | tuple) else np.asarray(groups)
    # In Python, NumPy gives nanoseconds as bare integers.
    is_fine = labels.dtype.str.endswith("[ns]")
    return labels.astype(labels.dtype.str.replace("ns", "us")) if is_fine else labels
