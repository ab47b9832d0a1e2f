"""Counting, matching and taking the rows of arrays, lists and any library's frames."""

from collections.abc import Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils import _safe_indexing, indexable  # public, in spite of its name

from uvdro._utils.messages import Argument, InputError
from uvdro._utils.typing import IndexArray
from uvdro._utils.validation import check_length


def is_pandas(value: object) -> bool:
    return nw.dependencies.is_pandas_dataframe(value) or nw.dependencies.is_pandas_series(value)


def is_categorical(column: object) -> bool:
    """Whether its dtype says so, in pandas or polars."""
    return str(getattr(column, "dtype", "")).lower().startswith(("categor", "enum"))


def first_index(*values: Any) -> Any:
    """The index of the first pandas object among `values`, or None."""
    return next((value.index for value in values if is_pandas(value)), None)


def count_rows(table: Any, name: str = "X") -> int:
    is_list = isinstance(table, list | tuple)
    shape = (len(table),) if is_list else getattr(table, "shape", None) or np.asarray(table).shape
    if not shape or not shape[0]:
        raise InputError(f"{Argument(name)} has shape {shape}, but needs one or more rows.")
    return int(shape[0])


def take_rows(table: Any, rows: IndexArray | None = None) -> Any:
    """Copy some rows, or all, in the same type. Whatever edits the copy leaves `table` alone."""
    (table,) = indexable(table)
    taken = _safe_indexing(table, np.arange(count_rows(table)) if rows is None else rows)
    return taken.copy() if is_pandas(taken) else taken  # pandas shares a run of rows until a write


def align(value: Any, name: str, index: Any, n_rows: int | None = None) -> Any:
    """Put a pandas object, or each one in a mapping, in the order of `index`.

    Anything else, and anything at all if `index` is None, is matched by position. With `n_rows`,
    any other length is refused.
    """
    if isinstance(value, Mapping):
        index = first_index(*value.values()) if index is None else index
        return {key: align(column, name, index, n_rows) for key, column in value.items()}
    if n_rows is not None and value is not None:
        check_length(count_rows(value, name), name, n_rows)
    if index is None or not is_pandas(value) or len(value) != len(index):
        return value  # whoever reads it reports a wrong length
    if value.index.equals(index):
        return value
    fault = "differs from the data's, and has repeats"
    if value.index.is_unique and index.is_unique:
        if (order := value.index.get_indexer(index)).min() >= 0:
            return value.iloc[order]
        fault = f"lacks the label {index[order < 0].tolist()[0]!r} of the data's index"
    raise InputError(
        f"The index of {Argument(name)} {fault}, so their rows cannot be matched. Give both the "
        "same index, or pass .to_numpy() to match rows by position."
    )


def keep_nulls(column: Any) -> Any:
    """List a polars or Arrow column that has nulls, which NumPy turns into NaN or a category."""
    if hasattr(column, "has_nulls") and column.has_nulls():
        return column.to_list()
    if hasattr(column, "to_pylist") and getattr(column, "null_count", None):
        return column.to_pylist()
    return column


class AlignedScore:
    """Goes before scikit-learn's mixin, whose `score` matches rows by position."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give R² or the accuracy. As in `fit`, pandas objects are matched by index."""
        index, score = first_index(X, y), super().score  # type: ignore[misc]
        return float(score(X, align(y, "y", index), align(sample_weight, "sample_weight", index)))
