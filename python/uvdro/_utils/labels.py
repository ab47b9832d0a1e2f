"""From labels of any type to integer codes."""

import sys
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from uvdro._utils.messages import Argument, InputError
from uvdro._utils.typing import BoolArray, FloatArray, IndexArray

T = TypeVar("T", bound=Hashable)


def is_null(cell: object) -> bool:
    """Whether a cell is one of the markers that Python and pandas use for no value."""
    if cell is None or cell is np.ma.masked:
        return True
    if isinstance(cell, float | np.floating):
        return bool(cell != cell)
    pandas = sys.modules.get("pandas")
    return pandas is not None and (cell is pandas.NA or cell is pandas.NaT)


def object_array(items: Sequence[Any]) -> NDArray[np.object_]:
    """A 1-d array of `items`, which NumPy may neither unpack nor turn into strings."""
    return np.fromiter(items, dtype=object, count=len(items))


def keep_nulls(column: Any) -> Any:
    """List a polars or Arrow column that has nulls, which NumPy turns into NaN or a category."""
    if hasattr(column, "has_nulls") and column.has_nulls():
        return column.to_list()
    if hasattr(column, "to_pylist") and getattr(column, "null_count", None):
        return column.to_pylist()
    return column


def factorize(items: Sequence[T]) -> tuple[list[T], IndexArray]:
    """Return the distinct items and each item's place among them, whatever the row order."""
    distinct = sorted(set(items), key=repr)
    return distinct, positions(items, distinct)


def positions(items: Iterable[T], distinct: Sequence[T]) -> IndexArray:
    """Return the place of each item in `distinct`."""
    place = {item: k for k, item in enumerate(distinct)}
    return np.fromiter(map(place.__getitem__, items), dtype=np.int64)


def majority(answers: Iterable[T]) -> T | None:
    """The commonest answer; a tie leaves the row without one."""
    ranked = Counter(answers).most_common(2)
    is_tie = len(ranked) == 2 and ranked[0][1] == ranked[1][1]
    return ranked[0][0] if ranked and not is_tie else None


def one_hot(codes: IndexArray, n_codes: int) -> FloatArray:
    """A column for each code. A row with code -1 has none."""
    return np.asarray(codes[:, None] == np.arange(n_codes), dtype=np.float64)


def label_codes(labels: Any) -> tuple[IndexArray, BoolArray]:
    """Number a 1-d array's labels 0, 1, ..., with all NaNs as one, and mark the null or blank."""
    if labels.dtype.kind in "biufmM":
        return np.unique(labels, return_inverse=True)[1].astype(np.int64), labels != labels
    distinct, codes = factorize(labels.tolist())
    is_nan = np.array([isinstance(k, float | np.floating) and k != k for k in distinct], dtype=bool)
    blank = [is_null(label) or (isinstance(label, str) and not label.strip()) for label in distinct]
    places = np.where(is_nan, 0, np.cumsum(~is_nan) - 1 + is_nan.any())  # no NaN equals another
    return places[codes], np.array(blank, dtype=bool)[codes]


def read_groups(
    groups: Any, n_rows: int | None = None, *, name: str = "groups"
) -> tuple[NDArray[Any], IndexArray]:
    """Return the sorted groups and each row's place among them, which is -1 if it has none.

    Several columns give their intersections, as tuples.
    """

    def refusal(fault: str) -> InputError:
        return InputError("{name} {fault}. Pass one label a row.", name=Argument(name), fault=fault)

    labels = _label_array(groups)
    if labels.ndim not in (1, 2) or not labels.size or n_rows not in (None, len(labels)):
        expected = "" if n_rows is None else f", but there are {n_rows} rows"
        raise refusal(f"has shape {labels.shape}{expected}")
    columns = labels.reshape(len(labels), -1).T
    labels = columns[0] if len(columns) == 1 else object_array(list(map(tuple, labels.tolist())))
    try:
        column_codes, blanks = zip(*map(label_codes, columns), strict=True)
    except TypeError as error:
        raise refusal(f"must hold hashable labels ({error})") from None
    known = np.flatnonzero(~np.any(blanks, axis=0))
    if not known.size:
        raise refusal("has only missing values")
    joint = np.array(column_codes)[:, known]
    _, first, places = np.unique(joint, axis=1, return_index=True, return_inverse=True)
    names, order = labels[known[first]], np.arange(len(first))
    with suppress(TypeError):  # labels of mixed types keep the order of their text
        order = np.argsort(names, kind="stable")
    codes = np.full(len(labels), -1, dtype=np.int64)
    codes[known] = np.argsort(order)[places.ravel()]
    return names[order], codes


def _label_array(groups: Any) -> NDArray[Any]:
    if hasattr(groups, "column_names"):  # an Arrow table
        return np.column_stack([object_array(column.to_pylist()) for column in groups.columns])
    if np.ma.isMaskedArray(groups):
        return np.where(np.ma.getmaskarray(groups), np.array(None), groups.data)
    groups = keep_nulls(groups)
    labels = object_array(groups) if isinstance(groups, list | tuple) else np.asarray(groups)
    # In Python, NumPy gives nanoseconds as bare integers.
    is_fine = labels.dtype.str.endswith("[ns]")
    return labels.astype(labels.dtype.str.replace("ns", "us")) if is_fine else labels
