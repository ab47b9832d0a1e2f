"""The robust risk as a PyTorch loss. ``import uvdro`` does not import this module."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from uvdro._distances import RowDistances, as_row_distances
from uvdro._risk import RiskSolver, RobustRisk
from uvdro._utils.optional import require
from uvdro._utils.typing import IndexArray
from uvdro._utils.validation import row_shares

if TYPE_CHECKING:
    import torch
else:
    torch = require("torch", extra="torch", purpose="uvdro.torch")

__all__ = ["UVDROLoss"]


def _to_numpy(values: Any, name: str) -> Any:
    """Bring a tensor to the CPU, and leave anything else as it is."""
    if not isinstance(values, torch.Tensor):
        return values
    if values.requires_grad:
        raise ValueError(
            f"{name} requires a gradient, but UVDROLoss gives one for the losses only. "
            f"Pass {name}.detach()."
        )
    values = values.cpu()  # first, since not every device has float64
    return (values.double() if values.is_floating_point() else values).numpy()


def _check_losses(losses: Any) -> None:
    if not (isinstance(losses, torch.Tensor) and losses.is_floating_point()):
        found = losses.dtype if isinstance(losses, torch.Tensor) else type(losses).__name__
        raise ValueError(
            f"losses must be a floating-point tensor; got {found}. For NumPy, use RiskSolver."
        )
    if losses.ndim != 1 or not len(losses):
        raise ValueError(
            f"losses has shape {tuple(losses.shape)}, but must hold one loss for each example. "
            "Compute it with reduction='none', and average over any other axes."
        )


def _check_indices(indices: Any, n_losses: int, n_rows: int) -> IndexArray:
    rows = np.asarray(_to_numpy(indices, "indices"))
    if rows.dtype.kind not in "iu" or rows.shape != (n_losses,):
        raise ValueError(
            f"indices has dtype {rows.dtype} and shape {rows.shape}. Pass the integer position in "
            f"distances of each of the {n_losses} examples."
        )
    if rows.min() < 0 or rows.max() >= n_rows:
        raise ValueError(
            f"indices runs from {rows.min()} to {rows.max()}, but distances has {n_rows} rows. "
            f"Pass positions from 0 to {n_rows - 1}."
        )
    return rows.astype(np.int64)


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
        The weights and the certificate of the latest call.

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
        self._distances = as_row_distances(_to_numpy(distances, "distances"))
        self._shares = row_shares(_to_numpy(sample_weight, "sample_weight"), len(self._distances))
        self._options: dict[str, Any] = {
            "alpha": alpha,
            "lipschitz": lipschitz,
            "tol": tol,
            "backend": backend,
            "n_threads": n_threads,
        }
        self._solver = RiskSolver(self._distances, sample_weight=self._shares, **self._options)
        self.last_risk: RobustRisk | None = None

    def forward(
        self, losses: torch.Tensor, indices: "torch.Tensor | ArrayLike | None" = None
    ) -> torch.Tensor:
        """Compute the risk of all of the rows, or of a minibatch.

        Parameters
        ----------
        losses : tensor of shape (n_examples,)
            Finite and non-negative.
        indices : tensor or array-like of shape (n_examples,), optional
            A minibatch's positions in `distances`, which may repeat. The result is then the risk
            of the batch alone, which is a biased estimate of the risk of all rows.

        Returns
        -------
        tensor of shape ()
        """
        _check_losses(losses)
        solver, shares, n_rows = self._solver, self._shares, len(self._shares)
        if indices is not None:
            rows = _check_indices(indices, len(losses), n_rows)
            shares = row_shares(shares[rows], len(rows))
            solver = RiskSolver(self._distances[rows], sample_weight=shares, **self._options)
        elif len(losses) != n_rows:
            raise ValueError(
                f"Got {len(losses)} losses, but distances has {n_rows} rows. For a minibatch, "
                "pass its positions too: loss(losses, indices)."
            )
        self.last_risk = risk = solver.solve(_to_numpy(losses.detach(), "losses"))
        # The difference is exactly 0: it leaves the value alone and carries the gradient.
        slope = losses.new_tensor(shares * risk.weights)
        return (slope * (losses - losses.detach())).sum(dtype=losses.dtype) + risk.value

    def extra_repr(self) -> str:
        options = self._options
        return (
            f"{len(self._shares)} rows, alpha={options['alpha']}, lipschitz={options['lipschitz']}"
        )
