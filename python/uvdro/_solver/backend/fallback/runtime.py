"""Compiling kernels, and running them on threads."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray
from threadpoolctl import ThreadpoolController

from uvdro._utils.optional import require

numba = require("numba", extra="numba", purpose="backend='numba'")

Records: TypeAlias = NDArray[Any]  # of a dtype made by `record`
_Function = TypeVar("_Function", bound=Callable[..., Any])
_Task = TypeVar("_Task")


def kernel(*fastmath: str) -> Callable[[_Function], _Function]:
    """Compile lazily and without the GIL, allowing only the named LLVM fast-math flags."""

    def decorate(function: _Function) -> _Function:
        options = {"nogil": True, "error_model": "numpy", "fastmath": set(fastmath)}
        compiled: _Function
        try:
            compiled = numba.njit(function, cache=True, **options)
        except RuntimeError:  # neither the package's folder nor the user's cache is writable
            compiled = numba.njit(function, **options)
        return compiled

    return decorate


def record(**fields: DTypeLike) -> np.dtype[Any]:
    """A C struct, whose fields are attributes."""
    return np.dtype((np.record, np.dtype(list(fields.items()), align=True)))


def read_only(values: ArrayLike, dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """Give an input one Numba type, since each layout and write flag would compile again."""
    view = np.require(values, dtype, ["C_CONTIGUOUS", "ALIGNED", "ENSUREARRAY"]).view()
    view.flags.writeable = False
    return view


def spans(start: int, stop: int, length: int) -> list[slice]:
    return [slice(first, min(first + length, stop)) for first in range(start, stop, length)]


@cache
def _openmp_runtimes() -> Any:
    return ThreadpoolController().select(user_api="openmp").lib_controllers


def openmp_threads() -> int:
    """Numba's default thread count, within any limit on OpenMP, as from threadpoolctl or joblib."""
    limits = [runtime.num_threads for runtime in _openmp_runtimes()]
    return int(min([numba.config.NUMBA_NUM_THREADS, *limits]))


def run_tasks(
    tasks: Iterable[_Task],
    n_threads: int,
    make_worker: Callable[[], Callable[[_Task], Iterator[None]]],
) -> None:
    """Each thread calls `make_worker()` once, so that a worker can own scratch, then takes tasks.

    A worker is a generator that yields wherever it may be cancelled. The threads last for one
    call, so there is no pool to share between callers or to lose in a fork.
    """
    pending, cancelled = list(tasks)[::-1], threading.Event()

    def work() -> None:
        worker = make_worker()
        while not cancelled.is_set():
            try:
                task = pending.pop()
            except IndexError:
                return
            for _ in worker(task):
                if cancelled.is_set():
                    return

    def help_out() -> None:
        try:
            work()
        except BaseException:
            cancelled.set()
            raise

    n_helpers = min(n_threads, len(pending)) - 1
    if n_helpers < 1:
        return work()
    with ThreadPoolExecutor(n_helpers, thread_name_prefix="uvdro") as pool:
        try:
            helpers = [pool.submit(help_out) for _ in range(n_helpers)]
            work()
            for helper in helpers:
                helper.result()
        finally:
            cancelled.set()
