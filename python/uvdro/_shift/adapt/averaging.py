"""Bayesian model averaging over the prior variances of blocks of coefficients."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import softmax

from uvdro._utils.typing import FloatArray

# How far a block may have moved the score: a variance, in units of the noise or of log odds.
_VARIANCES = np.array([1e-4, 0.03, 0.3, 3.0, 100.0])
_PRIOR = np.array([0.55, 0.25, 0.15, 0.04, 0.01])


def posterior_mean(
    precision: FloatArray,
    pull: FloatArray,
    sizes: Sequence[int],
    log_likelihood: Callable[[FloatArray], FloatArray],
) -> FloatArray:
    """Average the solutions of (precision + 1 / variances) x = pull, weighted by their evidence.

    The coefficients come in blocks of the given `sizes`, each with a prior variance of its own.
    `log_likelihood` maps the sum of squares that a solution explains, pull @ x, to its fit.

    Gaussian elimination takes out one block at a time, and adds an axis for its variances. So a
    block is factorised once for each choice of those before it: put the large ones first.
    """
    system = np.block([[precision, pull[:, None]], [pull, 0]])
    log_odds, eliminated = np.zeros(()), []
    for size in sizes:
        system = system[..., None, :, :]
        pivot = system[..., :size, :size] + np.eye(size) / _VARIANCES[:, None, None]
        solved = np.linalg.solve(pivot, system[..., :size, size:])
        system = system[..., size:, size:] - system[..., size:, :size] @ solved
        complexity = np.linalg.slogdet(pivot)[1] + size * np.log(_VARIANCES)
        log_odds = log_odds[..., None] + np.log(_PRIOR) - complexity / 2
        eliminated.append(solved)

    # Substituting back is linear, so each axis is summed out as soon as its block is solved.
    weighted = -softmax(log_odds + log_likelihood(-system[..., 0, 0]))[..., None, None]
    for solved in reversed(eliminated):
        weighted = np.concatenate([-solved @ weighted, weighted], axis=-2).sum(axis=-3)
    return np.asarray(weighted[:-1, 0])
