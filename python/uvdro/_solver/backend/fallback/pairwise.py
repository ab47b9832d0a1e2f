"""Whole-matrix operations on distances. No result depends on the number of threads."""

import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from uvdro._solver.backend.fallback.dense import CANCELLATION_GUARD, PANEL, DensePoints
from uvdro._solver.backend.fallback.distances import Distances, Tiles, checked_indices
from uvdro._solver.backend.fallback.runtime import kernel, read_only, run_tasks, spans
from uvdro._utils.typing import FloatArray, IndexArray


def square_tiles(distances: Distances) -> Tiles:
    everyone = np.arange(distances.size)
    return Tiles(distances, everyone, everyone)


def for_each_tile(
    tiles: Tiles,
    n_threads: int,
    visit: Callable[[slice, slice, FloatArray], object],
    column_spans: Callable[[slice], Iterable[slice]] | None = None,
) -> None:
    """Call visit(rows, columns, distances). One thread sees all of a row, left to right."""
    everything = tiles.column_spans()

    def make_worker() -> Callable[[slice], Iterator[None]]:
        scratch = tiles.scratch()

        def sweep(rows: slice) -> Iterator[None]:
            for columns in column_spans(rows) if column_spans else everything:
                visit(rows, columns, tiles.compute(rows, columns, scratch))
                yield

        return sweep

    run_tasks(tiles.row_spans(), n_threads, make_worker)


def fill_distances(
    distances: Distances, first_column: int, out: FloatArray, n_threads: int
) -> None:
    """out[i, j] = the distance from row i to row first_column + j."""
    tiles = Tiles(distances, np.arange(len(out)), first_column + np.arange(out.shape[1]))
    for_each_tile(tiles, n_threads, lambda rows, columns, tile: np.copyto(out[rows, columns], tile))


def paired_distances(distances: Distances, rows: IndexArray, columns: IndexArray) -> FloatArray:
    out = np.zeros(len(rows))
    distances.add_pairs(
        checked_indices(rows, distances.size), checked_indices(columns, distances.size), out
    )
    return out


@kernel("reassoc", "contract")
def _add_products(tile: FloatArray, shares: FloatArray, copies: float, out: FloatArray) -> None:
    for r in range(len(tile)):
        total = 0.0
        for c in range(len(shares)):
            total += tile[r, c] * shares[c]
        out[r] += copies * total


def mean_distance(distances: Distances, shares: FloatArray, n_threads: int) -> float:
    """The sum of shares[i] * shares[j] * distance(i, j). Requires symmetric distances."""
    tiles, shares, row_means = square_tiles(distances), read_only(shares), np.zeros(distances.size)

    def from_diagonal(rows: slice) -> list[slice]:
        left = rows.start - rows.start % PANEL
        return [slice(left, min(left + PANEL, distances.size)), *tiles.column_spans(left + PANEL)]

    def add(rows: slice, columns: slice, tile: FloatArray) -> None:
        copies = 2.0 if columns.start > rows.start else 1.0  # the diagonal has no mirror image
        _add_products(tile, shares[columns], copies, row_means[rows])

    for_each_tile(tiles, n_threads, add, from_diagonal)
    return math.fsum(shares * row_means)


def distances_from_gram(
    points: FloatArray,
    metric: str,
    norms: FloatArray,
    first_column: int,
    weight: float,
    gram: FloatArray,
    n_threads: int,
) -> None:
    """Turn dot products into distances in place, as `cpp/pairwise.hpp` sets out."""
    items, take_root = DensePoints(points, metric), metric == "euclidean"
    for band in spans(0, len(gram), PANEL):
        left = 0 if first_column else band.start
        apart = norms[band, None] + norms[first_column + left :]
        squares = apart - 2 * gram[band, left:]
        rows, columns = np.nonzero(squares <= CANCELLATION_GUARD * apart)
        block = np.sqrt(np.abs(squares)) if take_root else squares
        block[rows, columns] = items.pairs(band.start + rows, first_column + left + columns)
        gram[band, left:] = weight * block
        if not first_column:
            gram[band, band] = np.triu(gram[band, band]) + np.triu(gram[band, band], 1).T
            gram[band.stop :, band] = gram[band, band.stop :].T
