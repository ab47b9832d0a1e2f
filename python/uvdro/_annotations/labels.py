"""Categorical annotations: distance 0 within a category and 1 between categories."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from itertools import chain
from numbers import Integral
from typing import Any

import numpy as np

from uvdro._annotations.notes import Notes, column_notes
from uvdro._annotations.variable import Variable
from uvdro._inputs.columns import NUMBER_TYPES, InputColumn
from uvdro._inputs.words import MIN_SHARED_ROWS, fold_case
from uvdro._solver.distances import RowDistances
from uvdro._utils.labels import is_null, label_codes, majority, object_array
from uvdro._utils.messages import InputError
from uvdro._utils.typing import IndexArray

OrderTest = Callable[[IndexArray], bool]

_MAX_LABELS = 10
_MAX_SHORT_LABELS, _MAX_MEAN_WORDS = 30, 2  # names of places, say, but not templated sentences
_MAX_SPELLINGS = 10 * _MAX_SHORT_LABELS
_MIN_ROWS = 20  # fewer cannot show that their values repeat
_ROWS_A_CODE = 10
_MAX_LONE_SHARE = 0.25  # of values that occur once: the chance that the next one would be new
_MAX_CODE_COLUMNS = 8  # more columns of numbers are one vector, such as a bag of words
_CODE = re.compile(r"[A-Za-z_-]*\d[\w-]*", re.ASCII)  # such as 0101 or S-17
_REPLICATE_NAME = re.compile(r"(note[_ ]?)?\d+")  # an array's columns, or a sheet's


def categorical_variable(column: InputColumn) -> Variable:
    """Read a column as labels; the rows without one form a category of their own.

    Lists of any length are replicate answers, and give their majority.
    """
    labels = column.cells
    try:
        if column.is_matrix:
            labels = object_array([tuple(row) for row in labels.tolist()])
        elif labels.dtype == object and {list, np.ndarray} & set(map(type, labels)):
            labels = object_array([majority(_answers(cell)) for cell in labels])
        codes, missing = label_codes(labels)
    except (TypeError, AttributeError) as error:
        raise InputError(
            f"{column.label} cannot be read as categorical ({error}). Give one label a row, "
            "such as a string, an integer or a tuple."
        ) from error
    if column.masked is not None:
        missing = missing | column.masked
    return Variable(
        name=column.name,
        kind="categorical",
        distances=RowDistances(np.where(missing, -1, codes), metric="categorical"),
        missing=missing,
        values=labels.copy(),
    )


def find_labels(
    metrics: Mapping[InputColumn, str], lack_order: OrderTest, *, replicates: bool, eagerly: bool
) -> dict[InputColumn, InputColumn]:
    """Map each column of text or numbers that holds a few repeated values to those labels.

    Replicate answers to one closed question map to the same column, of each row's majority. Unless
    `eagerly`, a column stays as it is where its own distances serve as well.
    """
    read = {column: _few_notes(column) for column, metric in metrics.items() if metric == "text"}
    texts = {column: notes for column, notes in read.items() if notes is not None}
    numbers = [column for column, metric in metrics.items() if metric == "euclidean"]
    answers = {column: texts[column] for column in texts if _REPLICATE_NAME.fullmatch(column.name)}
    found: dict[InputColumn, InputColumn | None] = {}
    if replicates and len(answers) > 1 and _share_values(answers.values()):
        found = dict.fromkeys(answers, _text_labels(answers))
    found |= {c: _text_labels({c: notes}) for c, notes in texts.items() if c not in found}
    if len(numbers) <= _MAX_CODE_COLUMNS:
        found |= {column: _number_labels(column, lack_order, eagerly) for column in numbers}
    return {
        column: labels
        for column, labels in found.items()
        if labels is not None and (eagerly or column in numbers or _tell_rows_apart(labels))
    }


def may_hold_codes(table: Any) -> bool:
    """Whether this is a narrow array of integers, to be read by column as its DataFrame is."""
    is_table = isinstance(table, np.ndarray) and table.ndim == 2 and table.dtype.kind in "iu"
    return is_table and 1 < table.shape[1] <= _MAX_CODE_COLUMNS < len(table) and np.ptp(table) > 1


def _tell_rows_apart(labels: InputColumn) -> bool:
    counts = Counter(label for label in labels.cells if label is not None)
    return len(counts) > 1 and counts.total() >= _MIN_ROWS


def _few_notes(column: InputColumn) -> list[Notes] | None:
    """Each row's notes, or None as soon as they prove too varied to be labels."""
    rows, written = [], set[str]()
    for row in column_notes(column):
        rows.append(row)
        written.update(row)
        if len(written) > _MAX_SPELLINGS:
            return None
    return rows


