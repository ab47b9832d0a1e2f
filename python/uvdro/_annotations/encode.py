"""Decides what each annotation column is, and groups the columns into variables."""

from collections.abc import Hashable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from uvdro._annotations.columns import (
    BOOL_TYPES,
    NUMBER_TYPES,
    SEQUENCE_TYPES,
    AnnotationColumn,
    split_columns,
)
from uvdro._annotations.embedders import check_embedder
from uvdro._annotations.labels import categorical_variable
from uvdro._annotations.notes import text_variable
from uvdro._annotations.numbers import numeric_variable, precomputed_variable
from uvdro._annotations.variable import Variable
from uvdro._distances import RowDistances
from uvdro._utils.labels import is_null
from uvdro._utils.messages import warn
from uvdro._utils.validation import check_choice, check_sample_weight

METRICS = ("auto", "categorical", "cosine", "euclidean", "text", "precomputed")
TEXT_COLUMNS = ("replicates", "separate")
REPLICATE_DISTANCES = ("mean_embedding", "mean_distance")
ENCODING_DEFAULTS = {  # the estimators' parameters that say how annotations are read
    "annotation_metric": "auto",
    "embedder": None,
    "text_columns": "replicates",
    "replicate_distance": "mean_embedding",
}
_ROWS_TO_INSPECT = 64

Metric = str | Mapping[Any, str]


class Encoded:
    """Base of annotations that carry their variables already."""

    variables: tuple[Variable, ...]


def encode_annotations(
    annotations: Any,
    *,
    n_rows: int | None = None,
    metric: Metric = "auto",
    embedder: Any = None,
    text_columns: str = "replicates",
    replicate_distance: str = "mean_embedding",
    weights: ArrayLike | None = None,
) -> list[Variable]:
    """Turn annotations into variables, in the order of their first columns; None gives none.

    `EncodedAnnotations` documents the arguments. `n_rows` is the number of rows to insist on.
    Whatever is learnt from the column as a whole is learnt under the rows' `weights`.
    """
    for choice in metric.values() if isinstance(metric, Mapping) else [metric]:
        check_choice(choice, "annotation_metric", METRICS)
    check_choice(text_columns, "text_columns", TEXT_COLUMNS)
    check_choice(replicate_distance, "replicate_distance", REPLICATE_DISTANCES)
    check_embedder(embedder)
    if annotations is None:
        return []
    if isinstance(annotations, Encoded):
        _check_rows("annotations", len(annotations.variables[0].missing), n_rows)
        if (metric, embedder, text_columns, replicate_distance) != (*ENCODING_DEFAULTS.values(),):
            raise ValueError(
                "annotations are encoded already, so annotation_metric, embedder, text_columns "
                "and replicate_distance would be ignored. Give them to EncodedAnnotations instead."
            )
        return list(annotations.variables)

    columns = _read_columns(annotations, n_rows, metric)
    groups = _group(columns, _resolve_metrics(columns, metric), text_columns)
    if embedder is not None and all(kind != "text" for kind, _ in groups):
        warn("embedder is ignored, because no annotation is read as text.", UserWarning)

    # Numbers come last: whether NaN is allowed depends on what the other columns leave blank.
    variables: dict[int, Variable] = {}
    blank = np.zeros(columns[0].cells.shape[0], dtype=bool)
    weights = check_sample_weight(weights, len(blank))
    for k, (kind, members) in enumerate(groups):
        if kind == "text":
            variables[k] = text_variable(
                members,
                name=_name(members, columns),
                embedder=embedder,
                replicate_distance=replicate_distance,
                weights=weights,
            )
        elif kind == "categorical":
            variables[k] = categorical_variable(members[0])
        elif kind == "precomputed":
            variables[k] = precomputed_variable(members[0])
    for variable in variables.values():
        blank |= variable.missing
    for k, (kind, members) in enumerate(groups):
        if k not in variables:
            variables[k] = numeric_variable(
                members,
                name=_name(members, columns),
                metric=kind,
                blank_elsewhere=blank,
                weights=weights,
            )
    return [variables[k] for k in range(len(groups))]


def _check_rows(label: str, found: int, n_rows: int | None, hint: str = "") -> None:
    if n_rows is not None and found != n_rows:
        raise ValueError(
            f"{label} has {found} rows, but there are {n_rows} rows to annotate. Give one entry "
            f"for each row, in the same order, with None for a row that has no annotation.{hint}"
        )
    if found == 0:
        raise ValueError(f"{label} has no rows. Give one entry for each row.")


def _read_columns(annotations: Any, n_rows: int | None, metric: Metric) -> list[AnnotationColumn]:
    if metric == "precomputed" and hasattr(annotations, "columns"):
        annotations = np.asarray(annotations)
    by_column = isinstance(metric, Mapping) or metric == "categorical"
    columns = split_columns(annotations, keep_matrix=not by_column)
    if not columns or any(column.cells.shape[1:] == (0,) for column in columns):
        raise ValueError("annotations has no columns. Pass None to fit without annotations.")
    hint = ""
    if isinstance(annotations, Mapping):
        hint = " A dict holds columns, and cross-validation does not slice it: use a DataFrame."
    for column in columns:
        _check_rows(column.label, column.cells.shape[0], n_rows, hint)
        n_rows = column.cells.shape[0]
    return columns


