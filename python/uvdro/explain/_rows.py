"""The rows that make up the worst-case subpopulation."""

from typing import Any

import numpy as np

from uvdro._annotations import Variable
from uvdro._estimators.fitted import read_worst_case
from uvdro._utils.optional import require
from uvdro._utils.validation import check_count


def worst_case_rows(model: Any, *, top: int | None = 10, annotations: Any = None) -> Any:
    """List the training rows that the worst case weights most.

    Parameters
    ----------
    model : fitted UV-DRO or ShiftRobust estimator, or a pipeline or search that ends in one
    top : int or None, default=10
        Number of rows to return; None returns all.
    annotations : optional
        Those of the training rows, for a model that holds none, such as an unpickled one.

    Returns
    -------
    DataFrame
        Under the model's `training_index_`, ordered by weight and then by loss. ``weight`` is how
        many times more the row counts in the worst case than in the data, ``share`` its part of
        the worst case, and ``loss`` its loss. Any likeliest ``subpopulation``, and its notes,
        labels and single numbers, follow.
    """
    weights, shares, losses, index, variables, groups = read_worst_case(model, annotations)
    if top is not None:
        check_count(top, "top")
    pandas = require("pandas", extra="pandas", purpose="worst_case_rows")
    # Rows with one note often share one weight, up to rounding.
    order = np.lexsort((-losses, -weights.round(9)))
    rows = order[shares[order] > 0][:top]

    columns = {"weight": weights[rows], "share": (weights * shares)[rows], "loss": losses[rows]}
    if groups is not None:
        columns["subpopulation"] = np.array(groups.names)[groups.codes[rows]]
    for variable in variables:
        if (cells := _readable(variable.take(rows))) is not None:
            name = variable.name
            while name in columns:
                name += "_annotation"
            columns[name] = cells
    return pandas.DataFrame(columns, index=rows if index is None else index[rows])


def effective_size(model: Any) -> float:
    """Return how many equally weighted rows the worst-case subpopulation is worth.

    This is Kish's ``sum(w)**2 / sum(w**2)``. It is the number of rows under ERM, and a few rows
    when the fit is guarding against outliers. Under `sample_weight` it is the subpopulation's
    share of the total weight, times the number of rows that have any.

    Parameters
    ----------
    model : fitted UV-DRO or ShiftRobust estimator, or a pipeline or search that ends in one

    Returns
    -------
    float
    """
    weights, shares, *_ = read_worst_case(model)
    return float(np.count_nonzero(shares) / (shares @ weights**2))


def _readable(variable: Variable) -> Any:
    """One cell a row, or None for vectors and precomputed distances."""
    if variable.kind == "text":
        return [" | ".join(notes) for notes in variable.values]
    if variable.kind == "categorical":
        return variable.values
    if isinstance(variable.values, np.ndarray) and variable.values.shape[1] == 1:
        return np.where(variable.missing, np.nan, variable.values[:, 0])
    return None
