"""Between PyTorch's tensors and the solver's arrays."""

from collections.abc import Callable
from typing import Any, NoReturn, TypeVar, cast

import numpy as np
import torch
from torch import Tensor

from uvdro._utils.typing import FloatArray, IndexArray
from uvdro._utils.validation import check_losses

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")

# In any precision, since a loss may have been through float32 on its way.
_RELATIVE_ROUNDING = 1e-5


def uncompiled(function: F) -> F:
    """Make `torch.compile` call `function` as it is, and not trace into it."""
    return cast(F, torch.compiler.disable(function))  # type: ignore[no-untyped-call]


class _Untransformed(torch.autograd.Function):
    """`torch.func` hands plain tensors, which have data to read, only to a Function's forward."""

    @staticmethod
    def forward(function: Callable[..., Any], *arguments: Any) -> Any:
        return function(*arguments)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        pass

    @staticmethod
    def vmap(info: Any, in_dims: Any, *arguments: Any) -> NoReturn:
        raise ValueError(
            "The robust risk weighs a batch's losses against each other, so it cannot run under "
            "vmap. Compute the losses under vmap, and reduce them outside it."
        )


def call_untransformed(function: Callable[..., T], losses: Tensor, *arguments: Any) -> T:
    """Call `function` on detached losses, outside any `torch.func` transform."""
    apply: Callable[..., T] = _Untransformed.apply
    return apply(function, losses.detach(), *arguments)


def to_numpy(values: Any, name: str) -> Any:
    """Bring a tensor to the CPU, and leave anything else as it is."""
    if not isinstance(values, Tensor):
        return values
    if values.requires_grad:
        raise ValueError(
            f"{name} requires a gradient, but the robust risk gives one for the losses only. "
            f"Pass {name}.detach()."
        )
    values = values.cpu()  # first, since not every device has float64
    return (values.double() if values.is_floating_point() else values).numpy()


def widened(losses: Tensor) -> Tensor:
    """Use at least float32, since a row's share of the gradient can underflow in float16."""
    return losses if losses.element_size() >= 4 else losses.float()


def without_rounding(losses: FloatArray, dtype: torch.dtype) -> FloatArray:
    """Raise to 0 the losses that rounding in `dtype` left below it, and refuse lower ones."""
    if losses.min() >= 0:
        return losses
    slack = max(2 * torch.finfo(dtype).eps, _RELATIVE_ROUNDING * max(1.0, float(losses.mean())))
    return check_losses(np.where(losses < -slack, losses, np.maximum(losses, 0)), len(losses))


def check_batch(losses: Any, indices: Any, n_rows: int) -> None:
    """Check what can be checked without reading from the device."""
    if not (isinstance(losses, Tensor) and losses.is_floating_point()):
        found = losses.dtype if isinstance(losses, Tensor) else type(losses).__name__
        raise ValueError(
            f"losses must be a floating-point tensor; got {found}. For NumPy, use RiskSolver."
        )
    if losses.ndim != 1 or not losses.numel():
        raise ValueError(
            f"losses has shape {tuple(losses.shape)}, but must hold one loss for each example. "
            "Compute it with reduction='none', and average over any other axes."
        )
    if indices is None and len(losses) != n_rows:
        raise ValueError(
            f"Got {len(losses)} losses, but there are {n_rows} rows. For a minibatch, "
            "pass its positions too: loss(losses, indices)."
        )


def check_index_type(indices: Any, is_integer: bool, n_losses: int) -> None:
    if not is_integer or indices.shape != (n_losses,):
        raise ValueError(
            f"indices has dtype {indices.dtype} and shape {tuple(indices.shape)}. Pass the integer "
            f"position among the training rows of each of the {n_losses} examples."
        )


def check_indices(indices: Any, n_losses: int, n_rows: int) -> IndexArray:
    rows = np.asarray(to_numpy(indices, "indices"))
    check_index_type(rows, rows.dtype.kind in "iu", n_losses)
    if rows.min() < 0 or rows.max() >= n_rows:
        raise ValueError(
            f"indices runs from {rows.min()} to {rows.max()}, but there are {n_rows} rows. "
            f"Pass positions from 0 to {n_rows - 1}."
        )
    return rows.astype(np.int64)
