"""From the solver's flows between nodes to a transport plan between the user's rows."""

from typing import NamedTuple

import numpy as np

from uvdro._solver.backend import Projection
from uvdro._solver.distances.duplicates import representatives
from uvdro._solver.risk.objective import net_outflow
from uvdro._utils.typing import FloatArray, IndexArray

_TAPER = 64 * np.finfo(np.float64).eps


class RowPlan(NamedTuple):
    """The edges of a forest, with fields as in `Projection`."""

    sources: IndexArray
    targets: IndexArray
    costs: FloatArray
    flows: FloatArray

    def tapered(self, n_rows: int) -> "RowPlan":
        """Let each flow exceed the ones that feed it by a little more than their rounding.

        Equation 8 divides a row's net outflow by its share, so a nearly weightless row that relays
        flow magnifies the rounding. An error towards more outflow is clipped away.
        """
        depths, before = np.zeros(n_rows), None
        while before is None or (depths != before).any():
            before = depths.copy()
            np.maximum.at(depths, self.targets, before[self.sources] + 1)
        return self._replace(flows=self.flows * (1 + _TAPER * depths[self.sources]))


def row_plan(
    projection: Projection, node: IndexArray, shares: FloatArray, deviations: FloatArray
) -> RowPlan:
    """Route each node's flows through one of its rows, which evens out the others for free.

    The arrays give each row's node, its share, and its loss less its node's.
    """
    # The heaviest, since equation 8 divides the hub's rounding error by its share.
    by_weight = np.argsort(-shares, kind="stable")
    hub = by_weight[representatives(node[by_weight])]
    outflow = net_outflow(projection.sources, projection.targets, projection.flows, len(hub))
    to_hub = shares * (deviations + (outflow / np.bincount(node, shares))[node])
    spokes = np.flatnonzero((hub[node] != np.arange(len(node))) & (to_hub != 0))
    hubs, to_hub = hub[node[spokes]], to_hub[spokes]
    return RowPlan(
        sources=np.concatenate([hub[projection.sources], np.where(to_hub > 0, spokes, hubs)]),
        targets=np.concatenate([hub[projection.targets], np.where(to_hub > 0, hubs, spokes)]),
        costs=np.concatenate([projection.costs, np.zeros(len(spokes))]),
        flows=np.concatenate([projection.flows, np.abs(to_hub)]),
    )
