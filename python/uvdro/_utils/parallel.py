"""Running refits through joblib, with a progress bar once they take a while."""

import signal
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from multiprocessing import resource_tracker
from typing import Any, TypeVar

from joblib import effective_n_jobs
from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed
from tqdm.auto import tqdm

T = TypeVar("T")

_PATIENCE_SECONDS = 2.0


def progress_bar(description: str, total: int | None, *, verbose: bool | None = None) -> Any:
    """A bar that by default appears only in a terminal or notebook, and only for a long job."""
    if verbose is None:
        shown = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        return tqdm(
            desc=description, total=total, disable=not shown, delay=_PATIENCE_SECONDS, leave=False
        )
    return tqdm(desc=description, total=total, disable=not verbose)


def run_jobs(jobs: Sequence[Callable[[], T]], *, n_jobs: int | None, bar: Any = None) -> list[T]:
    """Call each job on joblib's current back end, advancing `bar`, and keep their order.

    Where the jobs are partials, an argument that several share goes to each Dask worker once.
    """
    backend, results = get_active_backend()[0], []
    if n_jobs == 1 or effective_n_jobs(n_jobs) == 1:  # Dask would ship them, whatever n_jobs says
        outputs = (job() for job in jobs)
    else:
        streams, spawns = backend.supports_return_generator, type(backend).__name__ == "LokyBackend"
        parallel = Parallel(n_jobs, return_as="generator" if streams else "list")
        with _interrupts_blocked() if spawns else nullcontext():
            outputs = parallel(delayed(_call)(*call) for call in _share_arguments(jobs))
    for result in outputs:
        results.append(result)
        if bar is not None:
            bar.update()
    return results


class _Shared:
    """joblib scatters an argument to a Dask cluster, once, if it claims to be large."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __sizeof__(self) -> int:
        return 2**20


def _share_arguments(jobs: Sequence[Callable[[], Any]]) -> list[list[Any]]:
    """Each job's function and arguments."""
    calls = [
        [job.func, *job.args] if isinstance(job, partial) and not job.keywords else [job]
        for job in jobs
    ]
    parts = [part for call in calls for part in call if not isinstance(part, int | float | None)]
    uses = Counter(map(id, parts))
    shared = {id(part): _Shared(part) for part in parts if uses[id(part)] > 1}
    return [[shared.get(id(part), part) for part in call] for call in calls]


def _call(*parts: Any) -> Any:
    function, *arguments = (part.value if isinstance(part, _Shared) else part for part in parts)
    return function(*arguments)


@contextmanager
def _interrupts_blocked() -> Iterator[None]:
    """Workers that start now never see Ctrl-C, and so print no traceback: joblib ends them."""
    if sys.platform == "win32":
        yield
        return
    resource_tracker.ensure_running()  # starting it later would unblock the signal
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
