"""Columns as model inputs: what is learnt from training rows, and how it is applied later."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self, TypeAlias

import numpy as np

from uvdro._io.tables.cells import ERRORS
from uvdro._io.tables.column import Column
from uvdro._io.tables.convention import Convention
from uvdro._io.tables.limits import check_limit, check_shape
from uvdro._io.tables.table import Table
from uvdro._migrations import Upgraded
from uvdro._utils.typing import BoolArray, FloatArray, IndexArray
from uvdro._utils.wording import count, listing

Rows: TypeAlias = IndexArray | slice
ALL = slice(None)
NOT_A_NUMBER = (
    "If the column holds categories, name it with --as-category; if the cell stands for a missing "
    "value, name that with --na-values."
)
_UNKNOWN = Convention()


@dataclass(frozen=True, slots=True)
class FeatureValues:
    """A feature's values, and the cells that were filled in."""

    values: FloatArray  # (n_rows, n_inputs)
    missing: BoolArray
    unseen: BoolArray
    remarks: Sequence[str] = ()


@dataclass(frozen=True)
class NumberFeature(Upgraded):
    """A number, standardised."""

    kind: ClassVar[str] = "number"
    fill_rule: ClassVar[str] = "the training median"
    column: str
    fill: float | None  # None if training had no rule for missing values
    center: float
    scale: float
    convention: Convention = _UNKNOWN

    @classmethod
    def learn(cls, column: Column, rows: Rows) -> Self:
        values = column.numbers(NOT_A_NUMBER)[rows]
        known = values[~np.isnan(values)]
        if len(known) == 0:
            return cls(column.name, 0.0, 0.0, 1.0, column.convention)
        if np.abs(known).max() > 1e150:
            raise ValueError(f"{column} holds numbers too large to square. Rescale the column.")
        fill = float(np.median(known))
        values = np.nan_to_num(values, nan=fill)
        scale = float(values.std()) if np.ptp(values) > 0 else 0.0
        return cls(column.name, fill, float(values.mean()), scale or 1.0, column.convention)

    @property
    def inputs(self) -> list[str]:
        return [self.column]

    def encode(self, column: Column) -> FeatureValues:
        boolean = self.fill is None and column.is_flag  # a DataFrame's True and False
        values = column.flags(blank_is_no=False) if boolean else column.numbers()
        missing = np.isnan(values)
        if self.fill is None and missing.any():
            raise ValueError(
                f"{column.cite(missing)} is missing, and this model has no rule for filling it in."
            )
        scaled = (np.where(missing, self.fill or 0.0, values) - self.center) / self.scale
        remarks = (
            () if boolean else column.departures(usual_size=abs(self.center), spread=self.scale)
        )
        return FeatureValues(scaled[:, None], missing, np.zeros_like(missing), remarks)


@dataclass(frozen=True)
class FlagFeature(Upgraded):
    """Yes or no, as 1 or 0."""

    kind: ClassVar[str] = "flag"
    fill_rule: ClassVar[str] = "the commoner answer"
    column: str
    fill: float
    blank_is_no: bool
    in_words: bool  # trained on yes and no, so that a later 1 beside blanks is a tick
    convention: Convention = _UNKNOWN

    @classmethod
    def learn(cls, column: Column, rows: Rows) -> Self:
        values = column.flags(blank_is_no=column.has_ticks)[rows]
        fill = float(np.sum(values == 1) > np.sum(values == 0))
        return cls(column.name, fill, column.has_ticks, column.has_flag_words, column.convention)

    @property
    def inputs(self) -> list[str]:
        return [self.column]

    def encode(self, column: Column) -> FeatureValues:
        ticks = self.blank_is_no or (self.in_words and column.has_lone_ones)
        values = column.flags(blank_is_no=ticks)
        unknown = np.isnan(values)
        filled = np.where(unknown, self.fill, values)
        return FeatureValues(filled[:, None], unknown & column.missing, unknown & ~column.missing)


@dataclass(frozen=True)
class CategoryFeature(Upgraded):
    """One input a category. A cell of no known category gets each category's training share."""

    kind: ClassVar[str] = "category"
    fill_rule: ClassVar[str] = "the average over the training categories"
    column: str
    categories: list[str]
    shares: list[float]
    convention: Convention = _UNKNOWN

    @classmethod
    def learn(cls, column: Column, rows: Rows) -> Self:
        counts = Counter(key for key in column.category_keys()[rows] if key is not None)
        check_limit(str(column), len(counts), "categories")
        categories, total = sorted(counts), counts.total()
        return cls(
            column.name, categories, [counts[key] / total for key in categories], column.convention
        )

    @property
    def inputs(self) -> list[str]:
        return [f"{self.column}={category}" for category in self.categories]

    def encode(self, column: Column) -> FeatureValues:
        keys = column.category_keys()
        position = {category: k for k, category in enumerate(self.categories)}
        for error in ERRORS.intersection(position):  # format 1 could make a category of one
            keys[column.written_keys() == error] = error
        codes = np.array([position.get(key, -1) for key in keys], dtype=np.int64)
        missing = np.array([key is None for key in keys], dtype=bool)
        values = np.vstack([np.eye(len(position)), self.shares])[codes]
        return FeatureValues(values, missing, (codes < 0) & ~missing)


Feature: TypeAlias = NumberFeature | FlagFeature | CategoryFeature


@dataclass(frozen=True, slots=True)
class InputMatrix:
    """A model's input matrix, and how many cells of each column were made up for it."""

    X: FloatArray
    names: list[str]
    filled: dict[str, int]
    unseen: dict[str, dict[str, int]]
    remarks: list[str]


def encode_features(features: Sequence[Feature], table: Table, rows: Rows = ALL) -> InputMatrix:
    """Find each feature's column by name, and encode the given rows."""
    columns = [table[feature.column].under(feature.convention) for feature in features]
    names = [name for feature in features for name in feature.inputs]
    check_shape(f"{table.source}, with a column for each category,", len(table), len(names))
    blocks, filled, unseen = [], {}, {}
    remarks: list[str] = []
    filled_by_rule: dict[str, list[str]] = {}
    for feature, column in zip(features, columns, strict=True):
        encoded = feature.encode(column)
        remarks += encoded.remarks
        blocks.append(encoded.values[rows])
        if n_missing := int(encoded.missing[rows].sum()):
            filled[feature.column] = n_missing
            filled_by_rule.setdefault(feature.fill_rule, []).append(feature.column)
        if encoded.unseen[rows].any():
            new = Counter(column.text()[rows][encoded.unseen[rows]])
            unseen[feature.column] = dict(new.most_common())
            remarks.append(
                f"{feature.column!r} has values not seen in training in "
                f"{count(new.total(), 'row')} ({listing(unseen[feature.column])}); used "
                f"{feature.fill_rule}."
            )
    for rule, affected in filled_by_rule.items():
        total = count(sum(filled[name] for name in affected), "missing value")
        remarks.append(f"Filled {total} of {listing(affected)} with {rule}.")
    return InputMatrix(np.hstack(blocks), names, filled, unseen, remarks)
