"""Splits lists, arrays, mappings and data frames into columns."""

import re
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from uvdro._inputs.frames import is_pandas, keep_nulls
from uvdro._solver.distances import RowDistances
from uvdro._utils.labels import is_null, object_array, positions
from uvdro._utils.messages import InputError
from uvdro._utils.typing import BoolArray, FloatArray, IndexArray

BOOL_TYPES = {bool, np.bool_}
NUMBER_TYPES = (Real, Decimal, np.bool_)
SEQUENCE_TYPES = (list, tuple, np.ndarray)
_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d)?|$)")  # by the clock of its own zone


@dataclass(frozen=True, slots=True, eq=False)
class InputColumn:
    """A cell for each row: a scalar, a list of notes or a vector."""

    key: Hashable  # None for input that is one unnamed column
    cells: Any  # a 1-d or 2-d array, a sparse array or RowDistances
    is_category: bool = False  # its dtype says so
    masked: BoolArray | None = None  # rows that the container itself marks as missing

    @property
    def name(self) -> str:
        return "annotations" if self.key is None else str(self.key)

    def named(self, stem: str) -> str:
        """Its own name, or else one such as "x3"."""
        key = "" if self.key is None else self.key
        return f"{stem}{key}" if key == "" or isinstance(key, int) else str(key)

    @property
    def label(self) -> str:
        """How a message refers to this column."""
        return "annotations" if self.key is None else f"annotations column {self.key!r}"

    @property
    def is_matrix(self) -> bool:
        return len(self.cells.shape) == 2

    def levels(self) -> tuple[IndexArray, list[Any]]:
        """A code for each row, and the values that they stand for, with None for a blank."""
        cells = self.cells.tolist()
        if not all(issubclass(kind, Hashable) for kind in set(map(type, cells))):
            cells = list(map(_level, cells))
        distinct = list(dict.fromkeys(cells))  # few, as a rule, so each is read once
        levels = list(dict.fromkeys(read := list(map(_level, distinct))))
        return positions(read, levels)[positions(cells, distinct)], levels

    def numbers(self) -> FloatArray | None:
        """With NaN for a blank, or None if it holds anything else, text too. A date counts days."""
        cells = self.cells
        if cells.dtype.kind not in "biufmM":
            if any(isinstance(cell, str | bytes) for cell in cells.flat):
                return None
            codes, levels = InputColumn(self.key, cells.ravel()).levels()
            if (values := as_quantities(levels)) is None:
                return None
            cells = values[codes]
        if cells.dtype.kind in "mM":
            cells = (cells - np.zeros(1, cells.dtype)) / np.timedelta64(1, "D")
        numbers = np.asarray(cells, dtype=np.float64).reshape(len(self.cells), -1)
        return numbers if self.masked is None else np.where(self.masked[:, None], np.nan, numbers)


def as_quantities(levels: Sequence[Any]) -> NDArray[Any] | None:
    """As numbers or as dates, with NaN or NaT for None, if all are the one or the other."""
    if all(level is None or isinstance(level, NUMBER_TYPES) for level in levels):
        return np.array(levels, dtype=np.float64)
    if all(level is None or _DATE.match(str(level)) for level in levels):
        with suppress(ValueError):
            return np.array([(m := _DATE.match(str(v))) and m[0] for v in levels], dtype="M8[s]")
    return None


def _level(cell: Any) -> Any:
    """Several notes on one row are read as one."""
    if isinstance(cell, (*SEQUENCE_TYPES, set, dict)):
        return "; ".join(str(note) for note in cell if not is_null(note))
    return None if is_null(cell) else cell


def split_columns(table: Any, *, keep_matrix: bool) -> list[InputColumn]:
    """Return the columns of `table`; `keep_matrix` leaves a matrix of numbers whole."""
    if isinstance(table, Mapping) or (is_pandas(table) and table.ndim == 2):
        return [_column(key, cells) for key, cells in table.items()]  # names may repeat
    frame = nw.from_native(table, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        return [_column(column.name, column.to_native()) for column in frame.iter_columns()]
    if isinstance(table, np.ndarray) and table.dtype.names:
        return [_column(key, table[key]) for key in table.dtype.names]

    name = getattr(table, "name", None)
    whole = _column(name if isinstance(name, str) and name else None, table)
    cells = whole.cells
    if not isinstance(cells, np.ndarray) or cells.ndim == 1:
        return [whole]
    is_column_of_lists = getattr(table, "ndim", 2) == 1
    if is_column_of_lists or (keep_matrix and cells.dtype.kind in "iuf"):
        return [whole]
    source = table if np.ma.isMaskedArray(table) else cells
    return [_column(j, source[:, j]) for j in range(cells.shape[1])]


def _column(key: Hashable, data: Any) -> InputColumn:
    if isinstance(data, RowDistances):
        return InputColumn(key, data)
    if sparse.issparse(data):
        return InputColumn(key, sparse.csr_array(data.reshape(data.shape[0], -1)))

    dtype = str(getattr(data, "dtype", getattr(data, "type", ""))).lower()
    is_category = dtype.startswith(("categor", "enum", "dictionary", "bool"))
    masked = None
    if np.ma.isMaskedArray(data):
        mask = np.ma.getmaskarray(data)
        masked = np.asarray(mask.any(axis=tuple(range(1, mask.ndim))))
    elif hasattr(data, "isna") and not isinstance(data.dtype, np.dtype):  # a nullable dtype
        masked = np.asarray(data.isna())
        if masked.any() or is_category:
            data = data.astype(object)  # or integers would turn into floats

    data = keep_nulls(data)
    cells = _from_list(data) if isinstance(data, list | tuple) else np.asarray(data)
    if cells.ndim == 1 and cells.dtype == object and not is_category:
        cells = _from_list(cells.tolist())
    column = InputColumn(key, cells, is_category, masked)
    if cells.ndim not in (1, 2):
        found = f"has shape {cells.shape}" if cells.ndim else f"is a {type(data).__name__}"
        raise InputError(
            f"{column.label} {found}, but must hold one entry for each row: a note, a list of "
            "notes, a label, a number or a vector. Pass a list, a 1-d or 2-d array, or a table."
        )
    return column


def _from_list(items: Sequence[Any]) -> NDArray[Any]:
    """Convert as NumPy would, except that numbers never become strings, nor booleans numbers."""
    types = set(map(type, items))
    numbers = all(issubclass(kind, NUMBER_TYPES) for kind in types)
    if types <= BOOL_TYPES or (numbers and not types & BOOL_TYPES):
        return np.asarray(items)
    if np.ndarray in types and any(getattr(item, "ndim", 1) == 0 for item in items):
        return _from_list([np.asarray(item).tolist() for item in items])
    rectangular = all(issubclass(kind, SEQUENCE_TYPES) for kind in types) and (
        len(set(map(len, items))) == 1 and len(items[0]) > 0
    )
    if not rectangular:
        return object_array(items)
    if all(isinstance(item, np.ndarray) and item.dtype.kind in "biuf" for item in items):
        return np.asarray(items)
    return _from_list([cell for item in items for cell in item]).reshape(len(items), -1)
