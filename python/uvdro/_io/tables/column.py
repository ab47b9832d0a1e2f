"""One column of text cells, and its readings as numbers, flags, labels or notes."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uvdro._io.tables.cells import (
    BLANKS,
    ERRORS,
    MISSING_MARKS,
    NO,
    YES,
    drop_zero_fraction,
    label_key,
    parse_number,
    unit_of,
)
from uvdro._io.tables.convention import MARK_NAMES, Convention
from uvdro._io.tables.nested import unpack
from uvdro._utils.typing import BoolArray, FloatArray, IndexArray

_PLAIN = re.compile(r"[0-9eE+.\n-]*")
_SURE_POINT = re.compile(r"\.(\d\d?|\d{4,})$", re.MULTILINE)


@dataclass(frozen=True, slots=True, eq=False)
class Origin:
    """What the columns of one table share."""

    source: str
    rows: IndexArray  # as a spreadsheet numbers them, for messages
    separator: str | None  # None if the cells had types, so that a point in them shows nothing
    decimal: str | None  # the mark that the user named
    find_decimal: Callable[[], str | None]  # the mark on which the other columns agree


class Column:
    """A named column. Each distinct cell is interpreted once, however often it occurs.

    `given` is what the user or a model says of it beforehand. `unsaved_row` is the first row with
    a formula that was never computed.
    """

    def __init__(
        self,
        name: str,
        cells: Iterable[str],
        origin: Origin,
        given: Convention,
        unsaved_row: int | None = None,
    ) -> None:
        self.name, self.source, self.rows = name, origin.source, origin.rows
        self._origin, self._given, self._unsaved_row = origin, given, unsaved_row
        seen: dict[str, int] = {}
        self._codes = np.fromiter(
            (seen.setdefault(cell, len(seen)) for cell in cells), np.int64, len(self.rows)
        )
        self._cells = list(seen)

    def __str__(self) -> str:
        return f"{self.source}, column {self.name!r}"

    def under(self, trained: Convention) -> "Column":
        """The same cells, to be read as a column of training was."""
        na_values = tuple(dict.fromkeys(trained.na_values + self._given.na_values))
        given = replace(trained, na_values=na_values)
        if na_values != self._given.na_values:
            cells = self._spread(self._cells)
            return Column(self.name, cells, self._origin, given, self._unsaved_row)
        twin = copy(self)  # with all that has been parsed
        twin._given = given
        return twin

    def take(self, rows: IndexArray) -> "Column":
        """Some of the cells, which alone then decide how they are read."""
        cells, origin = self._spread(self._cells)[rows], replace(self._origin, rows=self.rows[rows])
        return Column(self.name, cells, origin, self._given, self._unsaved_row)

    @property
    def convention(self) -> Convention:
        """What the cells show, and the codes for missing values."""
        if not self.is_numeric:
            return Convention(na_values=self._given.na_values)
        decimal = self._decimal() or self._origin.find_decimal()
        if decimal == "." and self._origin.separator is None and not self._in_doubt.any():
            decimal = None
        return Convention(decimal, max(self._units), self._given.na_values)

    def cite(self, where: BoolArray) -> str:
        """The place and text of the first marked cell, for a message."""
        first = int(np.argmax(where))
        cell = self._cells[self._codes[first]]
        shown = cell if len(cell) <= 60 else cell[:57] + "..."
        return f"{self.source}, row {self.rows[first]}, column {self.name!r}: {shown!r}"

    def text(self) -> NDArray[np.object_]:
        """Each cell as it was written, with one kind of line break and one Unicode form."""
        return self._spread([_tidy(cell) for cell in self._cells])

    def notes(self) -> NDArray[np.object_]:
        """Each cell's list of notes: none, one, or those of a list or of JSON."""
        found = np.empty(len(self._cells), dtype=object)
        for i, (cell, void) in enumerate(zip(self._cells, self._void, strict=True)):
            found[i] = [] if void else [_tidy(note) for note in unpack(cell)]
        return found[self._codes]

    def ids(self) -> NDArray[np.object_]:
        """Each cell as an identifier, in which case matters."""
        return self._spread([drop_zero_fraction(cell) for cell in self._cells])

    def category_keys(self) -> NDArray[np.object_]:
        """Each cell in the form in which categories are compared; None where it is missing."""
        return self._spread([None if key in BLANKS else key for key in self._keys])

    def written_keys(self) -> NDArray[np.object_]:
        """Each cell in that form, even if it stands for a missing value."""
        return self._spread(self._written_keys)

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
        answers, others = set(self._keys) & (YES | NO), set(self.category_keys()[stray])
        initials = all(len(key) == 1 and key.isalpha() for key in answers)
        paired = answers >= {"y", "n"} or answers >= {"t", "f"}
        if initials and not paired and not any(key[0] in answers for key in others):
            return  # F for female, or N for north
        if 0 < n_stray <= n_filled / 10 and len(others) == n_stray:
            raise ValueError(
                f"{self.cite(stray)} is neither yes nor no, unlike the rest. Correct it. {advice}"
            )

    @property
    def is_computed(self) -> bool:
        return self._unsaved_row is None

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
        decimal = self._decimal()
        values = comma if decimal == "," else point
        if (wrong := ~np.isfinite(values) & ~self.missing).any():
            others = f" (nor are {wrong.sum() - 1:,} more cells)" if wrong.sum() > 1 else ""
            mark = MARK_NAMES[decimal or "."]
            mixed = not np.isnan(point[wrong][0]) or not np.isnan(comma[wrong][0])
            kind = f"a finite number with a decimal {mark}" if mixed else "a number"
            raise ValueError(
                f"{self.cite(wrong)} is not {kind}{others}. Correct the cell, or empty it if the "
                f"value is unknown. {advice}".rstrip()
            )
        units, sign = np.array(self._units)[self._codes], max(self._units)
        # A bare number can be an amount of money, or a share of at most 1.
        odd = (units != sign) & ((units != "") | ((sign == "%") & (np.abs(values) > 1)))
        if odd.any():
            raise ValueError(
                f"{self.cite(odd)} has {_sign(units[odd][0], sign)}, but row "
                f"{self.rows[units == sign][0]} has {_sign(sign)}. Write the column in one way."
            )
        return values

    def departures(self, *, usual_size: float, spread: float) -> list[str]:
        """Say how the numbers are written otherwise than in training, or raise if that is unsafe.

        `usual_size` and `spread` are the size of the mean and the deviation in training.
        """
        trained, values, remarks = self._given, self.numbers(), []
        mark = self._decimal()
        if self._origin.separator and mark and trained.decimal not in (None, mark):
            remarks.append(
                f"Read {self.name!r} with a decimal {MARK_NAMES[mark]}, although the training file "
                "wrote it with the other mark."
            )
        old, new = trained.unit, max(self._units)
        if old is None or old == new or np.isnan(values).all():
            return remarks
        shown = (np.array(self._units)[self._codes] == new) & ~np.isnan(values)
        contrast = f"has {_sign(new, old)}, but the training file had {_sign(old, new)}"
        if old == "%" and not new:
            # Without its sign, 0.4% looks like a share, but far too large a one.
            too_large = np.nanmedian(np.abs(values)) > 10 * (usual_size + spread)
            shown &= (np.abs(values) > 1) | too_large
        elif new == "%" and not old:
            shown &= usual_size > 1
        elif not (old and new):  # an amount may go without its currency
            return remarks
        if shown.any():
            raise ValueError(f"{self.cite(shown)} {contrast}. Write the column as it was there.")
        return [*remarks, f"{self.name!r} {contrast}. Took 12% and 0.12 to be the same."]

    def _decimal(self) -> str | None:
        """The mark by which to read the numbers; None if it makes no difference."""
        origin, trained, doubt = self._origin, self._given.decimal, self._in_doubt
        if origin.decimal or self.own_decimal or not doubt.any():
            return origin.decimal or self.own_decimal
        elsewhere = origin.find_decimal()
        if trained and (elsewhere in (None, trained) or origin.separator is None):
            return trained
        point, comma = (reading[doubt][0] for reading in self._readings)
        # Files with semicolons come from both conventions; in others, 1.234 is a small number.
        if not trained and (elsewhere or (abs(point) < 1000 and origin.separator != ";")):
            return elsewhere or "."
        cause = (
            "the other columns contradict the training file"
            if trained
            else "nothing else in the file tells which"
        )
        raise ValueError(
            f"{self.cite(doubt[self._codes])} is {point:g} if the decimal mark is a point and "
            f"{comma:g} if it is a comma, and {cause}. Pass --decimal point or --decimal comma."
        )

    @property
    def _in_doubt(self) -> BoolArray:
        point, comma = self._readings
        doubt: BoolArray = (point != comma) & ~np.isnan(point + comma)
        return doubt

    def _spread(self, values: list[Any]) -> NDArray[np.object_]:
        return np.array(values, dtype=object)[self._codes]

    def _flag_values(self, blank_is_no: bool) -> FloatArray:
        yes, no = (YES | {"x"}, NO | {""}) if blank_is_no else (YES, NO)
        return np.array([1.0 if k in yes else 0.0 if k in no else np.nan for k in self._keys])

    @cached_property
    def _is_plain(self) -> bool:
        return _PLAIN.fullmatch("".join(self._cells)) is not None

    @cached_property
    def _units(self) -> list[str]:
        if self._is_plain:
            return [""] * len(self._cells)
        cells = zip(self._cells, self._keys, strict=True)
        return ["" if key in MISSING_MARKS else unit_of(cell) for cell, key in cells]

    @cached_property
    def _written_keys(self) -> list[str]:
        if self._is_plain:
            return [drop_zero_fraction(cell.lower()) for cell in self._cells]
        return [label_key(cell) for cell in self._cells]

    @cached_property
    def _void(self) -> list[bool]:
        """The distinct cells that hold a spreadsheet's error or a code for a missing value."""
        if self._unsaved_row is not None:
            raise ValueError(
                f"{self.source}, row {self._unsaved_row}, column {self.name!r}, is a formula with "
                "no saved value. Open the workbook in a spreadsheet program and save it, or leave "
                "the column out."
            )
        void = [key in ERRORS for key in self._written_keys]
        for code in self._given.na_values:
            void = (self.holds(code) | void).tolist()
        return void

    def holds(self, code: str) -> BoolArray:
        """Which distinct cells spell `code`, as "-999.0" spells -999."""
        point, comma = self._written_readings
        if (self._origin.decimal or self._given.decimal) == ",":
            point, comma = comma, point
        value = parse_number(code, "," if "," in code else ".")
        same = np.where(np.isnan(point), comma, point) == value
        found: BoolArray = same | (np.array(self._written_keys, dtype=object) == label_key(code))
        return found

    @cached_property
    def _keys(self) -> list[str]:
        return ["?" if void else k for k, void in zip(self._written_keys, self._void, strict=True)]

    @cached_property
    def _written_readings(self) -> tuple[FloatArray, FloatArray]:
        """The distinct cells' values under a decimal point, and under a decimal comma."""
        joined = "\n".join(self._cells)
        plain = self._is_plain and not self._given.na_values  # a code's point would prove nothing
        if plain and self._origin.decimal != "," and _SURE_POINT.search(joined):
            with suppress(ValueError):  # the usual column of floats needs no pattern a cell
                values = np.array([cell or "nan" for cell in self._cells], dtype=np.float64)
                return values, np.full_like(values, np.nan)
        point, comma = (np.array([parse_number(c, mark) for c in self._cells]) for mark in ".,")
        return point, comma

    @cached_property
    def _readings(self) -> tuple[FloatArray, FloatArray]:
        point, comma = self._written_readings
        if not self._given.na_values:
            return point, comma
        return np.where(self._void, np.nan, point), np.where(self._void, np.nan, comma)


def _tidy(text: str) -> str:
    return unicodedata.normalize("NFC", re.sub(r"\r\n?", "\n", text))


def _sign(unit: str, other: str = "") -> str:
    """As in "the sign €", or "no percent sign" for a bare number beside a percentage."""
    return f"the sign {unit}" if unit else f"no {'percent' if other == '%' else 'currency'} sign"
