"""The column to predict: whether it holds classes or numbers, and which. And the rows' weights."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uvdro._inputs.targets import MAX_INTEGER_CLASSES, holds_classes
from uvdro._io.features.kinds import Feature, FlagFeature, NumberFeature
from uvdro._io.tables.cells import MISSING_MARKS, NO, YES, label_key
from uvdro._io.tables.column import ALL, Column, Selection
from uvdro._io.tables.convention import find_codes
from uvdro._io.tables.limits import check_limit
from uvdro._utils.messages import InputError, listing
from uvdro._utils.typing import BoolArray, FloatArray

_DOUBTFUL_CLASSES = [*MISSING_MARKS - {"", "none", "nil", "missing"}, "-99", "-999", "-9999"]


def read_quantity(column: Column, advice: str = "") -> FloatArray:
    """Numbers that cannot be filled in, among which a code such as -999 must be settled."""
    values = column.numbers(advice)
    if not column.forced and (codes := find_codes(values)):
        raise InputError(
            f"{column.cite(values == codes[0])} lies far from the other values, as a code for a "
            f"missing one does. Pass --na-values={codes[0]:.15g}, or use --as-number."
        )
    return values


def read_weights(column: Column, rows: Selection = ALL) -> FloatArray:
    weights = (column := column.take(rows)).numbers()
    if (wrong := ~(weights >= 0)).any():
        raise InputError(f"{column.cite(wrong)} is no weight. Give each row a number from 0 up.")
    return weights


def read_target(column: Column, task: str | None) -> tuple[str, NDArray[Any], BoolArray]:
    """The task, every row's target, and the rows that have none."""
    task = task or {"number": "regression", "category": "classification"}.get(column.forced or "")
    if task == "regression" and column.is_flag:
        return task, (values := column.flags(blank_is_no=column.has_ticks)), np.isnan(values)
    is_number = column.is_numeric and not (column.is_flag or column.is_category)
    if task == "regression" or (task is None and is_number):
        values = read_quantity(column, "If the target holds classes, pass --task classification.")
        known = values[~np.isnan(values)]
        is_whole = not (known % 1).any() and np.abs(known).max(initial=0) < 2**53
        if task or not holds_classes(known.astype(np.int64) if is_whole else known):
            return "regression", values, np.isnan(values)
        cells = zip(column.ids(), values, strict=True)  # "1,000" is "1000", but "007" stays
        labels = np.array([c if c.isdigit() else f"{v:.15g}" for c, v in cells], dtype=object)
        return "classification", labels, np.isnan(values)
    if task is None:
        column.refuse_mistyped_flag("If it is a third class, pass --task classification.")
    lacking = ~(labels := column.labels()).astype(bool)
    doubt = np.isin(column.written_keys(), _DOUBTFUL_CLASSES) & ~lacking
    if doubt.any() and not (column.forced or column.is_category):
        raise InputError(
            f"{column.cite(doubt)} may be a class or a missing value. Name it with --na-values, "
            "or the column with --as-category."
        )
    return "classification", labels, lacking


def check_target(column: Column, task: str, y: NDArray[Any]) -> NDArray[Any]:
    """Refuse a target from which nothing can be learnt. Classes that are integers become such."""
    if len(distinct := set(y.tolist())) == 1:
        raise InputError(
            f"{column} is {distinct.pop()!r} in every row, which leaves nothing to learn."
        )
    if task == "regression":
        return y
    check_limit(str(column), len(distinct), "categories")
    if len(distinct) > max(MAX_INTEGER_CLASSES, len(y) / 2):
        raise InputError(
            f"{column} has {len(distinct):,} different values in {len(y):,} rows, too many to be "
            "classes. Choose another --target, or pass --task regression for numbers."
        )
    are_whole = all(re.fullmatch(r"0|-?[1-9][0-9]{0,14}", label) for label in distinct)
    return y.astype(np.int64) if are_whole else y


def read_target_again(
    column: Column, trained: Feature | None, classes: NDArray[Any] | None
) -> tuple[NDArray[Any], BoolArray]:
    """Read a later file's target as training's was: the values, and the rows that have none."""
    column = column.under(trained.convention) if trained else column
    flags = column.flags(blank_is_no=isinstance(trained, FlagFeature) and trained.blank_is_no)
    if classes is None:
        is_flag = isinstance(trained, FlagFeature) and column.is_flag
        values = flags if is_flag else read_quantity(column)
        if isinstance(trained, NumberFeature):
            trained.check_unit(column, values)
        return values, np.isnan(values)
    place = {label_key(str(label)): k for k, label in enumerate(classes)}
    yes, no = ([k for key, k in place.items() if key in words] for words in (YES | {"x"}, NO))
    codes = np.array([place.get(key, -1) for key in column.category_keys()])
    if len(yes) == len(no) == len(place) - 1:
        codes = np.select([flags == 1, flags == 0], [*yes, *no], codes)
    elif column.is_numeric and (codes < 0).any():  # "1,000" for the class 1000
        codes = np.where(codes < 0, [place.get(f"{v:.15g}", -1) for v in column.numbers()], codes)
    if (unseen := (codes < 0) & ~column.missing).any():
        raise InputError(
            f"{column.cite(unseen)} is none of the classes of training, which are "
            f"{listing(classes)}. Correct it, or remove the row."
        )
    return classes[codes], codes < 0
