"""Reading an argument as finite numbers, or as a table whose columns have names."""

from typing import Any

import numpy as np

from uvdro._inputs.frames import is_pandas
from uvdro._inputs.matrices import to_dense
from uvdro._utils.messages import InputError
from uvdro._utils.typing import FloatArray
from uvdro._utils.validation import as_floats, check_entries


def as_finite(value: Any, name: str, *, allow_nan: bool = False) -> FloatArray:
    if is_pandas(value) and any(not isinstance(t, np.dtype) for t in np.ravel([value.dtypes])):
        value = value.to_numpy(dtype=object, na_value=np.nan)
    array = as_floats(value, name)
    check_entries(np.where(np.isnan(array), 0, array) if allow_nan else array, name)
    return array


def as_vector(value: Any, name: str, *, allow_nan: bool = False) -> FloatArray:
    array = as_finite(value, name, allow_nan=allow_nan)
    if not array.ndim or array.size != len(array):
        raise InputError(f"{name} must hold one number a row, but has shape {array.shape}.")
    return array.ravel()


def as_table(X: Any) -> Any:
    """A dense array, or a DataFrame, since a model may select its columns by name."""
    X = X.to_pandas() if hasattr(X, "to_pandas") else X
    table = X if is_pandas(X) else to_dense(X)
    if table.ndim != 2 or not table.shape[1]:
        raise InputError(f"X must have shape (n_samples, n_features), got {table.shape}.")
    return table


def as_features(X: Any) -> tuple[FloatArray, tuple[str, ...]]:
    """The feature matrix, and a name for each column."""
    if hasattr(X, "columns") and not is_pandas(X):
        return as_finite(X, "X"), column_names(X)
    names = column_names(X := as_table(X))
    if not is_pandas(X):
        return as_finite(X, "X"), names
    columns = [as_finite(X.iloc[:, j], f"Column {name!r} of X") for j, name in enumerate(names)]
    return np.column_stack(columns), names


def column_names(X: Any) -> tuple[str, ...]:
    return tuple(map(str, getattr(X, "columns", [f"x{j}" for j in range(X.shape[1])])))


def numbers_of(X: Any, *, fill: bool) -> tuple[FloatArray, list[int]]:
    """X as numbers, for its moments, and the columns that hold none, which become zeros.

    With `fill`, a column's gaps take its own values in turn, which keeps its variance.
    """
    values, others = np.zeros(X.shape), []
    for j, name in enumerate(column_names(X)):
        cells = X.iloc[:, j] if is_pandas(X) else X[:, j]
        boxed_numbers = cells.dtype == object and not any(isinstance(c, str) for c in cells)
        if cells.dtype.kind not in "biuf" and not boxed_numbers:
            others.append(j)
            continue
        values[:, j] = as_finite(cells, f"Column {name!r} of X", allow_nan=fill)
        gaps = np.isnan(values[:, j])
        values[gaps, j] = np.resize(values[~gaps, j], gaps.sum())
    return values, others
