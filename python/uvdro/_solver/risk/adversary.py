"""The worst-case reweighting: proximal rounds over the back end's exact projection.

Rows at distance 0 must have equal weights, so they are merged into one node. Everything here is
in terms of nodes, except where a name says rows.
"""

import math
from typing import NamedTuple

import numpy as np

from uvdro._solver.backend import Backend, Projection
from uvdro._solver.distances.duplicates import representatives
from uvdro._solver.distances.rows import RowDistances, bind, coincident_groups, tabulate_costly
from uvdro._solver.risk.objective import net_outflow, weighted_sum
from uvdro._solver.risk.plan import RowPlan
from uvdro._utils.typing import FloatArray

_EDGES_PER_ROW, _SEED_BLOCK = 4, 1024
_MANY_NODES, _RELAXED_NODES = 500, 5000
_FIRST_MU = 1.0  # in units of the spread of the losses
_MU_DECAY = 0.1
_USUAL_ROUNDS, _MAX_ROUNDS = 8, 14
_MAX_SCANS, _MAX_REPAIRS = 1000, 3

# Below this gap, a smaller mu may add more rounding error than it removes bias.
ROUNDING_GAP = 1e-11


class Bounds(NamedTuple):
    """A plan and weights, and the bounds that they put on the risk."""

    upper: float
    lower: float
    eta: float
    weights: FloatArray
    projection: Projection

    @property
    def gap(self) -> float:
        return relative_gap(self.upper, self.lower)

    def with_best_plan(self, other: "Bounds") -> "Bounds":
        """These weights, with whichever plan bounds the same losses more tightly."""
        if self.upper <= other.upper:
            return self
        return other._replace(lower=self.lower, weights=self.weights)


def relative_gap(upper: float, lower: float) -> float:
    if not math.isfinite(upper - lower):
        return math.inf
    return (upper - lower) / upper if upper > max(lower, 0) else 0.0


