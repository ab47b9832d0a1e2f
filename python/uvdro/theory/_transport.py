"""The 1-Wasserstein distance between two finite samples, by minimum-cost flow."""

import numpy as np

from uvdro._utils.optional import require
from uvdro._utils.typing import FloatArray, IndexArray


def wasserstein(costs: FloatArray, supplies: IndexArray, demands: IndexArray) -> float:
    """Return the least mean cost of moving `supplies` to `demands`, which have equal sums.

    OR-Tools takes integer costs. The plan is found on rounded costs and priced on the true ones,
    so the result is never too low, and too high by at most one step of the rounding.
    """
    total = int(supplies.sum())
    if 1 in costs.shape or not costs.any():  # only one plan, or nothing to choose between
        return float(supplies @ costs @ demands) / total**2

    flows = require("ortools.graph.python.min_cost_flow", extra="theory", purpose="Exact W1")
    n_sources, n_sinks = costs.shape
    n_nodes = n_sources + n_sinks
    # The solver's potentials grow to a few times n_nodes**2 times the largest cost, in int64.
    steps = 2**62 // max(8 * n_nodes**2, total, 2**12)
    sources, sinks = np.divmod(np.arange(costs.size), n_sinks)

    solver = flows.SimpleMinCostFlow()
    arcs = solver.add_arcs_with_capacity_and_unit_cost(
        sources,
        n_sources + sinks,
        np.minimum(supplies[sources], demands[sinks]),
        np.rint(costs.ravel() / costs.max() * steps).astype(np.int64),
    )
    solver.set_nodes_supplies(np.arange(n_nodes), np.concatenate([supplies, -demands]))
    if (status := solver.solve()) != solver.OPTIMAL:
        raise RuntimeError(f"OR-Tools ended with {status} on costs of shape {costs.shape}.")
    return float(solver.flows(arcs) @ costs.ravel()) / total
