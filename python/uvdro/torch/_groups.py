"""What holds a streaming weight: a labelled group, a column of memberships, or a single row."""

from typing import Any

import numpy as np

from uvdro._inputs import Groups
from uvdro._solver.distances import RowDistances, as_row_distances
from uvdro._utils.messages import InputError
from uvdro._utils.validation import as_floats, check_entries
from uvdro.torch._tensors import to_numpy

_SUM_SLACK = 0.01  # wide enough for chances in bfloat16


def read_weight_groups(
    distances: Any, groups: Any, memberships: Any
) -> tuple[Groups, RowDistances]:
    """The groups, and the distances between them."""
    if sum(given is not None for given in (distances, groups, memberships)) != 1:
        raise InputError("Pass exactly one of distances, groups and memberships.")
    if distances is not None:
        between = as_row_distances(to_numpy(distances, "distances"))
        return Groups(tuple(range(len(between))), np.arange(len(between))), between
    found = _read_memberships(memberships) if groups is None else _read_labels(groups)
    return found, RowDistances(np.arange(len(found.labels)), metric="categorical")


def _read_labels(groups: Any) -> Groups:
    found = Groups.read(to_numpy(groups, "groups"))
    if not found.is_known.all():
        raise InputError(
            f"groups has no label at row {found.codes.argmin()}. Label every row, or pass as "
            "memberships the memberships_ that a ShiftRobust estimator infers from your labels."
        )
    if len(found.labels) == len(found.codes) > 2:
        raise InputError(
            "groups gives every row a group of its own. Pass labels that rows share, or pass "
            "chances of belonging to each group as memberships."
        )
    return found


def _read_memberships(memberships: Any) -> Groups:
    chances = as_floats(to_numpy(memberships, "memberships"), "memberships")
    if chances.ndim != 2 or not chances.size:
        raise InputError(
            f"memberships has shape {chances.shape}, but must be (n_rows, n_groups). For one "
            "label a row, pass groups instead."
        )
    advice = "Pass each row's chance of each group."
    check_entries(chances, "memberships", if_negative=advice)
    totals = chances.sum(axis=1, keepdims=True)
    if abs((total := totals[row := np.abs(totals - 1).argmax(), 0]) - 1) > _SUM_SLACK:
        raise InputError(
            f"Each row of memberships must sum to 1, but row {row} sums to {total:g}. {advice}"
        )
    return Groups(tuple(range(chances.shape[1])), np.full(len(chances), -1), chances / totals)
