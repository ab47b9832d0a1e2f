"""Allowing for how the labelled rows were chosen."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import bdtr, logsumexp, softmax
from sklearn.linear_model import LogisticRegression

from uvdro._held_out.predictions import Predictions
from uvdro._utils.typing import BoolArray, FloatArray

_FLOOR = 0.3  # of the mean loss, added to every row's, so that easy rows are asked about too
_EASY_SHARES, _SHORTFALL, _LEVEL = (0.25, 0.5, 0.9), 1 / 3, 0.002
_TILT_PENALTY = 0.01  # keeps the weights finite when a few rows cannot match the rest


def labelling_chances(is_labelled: BoolArray, losses: FloatArray) -> FloatArray:
    """Estimate each row's chance of having been labelled, from its held-out loss.

    The model covers rows chosen at random, by `choose_rows`, or as the hardest, in which case the
    chances of all others come out near 0.
    """
    if is_labelled.all() or not is_labelled.any():
        return np.asarray(is_labelled, dtype=np.float64)
    log_rates = np.log(sampling_rates(losses))[:, None]
    return np.asarray(
        LogisticRegression(C=100).fit(log_rates, is_labelled).predict_proba(log_rates)[:, 1]
    )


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


def fair_weights(plain: Predictions, robust: Predictions, is_labelled: BoolArray) -> FloatArray:
    """Weights under which the labelled rows stand for all rows.

    They start as the inverse of each row's estimated chance of a label. Every row's loss is known,
    with or without one, so they are then tilted until both models' mean losses, and the spread of
    plain training's, come out right.
    """
    start = (1 if plain.weights is None else plain.weights) / labelling_chances(
        is_labelled, plain.losses
    )
    known = np.column_stack([plain.losses, np.sqrt(plain.losses), robust.losses - plain.losses])
    known = (known - np.average(known, axis=0, weights=plain.weights)) / (
        known.std(axis=0) + 1e-300
    )
    known, logits = known[is_labelled], np.log(start[is_labelled])

    def dual(tilt: FloatArray) -> tuple[float, FloatArray]:
        tilted = logits + known @ tilt
        penalty = _TILT_PENALTY * tilt
        return logsumexp(tilted) + penalty @ tilt / 2, softmax(tilted) @ known + penalty

    weights = np.zeros(len(start))
    weights[is_labelled] = softmax(logits + known @ minimize(dual, np.zeros(3), jac=True).x)
    return weights
