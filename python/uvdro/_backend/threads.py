"""How many threads a call may use, and keeping BLAS within that."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import joblib
from threadpoolctl import ThreadpoolController

from uvdro._validation import check_count

_forked = False
_lock = threading.Lock()
_limit_holders = 0
_limit = ExitStack()


def _after_fork() -> None:
    global _forked, _lock, _limit_holders
    _forked, _lock, _limit_holders = True, threading.Lock(), 0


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

    The setting is global, so among overlapping calls the first sets it and the last restores it.
    """
    global _limit_holders
    with _lock:
        if _limit_holders == 0:
            for library in _blas().lib_controllers:
                if (before := library.num_threads) > n_threads:
                    library.set_num_threads(n_threads)
                    _limit.callback(library.set_num_threads, before)
        _limit_holders += 1
    try:
        yield
    finally:
        with _lock:
            _limit_holders -= 1
            if _limit_holders == 0:
                _limit.close()