def _usual_spellings(strings: Iterable[str]) -> dict[str, str] | None:
    """Map each string to the commonest way to write it, or give None unless they are labels."""
    written = Counter(strings)
    usual: dict[str, str] = {}
    spellings = {
        string: usual.setdefault(_fold(string), string)
        for string in sorted(written, key=lambda string: (-written[string], string))
    }
    counts = Counter(map(spellings.__getitem__, written.elements()))
    is_short = sum(len(label.split()) for label in counts) <= _MAX_MEAN_WORDS * len(counts)
    are_codes = all(map(_CODE.fullmatch, counts))
    limit = len(counts) if are_codes else _MAX_SHORT_LABELS if is_short else _MAX_LABELS
    return spellings if _are_few_and_repeated(list(counts.values()), limit) else None


def _fold(label: str) -> str:
    return " ".join(fold_case(label).split()).rstrip(".")


def _are_few_and_repeated(counts: list[int], limit: int) -> bool:
    return 0 < len(counts) <= limit and counts.count(1) <= _MAX_LONE_SHARE * sum(counts)


def _share_values(columns: Iterable[list[Notes]]) -> bool:
    """Whether the columns could answer one question: each that has values shares one."""
    values = [set(map(_fold, set(chain.from_iterable(notes)))) for notes in columns]
    return all(not own or own & max(values, key=len) for own in values)


def _text_labels(columns: Mapping[InputColumn, list[Notes]]) -> InputColumn | None:
    rows = [sum(row, ()) for row in zip(*columns.values(), strict=True)]
    spellings = _usual_spellings(chain.from_iterable(rows))
    if spellings is None:
        return None
    label_of = {row: majority([spellings[note] for note in row]) for row in set(rows)}
    key = next(iter(columns)).key
    if len(columns) > 1:
        key = None if isinstance(key, int) else ", ".join(column.name for column in columns)
    return InputColumn(key, object_array([label_of[row] for row in rows]))


def _answers(cell: Any) -> list[Any]:
    answers = cell if isinstance(cell, list | np.ndarray) else [cell]
    return [answer for answer in answers if not is_null(answer) and str(answer).strip()]


def _number_labels(column: InputColumn, lack_order: OrderTest, eagerly: bool) -> InputColumn | None:
    """Read repeated whole numbers as codes, unless they look like the steps of a scale."""
    if not isinstance(column.cells, np.ndarray) or column.cells.size != len(column.cells):
        return None
    cells = column.cells.ravel()
    present = (
        ~np.array([is_null(cell) for cell in cells]) if cells.dtype == object else cells == cells
    )
    present &= True if column.masked is None else ~column.masked
    if cells.dtype.kind not in "iu" and not all(map(_is_whole, cells[present].tolist())):
        return None
    values, ranks, counts = np.unique(cells[present], return_inverse=True, return_counts=True)
    if not _are_few_and_repeated(counts.tolist(), len(values)):
        return None
    codes = np.full(len(cells), -1)
    codes[present] = ranks
    if (eagerly and len(values) <= _MAX_LABELS) or _are_codes(values, counts) or lack_order(codes):
        return InputColumn(column.key, object_array([*map(int, values), None])[codes])
    return None


def _is_whole(value: Any) -> bool:
    return isinstance(value, NUMBER_TYPES) and float(value).is_integer()


def _are_codes(values: Any, counts: IndexArray) -> bool:
    """As labels, a quantity's levels lose little if each has many rows. Codes have no order."""
    common = sorted(
        int(v) for v, count in zip(values, counts, strict=True) if count >= MIN_SHARED_ROWS
    )
    if len(common) <= 2 or counts.mean() < _ROWS_A_CODE:
        return False
    n_steps = (common[-1] - common[0]) // math.gcd(*(value - common[0] for value in common))
    if n_steps >= 2 * len(common):  # most steps between the values are unused, as in 101, 102, 905
        return True
    return len(values) <= _MAX_SHORT_LABELS and all(isinstance(v, Integral) for v in values)
