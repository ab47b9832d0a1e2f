"""Named columns, looked up as forgivingly as is safe."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from difflib import get_close_matches

from uvdro._io.tables.cells import fold, name_key
from uvdro._io.tables.column import Column
from uvdro._utils.typing import IndexArray


class Table:
    """The columns of one file.

    `remarks` says, in sentences for the user, what reading it took. `usual_decimal` is the mark to
    assume when no cell settles it; files with semicolons come from both conventions and have none.
    """

    def __init__(
        self,
        source: str,
        names: Sequence[str],
        columns: Iterable[Iterable[str]],
        rows: IndexArray,
        *,
        decimal: str | None = None,
        usual_decimal: str | None = ".",
        remarks: Sequence[str] = (),
    ) -> None:
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise ValueError(f"{source} has several columns named {repeated[0]!r}. Rename one.")
        self.source, self.rows, self.remarks = source, rows, list(remarks)
        self._usual_decimal = usual_decimal
        self._columns = {
            name: Column(
                name,
                cells,
                source=source,
                rows=rows,
                decimal=decimal,
                decimal_elsewhere=self._find_decimal,
            )
            for name, cells in zip(names, columns, strict=True)
        }
        self._by_key: dict[str, list[str]] = {}
        for name in names:
            self._by_key.setdefault(name_key(name), []).append(name)

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Column]:
        return iter(self._columns.values())

    def __contains__(self, name: str) -> bool:
        return name_key(name) in self._by_key

    def __getitem__(self, name: str) -> Column:
        if name in self._columns:
            return self._columns[name]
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

    @property
    def names(self) -> list[str]:
        return list(self._columns)

    def _suggest(self, name: str) -> str:
        if nearest := get_close_matches(name_key(name), self._by_key, n=1, cutoff=0.6):
            return f"Did you mean {self._by_key[nearest[0]][0]!r}?"
        shown = ", ".join(repr(name[:40]) for name in self.names[:15])
        return f"Its columns are {shown}{', ...' if len(self.names) > 15 else '.'}"

    def _find_decimal(self, mark_in_doubt: str) -> str | None:
        marks = {column.own_decimal for column in self if column.is_numeric} - {None}
        if len(marks) == 1:
            return marks.pop()
        return self._usual_decimal if mark_in_doubt == self._usual_decimal else None
