"""Bayesian model averaging over the prior variances of blocks of coefficients."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from uvdro._utils.typing import FloatArray


class PriorBlock(NamedTuple):
    """Coefficients whose normal prior has one of `variances`, each as likely as the next."""

    size: int
    variances: FloatArray


def posterior_mean(
    precision: FloatArray,
    pull: FloatArray,
    blocks: Sequence[PriorBlock],
    log_likelihood: Callable[[FloatArray], FloatArray],
) -> FloatArray:
    """Average the solutions of (precision + 1 / variances) x = pull, weighted by their evidence.

    `log_likelihood` maps the sum of squares that a solution explains, pull @ x, to its fit.

    Gaussian elimination takes out one block at a time, and adds an axis for its variances. So a
    block is factorised once for each choice of those before it: put the large ones first.
    """
    system = np.block([[precision, pull[:, None]], [pull, 0]])
    complexity, eliminated = np.zeros(()), []
    for size, variances in blocks:
        system = system[..., None, :, :]
        pivot = system[..., :size, :size] + np.eye(size) / variances[:, None, None]
        solved = np.linalg.solve(pivot, system[..., :size, size:])
        system = system[..., size:, size:] - system[..., size:, :size] @ solved
        complexity = complexity[..., None] + np.linalg.slogdet(pivot)[1] + size * np.log(variances)
        eliminated.append(solved)

    # Substituting back is linear, so each axis is summed out as soon as its block is solved.
    weighted = -softmax(log_likelihood(-system[..., 0, 0]) - complexity / 2)[..., None, None]
    for solved in reversed(eliminated):
        weighted = np.concatenate([-solved @ weighted, weighted], axis=-2).sum(axis=-3)
    return np.asarray(weighted[:-1, 0])
