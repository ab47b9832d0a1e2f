"""Named columns, looked up as forgivingly as is safe."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from difflib import get_close_matches
from functools import cached_property
from itertools import count

import numpy as np

from uvdro._io.tables.cells import fold, name_key
from uvdro._io.tables.column import Column, Origin
from uvdro._io.tables.convention import Convention
from uvdro._utils.typing import IndexArray


class Table:
    """The columns of one file.

    `remarks` says, in sentences for the user, what reading it took. Each of `na_values` is a code
    for a missing value in any column, or ``COLUMN=code``. `unsaved` gives, by a column's position,
    the first row whose formula has no value.
    """

    def __init__(
        self,
        source: str,
        names: Sequence[str],
        columns: Iterable[Iterable[str]],
        rows: IndexArray,
        *,
        separator: str | None = None,
        decimal: str | None = None,
        na_values: Sequence[str] = (),
        unsaved: Mapping[int, int] | None = None,
        remarks: Sequence[str] = (),
    ) -> None:
        self.source, self.rows, self.remarks = source, rows, list(remarks)
        origin = Origin(source, rows, separator, decimal, self._find_decimal)
        codes = {setting: _split_code(setting, names) for setting in na_values}
        self._columns: dict[str, Column] = {}
        self._by_key: dict[str, list[str]] = {}
        self._twins: dict[str, str] = {}  # a dropped copy's name, had it been kept
        for j, (written, cells) in enumerate(zip(names, columns, strict=True)):
            name = written
            if written in self._columns:  # numbered as pandas would
                taken = {*names, *self._columns, *self._twins}
                name = next(new for k in count(1) if (new := f"{written}.{k}") not in taken)
            own = [code for key, code in codes.values() if key in (None, name_key(written))]
            given = Convention(na_values=tuple(own))
            self._add(Column(name, cells, origin, given, (unsaved or {}).get(j)), written)
        for setting, (_, code) in codes.items():
            if not any(column.holds(code).any() for column in self):
                self.remarks.append(f"No cell holds {setting!r}, which --na-values names.")

    def _add(self, column: Column, written: str) -> None:
        if column.name != written:
            if np.array_equal(column.written_keys(), self[written].written_keys()):
                self._twins[column.name] = written
                self.remarks.append(f"Kept one of two equal columns named {written!r}.")
                return
            self.remarks.append(
                f"Columns named {written!r} differ, so the later is called {column.name!r}."
            )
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
        matches = self._by_key.get(name_key(name), [])
        if len(matches) == 1:
            return self._columns[matches[0]]
        if matches:
            raise ValueError(
                f"{name!r} could be any of the columns {matches} of {self.source}. "
                "Spell it exactly."
            )
        raise ValueError(f"{self.source} has no column {name!r}. {self._suggest(name)}")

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
        part.rows = self.rows[rows]
        part._columns = {column.name: column.take(rows) for column in self}
        return part

    @property
    def names(self) -> list[str]:
        return list(self._columns)

    def _suggest(self, name: str) -> str:
        if nearest := get_close_matches(name_key(name), self._by_key, n=1, cutoff=0.6):
            return f"Did you mean {self._by_key[nearest[0]][0]!r}?"
        shown = ", ".join(repr(name[:40]) for name in self.names[:15])
        return f"Its columns are {shown}{', ...' if len(self.names) > 15 else '.'}"

    def _find_decimal(self) -> str | None:
        return self._marks[0] if len(self._marks) == 1 else None

    @cached_property
    def _marks(self) -> list[str]:
        marks = {c.own_decimal for c in self if c.is_computed and c.own_decimal and c.is_numeric}
        return list(filter(None, marks))


def _split_code(setting: str, names: Sequence[str]) -> tuple[str | None, str]:
    """The key of the column that a setting of `na_values` is for, if any, and its code."""
    name, _, code = setting.rpartition("=")
    return (name_key(name), code) if name_key(name) in map(name_key, names) else (None, setting)
