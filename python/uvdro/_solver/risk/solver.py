"""The robust risk with its certificate, in terms of the user's rows."""

import threading
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from uvdro._solver.backend import resolve_backend
from uvdro._solver.distances import as_row_distances
from uvdro._solver.risk.adversary import Adversary
from uvdro._solver.risk.plan import row_plan
from uvdro._utils.messages import UnconvergedWarning, arg, warn
from uvdro._utils.typing import FloatArray
from uvdro._utils.validation import (
    check_alpha,
    check_lipschitz,
    check_losses,
    check_number,
    check_weights,
    row_shares,
)

_NEARLY_WEIGHTLESS = 1e-9  # beside the heaviest row


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class RobustRisk:
    """The worst-case risk of a vector of losses, and the proof.

    Attributes
    ----------
    value : float
        Equation 8 at `plan` and `eta`: an upper bound on the risk.
    weights : ndarray of shape (n_rows,)
        The worst smooth reweighting w, which averages at most 1. The mean of ``weights * losses``
        is a lower bound on the risk, and ``weights / n_rows`` is its gradient in the losses. With
        sample weights, each row's share of them replaces ``1 / n_rows``; rows of no weight get 0.
    eta : float
        The threshold in equation 8.
    plan : scipy.sparse.csr_array of shape (n_rows, n_rows)
        The transport plan B, with fewer than `n_rows` entries.
    duality_gap : float
        The distance between the two bounds, relative to `value`.
    converged : bool
        Whether `duality_gap` is within the tolerance.
    """

    value: float
    weights: FloatArray = field(repr=False)
    eta: float
    plan: Any = field(repr=False)
    duality_gap: float
    converged: bool


