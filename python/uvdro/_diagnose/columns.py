"""Reading any table, one column at a time, as the variables that the search can use."""

import calendar
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain, pairwise
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from uvdro._diagnose.variables import MIN_ROWS, BinnedColumn, from_levels, from_numbers, from_terms
from uvdro._inputs import is_pandas
from uvdro._inputs.columns import NUMBER_TYPES, SEQUENCE_TYPES, split_columns
from uvdro._inputs.groups import spell
from uvdro._inputs.words import fold_case, split_words
from uvdro._utils.labels import is_null, positions
from uvdro._utils.messages import Argument, InputError
from uvdro._utils.typing import FloatArray, IndexArray

_MAX_TERMS = 20_000  # of a column: the most common
_SKETCH_WIDTH = 12
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|index|key)$)|[a-z]I[dD]$|^Unnamed: 0$")
# Grammar alone names no group. scikit-learn's list also has some words that do mean something.
_FILLERS = ENGLISH_STOP_WORDS - {
    *("no", "not", "never", "without", "alone", "empty", "full", "serious", "thick", "thin"),
    *("back", "front", "side", "top", "bottom", "fire", "bill", "call", "interest", "system"),
}


@dataclass
class Columns:
    """The variables of one or more tables with the same rows."""

    n_rows: int = 0  # or else those of the first column
    variables: list[BinnedColumn] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)  # why, for each column
    # Random sums of columns, which are equal where rows are: a few of X, and one of all searched.
    sketch: list[FloatArray] = field(default_factory=list)
    fingerprint: FloatArray | float = 0.0

    def read(self, table: Any, argument: str) -> None:
        rng = np.random.default_rng(len(self.variables))
        for j, (name, values, levels) in enumerate(_split(table, argument)):
            self.n_rows = self.n_rows or values.shape[0]
            if values.shape[0] != self.n_rows:
                raise InputError(
                    "{name} has {m:,} rows, but {arg.y} has {n:,}. Give one entry for each row.",
                    name=Argument(argument),
                    m=values.shape[0],
                    n=self.n_rows,
                )
            if levels is None and _is_id(name, values):
                self.left_out[name] = "looks like an id"
                continue
            found = [v for v in _variables(name, values, levels) if _divides(v)]
            self.variables += [replace(v, is_feature=argument == "X") for v in found]
            if not found:
                is_constant = levels is None or len(levels) <= 2
                no_value = f"has no value or word that picks out {MIN_ROWS} rows"
                self.left_out[name] = "is constant, or nearly" if is_constant else no_value
                continue
            hashes = _hash(values, rng)
            self.fingerprint = self.fingerprint + hashes
            if argument == "X" and len(self.sketch) < _SKETCH_WIDTH:
                self.sketch.append(hashes)
            elif argument == "X":
                self.sketch[j % _SKETCH_WIDTH] += hashes


def _hash(values: Any, rng: np.random.Generator) -> FloatArray:
    """Whole numbers below 2**40, so that thousands of them add up exactly."""
    if sparse.issparse(values):
        values = values @ rng.random(values.shape[1])
    bits = np.asarray(values, dtype=np.float64).view(np.uint64)
    mixed = (bits ^ (bits >> np.uint64(32))) * (rng.integers(2**63, dtype=np.uint64) | np.uint64(1))
    return np.asarray(mixed >> np.uint64(24), dtype=np.float64)


def _split(table: Any, argument: str) -> Iterator[tuple[str, Any, list[Any] | None]]:
    """Each column's name, and its numbers, its dates, or its codes and what they stand for."""
    frame = table if is_pandas(table) else nw.from_native(table, eager_only=True, pass_through=True)
    parts: Any = [(None, table)]
    if isinstance(table, Mapping) or (is_pandas(table) and table.ndim == 2):
        parts = table.items()
    elif isinstance(frame, nw.DataFrame):
        parts = ((column.name, column.to_native()) for column in frame.iter_columns())
    stem = "x" if argument == "X" else "note"
    for key, part in parts:
        if key is not None and is_pandas(part) and part.dtype.kind == "O":
            with suppress(TypeError):  # lists of notes
                codes, found = part.factorize()  # ten times faster than a dict
                is_category = part.dtype.name == "category"
                yield _typed(_name(key, stem), codes + 1, [None, *found], is_category=is_category)
                continue
        is_whole = key is not None or (argument != "X" and isinstance(part, list | tuple))
        for column in split_columns({key: part} if is_whole else part, keep_matrix=False):
            name, cells = _name(column.key, stem), column.cells
            if sparse.issparse(cells):
                yield name, cells, None
            elif isinstance(cells, np.ndarray) and cells.ndim == 2 and cells.dtype.kind in "biuf":
                yield from ((f"{name}[{k}]", cells[:, k], None) for k in range(cells.shape[1]))
            elif not isinstance(cells, np.ndarray):
                continue  # distances
            elif cells.dtype.kind == "m":
                yield f"{name} (days)", cells / np.timedelta64(1, "D"), None
            elif column.masked is not None and cells.dtype.kind in "iuf":
                yield name, np.where(column.masked, np.nan, cells), None
            elif cells.dtype.kind in "iufM" and not column.is_category:
                yield name, np.ascontiguousarray(cells), None
            else:
                items = list(map(_hashable, cells.tolist()))
                levels = list(dict.fromkeys(items))
                yield _typed(name, positions(items, levels), levels, is_category=column.is_category)


