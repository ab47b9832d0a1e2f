"""Named columns, looked up as forgivingly as is safe."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from copy import copy
from difflib import get_close_matches
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uvdro._io.tables.cells import fold, name_key
from uvdro._io.tables.column import Column, Origin
from uvdro._io.tables.convention import Convention
from uvdro._utils.labels import positions
from uvdro._utils.typing import IndexArray
from uvdro._utils.wording import listing


class Table:
    """The columns of one file. `remarks` says, in sentences for the user, what reading it took."""

    def __init__(
        self,
        origin: Origin,
        names: Sequence[str],
        columns: Iterable[Any],
        rows: IndexArray,
        categories: Collection[str] = (),
    ) -> None:
        self.source, self.rows, self.remarks = origin.source, rows, list[str]()
        codes = {setting: _split_code(setting, names) for setting in origin.options.na_values}
        self._columns: dict[str, Column] = {}
        self._by_key: dict[str, list[str]] = {}
        self._twins: dict[str, str] = {}  # a dropped copy's name, had it been kept
        for written, cells in zip(names, columns, strict=True):
            name = written
            if written in self._columns:  # numbered as pandas would
                taken = {*names, *self._columns, *self._twins}
                name = next(new for k in count(1) if (new := f"{written}.{k}") not in taken)
            own = tuple(code for key, code in codes.values() if key in (None, name_key(written)))
            given, is_category = Convention(na_values=own), written in categories
            self._add(Column(name, *_factorize(cells), rows, origin, given, is_category), written)
        for column in self:
            if column.own_decimal and column.is_numeric:
                origin.marks.setdefault(column.own_decimal, set()).add(column.name)
        if not (origin.separator or origin.marks or origin.options.decimal):
            origin.marks["."] = {""}  # for text among typed cells
        for setting, (_, code) in codes.items():
            if not any(column.holds(code).any() for column in self):
                self.remarks.append(f"No cell holds {setting!r}, which --na-values names.")

    def _add(self, column: Column, written: str) -> None:
        if column.name != written:
            if np.array_equal(column.written_keys(), self[written].written_keys()):
                self._twins[column.name] = written
                self.remarks.append(f"Kept one of two equal columns named {written!r}.")
                return
            self.remarks.append(f"Columns named {written!r} differ; the later is {column.name!r}.")
        self._columns[column.name] = column
        self._by_key.setdefault(name_key(column.name), []).append(column.name)

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Column]:
        return iter(self._columns.values())

    def __contains__(self, name: str) -> bool:
        return name_key(name) in self._by_key

    def __getitem__(self, name: str) -> Column:
        if name in self._columns or name in self._twins:
            return self._columns[self._twins.get(name, name)]
        if len(matches := self._by_key.get(name_key(name), [])) == 1:
            return self._columns[matches[0]]
        if matches:
            raise ValueError(f"{self.source} has {listing(matches)}. Spell it exactly: {name!r}.")
        hint = f"Its columns are {listing((name[:40] for name in self.names), 15)}."
        if nearest := get_close_matches(name_key(name), self._by_key, n=1):
            hint = f"Did you mean {self._by_key[nearest[0]][0]!r}?"
        raise ValueError(f"{self.source} has no column {name!r}. {hint}")

    @property
    def names(self) -> list[str]:
        return list(self._columns)

    def select(self, patterns: Iterable[str]) -> list[Column]:
        """The named columns, once each. A `*` in a name stands for any text."""
        found: list[Column] = []
        for pattern in patterns:
            shape = re.compile(".*".join(map(re.escape, fold(pattern).split("*"))))
            matches = [] if pattern in self else [c for c in self if shape.fullmatch(fold(c.name))]
            found += matches or [self[pattern]]
        return list(dict.fromkeys(found))

    def take(self, rows: IndexArray) -> "Table":
        """Some of the rows, under their numbers in the file."""
        part = copy(self)
        part.rows, part._columns = self.rows[rows], {c.name: c.take(rows) for c in self}
        return part


def _factorize(cells: Any) -> tuple[NDArray[Any], IndexArray]:
    if isinstance(cells, np.ndarray) and cells.dtype != object:
        return np.unique(cells, return_inverse=True)
    distinct = list(dict.fromkeys(cells))
    return np.fromiter(distinct, object, len(distinct)), positions(cells, distinct)


def _split_code(setting: str, names: Sequence[str]) -> tuple[str | None, str]:
    """The key of the column that a setting of `na_values` is for, if any, and its code."""
    name, _, code = setting.rpartition("=")
    return (name_key(name), code) if name_key(name) in map(name_key, names) else (None, setting)
