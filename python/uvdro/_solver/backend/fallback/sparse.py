"""Distances between sparse points: the sum of two norms, less what their overlap takes off."""

import math
from typing import NamedTuple

import numpy as np

from uvdro._solver.backend.fallback.dense import CANCELLATION_GUARD
from uvdro._solver.backend.fallback.runtime import kernel, read_only
from uvdro._utils.typing import FloatArray, IndexArray, Matrix


class _SparseRows(NamedTuple):
    starts: IndexArray
    features: IndexArray  # increasing within a row
    values: FloatArray
    norms: FloatArray  # distances from the origin, before any square root
    manhattan: bool
    take_root: bool


class SparsePoints:
    def __init__(self, points: Matrix, metric: str) -> None:
        if not points.has_canonical_format:
            raise ValueError("sparse rows must be sorted")
        used, features = np.unique(points.indices, return_inverse=True)
        values, lengths = read_only(points.data), np.diff(points.indptr)
        penalties = np.abs(values) if metric == "manhattan" else values * values
        norms = np.bincount(np.repeat(np.arange(len(lengths)), lengths), penalties, len(lengths))
        self._width = len(used)
        self._rows = _SparseRows(
            read_only(points.indptr, np.int64),
            read_only(features, np.int64),
            values,
            read_only(norms),
            metric == "manhattan",
            metric == "euclidean",
        )
        self.work = 1 + 8 * len(values) // len(lengths)

    def pack(self, items: IndexArray) -> IndexArray:
        return items

    def add_tile(
        self, rows: IndexArray, packed: IndexArray, first: int, weight: float, tile: FloatArray
    ) -> None:
        slot_of_feature = np.zeros(self._width, np.int64)
        n_slots = _number_features(self._rows, rows, slot_of_feature)
        block, overlaps = np.zeros((n_slots + 1, len(rows))), np.empty(len(rows))
        _add_tile(self._rows, rows, packed[first:], slot_of_feature, block, overlaps, weight, tile)

    def pairs(self, a: IndexArray, b: IndexArray) -> FloatArray:
        out = np.empty(len(a))
        _pairs(self._rows, a, b, out)
        return out


@kernel()
def _overlap(x: float, y: float, manhattan: bool) -> float:
    return (abs(x) + abs(y)) - abs(x - y) if manhattan else x * (2 * y)


@kernel()
def _merge(points: _SparseRows, a: int, b: int) -> tuple[float, float]:
    """The overlap of two points, and the sum of the penalties on their differences."""
    p, q, overlap, direct = points.starts[a], points.starts[b], 0.0, 0.0
    while p < points.starts[a + 1] or q < points.starts[b + 1]:
        next_a = points.features[p] if p < points.starts[a + 1] else len(points.features)
        next_b = points.features[q] if q < points.starts[b + 1] else len(points.features)
        x = points.values[p] if next_a <= next_b else 0.0
        y = points.values[q] if next_b <= next_a else 0.0
        p += next_a <= next_b
        q += next_b <= next_a
        overlap += _overlap(x, y, points.manhattan)
        direct += abs(x - y) if points.manhattan else (x - y) * (x - y)
    return overlap, direct


@kernel()
def _pairs(points: _SparseRows, a: IndexArray, b: IndexArray, out: FloatArray) -> None:
    """Uses the overlap wherever a tile would, so that the two agree to the last bit."""
    for k in range(len(out)):
        apart = points.norms[a[k]] + points.norms[b[k]]
        overlap, direct = _merge(points, a[k], b[k])
        total = direct if apart - overlap < CANCELLATION_GUARD * apart else apart - overlap
        out[k] = math.sqrt(total) if points.take_root else total


@kernel()
def _number_features(points: _SparseRows, rows: IndexArray, slot_of_feature: IndexArray) -> int:
    """Give the features that the rows use the slots 1, 2, ..., and count them."""
    n_slots = 0
    for row in rows:
        for p in range(points.starts[row], points.starts[row + 1]):
            if slot_of_feature[points.features[p]] == 0:
                n_slots += 1
                slot_of_feature[points.features[p]] = n_slots
    return n_slots


@kernel()
def _add_tile(
    points: _SparseRows,
    rows: IndexArray,
    columns: IndexArray,
    slot_of_feature: IndexArray,
    block: FloatArray,
    overlaps: FloatArray,
    weight: float,
    tile: FloatArray,
) -> None:
    """Spreads the rows out as block[slot, row], so that they fill the vector lanes."""
    for r in range(len(rows)):
        for p in range(points.starts[rows[r]], points.starts[rows[r] + 1]):
            block[slot_of_feature[points.features[p]], r] = points.values[p]
    for c in range(tile.shape[1]):
        column = columns[c]
        for r in range(len(rows)):
            overlaps[r] = 0.0
        for p in range(points.starts[column], points.starts[column + 1]):
            slot, value = slot_of_feature[points.features[p]], points.values[p]
            if slot > 0:
                for r in range(len(rows)):
                    overlaps[r] += _overlap(block[slot, r], value, points.manhattan)
        for r in range(len(rows)):
            apart = points.norms[rows[r]] + points.norms[column]
            total = apart - overlaps[r]
            if total < CANCELLATION_GUARD * apart:
                total = _merge(points, rows[r], column)[1]
            tile[r, c] += weight * (math.sqrt(total) if points.take_root else total)
