"""Reading any table, one column at a time, as the bins that the search can use."""

import calendar
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from uvdro._annotations import EncodedAnnotations
from uvdro._diagnose.bins import MIN_ROWS, BinnedColumn, from_levels, from_numbers, from_terms
from uvdro._inputs import is_pandas
from uvdro._inputs.columns import BOOL_TYPES, InputColumn, as_quantities, split_columns
from uvdro._inputs.groups import spell
from uvdro._inputs.ids import id_sign
from uvdro._inputs.words import fold_case, split_words
from uvdro._utils.labels import positions
from uvdro._utils.typing import IndexArray
from uvdro._utils.validation import check_length

_MAX_TERMS = 20_000  # of a column: the most common
# Grammar alone names no group. scikit-learn's list also has some words that do mean something.
_FILLERS = ENGLISH_STOP_WORDS - {
    *("no", "not", "never", "without", "alone", "empty", "full", "serious", "thick", "thin"),
    *("back", "front", "side", "top", "bottom", "fire", "bill", "call", "interest", "system"),
}


class Columns:
    """The features and the annotations, in bins."""

    def __init__(self, X: Any, annotations: Any, n_rows: int = 0) -> None:
        self.n_rows, self.binned = n_rows, list[BinnedColumn]()
        self.left_out: dict[str, str] = {}  # why, for each column
        self.hashes: dict[str, Any] = {}  # of each row's features, and of all that it has
        for table, argument in ((X, "X"), (annotations, "annotations")):
            stem = "x" if argument == "X" else "note"
            for column in () if table is None else _split(table, stem):
                self._add(*column, argument)

    def _add(self, name: str, values: Any, levels: list[Any] | None, argument: str) -> None:
        self.n_rows = self.n_rows or values.shape[0]
        check_length(values.shape[0], argument, self.n_rows)
        if levels is None and _is_id(name, values):
            self.left_out[name] = "looks like an id"
        elif found := [column for column in _bin(name, values, levels) if _divides(column)]:
            self.binned += [replace(column, is_feature=argument == "X") for column in found]
            if sparse.issparse(values):
                values = values @ np.sqrt(np.arange(values.shape[1]) + np.pi)
            bits = np.asarray(values, dtype=np.float64).view(np.uint64)
            earlier = self.hashes.get(argument, self.hashes.get("X", np.uint64(0)))
            self.hashes[argument] = earlier * np.uint64(0x9E3779B97F4A7C15) + (bits ^ (bits >> 32))
        elif levels is None or len(levels) <= 2:
            self.left_out[name] = "is constant, or nearly"
        else:
            self.left_out[name] = f"has no value or word that picks out {MIN_ROWS} rows"


def _split(table: Any, stem: str) -> Iterator[tuple[str, Any, list[Any] | None]]:
    """Each column's name, and its numbers, its dates, or its codes and what they stand for."""
    if isinstance(table, EncodedAnnotations):
        cells = {v.name: v.values for v in table.variables if v.values is not None}
        table = {k: v[:, 0] if v.shape[1:] == (1,) else v for k, v in cells.items()}
    elif sparse.issparse(table):  # a column that is often filled may be a measurement
        table = sparse.csc_array(table)
        for j in np.flatnonzero(np.diff(table.indptr) > table.shape[0] / 4):
            yield f"{stem}{j}", table[:, [j]].toarray()[:, 0], None
    elif isinstance(table, np.ndarray) and table.ndim > 2:
        table = table.reshape(len(table), -1)
    is_notes = stem == "note" and isinstance(table, list | tuple)
    for key, part in table.items() if is_pandas(table) and table.ndim == 2 else [(None, table)]:
        if key is not None and part.dtype.kind == "O":
            with suppress(TypeError):  # lists of notes
                codes, found = part.factorize()  # ten times faster than a dict
                name = InputColumn(key, codes).named(stem)
                yield _typed(name, codes + 1, [None, *found], part.dtype == "category")
                continue
        is_whole = key is not None or is_notes
        for column in split_columns({key: part} if is_whole else part, keep_matrix=False):
            name, cells = column.named(stem), column.cells
            if sparse.issparse(cells):
                yield name, cells, None
            elif not isinstance(cells, np.ndarray):
                continue  # distances
            elif cells.ndim == 2 and cells.dtype.kind in "biuf":
                yield from ((f"{name}[{k}]", cells[:, k], None) for k in range(cells.shape[1]))
            elif cells.dtype.kind == "m":
                yield f"{name} (days)", cells / np.timedelta64(1, "D"), None
            elif column.masked is not None and cells.dtype.kind in "iuf":
                yield name, np.where(column.masked, np.nan, cells), None
            elif cells.dtype.kind in "iufM" and not column.is_category:
                yield name, np.ascontiguousarray(cells), None
            else:
                yield _typed(name, *column.levels(), column.is_category)


