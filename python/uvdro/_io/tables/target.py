"""The column to predict: whether it holds classes or numbers, and which."""

import re
from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uvdro._io.tables.cells import MISSING_MARKS, label_key
from uvdro._io.tables.column import Column
from uvdro._io.tables.limits import check_limit
from uvdro._utils.typing import BoolArray, FloatArray, IndexArray
from uvdro._utils.wording import listing

_MAX_INFERRED_CLASSES = 10
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,14}")


def read_target(column: Column, task: str | None) -> tuple[str, NDArray[Any], BoolArray]:
    """The task, every row's target, and the rows that have none."""
    if task == "regression" and column.is_flag:
        values = column.flags(blank_is_no=column.has_ticks)
        return task, values, np.isnan(values)
    if task == "regression" or (task is None and column.is_numeric and not column.is_flag):
        values = column.numbers("If the target holds classes, pass --task classification.")
        known = values[~np.isnan(values)]
        distinct = np.unique(known)
        few = len(distinct) <= min(_MAX_INFERRED_CLASSES, len(known) / 2)
        if task or not (few and (len(distinct) == 2 or (distinct == distinct.round()).all())):
            return "regression", values, np.isnan(values)
        # One label for "1,000" and "1000", but "007" stays as it is.
        cells = zip(column.ids(), values, strict=True)
        labels = np.array([c if c.isdigit() else f"{v:.15g}" for c, v in cells], dtype=object)
        return "classification", labels, np.isnan(values)
    if task is None:
        column.refuse_mistyped_flag("If it is a third class, pass --task classification.")
    labels = column.labels()
    lacking = np.array([label is None for label in labels])
    if column.is_numeric and not column.is_flag:
        lacking |= column.missing
    return "classification", labels, lacking


def as_classes(column: Column, labels: NDArray[Any]) -> tuple[NDArray[Any], str]:
    sizes = Counter(labels)
    check_limit(str(column), len(sizes), "categories")
    if len(sizes) == 1:
        raise ValueError(f"{column} has only the class {labels[0]!r}. Give rows of two or more.")
    if len(sizes) > max(_MAX_INFERRED_CLASSES, len(labels) / 2):
        raise ValueError(
            f"{column} has {len(sizes):,} different values in {len(labels):,} rows, too many to be "
            "classes. Choose another --target, or pass --task regression for numbers."
        )
    ranked = sorted(sizes.items(), key=lambda item: (-item[1], item[0]))
    parts = [f"{label} ({size:,})" for label, size in ranked]
    shown = parts if len(parts) <= 10 else [*parts[:6], "...", *parts[-3:]]
    summary = f"The target {column.name!r} has {len(sizes):,} classes: {', '.join(shown)}."
    if column.is_flag and column.has_ticks:
        summary += " A blank counts as no."
    if marks := [label for label in sizes if label_key(label) in MISSING_MARKS]:
        summary += f" If {marks[0]!r} stands for a missing value, name it with --na-values."
    whole = all(_INTEGER.fullmatch(label) for label in sizes)
    return labels.astype(np.int64) if whole else labels, summary


def as_numbers(column: Column, values: FloatArray) -> tuple[FloatArray, str]:
    if values.min() == values.max():
        raise ValueError(f"{column} is {values[0]:g} in every row, so there is nothing to learn.")
    return values, f"The target {column.name!r} runs from {values.min():g} to {values.max():g}."


def read_target_again(
    column: Column, trained: Column, rows: IndexArray, y: NDArray[Any], task: str
) -> tuple[NDArray[Any], BoolArray, list[str]]:
    """Read `column` as `trained` was, whose `rows` gave `y`. Also say which rows have no target."""
    column = column.under(trained.convention)
    old: NDArray[Any]
    new: NDArray[Any]
    if trained.is_flag:
        old, new = (c.flags(blank_is_no=trained.has_ticks) for c in (trained, column))
        lacking = np.isnan(new) & column.missing
    elif task == "regression":
        new = column.numbers()
        return new, np.isnan(new), column.departures(usual_size=abs(y.mean()), spread=y.std())
    else:
        old, new = trained.category_keys(), column.category_keys()
        lacking = column.missing if trained.is_numeric else np.array([k is None for k in new])
    classes = {label_key(str(label)): label for label in y} | dict(zip(old[rows], y, strict=True))
    if (unseen := ~lacking & np.array([key not in classes for key in new])).any():
        raise ValueError(
            f"{column.cite(unseen)} is none of the classes of {trained.source}, which are "
            f"{listing(np.unique(y))}. Correct it, or remove the row."
        )
    return np.array([classes.get(key) for key in new], dtype=object), lacking, []
