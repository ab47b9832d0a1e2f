"""Bayesian model averaging over the prior variances of blocks of coefficients."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import softmax

from uvdro._utils.typing import FloatArray

# How far a block may have moved the score: a variance, in units of the noise or of log odds.
# A number may even have changed its unit, so the last is vast for numbers.
FOR_NUMBERS, FOR_CLASSES = (np.array([1e-4, 0.04, 0.2, 1.5, last]) for last in (1e4, 50))
_PRIOR = np.array([0.35, 0.3, 0.22, 0.1, 0.03])


def posterior_mean(
    precision: FloatArray,
    pull: FloatArray,
    sizes: Sequence[int],
    variances: FloatArray,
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
        pivot = system[..., :size, :size] + np.eye(size) / variances[:, None, None]
        solved = np.linalg.solve(pivot, system[..., :size, size:])
        system = system[..., size:, size:] - system[..., size:, :size] @ solved
        complexity = np.linalg.slogdet(pivot)[1] + size * np.log(variances)
        log_odds = log_odds[..., None] + np.log(_PRIOR) - complexity / 2
        eliminated.append(solved)

    # Substituting back is linear, so each axis is summed out as soon as its block is solved.
    weighted = -softmax(log_odds + log_likelihood(-system[..., 0, 0]))[..., None, None]
    for solved in reversed(eliminated):
        weighted = np.concatenate([-solved @ weighted, weighted], axis=-2).sum(axis=-3)
    return np.asarray(weighted[:-1, 0])
