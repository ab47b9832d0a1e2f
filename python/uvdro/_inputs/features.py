"""Reading X for a model that needs finite numbers."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.validation import check_array, validate_data

from uvdro._utils.messages import Argument, InputError
from uvdro._utils.typing import Matrix
from uvdro._utils.validation import as_canonical_csr
from uvdro._utils.wording import listing

MAX_MAGNITUDE = 1e60


def read_features(X: Any, estimator: Any = None) -> Matrix:
    """Give a finite dense or CSR matrix, and note its width and names on any `estimator`."""
    rules = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}
    try:
        X = (
            check_array(X, **rules)
            if estimator is None
            else validate_data(estimator, X, y="no_validation", **rules)
        )
    except (ValueError, np.exceptions.DTypePromotionError) as error:  # many name no argument
        raise InputError(
            "{cause}\n{arg.X} must be a table of finite numbers with at least one row. {fix}",
            cause=str(error),
            fix=_advice(X, estimator),
        ) from None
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
            "The largest value in {name} has size {largest:.1e}, at which the solver's squares "
            "overflow or vanish. Rescale {name}.",
            name=Argument(name),
            largest=largest,
        )
