"""Which rows are worth annotating."""

from contextlib import closing
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from uvdro._held_out.scores import HeldOut
from uvdro._held_out.selection import sampling_rates
from uvdro._inputs import read_rows
from uvdro._utils.messages import InputError
from uvdro._utils.parallel import progress_bar
from uvdro._utils.typing import IndexArray, Seed
from uvdro._utils.validation import check_count, make_rng


def choose_rows(
    X: Any,
    y: ArrayLike,
    n: int,
    *,
    estimator: Any = None,
    sample_weight: ArrayLike | None = None,
    random_state: Seed = None,
) -> IndexArray:
    """Choose the rows that are most worth annotating.

    Rows are drawn with chances that rise with their held-out loss, so a rare, hard subpopulation
    shows up often. Easy rows are drawn too: if only the hardest were annotated, having an
    annotation would just mean being hard.

    Parameters
    ----------
    X : array-like, DataFrame or sparse matrix
        It may hold categories, text and missing values.
    y : array-like of shape (n_rows,)
        Without an `estimator`, strings, booleans, any two values and up to 10 distinct integers
        are classes. Other numbers are a quantity.
    n : int
        How many rows to choose. For labels, 200 usually give most of the gain.
    estimator : estimator, optional
        The model whose losses count, as for `uvdro.ShiftRobustRegressor`. The default is linear.
    sample_weight : array-like of shape (n_rows,), optional
        A row's chance is proportional to its weight.
    random_state : int, Generator or RandomState, optional

    Returns
    -------
    ndarray of shape (n,)
        Distinct positions, in the order drawn: annotating only the first part is fair too.

    Examples
    --------
    >>> from uvdro.datasets import make_medical
    >>> X, y, c = make_medical(random_state=0)
    >>> choose_rows(X, y, 200, random_state=0).shape
    (200,)
    """
    check_count(n, "n")
    rng = make_rng(random_state)
    rows = read_rows(X, y, sample_weight=sample_weight, estimator=estimator).weighted()
    if n > len(rows):
        raise InputError(
            "Cannot choose {n:,} rows, since there are only {available:,}. Ask for fewer.",
            n=n,
            available=len(rows),
        )
    with closing(progress_bar("Finding hard rows", None)) as bar:
        rates = rows.weights * sampling_rates(HeldOut(estimator, rows, rng, bar=bar).losses)
    # Those first to arrive, at these rates, are a draw without replacement.
    return rows.positions[np.argsort(rng.standard_exponential(len(rows)) / rates)[:n]]
