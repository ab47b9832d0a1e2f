"""Distances as a weighted sum of terms, computed one cache-sized tile at a time."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from uvdro._solver.backend.fallback.dense import PANEL, DensePoints
from uvdro._solver.backend.fallback.runtime import kernel, read_only, spans
from uvdro._solver.backend.fallback.sparse import SparsePoints
from uvdro._solver.backend.structures import Term
from uvdro._utils.typing import FloatArray, IndexArray

_TILE_ROWS = 64  # divides PANEL
_TILE_COLUMNS = 8 * PANEL
_WORK_PER_CALL = 2**26  # in differences of two numbers: well under a tenth of a second


class _Items(Protocol):
    """One kind of term. Tiles and pairs agree exactly, so a scan may use either."""

    work: int  # for one distance, in differences of two numbers

    def pack(self, items: IndexArray) -> Any:
        """Prepare the items as the columns of tiles."""

    def add_tile(
        self, rows: IndexArray, packed: Any, first: int, weight: float, tile: FloatArray
    ) -> None:
        """tile[r, c] += weight * the distance from rows[r] to packed column first + c."""

    def pairs(self, a: IndexArray, b: IndexArray) -> FloatArray: ...


class _Lookup:
    work = 1

    def __init__(self, table: FloatArray) -> None:
        self._table = read_only(table)

    def pack(self, items: IndexArray) -> Any:
        return items.view(np.uint64)  # spares Numba's test for a negative index

    def add_tile(
        self, rows: IndexArray, packed: Any, first: int, weight: float, tile: FloatArray
    ) -> None:
        _add_table_tile(self._table, rows, packed[first:], weight, tile)

    def pairs(self, a: IndexArray, b: IndexArray) -> FloatArray:
        return self._table[a, b]


@kernel()
def _add_table_tile(
    table: FloatArray, rows: IndexArray, columns: IndexArray, weight: float, tile: FloatArray
) -> None:
    for r in range(len(rows)):
        row = table[rows[r]]
        for c in range(tile.shape[1]):
            tile[r, c] += weight * row[columns[c]]


class _Labels:
    work = 1

    def __init__(self, radii: FloatArray) -> None:
        self._radii = read_only(radii)

    def pack(self, items: IndexArray) -> Any:
        return items, self._radii[items]

    def add_tile(
        self, rows: IndexArray, packed: Any, first: int, weight: float, tile: FloatArray
    ) -> None:
        labels, radii = packed
        _add_label_tile(self._radii, rows, labels[first:], radii[first:], weight, tile)

    def pairs(self, a: IndexArray, b: IndexArray) -> FloatArray:
        return np.where(a == b, 0.0, self._radii[a] + self._radii[b])


@kernel()
def _add_label_tile(
    radii: FloatArray,
    rows: IndexArray,
    columns: IndexArray,
    column_radii: FloatArray,
    weight: float,
    tile: FloatArray,
) -> None:
    for r in range(len(rows)):
        label, radius = rows[r], radii[rows[r]]
        for c in range(tile.shape[1]):
            apart = weight * (radius + column_radii[c])
            tile[r, c] += 0.0 if label == columns[c] else apart


class _BoundTerm(NamedTuple):
    items: _Items
    item_of_row: IndexArray
    weight: float


def checked_indices(indices: ArrayLike, size: int) -> IndexArray:
    """Kernels do not check bounds."""
    array = read_only(indices, np.int64)
    if array.size and not 0 <= array.min() <= array.max() < size:
        raise ValueError("an index is out of range")
    return array


def _bind(term: Term) -> _BoundTerm:
    items: _Items
    if term.metric == "labels":
        items = _Labels(term.items)
    elif term.metric == "table":
        items = _Lookup(term.items)
    elif isinstance(term.items, np.ndarray):
        items = DensePoints(term.items, term.metric)
    else:
        items = SparsePoints(term.items, term.metric)
    item_of_row = checked_indices(term.item_of_row, term.items.shape[0])
    return _BoundTerm(items, item_of_row, float(term.weight))


class Distances:
    """A scan is fastest with the term that excludes most pairs first."""

    def __init__(self, n_rows: int, terms: Sequence[Term]) -> None:
        self.size, self.terms = int(n_rows), [_bind(term) for term in terms]
        self.pairs_per_call = 1 + _WORK_PER_CALL // sum((t.items.work for t in self.terms), 1)

    def add_pairs(
        self, rows: IndexArray, columns: IndexArray, out: FloatArray, first_term: int = 0
    ) -> None:
        """out[k] += the distance from rows[k] to columns[k], less any terms before the first."""
        for span in spans(0, len(out), self.pairs_per_call):
            for items, item_of_row, weight in self.terms[first_term:]:
                a, b = item_of_row[rows[span]], item_of_row[columns[span]]
                with np.errstate(over="ignore", under="ignore"):  # as quiet as the kernels
                    out[span] += weight * items.pairs(a, b)


class Tiles:
    """The distances from some rows to some columns, in the given orders. Threads may share it."""

    def __init__(self, distances: Distances, rows: IndexArray, columns: IndexArray) -> None:
        self._n_rows, self._n_columns = len(rows), len(columns)
        self._terms = [
            (items, item_of_row[rows], items.pack(item_of_row[columns]), weight)
            for items, item_of_row, weight in distances.terms
        ]
        self._height = _TILE_ROWS
        while self._height > 1 and self._height * _TILE_COLUMNS > 8 * distances.pairs_per_call:
            self._height //= 2

    def row_spans(self) -> list[slice]:
        """No span crosses a multiple of PANEL."""
        return spans(0, self._n_rows, self._height)

    def column_spans(self, start: int = 0) -> list[slice]:
        """`start` must be a multiple of PANEL."""
        return spans(start, self._n_columns, _TILE_COLUMNS)

    def scratch(self) -> FloatArray:
        """Room for any one tile."""
        return np.empty(min(self._height, self._n_rows) * min(_TILE_COLUMNS, self._n_columns))

    @staticmethod
    def zeros(rows: slice, columns: slice, scratch: FloatArray) -> FloatArray:
        height, width = rows.stop - rows.start, columns.stop - columns.start
        tile = scratch[: height * width].reshape(height, width)
        tile.fill(0)
        return tile

    def add_term(self, term: int, rows: slice, columns: slice, tile: FloatArray) -> None:
        items, row_items, packed, weight = self._terms[term]
        items.add_tile(row_items[rows], packed, columns.start, weight, tile)

    def compute(self, rows: slice, columns: slice, scratch: FloatArray) -> FloatArray:
        tile = self.zeros(rows, columns, scratch)
        for term in range(len(self._terms)):
            self.add_term(term, rows, columns, tile)
        return tile
