"""The cells that hold streaming weights: groups, columns of memberships, or single rows."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from uvdro._solver.distances import RowDistances, as_row_distances
from uvdro._utils.labels import read_groups
from uvdro._utils.typing import FloatArray
from uvdro._utils.validation import as_floats, check_entries
from uvdro.torch._tensors import to_numpy

_SUM_SLACK = 0.01  # wide enough for chances in bfloat16


class WeightCells(NamedTuple):
    of_rows: NDArray[Any]  # each row's cell, or its chance of each
    sizes: FloatArray
    distances: RowDistances
    labels: NDArray[Any] | None = None


def read_cells(distances: Any, groups: Any, memberships: Any) -> WeightCells:
    if sum(given is not None for given in (distances, groups, memberships)) != 1:
        raise ValueError("Pass exactly one of distances, groups and memberships.")
    if distances is not None:
        between = as_row_distances(to_numpy(distances, "distances"))
        return WeightCells(np.arange(len(between)), np.ones(len(between)), between)
    if memberships is not None:
        chances = _check_memberships(to_numpy(memberships, "memberships"))
        return WeightCells(chances.astype(np.float32), chances.sum(0), _apart(chances.shape[1]))
    labels, codes = read_groups(to_numpy(groups, "groups"))
    if codes.min() < 0:
        raise ValueError(
            f"groups has no label at row {codes.argmin()}. Label every row, or pass as memberships "
            "the memberships_ that a ShiftRobust estimator infers from the labels that you have."
        )
    if len(labels) == len(codes) > 2:
        raise ValueError(
            "groups gives every row a group of its own. Pass labels that rows share, or pass "
            "chances of belonging to each group as memberships."
        )
    return WeightCells(codes, np.bincount(codes).astype(np.float64), _apart(len(labels)), labels)


def _apart(n_cells: int) -> RowDistances:
    return RowDistances(np.arange(n_cells), metric="categorical")


def _check_memberships(memberships: Any) -> FloatArray:
    chances = as_floats(memberships, "memberships")
    if chances.ndim != 2 or not chances.size:
        raise ValueError(
            f"memberships has shape {chances.shape}, but must be (n_rows, n_groups). For one "
            "label a row, pass groups instead."
        )
    check_entries(chances, "memberships", if_negative="Pass each row's chance of each group.")
    totals = chances.sum(axis=1)
    worst = np.abs(totals - 1).argmax()
    if abs(totals[worst] - 1) > _SUM_SLACK:
        raise ValueError(
            f"Each row of memberships must sum to 1, but row {worst} sums to {totals[worst]:g}. "
            "Pass each row's chance of each group."
        )
    return np.asarray(chances / totals[:, None])