def _resolve_metrics(columns: Sequence[AnnotationColumn], metric: Metric) -> list[str]:
    """Return the metric of each column, with "auto" replaced by what the column holds."""
    keys = [column.key for column in columns]
    if isinstance(metric, Mapping):
        if unknown := [key for key in metric if key not in keys]:
            known = "no named columns" if keys == [None] else f"the columns {keys}"
            raise ValueError(
                f"annotation_metric names {unknown}, but annotations has {known}. Correct the "
                "names, or give one metric for all columns."
            )
        asked = [metric.get(key, "auto") for key in keys]
    else:
        asked = [metric] * len(columns)

    metrics = []
    for column, choice in zip(columns, asked, strict=True):
        if isinstance(column.cells, RowDistances) and choice not in ("auto", "precomputed"):
            raise ValueError(
                f"{column.label} is a RowDistances, which has its own metric, so "
                f'annotation_metric={choice!r} would be ignored. Use "auto".'
            )
        metrics.append(_infer_metric(column) if choice == "auto" else choice)

    guessed = [k for k, choice in enumerate(asked) if (choice, metrics[k]) == ("auto", "euclidean")]
    _warn_if_ambiguous([columns[k] for k in guessed])
    if "text" in metrics:  # A CSV reader gives floats for a column of notes left wholly empty.
        for k in guessed:
            cells = columns[k].cells
            if cells.ndim == 1 and cells.dtype.kind == "f" and np.isnan(cells).all():
                metrics[k] = "text"
    return metrics


def _infer_metric(column: AnnotationColumn) -> str:
    cells = column.cells
    if isinstance(cells, RowDistances):
        return "precomputed"
    if sparse.issparse(cells):
        return "euclidean"
    if column.is_category or cells.dtype.kind == "b":
        return "categorical"
    if cells.dtype.kind in "iuf":
        return "euclidean"
    types = _types_held(column) if cells.dtype == object else {cells.dtype.type}
    if not types or cells.dtype.kind == "T" or any(issubclass(kind, str) for kind in types):
        return "text"
    if types <= BOOL_TYPES:
        return "categorical"
    if cells.dtype == object and all(issubclass(kind, NUMBER_TYPES) for kind in types):
        return "euclidean"
    raise ValueError(
        f"{column.label} holds values of type {', '.join(sorted(t.__name__ for t in types))}, "
        "which are not strings, real numbers or booleans. Convert them, or set "
        'annotation_metric="categorical" to compare them as labels.'
    )


def _types_held(column: AnnotationColumn) -> set[type]:
    """The types of the entries of an object column, looking inside lists and ignoring nulls."""
    return {
        type(entry)
        for cell in column.cells.ravel().tolist()
        for entry in (cell if isinstance(cell, SEQUENCE_TYPES) else (cell,))
        if isinstance(entry, str) or not is_null(entry)
    }


def _warn_if_ambiguous(columns: Sequence[AnnotationColumn]) -> None:
    """Warn about numbers that "auto" reads as coordinates but that may mean something else."""
    for column in columns:
        if _looks_like_distances(column.cells):
            warn(
                f"{column.label} looks like a distance matrix, but is read as one vector a row. "
                'To use it as distances, pass uvdro.RowDistances(matrix, metric="precomputed"), '
                'which survives cross-validation. Set annotation_metric="euclidean" to keep this '
                "reading.",
                UserWarning,
            )
            return
    if integers := [column for column in columns if _could_be_codes(column)]:
        others = f" (and {len(integers) - 1} more columns)" if len(integers) > 1 else ""
        warn(
            f"{integers[0].label}{others} holds integers with more than two values. They are "
            "read as quantities, so 1 is nearer to 2 than to 3. Set "
            'annotation_metric="categorical" if they are labels, or "euclidean" to keep this '
            "reading; a dict sets the metric by column.",
            UserWarning,
        )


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


def _could_be_codes(column: AnnotationColumn) -> bool:
    cells = column.cells
    if sparse.issparse(cells):
        return False
    if column.masked is not None:
        cells = cells[~column.masked]
    if cells.dtype == object:
        present = [cell for cell in cells.ravel().tolist() if not is_null(cell)]
        return all(isinstance(cell, Integral) for cell in present) and len(set(present)) > 2
    if cells.dtype.kind not in "iu" or not cells.size:
        return False
    return bool(((cells != cells.min(axis=0)) & (cells != cells.max(axis=0))).any())


def _group(
    columns: Sequence[AnnotationColumn], metrics: Sequence[str], text_columns: str
) -> list[tuple[str, list[AnnotationColumn]]]:
    """Join replicate notes, and join columns of single numbers into one vector a metric."""
    groups: dict[Hashable, tuple[str, list[AnnotationColumn]]] = {}
    for k, (column, metric) in enumerate(zip(columns, metrics, strict=True)):
        if metric == "text":
            joins = text_columns == "replicates"
            if not joins and column.key is None and _holds_lists(column):
                raise ValueError(
                    'text_columns="separate" needs columns, but annotations holds lists of notes '
                    "that do not form any. Pad the lists with None, or pass a DataFrame."
                )
        else:
            joins = metric in ("euclidean", "cosine") and not column.is_matrix
        groups.setdefault(metric if joins else k, (metric, []))[1].append(column)
    return list(groups.values())


def _holds_lists(column: AnnotationColumn) -> bool:
    return column.is_matrix or any(isinstance(cell, SEQUENCE_TYPES) for cell in column.cells)


def _name(members: Sequence[AnnotationColumn], columns: Sequence[AnnotationColumn]) -> str:
    if [member.key for member in members] == list(range(len(columns))):
        return "annotations"
    names = [member.name for member in members]
    return ", ".join(names if len(names) <= 4 else [names[0], "...", names[-1]])
