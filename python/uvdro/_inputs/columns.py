"""Splits lists, arrays, mappings and data frames into columns."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from uvdro._inputs.frames import is_pandas
from uvdro._solver.distances import RowDistances
from uvdro._utils.labels import keep_nulls, object_array
from uvdro._utils.messages import InputError
from uvdro._utils.typing import BoolArray

BOOL_TYPES = {bool, np.bool_}
NUMBER_TYPES = (Real, Decimal, np.bool_)
SEQUENCE_TYPES = (list, tuple, np.ndarray)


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

    @property
    def label(self) -> str:
        """How a message refers to this column."""
        return "annotations" if self.key is None else f"annotations column {self.key!r}"

    @property
    def is_matrix(self) -> bool:
        return len(self.cells.shape) == 2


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
