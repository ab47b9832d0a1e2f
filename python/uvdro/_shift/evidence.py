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
from uvdro._inputs import Groups
from uvdro._inputs.matrices import column_scales, components, divide_columns, side_by_side, to_dense
from uvdro._inputs.words import weighted_words, word_presence
from uvdro._utils.labels import factorize
from uvdro._utils.messages import InputError, InputWarning, arg, count, warn
from uvdro._utils.typing import BoolArray, FloatArray, Matrix

DEFAULT_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
MIN_LABELS = 20

_KINDS = {"categorical": "labels", "text": "notes", "precomputed": "distances"}
_FEW_NUMBERS = 4  # columns; more are an embedding
_N_LANDMARKS = 64


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Evidence:
    """Nothing here is learned from the rows, so a fold may take its part. `fit` accepts one."""

    groups: Groups  # by the labels, if there are any
    words: Matrix  # whether each row's notes use each word of `vocabulary`
    vocabulary: list[str]
    embeddings: Matrix  # of the notes; without an embedder it has no columns
    vectors: Matrix  # the annotations that are many numbers
    quantities: FloatArray  # those that are a few numbers
    is_described: BoolArray  # by anything but a label
    shifts: tuple[str, ...]
    similarities: FloatArray  # of each row's notes to each shift; NaN without notes
    source: tuple[Any]  # the annotations of all rows, as they were given
    variables: list[Variable]  # and as they were read

    @property
    def shape(self) -> tuple[int]:
        return (len(self.groups.codes),)

    @property
    def readings(self) -> tuple[str, ...]:
        return tuple(map(_describe, self.variables))

    @property
    def is_matched(self) -> BoolArray:
        """Whether each row has a note to match with the shifts."""
        return np.asarray(np.isfinite(self.similarities).any(axis=1))

    def __getitem__(self, rows: Any) -> Self:
        parts = {field.name: getattr(self, field.name) for field in fields(self)}
        parts = {name: part[rows] for name, part in parts.items() if hasattr(part, "ndim")}
        return replace(self, groups=self.groups.take(rows), **parts)

    def components(self, width: int, rng: np.random.Generator) -> FloatArray:
        """All but the labels as a few columns of about unit size, or 0 where there is none."""
        rows = np.flatnonzero(self.is_described)
        notes = self.embeddings if self.embeddings.shape[1] else weighted_words(self.words)
        parts = [notes, self.vectors, self.quantities, np.nan_to_num(self.similarities)]
        blocks = [components(part, width, rng, rows) for part in parts if part.shape[1]]
        joined = np.hstack([np.empty((*self.shape, 0)), *blocks])
        return np.where(self.is_described[:, None], joined, 0)


def check_labels(evidence: Evidence) -> None:
    if not (groups := evidence.groups).labels:
        return
    known, readings = groups.codes[groups.is_known], " ".join(evidence.readings)
    if len(known) < min(MIN_LABELS, len(groups.codes)):
        raise InputError(
            f"{readings} Only {count(len(known), 'row has', 'rows have')} a label, too few to "
            f"infer those of the others. Label at least {MIN_LABELS}, and about 200 for most of "
            "the gain; uvdro.sheets.choose_rows says which."
        )
    if known.min() == known.max():
        raise InputError(
            f"{readings} Every label is {groups.labels[known[0]]!r}, and one label value "
            "makes no groups. A blank means unknown: label some rows of the other kind too, or "
            "leave the column out."
        )


def read_shifts(shift: Any) -> tuple[str, ...]:
    shifts = () if shift is None else (shift,) if isinstance(shift, str) else shift
    is_list = isinstance(shifts, list | tuple | np.ndarray) and (shift is None or len(shifts) > 0)
    if not is_list or not all(isinstance(text, str) and text.strip() for text in shifts):
        raise InputError(
            f"{arg.shift} must be a few words, such as 'elderly patient', or a list of such "
            f"phrases; got {shift!r}."
        )
    if len(set(shifts)) < len(shifts):
        raise InputError(f"{arg.shift} repeats a phrase. Give each one once.")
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
    given = [variable for variable in variables if not variable.missing.all()]
    texts = [variable.values for variable in given if variable.kind == "text"]
    if shifts and not texts:
        found = " ".join(map(_describe, variables)) or "No annotations were given."
        raise InputError(
            f"{arg.shift} is matched with each row's notes, but there are none. {found} Give a "
            f"column of text in {arg.annotations}, or drop {arg.shift}."
        )
    if embedder is not None and not texts:
        warn(f"{arg.embedder} is ignored, because no annotation is read as text.", InputWarning)

    notes: list[Notes] = [sum(row, ()) for row in zip(*texts, strict=True)]
    empty = np.empty((n_rows, 0))
    vocabulary, words = word_presence(notes) if texts else ([], sparse.csr_array(empty))
    embeddings, similarities = empty, empty
    if texts and (shifts or embedder is not None):
        embeddings, similarities = _embed(notes, shifts, embedder)

    labelled = [variable for variable in given if variable.kind == "categorical"]
    described = [variable for variable in given if variable.kind != "categorical"]
    numbers = [_points(variable) for variable in described if variable.kind != "text"]
    few = [part for part in numbers if _is_few_numbers(part)]
    many = [part for part in numbers if not _is_few_numbers(part)]
    return Evidence(
        groups=_joint_labels(labelled, n_rows),
        words=words,
        vocabulary=vocabulary,
        embeddings=embeddings,
        vectors=side_by_side(many or [empty]),
        quantities=np.hstack([empty, *few]),
        is_described=np.any([np.zeros(n_rows, bool), *(~v.missing for v in described)], axis=0),
        shifts=shifts,
        similarities=similarities,
        source=(annotations,),
        variables=variables,
    )


def _has_phrases(variable: Variable) -> bool:
    labels = variable.values if variable.kind == "categorical" else ()
    return any(isinstance(label, str) and " " in label for label in labels)


def _describe(variable: Variable) -> str:
    n_rows, n_missing = len(variable.missing), int(variable.missing.sum())
    extent = f"{n_rows - n_missing:,} of {n_rows:,} rows" if n_missing else "every row"
    return f"Read {variable.name!r} as {_KINDS.get(variable.kind, 'numbers')}, on {extent}."


def _joint_labels(variables: Sequence[Variable], n_rows: int) -> Groups:
    """Several columns of labels give their intersections, on the rows that have them all."""
    codes = np.full(n_rows, -1)
    if not variables:
        return Groups((), codes)
    rows = np.flatnonzero(~np.any([variable.missing for variable in variables], axis=0))
    if not rows.size:
        raise InputError(
            "No row has a label in all of the columns "
            f"{[variable.name for variable in variables]}, so they cannot be crossed. Pass one "
            "column of labels, or fill them in on the same rows."
        )
    groups = Groups.read(np.transpose([v.values[rows].astype(object) for v in variables]))
    codes[rows] = groups.codes
    return Groups(tuple(groups.names), codes)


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
            f"The embedder knows no word of the shift {shifts[int(is_empty[asked].argmax())]!r}. "
            "Use words that the notes use, or a sentence embedder."
        )
    similarities = np.where(is_empty[:, None], np.nan, means @ to_dense(means[asked]).T)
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
