"""A step that foresees the risk's kinks, for problems with far fewer nodes than rows.

Newton's step knows only the constraints that are tight now. When a projection costs nothing beside
a pass over X, it pays to linearise the nodes' losses and minimise the smoothed risk of those.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.optimize import minimize

from uvdro._solver.backend import Projection
from uvdro._solver.risk.adversary import Adversary
from uvdro._solver.training.newton import NewtonSystem
from uvdro._utils.typing import FloatArray

_MIN_ROWS_A_NODE, _MIN_ROWS = 200, 20_000


def suits_lookahead(system: NewtonSystem, adversary: Adversary) -> bool:
    n_rows, n_nodes = len(adversary.node_of_row), len(adversary.shares)
    return system.is_direct and n_nodes > 1 and n_rows >= max(_MIN_ROWS_A_NODE * n_nodes, _MIN_ROWS)


def look_ahead(
    system: NewtonSystem,
    adversary: Adversary,
    parameters: FloatArray,
    smoothed_risk: Callable[[FloatArray], tuple[float, Projection]],
) -> tuple[FloatArray, float]:
    """Return a step and the gain that it forecasts. `system` must not hold the weights' response.

    `smoothed_risk` gives the value and the projection for the nodes' losses.
    """
    node = adversary.node_of_row
    averages = sparse.csc_array((adversary.row_parts, node, np.arange(len(node) + 1)))
    losses = averages @ system.expansion.values
    start = smoothed_risk(losses)[0]
    unit = float(system.masses @ system.expansion.values) or 1.0

    # In these coordinates the smooth part's Hessian is the identity, and the risk is near 1.
    hessian = system.matrix()
    scales = np.sqrt(np.where(hessian.diagonal() > 0, hessian.diagonal(), 1))
    curvatures, axes = np.linalg.eigh(hessian / scales / scales[:, None])
    basis = axes / scales[:, None] * np.sqrt(unit / np.maximum(curvatures, 1e-13))
    slopes = system.loss_gradients(averages) @ basis
    shrinkage = (system.design.penalties * parameters).ravel() @ basis / unit

    def model(move: FloatArray) -> tuple[float, FloatArray]:
        risk, projection = smoothed_risk(losses + slopes @ move)
        gradient = adversary.shares * projection.weights @ slopes / unit + shrinkage + move
        return (risk - start) / unit + (shrinkage + move / 2) @ move, gradient

    options = {"gtol": 1e-6, "maxiter": 100}
    best = minimize(model, np.zeros(parameters.size), jac=True, method="BFGS", options=options)
    return (basis @ best.x).reshape(parameters.shape), -unit * float(best.fun)
