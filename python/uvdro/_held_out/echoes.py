"""Telling labels that restate the outcome from labels of a real group."""

import math

import numpy as np
from scipy import stats

from uvdro._held_out.predictions import Predictions
from uvdro._utils.labels import label_codes
from uvdro._utils.typing import FloatArray, IndexArray

# Shares of variation explained. A listing's room type, a real group, shares half with its price.
_QUANTITY_ECHO, _CLASS_ECHO, _NOISY_ECHO = 0.75, 0.9, 0.25
_SIGNIFICANCE = 0.001


def echoes_outcome(plain: Predictions, labels: IndexArray) -> bool:
    """Whether the labels restate the outcome, perhaps with errors, and say nothing else.

    The worst such group is just the rarest outcome, on which any model gains by leaning towards it.
    """
    share = _shared_with_outcome(plain, labels)
    if plain.classes is None:
        return share > _QUANTITY_ECHO
    return share > _CLASS_ECHO or (share > _NOISY_ECHO and not matter_within_classes(plain, labels))


def may_echo_quantity(plain: Predictions, labels: IndexArray) -> bool:
    """A noisy echo of a quantity looks just like a real group that moves it."""
    return plain.classes is None and _shared_with_outcome(plain, labels) > _NOISY_ECHO


def _shared_with_outcome(plain: Predictions, labels: IndexArray) -> float:
    if plain.classes is None:
        n_bins = math.isqrt(len(labels))
        bins = np.searchsorted(np.quantile(plain.y, np.arange(1, n_bins) / n_bins), plain.y)
        return _explained(labels, bins, plain.weights)
    classes, weights = label_codes(plain.y)[0], plain.weights
    return max(_explained(labels, classes, weights), _explained(classes, labels, weights))


def _explained(codes: IndexArray, given: IndexArray, weights: FloatArray | None) -> float:
    """Goodman and Kruskal's tau: the share of the variation in `codes` that `given` explains."""
    table = np.zeros((given.max() + 1, codes.max() + 1))
    np.add.at(table, (given, codes), 1 if weights is None else weights)
    joint = table[table.any(axis=1)] / table.sum()
    blind = np.sum(joint.sum(axis=0) ** 2)
    informed = np.sum(joint**2 / joint.sum(axis=1, keepdims=True))
    return float((informed - blind) / (1 - blind)) if blind < 1 - 1e-12 else 0.0


def matter_within_classes(plain: Predictions, labels: IndexArray) -> bool:
    """A Kruskal-Wallis test of the losses by label within each class, summed over the classes."""
    values, strata = plain.losses, label_codes(plain.y)[0]
    statistic, freedom = 0.0, 0
    for rows in (strata == stratum for stratum in np.unique(strata)):
        samples = [values[rows & (labels == label)] for label in np.unique(labels[rows])]
        if len(samples) > 1 and np.ptp(values[rows]) > 0:
            statistic += stats.kruskal(*samples).statistic
            freedom += len(samples) - 1
    return freedom > 0 and bool(stats.chi2.sf(statistic, freedom) < _SIGNIFICANCE)
