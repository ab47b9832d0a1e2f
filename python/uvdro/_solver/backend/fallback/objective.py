"""Equation 8 at a given plan, and the AdaGrad step: see `cpp/objective.hpp`."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uvdro._solver.backend.fallback.distances import Distances
from uvdro._solver.backend.fallback.pairwise import for_each_tile, square_tiles
from uvdro._solver.backend.fallback.runtime import kernel, read_only, run_tasks, spans
from uvdro._utils.typing import FloatArray

_TIE = 1e-13  # residuals this close to the largest, relative to it, are tied with it
_MIN_THREADED_ROWS = 512  # a smaller step is over before a thread can start


@kernel()
def _best_depth(depths: FloatArray, shares: FloatArray, alpha: float) -> float:
    """How far the best eta lies below the largest residual, as a share of it.

    The objective is convex in eta, so the first stationary point that lies on its own piece,
    coming down from the largest residual, is the minimiser.
    """
    mass = mean = scatter = 0.0
    for k in range(len(depths)):
        step = depths[k] - mean
        mass += shares[k]
        mean += step * (shares[k] / mass)
        scatter += shares[k] * step * (depths[k] - mean)
        if mass > alpha * alpha:
            stationary = mean + alpha * math.sqrt(scatter / mass / (mass - alpha * alpha))
            if stationary <= (depths[k + 1] if k + 1 < len(depths) else 1.0):
                return float(max(stationary, depths[k]))
    return 1.0


def _best_eta(residuals: FloatArray, shares: FloatArray, alpha: float, largest: float) -> float:
    if largest <= 0:
        return 0.0
    in_tail = residuals > 0
    depths = (largest - residuals[in_tail]) / largest
    order = np.argsort(depths, kind="stable")
    return largest - largest * _best_depth(depths[order], shares[in_tail][order], alpha)


@np.errstate(all="ignore")
def tail_risk(
    residuals: FloatArray, shares: FloatArray, alpha: float, eta: float | None
) -> tuple[float, float, FloatArray]:
    """sqrt(mean((residuals - eta)_+^2)) / alpha + eta, the eta used, and the worst weights."""
    largest, is_fixed = float(residuals.max()), eta is not None
    eta = _best_eta(residuals, shares, float(alpha), largest) if eta is None else float(eta)
    weights, norm = np.zeros(len(residuals)), 0.0
    if largest > eta:
        # Scaled by the largest excess, so that the squares cannot overflow or vanish.
        weights = np.maximum(residuals - eta, 0) / (largest - eta)
        norm = math.sqrt(np.sum(shares * weights * weights))
        weights /= alpha * norm
    if not is_fixed and largest > 0 and largest - eta <= _TIE * largest:
        # At the kink the formula is 0 / 0, but the risk still moves with the largest residuals.
        is_tied = residuals >= largest - 2 * _TIE * largest
        weights = is_tied / shares[is_tied].sum()
    return max(largest - eta, 0) * norm / alpha + eta, eta, weights


def plan_sums(distances: Distances, plan: FloatArray, n_threads: int) -> tuple[FloatArray, float]:
    """Each row's outflow minus its inflow, and the sum of distances * plan."""
    costs = np.zeros(distances.size)

    @np.errstate(all="ignore")
    def add(rows: slice, columns: slice, tile: FloatArray) -> None:
        costs[rows] += np.einsum("ij,ij->i", tile, plan[rows, columns])

    for_each_tile(square_tiles(distances), n_threads, add)
    with np.errstate(all="ignore"):
        return plan.sum(axis=1) - plan.sum(axis=0), float(costs.sum())


@kernel("reassoc", "contract")
def _adagrad_rows(
    distances: NDArray[Any],
    weights: NDArray[Any],
    settings: NDArray[Any],
    top: int,
    bottom: int,
    plan: NDArray[Any],
    squares: NDArray[Any],
    inflow: FloatArray,
    outflows: FloatArray,
    costs: FloatArray,
) -> None:
    """The settings come in the plan's dtype, as one float64 would widen the whole loop."""
    lipschitz, rate, epsilon, per_row = settings[0], settings[1], settings[2], settings[3]
    for i in range(top, bottom):
        row, flows, sums = distances[i], plan[i], squares[i]
        own_weight, outflow, cost = weights[i], 0.0, 0.0
        for j in range(len(weights)):
            distance = row[j]
            slope = (lipschitz * distance - own_weight + weights[j]) * per_row
            total = sums[j] + slope * slope
            moved = flows[j] - rate * slope / (math.sqrt(total) + epsilon)
            flow = moved if moved > np.float32(0) else np.float32(0)
            sums[j], flows[j] = total, flow
            inflow[j] += flow
            outflow += float(flow)
            cost += float(flow * distance)
        outflows[i], costs[i] = outflow, cost


def adagrad_step(
    distances: NDArray[Any],
    weights: FloatArray,
    lipschitz: float,
    learning_rate: float,
    epsilon: float,
    plan: NDArray[Any],
    squares: NDArray[Any],
    n_threads: int,
) -> tuple[FloatArray, float]:
    """One projected step on `plan` and `squares`, which returns `plan_sums` of the new plan."""
    n = len(weights)
    if not distances.shape == plan.shape == squares.shape == (n, n):
        raise ValueError("expected an n-by-n array")
    settings = [lipschitz, learning_rate, epsilon, 1 / n]
    with np.errstate(over="ignore", under="ignore"):
        matrix, rounded, constants = (
            read_only(values, plan.dtype) for values in (distances, weights, settings)
        )
    # Fixed bands, each with its own column sums, keep the additions independent of the threads.
    bands = spans(0, n, 256)
    inflows, outflows, costs = np.zeros((len(bands), n)), np.empty(n), np.empty(n)

    def step(k: int) -> Iterator[None]:
        top, bottom = bands[k].start, bands[k].stop
        _adagrad_rows(
            matrix, rounded, constants, top, bottom, plan, squares, inflows[k], outflows, costs
        )
        yield

    run_tasks(range(len(bands)), n_threads if n >= _MIN_THREADED_ROWS else 1, lambda: step)
    with np.errstate(all="ignore"):
        return outflows - inflows.sum(axis=0), float(costs.sum())
