"""A proven lower bound on the training objective.

At feasible weights w the robust objective is at least the w-weighted one, and each row's loss is
at least any of its tangents. With tangents in place of losses the minimum over the model has a
closed form, provided that their slopes cancel along every unpenalised parameter. The slopes that
a Newton step predicts do that, and make the bound tight.
"""

import math

import numpy as np

from uvdro._solver.training.newton import NewtonSystem, solve_semidefinite
from uvdro._utils.typing import FloatArray

_CANCELLED, _ROUNDING = 1e-10, 1e-16  # relative to the terms that cancel
_STEP_ACCURACIES = (1, 1e-1, 1e-4, 1e-12)  # cheapest first; 1 is no step at all


def lower_bound(system: NewtonSystem, parameters: FloatArray, tol: float) -> float:
    """Bound the minimum of `system`'s weighted problem, to about `tol`; -inf if that fails."""
    design, expansion, masses = system.design, system.expansion, system.masses
    value = float(masses @ expansion.values) + design.penalty(parameters)
    gradient = design.pull_back(masses * expansion.slopes) + design.penalties * parameters
    best = -math.inf
    for accuracy in _STEP_ACCURACIES:
        step = system.solve(gradient, accuracy) if accuracy < 1 else np.zeros_like(gradient)
        best = max(best, _bound_from_step(system, parameters, step))
        attainable = value + float(np.vdot(gradient, step)) / 2
        if best >= attainable - tol / 10 * value or (system.is_direct and accuracy < 1):
            break
    return best


def _bound_from_step(system: NewtonSystem, parameters: FloatArray, step: FloatArray) -> float:
    design, expansion, masses = system.design, system.expansion, system.masses
    change = design.scores(step)
    slopes = expansion.slopes + expansion.bend(change)
    if design.fit_intercept:
        if hasattr(expansion, "total_hessian"):  # a pass for each of many classes would be slow
            hessian = expansion.total_hessian(masses)
        else:
            hessian = np.array([system.curvatures(k).sum(axis=1) for k in range(len(step))])
        change -= solve_semidefinite(hessian, slopes @ masses)[:, None]
        slopes = expansion.slopes + expansion.bend(change)

    gradient = design.pull_back(masses * slopes) + design.penalties * parameters
    size = math.sqrt(np.sum(masses**2 / design.shares * expansion.slopes**2))
    free = design.penalties == 0
    noise = np.where(free, _CANCELLED, _ROUNDING) * size * np.sqrt(design.mean_squares)
    gradient[np.abs(gradient) <= noise] = 0
    if gradient[:, free].any():
        return -math.inf

    weighted = masses > 0
    tangents = masses[weighted] @ (expansion.values - expansion.tangent_drop(change))[weighted]
    with np.errstate(over="ignore"):
        # Divided first, since the square of a tiny gradient vanishes though the quotient matters.
        descent = np.sum((gradient[:, ~free] / np.sqrt(2 * design.penalties[~free])) ** 2)
    return float(tangents + design.penalty(parameters) - descent)
