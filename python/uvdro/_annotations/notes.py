"""Free-text annotations: from the notes of each row to the mean of their embeddings."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from uvdro._annotations.embedders import embed
from uvdro._annotations.variable import Variable
from uvdro._inputs.columns import SEQUENCE_TYPES, InputColumn
from uvdro._solver.distances import RowDistances
from uvdro._solver.distances.duplicates import representatives, row_codes
from uvdro._solver.distances.rows import zero_distances
from uvdro._utils.labels import factorize, is_null, object_array, positions
from uvdro._utils.messages import InputError
from uvdro._utils.typing import BoolArray, FloatArray, Matrix

Notes = tuple[str, ...]

_NARROW = 1 / 3  # two notes are typically 0.15 to 0.2 apart under e5, and 0.5 to 0.7 under MiniLM


def read_notes(columns: Sequence[InputColumn]) -> list[Notes]:
    """Gather each row's notes from all the columns, leaving out the null and the blank."""
    return [sum(row, ()) for row in zip(*map(column_notes, columns), strict=True)]


def text_variable(
    columns: Sequence[InputColumn],
    name: str,
    embedder: Any,
    replicate_distance: str | None,
    weights: FloatArray,
) -> Variable:
    """Read the columns as replicate notes, and embed them if there is a `replicate_distance`."""
    notes = read_notes(columns)
    variable = partial(Variable, name=name, kind="text", values=object_array(notes))
    if replicate_distance is None:
        is_blank = np.array([not row for row in notes])
        return variable(distances=zero_distances(len(notes)), missing=is_blank)
    groups, group_of_row = factorize([tuple(sorted(row)) for row in notes])
    corpus = {note for k in np.unique(group_of_row[weights > 0]) for note in groups[k]}
    means, is_empty = mean_embeddings(groups, embedder, sorted(corpus))
    metric = "cosine" if replicate_distance == "mean_embedding" else "mean_cosine"
    if embedder is not None and is_empty.any():
        masses = np.where(is_empty, 0.0, np.bincount(group_of_row, weights))
        means = _place_missing(means, is_empty, masses, keep_lengths=metric == "mean_cosine")
    distances = RowDistances(means, metric=metric)[group_of_row]
    return variable(distances=distances, missing=is_empty[group_of_row])


def _place_missing(
    means: Matrix, is_empty: BoolArray, masses: FloatArray, *, keep_lengths: bool
) -> Matrix:
    """Put the rows without a note as far from the notes as different notes are from each other.

    Their zero vector is at distance 1, which suits most embedders and is then kept. But some, such
    as e5, put all text in a narrow cone, and a missing note would outweigh every other difference.
    """
    points = means if keep_lengths else normalize(means)
    codes = row_codes(points)
    shares = np.bincount(codes, masses) / (masses.sum() or 1)
    if np.count_nonzero(shares) < 2:
        return means
    distinct = points[representatives(codes)]
    centre, own = shares @ distinct, shares**2 @ (distinct * distinct).sum(axis=1)
    similarity = (centre @ centre - own) / (shares @ (1 - shares))  # of two different notes
    if not 1e-6 < 1 - similarity < _NARROW:
        return means
    # Towards the notes' centre by just that much, and for the rest along an axis of its own.
    along = centre * min(similarity / (centre @ centre), 1 / np.linalg.norm(centre))
    missing = np.append(along, np.sqrt(max(0, 1 - along @ along)))
    if sparse.issparse(points):
        points = sparse.hstack([points, sparse.csr_array((len(codes), 1))], format="csr")
        return points + sparse.csr_array(is_empty[:, None]) @ sparse.csr_array(missing[None])
    return np.where(is_empty[:, None], missing, np.pad(points, [(0, 0), (0, 1)]))


def column_notes(column: InputColumn) -> Iterator[Notes]:
    if not isinstance(column.cells, np.ndarray):
        raise InputError(
            f'{column.label} is a matrix of numbers, not text. Use annotation_metric="cosine" '
            "for notes that are embedded already."
        )
    cells = column.cells.tolist()
    if column.masked is not None:
        cells = [None if hide else cell for cell, hide in zip(cells, column.masked, strict=True)]
    for row, cell in enumerate(cells):
        kept = []
        for note in cell if isinstance(cell, SEQUENCE_TYPES) else (cell,):
            if isinstance(note, str):
                if text := note.strip():
                    kept.append(text)
            elif not is_null(note):
                raise InputError(
                    f"{column.label} is read as text, but row {row} holds {note!r}. Make every "
                    'note a string or None, or set annotation_metric to "categorical" for labels '
                    'or "cosine" for notes that are embedded already.'
                )
        yield tuple(kept)


def mean_embeddings(
    groups: Sequence[Notes], embedder: Any, corpus: list[str]
) -> tuple[Matrix, BoolArray]:
    """Average the unit embeddings of each group's notes, skipping those that embed to zero."""
    strings = sorted(set(chain.from_iterable(groups)))
    if not strings:
        return np.zeros((len(groups), 1)), np.ones(len(groups), dtype=bool)
    vectors = embed(strings, embedder, corpus)

    string_of_note = positions(chain.from_iterable(groups), strings)
    group_of_note = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    usable = (abs(vectors).sum(axis=1) > 0)[string_of_note]
    string_of_note, group_of_note = string_of_note[usable], group_of_note[usable]

    counts = np.bincount(group_of_note, minlength=len(groups))
    averaging = sparse.csr_array(
        (1 / counts[group_of_note], (group_of_note, string_of_note)),
        shape=(len(groups), len(strings)),
    )
    return averaging @ vectors, counts == 0