class RiskSolver:
    """Evaluate the robust risk of many loss vectors over the same rows.

    Each call to `solve` starts from the last solution, which pays in a training loop, where the
    losses change little. A copy or an unpickled solver starts cold.

    Parameters
    ----------
    distances : array-like of shape (n_rows, n_rows), or RowDistances
        Used as given, with no normalising, and not copied.
    alpha : float in (0, 1]
        Bounds the weights' mean square by ``1 / alpha**2``. Smaller is more robust.
    lipschitz : float
        Bounds ``w[i] - w[j]`` by ``lipschitz * distances[i, j]``. 0 gives the mean loss, and
        infinity removes the bound, even between rows at distance 0.
    tol : float, default=1e-8
        The relative duality gap to reach.
    sample_weight : array-like of shape (n_rows,), optional
        An integer weight acts as that many copies of the row.
    backend : {"auto", "cpp", "numba"}
    n_threads : int, optional
    """

    def __init__(
        self,
        distances: Any,
        *,
        alpha: float,
        lipschitz: float,
        tol: float = 1e-8,
        sample_weight: ArrayLike | None = None,
        backend: str = "auto",
        n_threads: int | None = None,
    ) -> None:
        self._distances = as_row_distances(distances)
        self._alpha, self._lipschitz = check_alpha(alpha), check_lipschitz(lipschitz)
        self._tol = check_number(tol, "tol", positive=True)
        self._shares = row_shares(sample_weight, len(self._distances))
        self._rows = np.flatnonzero(self._shares)  # the rest would relay constraints
        self._execution = (backend, n_threads)
        resolve_backend(backend, n_threads)
        self._adversary: Adversary | None = None
        self._lock = threading.Lock()

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_adversary": None, "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _lock=threading.Lock())

    def solve(self, losses: ArrayLike) -> RobustRisk:
        """Compute the risk of `losses`, one non-negative value a row.

        Warns with a ConvergenceWarning if the gap stays above `tol`.
        """
        kept = check_losses(losses, len(self._shares))[self._rows]
        unit = float(kept.max()) or 1.0
        kept = kept / unit
        with self._lock:
            adversary = self._current_adversary()
            merged = adversary.merge(kept)
            bounds = adversary.solve(merged, self._tol)
        node, shares = adversary.node_of_row, adversary.row_shares
        plan = row_plan(bounds.projection, node, shares, kept - merged[node])
        if shares.min() < _NEARLY_WEIGHTLESS * shares.max():
            plan = plan.tapered(len(kept))
            upper, eta = adversary.equation_8(kept, shares, plan)
            bounds = bounds._replace(upper=upper, eta=eta)
        if bounds.gap > self._tol:
            warn(
                f"The robust risk stopped at a relative duality gap of {bounds.gap:.1e}, above "
                f"{arg.tol:{self._tol:g}}. Its bounds still hold; raise {arg.tol} to accept "
                "that gap.",
                UnconvergedWarning,
            )
        n_rows, ends = len(self._shares), (self._rows[plan.sources], self._rows[plan.targets])
        return RobustRisk(
            value=unit * bounds.upper,
            weights=self._row_weights(adversary, bounds.weights),
            eta=unit * bounds.eta,
            plan=sparse.csr_array((unit * n_rows * plan.flows, ends), shape=(n_rows, n_rows)),
            duality_gap=bounds.gap,
            converged=bounds.gap <= self._tol,
        )

    def proximal_step(
        self, losses: ArrayLike, weights: ArrayLike | None = None, *, strength: float
    ) -> FloatArray:
        """Move `weights` towards the worst case of `losses`, but not all the way.

        Refitting on each model's worst-case weights oscillates. This step damps that: it maximises
        ``mean(w * losses) - strength / 2 * mean((w - weights)**2)`` under the risk's constraints.

        Parameters
        ----------
        losses : array-like of shape (n_rows,)
            Non-negative. For a flexible model, use held-out losses.
        weights : array-like of shape (n_rows,), optional
            The last step's result. The default is 1 for every row.
        strength : float
            In the units of `losses`. Larger values take shorter steps; the mean loss suits a start.

        Returns
        -------
        ndarray of shape (n_rows,)
            Feasible weights, as in `RobustRisk`.

        Examples
        --------
        >>> solver = RiskSolver([[0, 1], [1, 0]], alpha=0.2, lipschitz=1)
        >>> solver.proximal_step([1.0, 3.0], strength=10).round(6)
        array([0.9, 1.1])
        """
        n_rows = len(self._shares)
        kept = check_losses(losses, n_rows)[self._rows]
        center = np.ones(n_rows) if weights is None else check_weights(weights, n_rows)
        strength = check_number(strength, "strength", positive=True)
        unit = float(kept.max()) or 1.0
        with self._lock:
            adversary = self._current_adversary()
            bounds = adversary.certify(
                adversary.merge(kept / unit), adversary.merge(center[self._rows]), strength / unit
            )
        if not bounds.projection.converged:
            warn("The proximal step failed, so its weights are all 1.", UnconvergedWarning)
        return self._row_weights(adversary, bounds.weights)

    def _row_weights(self, adversary: Adversary, node_weights: FloatArray) -> FloatArray:
        weights = np.zeros(len(self._shares))
        weights[self._rows] = node_weights[adversary.node_of_row]
        return weights

    def _current_adversary(self) -> Adversary:
        backend = resolve_backend(*self._execution)  # a fork or a thread limit may have intervened
        if self._adversary is None:
            self._adversary = Adversary(
                self._distances[self._rows],
                self._shares[self._rows],
                alpha=self._alpha,
                lipschitz=self._lipschitz,
                backend=backend,
            )
        self._adversary.backend = backend
        return self._adversary


def robust_risk(
    losses: ArrayLike,
    distances: Any,
    *,
    alpha: float,
    lipschitz: float,
    tol: float = 1e-8,
    sample_weight: ArrayLike | None = None,
    backend: str = "auto",
    n_threads: int | None = None,
) -> RobustRisk:
    """Compute the mean loss of the worst smooth subpopulation, with a certificate.

    The risk is the largest ``mean(w * losses)`` over weights with ``w >= 0``, ``mean(w) <= 1``,
    ``mean(w**2) <= 1 / alpha**2`` and ``w[i] - w[j] <= lipschitz * distances[i, j]``.

    Parameters
    ----------
    losses : array-like of shape (n_rows,)
        Non-negative.
    distances, alpha, lipschitz, tol, sample_weight, backend, n_threads
        As for `RiskSolver`, which is faster for repeated calls.

    Returns
    -------
    RobustRisk

    Examples
    --------
    >>> risk = robust_risk([1.0, 3.0], [[0, 1], [1, 0]], alpha=0.2, lipschitz=1)
    >>> round(risk.value, 6), risk.weights.round(6)
    (2.5, array([0.5, 1.5]))
    """
    return RiskSolver(
        distances,
        alpha=alpha,
        lipschitz=lipschitz,
        tol=tol,
        sample_weight=sample_weight,
        backend=backend,
        n_threads=n_threads,
    ).solve(losses)
