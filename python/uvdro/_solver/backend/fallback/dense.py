"""Distances between dense points."""

import math

import numpy as np

from uvdro._solver.backend.fallback.runtime import kernel, read_only
from uvdro._utils.typing import FloatArray, IndexArray

PANEL = 128  # columns that are packed together; a tile starts at a multiple of this
# |a|^2 + |b|^2 - 2ab is trusted only where it keeps this share of |a|^2 + |b|^2.
CANCELLATION_GUARD = 1e-3


class DensePoints:
    def __init__(self, points: FloatArray, metric: str) -> None:
        self._points = read_only(points)
        self._metric = metric == "manhattan", metric == "euclidean"
        self.work = max(1, points.shape[1])

    def pack(self, items: IndexArray) -> FloatArray:
        """Lay the points out as [panel, feature, column], so that columns fill the vector lanes."""
        panels = np.zeros((-(-len(items) // PANEL), self._points.shape[1], PANEL))
        for first, panel in zip(range(0, len(items), PANEL), panels, strict=True):
            own = items[first : first + PANEL]
            panel[:, : len(own)] = self._points[own].T
        return panels

    def add_tile(
        self, rows: IndexArray, packed: FloatArray, first: int, weight: float, tile: FloatArray
    ) -> None:
        _add_tile(self._points, rows, packed[first // PANEL :], *self._metric, weight, tile)

    def pairs(self, a: IndexArray, b: IndexArray) -> FloatArray:
        out = np.empty(len(a))
        _pairs(self._points, a, b, *self._metric, out)
        return out


# Tiles and pairs add the same differences in the same order, so they agree to the last bit.


@kernel("contract")
def _add_tile(
    points: FloatArray,
    rows: IndexArray,
    panels: FloatArray,
    manhattan: bool,
    take_root: bool,
    weight: float,
    tile: FloatArray,
) -> None:
    # No views of shared arrays: threads would contend for their reference counts.
    width, n_lanes = panels.shape[1:]
    sums = np.empty(n_lanes)
    fuses_root = take_root and width >= 4
    for p in range((tile.shape[1] + PANEL - 1) // PANEL):
        for r in range(len(rows)):
            i = rows[r]
            for c in range(n_lanes):
                sums[c] = 0.0
            for k in range(width % 4):
                x0 = points[i, k]
                for c in range(n_lanes):
                    d0 = x0 - panels[p, k, c]
                    sums[c] = sums[c] + abs(d0) if manhattan else sums[c] + d0 * d0
            for k in range(width % 4, width, 4):  # four features for each load and store of a sum
                x0, x1, x2, x3 = points[i, k], points[i, k + 1], points[i, k + 2], points[i, k + 3]
                if fuses_root and k + 4 == width:  # the products are free beside the slow roots
                    for c in range(n_lanes):
                        d0, d1 = x0 - panels[p, k, c], x1 - panels[p, k + 1, c]
                        d2, d3 = x2 - panels[p, k + 2, c], x3 - panels[p, k + 3, c]
                        sums[c] = math.sqrt(sums[c] + d0 * d0 + d1 * d1 + d2 * d2 + d3 * d3)
                    break
                for c in range(n_lanes):
                    d0, d1 = x0 - panels[p, k, c], x1 - panels[p, k + 1, c]
                    d2, d3 = x2 - panels[p, k + 2, c], x3 - panels[p, k + 3, c]
                    if manhattan:
                        sums[c] = sums[c] + abs(d0) + abs(d1) + abs(d2) + abs(d3)
                    else:
                        sums[c] = sums[c] + d0 * d0 + d1 * d1 + d2 * d2 + d3 * d3
            if take_root and not fuses_root:
                for c in range(n_lanes):
                    sums[c] = math.sqrt(sums[c])
            _add_row(sums, weight, tile, r, p * PANEL)


@kernel()  # a fused multiply-add here would round differently from `Distances.add_pairs`
def _add_row(values: FloatArray, weight: float, tile: FloatArray, row: int, left: int) -> None:
    out = tile[row, left : left + PANEL]
    for c in range(len(out)):
        out[c] += weight * values[c]


@kernel("contract")
def _pairs(
    points: FloatArray,
    a: IndexArray,
    b: IndexArray,
    manhattan: bool,
    take_root: bool,
    out: FloatArray,
) -> None:
    for pair in range(len(out)):
        total = 0.0
        for k in range(points.shape[1]):
            d = points[a[pair], k] - points[b[pair], k]
            total = total + abs(d) if manhattan else total + d * d
        out[pair] = math.sqrt(total) if take_root else total
