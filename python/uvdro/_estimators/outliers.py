"""Finding the few rows, if any, that the worst case lets spoil the fit of all the others."""

from collections.abc import Callable
from typing import Any

import numpy as np

from uvdro._inputs import Rows
from uvdro._losses import row_losses
from uvdro._utils.typing import IndexArray

_FEW, _TOO_FEW_TO_TEST = 10, 5
_MAX_SHARE = 0.02  # of the rows, or twice that if they are tested for being a group
_ISOLATED, _GROSS = 2.5, 10  # times the next row's weight, and times the tenth-largest loss
_SPOILT = 0.15  # the share by which they raise the other rows' objective, beyond plain training
_LEARNT = 0.9  # times their loss, to which half of a real group brings the other half


def find_outliers(model: Any, rows: Rows, fit_without: Callable[[IndexArray], Any]) -> IndexArray:
    """Judge a fitted `model` by deletion, as Cook's distance does. Most fits have no suspect."""
    found = _suspects(model, rows)
    if not found.size:
        return found
    rest = fit_without(found)
    masses = rest.training_weights_ * rest.worst_case_weights_
    objective = masses @ model.training_losses_ + model.l2 / 2 * np.sum(model.coef_**2)
    added = 1 - model.worst_case_weights_[found].max() ** -2  # harm goes with the weight's square
    if added * (objective - rest.objective_) <= _SPOILT * rest.objective_ or not rest.converged_:
        return found[:0]
    if len(found) < _TOO_FEW_TO_TEST:
        return found

    def loss(fit: Any, part: IndexArray) -> float:
        name = getattr(model, "loss_", "log_loss")
        return float(row_losses(name, fit, rows.X[part], rows.outcomes[part]).sum())

    taught = sum(loss(fit_without(half), half) for half in (found[::2], found[1::2]))
    return found[:0] if taught < _LEARNT * loss(rest, found) else found


def _suspects(model: Any, rows: Rows) -> IndexArray:
    """Rows with a weight, or a loss, that no sizeable group of rows comes near."""
    weights, losses = model.worst_case_weights_, model.training_losses_
    if len(rows) <= _FEW:
        return np.arange(0)
    heaviest = -np.sort(np.partition(-weights, _FEW)[:_FEW])
    gaps = np.flatnonzero(heaviest[:-1] > _ISOLATED * np.maximum(heaviest[1:], 1))
    is_isolated = weights >= (heaviest[gaps[-1]] if gaps.size else np.inf)
    is_gross = losses > _GROSS * np.partition(losses, -_FEW)[-_FEW]
    found = np.flatnonzero(is_isolated | (is_gross & (weights > 1)))

    counts, is_other = rows.weights[found], rows.weights > 0
    is_other[found] = False
    is_count = (rows.weights[is_other] != counts.max(initial=0)).any() and not (counts % 1).any()
    are_many = is_count and counts.sum() >= _FEW  # a whole weight is that many rows
    ends_a_class = rows.classes is not None and not np.isin(rows.y[found], rows.y[is_other]).all()
    most = _MAX_SHARE * (1 + (len(found) >= _TOO_FEW_TO_TEST)) * rows.weights.sum()
    # About how far they raise the others' loss, to spare a refit where that is far too little.
    harm = (rows.X.shape[1] + 1) * (model.training_weights_ * weights)[found] ** 2 @ losses[found]
    is_harmless = harm < _SPOILT / 10 * np.median(losses)
    return found[:0] if are_many or ends_a_class or counts.sum() > most or is_harmless else found
