"""How many threads a call may use, and keeping BLAS within that."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import joblib
from threadpoolctl import ThreadpoolController

from uvdro._utils.validation import check_count

_forked = False
_limiting = threading.Lock()


def _after_fork() -> None:
    global _forked, _limiting
    _forked, _limiting = True, threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@cache
def _usable_cpus() -> int:
    return int(joblib.cpu_count())  # knows affinity masks and container quotas


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


def resolve_threads(n_threads: int | None, *, runtime_limit: int) -> int:
    """Turn `n_threads` into a count. `runtime_limit` is 0 where there are no threads at all."""
    if n_threads is None or n_threads == -1:
        n_threads = runtime_limit
    else:
        check_count(n_threads, "n_threads", hint="Pass None to use every available core.")
    if _forked or runtime_limit == 0:  # GCC's OpenMP hangs if a forked child starts a team
        return 1
    return min(int(n_threads), _usable_cpus())


@contextmanager
def limit_blas(n_threads: int) -> Iterator[None]:
    """Lower the BLAS thread count, never raise it.

    The setting is global, and threadpoolctl lets only the thread that changed it change it back.
    So among overlapping calls, the first does both and the others leave it alone.
    """
    lock = _limiting
    if not lock.acquire(blocking=False):
        yield
        return
    try:
        current = [library.num_threads or n_threads for library in _blas().lib_controllers]
        with _blas().limit(limits=min([n_threads, *current])):
            yield
    finally:
        lock.release()