def _typed(name: str, codes: IndexArray, levels: list[Any], is_category: bool) -> Any:
    """Objects may turn out to be numbers or dates."""
    levels = [None if level == "" else level for level in levels]
    is_category |= not BOOL_TYPES.isdisjoint(map(type, levels))
    values = None if is_category else as_quantities(levels)
    return (name, codes, levels) if values is None else (name, values[codes], None)


def _is_id(name: str, values: Any) -> bool:
    """An id that repeats, such as a site's, may well name a group."""
    if values.ndim > 1 or values.dtype.kind == "M" or len(set(values[:200])) < len(values[:200]):
        return False
    return id_sign(name, values) in ("name", "count") and len(np.unique(values)) == len(values)


def _divides(column: BinnedColumn) -> bool:
    if not column.runs or not column.is_ordered:
        return bool(column.runs)
    return bool(len(column.codes) - np.bincount(column.codes).max() >= MIN_ROWS)


def _bin(name: str, values: Any, levels: list[Any] | None) -> Iterator[BinnedColumn]:
    if levels is not None:
        texts = ["" if level is None else spell(level).strip() for level in levels]
        shown = (
            _quoted(t) if isinstance(v, str) else t for v, t in zip(levels, texts, strict=True)
        )
        yield from_levels(name, values, [s and f"{name} = {s}" for s in shown])
        yield from _words(name, values, texts)
    elif sparse.issparse(values):
        kept = _most_common((values != 0).sum(axis=0), values.shape[0])
        yield from_terms(name, values[:, kept] != 0, [f"{name}{k} != 0" for k in kept])
    elif values.dtype.kind == "M":
        yield from _dates(name, values)
    elif not np.isnan(numbers := np.asarray(values, dtype=np.float64)).all():
        digits = 7 if values.dtype == np.float32 else 15
        yield from_numbers(name, numbers, lambda number: f"{number + 0:.{digits}g}")


def _quoted(text: str) -> str:
    return text and '"' + " ".join(text[:60].split()) + "..." * (len(text) > 60) + '"'


def _most_common(counts: NDArray[Any], n_rows: int) -> IndexArray:
    usable = np.flatnonzero((counts >= MIN_ROWS) & (counts <= n_rows - MIN_ROWS))
    return np.sort(usable[np.argsort(-counts[usable], kind="stable")[:_MAX_TERMS]])


def _words(name: str, codes: IndexArray, texts: list[str]) -> Iterator[BinnedColumn]:
    """The words and two-word phrases that several different texts share."""
    found = list(map(_terms, texts))
    uses = Counter(chain.from_iterable(found))
    shared = {term for term, n_texts in uses.items() if n_texts > 1} - _FILLERS
    terms = sorted(shared, key=lambda term: (" " in term, term))  # a word wins a tie
    found = [own & shared for own in found]
    places, starts = positions(chain.from_iterable(found), terms), np.cumsum([0, *map(len, found)])
    presence = sparse.csr_array((places >= 0, places, starts), (len(texts), len(terms)))
    if len(kept := _most_common(np.bincount(codes, minlength=len(texts)) @ presence, len(codes))):
        yield from_terms(name, presence[:, kept][codes], [f'{name} has "{terms[k]}"' for k in kept])


def _terms(text: str) -> set[str]:
    words, folded = split_words(text), fold_case(text)
    phrases = (f"{a} {b}" for a, b in pairwise(words) if a not in _FILLERS or b not in _FILLERS)
    return {*words, *(phrase for phrase in phrases if phrase in folded)}


def _dates(name: str, dates: NDArray[np.datetime64]) -> Iterator[BinnedColumn]:
    """Ranges, and the cycles that the dates go round several times."""
    seconds = (dates.astype("M8[s]") - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    if (is_blank := np.isnan(seconds)).all():
        return
    days = (np.nanmax(seconds) - np.nanmin(seconds)) / 86_400
    has_hours = bool(np.nansum(seconds % 86_400))
    unit, length = ("s", 1) if has_hours and days < 100 else ("D", 86_400)

    def write(ticks: float) -> str:
        return str(np.int64(np.ceil(ticks)).astype(f"M8[{unit}]")).replace("T", " ")

    yield from_numbers(name, np.floor(seconds / length), write)
    if has_hours and days > 3:
        yield from_numbers(f"hour of {name}", seconds % 86_400 // 3_600, spell)
    if days > 21:
        weekdays = np.where(is_blank, 7, (seconds // 86_400 + 3) % 7).astype(np.int64)
        yield from_levels(name, weekdays, [*(f"{name} is a {d}" for d in calendar.day_name), ""])
    if days > 500:
        months = np.where(is_blank, 0, dates.astype("M8[M]").view(np.int64) % 12 + 1)
        yield from_levels(name, months, [m and f"{name} is in {m}" for m in calendar.month_name])
