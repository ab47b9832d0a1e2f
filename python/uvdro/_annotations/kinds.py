"""Decides what each annotation column holds, where the user has not said."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from uvdro._inputs.columns import BOOL_TYPES, NUMBER_TYPES, SEQUENCE_TYPES, InputColumn
from uvdro._solver.distances import RowDistances
from uvdro._utils.labels import is_null
from uvdro._utils.messages import InputError, arg

_ROWS_TO_INSPECT = 64

Metrics = dict[InputColumn, str]


def asked_metrics(columns: Sequence[InputColumn], metric: str | Mapping[Any, str]) -> Metrics:
    """Return the metric that the user gave each column."""
    if not isinstance(metric, Mapping):
        return dict.fromkeys(columns, metric)
    keys = [column.key for column in columns]
    if unknown := [key for key in metric if key not in keys]:
        known = "no named columns" if keys == [None] else f"the columns {keys}"
        raise InputError(
            f"annotation_metric names {unknown}, but annotations has {known}. Correct the "
            "names, or give one metric for all columns."
        )
    return {column: metric.get(column.key, "auto") for column in columns}


def resolve_metrics(asked: Metrics) -> Metrics:
    """Replace "auto" by what the column holds."""
    metrics = {}
    for column, choice in asked.items():
        if isinstance(column.cells, RowDistances) and choice not in ("auto", "precomputed"):
            raise InputError(
                f"{column.label} is a RowDistances, which has its own metric, so "
                f'annotation_metric={choice!r} would be ignored. Use "auto".'
            )
        metrics[column] = _infer_metric(column) if choice == "auto" else choice

    if "text" in metrics.values():  # A CSV reader gives floats for notes left wholly empty.
        for column, choice in asked.items():
            cells, guessed = column.cells, (choice, metrics[column]) == ("auto", "euclidean")
            if guessed and cells.ndim == 1 and cells.dtype.kind == "f" and np.isnan(cells).all():
                metrics[column] = "text"
    return metrics


def _infer_metric(column: InputColumn) -> str:
    cells = column.cells
    if isinstance(cells, RowDistances):
        return "precomputed"
    if sparse.issparse(cells):
        return "euclidean"
    if column.is_category or cells.dtype.kind == "b":
        return "categorical"
    if _looks_like_distances(cells):
        raise InputError(
            f"{column.label} looks like a distance matrix, or rows of one. To use it so, pass "
            "uvdro.RowDistances(matrix, metric='precomputed'), which survives cross-validation. To "
            f"read one vector a row, set {arg.annotation_metric:'euclidean'}."
        )
    if cells.dtype.kind in "iuf":
        return "euclidean"
    types = _types_held(column) if cells.dtype == object else {cells.dtype.type}
    if not types or cells.dtype.kind == "T" or any(issubclass(kind, str) for kind in types):
        return "text"
    if types <= BOOL_TYPES:
        return "categorical"
    if cells.dtype == object and all(issubclass(kind, NUMBER_TYPES) for kind in types):
        return "euclidean"
    raise InputError(
        f"{column.label} holds values of type {', '.join(sorted(t.__name__ for t in types))}, "
        "which are not strings, real numbers or booleans. Convert them, or set "
        'annotation_metric="categorical" to compare them as labels.'
    )


def _types_held(column: InputColumn) -> set[type]:
    """The types of the entries of an object column, looking inside lists and ignoring nulls."""
    return {
        type(entry)
        for cell in column.cells.ravel().tolist()
        for entry in (cell if isinstance(cell, SEQUENCE_TYPES) else (cell,))
        if isinstance(entry, str) or not is_null(entry)
    }


def _looks_like_distances(cells: Any) -> bool:
    """Whether these could be all or, after cross-validation, some rows of a distance matrix."""
    if not (isinstance(cells, np.ndarray) and cells.dtype.kind in "iuf" and cells.ndim == 2):
        return False
    if not 2 < len(cells) <= cells.shape[1]:
        return False
    rows = cells[:: -(-len(cells) // _ROWS_TO_INSPECT)]
    block = rows[:, rows.argmin(axis=1)]  # a row's nearest column is itself, or as good
    return bool(
        np.allclose(block.diagonal(), 0, atol=1e-6)
        and block.max() > 0
        and np.allclose(block, block.T)
    )
