"""Worst-case weights that are learned across minibatches, alongside the model.

A call only looks its rows' weights up and sets its losses aside, since every small operation shows
in the time of a step. Once a window of examples has passed, they are tallied by cell on the device,
and the tally comes to the CPU for one proximal step.

The steps follow AdaGrad's rule: their strength is the root of the summed variances of all windows'
cell losses. So they need no unit, and when the training losses vanish the weights stay where they
are, instead of following noise.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.utils.data import Sampler

from uvdro._solver.distances import RowDistances
from uvdro._solver.risk import RiskSolver
from uvdro._utils.messages import RobustnessWarning, warn
from uvdro._utils.typing import FloatArray
from uvdro._utils.validation import check_count, check_number
from uvdro.torch._cells import read_cells
from uvdro.torch._tensors import (
    are_finite,
    call_untransformed,
    check_batch,
    indices_beside,
    to_numpy,
    uncompiled,
    without_rounding,
)

_GROUP_WINDOW = 1024
_TALLY_ROUNDING = 1e-4  # a smaller relative spread is no evidence, yet would get a whole first step
_UNIFORM_DRAWS = 0.1  # so that a cell of no weight is still seen, and can regain some


class StreamingUVDROLoss(torch.nn.Module):
    """Reduce minibatches of losses by worst-case weights that are kept from batch to batch.

    One batch holds too few rows of a rare group to find the worst case. This loss instead moves
    one set of weights towards it, by a `uvdro.RiskSolver.proximal_step` on each window of
    examples. Groups start with equal totals, as far as the constraints allow, and rows start at 1.
    The result has no certificate.

    Like batch normalisation, it learns only in training mode, keeps its state in `state_dict`, and
    moves with ``to(device)``. It reads from the device once a window.

    Parameters
    ----------
    distances : tensor or array-like of shape (n_rows, n_rows), or RowDistances, optional
        As for `UVDROLoss`: each row has a weight. Pass this, `groups` or `memberships`.
    groups : tensor or array-like of shape (n_rows,) or (n_rows, n_columns), optional
        Labels of any type. Each group has a weight. Several columns give their intersections.
    memberships : tensor or array-like of shape (n_rows, n_groups), optional
        Each row's chance of each group, such as `uvdro.ShiftRobustClassifier`'s ``memberships_``.
    alpha : float in (0, 1], default=0.2
        Bounds the rows' mean squared weight by ``1 / alpha**2``.
    lipschitz : float, optional
        Bounds the difference of two weights by ``lipschitz * distance``. It is required with
        `distances`. Groups are at distance 1 from each other, and by default have no such bound.
    step_size : float, default=0.5
        The root mean square of the weights' first move. Later moves are shorter.
    optimism : float, default=500
        A network memorises a small group, whose training loss then hides its real one. So the
        steps count the loss of a group of n rows ``1 + optimism / n`` times. Use 0 for a model
        that cannot memorise. It has no effect with `distances`.
    window : int, optional
        The number of examples between steps, each of which passes over all rows. The default is
        `n_rows` with `distances`, and otherwise at most 1,024.
    backend, n_threads
        As for `uvdro.RiskSolver`.

    Attributes
    ----------
    weights : tensor of shape (n_groups,), or (n_rows,) with `distances`
    groups : ndarray of shape (n_groups,), or None
        The sorted labels, in the order of `weights`, if `groups` was given.

    Examples
    --------
    >>> loss = StreamingUVDROLoss(groups=["day", "day", "day", "night"], optimism=0)
    >>> loss.weights
    tensor([0.6667, 2.0000])
    >>> loss(torch.tensor([3.0, 4.0]), indices=[0, 3])
    tensor(5.)
    >>> _ = loss(torch.tensor([3.0, 3.0]), indices=[1, 2])  # completes the window
    >>> loss.weights
    tensor([0.3780, 2.8660])
    """

    weights: Tensor
    _tally: Tensor  # each cell's total loss and number of examples, in this window
    _n_seen: Tensor
    _spread: Tensor
    _cells: Tensor
    _draw_rates: Tensor  # each row's expected number of draws in this epoch
    _draw_weights: Tensor  # each row's weight over its rate

    def __init__(
        self,
        distances: "Tensor | ArrayLike | RowDistances | None" = None,
        *,
        groups: "Tensor | ArrayLike | None" = None,
        memberships: "Tensor | ArrayLike | None" = None,
        alpha: float = 0.2,
        lipschitz: float | None = None,
        step_size: float = 0.5,
        optimism: float = 500.0,
        window: int | None = None,
        backend: str = "auto",
        n_threads: int | None = None,
    ) -> None:
        super().__init__()
        cells = read_cells(distances, groups, memberships)
        n_rows, by_row = len(cells.of_rows), distances is not None
        if by_row and lipschitz is None:
            raise ValueError("With distances, pass lipschitz too: 3 suits normalised ones.")
        if window is None:
            window = n_rows if by_row else min(n_rows, _GROUP_WINDOW)
        check_count(window, "window")
        optimism = check_number(optimism, "optimism")
        if np.count_nonzero(cells.sizes) == 1:
            warn(
                "Every row is in one group, so this loss is the plain mean. Pass groups or "
                "memberships that tell rows apart.",
                RobustnessWarning,
            )

        self.groups = cells.labels
        self._step_size = check_number(step_size, "step_size", positive=True)
        self._window = int(window)
        self._until_due = self._window  # counted on the host, so it includes skipped batches
        self._untallied: list[tuple[Tensor, Tensor]] = []  # rows and losses
        self._shares = cells.sizes / cells.sizes.sum()
        self._inflation = 1.0 if by_row else 1 + optimism / np.maximum(cells.sizes, 1)
        self._solver = RiskSolver(
            cells.distances,
            alpha=alpha,
            lipschitz=math.inf if lipschitz is None else lipschitz,
            sample_weight=cells.sizes,
            backend=backend,
            n_threads=n_threads,
        )
        start = np.ones(n_rows) if by_row else self._balanced_weights()
        self.register_buffer("weights", torch.tensor(start, dtype=torch.float32))
        self.register_buffer("_tally", self.weights.new_zeros(len(start), 2))
        self.register_buffer("_n_seen", torch.tensor(0))
        self.register_buffer("_spread", self.weights.new_zeros(()))
        self.register_buffer("_cells", torch.tensor(cells.of_rows), persistent=False)
        self.register_buffer("_draw_rates", self.weights.new_ones(n_rows), persistent=False)
        self.register_buffer("_draw_weights", self.row_weights(), persistent=False)

    @uncompiled
    def forward(self, losses: Tensor, indices: "Tensor | ArrayLike | None" = None) -> Tensor:
        """Compute the weighted mean of a minibatch's losses and, in training mode, learn from them.

        Parameters
        ----------
        losses : tensor of shape (n_examples,)
            As for `UVDROLoss.forward`. Off the CPU, a negative loss is noticed only at the end of
            the window, and only if it makes its group's mean negative.
        indices : tensor or array-like of shape (n_examples,), optional
            The examples' positions among the training rows. The default is all rows, in order.

        Returns
        -------
        tensor of shape ()
        """
        check_batch(losses, indices, self._cells.shape[0])
        slope = call_untransformed(self._weigh, losses, indices)
        if losses.dtype == slope.dtype:
            return slope.dot(losses)
        return (slope * losses).sum().to(losses.dtype)  # summed in float32 at least

    def row_weights(self) -> Tensor:
        """Compute the current weight of each training row."""
        return self._weights_of(self._cells)

    def sampler(self, generator: torch.Generator | None = None) -> Sampler[int]:
        """Make a `DataLoader` sampler that draws rows about as often as they are weighted.

        A rare group then fills its share of every batch, which makes gradients less noisy than
        large weights do. Each epoch draws `n_rows` rows by the weights at its start. The loss
        divides by those rates, so **once the sampler is in use, every training batch must come
        from it**. In evaluation mode it draws each row once, and the loss divides by nothing.

        Parameters
        ----------
        generator : torch.Generator, optional
            On the CPU. The default is PyTorch's global one.
        """
        return _WeightSampler(self, generator)

    def _balanced_weights(self) -> FloatArray:
        """Find the allowed weights that are nearest to giving each cell the same total."""
        filled = self._shares > 0
        even = np.zeros(len(filled))
        even[filled] = 1 / (filled.sum() * self._shares[filled])
        # A step from 1 reaches even + 1, and the bound on the mean takes the 1 away.
        return self._solver.proximal_step(even, strength=1)

    def _weights_of(self, cells: Tensor) -> Tensor:
        if cells.ndim == 1:
            return self.weights.index_select(0, cells)
        return (cells * self.weights).sum(dim=1)  # autocast would narrow a matrix product

    def _weigh(self, losses: Tensor, indices: Any) -> Tensor:
        """Return the gradient in the losses, which is NaN unless they are all finite."""
        draw_weights = self._draw_weights
        if losses.device != draw_weights.device:
            raise ValueError(
                f"losses is on {losses.device}, but the weights are on {draw_weights.device}. "
                "Move this loss with to(device), as you do the model."
            )
        rows = indices_beside(losses, indices, draw_weights.shape[0])
        if self.training and indices is not None:
            weights = draw_weights.index_select(0, rows)
        else:
            weights = self._weights_of(self._cells.index_select(0, rows))
        if losses.is_cpu and are_finite(losses):
            losses = losses.clone()
        else:
            zero_or_nan = (losses - losses).sum()
            losses, weights = losses + zero_or_nan, weights + zero_or_nan
        if self.training:
            self._record(rows, losses)
        return weights.mul_(1 / losses.shape[0])

    def _record(self, rows: Tensor, losses: Tensor) -> None:
        self._untallied.append((rows, losses))
        self._until_due -= losses.shape[0]
        if self._until_due <= 0:
            self._update_tally()
            self._until_due = self._window - int(self._n_seen)
            if self._until_due <= 0:
                self._step(losses.dtype)

    def _update_tally(self) -> None:
        if not self._untallied:
            return
        rows, losses = map(torch.cat, zip(*self._untallied, strict=True))
        self._untallied.clear()
        is_finite, cells = losses.isfinite(), self._cells[rows]
        masses = is_finite / self._draw_rates[rows]
        terms = torch.stack([losses.float().nan_to_num() * masses, masses], dim=1)
        if cells.ndim == 1:
            self._tally.index_add_(0, cells, terms)
        else:
            self._tally.addmm_(cells.T, terms)
        self._n_seen.add_(is_finite.sum())

    def _step(self, dtype: torch.dtype) -> None:
        totals, masses = to_numpy(self._tally, "tally").T
        self._tally.zero_()
        self._n_seen.zero_()
        self._until_due = self._window

        seen = masses > 0
        losses = without_rounding(totals / np.where(seen, masses, 1), dtype) * self._inflation
        level = np.average(losses[seen], weights=self._shares[seen])
        losses[~seen] = level  # which moves them neither way
        spread = math.hypot(self._spread, math.sqrt(self._shares @ (losses - level) ** 2))
        if spread <= _TALLY_ROUNDING * level:
            return
        weights = self._solver.proximal_step(
            losses, to_numpy(self.weights, "weights"), strength=spread / self._step_size
        )
        self._spread.fill_(spread)
        self.weights.copy_(torch.from_numpy(weights))
        self._refresh_draw_weights()

    def _refresh_draw_weights(self) -> None:
        self._draw_weights.copy_(self.row_weights() / self._draw_rates)

    def _draw_epoch(self, generator: torch.Generator | None) -> Tensor:
        """Draw each row its rate's number of times, rounded up or down at random."""
        weights, uniform = self.row_weights().cpu().double(), _UNIFORM_DRAWS if self.training else 1
        rates = uniform + (1 - uniform) * weights / weights.mean()
        self._update_tally()  # at the last epoch's rates
        self._draw_rates.copy_(rates)
        self._refresh_draw_weights()
        order, shuffle = (
            torch.randperm(len(rates), generator=generator, device="cpu") for _ in range(2)
        )
        ticks = shuffle + rates.new_empty(()).uniform_(generator=generator)
        return order[torch.searchsorted(rates[order].cumsum(0)[:-1], ticks, right=True)]

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        def keeping_dtype(buffer: Tensor) -> Tensor:  # after half(), the tally would overflow
            changed = fn(buffer)
            return changed if changed.dtype == buffer.dtype else buffer.to(changed.device)

        self._update_tally()
        return super()._apply(keeping_dtype, recurse)  # type: ignore[no-untyped-call]

    def _save_to_state_dict(self, *args: Any, **kwargs: Any) -> None:
        self._update_tally()
        super()._save_to_state_dict(*args, **kwargs)

    def _load_from_state_dict(self, *args: Any, **kwargs: Any) -> None:
        self._untallied.clear()
        super()._load_from_state_dict(*args, **kwargs)
        self._refresh_draw_weights()
        self._until_due = 0  # so that the next call reads how much of the window is left

    def extra_repr(self) -> str:
        return f"{len(self._cells)} rows, {len(self.weights)} weights, window={self._window}"


class _WeightSampler(Sampler[int]):
    def __init__(self, loss: StreamingUVDROLoss, generator: torch.Generator | None) -> None:
        self._loss, self._generator = loss, generator

    def __len__(self) -> int:
        return len(self._loss._cells)

    def __iter__(self) -> Iterator[int]:
        yield from self._loss._draw_epoch(self._generator).tolist()
