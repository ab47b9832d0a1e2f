"""A proven lower bound on the training objective.

At feasible weights w the robust objective is at least the w-weighted one, and each row's loss is
at least any of its tangents. With tangents in place of losses the minimum over the model has a
closed form, provided that their slopes cancel along every unpenalised parameter. The slopes that
a Newton step predicts do that, and make the bound tight.
"""

import math

import numpy as np

from uvdro._training.newton import NewtonSystem, solve_semidefinite
from uvdro._typing import FloatArray

_CANCELLED = 1e-10  # relative to the terms that cancel


def lower_bound(system: NewtonSystem, parameters: FloatArray, step: FloatArray) -> float:
    """Bound the minimum of `system`'s weighted problem from any `step`; -inf if that fails."""
    design, expansion, masses = system.design, system.expansion, system.masses
    change = design.scores(step)
    slopes = expansion.slopes + expansion.bend(change)
    if design.fit_intercept:
        hessian = np.array([system.curvatures(k).sum(axis=1) for k in range(len(step))])
        change -= solve_semidefinite(hessian, slopes @ masses)[:, None]
        slopes = expansion.slopes + expansion.bend(change)

    gradient = design.pull_back(masses * slopes) + design.penalties * parameters
    free = design.penalties == 0
    size = math.sqrt(np.sum(masses**2 / design.shares * expansion.slopes**2))
    column_sizes = 1.0 if design.l2 > 0 else np.sqrt(design.mean_squares)
    if (np.abs(gradient[:, free]) > _CANCELLED * size * column_sizes).any():
        return -math.inf

    weighted = masses > 0
    tangents = masses[weighted] @ (expansion.values - expansion.tangent_drop(change))[weighted]
    descent = np.sum(gradient[:, ~free] ** 2 / (2 * design.penalties[~free]))
    return float(tangents + design.penalty(parameters) - descent)
