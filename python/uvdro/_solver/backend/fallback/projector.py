"""A plainer version of the exact solver that `cpp/solver/projector.hpp` describes."""

import math

import numpy as np

from uvdro._solver.backend.fallback.distances import Distances
from uvdro._solver.backend.fallback.forest import (
    NONE,
    Pool,
    empty_forest,
    lower_to_pool,
    offer_violated_edges,
)
from uvdro._solver.backend.fallback.levels import Levels
from uvdro._solver.backend.fallback.multipliers import Bracket, propose_eta, propose_scale
from uvdro._solver.backend.fallback.pairwise import paired_distances
from uvdro._solver.backend.fallback.pricing import nearby_edges, violated_edges
from uvdro._solver.backend.fallback.runtime import read_only
from uvdro._solver.backend.structures import Projection
from uvdro._utils.typing import FloatArray, IndexArray

_WEIGHT_ROUNDING = 1e-13
_GAIN_ROUNDING = 1e-15
_ROUGH = 1e-3  # the multipliers need be no better than the forest


def _clamp(x: float, low: float, high: float) -> float:
    return min(max(x, low), high)


def _rounding(weights: FloatArray) -> float:
    return _WEIGHT_ROUNDING * max(1.0, float(weights.max()))


class Projector:
    """Each call starts from the last one's forest and pool. Not thread-safe."""

    def __init__(self, costs: Distances, shares: FloatArray, alpha: float) -> None:
        n = costs.size
        self._costs, self._shares = costs, np.array(shares, np.float64).reshape(n)
        self._max_square = 1 / float(alpha) / float(alpha)
        self._links, self._levels = empty_forest(n), Levels(n + 1)
        self._pool = Pool(np.zeros(n + 1, np.int64), np.empty(0, np.int64), np.empty(0))
        self._weights, self._roots = np.zeros(n + 1), np.zeros(n + 1, np.int64)
        self._eta = self._lowest_eta = 0.0
        self._scale = self._lowest_scale = 1.0

    def project(
        self, losses: FloatArray, center: FloatArray, mu: float, slack: float, n_threads: int
    ) -> Projection:
        """Solve under the pool's constraints, each to within `slack` or rounding. Needs mu > 0."""
        self._load_gains(read_only(losses), read_only(center), float(mu))
        max_rounds, accuracy = 1000 + 2 * len(self._links), _ROUGH
        for _ in range(max_rounds):
            is_exact = self._settle(accuracy)
            tolerance = max(float(slack), _rounding(self._weights))
            worst = offer_violated_edges(
                self._links,
                self._roots,
                self._pool,
                self._shares,
                self._weights,
                self._scale,
                tolerance,
            )
            if worst == 0 and (is_exact or accuracy == 0):
                return self._result(True)
            accuracy = min(_ROUGH, worst)
        self._settle(0.0)
        return self._result(False)

    def seed(self, largest_block: int, n_threads: int) -> None:
        """Pool edges between near rows. Optional, but it saves scans and rounds."""
        self._extend_pool(*nearby_edges(self._costs, largest_block, n_threads))

    def scan(self, per_row: int, n_threads: int) -> float:
        """Pool the edges that the last weights violate most; return the worst violation, or 0."""
        weights, floor = self._weights[:-1], 2 * _rounding(self._weights)
        sources, targets = violated_edges(self._costs, weights, floor, per_row, n_threads)
        return self._extend_pool(sources, targets) if len(sources) else 0.0

    def repair(self, weights: FloatArray, per_row: int, n_threads: int) -> FloatArray:
        """Lower non-negative weights until no pair's constraint is violated beyond rounding."""
        weights = np.array(weights, np.float64).reshape(self._costs.size)
        tolerance = _rounding(weights)
        while True:
            lower_to_pool(self._pool, weights, tolerance)
            edges = violated_edges(self._costs, weights, 2 * tolerance, per_row, n_threads)
            if len(edges[0]) == 0:
                return weights
            self._extend_pool(*edges)

    def _extend_pool(self, sources: IndexArray, targets: IndexArray) -> float:
        """Keep each row's targets sorted and distinct. Return the worst violation in the pool."""
        n, pool = self._costs.size, self._pool
        known = np.arange(n).repeat(np.diff(pool.starts)) * n + pool.targets
        keys = np.sort(sources * n + targets)
        places = np.searchsorted(known, keys)
        is_new = (np.diff(keys, prepend=NONE) > 0) & (np.append(known, NONE)[places] != keys)
        keys, places = keys[is_new], places[is_new]
        costs = np.insert(pool.costs, places, paired_distances(self._costs, *np.divmod(keys, n)))
        sources, targets = np.divmod(np.insert(known, places, keys), n)
        self._pool = Pool(np.searchsorted(sources, np.arange(n + 1)), targets, costs)
        return float(np.max(self._weights[sources] - self._weights[targets] - costs, initial=0))

    def _load_gains(self, losses: FloatArray, center: FloatArray, mu: float) -> None:
        """Centre and scale the losses, so that tolerances need no units."""
        mean = float(np.sum(self._shares * losses))
        gains = (losses - mean) + mu * center
        self._unit = mu + float(np.sum(self._shares * np.abs(gains)))
        self._gains = gains / self._unit
        norm_was_slack = self._scale == self._lowest_scale
        self._lowest_eta, self._lowest_scale = -mean / self._unit, mu / self._unit
        self._highest_eta = max(self._lowest_eta, float(self._gains.max()))
        widest = self._highest_eta - min(self._lowest_eta, float(self._gains.min()))
        self._highest_scale = self._lowest_scale + widest / math.sqrt(self._max_square)
        if norm_was_slack:
            self._scale = self._lowest_scale

    def _settle(self, accuracy: float) -> bool:
        """Solve on the current forest, with the two moment bounds met to within `accuracy`.

        Returns whether they are met to within rounding.
        """
        self._levels.load(self._links, self._shares, self._gains)
        eta_range = self._lowest_eta, self._highest_eta
        scale_range = self._lowest_scale, self._highest_scale
        eta, scale = _clamp(self._eta, *eta_range), _clamp(self._scale, *scale_range)
        scales, etas = Bracket(*scale_range), Bracket(*eta_range)
        while True:
            moments = self._levels.solve(eta, scale)
            mean_excess = moments.mean(eta, scale) - 1
            noise = _GAIN_ROUNDING * (10 + abs(eta) / scale)
            next_eta = etas.advance(eta, mean_excess, noise + accuracy, propose_eta(moments, scale))
            if next_eta != eta:
                eta = next_eta
                continue
            square_excess = moments.mean_square(eta, scale) / self._max_square - 1
            proposal = propose_scale(moments, self._max_square, self._lowest_eta)
            next_scale = scales.advance(scale, square_excess, 4 * (noise + accuracy), proposal)
            if next_scale == scale:
                break
            scale, etas = next_scale, Bracket(*eta_range)
            if moments.free_mass > 0:
                eta = _clamp(propose_eta(moments, scale), *eta_range)
        self._eta, self._scale = eta, scale
        self._levels.store(self._links, self._weights, self._roots)
        mean_error = mean_excess if eta == self._lowest_eta else abs(mean_excess)
        square_error = square_excess if scale == self._lowest_scale else abs(square_excess)
        return mean_error <= noise and square_error <= 4 * noise

    def _result(self, converged: bool) -> Projection:
        ground, links = self._costs.size, self._links
        is_root = self._roots[:ground] == np.arange(ground)
        labels = np.append(np.cumsum(is_root) - 1, NONE)
        parents = links["parent"]
        nodes = np.flatnonzero((parents != NONE) & (parents != ground) & (links["flow"] != 0))
        upward = links["upward"][nodes]
        return Projection(
            weights=self._weights[:ground].copy(),
            trees=labels[self._roots[:ground]],
            sources=np.where(upward, nodes, parents[nodes]),
            targets=np.where(upward, parents[nodes], nodes),
            costs=links["cost"][nodes],
            flows=links["flow"][nodes] * self._unit,
            eta=(self._eta - self._lowest_eta) * self._unit,
            norm_multiplier=(self._scale - self._lowest_scale) * self._unit,
            converged=converged,
        )
