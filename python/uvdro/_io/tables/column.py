"""One column of text cells, and its readings as numbers, flags, labels or notes."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uvdro._io.tables.cells import (
    BLANKS,
    MISSING_MARKS,
    NO,
    YES,
    drop_zero_fraction,
    label_key,
    parse_number,
)
from uvdro._utils.typing import BoolArray, FloatArray, IndexArray

_PLAIN = re.compile(r"[0-9eE+.\n-]*")
_SURE_POINT = re.compile(r"\.(\d\d?|\d{4,})$", re.MULTILINE)


class Column:
    """A named column. Each distinct cell is interpreted once, however often it occurs.

    `rows` numbers the cells as a spreadsheet would, for messages. `decimal` is the mark that the
    user named, if any. Where the cells leave it open, `decimal_elsewhere` is given the mark that
    they hold and looks for the decimal mark in the rest of the file.
    """

    def __init__(
        self,
        name: str,
        cells: Iterable[str],
        *,
        source: str,
        rows: IndexArray,
        decimal: str | None,
        decimal_elsewhere: Callable[[str], str | None],
    ) -> None:
        self.name, self.source, self.rows = name, source, rows
        self._decimal, self._decimal_elsewhere = decimal, decimal_elsewhere
        seen: dict[str, int] = {}
        self._codes = np.fromiter(
            (seen.setdefault(cell, len(seen)) for cell in cells), np.int64, len(rows)
        )
        self._cells = list(seen)

    def __str__(self) -> str:
        return f"{self.source}, column {self.name!r}"

    def cite(self, where: BoolArray) -> str:
        """The place and text of the first marked cell, for a message."""
        first = int(np.argmax(where))
        cell = self._cells[self._codes[first]]
        shown = cell if len(cell) <= 60 else cell[:57] + "..."
        return f"{self.source}, row {self.rows[first]}, column {self.name!r}: {shown!r}"

    def text(self) -> NDArray[np.object_]:
        """Each cell as it was written, with one kind of line break and one Unicode form."""
        return self._spread(
            [unicodedata.normalize("NFC", re.sub(r"\r\n?", "\n", cell)) for cell in self._cells]
        )

    def ids(self) -> NDArray[np.object_]:
        """Each cell as an identifier, in which case matters."""
        return self._spread([drop_zero_fraction(cell) for cell in self._cells])

    def category_keys(self) -> NDArray[np.object_]:
        """Each cell in the form in which categories are compared; None where it is missing."""
        return self._spread([None if key in BLANKS else key for key in self._keys])

    def labels(self) -> NDArray[np.object_]:
        """Each cell's category under its commonest spelling; None where it is missing."""
        keys: list[object] = [None if key in BLANKS else key for key in self._keys]
        if self.is_flag:
            values = self._flag_values(self.has_ticks)
            keys = [None if np.isnan(value) else value for value in values]
        spellings: dict[object, str | None] = {None: None}
        counts = np.bincount(self._codes)
        for i in sorted(range(len(keys)), key=lambda i: (-counts[i], self._cells[i])):
            if self._cells[i]:
                spelling = unicodedata.normalize("NFC", " ".join(self._cells[i].split()))
                spellings.setdefault(keys[i], drop_zero_fraction(spelling))
        return self._spread([spellings.get(key, "no") for key in keys])  # "no": a blank tick box

    @cached_property
    def is_flag(self) -> bool:
        """Whether every cell is a way to write yes or no."""
        answers = set(self._keys) - MISSING_MARKS
        return (bool(answers) and answers <= YES | NO) or self._has_crosses

    def refuse_mistyped_flag(self, advice: str) -> None:
        """Raise if nine cells in ten are yes or no, and no other value occurs twice."""
        stray = np.array([key not in YES | NO | MISSING_MARKS for key in self._keys])[self._codes]
        n_stray, n_filled = np.count_nonzero(stray), np.count_nonzero(~self.missing)
        if 0 < n_stray <= n_filled / 10 and len(set(self.category_keys()[stray])) == n_stray:
            raise ValueError(
                f"{self.cite(stray)} is neither yes nor no, unlike the rest. Correct it. {advice}"
            )

    @property
    def has_flag_words(self) -> bool:
        return not ((YES | NO) - {"0", "1"}).isdisjoint(self._keys)

    @property
    def has_lone_ones(self) -> bool:
        return "1" in self._keys and "0" not in self._keys

    @property
    def has_ticks(self) -> bool:
        """Whether a blank stands for no: there is a way to write yes with no written opposite."""
        lone_yes = not YES.isdisjoint(self._keys) and NO.isdisjoint(self._keys)
        return "" in self._keys and (self.has_lone_ones or lone_yes or self._has_crosses)

    @property
    def _has_crosses(self) -> bool:
        return set(self._keys) == {"", "x"}

    def flags(self, *, blank_is_no: bool) -> FloatArray:
        """1 for yes, 0 for no and NaN for anything else."""
        return self._flag_values(blank_is_no)[self._codes]

    @cached_property
    def missing(self) -> BoolArray:
        """The rows that hold a mark for a missing number."""
        return np.array([key in MISSING_MARKS for key in self._keys], dtype=bool)[self._codes]

    @cached_property
    def is_numeric(self) -> bool:
        """Whether half of the filled cells are numbers, or nearly all of many different ones."""
        point, comma = self._readings
        parsed = ~(np.isnan(point) & np.isnan(comma))
        if parsed.sum() >= 10 and parsed.mean() >= 0.8:  # as among many cells of "unknown"
            return True
        n_numbers = np.count_nonzero(parsed[self._codes])
        return bool(n_numbers and 2 * n_numbers >= np.count_nonzero(~self.missing))

    @cached_property
    def own_decimal(self) -> str | None:
        """The decimal mark under which more of this column's cells are numbers."""
        point, comma = (np.count_nonzero(~np.isnan(r)[self._codes]) for r in self._readings)
        return None if point == comma else "." if point > comma else ","

    def numbers(self, advice: str = "") -> FloatArray:
        """Each cell's value, with NaN where it is missing. Any other cell is an error."""
        point, comma = (reading[self._codes] for reading in self._readings)
        decimal = self._decimal or self.own_decimal
        if decimal is None and (differs := (point != comma) & ~np.isnan(point + comma)).any():
            decimal = self._decimal_elsewhere("." if abs(point[differs][0]) < 1000 else ",")
            if decimal is None:
                raise ValueError(
                    f"{self.cite(differs)} is {point[differs][0]:g} if the decimal mark is a point "
                    f"and {comma[differs][0]:g} if it is a comma, and nothing else in the file "
                    "tells which. Pass --decimal point or --decimal comma."
                )
        values = comma if decimal == "," else point
        if (wrong := ~np.isfinite(values) & ~self.missing).any():
            others = f" (nor are {wrong.sum() - 1:,} more cells)" if wrong.sum() > 1 else ""
            mark = "comma" if decimal == "," else "point"
            mixed = not np.isnan(point[wrong][0]) or not np.isnan(comma[wrong][0])
            kind = f"a finite number with a decimal {mark}" if mixed else "a number"
            raise ValueError(
                f"{self.cite(wrong)} is not {kind}{others}. Correct the cell, or empty it if the "
                f"value is unknown. {advice}".rstrip()
            )
        percent = np.array(["%" in cell for cell in self._cells])[self._codes]
        if percent.any() and (bare := ~percent & (np.abs(values) > 1)).any():
            raise ValueError(
                f"{self.cite(bare)} has no percent sign, but row {self.rows[percent][0]} has one. "
                "Write the column in one way."
            )
        return values

    def _spread(self, values: list[Any]) -> NDArray[np.object_]:
        return np.array(values, dtype=object)[self._codes]

    def _flag_values(self, blank_is_no: bool) -> FloatArray:
        yes, no = (YES | {"x"}, NO | {""}) if blank_is_no else (YES, NO)
        return np.array([1.0 if k in yes else 0.0 if k in no else np.nan for k in self._keys])

    @cached_property
    def _keys(self) -> list[str]:
        if _PLAIN.fullmatch("".join(self._cells)):
            return [drop_zero_fraction(cell.lower()) for cell in self._cells]
        return [label_key(cell) for cell in self._cells]

    @cached_property
    def _readings(self) -> tuple[FloatArray, FloatArray]:
        """The distinct cells' values under a decimal point, and under a decimal comma."""
        joined = "\n".join(self._cells)
        if self._decimal != "," and _PLAIN.fullmatch(joined) and _SURE_POINT.search(joined):
            with suppress(ValueError):  # the usual column of floats needs no pattern a cell
                values = np.array([cell or "nan" for cell in self._cells], dtype=np.float64)
                return values, np.full_like(values, np.nan)
        point, comma = (np.array([parse_number(c, mark) for c in self._cells]) for mark in ".,")
        return point, comma
