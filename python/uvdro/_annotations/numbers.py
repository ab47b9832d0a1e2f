"""Numeric annotations: numbers, vectors and precomputed distances."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from uvdro._annotations.variable import Variable
from uvdro._inputs.columns import NUMBER_TYPES, SEQUENCE_TYPES, InputColumn
from uvdro._solver.distances import RowDistances
from uvdro._utils.labels import is_null
from uvdro._utils.messages import InputError
from uvdro._utils.typing import BoolArray, FloatArray, Matrix


def numeric_variable(
    columns: Sequence[InputColumn],
    name: str,
    metric: str,
    blank_elsewhere: BoolArray,
    weights: FloatArray,
) -> Variable:
    """Read the columns as one vector a row, under the "euclidean" or "cosine" metric.

    NaN is more often a failed computation than a skipped row, so it counts as missing only in
    the rows of `blank_elsewhere`, which a text or categorical column also leaves out.
    """
    parts = [_read_finite(column, blank_elsewhere) for column in columns]
    vectors = parts[0][0] if len(parts) == 1 else np.hstack([part[0] for part in parts])
    missing = np.logical_or.reduce([part[1] for part in parts])
    points = _set_apart(vectors, missing, metric, weights) if missing.any() else vectors
    return Variable(
        name=name,
        kind="cosine" if metric == "cosine" else "numeric",
        distances=RowDistances(points, metric=metric),
        missing=missing,
        values=vectors,
    )


def precomputed_variable(column: InputColumn) -> Variable:
    """Take a square matrix or a `RowDistances` as it is."""
    distances = column.cells
    n_rows = distances.shape[0]
    if sparse.issparse(distances):
        raise InputError(
            f"{column.label} is sparse, but precomputed distances must be dense, because an "
            "absent entry would mean that two rows are identical. Pass the full matrix."
        )
    if not isinstance(distances, RowDistances):
        if distances.shape != (n_rows, n_rows):
            raise InputError(
                f"{column.label} has shape {distances.shape}, but precomputed distances between "
                f"{n_rows} rows must be ({n_rows}, {n_rows}). Cross-validation selects only the "
                "rows of a fit argument; to select its columns too, pass "
                'annotations=uvdro.RowDistances(matrix, metric="precomputed").'
            )
        try:
            distances = RowDistances(distances, metric="precomputed")
        except ValueError as error:
            raise InputError(f"{column.label} is not a distance matrix: {error}") from error
    return Variable(
        name=column.name,
        kind="precomputed",
        distances=distances,
        missing=np.zeros(n_rows, dtype=bool),
        values=None,
    )


def _read_finite(column: InputColumn, blank_elsewhere: BoolArray) -> tuple[Matrix, BoolArray]:
    """Return a column as a float matrix, and its missing rows."""
    cells = column.cells
    missing = np.zeros(cells.shape[0], dtype=bool)
    if cells.dtype == object:
        cells, missing = _from_objects(column)
    elif cells.dtype.kind not in "biuf":
        raise _not_numbers(column, f"has dtype {cells.dtype}")
    if column.masked is not None:
        missing = missing | column.masked

    vectors = cells.astype(np.float64).reshape(cells.shape[0], -1)
    if sparse.issparse(vectors):
        entries = vectors.tocoo()
        invalid = entries.row[~np.isfinite(entries.data)]
    else:
        missing = missing | (blank_elsewhere & np.isnan(vectors).any(axis=1))
        invalid = np.flatnonzero(~missing & ~np.isfinite(vectors).all(axis=1))
    if invalid.size:
        raise InputError(
            f"{column.label} has NaN or infinite values, first in row {invalid[0]}. Fill them "
            "in, or mark those rows as unannotated with None, pandas.NA or "
            "numpy.ma.masked_invalid(annotations)."
        )
    return vectors, missing


def _from_objects(column: InputColumn) -> tuple[FloatArray, BoolArray]:
    rows = [
        list(cell) if isinstance(cell, SEQUENCE_TYPES) else [cell] for cell in column.cells.tolist()
    ]
    width = max(1, *map(len, rows))
    vectors = np.full((len(rows), width), np.nan)
    missing = np.zeros(len(rows), dtype=bool)
    for i, row in enumerate(rows):
        for entry in row:
            if not isinstance(entry, NUMBER_TYPES) and not is_null(entry):
                raise _not_numbers(column, f"holds {entry!r} in row {i}")
        if not row or not all(isinstance(entry, NUMBER_TYPES) for entry in row):
            missing[i] = True
        elif len(row) == width:
            vectors[i] = row
        else:
            raise InputError(
                f"{column.label} holds vectors of different lengths: {len(row)} in row {i}, and "
                f"up to {width} elsewhere. Give every row the same number of entries."
            )
    return vectors, missing


def _not_numbers(column: InputColumn, found: Any) -> InputError:
    return InputError(
        f"{column.label} {found}, but its metric needs real numbers. Convert it to numbers, or "
        'set annotation_metric to "text" for notes or "categorical" for labels.'
    )


def _set_apart(
    vectors: FloatArray, missing: BoolArray, metric: str, weights: FloatArray
) -> FloatArray:
    """Put all missing rows at one point, a typical distance away from the others."""
    if metric == "cosine" or not weights[~missing].any():
        return np.where(missing[:, None], 0.0, vectors)
    known, weights = vectors[~missing], weights[~missing]
    centre = np.average(known, axis=0, weights=weights)
    spread = np.sqrt(np.average((known - centre) ** 2, axis=0, weights=weights).sum()) or 1.0
    centred = np.where(missing[:, None], centre, vectors)
    return np.column_stack([centred, spread * missing])
