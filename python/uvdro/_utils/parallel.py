"""Running refits through joblib, with a progress bar once they take a while."""

import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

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
    """Call each job on joblib's current back end, advancing `bar`, and keep their order."""
    results, streams = [], get_active_backend()[0].supports_return_generator
    parallel = Parallel(n_jobs, return_as="generator" if streams else "list")
    for result in parallel(delayed(job)() for job in jobs):
        results.append(result)
        if bar is not None:
            bar.update()
    return results
