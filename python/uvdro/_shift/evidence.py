"""What the annotations say of each row, read once for any number of fits."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from itertools import chain
from typing import Any, Self

import numpy as np
from scipy import sparse

from uvdro._annotations import Variable, encode_annotations
from uvdro._annotations.embedders import check_embedder
from uvdro._annotations.notes import Notes, mean_embeddings
from uvdro._inputs.groups import spell
from uvdro._inputs.matrices import column_scales, divide_columns
from uvdro._inputs.words import word_presence
from uvdro._utils.labels import factorize, read_groups
from uvdro._utils.messages import InputError, InputWarning, warn
from uvdro._utils.typing import BoolArray, FloatArray, IndexArray, Matrix

DEFAULT_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"

_KINDS = {"categorical": "labels", "text": "notes", "precomputed": "distances"}
_FEW_NUMBERS = 4  # columns; more are an embedding
_N_LANDMARKS = 64


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Evidence:
    """Nothing here is learned from the rows, so a fold may take its part. `fit` accepts one."""

    labels: IndexArray  # places in `label_names`, or -1
    label_names: list[str]
    words: Matrix  # whether each row's notes use each word of `vocabulary`
    vocabulary: list[str]
    embeddings: Matrix  # of the notes; without an embedder it has no columns
    vectors: Matrix  # the annotations that are many numbers
    quantities: FloatArray  # those that are a few numbers
    is_described: BoolArray  # by anything but a label
    shifts: tuple[str, ...]
    similarities: FloatArray  # of each row's notes to each shift; NaN without notes
    readings: tuple[str, ...]  # how each column was read
    source: tuple[Any]  # the annotations of all rows, as they were given

    @property
    def shape(self) -> tuple[int]:
        return (len(self.labels),)

    def __getitem__(self, rows: Any) -> Self:
        by_row = [
            field.name for field in fields(self) if hasattr(getattr(self, field.name), "shape")
        ]
        return replace(self, **{name: getattr(self, name)[rows] for name in by_row})


def read_shifts(shift: Any) -> tuple[str, ...]:
    shifts = () if shift is None else (shift,) if isinstance(shift, str) else shift
    is_list = isinstance(shifts, list | tuple | np.ndarray) and (shift is None or len(shifts) > 0)
    if not is_list or not all(isinstance(text, str) and text.strip() for text in shifts):
        raise InputError(
            "{arg.shift} must be a few words, such as 'elderly patient', or a list of such "
            "phrases; got {value!r}.",
            value=shift,
        )
    if len(set(shifts)) < len(shifts):
        raise InputError("{arg.shift} repeats a phrase. Give each one once.")
    return tuple(map(str, shifts))


def read_evidence(
    annotations: Any,
    n_rows: int,
    *,
    shift: Any = None,
    embedder: Any = None,
    annotation_metric: Any = "auto",
) -> Evidence:
    """Read annotations of any kind, and embed the notes if there is a shift or an embedder."""
    if isinstance(annotations, Evidence):
        return annotations
    shifts = read_shifts(shift)
    check_embedder(embedder)
    read = partial(encode_annotations, n_rows=n_rows, embed_notes=False)
    variables = read(annotations, metric=annotation_metric, infer_labels=True)
    if shifts and all(variable.kind != "text" for variable in variables):
        variables = [  # notes from a short list are still notes
            read({v.name: v.values}, metric="text")[0] if _has_phrases(v) else v for v in variables
        ]
    readings = tuple(map(_describe, variables))
    variables = [variable for variable in variables if not variable.missing.all()]
    texts = [variable.values for variable in variables if variable.kind == "text"]
    if shifts and not texts:
        raise InputError(
            "{arg.shift} is matched with each row's notes, but there are none. {found} Give a "
            "column of text in {arg.annotations}, or drop {arg.shift}.",
            found=" ".join(readings) or "No annotations were given.",
        )
    if embedder is not None and not texts:
        warn(InputWarning("{arg.embedder} is ignored, because no annotation is read as text."))

    notes: list[Notes] = [sum(row, ()) for row in zip(*texts, strict=True)]
    empty = np.empty((n_rows, 0))
    vocabulary, words = word_presence(notes) if texts else ([], sparse.csr_array(empty))
    embeddings, similarities = empty, empty
    if texts and (shifts or embedder is not None):
        embeddings, similarities = _embed(notes, shifts, embedder)

    labelled = [variable for variable in variables if variable.kind == "categorical"]
    described = [variable for variable in variables if variable.kind != "categorical"]
    numbers = [_points(variable) for variable in described if variable.kind != "text"]
    few = [part for part in numbers if _is_few_numbers(part)]
    names, labels = _joint_labels(labelled, n_rows)
    return Evidence(
        labels=labels,
        label_names=names,
        words=words,
        vocabulary=vocabulary,
        embeddings=embeddings,
        vectors=_side_by_side([part for part in numbers if not _is_few_numbers(part)] or [empty]),
        quantities=np.hstack([empty, *few]),
        is_described=np.any([np.zeros(n_rows, bool), *(~v.missing for v in described)], axis=0),
        shifts=shifts,
        similarities=similarities,
        readings=readings,
        source=(annotations,),
    )


def _has_phrases(variable: Variable) -> bool:
    labels = variable.values if variable.kind == "categorical" else ()
    return any(isinstance(label, str) and " " in label for label in labels)


def _describe(variable: Variable) -> str:
    n_rows, n_missing = len(variable.missing), int(variable.missing.sum())
    extent = f"{n_rows - n_missing:,} of {n_rows:,} rows" if n_missing else "every row"
    return f"Read {variable.name!r} as {_KINDS.get(variable.kind, 'numbers')}, on {extent}."


def _joint_labels(variables: Sequence[Variable], n_rows: int) -> tuple[list[str], IndexArray]:
    """Several columns of labels give their intersections, on the rows that have them all."""
    codes = np.full(n_rows, -1)
    if not variables:
        return [], codes
    rows = np.flatnonzero(~np.any([variable.missing for variable in variables], axis=0))
    if not rows.size:
        raise InputError(
            "No row has a label in all of the columns {names}, so they cannot be crossed. Pass "
            "one column of labels, or fill them in on the same rows.",
            names=[variable.name for variable in variables],
        )
    columns = [variable.values[rows] for variable in variables]
    joint = columns[0] if len(columns) == 1 else np.array([c.astype(object) for c in columns]).T
    _, codes[rows] = read_groups(joint)
    examples = np.unique(codes[rows], return_index=True)[1]
    return [" & ".join(spell(column[row]) for column in columns) for row in examples], codes


def _embed(
    notes: Sequence[Notes], shifts: Sequence[str], embedder: Any
) -> tuple[Matrix, FloatArray]:
    """Each row's mean embedding, and its similarity to each shift."""
    distinct, place = factorize(notes)
    means, is_empty = mean_embeddings(
        [*distinct, *((shift,) for shift in shifts)],
        DEFAULT_EMBEDDER if embedder is None else embedder,
        sorted(set(chain.from_iterable(distinct))),
    )
    asked = slice(len(distinct), None)
    if is_empty[asked].any():
        raise InputError(
            "The embedder knows no word of the shift {shift!r}. Use words that the notes use, or "
            "a sentence embedder.",
            shift=shifts[int(is_empty[asked].argmax())],
        )
    directions = means[asked].toarray() if sparse.issparse(means) else means[asked]
    similarities = np.where(is_empty[:, None], np.nan, means @ directions.T)
    return means[place], similarities[place]


def _points(variable: Variable) -> Matrix:
    """A row of numbers for each row, with zeros where the variable is missing."""
    if variable.kind == "precomputed":
        rows = np.arange(len(variable.missing))
        return variable.distances.pairs(rows[:, None], rows[:: -(-len(rows) // _N_LANDMARKS)])
    points, known = variable.values, ~variable.missing
    if sparse.issparse(points):
        return sparse.csr_array(points)
    if not known.all():
        points = np.where(known[:, None], points, points[known].mean(axis=0))
    if _is_few_numbers(points):  # they may be in any units
        return divide_columns(points, column_scales(points, known.astype(np.float64)))
    return points


def _is_few_numbers(points: Matrix) -> bool:
    return not sparse.issparse(points) and points.shape[1] <= _FEW_NUMBERS


def _side_by_side(parts: Sequence[Matrix]) -> Matrix:
    if len(parts) == 1:
        return parts[0]
    if any(map(sparse.issparse, parts)):
        return sparse.hstack([sparse.csr_array(part) for part in parts], format="csr")
    return np.hstack(parts)
