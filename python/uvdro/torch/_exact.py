"""The exact risk of the losses in one call."""

from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from uvdro._solver.distances import RowDistances, as_row_distances
from uvdro._solver.risk import RiskSolver, RobustRisk
from uvdro._utils.typing import FloatArray
from uvdro._utils.validation import row_shares
from uvdro.torch._tensors import (
    call_untransformed,
    check_batch,
    indices_beside,
    to_numpy,
    uncompiled,
    without_rounding,
)


class UVDROLoss(torch.nn.Module):
    """Reduce per-example losses to their robust risk, where ERM would take their mean.

    The value is `uvdro.robust_risk`, and the gradient is its worst-case weights divided by the
    number of examples. Both come in the input's dtype and on its device, but the solve itself runs
    on the CPU in float64. Calls on all of the rows start from the last such call's solution.

    Parameters
    ----------
    distances : tensor or array-like of shape (n_rows, n_rows), or RowDistances
        Used as given. ``EncodedAnnotations(notes).distances()`` gives normalised ones.
    alpha, lipschitz, tol, sample_weight, backend, n_threads
        As for `uvdro.RiskSolver`.

    Attributes
    ----------
    last_risk : RobustRisk or None
        The weights and the certificate of the latest call with finite losses.

    Examples
    --------
    >>> losses = torch.tensor([1.0, 3.0], requires_grad=True)
    >>> risk = UVDROLoss([[0, 1], [1, 0]], alpha=0.2, lipschitz=1)(losses)
    >>> risk.backward()
    >>> risk.item(), losses.grad
    (2.5, tensor([0.2500, 0.7500]))
    """

    def __init__(
        self,
        distances: "torch.Tensor | ArrayLike | RowDistances",
        *,
        alpha: float,
        lipschitz: float,
        tol: float = 1e-8,
        sample_weight: "torch.Tensor | ArrayLike | None" = None,
        backend: str = "auto",
        n_threads: int | None = None,
    ) -> None:
        super().__init__()
        self._distances = as_row_distances(to_numpy(distances, "distances"))
        self._shares = row_shares(to_numpy(sample_weight, "sample_weight"), len(self._distances))
        self._options: dict[str, Any] = {
            "alpha": alpha,
            "lipschitz": lipschitz,
            "tol": tol,
            "backend": backend,
            "n_threads": n_threads,
        }
        self._solver = RiskSolver(self._distances, sample_weight=self._shares, **self._options)
        self.last_risk: RobustRisk | None = None

    @uncompiled
    def forward(
        self, losses: torch.Tensor, indices: "torch.Tensor | ArrayLike | None" = None
    ) -> torch.Tensor:
        """Compute the risk of all of the rows, or of a minibatch.

        Parameters
        ----------
        losses : tensor of shape (n_examples,)
            Non-negative, apart from rounding. If one is not finite, the result and its gradient
            are NaN and nothing is kept, so that a gradient scaler skips the step.
        indices : tensor or array-like of shape (n_examples,), optional
            A minibatch's positions in `distances`, which may repeat. The result is then the risk
            of the batch alone, which is a biased estimate of the risk of all rows.

        Returns
        -------
        tensor of shape ()
        """
        check_batch(losses, indices, len(self._shares))
        value, slope = call_untransformed(self._solve, losses, indices)
        # In float16, a row's share of the gradient could underflow before it is scaled.
        wide = losses.to(torch.promote_types(losses.dtype, torch.float32))
        gradient = torch.as_tensor(slope, dtype=wide.dtype, device=wide.device)
        # The difference is exactly 0: it leaves the value alone and carries the gradient.
        return ((gradient * (wide - wide.detach())).sum() + value).to(losses.dtype)

    def _solve(self, losses: torch.Tensor, indices: Any) -> tuple[float, FloatArray]:
        """Return the risk and its gradient."""
        solver, shares, losses = self._solver, self._shares, losses.cpu()
        if indices is not None:
            rows = indices_beside(losses, to_numpy(indices, "indices"), len(shares)).numpy()
            shares = row_shares(shares[rows], len(rows))
            solver = RiskSolver(self._distances[rows], sample_weight=shares, **self._options)
        values = to_numpy(losses, "losses")
        if not np.isfinite(values).all():
            return np.nan, np.full(len(values), np.nan)
        self.last_risk = risk = solver.solve(without_rounding(values, losses.dtype))
        return risk.value, shares * risk.weights

    def extra_repr(self) -> str:
        options = self._options
        return (
            f"{len(self._shares)} rows, alpha={options['alpha']}, lipschitz={options['lipschitz']}"
        )
