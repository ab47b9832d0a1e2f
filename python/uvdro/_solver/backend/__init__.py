"""The one seam between the Python layers and the compiled kernels.

`uvdro._core` (C++) and `fallback` (Numba) have the same functions and classes;
`_core.pyi` is the contract of both. Everything above this package gets one of them from
`resolve_backend` and never asks which.
"""

from uvdro._solver.backend.selection import Backend, describe_config, resolve_backend, show_config
from uvdro._solver.backend.structures import Projection, Term
from uvdro._solver.backend.threads import limit_blas

__all__ = [
    "Backend",
    "Projection",
    "Term",
    "describe_config",
    "limit_blas",
    "resolve_backend",
    "show_config",
]
