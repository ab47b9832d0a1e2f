"""Groups the annotation columns into variables."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from uvdro._annotations.embedders import check_embedder
from uvdro._annotations.kinds import asked_metrics, resolve_metrics
from uvdro._annotations.labels import categorical_variable, find_labels
from uvdro._annotations.notes import text_variable, unembedded_variable
from uvdro._annotations.numbers import numeric_variable, precomputed_variable
from uvdro._annotations.variable import Variable
from uvdro._inputs import align
from uvdro._inputs.columns import SEQUENCE_TYPES, InputColumn, split_columns
from uvdro._utils.messages import InputError, InputWarning, warn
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
    infer_labels: bool = False,
    embed_notes: bool = True,
) -> list[Variable]:
    """Turn annotations into variables, in the order of their first columns; None gives none.

    `EncodedAnnotations` documents the arguments. `n_rows` is the number of rows to insist on.
    Whatever is learnt from the column as a whole is learnt under the rows' `weights`, which a
    caller that gives `n_rows` has validated.

    With `infer_labels`, for a caller that wants groups and not distances, "auto" reads labels
    wherever it can, and NaN marks a row as unannotated in any column of numbers. Without
    `embed_notes`, text variables have their notes but no distances.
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
            raise InputError(
                "annotations are encoded already, so annotation_metric, embedder, text_columns "
                "and replicate_distance would be ignored. Give them to EncodedAnnotations instead."
            )
        return list(annotations.variables)

    columns = _read_columns(align(annotations, "annotations", None), n_rows, metric)
    asked = asked_metrics(columns, metric)
    metrics = resolve_metrics(asked)
    guessed = {column: metrics[column] for column in columns if asked[column] == "auto"}
    if embedder is not None and not infer_labels:  # it asks for the strings to be read as text
        guessed = {column: metric for column, metric in guessed.items() if metric != "text"}
    labels = find_labels(guessed, replicates=text_columns == "replicates", eagerly=infer_labels)
    metrics = {labels.get(c, c): "categorical" if c in labels else metrics[c] for c in columns}
    groups = _group(metrics, text_columns)
    if embedder is not None and all(kind != "text" for kind, _ in groups):
        warn(InputWarning("{arg.embedder} is ignored, because no annotation is read as text."))

    # Numbers come last: whether NaN is allowed depends on what the other columns leave blank.
    variables: dict[int, Variable] = {}
    blank = np.full(columns[0].cells.shape[0], infer_labels)
    if weights is None or n_rows is None:
        weights = check_sample_weight(weights, len(blank))
    weights = np.asarray(weights)
    for k, (kind, members) in enumerate(groups):
        if kind == "text" and not embed_notes:
            variables[k] = unembedded_variable(members, name=_name(members, columns))
        elif kind == "text":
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
        raise InputError(
            f"{label} has {found} rows, but there are {n_rows} rows to annotate. Give one entry "
            f"for each row, in the same order, with None for a row that has no annotation.{hint}"
        )
    if found == 0:
        raise InputError(f"{label} has no rows. Give one entry for each row.")


def _read_columns(annotations: Any, n_rows: int | None, metric: Metric) -> list[InputColumn]:
    if metric == "precomputed" and hasattr(annotations, "columns"):
        annotations = np.asarray(annotations)
    by_column = isinstance(metric, Mapping) or metric == "categorical"
    columns = split_columns(annotations, keep_matrix=not by_column)
    if not columns or any(column.cells.shape[1:] == (0,) for column in columns):
        raise InputError("annotations has no columns. Pass None to fit without annotations.")
    hint = ""
    if isinstance(annotations, Mapping):
        hint = " A dict holds columns, and cross-validation does not slice it: use a DataFrame."
    for column in columns:
        _check_rows(column.label, column.cells.shape[0], n_rows, hint)
        n_rows = column.cells.shape[0]
    return columns


def _group(
    metrics: Mapping[InputColumn, str], text_columns: str
) -> list[tuple[str, list[InputColumn]]]:
    """Join replicate notes, and join columns of single numbers into one vector a metric."""
    groups: dict[Hashable, tuple[str, list[InputColumn]]] = {}
    for k, (column, metric) in enumerate(metrics.items()):
        if metric == "text":
            joins = text_columns == "replicates"
            if not joins and column.key is None and _holds_lists(column):
                raise InputError(
                    'text_columns="separate" needs columns, but annotations holds lists of notes '
                    "that do not form any. Pad the lists with None, or pass a DataFrame."
                )
        else:
            joins = metric in ("euclidean", "cosine") and not column.is_matrix
        groups.setdefault(metric if joins else k, (metric, []))[1].append(column)
    return list(groups.values())


def _holds_lists(column: InputColumn) -> bool:
    return column.is_matrix or any(isinstance(cell, SEQUENCE_TYPES) for cell in column.cells)


def _name(members: Sequence[InputColumn], columns: Sequence[InputColumn]) -> str:
    if [member.key for member in members] == list(range(len(columns))):
        return "annotations"
    names = [member.name for member in members]
    return ", ".join(names if len(names) <= 4 else [names[0], "...", names[-1]])
