"""The search, over all pairs of rows, for the constraints that matter."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from uvdro._solver.backend.fallback.dense import PANEL
from uvdro._solver.backend.fallback.distances import Distances, Tiles
from uvdro._solver.backend.fallback.pairwise import paired_distances
from uvdro._solver.backend.fallback.runtime import kernel, run_tasks, spans
from uvdro._utils.typing import BoolArray, FloatArray, IndexArray

_FEW = 32  # with one pair in this many left in a tile, the other terms are cheaper pair by pair
_SMALLEST_BLOCK, _BLOCK_GROWTH = 16, 8
_NEIGHBOURS = 2


class _Shortlists(NamedTuple):
    """The best few partners of each of the sorted rows, best first."""

    excesses: FloatArray
    others: IndexArray  # -1 in an empty place
    floors: FloatArray  # what a newcomer has to reach

    @classmethod
    def empty(cls, n_rows: int, length: int, floor: float) -> "_Shortlists":
        shape = n_rows, length
        return cls(np.full(shape, -np.inf), np.full(shape, -1, np.int64), np.full(n_rows, floor))

    def entries(self) -> tuple[IndexArray, IndexArray, FloatArray]:
        filled = self.others >= 0
        return np.flatnonzero(filled) // filled.shape[1], self.others[filled], self.excesses[filled]


@kernel()
def _lot(owner: int, other: int) -> int:
    """Breaks ties, differently for each row, so that no row becomes a hub."""
    return (other - owner) * 2654435761 & 0xFFFFFFFF


@kernel()
def _offer(lists: _Shortlists, owners: IndexArray, others: IndexArray, values: FloatArray) -> None:
    excesses, partners, floors = lists
    last = excesses.shape[1] - 1
    for k in range(len(owners)):
        owner, other, excess = owners[k], others[k], values[k]
        if excess < floors[owner] or owner == other:
            continue
        for place in range(last, -1, -1):
            rival, held = partners[owner, place], excesses[owner, place]
            if excess < held or (excess == held and _lot(owner, other) <= _lot(owner, rival)):
                break
            if place < last:
                partners[owner, place + 1], excesses[owner, place + 1] = rival, held
            partners[owner, place], excesses[owner, place] = other, excess
        if excesses[owner, last] > floors[owner]:
            floors[owner] = excesses[owner, last]


@kernel()
def _reach(
    heaviest: float, row_floor: float, weights: FloatArray, column_floors: FloatArray
) -> int:
    """How many of the columns it takes to include all that would matter even at no cost."""
    for c in range(len(weights) - 1, -1, -1):
        if heaviest - weights[c] >= row_floor or heaviest - weights[c] >= column_floors[c]:
            return c + 1
    return 0


@kernel()
def _mark(
    tile: FloatArray,
    row_weights: FloatArray,
    row_floors: FloatArray,
    column_weights: FloatArray,
    column_floors: FloatArray,
    marks: BoolArray,
) -> None:
    """Mark the cells whose excess reaches their row's floor or their column's."""
    for r in range(len(tile)):
        weight, row_floor = row_weights[r], row_floors[r]
        for c in range(tile.shape[1]):
            floor = column_floors[c] if column_floors[c] < row_floor else row_floor
            marks[r, c] = weight - column_weights[c] - tile[r, c] >= floor


class _Scan:
    """Rows are sorted by weight, so columns whose weights are too close to matter are skipped.

    A row belongs to one thread, but a column does not, so each thread has its own incoming lists.
    """

    def __init__(
        self, costs: Distances, rows: IndexArray, weights: FloatArray, floor: float, per_row: int
    ) -> None:
        self._costs = costs
        self._order = rows[np.argsort(weights[rows], kind="stable")]
        self._weights = weights[self._order]
        self._tiles = Tiles(costs, self._order, self._order)
        # Too much passes until the rows have floors of their own, so the first tile is narrow.
        self._column_spans = [slice(0, min(PANEL, len(rows))), *self._tiles.column_spans(PANEL)]
        self._empty_lists = partial(_Shortlists.empty, len(rows), per_row, floor)
        self._outgoing = self._empty_lists()
        self._incoming: list[_Shortlists] = []

    def run(self, n_threads: int) -> tuple[IndexArray, IndexArray]:
        heaviest_first = reversed(self._tiles.row_spans())  # which raises the floors fastest
        run_tasks(heaviest_first, n_threads, self._make_worker)
        incoming, *others = self._incoming
        for lists in others:
            _offer(incoming, *lists.entries())
        sources, their_targets, _ = self._outgoing.entries()
        targets, their_sources, _ = incoming.entries()
        return (
            self._order[np.concatenate([sources, their_sources])],
            self._order[np.concatenate([their_targets, targets])],
        )

    def _make_worker(self) -> Callable[[slice], Iterator[None]]:
        incoming = self._empty_lists()
        self._incoming.append(incoming)
        return partial(self._scan_rows, incoming, self._tiles.scratch())

    def _scan_rows(self, incoming: _Shortlists, scratch: FloatArray, rows: slice) -> Iterator[None]:
        heaviest = self._weights[rows.stop - 1]
        for span in self._column_spans:
            row_floor = self._outgoing.floors[rows].min()
            if width := _reach(heaviest, row_floor, self._weights[span], incoming.floors[span]):
                columns = slice(span.start, span.start + width)
                self._scan_tile(rows, columns, self._tiles.zeros(rows, columns, scratch), incoming)
                yield

    def _scan_tile(
        self, rows: slice, columns: slice, tile: FloatArray, incoming: _Shortlists
    ) -> None:
        """Terms only add cost, so a pair that is out after some of them stays out."""
        weights, n_terms, n_added = self._weights, len(self._costs.terms), 0
        bounds = weights[rows], self._outgoing.floors[rows], weights[columns]
        marks = np.empty(tile.shape, bool)
        while True:
            if n_added < n_terms:
                self._tiles.add_term(n_added, rows, columns, tile)
                n_added += 1
            _mark(tile, *bounds, incoming.floors[columns], marks)
            if n_added == n_terms or np.count_nonzero(marks) * _FEW <= marks.size:
                break
        cells = np.flatnonzero(marks)
        if len(cells) == 0:
            return
        sources, targets = np.divmod(cells, tile.shape[1])
        sources += rows.start
        targets += columns.start
        costs = tile.take(cells)
        if n_added < n_terms:
            self._costs.add_pairs(self._order[sources], self._order[targets], costs, n_added)
        excesses = weights[sources] - weights[targets] - costs
        _offer(self._outgoing, sources, targets, excesses)
        _offer(incoming, targets, sources, excesses)


# Both return sources and targets, may list an edge twice, and do not depend on the threads.


def violated_edges(
    costs: Distances, weights: FloatArray, floor: float, per_row: int, n_threads: int
) -> tuple[IndexArray, IndexArray]:
    """Each row's `per_row` outgoing and incoming edges with the most excess, of at least `floor`.

    The excess is weights[source] - weights[target] - cost. O(n^2) time at worst, O(n) memory.
    """
    return _Scan(costs, np.arange(costs.size), weights, floor, per_row).run(n_threads)


def nearby_edges(
    costs: Distances, largest_block: int, n_threads: int
) -> tuple[IndexArray, IndexArray]:
    """Each row's nearest neighbours within random blocks of growing size.

    The edges come in all lengths, so flow can cross the data in a few hops even in one dimension.
    """
    n, rng = costs.size, np.random.default_rng(0)
    # The smallest blocks are too many to scan one by one, so they are windows on a shuffle.
    rows = rng.permutation(n)
    windows = rows.take(np.arange(n)[:, None] + np.arange(1, min(n, _SMALLEST_BLOCK)), mode="wrap")
    lengths = paired_distances(costs, rows.repeat(windows.shape[1]), windows.ravel())
    ranks = np.argsort(lengths.reshape(windows.shape), kind="stable")[:, :_NEIGHBOURS]
    ends = rows.repeat(ranks.shape[1]), np.take_along_axis(windows, ranks, axis=1).ravel()
    found = [ends, (ends[1], ends[0])]

    equal_weights, size = np.zeros(n), _SMALLEST_BLOCK
    while (size := size * _BLOCK_GROWTH) <= min(largest_block, n // 4):
        rows = rng.permutation(n)
        for block in spans(0, n, size):
            scan = _Scan(costs, rows[block], equal_weights, -np.inf, _NEIGHBOURS)
            found.append(scan.run(n_threads if size > _BLOCK_GROWTH * PANEL else 1))
    sources, targets = zip(*found, strict=True)
    return np.concatenate(sources), np.concatenate(targets)
