"""Tests on rows that the search never saw, and their power. A cluster counts as one draw."""

import math

import numpy as np
from scipy.special import ndtr, ndtri, softmax

from uvdro._diagnose.bins import MIN_ROWS
from uvdro._diagnose.errors import Errors
from uvdro._diagnose.search import DISCOUNT, MIN_CLUSTERS, complexity_cost
from uvdro._results.intervals import count_effective
from uvdro._utils.typing import BoolArray, FloatArray

LEVEL = 0.05  # the most that the chance of listing any false group can be
POWER = 0.8
SHARES = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5)


def p_harder(errors: Errors, inside: BoolArray) -> float:
    """A one-sided test that these rows are harder than the others: as a rule, or on average.

    The variance is the larger of two. That of all rows understates a small group's when losses
    have a long tail, and the group's own does when they have a ceiling.
    """
    if min(errors.n_clusters(inside), errors.n_clusters(~inside)) < MIN_CLUSTERS:
        return 1.0
    contrast, best = _shares(errors, inside) - _shares(errors, ~inside), 0.0
    for values in (errors.hardness, errors.losses):
        centred = values - np.average(values, weights=errors.weights)
        sums = np.bincount(errors.clusters, contrast * centred)
        pooled = np.average(centred**2, weights=errors.weights) * (contrast @ contrast)
        if pooled > 0:
            best = max(best, sums.sum() / math.sqrt(max(sums @ sums, pooled)))
    return float(2 * ndtr(-best))


def holm(p_values: FloatArray, weights: FloatArray) -> FloatArray:
    """Correct for testing them all. Each gets a share of the level in proportion to its weight."""
    order = np.argsort(p_values / weights, kind="stable")
    untested = np.cumsum(weights[order][::-1])[::-1]
    corrected = np.maximum.accumulate((p_values / weights)[order] * untested)
    return np.asarray(np.minimum(corrected, 1)[np.argsort(order)])


def _shares(errors: Errors, inside: BoolArray) -> FloatArray:
    return np.asarray(errors.weights * inside / (errors.weights @ inside))


def detectable_ratios(errors: Errors, n_conditions: int) -> dict[float, float]:
    """For each share, the ratio of losses at which two conditions are found with chance `POWER`.

    A failing group is imagined as these same rows, tilted towards the harder ones.
    """
    sample = np.argsort(errors.losses)[:: -max(len(errors.losses) // 2000, 1)]
    losses, hardness = errors.losses[sample], errors.hardness[sample]
    if np.ptp(hardness) <= 1e-9 * hardness.max():
        return dict.fromkeys(SHARES, math.inf)
    hardness = (hardness - hardness.mean()) / hardness.std()
    tilted = softmax(np.geomspace(0.003, 3, 150)[:, None] * hardness, axis=1)
    gaps, spreads = tilted @ hardness, np.sqrt(np.maximum(tilted @ hardness**2, 1))
    to_find = math.sqrt(complexity_cost(n_conditions, 2) / DISCOUNT) + ndtri(POWER) * spreads
    to_confirm = (ndtri(1 - LEVEL / 4) + ndtri(POWER)) * spreads
    needed = np.maximum((np.maximum(to_find, to_confirm) / gaps) ** 2, MIN_ROWS / 2)
    n_draws = count_effective(np.bincount(errors.clusters, errors.weights).astype(np.float64))
    ratios = tilted @ losses / losses.mean()
    return {
        share: float(ratios[needed <= n_draws * share * (1 - share)].min(initial=math.inf))
        for share in SHARES
    }