class Adversary:
    """Solves for the worst weights, each time starting from the last solution."""

    def __init__(
        self,
        distances: RowDistances,
        row_shares: FloatArray,
        *,
        alpha: float,
        lipschitz: float,
        backend: Backend,
    ) -> None:
        """`row_shares` must be positive and sum to 1."""
        self.alpha, self.backend, self.row_shares = alpha, backend, row_shares
        self._has_pairs = math.isfinite(lipschitz)
        costs = distances * (lipschitz if self._has_pairs else 0.0)
        self.node_of_row = coincident_groups(costs) if self._has_pairs else np.arange(len(costs))
        self.first_row = representatives(self.node_of_row)
        self.shares = np.bincount(self.node_of_row, row_shares).astype(np.float64)
        self.row_parts = row_shares / self.shares[self.node_of_row]
        costs = tabulate_costly(costs[self.first_row], backend)
        self._projector = backend.kernels.Projector(
            bind(costs, backend.kernels), self.shares, alpha
        )
        self._center = np.ones(len(self.shares))
        # Beside a pass over the rows, that is. A complete pool spares the trainer false turns.
        self._scans_are_cheap = len(self.shares) ** 2 <= len(row_shares)
        self._needs_seed = self._has_pairs

    @property
    def is_large(self) -> bool:
        """Whether the work on pairs dwarfs a pass over the rows."""
        n_nodes = len(self.shares)
        return self._has_pairs and n_nodes >= max(_MANY_NODES, len(self.row_shares) / 10)

    @property
    def can_relax(self) -> bool:
        """Whether `relax` and `survey` exist, and pay."""
        return self.backend.name == "cpp" and len(self.shares) >= _RELAXED_NODES

    def merge(self, row_values: FloatArray) -> FloatArray:
        """Average over each node's rows."""
        return np.asarray(np.bincount(self.node_of_row, self.row_parts * row_values), np.float64)

    def project(
        self, losses: FloatArray, center: FloatArray, mu: float, slack: float = 0.0
    ) -> Projection:
        """Maximise the weighted loss less ``mu / 2 * mean((w - center)**2)``, on the pool.

        Pair constraints may be left violated by `slack`, and a few of them by more.
        """
        self._seed(_SEED_BLOCK)
        slack = 0.0 if self._scans_are_cheap else slack
        for _ in range(_MAX_SCANS):
            result = self._projector.project(losses, center, mu, slack, self.backend.n_threads)
            if not self._scans_are_cheap or self.scan() == 0:
                break
        return Projection(*result)

    def relax(self, losses: FloatArray, center: FloatArray, mu: float, slack: float) -> Projection:
        """As `project`, by a first-order method: far quicker, but its flows only nearly balance."""
        self._seed(_SEED_BLOCK // 8)  # partial surveys follow, and do better
        return Projection(*self._projector.relax(losses, center, mu, slack, self.backend.n_threads))

    def _seed(self, largest_block: int) -> None:
        if self._needs_seed:
            self._projector.seed(largest_block, self.backend.n_threads)
            self._needs_seed = False

    def proximal_gap(self, projection: Projection, center: FloatArray, mu: float) -> float:
        """How far apart the bounds would be if the flows balanced, and how much the step gained."""
        weights, trees = projection.weights, projection.trees + 1
        step, masses = weights - center, np.bincount(trees, self.shares)[trees]
        drift = np.bincount(trees, self.shares * step)[trees] / masses
        residuals = projection.eta + projection.norm_multiplier * weights + mu * drift
        tail, _, _ = self.backend.kernels.tail_risk(residuals, self.shares, self.alpha, None)
        bias: float = abs(tail - weighted_sum(self.shares, weights * residuals))
        return bias + mu * weighted_sum(self.shares, step**2)

    def scan(self, per_row: int = _EDGES_PER_ROW) -> float:
        """Check the last weights against all pairs, extend the pool, and return the violation."""
        if not self._has_pairs:
            return 0.0
        return float(self._projector.scan(per_row, self.backend.n_threads))

    def survey(self, stride: int) -> None:
        """Extend the pool by the tightest edges, violated or not, among one pair in `stride`."""
        per_row = _EDGES_PER_ROW - 1 if stride == 1 else _EDGES_PER_ROW // 2
        self._projector.survey(per_row, stride, self.backend.n_threads)

    def certify(self, losses: FloatArray, center: FloatArray, mu: float) -> Bounds:
        """Project exactly, under the constraints of all pairs, so that both bounds hold."""
        for _ in range(_MAX_SCANS):
            projection = self.project(losses, center, mu)
            if not projection.converged or self.scan() == 0:
                return self.bounds(losses, projection)
        return self.bounds(losses, projection._replace(converged=False))

    def certify_by_repair(
        self, losses: FloatArray, center: FloatArray, mu: float, *, slack: float, allowance: float
    ) -> Bounds:
        """Project roughly and repair, so that both bounds hold, for about one scan.

        `certify` is the last resort, if that keeps costing the lower bound more than `allowance`.
        """
        for attempt in range(_MAX_REPAIRS):
            rough = self.bounds(losses, self.project(losses, center, mu, slack / 3**attempt))
            weights = self.repair(rough.weights)
            lower = weighted_sum(self.shares, weights * losses)
            if rough.lower - lower <= allowance:
                return rough._replace(lower=lower, weights=weights)
        return self.certify(losses, center, mu)

    def repair(self, weights: FloatArray) -> FloatArray:
        """Lower nearly feasible weights until all pairs allow them, for about one scan."""
        weights = np.maximum(weights, 0)
        lowered = self._projector.repair(weights, _EDGES_PER_ROW, self.backend.n_threads)
        lost = weighted_sum(self.shares, weights - lowered)
        return self._within_moments(lowered + lost)  # a common rise breaks no pair's bound

    def _within_moments(self, weights: FloatArray) -> FloatArray:
        """Undo any rounding past the moment bounds. Clipping and shrinking break no pair's."""
        weights = np.maximum(weights, 0)
        norm = math.sqrt(weighted_sum(self.shares, weights**2))
        return weights / max(1.0, weighted_sum(self.shares, weights), self.alpha * norm)

    def equation_8(
        self, losses: FloatArray, shares: FloatArray, plan: Projection | RowPlan
    ) -> tuple[float, float]:
        """Its value and the best eta, for a plan between nodes or between rows."""
        outflow = net_outflow(plan.sources, plan.targets, plan.flows, len(shares))
        tail, eta, _ = self.backend.kernels.tail_risk(
            losses - outflow / shares, shares, self.alpha, None
        )
        return tail + weighted_sum(plan.flows, plan.costs), eta

    def bounds(self, losses: FloatArray, projection: Projection) -> Bounds:
        """The upper bound always holds; the lower one only if no pair is violated."""
        upper, eta = self.equation_8(losses, self.shares, projection)
        if not upper <= losses.max():  # the plan is worse than none
            projection = projection._replace(flows=np.zeros_like(projection.flows))
            upper, eta = self.equation_8(losses, self.shares, projection)
        weights = projection.weights if projection.converged else np.ones_like(self.shares)
        weights = self._within_moments(weights)
        return Bounds(upper, weighted_sum(self.shares, weights * losses), eta, weights, projection)

    def spread(self, losses: FloatArray) -> float:
        """The scale on which the losses differ, which is the natural unit of mu."""
        mean = weighted_sum(self.shares, losses)
        return max(weighted_sum(self.shares, np.abs(losses - mean)), 1e-12 * mean) or 1.0

    def solve(self, losses: FloatArray, tol: float) -> Bounds:
        """Bound the risk to a relative gap of `tol`, or as tightly as rounding allows."""
        center, mu = self._center, _FIRST_MU * self.spread(losses)
        certified: list[Bounds] = []
        pool_is_lacking = True
        for n_rounds in range(_MAX_ROUNDS):
            bounds = self.bounds(losses, self.project(losses, center, mu))
            if bounds.gap <= max(tol, ROUNDING_GAP) or n_rounds >= _USUAL_ROUNDS:
                bounds = self.certify(losses, center, mu)
                certified.append(bounds)
                if bounds.gap <= tol:
                    break
            elif pool_is_lacking:
                pool_is_lacking = self.scan() > 0
            center, mu = bounds.weights, mu * _MU_DECAY
        best = min(certified, key=lambda bounds: bounds.gap)
        if best.gap > tol:
            # Near ties the plan needs a mu so small that rounding spoils the weights.
            mended = self.certify(losses, best.weights, _FIRST_MU * self.spread(losses))
            mended = mended.with_best_plan(min(certified, key=lambda bounds: bounds.upper))
            best = min(best, mended, key=lambda bounds: bounds.gap)
        self._center = best.weights
        return best
