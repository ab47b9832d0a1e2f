"""The kinds of feature, each of which turns one column into one or more inputs.

A feature's `style` is "linear" (filled in, standardised, an input for each category), "raw" (the
same in the file's units) or "trees" (the file's units, NaN for a blank, a code for a category).
"""

from collections import Counter
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self, TypeAlias, get_args

import numpy as np

from uvdro._inputs.matrices import bounds
from uvdro._io.tables.cells import is_error, ticked
from uvdro._io.tables.column import Column, Objects, Selection, name_sign
from uvdro._io.tables.convention import NINES, Convention, find_codes, is_constant
from uvdro._io.tables.dates import is_day_first, read_days
from uvdro._io.tables.limits import check_limit
from uvdro._io.tables.roles import MAX_LEVELS
from uvdro._migrations import Upgraded
from uvdro._utils.messages import InputError
from uvdro._utils.typing import BoolArray, FloatArray

_ADVICE = "Name a column of categories with --as-category, or a missing value with --na-values."
CYCLES = {"year": 365.2425, "week": 7.0, "day": 1.0}  # in days
_FAR = 10  # deviations from the training mean, beyond which -999 is no measurement
_REACH = 5  # deviations, or about one more span of training, after which a trend in time stops
_UNKNOWN = Convention()


class FeatureValues(NamedTuple):
    values: FloatArray  # (n_rows, n_inputs)
    filled: BoolArray | None = None
    unseen: BoolArray | None = None
    outside: BoolArray | None = None  # the rows beyond the range of training


@dataclass(frozen=True)
class NumberFeature(Upgraded):
    """A quantity. A code such as -999 is missing, and has an input of its own."""

    kind: ClassVar[str] = "number"
    column: str
    fill: float | None  # None if a blank has no value to take
    center: float
    scale: float
    convention: Convention = _UNKNOWN
    style: str = "linear"
    codes: tuple[float, ...] | None = ()  # None if every number is a quantity
    bounds: tuple[float, float] | None = None  # of nearly all the training values

    @classmethod
    def learn(cls, column: Column, rows: Selection, style: str) -> Self:
        values = column.numbers(_ADVICE)[rows]
        codes = () if column.forced else tuple(find_codes(values))
        is_known = ~np.isnan(values) & ~np.isin(values, codes)
        if np.abs(values[is_known]).max(initial=0) > 1e150:
            raise InputError(f"{column} holds numbers too large to square. Rescale the column.")
        fill = float(np.median(values[is_known])) if is_known.any() else 0.0
        values = np.where(is_known, values, fill)
        center, scale = float(values.mean()), 1.0 if is_constant(values) else float(values.std())
        is_literal = not codes and (column.forced or _are_far_nines(values, center, scale).any())
        decimal = column.decimal or (column.origin.decimal if column.origin.separator else None)
        convention = Convention(decimal, column.unit, column.given.na_values)
        blank = None if style == "trees" and not is_known.all() else fill
        known = None if is_literal else codes, bounds(values)
        return cls(column.name, blank, center, scale, convention, style, *known)

    @property
    def inputs(self) -> list[str]:
        codes = () if self.style == "trees" else self.codes or ()
        return [self.column, *(f"{self.column}={code:.15g}" for code in codes)]

    def encode(self, column: Column) -> FeatureValues:
        is_boolean = self.convention.unit is None and self.fill is None and column.is_flag
        values = column.flags(blank_is_no=False) if is_boolean else column.numbers()
        self.check_unit(column, values)
        coded = values[:, None] == np.array(self.codes or ())
        missing = np.isnan(values) | coded.any(axis=1)
        if self.codes is not None:
            missing |= _are_far_nines(values, self.center, self.scale)
        if self.fill is None and self.style != "trees" and missing.any():
            raise InputError(f"{column.cite(missing)} is missing, and the model cannot fill it in.")
        low, high = self.bounds or (-np.inf, np.inf)
        outside = ~missing & ((values < low) | (values > high))
        values = np.where(missing, np.nan if self.fill is None else self.fill, values)[:, None]
        values = (values - self.center) / self.scale if self.style == "linear" else values
        values = values if self.style == "trees" else np.hstack([values, coded])
        return FeatureValues(values, missing & (self.fill is not None), None, outside)

    def check_unit(self, column: Column, values: FloatArray) -> None:
        """Money may go without its sign, and 12% may be 0.12. Refuse any other change."""
        old, new, wrong = self.convention.unit, column.unit, ~np.isnan(values)
        if old in (None, new) or not wrong.any() or not ((old and new) or "%" in (old, new)):
            return
        if old == "%" and not new:  # without its sign, 0.4% looks like a share, but far too large
            is_large = np.nanmedian(np.abs(values)) > _FAR * (abs(self.center) + self.scale)
            wrong &= (np.abs(values) > 1) | is_large
        if wrong.any() and (old or abs(self.center) > 1):
            raise InputError(
                f"{column.cite(wrong)} has {name_sign(new, old)}, but the training file had "
                f"{name_sign(old, new)}. Write the column as it was there."
            )


def _are_far_nines(values: FloatArray, center: float, scale: float) -> BoolArray:
    return np.isin(values, NINES) & (np.abs(values - center) > _FAR * scale)


