"""Which rows to label, and allowing for how the labelled rows were chosen."""

from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize
from scipy.special import bdtr, logsumexp, softmax

from uvdro._held_out.linear import fit_linear
from uvdro._held_out.predictions import Predictions
from uvdro._held_out.scores import HeldOut
from uvdro._inputs import read_rows
from uvdro._utils.messages import InputError
from uvdro._utils.parallel import progress_bar
from uvdro._utils.typing import BoolArray, FloatArray, IndexArray, Matrix, Seed
from uvdro._utils.validation import check_count, make_rng

_FLOOR = 0.3  # of the mean loss, added to every row's, so that easy rows are asked about too
_EASY_SHARES, _SHORTFALL, _LEVEL = (0.25, 0.5, 0.9), 1 / 3, 0.002
_TILT_PENALTY = 0.01  # keeps the weights finite when a few rows cannot match the rest
_HARDER = 1.2  # times the other rows' mean loss, below which annotated rows are not suspected
_OWN_PATTERN = 0.95  # times the loss of the plain predictions, recalibrated


def labelling_chances(is_labelled: BoolArray, losses: FloatArray) -> FloatArray:
    """Estimate each row's chance of having been labelled, from its held-out loss.

    The model covers rows chosen at random, by `choose_rows`, or as the hardest, in which case the
    chances of all others come out near 0.
    """
    if is_labelled.all() or not is_labelled.any():
        return np.asarray(is_labelled, dtype=np.float64)
    log_rates = np.log(sampling_rates(losses))[:, None]
    rows = read_rows(log_rates, is_labelled)
    fit = fit_linear(log_rates, rows, 0.01 / len(rows), scales=np.ones(1), certify=True)
    return fit.outputs(log_rates)[:, 1]


def sampling_rates(losses: FloatArray) -> FloatArray:
    """In proportion to which `choose_rows` draws."""
    return losses / (float(losses.mean()) or 1.0) + _FLOOR


def only_hard_rows(plain: Predictions, is_annotated: BoolArray) -> bool:
    """Whether far fewer easy rows are annotated than even `choose_rows` would draw.

    Having an annotation then means being hard, and no weights can stand in for the easy rows.
    """
    if is_annotated.all() or not is_annotated.any():
        return False
    losses, n_annotated = plain.losses, int(is_annotated.sum())
    rates = sampling_rates(losses)
    is_easy = losses <= np.quantile(losses[~is_annotated], _EASY_SHARES)[:, None]
    chances, counts = is_easy @ rates / rates.sum(), is_easy[:, is_annotated].sum(axis=1)
    is_short = counts < _SHORTFALL * chances * n_annotated
    return bool(np.any(is_short & (bdtr(counts, n_annotated, np.minimum(chances, 1)) < _LEVEL)))


def marks_hard_rows(held_out: HeldOut, is_annotated: BoolArray) -> bool:
    """The same for a fit that takes a blank as a label, so a rare group alone may be annotated.

    Such a group is hard too, but its rows follow a pattern of their own.
    """
    rows, plain = held_out.rows, held_out.predictions
    in_sample = replace(plain, values=held_out.model.outputs(held_out.matrix))
    if in_sample.losses[is_annotated].mean() < _HARDER * in_sample.losses[~is_annotated].mean():
        return False
    if not (only_hard_rows(plain, is_annotated) or only_hard_rows(in_sample, is_annotated)):
        return False
    balanced = rows.weights / np.bincount(is_annotated, rows.weights)[1 * is_annotated]

    def loss(X: Matrix) -> float:
        refit = HeldOut(None, replace(rows, X=X, weights=balanced), make_rng(0), l2=held_out.l2)
        return refit.predictions.average_loss

    scores = plain.values[:, None] if rows.classes is None else np.log(plain.values)
    return loss(rows.X) > _OWN_PATTERN * loss(scores)


def fair_weights(plain: Predictions, robust: Predictions, is_labelled: BoolArray) -> FloatArray:
    """Weights under which the labelled rows stand for all rows.

    They start as the inverse of each row's estimated chance of a label. Every row's loss is known,
    with or without one, so they are then tilted until both models' mean losses, and the spread of
    plain training's, come out right.
    """
    given = 1 if plain.weights is None else plain.weights
    start = given / labelling_chances(is_labelled, plain.losses)
    known = np.column_stack([plain.losses, np.sqrt(plain.losses), robust.losses - plain.losses])
    known -= np.average(known, axis=0, weights=plain.weights)
    known /= known.std(axis=0) + 1e-300
    known, logits = known[is_labelled], np.log(start[is_labelled])

    def dual(tilt: FloatArray) -> tuple[float, FloatArray]:
        tilted = logits + known @ tilt
        penalty = _TILT_PENALTY * tilt
        return logsumexp(tilted) + penalty @ tilt / 2, softmax(tilted) @ known + penalty

    weights = np.zeros(len(start))
    weights[is_labelled] = softmax(logits + known @ minimize(dual, np.zeros(3), jac=True).x)
    return weights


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
            f"Cannot choose {n:,} rows, since there are only {len(rows):,}. Ask for fewer."
        )
    with closing(progress_bar("Finding hard rows", None)) as bar:
        rates = rows.weights * sampling_rates(HeldOut(estimator, rows, rng, bar=bar).losses)
    # Those first to arrive, at these rates, are a draw without replacement.
    return rows.positions[np.argsort(rng.standard_exponential(len(rows)) / rates)[:n]]
