"""Reading X as finite numbers, or as a table whose columns have names."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.validation import check_array, validate_data

from uvdro._inputs.frames import is_pandas
from uvdro._inputs.matrices import to_dense
from uvdro._utils.messages import Argument, InputError, arg, listing
from uvdro._utils.typing import FloatArray, Matrix
from uvdro._utils.validation import as_canonical_csr, as_finite

MAX_MAGNITUDE = 1e60


def read_features(X: Any, estimator: Any = None, *, reset: bool = True) -> Matrix:
    """Give a finite dense or CSR matrix. Note its columns on any `estimator`, or check them."""
    rules = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}
    try:
        X = (
            check_array(X, **rules)
            if estimator is None
            else validate_data(estimator, X, y="no_validation", reset=reset, **rules)
        )
    except (ValueError, np.exceptions.DTypePromotionError) as error:  # many name no argument
        raise InputError(
            f"{error}\n{arg.X} must be a table of finite numbers with at least one row. "
            f"{_advice(X, estimator)}"
        ) from None
    if reset:
        X = as_canonical_csr(X, "X") if sparse.issparse(X) else X
        check_magnitude(X.data if sparse.issparse(X) else X, "X")
    return X


def _advice(X: Any, estimator: Any) -> str:
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    columns = frame.iter_columns() if isinstance(frame, nw.DataFrame) else ()
    unfit = [c.name for c in columns if c.null_count() or not _holds_numbers(c.dtype)]
    if not unfit:
        return ""
    other = ", or pass an estimator that takes them, such as LightGBM or a pipeline"
    return (
        f"Turn {listing(unfit)} into numbers with no blanks, as pandas.get_dummies and fillna "
        f"do{other * hasattr(estimator, 'estimator')}."
    )


def _holds_numbers(dtype: Any) -> bool:
    return bool(dtype.is_numeric() or dtype == nw.Boolean)


def check_magnitude(values: NDArray[Any], name: str) -> None:
    largest = float(max(values.max(initial=0), -values.min(initial=0)))
    if largest and not 1 / MAX_MAGNITUDE <= largest <= MAX_MAGNITUDE:
        raise InputError(
            f"The largest value in {Argument(name)} has size {largest:.1e}, at which the solver's "
            f"squares overflow or vanish. Rescale {Argument(name)}."
        )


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
