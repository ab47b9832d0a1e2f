"""Any X as numbers, for our own small models: blanks, categories, dates and raw text too."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.preprocessing import normalize

from uvdro._inputs.columns import InputColumn, split_columns
from uvdro._inputs.groups import spell
from uvdro._inputs.matrices import side_by_side
from uvdro._inputs.words import MIN_SHARED_ROWS, word_presence
from uvdro._utils.labels import factorize, is_null
from uvdro._utils.messages import InputError
from uvdro._utils.typing import FloatArray, Matrix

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
            raise InputError("{arg.X} has other columns than the training rows had.")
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
    name = (
        "x" if column.key is None else f"x{column.key}" if type(column.key) is int else column.name
    )
    if sparse.issparse(column.cells):
        return Coding("numbers", [f"{name}{j}" for j in range(column.cells.shape[1])])
    if not column.is_category or column.cells.dtype == bool:
        with suppress(InputError):
            return _learn_numbers(name, _numbers(column), is_block=column.is_matrix)
    texts, codes = factorize(_texts(column.cells))
    is_common = np.bincount(codes) >= MIN_SHARED_ROWS
    kind, terms = "categories", [text for text, c in zip(texts, is_common, strict=True) if c]
    is_blank = np.array([not text for text in texts])[codes]
    if not column.is_category and np.sum(is_common[codes] & ~is_blank) < _MIN_COVERAGE * np.sum(
        ~is_blank
    ):
        words, presence = word_presence([[text] for text in texts])
        kind, terms = (
            "words",
            [words[k] for k in np.flatnonzero(presence.sum(axis=0) >= MIN_SHARED_ROWS)],
        )
    link = "=" if kind == "categories" else " has "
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
    texts, codes = factorize(_texts(column.cells))
    found, presence = texts, sparse.eye_array(len(texts), format="csr")
    if coding.kind == "words":
        found, presence = word_presence([[text] for text in texts])
    place = {term: k for k, term in enumerate(coding.terms)}
    pairs = np.array([(j, place[t]) for j, t in enumerate(found) if t in place], int).reshape(-1, 2)
    matrix = presence @ sparse.csr_array((np.ones(len(pairs)), pairs.T), (len(found), len(place)))
    matrix = (normalize(matrix) if matrix.nnz else matrix)[codes]
    return matrix if len(place) > _MAX_DENSE_TERMS else matrix.toarray()


def _numbers(column: InputColumn) -> FloatArray:
    """A column for each number, with NaN for a blank. A date counts days."""
    cells = column.cells
    if cells.dtype.kind in "mM":
        cells = (cells - np.zeros(1, cells.dtype)) / np.timedelta64(1, "D")
    try:
        if cells.dtype.kind not in "biuf":
            if any(isinstance(cell, str | bytes) for cell in cells.flat):
                raise TypeError("it has text")
            numbers = [np.nan if is_null(cell) else _number(cell) for cell in cells.flat]
            cells = np.reshape(numbers, cells.shape)
    except (TypeError, ValueError) as error:
        raise InputError(
            "The column {name!r} of {arg.X} held numbers in training, but {cause}.",
            name=column.key,
            cause=str(error),
        ) from None
    return np.asarray(cells, dtype=np.float64).reshape(len(cells), -1)


def _number(cell: Any) -> float:
    if hasattr(cell, "toordinal"):  # a date, perhaps with a time zone
        return float(np.datetime64(cell.isoformat()[:19], "s").astype(float) / 86_400)
    return float(cell)


def _texts(cells: NDArray[Any]) -> list[str]:
    return ["" if is_null(cell) else spell(cell) for cell in cells.tolist()]