@dataclass(frozen=True)
class FlagFeature(Upgraded):
    """Yes or no, as 1 or 0. One written only as 1 and 0 may be a count, and later reach 4."""

    kind: ClassVar[str] = "flag"
    column: str
    fill: float | None  # None for trees that have seen blanks
    blank_is_no: bool
    in_words: bool  # trained on yes and no, so that a later 1 beside blanks is a tick
    convention: Convention = _UNKNOWN
    style: str = "linear"

    @classmethod
    def learn(cls, column: Column, rows: Selection, style: str) -> Self:
        values = column.flags(blank_is_no=column.has_ticks)[rows]
        is_native = style == "trees" and np.isnan(values).any()
        fill = None if is_native else float(np.sum(values == 1) > np.sum(values == 0))
        return cls(column.name, fill, column.has_ticks, column.has_flag_words, column.given, style)

    @property
    def inputs(self) -> list[str]:
        return [self.column]

    def encode(self, column: Column) -> FeatureValues:
        ticks = self.blank_is_no or (self.in_words and column.words & {"0", "1"} == {"1"})
        values, numbers = column.flags(blank_is_no=ticks), column.rough_numbers
        if not self.in_words:
            values = np.where(np.isfinite(numbers) & ~np.isin(numbers, NINES), numbers, values)
        unknown = np.isnan(values)
        values = np.where(unknown, np.nan if self.fill is None else self.fill, values)[:, None]
        filled = unknown & column.missing & (self.fill is not None)
        return FeatureValues(values, filled, unknown & ~column.missing)


@dataclass(frozen=True)
class CategoryFeature(Upgraded):
    """One of several values. What one row alone wrote is not kept, and counts as unknown."""

    kind: ClassVar[str] = "category"
    column: str
    categories: list[str]  # for trees, a blank is the category ""
    shares: list[float]
    convention: Convention = _UNKNOWN
    style: str = "linear"

    @classmethod
    def learn(cls, column: Column, rows: Selection, style: str) -> Self:
        counts = Counter(k or "" for k in column.category_keys()[rows] if k or style == "trees")
        if keeps_all := column.forced and style != "trees":
            check_limit(str(column), len(counts), "categories")
        ranked = sorted(counts, key=lambda key: (-counts[key], key))
        kept = sorted(key for key in ranked[: None if keeps_all else MAX_LEVELS] if counts[key] > 1)
        total = sum(counts[key] for key in kept)
        return cls(column.name, kept, [counts[key] / total for key in kept], column.given, style)

    @property
    def inputs(self) -> list[str]:
        names = [f"{self.column}={category}" for category in self.categories]
        return [self.column] if self.style == "trees" else names

    def encode(self, column: Column) -> FeatureValues:
        keys, place = column.category_keys(), {key: k for k, key in enumerate(self.categories)}
        for error in filter(is_error, map(str.upper, place)):  # an old model may have learnt one
            keys[column.written_keys() == error.lower()] = error.lower()
        codes, given = np.array([place.get(key or "", -1) for key in keys]), keys.astype(bool)
        values = np.where(codes < 0, np.nan, codes)[:, None]
        if self.style != "trees":
            values = np.vstack([np.eye(len(place)), self.shares])[codes]
        return FeatureValues(values, (codes < 0) & ~given, (codes < 0) & given)


@dataclass(frozen=True)
class TicksFeature:
    """Any number of ticked boxes, with an input for each."""

    kind: ClassVar[str] = "ticks"
    column: str
    categories: list[str]
    convention: Convention
    style: str

    @classmethod
    def learn(cls, column: Column, rows: Selection, style: str) -> Self:
        counts = Counter(box for boxes in _boxes(column)[rows] for box in boxes)
        return cls(column.name, sorted(b for b, n in counts.items() if n > 1), column.given, style)

    @property
    def inputs(self) -> list[str]:
        return [f"{self.column} has {box}" for box in self.categories]

    def encode(self, column: Column) -> FeatureValues:
        cells, known = _boxes(column), set(self.categories)
        values = np.array([[box in cell for box in self.categories] for cell in cells], np.float64)
        return FeatureValues(values, None, np.array([not cell <= known for cell in cells]))


def _boxes(column: Column) -> Objects:
    boxes = column.by_row(np.fromiter(map(ticked, column.spelt), object))
    return np.where(column.is_blank, np.array(frozenset()), boxes)


@dataclass(frozen=True)
class DateFeature:
    """Time in days, and its place in each cycle that training saw twice and at several places."""

    kind: ClassVar[str] = "date"
    column: str
    center: float
    scale: float
    cycles: list[str]
    convention: Convention
    style: str

    @classmethod
    def learn(cls, column: Column, rows: Selection, style: str) -> Self:
        days = read_days(column)[rows]
        days = np.zeros(1) if np.isnan(days).all() else days[~np.isnan(days)]
        span, convention = np.ptp(days), replace(column.given, day_first=is_day_first(column))
        cycles = [c for c, n in CYCLES.items() if span > 1.5 * n and np.ptp(days % n) > n / 100]
        center, scale = float(days.mean()), 1.0 if is_constant(days) else float(days.std())
        return cls(column.name, center, scale, cycles, convention, style)

    @property
    def inputs(self) -> list[str]:
        waves = ["in the"] if self.style == "trees" else ["sine of the", "cosine of the"]
        return [self.column, *(f"{self.column}, {w} {c}" for w in waves for c in self.cycles)]

    def encode(self, column: Column) -> FeatureValues:
        days = read_days(column)[:, None]
        turns = days / [CYCLES[cycle] for cycle in self.cycles] % 1
        if self.style == "trees":
            return FeatureValues(np.hstack([days, turns.round(6)]))
        trend = np.clip((days - self.center) / self.scale, -_REACH, _REACH)
        values = np.hstack([trend, np.sin(2 * np.pi * turns), np.cos(2 * np.pi * turns)])
        return FeatureValues(np.nan_to_num(values), np.isnan(days[:, 0]))


Feature: TypeAlias = NumberFeature | FlagFeature | CategoryFeature | TicksFeature | DateFeature
KINDS: dict[str, type[Feature]] = {kind.kind: kind for kind in get_args(Feature)}