def _name(key: Any, stem: str) -> str:
    return stem if key is None else f"{stem}{key}" if isinstance(key, int) else str(key)


def _hashable(cell: Any) -> Any:
    """Several notes on one row are read as one."""
    if isinstance(cell, (*SEQUENCE_TYPES, set, dict)):
        return "; ".join(str(note) for note in cell if not is_null(note))
    return cell


def _typed(
    name: str, codes: IndexArray, levels: list[Any], *, is_category: bool
) -> tuple[str, Any, list[Any] | None]:
    """Objects may turn out to be numbers or dates."""
    levels = [None if is_null(level) else level for level in levels]
    known = [level for level in levels if level is not None]
    if is_category or any(isinstance(level, str | bool | np.bool_) for level in known):
        return name, codes, levels
    if all(isinstance(level, NUMBER_TYPES) for level in known):
        return name, np.array(levels, dtype=np.float64)[codes], None
    if all(hasattr(level, "toordinal") for level in known):  # by the clock of its own time zone
        stamps = [level and level.isoformat()[:19] for level in levels]
        return name, np.array(stamps, dtype="M8[s]")[codes], None
    return name, codes, levels


def _is_id(name: str, values: Any) -> bool:
    """Whole numbers that never repeat, and are named so or count the rows."""
    if values.ndim > 1 or values.dtype.kind == "M" or len(np.unique(values[:200])) < 200:
        return False
    if not np.array_equal(values, np.round(values)) or len(np.unique(values)) < len(values):
        return False
    return bool(_ID_NAME.search(name)) or float(values.max()) - float(values.min()) < len(values)


def _divides(variable: BinnedColumn) -> bool:
    if variable.is_sparse or not len(variable.runs):
        return bool(len(variable.runs))
    return bool(len(variable.codes) - np.bincount(variable.codes).max() >= MIN_ROWS)


def _variables(name: str, values: Any, levels: list[Any] | None) -> Iterator[BinnedColumn]:
    if levels is not None:
        texts = ["" if level is None else spell(level).strip() for level in levels]
        shown = (
            _quoted(t) if isinstance(v, str) else t for v, t in zip(levels, texts, strict=True)
        )
        phrases = [f"{name} = {s}" if text else None for s, text in zip(shown, texts, strict=True)]
        yield from_levels(name, values, phrases)
        yield _words(name, values, texts)
    elif sparse.issparse(values):
        presence = values != 0
        kept = _most_common(presence.sum(axis=0), values.shape[0])
        yield from_terms(name, presence[:, kept], [f"{name}{k} != 0" for k in kept])
    elif values.dtype.kind == "M":
        yield from _dates(name, values)
    elif not np.isnan(numbers := values.astype(np.float64)).all():
        digits = 7 if values.dtype == np.float32 else 15
        yield from_numbers(name, numbers, lambda number: f"{number + 0:.{digits}g}")


def _quoted(text: str) -> str:
    return '"' + " ".join(text[:60].split()) + "..." * (len(text) > 60) + '"'


def _most_common(counts: NDArray[Any], n_rows: int) -> IndexArray:
    usable = np.flatnonzero((counts >= MIN_ROWS) & (counts <= n_rows - MIN_ROWS))
    return np.sort(usable[np.argsort(-counts[usable], kind="stable")[:_MAX_TERMS]])


def _words(name: str, codes: IndexArray, texts: list[str]) -> BinnedColumn:
    """The words and two-word phrases that several different texts share."""
    found = list(map(_terms, texts))
    uses = Counter(chain.from_iterable(found))
    shared = [term for term, n_texts in uses.items() if n_texts > 1 and term not in _FILLERS]
    shared.sort(key=lambda term: (" " in term, term))  # a word wins a tie with its phrase
    place = {term: k for k, term in enumerate(shared)}
    own = [[place[term] for term in terms if term in place] for terms in found]
    columns, starts = (
        np.fromiter(chain.from_iterable(own), np.int32),
        np.cumsum([0, *map(len, own)]),
    )
    presence = sparse.csr_array(
        (np.ones(len(columns), dtype=bool), columns, starts), shape=(len(texts), len(shared))
    )
    kept = _most_common(np.bincount(codes, minlength=len(texts)) @ presence, len(codes))
    return from_terms(name, presence[:, kept][codes], [f'{name} has "{shared[k]}"' for k in kept])


def _terms(text: str) -> set[str]:
    if text.isalnum() and text.isascii():
        return {text.lower()}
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
        return str(np.datetime64(int(np.ceil(ticks)), unit)).replace("T", " ")

    yield from_numbers(name, np.floor(seconds / length), write)
    if has_hours and days > 3:
        yield from_numbers(f"hour of {name}", seconds % 86_400 // 3_600, spell)
    if days > 21:
        weekdays = np.where(is_blank, 7, (seconds // 86_400 + 3) % 7).astype(np.int64)
        yield from_levels(name, weekdays, [*(f"{name} is a {d}" for d in calendar.day_name), None])
    if days > 500:
        months = np.where(is_blank, 12, dates.astype("M8[M]").view(np.int64) % 12)
        phrases = [f"{name} is in {month}" for month in calendar.month_name[1:]]
        yield from_levels(name, months, [*phrases, None])
