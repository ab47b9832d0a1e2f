"""Named columns, looked up as forgivingly as is safe."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from copy import copy
from difflib import get_close_matches
from itertools import count
from typing import Any

import numpy as np

from uvdro._io.tables.cells import fold, name_key
from uvdro._io.tables.column import Column, Origin
from uvdro._io.tables.convention import Convention
from uvdro._utils.labels import object_array, positions
from uvdro._utils.messages import InputError, listing
from uvdro._utils.typing import IndexArray


class Table:
    """The columns of one file. `remarks` says, in sentences for the user, what reading it took."""

    def __init__(
        self,
        origin: Origin,
        names: Sequence[str],
        columns: Iterable[Any],
        places: IndexArray,
        categories: Collection[str] = (),
    ) -> None:
        self.source, self.rows, self.remarks = origin.source, places + 1, list[str]()
        self._columns: dict[str, Column] = {}
        self._by_key: dict[str, list[str]] = {}
        settings = [setting.rpartition("=") for setting in origin.options.na_values]
        for written, cells in zip(names, columns, strict=True):
            name, own = written, ("", name_key(written))
            if written in self._columns:  # numbered as pandas would
                numbered = (f"{written}.{k}" for k in count(1))
                name = next(new for new in numbered if new not in names and new not in self)
            given = Convention(na_values=tuple(c for k, _, c in settings if name_key(k) in own))
            column = Column(name, *_factorize(cells), self.rows, origin, given, name in categories)
            if name != written and (column.written_keys() == self[written].written_keys()).all():
                column = self[written]  # one of two equal columns answers to both names
            self._columns[column.name] = column
            self._by_key.setdefault(name_key(name), []).append(column.name)
            if column.own_decimal and column.is_numeric:
                origin.marks[column.own_decimal] += 1

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Column]:
        return iter(self._columns.values())

    def __contains__(self, name: object) -> bool:
        return name_key(str(name)) in self._by_key

    def __getitem__(self, name: str) -> Column:
        matches = [name] if name in self._columns else self._by_key.get(name_key(name), [])
        if len(matches) == 1:
            return self._columns[matches[0]]
        if matches:
            raise InputError(f"{self.source} has {listing(matches)}. Spell it exactly: {name!r}.")
        hint = f"Its columns are {listing((name[:40] for name in self.names), 15)}."
        if nearest := get_close_matches(name_key(name), self._by_key, n=1):
            hint = f"Did you mean {self._by_key[nearest[0]][0]!r}?"
        raise InputError(f"{self.source} has no column {name!r}. {hint}")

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


def _factorize(cells: Any) -> tuple[Any, IndexArray]:
    if isinstance(cells, np.ndarray):
        return np.unique(cells, return_inverse=True)
    distinct = list(dict.fromkeys(cells))
    return object_array(distinct), positions(cells, distinct)
