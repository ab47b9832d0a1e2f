"""Categorical annotations: distance 0 within a category and 1 between categories."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from uvdro._annotations.columns import Column, is_null, object_array
from uvdro._annotations.variable import Variable
from uvdro._distances import RowDistances
from uvdro._typing import BoolArray, IndexArray

T = TypeVar("T", bound=Hashable)


def factorize(items: Sequence[T]) -> tuple[list[T], IndexArray]:
    """Return the distinct items and each item's place among them, whatever the row order."""
    distinct = sorted(set(items), key=repr)
    return distinct, positions(items, distinct)


def positions(items: Iterable[T], distinct: Sequence[T]) -> IndexArray:
    """Return the place of each item in `distinct`."""
    place = {item: k for k, item in enumerate(distinct)}
    return np.fromiter(map(place.__getitem__, items), dtype=np.int64)


def label_codes(labels: Any) -> tuple[IndexArray, BoolArray]:
    """Number the labels of a 1-d array, and mark those that are null or blank."""
    if labels.dtype.kind in "biufmM":
        return np.unique(labels, return_inverse=True)[1].astype(np.int64), labels != labels
    distinct, codes = factorize(labels.tolist())
    blank = [is_null(label) or (isinstance(label, str) and not label.strip()) for label in distinct]
    return codes, np.array(blank, dtype=bool)[codes]


def categorical_variable(column: Column) -> Variable:
    """Read a column as labels; the rows without one form a category of their own."""
    labels = column.cells
    try:
        if column.is_matrix:
            labels = object_array([tuple(row) for row in labels.tolist()])
        codes, missing = label_codes(labels)
    except (TypeError, AttributeError) as error:
        raise ValueError(
            f"{column.label} cannot be read as categorical ({error}). Give one label a row, "
            "such as a string, an integer or a tuple."
        ) from error
    if column.masked is not None:
        missing = missing | column.masked
    return Variable(
        name=column.name,
        kind="categorical",
        distances=RowDistances(np.where(missing, -1, codes), metric="categorical"),
        missing=missing,
        values=labels.copy(),
    )
