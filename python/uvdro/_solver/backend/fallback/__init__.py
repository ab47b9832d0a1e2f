"""The interface of `uvdro._core` in Numba, for installs that have no C++ extension.

It lacks only `Projector.relax` and `Projector.survey`, which speed up very large fits.

Python drives and the kernels stay short, so that Ctrl-C gets through between them. A kernel is
compiled on first use, for one signature, and cached on disk. It calls no kernel in another file,
because Numba's cache would not notice that file changing.
"""

from uvdro._solver.backend.fallback.conditions import best_conditions
from uvdro._solver.backend.fallback.distances import Distances
from uvdro._solver.backend.fallback.objective import adagrad_step, plan_sums, tail_risk
from uvdro._solver.backend.fallback.pairwise import (
    distances_from_gram,
    fill_distances,
    mean_distance,
    paired_distances,
)
from uvdro._solver.backend.fallback.projector import Projector
from uvdro._solver.backend.fallback.runtime import openmp_threads

__all__ = [
    "Distances",
    "Projector",
    "adagrad_step",
    "best_conditions",
    "distances_from_gram",
    "fill_distances",
    "mean_distance",
    "openmp_threads",
    "paired_distances",
    "plan_sums",
    "tail_risk",
]
