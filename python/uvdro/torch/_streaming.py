"""Worst-case weights that are learned across minibatches, alongside the model.

A call only looks its rows' weights up and sets its losses aside, since every small operation shows
in the time of a step. Once a window of examples has passed, they are tallied by group on the
device, and the tally comes to the CPU for one proximal step.

The steps follow AdaGrad's rule: their strength is the root of the summed variances of all windows'
group losses. So they need no unit, and when the training losses vanish the weights stay where they
are, instead of following noise.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.utils.data import Sampler

from uvdro._migrations import Upgraded
from uvdro._solver.distances import RowDistances
from uvdro._solver.risk import RiskSolver
from uvdro._utils.labels import object_array
from uvdro._utils.messages import InputError, RobustnessWarning, warn
from uvdro._utils.typing import FloatArray
from uvdro._utils.validation import check_count, check_number
from uvdro.torch._draws import Draws, shuffled
from uvdro.torch._groups import read_weight_groups
from uvdro.torch._tensors import (
    are_finite,
    call_untransformed,
    check_batch,
    indices_beside,
    is_in_backward,
    to_numpy,
    uncompiled,
    without_rounding,
)

_GROUP_WINDOW = 1024
_TALLY_ROUNDING = 1e-4  # a smaller relative spread is no evidence, yet would get a whole first step
_RECENT_CALLS, _RECENT_ROWS = 16, 2**13  # whichever is more can wait for one backward pass


class _Batch(NamedTuple):
    rows: Tensor
    losses: Tensor
    masses: Tensor  # how many rows each example stands for
    slope: Tensor


class StreamingUVDROLoss(Upgraded, torch.nn.Module):
    """Reduce minibatches of losses by worst-case weights that are kept from batch to batch.

    One batch holds too few rows of a rare group to find the worst case. This loss instead moves
    one set of weights towards it, by a `uvdro.RiskSolver.proximal_step` on each window of
    examples. Groups start with equal totals, as far as the constraints allow, and rows start at 1.
    The result has no certificate.

    Like batch normalisation, it learns only in training mode, keeps its state in `state_dict`, and
    moves with ``to(device)``. It reads from the device once a window. Under
    ``DistributedDataParallel`` each process keeps its own rows and weights.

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
    _tally: Tensor  # each group's total loss and number of examples, in this window
    _n_seen: Tensor
    _spread: Tensor
    _of_rows: Tensor  # each row's group, or its chance of each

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
        found, between = read_weight_groups(distances, groups, memberships)
        n_rows, by_row = len(found.codes), distances is not None
        sizes = found.sums(np.ones(n_rows))
        if by_row and lipschitz is None:
            raise InputError("With distances, pass lipschitz too: 3 suits normalised ones.")
        if window is None:
            window = n_rows if by_row else min(n_rows, _GROUP_WINDOW)
        check_count(window, "window")
        optimism = check_number(optimism, "optimism")
        if np.count_nonzero(sizes) == 1:
            warn(
                "Every row is in one group, so this loss is the plain mean. Pass groups or "
                "memberships that tell rows apart.",
                RobustnessWarning,
            )

        is_crossed = isinstance(found.labels[0], tuple)
        labels = object_array(found.labels) if is_crossed else np.array(found.labels)
        self.groups = None if groups is None else labels
        self._step_size = check_number(step_size, "step_size", positive=True)
        self._window = int(window)
        self._until_due = self._window  # counted on the host, so it includes skipped batches
        self._untallied: list[_Batch] = []
        self._recent: list[_Batch] = []  # for checkpointing, which repeats a call
        self._draws = Draws()
        self._shares = sizes / sizes.sum()
        self._inflation = 1.0 if by_row else 1 + optimism / np.maximum(sizes, 1)
        self._solver = RiskSolver(
            between,
            alpha=alpha,
            lipschitz=math.inf if lipschitz is None else lipschitz,
            sample_weight=sizes,
            backend=backend,
            n_threads=n_threads,
        )
        start = np.ones(n_rows) if by_row else self._balanced_weights()
        self.weights = torch.tensor(start, dtype=torch.float32)
        self._tally, self._spread = (
            self.weights.new_zeros(len(start), 2),
            self.weights.new_zeros(()),
        )
        self._n_seen = torch.tensor(0)
        self._of_rows = torch.tensor(
            found.codes if found.inferred is None else found.inferred.astype(np.float32)
        )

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
        check_batch(losses, indices, self._of_rows.shape[0])
        slope = call_untransformed(self._weigh, losses, indices)
        if losses.dtype == slope.dtype:
            return slope.dot(losses)
        return (slope * losses).sum().to(losses.dtype)  # summed in float32 at least

    def row_weights(self) -> Tensor:
        """Compute the current weight of each training row."""
        return self._weights_of(self._of_rows)

    def sampler(self, generator: torch.Generator | None = None) -> Sampler[int]:
        """Make a `DataLoader` sampler that draws rows about as often as they are weighted.

        A rare group then fills its share of every batch, which makes gradients less noisy than
        large weights do. Each epoch draws `n_rows` rows by the weights at its start. The loss
        recognises the batches that were drawn so, by their rows, and divides by those rates; any
        other batch is weighted as usual. In evaluation mode the sampler draws each row once.

        Parameters
        ----------
        generator : torch.Generator, optional
            On the CPU. The default is PyTorch's global one.
        """
        return _WeightSampler(self, generator)

    def _balanced_weights(self) -> FloatArray:
        """Find the allowed weights that are nearest to giving each group the same total."""
        filled = self._shares > 0
        even = np.zeros(len(filled))
        even[filled] = 1 / (filled.sum() * self._shares[filled])
        # A step from 1 reaches even + 1, and the bound on the mean takes the 1 away.
        return self._solver.proximal_step(even, strength=1)

    def _weights_of(self, groups: Tensor) -> Tensor:
        if groups.ndim == 1:
            return self.weights.index_select(0, groups)
        return (groups * self.weights).sum(dim=1)  # autocast would narrow a matrix product

    def _weigh(self, losses: Tensor, indices: Any) -> Tensor:
        """Return the gradient in the losses, which is NaN unless they are all finite."""
        if losses.device != self.weights.device:
            raise InputError(
                f"losses is on {losses.device}, but the weights are on {self.weights.device}. "
                "Move this loss with to(device), as you do the model."
            )
        rows = indices_beside(losses, indices, len(self._of_rows))
        if is_in_backward() and (slope := self._recall(rows, losses)) is not None:
            return slope
        masses = self._draws.masses(indices, rows)
        slope = self._weights_of(self._of_rows.index_select(0, rows)).mul_(masses).div_(len(rows))
        if losses.is_cpu and are_finite(losses):
            losses = losses.clone()
        else:
            zero_or_nan = (losses - losses).sum()
            losses, slope = losses + zero_or_nan, slope + zero_or_nan
        self._recent.insert(0, _Batch(rows, losses, masses, slope))
        del self._recent[max(_RECENT_CALLS, _RECENT_ROWS // len(rows)) :]
        if self.training:
            self._record(self._recent[0])
        return slope

    def _recall(self, rows: Tensor, losses: Tensor) -> Tensor | None:
        """The slope of the call that is being repeated: the weights may have moved since."""
        same_rows = (k for k, batch in enumerate(self._recent) if batch.rows.equal(rows))
        if (latest := next(same_rows, None)) is None:
            return None
        # Not every kernel repeats its result exactly, so the latest call on these rows may serve.
        exact = (k for k in chain([latest], same_rows) if self._recent[k].losses.equal(losses))
        self._recent.append(self._recent.pop(next(exact, latest)))  # its twin is repeated next
        return self._recent[-1].slope

    def _record(self, batch: _Batch) -> None:
        self._untallied.append(batch)
        self._until_due -= len(batch.rows)
        if self._until_due <= 0:
            self._update_tally()
            self._until_due = self._window - int(self._n_seen)
            if self._until_due <= 0:
                self._step(batch.losses.dtype)

    def _update_tally(self) -> None:
        if not self._untallied:
            return
        rows, losses, masses, _ = map(torch.cat, zip(*self._untallied, strict=True))
        self._untallied.clear()
        is_finite, groups = losses.isfinite(), self._of_rows[rows]
        terms = torch.stack([losses.float().nan_to_num() * masses, is_finite * masses], dim=1)
        if groups.ndim == 1:
            self._tally.index_add_(0, groups, terms)
        else:
            self._tally.addmm_(groups.T, terms)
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

    @contextmanager
    def _state_as_buffers(self) -> Iterator[None]:
        """For PyTorch to move, save or load it.

        At other times it is no buffer: DistributedDataParallel would overwrite it with that of the
        first process, whose rows are others.
        """
        self._update_tally()
        for name in ("weights", "_tally", "_n_seen", "_spread", "_of_rows"):
            self.register_buffer(name, vars(self).pop(name), persistent=name != "_of_rows")
        try:
            yield
        finally:
            vars(self).update(self._buffers)
            self._buffers.clear()

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        def keeping_dtype(buffer: Tensor) -> Tensor:  # after half(), the tally would overflow
            changed = fn(buffer)
            return changed if changed.dtype == buffer.dtype else buffer.to(changed.device)

        self._recent.clear()
        with self._state_as_buffers():
            return super()._apply(keeping_dtype, recurse)  # type: ignore[no-untyped-call]

    def _save_to_state_dict(self, *args: Any, **kwargs: Any) -> None:
        with self._state_as_buffers():
            super()._save_to_state_dict(*args, **kwargs)

    def _load_from_state_dict(self, *args: Any, **kwargs: Any) -> None:
        with self._state_as_buffers():
            super()._load_from_state_dict(*args, **kwargs)
        self._until_due = 0  # so that the next call reads how much of the window is left

    def extra_repr(self) -> str:
        return f"{len(self._of_rows)} rows, {len(self.weights)} weights, window={self._window}"


class _WeightSampler(Sampler[int]):
    def __init__(self, loss: StreamingUVDROLoss, generator: torch.Generator | None) -> None:
        self._loss, self._generator = loss, generator

    def __len__(self) -> int:
        return len(self._loss._of_rows)

    def __iter__(self) -> Iterator[int]:
        if self._loss.training:
            yield from self._loss._draws.draw(self._loss.row_weights(), self._generator)
        else:
            yield from shuffled(len(self), self._generator).tolist()
