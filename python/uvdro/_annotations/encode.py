"""Reading annotations as variables, in a fit or ahead of many."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike

from uvdro._annotations.combined import training_distances
from uvdro._annotations.embedders import check_embedder
from uvdro._annotations.kinds import asked_metrics, resolve_metrics
from uvdro._annotations.labels import OrderTest, categorical_variable, find_labels, may_hold_codes
from uvdro._annotations.notes import text_variable
from uvdro._annotations.numbers import numeric_variable, precomputed_variable
from uvdro._annotations.variable import Variable, unannotated
from uvdro._inputs import align
from uvdro._inputs.columns import SEQUENCE_TYPES, InputColumn, split_columns
from uvdro._inputs.frames import first_index
from uvdro._migrations import Upgraded
from uvdro._solver.distances import RowDistances
from uvdro._utils.messages import InputError, InputWarning, arg, warn
from uvdro._utils.typing import FloatArray
from uvdro._utils.validation import check_choice, check_length, check_sample_weight, row_shares

METRICS = ("auto", "categorical", "cosine", "euclidean", "text", "precomputed")
TEXT_COLUMNS = ("replicates", "separate")
REPLICATE_DISTANCES = ("mean_embedding", "mean_distance")
ENCODING_DEFAULTS = {  # the estimators' parameters that say how annotations are read
    "annotation_metric": "auto",
    "embedder": None,
    "text_columns": "replicates",
    "replicate_distance": "mean_embedding",
}
_NUMERIC = ("euclidean", "cosine")

Metric = str | Mapping[Any, str]


class EncodedAnnotations(Upgraded):
    """Annotations that are read and embedded once, for use in many fits.

    Pass one as `annotations=` wherever raw annotations go. Cross-validation slices it by row,
    and the workers of a parallel search receive the vectors, so none of them loads the embedder.

    Parameters
    ----------
    annotations : array-like, DataFrame, mapping of columns or RowDistances
        For each row a note, a list of replicate notes, a label, a number or a vector.
    annotation_metric, embedder, text_columns, replicate_distance
        As for `UVDRORegressor`.
    sample_weight : array-like of shape (n_rows,), optional
        The weights that the fits will use. Rows of weight 0 then teach the embedder nothing, and
        `distances` normalises under them.

    Attributes
    ----------
    variables : tuple
        One entry a variable, with its `name`, `kind`, `distances`, `missing` and `values`.

    Examples
    --------
    >>> notes = EncodedAnnotations(["upside down", "Upside down", None])
    >>> notes.n_unannotated
    1
    >>> notes[:2].distances(normalize=False).toarray()
    array([[0., 0.],
           [0., 0.]])
    """

    def __init__(
        self,
        annotations: Any,
        *,
        annotation_metric: Metric = "auto",
        embedder: Any = None,
        text_columns: str = "replicates",
        replicate_distance: str = "mean_embedding",
        sample_weight: ArrayLike | None = None,
    ) -> None:
        if annotations is None:
            raise InputError("annotations is None. Give one entry for each row.")
        weights = align(sample_weight, "sample_weight", first_index(annotations))
        self.variables = tuple(
            encode_annotations(
                annotations,
                metric=annotation_metric,
                embedder=embedder,
                text_columns=text_columns,
                replicate_distance=replicate_distance,
                weights=weights,
            )
        )
        self._weights = None if weights is None else check_sample_weight(weights, len(self))

    @classmethod
    def _from_variables(
        cls, variables: Iterable[Variable], weights: FloatArray | None = None
    ) -> Self:
        self = cls.__new__(cls)
        self.variables, self._weights = tuple(variables), weights
        return self

    @property
    def shape(self) -> tuple[int]:
        """The number of rows, as scikit-learn looks for it."""
        return (len(self),)

    @property
    def n_unannotated(self) -> int:
        """The number of rows that have no annotation in any variable."""
        return int(unannotated(self.variables, len(self)).sum())

    def distances(self, *, normalize: bool = True) -> RowDistances:
        """Return the sum of the variables' distances, for `robust_risk` or a PyTorch loss.

        Parameters
        ----------
        normalize : bool, default=True
            Divide each variable's distances by their weighted mean first, as the estimators do.
        """
        shares = row_shares(self._weights, len(self))
        return training_distances(self.variables, shares, normalize=normalize).total

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("EncodedAnnotations is not an array; its distances() method gives those")

    def __len__(self) -> int:
        return len(self.variables[0].missing)

    def __getitem__(self, rows: Any) -> Self:
        """Select rows by a slice, a mask or an array of positions."""
        selected = np.atleast_1d(np.arange(len(self))[rows])
        weights = None if self._weights is None else self._weights[selected]
        return self._from_variables((v.take(selected) for v in self.variables), weights)

    def __repr__(self) -> str:
        kinds = ", ".join(f"{variable.name} ({variable.kind})" for variable in self.variables)
        return f"<EncodedAnnotations of {len(self)} rows: {kinds}>"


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
    lack_order: OrderTest = lambda _: False,
) -> list[Variable]:
    """Turn annotations into variables, in the order of their first columns; None gives none.

    `EncodedAnnotations` documents the arguments. `n_rows` is the number of rows to insist on.
    Whatever is learnt from the column as a whole is learnt under the rows' `weights`.

    With `infer_labels`, for a caller that wants groups and not distances, "auto" reads labels
    wherever it can, and NaN marks a row as unannotated in any column of numbers. Without
    `embed_notes`, text variables have their notes but no distances. `lack_order` says whether
    whole numbers that could be either are codes and not a quantity, given each row's rank or -1.
    """
    for choice in metric.values() if isinstance(metric, Mapping) else [metric]:
        check_choice(choice, "annotation_metric", METRICS)
    check_choice(text_columns, "text_columns", TEXT_COLUMNS)
    check_choice(replicate_distance, "replicate_distance", REPLICATE_DISTANCES)
    check_embedder(embedder)
    if annotations is None:
        return []
    if isinstance(annotations, EncodedAnnotations):
        _check_rows("annotations", len(annotations), n_rows)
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
    labels = find_labels(
        guessed, lack_order, replicates=text_columns == "replicates", eagerly=infer_labels
    )
    metrics = {labels.get(c, c): "categorical" if c in labels else metrics[c] for c in columns}
    groups = _group(metrics, text_columns)
    if embedder is not None and all(kind != "text" for kind, _ in groups):
        warn(f"{arg.embedder} is ignored, because no annotation is read as text.", InputWarning)

    blank = np.full(columns[0].cells.shape[0], infer_labels)
    masses, variables = check_sample_weight(weights, len(blank)), {}
    # Numbers come last: whether NaN is allowed depends on what the other columns leave blank.
    for k in sorted(range(len(groups)), key=lambda k: groups[k][0] in _NUMERIC):
        kind, members = groups[k]
        name = _name(members, columns)
        if kind in _NUMERIC:
            variables[k] = numeric_variable(members, name, kind, blank, masses)
            continue
        if kind == "text":
            rule = replicate_distance if embed_notes else None
            variables[k] = text_variable(members, name, embedder, rule, masses)
        else:
            read = categorical_variable if kind == "categorical" else precomputed_variable
            variables[k] = read(members[0])
        blank |= variables[k].missing
    return [variables[k] for k in range(len(groups))]


def _check_rows(label: str, found: int, n_rows: int | None, hint: str = "") -> None:
    hint = f"Use None for a row that has no annotation.{hint}"
    check_length(found, label, found if n_rows is None else n_rows, hint)
    if found == 0:
        raise InputError(f"{label} has no rows. Give one entry for each row.")


def _read_columns(annotations: Any, n_rows: int | None, metric: Metric) -> list[InputColumn]:
    if metric == "precomputed" and hasattr(annotations, "columns"):
        annotations = np.asarray(annotations)
    by_column = isinstance(metric, Mapping) or metric == "categorical"
    by_column |= metric == "auto" and may_hold_codes(annotations)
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
            joins = metric in _NUMERIC and not column.is_matrix
        groups.setdefault(metric if joins else k, (metric, []))[1].append(column)
    return list(groups.values())


def _holds_lists(column: InputColumn) -> bool:
    return column.is_matrix or any(isinstance(cell, SEQUENCE_TYPES) for cell in column.cells)


def _name(members: Sequence[InputColumn], columns: Sequence[InputColumn]) -> str:
    if [member.key for member in members] == list(range(len(columns))):
        return "annotations"
    names = [member.name for member in members]
    return ", ".join(names if len(names) <= 4 else [names[0], "...", names[-1]])
