"""One column, and its readings as numbers, flags, labels or notes."""

import re
import unicodedata
from collections import Counter
from collections.abc import Set
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uvdro._io.tables import cells
from uvdro._io.tables.cells import BLANKS, MISSING_MARKS, NO, YES, drop_zero_fraction, label_key
from uvdro._io.tables.convention import MARK_NAMES, Convention, ReadOptions
from uvdro._utils.labels import object_array
from uvdro._utils.messages import InputError
from uvdro._utils.typing import BoolArray, FloatArray, IndexArray

Objects = NDArray[np.object_]
Selection = IndexArray | slice
ALL = slice(None)


@dataclass(eq=False)
class Origin:
    """What the columns of one table share. Reading fills in the last three."""

    source: str
    options: ReadOptions = field(default_factory=ReadOptions)
    separator: str | None = None  # None if the cells had types
    is_encoding_guessed: bool = False
    marks: Counter[str] = field(default_factory=Counter)  # how many columns show each decimal mark

    @property
    def decimal(self) -> str | None:
        """The one mark that the file shows. Text among typed cells has a point by default."""
        return max(self.marks) if len(self.marks) == 1 else None if self.separator else "."


@dataclass(eq=False, repr=False)
class Column:
    """A named column. Each distinct cell is interpreted once, however often it occurs."""

    name: str
    distinct: NDArray[Any]  # text, or values of the type that the file gave them
    codes: IndexArray  # each row's place in `distinct`
    rows: IndexArray  # as a spreadsheet numbers them, for messages
    origin: Origin
    given: Convention  # by the user or a model
    is_category: bool = False  # by the file's own word
    forced: str | None = None  # "category" or "number", by the user's

    def __str__(self) -> str:
        return f"{self.origin.source}, column {self.name!r}"

    def cite(self, where: BoolArray) -> str:
        """The place and text of the first marked cell, for a message."""
        first = int(np.argmax(where))
        cell = cells.cell_text(self.distinct[self.codes[first]])
        shown = cell if len(cell) <= 60 else cell[:57] + "..."
        return f"{self.origin.source}, row {self.rows[first]}, column {self.name!r}: {shown!r}"

    def under(self, trained: Convention) -> "Column":
        """The same cells, to be read as a column of training was."""
        codes = tuple(dict.fromkeys(trained.na_values + self.given.na_values))
        twin = copy(self) if codes == self.given.na_values else replace(self)  # a copy stays parsed
        twin.given = replace(trained, na_values=codes)
        return twin

    def take(self, rows: Selection) -> "Column":
        """Some of the cells, which alone then decide how they are read."""
        used, codes = np.unique(self.codes[rows], return_inverse=True)
        return replace(self, distinct=self.distinct[used], codes=codes, rows=self.rows[rows])

    def text(self) -> Objects:
        """Each cell as it was written, with one kind of line break and one Unicode form."""
        return object_array([_tidy(cell) for cell in self.spelt])[self.codes]

    def ids(self) -> Objects:
        """Each cell as an identifier, in which case matters."""
        return object_array([drop_zero_fraction(cell) for cell in self.spelt])[self.codes]

    def written_keys(self) -> Objects:
        """Each cell in the form in which categories are compared."""
        return self._keys[self.codes]

    def category_keys(self) -> Objects:
        """The same, but None where the cell is missing."""
        return self.by_row(np.where(self._among(BLANKS), np.array(None), self._keys))

    def notes(self) -> Objects:
        """Each cell's list of notes: none, one, or those of a list or of JSON."""
        notes = map(cells.unpack, np.where(self._void, "", object_array(self.spelt)))
        return self.by_row(object_array([list(map(_tidy, found)) for found in notes]))

    def labels(self) -> Objects:
        """Each cell's category under its commonest spelling; None where it is missing."""
        keys: Any = self._keys if self.is_numeric else [*map(cells.ticked, self.spelt)]
        absent = self._among(MISSING_MARKS if self.is_numeric else BLANKS)
        if self.is_flag:
            absent = np.isnan(keys := self._flag_values(self.has_ticks))
        spellings: dict[object, str] = {}
        for i in sorted(np.flatnonzero(~absent), key=lambda i: (-self.counts[i], self.spelt[i])):
            if spelling := " ".join(_tidy(self.spelt[i]).split()):
                spellings.setdefault(keys[i], drop_zero_fraction(spelling))
        labels = object_array([spellings.get(key, "no") for key in keys])  # for a blank tick box
        return self.by_row(np.where(absent, np.array(None), labels))

    @cached_property
    def missing(self) -> BoolArray:
        """The rows that hold a mark for a missing number."""
        return self.by_row(self._among(MISSING_MARKS))

    @property
    def is_blank(self) -> BoolArray:
        """The rows with no value. Among words, "NA" and "None" are values."""
        return self._among(MISSING_MARKS if self.is_numeric or self.is_flag else BLANKS)[self.codes]

    @cached_property
    def words(self) -> set[str]:
        """The keys of the cells, with "#" for any number but 0 and 1."""
        return set(self._words)

    @property
    def is_flag(self) -> bool:
        """Whether every cell is a way to write yes or no. F beside N is two other things."""
        answers = self.words - MISSING_MARKS
        is_mixed = (answers >= {"f", "n"} or answers >= {"t", "y"}) and not answers >= set("ynft")
        return (bool(answers) and answers <= YES | NO and not is_mixed) or self.words == {"", "x"}

    @property
    def has_flag_words(self) -> bool:
        return not ((YES | NO) - {"0", "1"}).isdisjoint(self.words)

    @property
    def has_ticks(self) -> bool:
        """Whether a blank stands for no: there is a way to write yes with no written opposite."""
        lone_yes = bool(self.words & YES) and not self.words & NO
        lone_one = self.words & {"0", "1"} == {"1"}
        return "" in self.words and (lone_one or lone_yes or self.words == {"", "x"})

    def flags(self, *, blank_is_no: bool) -> FloatArray:
        """1 for yes, 0 for no and NaN for anything else."""
        return self.by_row(self._flag_values(blank_is_no))

    def refuse_mistyped_flag(self, advice: str) -> None:
        """Raise if nine cells in ten are yes or no, and no other value occurs twice."""
        stray = self.by_row(~self._among(YES | NO | MISSING_MARKS))
        answers, others = self.words & (YES | NO), set(self.written_keys()[stray])
        if answers < set("ynft") and answers not in ({"y", "n"}, {"t", "f"}):
            stray &= any(key[0] in answers for key in others)  # else F for female, or N for north
        if 0 < len(others) == stray.sum() <= np.count_nonzero(~self.missing) / 10:
            raise InputError(
                f"{self.cite(stray)} is neither yes nor no, unlike the rest. Correct it. {advice}"
            )

    @cached_property
    def is_numeric(self) -> bool:
        """Whether half of the filled cells are numbers, or nearly all of many different ones."""
        parsed = ~np.isnan(self._readings).all(axis=0)
        n_numbers, n_filled = self.counts @ parsed, self.counts @ ~self._among(MISSING_MARKS)
        is_varied = parsed.sum() >= 10 and parsed.mean() >= 0.8  # as among many cells of "unknown"
        return bool(is_varied or (n_numbers and 2 * n_numbers >= n_filled))

    def numbers(self, advice: str = "") -> FloatArray:
        """Each cell's value, with NaN where it is missing. Any other cell is an error."""
        decimal = self.decimal or "."
        values, sign = self.by_row(self._readings[int(decimal == ",")]), self.unit
        if (wrong := ~np.isfinite(values) & ~self.missing).any():
            others = f" (nor are {wrong.sum() - 1:,} more cells)" if wrong.sum() > 1 else ""
            mixed = cells.is_number(self.distinct[self.codes[wrong][0]])
            kind = f"a finite number with a decimal {MARK_NAMES[decimal]}" if mixed else "a number"
            raise InputError(
                f"{self.cite(wrong)} is not {kind}{others}. Correct the cell, or empty it if the "
                f"value is unknown. {advice}".rstrip()
            )
        units = self._parsed[1][self.codes]
        may_be_bare = (units == "") & ((sign != "%") | (np.abs(values) <= 1))  # money, or a share
        if (odd := (units != sign) & ~may_be_bare & ~self.missing).any():
            raise InputError(
                f"{self.cite(odd)} has {name_sign(units[odd][0], sign)}, but row "
                f"{self.rows[units == sign][0]} has {name_sign(sign)}. Write the column in one way."
            )
        return values

    @property
    def rough_numbers(self) -> FloatArray:
        """The same under whichever decimal mark fits, with NaN for any other cell."""
        return self.by_row(np.fmin(*self._readings))

    @cached_property
    def unit(self) -> str:
        return str(max(set(self._parsed[1][~np.isnan(self._readings).all(axis=0)]), default=""))

    @cached_property
    def own_decimal(self) -> str | None:
        """The decimal mark under which more of this column's cells are numbers."""
        point, comma = ~np.isnan(self._readings) @ self.counts
        return None if point == comma else "." if point > comma else ","

    @property
    def decimal(self) -> str | None:
        """The mark by which to read the numbers; None if it makes no difference."""
        origin, trained, (point, comma) = self.origin, self.given.decimal, self._readings
        doubt = (point != comma) & ~np.isnan(point + comma)
        if origin.options.decimal or self.own_decimal or not doubt.any():
            return origin.options.decimal or self.own_decimal
        if trained and (origin.decimal in (None, trained) or not origin.separator):
            return trained
        # Files with semicolons come from both conventions; in others, 1.234 is a small number.
        is_small = abs(point[doubt][0]) < 1000 and origin.separator != ";"
        if not trained and (origin.decimal or is_small):
            return origin.decimal or "."
        cause = "other columns contradict the training file" if trained else "nothing tells which"
        raise InputError(
            f"{self.cite(doubt[self.codes])} is {point[doubt][0]:g} with a decimal point and "
            f"{comma[doubt][0]:g} with a comma, and {cause}. Pass --decimal point or comma."
        )

    def by_row(self, of_distinct: NDArray[Any]) -> NDArray[Any]:
        """Spread a reading over the rows, unless the cells have no values to be read."""
        if cells.UNCOMPUTED in self.words:
            raise InputError(
                f"{self.cite(self._words[self.codes] == cells.UNCOMPUTED)} has no saved value. "
                "Have a spreadsheet program recalculate and save the workbook."
            )
        return of_distinct[self.codes]

    @cached_property
    def counts(self) -> IndexArray:
        return np.bincount(self.codes, minlength=len(self.distinct))

    @cached_property
    def spelt(self) -> list[str]:
        return list(map(cells.cell_text, self.distinct))

    @cached_property
    def _keys(self) -> Objects:
        return object_array([label_key(cell) for cell in self.spelt])

    @cached_property
    def _parsed(self) -> tuple[FloatArray, NDArray[np.str_]]:
        """The distinct cells' values under a decimal point and a decimal comma, and their signs."""
        if self.distinct.dtype != object:
            return np.tile(self.distinct.astype(float), (2, 1)), np.full(len(self.distinct), "")
        found = np.fromiter(map(cells.read_number, self.distinct), "f8,f8,U1", len(self.distinct))
        return np.stack([found["f0"], found["f1"]]), found["f2"].copy()

    @cached_property
    def _readings(self) -> FloatArray:
        return np.where(self._void, np.nan, self._parsed[0])

    @cached_property
    def _words(self) -> Objects:
        is_word = (np.isnan(self._readings) | np.isin(self._readings, (0, 1))).all(axis=0)
        words = object_array(["#"] * len(self.distinct))
        words[is_word] = [label_key(cells.cell_text(cell)) for cell in self.distinct[is_word]]
        return np.where(self._void, "?", words)

    @cached_property
    def _void(self) -> BoolArray:
        """The distinct cells that hold a spreadsheet's error or a code for a missing value."""
        is_comma = (self.origin.options.decimal or self.given.decimal) == ","
        usual, other = self._parsed[0][:: -1 if is_comma else 1]
        values, codes = np.where(np.isnan(usual), other, usual), self.given.na_values
        void = np.isin(values, [cells.parse_number(c, "," if "," in c else ".") for c in codes])
        keys, is_word = set(map(label_key, codes)), np.isnan(values)
        words = map(cells.cell_text, self.distinct[is_word])
        void[is_word] = [bool(cells.is_error(w) or (keys and label_key(w) in keys)) for w in words]
        return void

    def _among(self, known: Set[str]) -> BoolArray:
        return np.fromiter(map(known.__contains__, self._words), bool, len(self._words))

    def _flag_values(self, blank_is_no: bool) -> FloatArray:
        yes, no = (YES | {"x"}, NO | {""}) if blank_is_no else (YES, NO)
        return np.select([self._among(yes), self._among(no)], [1.0, 0.0], np.nan)


def name_sign(unit: str, other: str = "") -> str:
    """As in "the sign €", or "no percent sign" for a bare number beside a percentage."""
    return f"the sign {unit}" if unit else f"no {'percent' if other == '%' else 'currency'} sign"


def _tidy(text: str) -> str:
    return unicodedata.normalize("NFC", re.sub(r"\r\n?", "\n", text))
