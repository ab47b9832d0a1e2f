"""From labels of any type to integer codes."""

import sys
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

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


def quantile_bins(values: NDArray[Any], n_bins: int) -> IndexArray:
    """Cut into ordered bins of about equal size. Equal values stay together."""
    return np.asarray(np.searchsorted(np.sort(values), values) * n_bins // len(values))
