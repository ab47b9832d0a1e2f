"""Finding the few rows, if any, that the worst case lets spoil the fit of all the others.

Suspects are judged by deletion, as in Cook's distance, with plain fits under the same weights.
A few rows that predict each other are a small subpopulation, and stay.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from uvdro._inputs import Rows
from uvdro._losses import row_losses
from uvdro._utils.typing import BoolArray, FloatArray, IndexArray

_FEW, _TOO_FEW_FOR_A_GROUP = 10, 4
_MAX_SHARE = 0.04  # of the rows, unless they are one or two
_ISOLATED = 2.5  # times the next row's weight
_FAR_OUT = 2, 7  # times the tenth-largest, and the median, distance from the median outcome
_SPOILT = 0.15  # the share by which they raise the other rows' objective, beyond plain training
_TEACHING = 20.0  # the suspects' total weight, over the data's, when they predict each other
_LEARNT = 0.5  # times their plain loss, to which the rows of a real group bring each other


def find_outliers(model: Any, rows: Rows, fit_without: Callable[..., Any]) -> IndexArray:
    """`fit_without(rows, weights)` fits `model` to the other rows, with no worst case."""
    weights, shares = model.worst_case_weights_, model.training_weights_

    def losses(fit: Any, part: Any) -> FloatArray:
        name = getattr(model, "loss_", "log_loss")
        return row_losses(name, fit, rows.X[part], rows.outcomes[part])

    def spoil(found: IndexArray) -> bool:
        masses = shares * (weights + 0.01)  # the worst case may leave the other rows no weight
        rest = fit_without(found, masses)
        before = rest.training_weights_ @ model.training_losses_
        before += model.l2 / 2 * np.sum(model.coef_**2)
        added = 1 - weights[found].max() ** -2  # harm goes with the weight's square
        return bool(added * (before - rest.objective_) > _SPOILT * rest.objective_)

    def predict_each_other(found: IndexArray) -> bool:
        group = np.isin(rows.positions, found) * _TEACHING / len(found)
        folds = [found[k::3] for k in range(3)]
        taught = sum(losses(fit_without(fold, shares + group), fold).sum() for fold in folds)
        return bool(taught < _LEARNT * losses(fit_without(found, shares), found).sum())

    if np.count_nonzero(shares) <= 2 * _FEW:
        return np.arange(0)
    found = np.flatnonzero(_is_far_out(rows) & (weights > 1))
    if _are_few(found, rows) and spoil(found):
        return found
    found = _isolated(weights)
    if not (_are_few(found, rows) and spoil(found)):
        return found[:0]
    return found[:0] if len(found) > _TOO_FEW_FOR_A_GROUP and predict_each_other(found) else found


def _is_far_out(rows: Rows) -> BoolArray:
    """The outcome tells, where the loss cannot: the fit has bent towards such a row."""
    if rows.classes is not None:
        return np.zeros(len(rows), dtype=bool)
    sizes = np.abs(rows.y - np.median(rows.y[rows.weights > 0]))
    ranked = np.sort(sizes[rows.weights > 0])
    return np.asarray(sizes > np.max(_FAR_OUT * ranked[[-_FEW, len(ranked) // 2]]))


def _isolated(weights: FloatArray) -> IndexArray:
    """The rows with a weight that no sizeable group of rows comes near."""
    heaviest = -np.sort(np.partition(-weights, _FEW)[:_FEW])
    gaps = np.flatnonzero(heaviest[:-1] > _ISOLATED * np.maximum(heaviest[1:], 1))
    return np.flatnonzero(weights >= (heaviest[gaps[-1]] if gaps.size else np.inf))


def _are_few(found: IndexArray, rows: Rows) -> bool:
    """Whether there are any, and they are neither a good part of the data nor a whole class."""
    if not found.size:
        return False
    counts, others = rows.weights[found], np.setdiff1d(np.flatnonzero(rows.weights), found)
    is_count = (rows.weights[others] != counts.max()).any() and not (counts % 1).any()
    if is_count and counts.sum() >= _FEW:  # a whole weight is that many rows
        return False
    ends_a_class = rows.classes is not None and not np.isin(rows.y[found], rows.y[others]).all()
    most = max(_MAX_SHARE * rows.weights.sum(), 2 * rows.weights[others].max())
    return not ends_a_class and counts.sum() <= most
