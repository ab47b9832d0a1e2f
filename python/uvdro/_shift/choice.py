"""Which rows are worth annotating, and allowing for that choice afterwards."""

from contextlib import closing
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.linear_model import LogisticRegression

from uvdro._estimators import UVDROClassifier, UVDRORegressor
from uvdro._shift.arguments import count_rows, make_learner, read_weighted_targets
from uvdro._shift.numeric import as_numbers
from uvdro._shift.wrapped import check_estimator
from uvdro._utils.messages import InputError
from uvdro._utils.parallel import progress_bar
from uvdro._utils.typing import BoolArray, FloatArray, IndexArray, Seed
from uvdro._utils.validation import check_count, make_rng

_FLOOR = 0.3  # of the mean loss, added to every row's, so that easy rows are asked about too
_MAX_INTEGER_CLASSES = 20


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
        Without an `estimator`, strings, booleans, any two values and up to 20 distinct integers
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
    classifies = holds_classes(y) if estimator is None else is_classifier(estimator)
    if estimator is not None:
        check_estimator(estimator, classifies=classifies)
    reader = UVDROClassifier() if classifies else UVDRORegressor()
    targets = read_weighted_targets(reader, y, sample_weight, count_rows(X))
    rows = np.flatnonzero(targets.weights)
    if n > len(rows):
        raise InputError(
            "Cannot choose {n:,} rows, since there are only {available:,}. Ask for fewer.",
            n=n,
            available=len(rows),
        )
    with closing(progress_bar("Finding hard rows", None)) as bar:
        inputs = as_numbers(X) if estimator is None else X
        learner = make_learner(estimator, inputs, targets, rng, bar=bar)
        appeal = learner.weights * _appeal(learner.plain_losses)
    # Those first to arrive, at these rates, are a draw without replacement.
    return rows[np.argsort(rng.standard_exponential(len(rows)) / appeal)[:n]]


def labelling_chances(is_labelled: BoolArray, losses: FloatArray) -> FloatArray:
    """Estimate each row's chance of having been labelled, from its held-out loss.

    The model covers rows chosen at random, by `choose_rows`, or as the hardest, in which case the
    chances of all others come out near 0.
    """
    if is_labelled.all() or not is_labelled.any():
        return np.asarray(is_labelled, dtype=np.float64)
    appeal = np.log(_appeal(losses))[:, None]
    return np.asarray(
        LogisticRegression(C=100).fit(appeal, is_labelled).predict_proba(appeal)[:, 1]
    )


def _appeal(losses: FloatArray) -> FloatArray:
    return losses / (float(losses.mean()) or 1.0) + _FLOOR


def holds_classes(y: ArrayLike) -> bool:
    values = np.asarray(y)
    if values.dtype == object and not any(isinstance(value, str) for value in values.flat):
        values = np.array(values.tolist())
    if values.dtype.kind not in "iuf":
        return True
    return len(np.unique(values)) <= (2 if values.dtype.kind == "f" else _MAX_INTEGER_CLASSES)
