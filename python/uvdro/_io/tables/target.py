"""The column to predict: whether it holds classes or numbers, and which."""

import re
from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uvdro._inputs.targets import MAX_INTEGER_CLASSES, holds_classes
from uvdro._io.tables.cells import MISSING_MARKS, label_key
from uvdro._io.tables.column import Column
from uvdro._io.tables.convention import find_codes
from uvdro._io.tables.limits import check_limit
from uvdro._utils.typing import BoolArray, FloatArray


def read_quantity(column: Column, advice: str = "") -> FloatArray:
    """Numbers that cannot be filled in, among which a code such as -999 must be settled."""
    values = column.numbers(advice)
    if not column.forced and (codes := find_codes(values)):
        raise ValueError(
            f"{column.cite(values == codes[0])} lies far from the other values, as a code for a "
            f"missing one does. Pass --na-values={codes[0]:.15g}, or use --as-number."
        )
    return values


def read_target(column: Column, task: str | None) -> tuple[str, NDArray[Any], BoolArray]:
    """The task, every row's target, and the rows that have none."""
    task = task or {"number": "regression", "category": "classification"}.get(column.forced or "")
    if task == "regression" and column.is_flag:
        values = column.flags(blank_is_no=column.has_ticks)
        return task, values, np.isnan(values)
    is_number = column.is_numeric and not (column.is_flag or column.is_category)
    if task == "regression" or (task is None and is_number):
        values = read_quantity(column, "If the target holds classes, pass --task classification.")
        known = values[~np.isnan(values)]
        is_whole = not (known % 1).any() and np.abs(known).max(initial=0) < 2**53
        if task or not holds_classes(known.astype(np.int64) if is_whole else known):
            return "regression", values, np.isnan(values)
        # One label for "1,000" and "1000", but "007" stays as it is.
        cells = zip(column.ids(), values, strict=True)
        labels = np.array([c if c.isdigit() else f"{v:.15g}" for c, v in cells], dtype=object)
        return "classification", labels, np.isnan(values)
    if task is None:
        column.refuse_mistyped_flag("If it is a third class, pass --task classification.")
    labels = column.labels()
    marks = (MISSING_MARKS - {"none", "nil", "missing"}).intersection(
        map(label_key, set(labels) - {None})
    )
    if marks and not (column.forced or column.is_category):
        raise ValueError(
            f"{column.cite(np.isin(column.written_keys(), list(marks)))} may be a class or a "
            "missing value. Name it with --na-values, or the column with --as-category."
        )
    return "classification", labels, ~labels.astype(bool)


def as_classes(column: Column, labels: NDArray[Any]) -> tuple[NDArray[Any], str]:
    sizes = Counter(labels)
    check_limit(str(column), len(sizes), "categories")
    if len(sizes) == 1:
        raise ValueError(f"{column} has only the class {labels[0]!r}. Give rows of two or more.")
    if len(sizes) > max(MAX_INTEGER_CLASSES, len(labels) / 2):
        raise ValueError(
            f"{column} has {len(sizes):,} different values in {len(labels):,} rows, too many to be "
            "classes. Choose another --target, or pass --task regression for numbers."
        )
    parts = [f"{label} ({size:,})" for label, size in sizes.most_common()]
    shown = parts if len(parts) <= 10 else [*parts[:6], "...", *parts[-3:]]
    summary = f"The target {column.name!r} has {len(sizes):,} classes: {', '.join(shown)}."
    summary += " A blank counts as no." * (column.is_flag and column.has_ticks)
    whole = all(re.fullmatch(r"0|-?[1-9][0-9]{0,14}", label) for label in sizes)
    return labels.astype(np.int64) if whole else labels, summary


def as_numbers(column: Column, values: FloatArray) -> tuple[FloatArray, str]:
    if values.min() == values.max():
        raise ValueError(f"{column} is {values[0]:g} in every row, so there is nothing to learn.")
    return values, f"The target {column.name!r} runs from {values.min():g} to {values.max():g}."
