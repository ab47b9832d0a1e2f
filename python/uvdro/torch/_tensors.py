"""Between PyTorch's tensors and the solver's arrays."""

import math
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar, cast

import numpy as np
import torch
from torch import Tensor

from uvdro._utils.messages import InputError
from uvdro._utils.typing import FloatArray
from uvdro._utils.validation import check_losses

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")

# In any precision, since a loss may have been through float32 on its way.
_RELATIVE_ROUNDING = 1e-5

# Private to PyTorch, and only a short cut: a Function adds 4% to the step of a small network.
_is_transformed = getattr(torch._C, "_are_functorch_transforms_active", lambda: True)


def is_in_backward() -> bool:
    """Whether activation checkpointing is repeating a call. PyTorch's ModuleTracker asks so too."""
    return torch._C._current_graph_task_id() != -1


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
        raise InputError(
            "The robust risk weighs a batch's losses against each other, so it cannot run under "
            "vmap. Compute the losses under vmap, and reduce them outside it."
        )


def call_untransformed(function: Callable[..., T], losses: Tensor, *arguments: Any) -> T:
    """Call `function` on detached losses, outside any `torch.func` transform."""
    if not _is_transformed():
        return function(losses.detach(), *arguments)
    apply: Callable[..., T] = _Untransformed.apply
    return apply(function, losses.detach(), *arguments)


def to_numpy(values: Any, name: str) -> Any:
    """Bring a tensor to the CPU, and leave anything else as it is."""
    if not isinstance(values, Tensor):
        return values
    if values.requires_grad:
        raise InputError(
            f"{name} requires a gradient, but the robust risk gives one for the losses only. "
            f"Pass {name}.detach()."
        )
    values = values.cpu()  # first, since not every device has float64
    return (values.double() if values.is_floating_point() else values).numpy()


def without_rounding(losses: FloatArray, dtype: torch.dtype) -> FloatArray:
    """Raise to 0 the losses that rounding in `dtype` left below it, and refuse lower ones."""
    if losses.min() >= 0:
        return losses
    slack = max(2 * torch.finfo(dtype).eps, _RELATIVE_ROUNDING * max(1.0, float(losses.mean())))
    return check_losses(np.where(losses < -slack, losses, np.maximum(losses, 0)), len(losses))


def are_finite(losses: Tensor) -> bool:
    """Whether the losses are all finite. If so, refuse any that is really negative."""
    values = losses.tolist()  # for a batch, faster than PyTorch's reductions
    if not math.isfinite(sum(values)):
        return False
    if min(values) < 0:
        without_rounding(np.array(values), losses.dtype)
    return True


def check_batch(losses: Any, indices: Any, n_rows: int) -> None:
    """Check what can be checked without reading from the device."""
    if not (isinstance(losses, Tensor) and losses.is_floating_point()):
        found = losses.dtype if isinstance(losses, Tensor) else type(losses).__name__
        raise InputError(
            f"losses must be a floating-point tensor; got {found}. For NumPy, use RiskSolver."
        )
    if losses.ndim != 1 or not losses.numel():
        raise InputError(
            f"losses has shape {tuple(losses.shape)}, but must hold one loss for each example. "
            "Compute it with reduction='none', and average over any other axes."
        )
    if indices is None and len(losses) != n_rows:
        raise InputError(
            f"Got {len(losses)} losses, but there are {n_rows} rows. For a minibatch, "
            "pass its positions too: loss(losses, indices)."
        )


def indices_beside(losses: Tensor, indices: Any, n_rows: int) -> Tensor:
    """Check the indices and copy them to the device of `losses`, without waiting for it."""
    if indices is None:
        return torch.arange(n_rows, device=losses.device)
    if isinstance(indices, Tensor):
        rows: Any = indices
        is_integer = not (rows.is_floating_point() or rows.is_complex() or rows.dtype == torch.bool)
    else:
        rows = np.asarray(indices)
        is_integer = rows.dtype.kind in "iu"
    if not is_integer or rows.shape != losses.shape:
        raise InputError(
            f"indices has dtype {rows.dtype} and shape {tuple(rows.shape)}. Pass the integer "
            f"position among the training rows of each of the {len(losses)} examples."
        )
    if not isinstance(rows, Tensor):
        rows = torch.from_numpy(rows.astype(np.int64))
    if rows.is_cpu:  # any other device checks the range when it looks them up
        positions = rows.tolist()
        if min(positions) < 0 or max(positions) >= n_rows:
            raise InputError(
                f"indices runs from {min(positions)} to {max(positions)}, but there are {n_rows} "
                f"rows. Pass positions from 0 to {n_rows - 1}."
            )
    copy: Tensor = rows.to(losses.device, torch.int64, non_blocking=not losses.is_cpu, copy=True)
    return copy
