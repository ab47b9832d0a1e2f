"""Any X as numbers, for our own small models: blanks, categories, dates and raw text too."""

from dataclasses import dataclass, field
from itertools import compress
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from uvdro._inputs.columns import InputColumn, split_columns
from uvdro._inputs.groups import spell
from uvdro._inputs.matrices import side_by_side
from uvdro._inputs.words import MIN_SHARED_ROWS, word_presence
from uvdro._utils.labels import factorize
from uvdro._utils.messages import InputError, arg
from uvdro._utils.typing import FloatArray, IndexArray, Matrix

_MAX_DENSE_TERMS = 100
_MIN_COVERAGE = 0.5  # strings are categories if common values cover this share of the rows


@dataclass(frozen=True)
class Coding:
    """How one column, or one block of numbers, becomes numbers. JSON can hold every field."""

    kind: str  # "numbers", "categories" or "words"
    names: list[str]  # of the columns that it gives
    terms: list[str] = field(default_factory=list)  # the categories or the words
    fills: list[float] = field(default_factory=list)  # for blank numbers
    flagged: list[int] = field(default_factory=list)  # numbers whose blanks get a column too


@dataclass(frozen=True)
class NumericView:
    """It keeps only means, and terms that several rows share, so a model may store it."""

    codings: list[Coding]
    picked: list[tuple[int, str]] | None = None  # the place and name of each column, if not all

    @classmethod
    def learn(cls, X: Any, places: list[int] | None = None) -> Self:
        if places is None or sparse.issparse(X):
            return cls([_learn(column) for column in _columns(X)])
        columns = _columns(X, is_block=False)
        return cls([_learn(columns[j]) for j in places], [(j, columns[j].name) for j in places])

    @property
    def names(self) -> list[str]:
        return [name for coding in self.codings for name in coding.names]

    def __call__(self, X: Any) -> Matrix:
        """Finite numbers pass unchanged. An unknown category or word counts as none."""
        columns = _columns(X, is_block=len(self.codings) == 1 and self.picked is None)
        if self.picked is not None:
            named = {column.name: column for column in columns}
            columns = [named.get(name) or columns[j] for j, name in self.picked]
        if len(self.codings) == 1 < len(columns) and self.codings[0].kind == "numbers":
            columns = [InputColumn(None, np.column_stack([_numbers(c) for c in columns]))]
        if len(columns) != len(self.codings):
            raise InputError(f"{arg.X} has other columns than the training rows had.")
        return side_by_side(list(map(_encode, self.codings, columns)))


def as_numbers(X: Any) -> Matrix:
    return NumericView.learn(X)(X)


def _columns(X: Any, *, is_block: bool = True) -> list[InputColumn]:
    if sparse.issparse(X):  # one format is a mapping too
        X = sparse.csr_array(X)
    elif isinstance(X, np.ndarray) and X.ndim > 2:
        X = X.reshape(len(X), -1)
    return split_columns(X, keep_matrix=is_block)


def _learn(column: InputColumn) -> Coding:
    name = column.named("x")
    if sparse.issparse(column.cells):
        return Coding("numbers", [f"{name}{j}" for j in range(column.cells.shape[1])])
    may_be_numbers = not column.is_category or column.cells.dtype == bool
    if may_be_numbers and (numbers := column.numbers()) is not None:
        return _learn_numbers(name, numbers, is_block=column.is_matrix)
    texts, codes = _texts(column)
    counts, kind, link = np.bincount(codes), "categories", "="
    filled = counts[[text != "" for text in texts]]
    covered = filled[filled >= MIN_SHARED_ROWS].sum()
    if not column.is_category and covered < _MIN_COVERAGE * filled.sum():
        texts, presence = word_presence([[text] for text in texts])
        counts, kind, link = presence.sum(axis=0), "words", " has "
    terms = list(compress(texts, counts >= MIN_SHARED_ROWS))
    return Coding(kind, [f"{name}{link}{term or '(blank)'}" for term in terms], terms)


def _learn_numbers(name: str, numbers: FloatArray, *, is_block: bool) -> Coding:
    is_known = np.isfinite(numbers)
    counts = is_known.sum(axis=0)
    totals = np.sum(numbers, axis=0, where=is_known)
    means = np.where(counts >= MIN_SHARED_ROWS, totals / np.maximum(counts, 1), 0)
    names = [f"{name}{j}" for j in range(numbers.shape[1])] if is_block else [name]
    flagged = np.flatnonzero(counts < len(numbers)).tolist()
    names += [f"{names[j]} is blank" for j in flagged]
    return Coding("numbers", names, fills=means.tolist(), flagged=flagged)


def _encode(coding: Coding, column: InputColumn) -> Matrix:
    if sparse.issparse(column.cells):
        matrix = sparse.csr_array(column.cells, dtype=np.float64, copy=True)
        matrix.data[~np.isfinite(matrix.data)] = 0
        return matrix
    if coding.kind == "numbers":
        numbers = _numbers(column)
        is_blank = ~np.isfinite(numbers)
        filled = np.where(is_blank, coding.fills or 0, numbers) if is_blank.any() else numbers
        return np.hstack([filled, is_blank[:, coding.flagged]]) if coding.flagged else filled
    texts, codes = _texts(column)
    found, presence = texts, sparse.eye_array(len(texts), format="csr")
    if coding.kind == "words":
        found, presence = word_presence([[text] for text in texts])
    place = {term: k for k, term in enumerate(coding.terms)}
    pairs = np.array([(j, place[t]) for j, t in enumerate(found) if t in place], int).reshape(-1, 2)
    matrix = presence @ sparse.csr_array((np.ones(len(pairs)), pairs.T), (len(found), len(place)))
    matrix = (normalize(matrix) if matrix.nnz else matrix)[codes]
    return matrix if len(place) > _MAX_DENSE_TERMS else matrix.toarray()


def _numbers(column: InputColumn) -> FloatArray:
    if (numbers := column.numbers()) is None:
        raise InputError(
            f"The column {column.key!r} of {arg.X} held numbers in training, but it has text."
        )
    return numbers


def _texts(column: InputColumn) -> tuple[list[str], IndexArray]:
    codes, levels = column.levels()
    texts, places = factorize(["" if level is None else spell(level) for level in levels])
    return texts, places[codes]
