"""Equation 8 at a given transport plan, with its subgradients."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from uvdro._solver.backend import resolve_backend
from uvdro._solver.distances.rows import RowDistances, as_row_distances, bind
from uvdro._utils.memory import require_memory
from uvdro._utils.messages import InputError
from uvdro._utils.typing import BoolArray, FloatArray, IndexArray, Matrix
from uvdro._utils.validation import (
    as_canonical_csr,
    as_floats,
    check_alpha,
    check_entries,
    check_lipschitz,
    check_losses,
    check_number,
    row_shares,
)


def weighted_sum(shares: FloatArray, values: FloatArray) -> float:
    """A dot product that wakes no BLAS threads, which would then spin against OpenMP's."""
    return float(np.einsum("i,i", shares, values))


def net_outflow(sources: IndexArray, targets: IndexArray, flows: FloatArray, n: int) -> FloatArray:
    return np.asarray(np.bincount(sources, flows, n) - np.bincount(targets, flows, n), np.float64)


@dataclass(frozen=True, kw_only=True, eq=False)
class DualObjective:
    """Equation 8 at one plan: an upper bound on the robust risk.

    Attributes
    ----------
    value : float
    eta : float
        The given threshold, or the best one.
    grad_losses : ndarray of shape (n_rows,)
        A subgradient in the losses.
    """

    value: float
    eta: float
    grad_losses: FloatArray = field(repr=False)
    _build_grad_plan: Callable[[], FloatArray] = field(repr=False)

    @cached_property
    def grad_plan(self) -> FloatArray:
        """A subgradient in the plan, of shape (n_rows, n_rows). Built on first use."""
        return self._build_grad_plan()


def _check_plan(plan: Any, is_absent: BoolArray) -> Matrix:
    n_rows = len(is_absent)
    matrix = as_canonical_csr(plan, "plan") if sparse.issparse(plan) else as_floats(plan, "plan")
    if matrix.shape != (n_rows, n_rows):
        raise InputError(
            f"plan has shape {matrix.shape}, but there are {n_rows} rows, so it must be "
            f"({n_rows}, {n_rows})."
        )
    check_entries(matrix, "plan", if_negative="Clip it with np.maximum(plan, 0).")
    absent = np.flatnonzero(is_absent)
    if absent.size and (matrix[absent].sum() or matrix[:, absent].sum()):
        raise InputError(
            "plan moves loss to or from a row whose sample_weight is 0. Such rows are left out of "
            "the risk, so set their rows and columns of the plan to 0."
        )
    return matrix


def _plan_gradient(
    distances: RowDistances,
    weights: FloatArray,
    lipschitz: float,
    is_absent: BoolArray,
    execution: tuple[str, int | None],
) -> FloatArray:
    n_rows, (backend, n_threads) = len(weights), execution
    require_memory(
        8 * n_rows**2, purpose="grad_plan", fix="robust_risk finds the best plan without it."
    )
    if math.isinf(lipschitz):
        gradient = np.full((n_rows, n_rows), np.inf)
    else:
        gradient = (distances * (lipschitz / n_rows)).toarray(backend=backend, n_threads=n_threads)
        gradient -= weights[:, None] / n_rows
        gradient += weights / n_rows
    gradient[is_absent] = gradient[:, is_absent] = 0
    return gradient


def dual_objective(
    losses: ArrayLike,
    plan: Any,
    distances: Any,
    *,
    alpha: float,
    lipschitz: float,
    eta: float | None = None,
    sample_weight: ArrayLike | None = None,
    backend: str = "auto",
    n_threads: int | None = None,
) -> DualObjective:
    """Evaluate equation 8 of Srivastava, Hashimoto and Liang (2020) at a given plan.

    With ``r = losses - (plan.sum(axis=1) - plan.sum(axis=0))``, the value is
    ``sqrt(mean(max(r - eta, 0)**2)) / alpha + lipschitz * sum(distances * plan) / n + eta``.

    Parameters
    ----------
    losses : array-like of shape (n_rows,)
        Non-negative.
    plan : array-like or sparse matrix of shape (n_rows, n_rows)
        The non-negative transport plan B. With infinite `lipschitz`, any plan but 0 has an
        infinite value.
    distances, alpha, lipschitz, backend, n_threads
        As for `RiskSolver`.
    eta : float, optional
        The threshold. By default it is minimised exactly, over ``eta >= 0``.
    sample_weight : array-like of shape (n_rows,), optional
        Weights the mean. A row with share p of the weight has its net outflow divided by
        ``n * p``. Rows of weight 0 must have no flow, and their gradients are 0.

    Returns
    -------
    DualObjective
    """
    distances = as_row_distances(distances)
    n_rows = len(distances)
    values, shares = check_losses(losses, n_rows), row_shares(sample_weight, n_rows)
    alpha, lipschitz = check_alpha(alpha), check_lipschitz(lipschitz)
    if eta is not None:
        eta = check_number(eta, "eta", hint="Pass None to minimise over it.")
    present = shares > 0
    plan = _check_plan(plan, ~present)
    resolved = resolve_backend(backend, n_threads)
    kernels = resolved.kernels

    if sparse.issparse(plan):
        entries = plan.tocoo()
        sources, targets = entries.row.astype(np.int64), entries.col.astype(np.int64)
        outflow = net_outflow(sources, targets, entries.data, n_rows)
        lengths = kernels.paired_distances(bind(distances, kernels), sources, targets)
        cost = weighted_sum(entries.data, lengths)
    else:
        outflow, cost = kernels.plan_sums(bind(distances, kernels), plan, resolved.n_threads)
    with np.errstate(over="ignore", invalid="ignore"):
        residuals = values[present] - outflow[present] / (n_rows * shares[present])
    if not (np.isfinite(residuals).all() and math.isfinite(cost)):
        raise InputError(
            "plan is so large, or distances are, that equation 8 overflows. Scale the losses and "
            "the plan down together, or move a factor from distances to lipschitz."
        )
    if math.isinf(lipschitz):
        transport = math.inf if plan.sum() > 0 else 0.0
    else:
        transport = lipschitz * cost / n_rows

    weights = np.zeros(n_rows)
    tail, best_eta, weights[present] = kernels.tail_risk(residuals, shares[present], alpha, eta)
    return DualObjective(
        value=tail + transport,
        eta=best_eta,
        grad_losses=shares * weights,
        _build_grad_plan=partial(
            _plan_gradient, distances, weights, lipschitz, ~present, (backend, n_threads)
        ),
    )
