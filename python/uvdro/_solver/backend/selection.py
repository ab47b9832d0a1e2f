"""Choosing between the C++ extension and the Numba fallback."""

import os
import platform
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
import scipy
import sklearn
from threadpoolctl import threadpool_info

from uvdro._solver.backend.threads import resolve_threads
from uvdro._utils.messages import Message, arg, warn
from uvdro._utils.optional import require
from uvdro._utils.validation import check_choice
from uvdro._version import __version__


class _NoExtensionError(Message, ImportError):
    pass


@dataclass(frozen=True, slots=True)
class Backend:
    """A module with the interface of `uvdro._core`, and the threads that it may use."""

    name: str
    kernels: Any
    n_threads: int


@cache
def _extension() -> Any:
    """The C++ module, or the ImportError that says why there is none."""
    try:
        core = import_module("uvdro._core")
    except ImportError as error:
        return error
    if target := os.environ.get("UVDRO_SIMD"):
        check_choice(target, "On this processor, UVDRO_SIMD", core.supported_targets())
        core.use_target(target)
    return core


def _why_no_extension() -> str:
    return (
        f"uvdro's C++ extension could not be loaded ({_extension()}). Reinstall uvdro from a "
        "wheel, or with a C++20 compiler on the PATH, to get it."
    )


@cache
def _announce_fallback() -> None:
    warn(f"{_why_no_extension()} Using the slower Numba kernels.", RuntimeWarning)


def resolve_backend(backend: str, n_threads: int | None) -> Backend:
    """Validate the two arguments that every computing function takes."""
    check_choice(backend, "backend", ["auto", "cpp", "numba"])
    if backend != "numba" and not isinstance(core := _extension(), ImportError):
        return Backend("cpp", core, resolve_threads(n_threads, runtime_limit=core.openmp_threads()))
    if backend == "cpp":
        raise _NoExtensionError(f"{_why_no_extension()} Or pass {arg.backend:'numba'}.")
    purpose = "backend='numba'" if backend == "numba" else f"{_why_no_extension()} The fallback"
    require("numba", extra="numba", purpose=purpose)
    if backend == "auto":
        _announce_fallback()
    kernels = import_module("uvdro._solver.backend.fallback")
    limit = kernels.openmp_threads()
    return Backend("numba", kernels, resolve_threads(n_threads, runtime_limit=limit))


def describe_config() -> dict[str, str]:
    """What `show_config` prints."""
    backend = resolve_backend("auto", None)
    config = {"uvdro": __version__, "backend": backend.name}
    if backend.name == "cpp":
        core = backend.kernels
        config["simd"] = core.current_target()
        config["simd available"] = ", ".join(core.supported_targets())
        config["openmp"] = "yes" if core.openmp_threads() else "no"
    blas = {
        f"{library['internal_api']} {library['version']} ({library['num_threads']} threads)"
        for library in threadpool_info()
        if library["user_api"] == "blas"
    }
    return config | {
        "threads": str(backend.n_threads),
        "blas": ", ".join(sorted(blas)) or "unknown",
        "platform": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
        "numpy": np.__version__,
        "scipy": scipy.__version__,
        "scikit-learn": sklearn.__version__,
    }


def show_config() -> None:
    """Print the back end, instruction set, threads and library versions in use.

    Setting the environment variable ``UVDRO_SIMD`` to ``baseline``, ``avx2`` or ``avx512`` before
    the first computation overrides the choice of instruction set.
    """
    for name, value in describe_config().items():
        print(f"{name:<16}{value}")
